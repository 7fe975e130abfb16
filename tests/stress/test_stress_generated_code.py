"""Generated code and the runtime together, under AddressSanitizer and UBSan."""

import itertools
import os

import numpy as np
import pytest
from api.stream_cases import REFLECTED, STATEFUL
from networks import Network, assert_close, cut, noise, session
from onnx import TensorProto
from onnx_operators.operator_testing import given, model_of
from onnx_operators.test_operators_repeating import positive, roots
from stream.random_attention_networks import TABLE, RandomAttentionNetwork
from stream.random_signal_networks import RandomNetwork
from stream.test_stream_caches import SIZE, STATIC_STATES, WIDTH, called, static_decoder
from stream.test_stream_dry_runs import counting_model
from stress.sanitizing import FindingError, run_sanitized, sanitized_program

import ringlet
from ringlet.native import targets

pytestmark = pytest.mark.slow
SEEDS = range(*map(int, os.environ.get("RINGLET_TEST_SEEDS", "2:5").split(":")))
TARGETS = [name for name, target in targets.TARGETS.items() if targets.runs_here(target)]
EXTREMES = np.float32([np.nan, np.inf, -np.inf, 3e38, -3e38, 1e-40, 0, -1])


def joined(pieces, axes):
    return {name: np.concatenate([piece[name] for piece in pieces], axis) for name, axis in axes.items()}


def extreme(array, seed=0):
    return np.random.default_rng(seed).choice(EXTREMES, array.shape) if array.dtype.kind == "f" else array


@pytest.mark.parametrize(
    ("old", "new", "finding"),
    [
        ("(call->memory + ", "(call->memory + 4 + ", "AddressSanitizer: .*\n(WRITE|READ)"),
        ("(call->weights + ", "(call->weights - 4 + ", "AddressSanitizer: .*\nREAD"),
        ("call->arguments[1]", "(void *)((float *)call->arguments[1] + 1)", "AddressSanitizer: .*\nWRITE"),
        ("call->arguments[0]", "(void *)((char *)call->arguments[0] + 1)", "misaligned address"),
    ],
    ids=["memory", "weights", "argument", "alignment"],
)
def test_a_planted_fault_is_found(old, new, finding):
    net = Network()
    model = net.model(y=net.MatMul(net.MatMul(net.input("x", [1, 64]), net.weights(64, 64)), net.weights(64, 64)))
    program = sanitized_program(model, lambda text: text.replace(old, new))
    with pytest.raises(FindingError, match=finding):
        run_sanitized(program, [{"x": noise(1, 64)}])


@pytest.mark.parametrize("seed", SEEDS)
def test_random_streams(seed):
    """The shortest signals, single steps, batches of steps, and values that are no numbers."""
    network, target = RandomNetwork(seed), TARGETS[seed % len(TARGETS)]
    model = network.model()
    plain = ringlet.compile(model, time={"x": 2})
    shortest, hop = plain.min_length, plain.stream().inputs["x"].shape[2]
    signals = [noise(1, network.channels, shortest + more) for more in (0, 1, 150 * hop + 1, 150 * hop + 2)]
    cuts = [[0, None], [0, 1, None], [*range(0, 140 * hop, hop), None], [0, 3 * hop + 1, None]]
    calls = [
        [{"x": cut(signal, 2, *ends)} for ends in itertools.pairwise(places)] for signal, places in zip(signals, cuts)
    ]
    *results, junk = run_sanitized(
        sanitized_program(model, time={"x": 2}, target=target), [*calls, [{"x": extreme(signals[-1])}]]
    )
    axes, offline = {value.name: 0 if value.name == "last" else 2 for value in model.graph.output}, session(model)
    for signal, pieces in zip(signals, results, strict=True):
        assert_close(joined(pieces, axes), offline({"x": signal}), 1e-4)
    assert joined(junk, axes)["y"].shape == joined(results[-1], axes)["y"].shape


