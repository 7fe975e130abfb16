"""The kernels for OpenCL and CUDA: their shape, judged from the indices, and their results in groups."""

import re
from unittest import mock

import numpy as np
import pytest
from api.varying_cases import encoder, encoder_inputs
from image_networks import residual_network
from networks import Network, assert_close, assert_same_bits, noise, reference
from test_devices_plugins import require

import ringlet
from ringlet.api.program import unbuilt
from ringlet.codegen.weights import Weights
from ringlet.devices.grid.access import SECTOR_BYTES, WARP, sectors, unflattened
from ringlet.devices.grid.parts import Elements
from ringlet.devices.grid.products import Product
from ringlet.devices.grid.rows import Rows
from ringlet.devices.opencl.device import OpenCL
from ringlet.emit import build
from ringlet.kernels.graph import multiply_adds
from ringlet.kernels.index import point_count
from ringlet.native import targets

MULTIPROCESSORS = 100
WHOLE_SECTORS = WARP * 4 // SECTOR_BYTES  # that a warp of float32 loads needs at best


def kernels_of(model, **options):
    """Each kernel of the last procedure, as its parts, and the placements."""
    job = unbuilt(model, devices=["opencl"], **options).implementation.job
    (entry, *_) = job.entries("main", job.options.asks_for_stream)
    with mock.patch.object(OpenCL, "generate", autospec=True, side_effect=OpenCL.generate) as generate:
        build.generate([entry], targets.native(), Weights())
    device, unit = generate.call_args.args
    return [parts for _, parts in device.kernels(unit)], unit.placements


def residual():
    net = Network()
    net.input("image", [1, 3, 224, 224])
    return net.model(y=residual_network(net, 64)[0]), {}


def square_product():
    net = Network()
    return net.model(y=net.MatMul(net.input("a", [2048, 2048]), net.input("b", [2048, 2048]))), {}


def transformer_layer():
    net = Network()
    x = net.input("x", [128, 384])
    query, key, value = (
        net.Transpose(net.Reshape(net.MatMul(x, net.weights(384, 384)), np.array([128, 12, 32])), perm=order)
        for order in ([1, 0, 2], [1, 2, 0], [1, 0, 2])
    )
    mixed = net.Transpose(net.MatMul(net.Softmax(net.MatMul(query, key)), value), perm=[1, 0, 2])
    hidden = net.Relu(net.Gemm(net.Reshape(mixed, np.array([128, 384])), net.weights(1536, 384), transB=1))
    return net.model(y=net.Gemm(hidden, net.weights(384, 1536), transB=1)), {}


def recurrent(width=128):
    net = Network()
    hidden = net.Relu(net.Conv(net.input("x", [1, width, "T"]), net.weights(width, width, 3), pads=[2, 0]))
    weights = net.weights(1, 4 * width, width), net.weights(1, 4 * width, width)
    return net.model(y=net.LSTM(net.Transpose(hidden, perm=[2, 0, 1]), *weights, hidden_size=width))


def many_streams():
    return recurrent(), {"time": {"x": 2}, "hop": 1, "group": 4096}


@pytest.mark.parametrize(
    "case", [pytest.param(residual, marks=pytest.mark.slow), square_product, transformer_layer, many_streams]
)
def test_large_kernels_are_coalesced_and_fill_a_card(case):
    model, options = case()
    kernels, placements = kernels_of(model, **options)
    large = 0
    for parts in kernels:
        for part in parts:
            if isinstance(part, Product) and multiply_adds(part.nest.variables, part.nest.body) >= 1 << 24:
                large += 1
                assert sum(other.groups for other in parts) >= 0.9 * MULTIPROCESSORS, part.nest.origin
                for side in part.sides:
                    touched = min(part.fetch_sectors(side, is_along_sum) for is_along_sum in (False, True))
                    assert touched <= 3 * WHOLE_SECTORS, part.nest.origin  # a stride of 2 and a row's end take more
            if isinstance(part, Elements) and point_count(part.nest.variables) >= 1 << 15:
                assert part.groups >= MULTIPROCESSORS
                warp = unflattened(part.order, np.arange(WARP))
                assert sectors(part.nest.target, warp, placements) <= 2 * WHOLE_SECTORS, part.nest.origin
    assert large


