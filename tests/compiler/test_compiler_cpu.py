"""The CPU's generated code: tiles on awkward sizes, elementary functions, FFTs and every target."""

import numpy as np
import pytest
import scipy.special
from networks import Network, assert_close, assert_same_bits, noise, plain_report, reference, streamed

import ringlet
from ringlet.api.job import Job
from ringlet.api.model import source_of
from ringlet.codegen.weights import Weights
from ringlet.devices.cpu.generate import compiler_flags
from ringlet.emit import build
from ringlet.native import targets, toolchain
from ringlet.options import checked_options

RUNNABLE = [
    pytest.param(name, marks=[] if target is targets.native() else [pytest.mark.slow])
    for name, target in targets.TARGETS.items()
    if targets.runs_here(target)
]


def awkward_network():
    """Sizes just around the vector widths, so that last tiles overlap."""
    net, outputs = Network(), {}
    x = net.input("x", [2, 6, 9, 17])
    for width, groups, stride, dilation in (
        (1, 1, 1, 1),
        (7, 1, 2, 1),
        (18, 2, 1, 2),
        (6, 6, 2, 1),
        (12, 6, 1, 1),
        (33, 3, 3, 1),
    ):
        settings = {"group": groups, "strides": [stride] * 2, "dilations": [dilation] * 2, "pads": [1, 2, 0, 1]}
        outputs[f"forward{width}"] = net.Elu(
            net.Conv(x, net.weights(width, 6 // groups, 2, 3), net.weights(width), **settings)
        )
        weights = net.weights(6, width // groups, 3, 2), net.weights(width)
        outputs[f"transposed{width}"] = net.ConvTranspose(x, *weights, **settings)
    for columns in (1, 3, 5, 31, 129):
        outputs[f"product{columns}"] = net.Softmax(net.MatMul(x, net.weights(17, columns)))
    outputs["square"] = net.MatMul(x, net.Transpose(x, perm=[0, 1, 3, 2]))
    outputs["backward"] = net.Tanh(net.Slice(x, [-1], [-99], [3], [-1]))
    return net.model(**outputs)


@pytest.mark.parametrize("target", RUNNABLE)
def test_awkward_sizes(target):
    inputs = {"x": noise(2, 6, 9, 17)}
    assert_close(ringlet.compile(awkward_network(), target=target).run(inputs), reference(awkward_network(), inputs))


@pytest.mark.parametrize("target", [pytest.param(name, marks=pytest.mark.slow) for name in targets.TARGETS])
def test_generated_code_has_no_warnings_on_any_target(target):
    entries = Job(source_of(awkward_network()), checked_options()).entries("main", False)
    sources = build.c_sources(build.generate(entries, chosen := targets.TARGETS[target], Weights()))
    flags = ["-Wall", "-Wno-unused-variable", "-Wno-missing-braces", "-Werror", *compiler_flags(chosen)]
    assert toolchain.shared_library(sources, chosen, flags).startswith(b"\x7fELF")


FUNCTIONS = {
    "Exp": (np.exp, 80),
    "Log": (np.log, 1e30),
    "Tanh": (np.tanh, 20),
    "Sigmoid": (scipy.special.expit, 80),
    "Erf": (scipy.special.erf, 10),
    "Softplus": (lambda x: np.logaddexp(x, 0), 80),
    "Sin": (np.sin, 1e12),
    "Cos": (np.cos, 1e12),
}


@pytest.mark.parametrize("target", RUNNABLE)
def test_elementary_functions_are_within_a_few_units_in_the_last_place(target):
    net, inputs = Network(), {}
    for name, (_, largest) in FUNCTIONS.items():
        sizes = np.geomspace(1e-20, largest, 20000)
        inputs[name] = np.float32([*sizes, *-sizes, *np.linspace(-9, 9, 20001), np.nan, np.inf, -np.inf])
    outputs = {f"{name}_of": getattr(net, name)(net.input(name, each.shape)) for name, each in inputs.items()}
    got = ringlet.compile(net.model(**outputs), target=target).run(inputs)
    for name, (function, _) in FUNCTIONS.items():
        with np.errstate(all="ignore"):
            expected = function(inputs[name].astype(np.float64))
        np.testing.assert_allclose(got[f"{name}_of"], expected, rtol=6e-7, atol=1e-30, err_msg=name)


def test_power_follows_the_c_library_in_its_special_cases():
    values = np.float32([0, -0.0, 1, -1, 2, -2, 0.5, -0.5, 3, -3, 7.25, np.inf, -np.inf, np.nan])
    net, (base, exponent) = Network(), np.meshgrid(values, values)
    program = ringlet.compile(net.model(y=net.Pow(net.input("base", base.shape), net.input("exponent", base.shape))))
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(program.run({"base": base, "exponent": exponent})["y"], base**exponent, rtol=3e-6)


def test_power_is_exact_for_powers_of_two_and_accurate_for_a_base_of_any_size():
    net, largest = Network(), np.finfo(np.float32).max
    program = ringlet.compile(net.model(y=net.Pow(net.input("base", [252]), net.input("exponent", [252]))))

    def power(base, exponent):
        return program.run({"base": np.full(252, base, "f"), "exponent": np.full(252, exponent, "f")})["y"]

    twos = np.arange(-124, 128)
    assert power(2, twos).tolist() == (2.0**twos).tolist()
    assert power(-largest, 1).tolist() == [-largest] * 252
    bases = np.geomspace(1e-24, 1e24, 252).astype(np.float32)
    for exponent in (1, -1, 0.25, 1.5):
        np.testing.assert_allclose(power(bases, exponent), bases.astype(float) ** exponent, rtol=6e-7)


def test_an_element_does_not_depend_on_where_in_a_tile_it_lies():
    net = Network()
    model = net.model(y=net.Sigmoid(net.Tanh(net.MatMul(net.input("x", ["rows", 37]), net.weights(37, 19)))))
    program, x = ringlet.compile(model), noise(70, 37)
    assert_same_bits({"y": program.run({"x": x})["y"][:3]}, program.run({"x": x[:3]}))


def test_fourier_transforms_of_any_size():
    net, sizes = Network(opset=17), (1, 7, 48, 96, 97, 400, 512, 2048)
    inputs = {f"x{size}": noise(2, size, 1 + size % 2) for size in sizes}
    outputs = {
        f"y{name}": net.DFT(net.input(name, each.shape), inverse=each.shape[2] - 1) for name, each in inputs.items()
    }
    got = ringlet.compile(net.model(**outputs)).run(inputs)
    for name, x in inputs.items():
        bins = np.fft.fft(x[..., 0]) if x.shape[2] == 1 else np.fft.ifft(x[..., 0] + 1j * x[..., 1])
        assert_close({"y": got[f"y{name}"]}, {"y": np.stack([bins.real, bins.imag], -1).astype(np.float32)}, 2e-6)


def test_only_what_is_read_is_computed():
    """A padded convolution of which one position is kept, as in exported memory blocks."""
    net = Network()
    wide = net.Conv(net.input("x", [1, 8, 20]), net.weights(8, 1, 20), group=8, pads=[19, 19])
    short = net.Conv(net.Slice(wide, [19], [20], [2]), net.weights(4, 8, 3), pads=[1, 1])
    model, inputs = net.model(y=short), {"x": noise(1, 8, 20)}
    program = ringlet.compile(model)
    assert_close(program.run(inputs), reference(model, inputs))
    assert plain_report(program, inputs)["multiply_adds"] == 8 * 20 + 4 * 8


def multiply_adds_of(net, weights):
    model = net.model(y=net.Conv(net.input("x", [1, 1, 640]), weights[:, None].astype(np.float32), strides=[128]))
    program, inputs = ringlet.compile(model), {"x": noise(1, 1, 640)}
    assert_close(program.run(inputs), reference(model, inputs), 3e-6)
    return plain_report(program, inputs)["multiply_adds"] / (4 * weights.size)


@pytest.mark.parametrize("order", ["blocks", "pairs", "nearly"])
def test_a_windowed_fourier_basis_becomes_a_fast_transform(order):
    waves = np.fft.rfft(np.diag(np.hanning(256)), axis=0)
    basis = np.stack([waves.real, -waves.imag], order == "pairs").reshape(258, 256)
    basis[100, 100] += 1e-4 * (order == "nearly")
    share = multiply_adds_of(Network(), basis)
    assert share == 1 if order == "nearly" else share < 0.4


def test_zeros_around_a_band_are_skipped():
    rows, columns = np.indices((100, 256))
    assert multiply_adds_of(Network(), noise(100, 256) * (abs(columns - rows**2 / 40) < 5) * (rows < 90)) < 0.4


@pytest.mark.parametrize("target", RUNNABLE)
def test_eight_bit_products_are_exact_at_the_ends_of_their_range(target):
    net, random = Network(), np.random.default_rng(0)
    weights, x = random.choice(np.int8([-128, 127, 3]), (70, 37)), random.choice(np.uint8([0, 255, 9]), (5, 70))
    product = net.MatMulInteger(net.input("x", x.shape, np.uint8), weights, net.input("zero", [], np.uint8))
    program = ringlet.compile(net.model(y=product), target=target)
    for zero in (0, 255):
        assert_same_bits(program.run({"x": x, "zero": np.uint8(zero)}), {"y": (x.astype(np.int32) - zero) @ weights})


def test_elements_that_a_stride_skips_are_not_computed():
    net = Network()
    wide = net.Tanh(net.Conv(net.input("x", [1, 8, 41]), net.weights(8, 8, 1)))
    model = net.model(y=net.Conv(net.Slice(wide, [1], [40], [2]), net.weights(4, 8, 2), strides=[6], dilations=[3]))
    program, inputs = ringlet.compile(model), {"x": noise(1, 8, 41)}
    assert_close(program.run(inputs), reference(model, inputs))
    assert plain_report(program, inputs)["multiply_adds"] == 8 * 8 * 12 + 4 * 8 * 2 * 6


def test_steps_and_batches_share_weights_that_no_cache_holds(monkeypatch, tmp_path):
    monkeypatch.setattr("ringlet.devices.cpu.layout._LAST_CACHE_BYTES", 0)
    net, x = Network(), noise(100, 256)
    wide, odd = noise(256, 16 * 53, seed=1), noise(16 * 53, 21, seed=2)
    model = net.model(y=net.MatMul(net.MatMul(net.input("x", ["T", 256]), wide), odd))
    program = ringlet.compile(model, time={"x": 0})
    stepped, at_once = (
        streamed(program.stream(), {"x": x}, {"x": 0}, cuts, {"y": 0}) for cuts in (range(101), [0, 100])
    )
    assert_same_bits(stepped, at_once)
    assert_close(stepped, {"y": np.float32(x.astype(float) @ wide @ odd)})
    program.save(tmp_path / "saved.ringlet")
    assert (tmp_path / "saved.ringlet").stat().st_size < 1.5 * wide.nbytes
