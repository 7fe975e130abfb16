"""What comes back through each generation, against ONNX Runtime."""

import functools
import itertools
import os
import struct
from pathlib import Path

import msgpack
import numpy as np
import onnx
import pytest
from api.stream_cases import REFLECTED, STATEFUL, TWO_RATES
from api.varying_cases import encoder, encoder_file, encoder_inputs
from c.c_hosts import bundle_file, program_file, saved
from networks import Network, assert_close, noise, reference
from oaax.oaax_hosts import END, every_generation, message, places, relay, scaling_file, scaling_model

import ringlet

SCALING = {"x": noise(1, 4), "z": noise(1, 4, seed=1)}


def pieces(case, inputs, cuts):
    return [case.part(inputs, start, stop) | case.controls for start, stop in itertools.pairwise(cuts)]


def joined(case, replies):
    return {name: np.concatenate([each[name] for each in replies if name in each], n) for name, n in case.axes.items()}


@places("arm64", "arm32", "portable without AVX")
@every_generation
@pytest.mark.parametrize("case", [STATEFUL, REFLECTED], ids=["per call", "sequence"])
def test_a_stream_keeps_its_state_in_order_until_it_is_ended(case, generation, place):
    inputs = case.inputs(301)
    requests = [*pieces(case, inputs, [*range(0, 200, 2), 200, 200, 203, 301]), END]
    replies = relay(program_file(case, place.target), generation, requests * 2, place)
    for signal in (replies[: len(requests)], replies[len(requests) :]):
        assert_close(joined(case, signal), case.expected(inputs))


@every_generation
def test_a_refused_request_leaves_the_stream_as_it_was(generation):
    inputs = TWO_RATES.inputs(20)
    first, second = pieces(TWO_RATES, inputs, [0, 7, 20])
    uneven = first | {"fast": second["fast"]}
    replies = relay(program_file(TWO_RATES), generation, [first, uneven, {"slow": first["slow"]}, second, END])
    assert "equally long" in replies[1] and "slow, fast" in replies[2]
    assert_close(joined(TWO_RATES, [replies[0], *replies[3:]]), TWO_RATES.expected(inputs))


@every_generation
def test_a_signal_that_is_too_short_is_dropped(generation):
    inputs = REFLECTED.inputs(30)
    replies = relay(program_file(REFLECTED), generation, [REFLECTED.inputs(3, seed=5), END, inputs, END])
    assert "the model needs" in replies[1]
    assert_close(joined(REFLECTED, replies[2:]), REFLECTED.expected(inputs))


@functools.cache
def mixed_types():
    net = Network()
    places, mask = net.input("places", [300], np.int64), net.input("mask", [300], np.bool_)
    picked = net.Gather(net.input("table", [70000], np.uint8), places)
    outputs = {"picked": picked, "n" * 40: net.Not(mask), "wide": net.Cast("table", to=onnx.TensorProto.DOUBLE)}
    model, random = net.model(**outputs), np.random.default_rng(0)
    inputs = {"places": random.integers(70000, size=300), "mask": random.random(300) < 0.5}
    return model, saved(ringlet.compile(model)), inputs | {"table": random.integers(256, size=70000, dtype=np.uint8)}


@every_generation
def test_types_and_failures_while_running(generation):
    model, program, inputs = mixed_types()
    outside, untrue = {"places": inputs["places"] + 70000}, {"mask": np.full(300, 2, np.uint8).view(bool)}
    failed, refused, answered = relay(program, generation, [inputs | outside, inputs | untrue, inputs])
    assert "out of range" in failed and "0 or 1" in refused
    assert_close(answered, reference(model, inputs), 0)


@functools.cache
def varying():
    net = Network()
    model = net.model(places=net.NonZero(net.input("x", [3, 5])))
    return model, saved(ringlet.compile(model))


