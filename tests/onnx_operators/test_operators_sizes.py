"""Operators along axes whose size varies: one graph, and one saved program, against ONNX Runtime at each size."""

import numpy as np
import pytest
from networks import Network, assert_close, noise, reference
from operator_testing import finished, model_of, reloaded, subgraph

import ringlet
from ringlet.api.program import unbuilt
from ringlet.kernels.evaluate import evaluate

FROM_ONE = [(1, 1), (1, 7), (7, 1), (2, 5), (5, 5), (6, 4), (7, 7)]
FROM_ZERO = [(0, 0), (0, 3), (3, 0), *FROM_ONE]
CASES = {}


def case(sizes, opset=21):
    """A case builds its results from the input `x`, which is [2, 2, n, m]."""
    return lambda build: CASES.setdefault(build.__name__, (build, sizes, opset))


def size(net, axis):
    return net.Gather(net.Shape("x"), [axis])


def resized(net, data, **settings):
    """To a fixed size, and to that of another axis."""
    return net.Resize(data, "", "", net.Concat([2, 2, 4], size(net, 2), axis=0), **settings)


@case(FROM_ONE)
def nearest_resize(net):
    alignments = "half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel"
    return [
        resized(net, "x", coordinate_transformation_mode=alignment, nearest_mode=rounding)
        for alignment, rounding in zip(alignments, ("round_prefer_floor", "floor", "round_prefer_ceil", "ceil"))
    ]


@case(FROM_ONE)
def smooth_resize(net):
    return [
        resized(net, "x", mode="linear"),
        resized(net, "x", mode="linear", coordinate_transformation_mode="align_corners"),
        resized(net, "x", mode="cubic", coordinate_transformation_mode="pytorch_half_pixel", exclude_outside=1),
        net.Resize(net.weights(2, 2, 3, 3), "", "", net.Shape("x"), mode="cubic"),
        net.Resize("x", "", "", [2, 2, 3, 2], mode="linear", antialias=1, exclude_outside=1),
    ]


@case(FROM_ZERO)
def hardmax_and_resize_by_scales(net):
    scales = [1.0, 1.0, 2.0, 1.5]
    resize = net.Resize("x", "", scales, mode="linear", coordinate_transformation_mode="align_corners")
    return [net.Hardmax("x"), resize]


@case(FROM_ONE)
def grid_sampling(net):
    grid = net.Mul(net.weights(2, 3, 4, 2), 4.0)
    return [
        net.GridSample("x", grid),
        net.GridSample("x", grid, mode="nearest", padding_mode="border"),
        net.GridSample("x", grid, mode="cubic", padding_mode="reflection"),
        net.GridSample("x", grid, padding_mode="reflection", align_corners=1),
    ]


@case(FROM_ONE)
def regions(net):
    boxes = np.float32([[0, 0, 1, 1], [0.25, 0.5, 1.5, 1.75]])
    return [net.RoiAlign("x", boxes, [1, 0], output_height=2, output_width=2, sampling_ratio=ratio) for ratio in (0, 2)]


@case(FROM_ONE)
def deformable_convolution(net):
    offsets = net.Conv("x", net.weights(8, 2, 2, 2), pads=[1, 0, 0, 1])
    return [net.DeformConv("x", net.weights(3, 2, 2, 2), offsets, pads=[1, 0, 0, 1])]


@case(FROM_ONE)
def pooling(net):
    peaks, places = net.MaxPool("x", kernel_shape=[2, 2], pads=[1, 1, 0, 0], outputs=2)
    _, by_column = net.MaxPool("x", kernel_shape=[2, 1], pads=[1, 0, 0, 0], storage_order=1, outputs=2)
    restored = net.MaxUnpool(peaks, places, net.Shape("x"), kernel_shape=[2, 2], pads=[1, 1, 0, 0])
    return [places, by_column, restored, net.GlobalLpPool("x", p=3)]


@case(FROM_ONE)
def folded_columns(net):
    columns = net.Reshape(net.Concat("x", net.Neg("x"), axis=1), [2, 4, -1])
    return [net.Col2Im(columns, net.Add(net.Shape("x", start=2), 1), [2, 2])]


@case(FROM_ZERO)
def distinct_values(net):
    whole = net.Cast("x", to=7)
    return [*net.Unique(whole, outputs=4), *net.Unique(net.Cast(whole, to=1), sorted=0, outputs=4)]


@case(FROM_ONE)
def distinct_slices(net):
    return net.Unique(net.Cast(net.Mul("x", 0.6), to=7), axis=2, outputs=4)


@case(FROM_ONE)
def means_of_integers_and_padded_transforms(net):
    return [net.ReduceMean(net.Cast(net.Mul("x", 50.0), to=6), [2, 3]), net.DFT(net.Unsqueeze("x", [4]), 4, 3)]


@case(FROM_ONE)
def one_hot_and_ngrams(net):
    labels = net.Cast(net.Reshape("x", [4, -1]), to=7)
    grams = {"pool_int64s": [0, 1, 0, 0, 1, -1], "ngram_counts": [0, 2], "ngram_indexes": [0, 1, 2, 3], "mode": "TF"}
    counts = net.TfIdfVectorizer(labels, min_gram_length=1, max_gram_length=2, max_skip_count=1, **grams)
    return [net.OneHot(labels, size(net, 3), [0.0, 1.0]), counts]


