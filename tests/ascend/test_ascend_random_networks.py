"""Random networks on the stand-in, whole and streamed, equal ONNX Runtime."""

import ascend_testing
import pytest
from networks import assert_close, noise, reference, streamed
from stream.random_signal_networks import RandomNetwork

import ringlet

standin = ascend_testing.clean_standin


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(40))
def test_random_networks(standin, seed):
    standin.reset(ascend_testing.CARD_A2 if seed % 2 else ascend_testing.CARD_950)
    network = RandomNetwork(seed)
    model = network.model()
    program = ringlet.compile(model, time={"x": 2}, devices=["ascend"])
    length = program.min_length + 77
    inputs = {"x": noise(1, network.channels, length)}
    axes = {value.name: 0 if value.name == "last" else 2 for value in model.graph.output}
    expected = reference(model, inputs)
    assert_close(streamed(program.stream(), inputs, {"x": 2}, [0, 9, length], axes), expected, 1e-4)
    assert_close(program.run(inputs), expected, 1e-4)
    assert standin.calls("aclCreateTensor")