@pytest.mark.parametrize("seed", SEEDS)
def test_random_attention(seed):
    """Bands hang over both ends of the shortest signal and of the longest."""
    network, options = RandomAttentionNetwork(seed), {"time": {"x": 2}, "max_length": TABLE}
    model = network.model()
    plain = ringlet.compile(model, **options)
    signals = [noise(1, network.channels, length) for length in (plain.min_length, plain.max_length or 500)]
    calls = [[{"x": cut(signal, 2, *ends)} for ends in ((0, 1), (1, 30), (30, None))] for signal in signals]
    for signal, pieces in zip(signals, run_sanitized(sanitized_program(model, **options), calls), strict=True):
        assert_close(joined(pieces, {"y": 2}), session(model)({"x": signal}), 1e-4)


@pytest.mark.parametrize("case", [STATEFUL, REFLECTED], ids=["stateful", "reflected"])
def test_states_controls_and_late_starts(case):
    inputs, cuts = case.inputs(1501), [*range(41), 1400, 1501]
    calls = [[case.controls | case.part(inputs, *ends) for ends in itertools.pairwise(cuts)]]
    (pieces,) = run_sanitized(sanitized_program(case.model, time=case.time, **case.options), calls)
    assert_close(case.joined(*pieces), case.expected(inputs))


def test_dry_runs_up_to_the_end_of_a_cache_and_past_it():
    model, signal = static_decoder("ScatterND", 2), noise(1, SIZE + 2, WIDTH)
    cuts = [[0, 0, 1, 2, 99, SIZE], [0, SIZE + 2], [0, SIZE, SIZE + 1]]  # the last fails in its flush
    calls = [[{"x": cut(signal, 1, *ends)} for ends in itertools.pairwise(places)] for places in cuts]
    pieces, *refusals = run_sanitized(sanitized_program(model, time={"x": 1}, states=STATIC_STATES), calls)
    initial = dict.fromkeys(STATIC_STATES, np.zeros((1, SIZE, WIDTH), np.float32)) | {"position": np.array([0])}
    assert_close(joined(pieces, {"y": 0}), called(model, signal[:, :SIZE], initial, 2)[0])
    assert all("a cache is full" in refusal for refusal in refusals)


def test_dry_runs_with_any_input_and_any_control():
    (model, table), limits = counting_model(), np.iinfo(np.int64)
    program = sanitized_program(model, time={"stride": 0}, states={"counter": "next"})
    wild = [
        [{"offset": [offset], "stride": [stride] * 300}]
        for value in (-11, 10, 2**32, limits.max, limits.min)
        for offset, stride in ((value, 0), (0, value))
    ]
    pieces, *refusals = run_sanitized(program, [[{"offset": [1], "stride": [1, -1] * 150}], *wild])
    assert_close(joined(pieces, {"y": 0}), {"y": table[[1, 2] * 150][:, None]})
    assert all("past a table" in refusal for refusal in refusals)


def test_loops_that_stop():
    model = roots('""', "T")
    feeds = [positive(size, scale) for size, scale in [(1, 0), (69, 500), (9, 3), (16, 1), (17, 1e5)]]
    got = run_sanitized(sanitized_program(model, shapes={"a": [range(70)]}, capacity=16), feeds)
    for results, inputs in zip(got, feeds, strict=True):
        assert_close(results, session(model)(inputs))