@case(FROM_ZERO, opset=24)
def cache_updates(net):
    cache = net.Expand(net.weights(2, 2, 9, 1), net.Concat([2, 2, 9], size(net, 3), axis=0))
    return [net.TensorScatter(cache, "x", [2, 0]), net.TensorScatter(cache, "x", [7, 1], mode="circular")]


@case(FROM_ONE)
def sizes_from_data(net):
    values = net.Reshape("x", [-1])
    positives = net.ReduceSum(net.Cast(net.Greater(values, 0.0), to=7))
    head, _ = net.Split(values, net.Concat(positives, net.Sub(net.Shape(values), positives), axis=0), outputs=2)
    stretched = net.Resize(values, "", "", net.Add(positives, 1))
    return [head, stretched, net.Unique(net.Round(head))]


def built(name):
    build, sizes, opset = CASES[name]
    net = Network(opset=opset)
    net.input("x", [2, 2, "n", "m"])
    least = min(map(min, sizes))
    options = {"shapes": {"x": [2, 2, range(least, 8), range(least, 8)]}, "capacity": 200}
    return model_of(net, build(net)), options, [{"x": noise(2, 2, *own)} for own in sizes]


def graph_of(model, **options):
    job = unbuilt(model, **options).implementation.job
    return job.plain_entry("main", job.interface.required_shapes(), {}).graph


@pytest.mark.parametrize("name", CASES)
def test_one_graph_serves_every_size(name):
    model, options, feeds = built(name)
    graph = graph_of(model, **options)
    for inputs in feeds:
        assert_close(evaluate(graph, inputs), reference(model, inputs))


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_one_saved_program_serves_every_size(name, tmp_path):
    model, options, feeds = built(name)
    program = reloaded(ringlet.compile(model, **options), tmp_path)
    for inputs in feeds:
        assert_close(program.run(inputs), reference(model, inputs))


@pytest.mark.parametrize("count", [0, 1, 5])
def test_bits_of_a_varying_tensor(count):
    net, x = Network(opset=26), noise(count, 2)
    graph = graph_of(net.model(y=net.BitCast(net.input("x", ["n", 2]), to=6)), shapes={"x": [range(6), 2]})
    assert_close(evaluate(graph, {"x": x}), {"y": x.view(np.int32)}, 0)


def test_sizes_with_other_names_may_meet_in_recurrences_and_scatters():
    net = Network()
    frames, first, lengths = net.input("x", ["t", "a", 2]), net.input("h", [1, "b", 3]), net.input("n", ["c"], np.int32)
    hidden, _ = net.GRU(
        frames, net.weights(1, 9, 2), net.weights(1, 9, 3), "", lengths, first, hidden_size=3, outputs=2
    )
    body = subgraph(net, row=np.float32, number=np.int32)
    step = finished(body, body.Mul("row", body.Cast("number", to=1)))
    scanned = net.Scan(net.Squeeze(first, [0]), lengths, body=step, num_scan_inputs=2)
    scattered = net.ScatterElements(net.weights(4), lengths, net.ReduceMax(first, [0, 2], keepdims=0), reduction="add")
    model = model_of(net, [hidden, scanned, scattered])
    graph = graph_of(model, shapes={"x": [range(1, 4), range(1, 4), 2], "h": [1, range(1, 6), 3], "n": [range(1, 5)]})
    for batch in (1, 3):
        inputs = {"x": noise(3, batch, 2), "h": noise(1, batch, 3), "n": np.int32([3, 1, 2][:batch])}
        assert_close(evaluate(graph, inputs), reference(model, inputs))
    with pytest.raises(ringlet.RingletError, match="must be equal"):
        evaluate(graph, inputs | {"h": noise(1, 4, 3)})


def test_grouped_query_attention_with_a_batch_that_varies():
    net = Network()
    parts = net.input("x", ["batch", "n", 64]), "", "", "", "", net.input("lasts", ["rows", 1], np.int32)
    total = net.Cast(net.Gather(net.Shape("x"), 1), to=6)
    results = net.GroupQueryAttention(*parts, total, num_heads=2, kv_num_heads=1, outputs=3, domain="com.microsoft")
    model = model_of(net, results[:1])
    graph = graph_of(model, shapes={"x": [range(1, 4), range(1, 6), 64], "lasts": [range(1, 4), 1]})
    for batch, count in (1, 1), (2, 5), (3, 2):
        inputs = {"x": noise(batch, count, 64), "lasts": np.full((batch, 1), count - 1, np.int32)}
        assert_close(evaluate(graph, inputs), reference(model, inputs))


def test_squeeze_without_axes_removes_an_open_axis_when_that_is_one():
    net = Network()
    program = ringlet.compile(net.model(y=net.Squeeze(net.input("x", ["n", 1, 2]))))
    for count in (3, 4, 1, 2):
        assert_close(program.run({"x": noise(count, 1, 2)}), {"y": noise(count, 1, 2).squeeze()})


def test_the_greatest_of_no_elements_fails_the_run():
    net = Network()
    program = ringlet.compile(net.model(y=net.ArgMax(net.input("x", ["n"]))), shapes={"x": [range(5)]})
    assert program.run({"x": [1.0, 3.0, 2.0]})["y"].tolist() == [1]
    with pytest.raises(ringlet.RingletError, match="out of range"):
        program.run({"x": noise(0)})
