"""Weights in float16 and int8."""

import numpy as np
import pytest
from networks import Network, assert_close, assert_same_bits, noise, reference, stream_report, streamed

import ringlet

ROUNDINGS = {
    "float16": lambda ratios: (ratios * 2**14).astype(np.float16).astype(np.float32) / 2**14,
    "int8": lambda ratios: np.round(ratios * 127) / 127,
}


def network(rounding=None):
    """With a rounding, the weights are those that the narrow program must compute with."""
    net = Network()

    def weights(*shape, summed, seed):
        # Each result has another scale, from far below to far above what float16 holds.
        values = noise(*shape, seed=seed) / 16
        if seed == 2:
            values *= np.logspace(-9, 6, shape[1], dtype=np.float32)
        peaks = np.abs(values).max(summed, keepdims=True)
        return rounding(values / peaks) * peaks if rounding else values

    hidden = net.Conv(net.input("x", [1, 30, "time"]), weights(44, 30, 3, summed=(1, 2), seed=1), pads=[2, 0])
    product = net.MatMul(net.Transpose(net.Tanh(hidden), perm=[0, 2, 1]), weights(44, 35, summed=0, seed=2))
    return net.model(y=net.Div(product, np.logspace(-9, 6, 35, dtype=np.float32)))


@pytest.mark.parametrize(("kind", "size", "error"), [("float16", 2, 1e-3), ("int8", 1, 2e-2)])
def test_narrow_weights_are_rounded_once_and_nothing_else_changes(kind, size, error):
    inputs, program = {"x": noise(1, 30, 200)}, ringlet.compile(network(), time={"x": 2}, weights=kind)
    got = streamed(program.stream(), inputs, {"x": 2}, range(201), {"y": 1})
    assert_close(got, reference(network(ROUNDINGS[kind]), inputs))
    assert_close(got, reference(network(), inputs), error)
    assert_same_bits(streamed(program.stream(), inputs, {"x": 2}, [0, 200], {"y": 1}), got)
    assert stream_report(program)["weight_bytes"] < (size + 0.6) * (44 * 90 + 44 * 35)


def test_a_saved_stream_does_not_fit_a_program_with_other_weights():
    exact, narrow = (ringlet.compile(network(), time={"x": 2}, weights=kind) for kind in ("float32", "int8"))
    with pytest.raises(ringlet.RingletError, match="another program"):
        narrow.stream().restore(exact.stream().save())


def test_transforms_and_weights_that_are_not_finite_stay_exact():
    net, angles = Network(), 2 * np.pi / 512 * np.outer(np.arange(512), np.arange(257))
    x, odd = net.input("x", [1, 512]), noise(512, 4)
    odd[0, 0] = np.inf
    model = net.model(cosines=net.MatMul(x, np.cos(angles).astype(np.float32)), odd=net.MatMul(x, odd))
    inputs = {"x": noise(1, 512)}
    assert_close(ringlet.compile(model, weights="int8").run(inputs), reference(model, inputs))