@every_generation
def test_an_output_whose_size_depends_on_data(generation):
    model, program = varying()
    requests = [{"x": np.float32(noise(3, 5) > level)} for level in (0, 9, -9, 0.5)]
    for request, reply in zip(requests, relay(program, generation, requests)):
        assert_close(reply, reference(model, request), 0)


@every_generation
def test_sizes_that_vary_from_request_to_request(generation):
    requests = [encoder_inputs(*sizes) for sizes in [(2, 7, 3), (3, 40, 19), (1, 1, 1), (1, 0, 2)]]
    wrong = [encoder_inputs(1, 41, 3), requests[0] | {"mask": noise(2, 6)}]
    too_long, disagreeing, *replies = relay(encoder_file(), generation, [*wrong, *requests])
    assert "[1..3, 0..40], not [1, 41]" in too_long and "are both 'tokens'" in disagreeing
    for request, reply in zip(requests, replies, strict=True):
        assert_close(reply, reference(encoder(), request))


@pytest.mark.parametrize("generation", ["sync", "v1", "v2"])
def test_names_bind_in_any_order(generation):
    (reply,) = relay(scaling_file(2), generation, [dict(reversed(SCALING.items()))])
    assert_close(reply, reference(scaling_model(2), SCALING))


def test_every_form_of_a_message():
    x, z = (each.tobytes() for each in SCALING.values())
    forms = [message(*SCALING.values()) + b"\xc0\x01", b"".join(map(msgpack.packb, [2, x, z, "", False]))]
    for tag, layout in enumerate("BHIQbhiq", 0xCC):
        count, *shapes = (bytes([tag]) + struct.pack(f">{layout}", each) for each in (2, 2, 2, 1, 4, 1, 4))
        forms.append(count + b"\xc5\0\x10" + x + b"\xc6\0\0\0\x10" + z + b"\xd9\x04json\xc3" + b"".join(shapes))
    for reply in relay(scaling_file(2), "original", forms, acceleration=0):
        assert_close(reply, reference(scaling_model(2), SCALING))


def test_a_message_without_shapes_feeds_a_stream():
    inputs = REFLECTED.inputs(30)
    whole, ragged = (b"".join(map(msgpack.packb, [1, inputs["x"].tobytes()[:n], "", False])) for n in (None, -4))
    refused, *replies = relay(program_file(REFLECTED), "original", [ragged, whole, END])
    assert "bytes" in refused
    assert_close(joined(REFLECTED, replies), REFLECTED.expected(inputs))


@every_generation
def test_a_program_is_known_by_its_contents(generation, tmp_path):
    (tmp_path / "model.onnx").write_bytes(scaling_file(2).read_bytes())
    assert_close(relay(tmp_path / "model.onnx", generation, [SCALING])[0], reference(scaling_model(2), SCALING))
    onnx.save(scaling_model(2), tmp_path / "model.ringlet")
    assert "ringlet oaax convert" in relay(tmp_path / "model.ringlet", generation, [])
    assert "several functions" in relay(bundle_file(), generation, [])


@functools.cache
def accelerated_file():
    return saved(ringlet.compile(scaling_model(2), devices=["opencl"]))


needs_opencl = pytest.mark.skipif(not any(Path("/etc/OpenCL/vendors").glob("*.icd")), reason="needs an OpenCL driver")


@pytest.mark.slow
@needs_opencl
@pytest.mark.parametrize("generation", ["original", "v1", "v2"])
def test_an_accelerator_is_used_or_left_alone_as_asked(generation):
    absent, present = ["RINGLET_OPENCL_DEVICE=999"], [f"{name}={os.environ.get(name, '')}" for name in ("PATH", "HOME")]
    assert "opencl" in relay(accelerated_file(), generation, [], acceleration=1, environment=absent).lower()
    for acceleration, environment in ((0, absent), (1, present)):
        (reply,) = relay(accelerated_file(), generation, [SCALING], acceleration=acceleration, environment=environment)
        assert_close(reply, reference(scaling_model(2), SCALING))