def test_any_index_and_any_divisor():
    net, limits = Network(), np.iinfo(np.int64)
    names = ("gather", "elements", "slices", "scatter", "scatter_slices", "hot", "lengths", "divide", "shift")
    inputs = given(net, x=noise(5, 9), **{name: np.ones((1, 9), np.int64) for name in names})
    unsigned = net.Cast("shift", to=TensorProto.UINT32)
    results = [
        net.Gather("x", "gather"),
        net.GatherElements("x", "elements"),
        net.GatherND("x", net.Transpose("slices")),
        net.ScatterElements("x", "scatter", net.weights(1, 9)),
        net.ScatterND("x", net.Transpose("scatter_slices"), net.weights(9, 9), reduction="add"),
        net.OneHot("hot", 5, [0.0, 1.0]),
        net.ReverseSequence("x", net.Reshape("lengths", [9])),
        net.Div([limits.min], "divide"),
        net.Mod([limits.min], "divide"),
        net.BitShift(unsigned, unsigned, direction="LEFT"),
    ]
    model, values = model_of(net, results), (0, -1, 5, -6, 64, 2**32, limits.max, limits.min)
    wild = {(name, value): inputs | {name: np.full((1, 9), value)} for name in names for value in values}
    first, *rest = run_sanitized(sanitized_program(model), [inputs, *wild.values()])
    assert_close(first, session(model)(inputs))
    for (name, value), outcome in zip(wild, rest, strict=True):
        if name in names[:5]:
            assert ("out of range" in outcome) == (value not in (0, -1))


def test_places_and_sizes_that_come_from_data():
    net = Network(opset=20)
    inputs = given(
        net,
        x=np.round(noise(19, 3)),
        count=[2],
        image=noise(1, 3, 7, 6),
        grid=noise(1, 4, 9, 2),
        regions=np.float32([[0, 0, 5, 6], [1.5, 2, 3, 2.5]]),
        boxes=np.abs(noise(1, 21, 4)) + np.float32([0, 0, 1, 1]),
        scores=noise(1, 2, 21),
    )
    results = [
        net.NonZero("x"),
        net.Compress("x", net.Greater(net.Gather("x", 0, axis=1), 0.0), axis=0),
        *net.TopK("x", "count", axis=0, outputs=2),
        *net.Unique(net.Abs("x"), sorted=0, outputs=4),
        *net.Unique(net.Abs("x"), axis=0, outputs=4),
        net.GatherElements("x", net.ArgMax("x")),
        net.NonMaxSuppression("boxes", "scores", [30], [0.3]),
        net.GridSample("image", "grid", padding_mode="reflection"),
        net.RoiAlign("image", "regions", [0, 0], output_height=2, output_width=3, sampling_ratio=2),
    ]
    model = model_of(net, results)
    usual = [inputs, inputs | {"x": 0 * inputs["x"], "count": np.array([19])}, inputs | {"x": noise(19, 3)}]
    wild = [{name: extreme(value, seed) for name, value in inputs.items()} for seed in range(20)]
    outcomes = run_sanitized(sanitized_program(model), [*usual, *wild, inputs | {"count": np.array([20])}])
    for each, outcome in zip(usual, outcomes):
        assert_close(outcome, session(model)(each))
    assert all(isinstance(each, dict) for each in outcomes[:-1])
    assert "out of range" in outcomes[-1]


def test_tiles_of_products_and_convolutions():
    """Sizes that no vector and no tile divides."""
    net = Network()
    integers = np.random.default_rng(0).integers(-60, 60, (37, 41), np.int8)
    inputs = given(net, x=noise(13, 37), image=noise(1, 5, 11, 13), bytes=integers.view(np.uint8)[:7, :37].copy())
    results = [
        net.Gemm("x", net.weights(43, 37), net.weights(43), transB=1),
        net.Softmax(net.MatMul("x", net.Transpose("x"))),
        net.MatMulInteger("bytes", integers),
        net.Conv("image", net.weights(19, 5, 3, 3), pads=[1] * 4),
        net.Conv("image", net.weights(5, 1, 3, 3), group=5, strides=[2, 2]),
        net.ConvTranspose("image", net.weights(5, 3, 3, 3), strides=[2, 2]),
    ]
    model = model_of(net, results)
    for target in TARGETS:
        assert_close(*run_sanitized(sanitized_program(model, target=target), [inputs]), session(model)(inputs))