def test_a_recurrence_has_a_work_group_for_each_stream_and_each_sequence():
    kernels, _ = kernels_of(recurrent(), time={"x": 2}, hop=8, group=300)
    assert max(part.groups for parts in kernels for part in parts if isinstance(part, Rows)) == 300
    net = Network()
    batched = net.LSTM(net.input("x", [20, 200, 8]), net.weights(1, 256, 8), net.weights(1, 256, 64), hidden_size=64)
    kernels, _ = kernels_of(net.model(y=batched))
    assert 200 in [part.groups for parts in kernels for part in parts if isinstance(part, Rows)]


def test_no_variable_takes_the_name_of_a_type():
    net = Network()
    value = net.input("x", [6, 5, 7])
    for _ in range(4):
        value = net.Softmax(value)
    job = unbuilt(net.model(y=value), devices=["opencl"]).implementation.job
    generated = build.generate(job.entries("main", False), targets.native(), Weights())
    (source,) = (text for name, text in build.c_sources(generated).items() if name.endswith(".cl"))
    names = set(re.findall(r"const \w+ (\w+) =", source))
    assert len(names) > 64
    assert not [name for name in names if re.fullmatch(r"[iuf]\d+", name)]


def products_side_by_side():
    net = Network()
    x = net.input("x", [1, 16, 37])
    first, second = (net.Tanh(net.Conv(x, net.weights(width, 16, 1), net.weights(width))) for width in (44, 13))
    joined = net.Concat(first, second, x, axis=1)
    return net.model(y=net.Conv(joined, net.weights(24, 73, 2), pads=[1, 0])), {"x": noise(1, 16, 37)}


def short_fused_rows():
    return encoder(), encoder_inputs(1, 5, 3)


@pytest.mark.slow
@pytest.mark.parametrize("device", ["opencl", "cuda"])
@pytest.mark.parametrize("case", [products_side_by_side, short_fused_rows])
def test_barriers_with_idle_work_items(device, case):
    """PoCL gets these wrong if a barrier lies inside a test."""
    require(device)
    model, inputs = case()
    assert_close(ringlet.compile(model, devices=[device]).run(inputs), reference(model, inputs))


@pytest.mark.parametrize("device", ["opencl", "cuda"])
@pytest.mark.parametrize("hop", [1, pytest.param(5, marks=pytest.mark.slow)])
def test_members_join_and_leave_a_group(device, hop):
    require(device)
    model = recurrent(16)
    program = ringlet.compile(model, time={"x": 2}, hop=hop, devices=[device], group=12, threads=2)
    signals = [noise(1, 16, 40 + 3 * seed, seed=seed) for seed in range(30)]
    streams = [program.stream() for _ in signals]
    starts = program.push(streams, [signal[..., : 2 * seed] for seed, signal in enumerate(signals)])
    heir = program.stream()
    heir.restore(streams[7].save())
    streams[7] = heir
    ends = program.push(streams, [signal[..., 2 * seed :] for seed, signal in enumerate(signals)])
    for signal, start, end, stream in zip(signals, starts, ends, streams):
        got = {"y": np.concatenate([start["y"], end["y"], stream.flush()["y"]])}
        assert_close(got, reference(model, {"x": signal}))
        assert_same_bits(got, program.run({"x": signal}))


@pytest.mark.slow
@pytest.mark.parametrize("device", ["opencl", "cuda"])
def test_bad_data_fails_only_its_own_member(device):
    require(device)
    net = Network()
    model = net.model(y=net.Gather(net.weights(10, 4), net.input("x", ["T"], np.int64)))
    program = ringlet.compile(model, time={"x": 0}, hop=1, devices=[device], group=4)
    streams = [program.stream() for _ in range(3)]
    with pytest.raises(ringlet.RingletError, match="stream 1: an index is out of range"):
        program.push(streams, [np.array([index]) for index in (3, 10, 4)])
    assert_close(streams[2].push(np.array([5])), reference(model, {"x": np.array([5])}))
