"""Each MIL operator, saved by coremltools, against NumPy, SciPy or PyTorch."""

import numpy as np
import pytest
import scipy.special
from coreml_packages import built, evaluated, tools

from ringlet.api.model import source_of
from ringlet.frontend.coreml import lowering

pytestmark = pytest.mark.slow
RANDOM = np.random.default_rng(0)
f32, i32 = np.float32, np.int32


def noise(*shape):
    return RANDOM.standard_normal(shape).astype(f32)


class Torch:
    """torch.nn.functional on NumPy arrays."""

    def __getattr__(self, name):
        torch = pytest.importorskip("torch")

        def call(*arguments, **options):
            tensors = [torch.tensor(each) if isinstance(each, np.ndarray) else each for each in arguments]
            return getattr(torch.nn.functional, name)(*tensors, **options).numpy()

        return call


F = Torch()
X, Y, IMAGE, CHANNELS = noise(2, 3, 4), noise(3, 1), noise(2, 4, 5, 6), noise(4)
POSITIVE, UNIT, BITS = np.abs(X) + 0.1, np.tanh(X), X > 0
INTEGERS, ROWS, KERNEL = i32([[7, -7, 6], [-6, 0, 5]]), i32([2, 0, 2]), noise(6, 2, 3, 2)
CASES = {}


def case(op, expected, **arguments):
    """Arguments that end with an underscore are the model's inputs, and the others are constants."""
    number = sum(name.rsplit("_", 1)[0] == op for name in CASES)
    CASES[f"{op}_{number}"] = op, expected, arguments


for name in ("abs", "ceil", "cos", "cosh", "exp", "exp2", "floor", "round", "sign", "sin", "sinh", "square", "tanh"):
    case(name, lambda name=name: getattr(np, name)(X), x_=X)
for name in ("acos", "asin", "atan", "atanh", "tan"):
    case(name, lambda name=name: getattr(np, name)(UNIT), x_=UNIT)
for name in ("relu", "relu6", "sigmoid", "silu", "softplus", "softsign", "gelu"):
    case(name, lambda name=name: getattr(F, name)(X * 5), x_=X * 5)
for name in (
    "add",
    "maximum",
    "minimum",
    "mod",
    "greater",
    "greater_equal",
    "less",
    "less_equal",
    "equal",
    "not_equal",
):
    case(name, lambda name=name: getattr(np, name)(X.round(), Y.round() + 3), x_=X.round(), y_=Y.round() + 3)
for name in ("logical_and", "logical_or", "logical_xor"):
    case(name, lambda name=name: getattr(np, name)(BITS, Y > 0), x_=BITS, y=Y > 0)
case("logical_not", lambda: ~BITS, x_=BITS)
case("identity", lambda: X, x_=X)
case("sub", lambda: X - Y, x_=X, y_=Y)
case("mul", lambda: X * Y, x_=X, y=Y)
case("real_div", lambda: X / Y, x_=X, y_=Y)
case("floor_div", lambda: X // Y, x_=X, y_=Y)
case("floor_div", lambda: INTEGERS // 4, x_=INTEGERS, y=i32(4))
case("mod", lambda: INTEGERS % 4, x_=INTEGERS, y=i32(4))
case("pow", lambda: POSITIVE**Y, x_=POSITIVE, y_=Y)
case("erf", lambda: scipy.special.erf(X), x_=X)
case("sqrt", lambda: POSITIVE**0.5, x_=POSITIVE)
case("rsqrt", lambda: (POSITIVE + 0.5) ** -0.5, x_=POSITIVE, epsilon=0.5)
case("inverse", lambda: 1 / (POSITIVE + 1e-4), x_=POSITIVE)
case("log", lambda: np.log(np.float64([0, 2]) + 2.0**-149), x_=f32([0, 2]))
case("log", lambda: np.log(POSITIVE + 2), x_=POSITIVE, epsilon=2.0)
case("clip", lambda: X.clip(-0.2, 0.5), x_=X, alpha=-0.2, beta=0.5)
case("threshold", lambda: X.clip(0.3), x_=X, alpha=0.3)
case("thresholded_relu", lambda: [0, 1, 2], x_=f32([0.5, 1, 2]), alpha=1.0)
case("clamped_relu", lambda: F.leaky_relu(X, 0.3).clip(None, 0.5), x_=X, alpha=0.3, beta=0.5)
case("leaky_relu", lambda: F.leaky_relu(X, 0.3), x_=X, alpha=0.3)
case("elu", lambda: F.elu(X, 0.3), x_=X, alpha=0.3)
case("linear_activation", lambda: X * 2 + 3, x_=X, alpha=2.0, beta=3.0)
case("scaled_tanh", lambda: 2 * np.tanh(X * 3), x_=X, alpha=2.0, beta=3.0)
case("sigmoid_hard", lambda: F.hardsigmoid(X * 3), x_=X * 3, alpha=1 / 6, beta=0.5)
case("gelu", lambda: F.gelu(X, approximate="tanh"), x_=X, mode="TANH_APPROXIMATION")
case("gelu", lambda: X * scipy.special.expit(X * 1.702), x_=X, mode="SIGMOID_APPROXIMATION")
case("prelu", lambda: F.prelu(IMAGE, CHANNELS), x_=IMAGE, alpha=CHANNELS)
case("softplus_parametric", lambda: Y * F.softplus(X * 2), x_=X, alpha=Y.ravel(), beta=f32([2, 2, 2]))
case("select", lambda: np.where(BITS, X, Y), cond_=BITS, a_=X, b=Y)
case("cast", lambda: (X * 3).astype(i32), x_=X * 3, dtype="int32")
case("cast", lambda: INTEGERS != 0, x_=INTEGERS, dtype="bool")
case("softmax", lambda: scipy.special.softmax(X, 1), x_=X, axis=1)

for name, function in {
    "sum": np.sum,
    "max": np.max,
    "min": np.min,
    "prod": np.prod,
    "mean": np.mean,
    "l1_norm": lambda x, axes: np.abs(x).sum(axes),
    "l2_norm": lambda x, axes: np.square(x).sum(axes) ** 0.5,
    "sum_square": lambda x, axes: np.square(x).sum(axes),
    "log_sum": lambda x, axes: np.log(x.sum(axes)),
    "log_sum_exp": scipy.special.logsumexp,
}.items():
    case(f"reduce_{name}", lambda function=function: function(POSITIVE, (0, 2)), x_=POSITIVE, axes=[0, -1])
case("reduce_sum", lambda: X.sum(keepdims=True), x_=X, keep_dims=True)
case("reduce_argmax", lambda: X.argmax(1), x_=X, axis=1)
case("reduce_argmin", lambda: X.argmin(-1, keepdims=True), x_=X, keep_dims=True)
case("cumsum", lambda: X[:, ::-1].cumsum(1)[:, ::-1] - X, x_=X, axis=1, exclusive=True, reverse=True)
case("non_zero", lambda: np.argwhere(INTEGERS), x_=INTEGERS)
case("topk", lambda: (-np.sort(-X)[..., :2], np.argsort(-X)[..., :2]), x_=X, k=2)
case("argsort", lambda: X.argsort(1), x_=X, axis=1, ascending=True)

case("linear", lambda: X @ IMAGE[0, :, :, 0] + 1, x_=X, weight=IMAGE[0, :, :, 0].T, bias=np.ones(5, f32))
case("matmul", lambda: X @ X.mT, x_=X, y_=X, transpose_y=True)
case("matmul", lambda: X.mT @ Y, x_=X, y=Y, transpose_x=True)
case(
    "conv",
    lambda: F.conv2d(IMAGE, KERNEL, None, 1, "same", (2, 1), 2),
    x_=IMAGE,
    weight=KERNEL,
    groups=2,
    pad_type="same",
    dilations=[2, 1],
)
case(
    "conv",
    lambda: F.conv2d(F.pad(IMAGE, (1, 0, 1, 1)), KERNEL, groups=2),
    x_=IMAGE,
    weight=KERNEL,
    groups=2,
    pad_type="same_lower",
)
case(
    "conv",
    lambda: F.conv2d(F.pad(IMAGE, (0, 3, 2, 1)), KERNEL, Y.repeat(2), 2, groups=2),
    x_=IMAGE,
    weight=KERNEL,
    bias=Y.repeat(2),
    groups=2,
    pad_type="custom",
    pad=[2, 1, 0, 3],
    strides=[2, 2],
)
case(
    "conv_transpose",
    lambda: F.conv_transpose2d(IMAGE, KERNEL[:4], None, 2, (1, 0), 1, 2),
    x_=IMAGE,
    weight=KERNEL[:4],
    groups=2,
    strides=[2, 2],
    pad_type="custom",
    pad=[1, 1, 0, 0],
    output_shape=[2, 4, 10, 13],
)
case(
    "conv_transpose",
    lambda: F.conv_transpose2d(IMAGE, KERNEL[:4], None, 2)[:, :, :10],
    x_=IMAGE,
    weight=KERNEL[:4],
    strides=[2, 2],
    pad_type="same",
)
case(
    "max_pool",
    lambda: F.max_pool2d(IMAGE, 3, 2, 1, ceil_mode=True),
    x_=IMAGE,
    kernel_sizes=[3, 3],
    strides=[2, 2],
    pad_type="custom",
    pad=[1] * 4,
    ceil_mode=True,
)
case(
    "avg_pool",
    lambda: F.avg_pool2d(IMAGE, 3, 2, 1, True),
    x_=IMAGE,
    kernel_sizes=[3, 3],
    strides=[2, 2],
    pad_type="custom",
    pad=[1] * 4,
    ceil_mode=True,
)
case(
    "avg_pool",
    lambda: F.avg_pool1d(X, 3, 1, 1, False, False),
    x_=X,
    kernel_sizes=[3],
    pad_type="same",
    exclude_padding_from_average=True,
)
case("l2_pool", lambda: F.lp_pool1d(X, 2, 2, 1), x_=X, kernel_sizes=[2], pad_type="valid")
case(
    "scaled_dot_product_attention",
    lambda: F.scaled_dot_product_attention(X, UNIT, POSITIVE, np.tri(3) > 0),
    query_=X,
    key_=UNIT,
    value_=POSITIVE,
    attn_mask=np.tri(3) > 0,
)
case(
    "batch_norm",
    lambda: F.batch_norm(IMAGE, CHANNELS, CHANNELS**2, None, CHANNELS),
    x_=IMAGE,
    mean=CHANNELS,
    variance=CHANNELS**2,
    beta=CHANNELS,
)
case("instance_norm", lambda: F.instance_norm(IMAGE, None, None, CHANNELS), x_=IMAGE, gamma=CHANNELS)
case(
    "layer_norm",
    lambda: F.layer_norm(X.mT, (3,), Y.ravel(), Y.ravel()).mT,
    x_=X,
    axes=[1],
    gamma=Y.ravel(),
    beta=Y.ravel(),
)
case("l2_norm", lambda: F.normalize(IMAGE.reshape(2, -1)).reshape(IMAGE.shape), x_=IMAGE)
case("local_response_norm", lambda: F.local_response_norm(IMAGE, 2, 0.5), x_=IMAGE, size=2, alpha=0.5)

case("shape", lambda: X.shape, x_=X)
case("fill_like", lambda: np.full(X.shape, 3), ref_tensor_=X, value=3.0)
case("reshape", lambda: X.reshape(1, 3, 2, 4), x_=X, shape=[0, 3, -1, 0])
case("flatten2d", lambda: X.reshape(6, 4), x_=X, axis=-1)
case("squeeze", lambda: Y.ravel(), x_=Y)
case("expand_dims", lambda: X[None, :, :, None], x_=X, axes=[0, -2])
case("transpose", lambda: X.transpose(2, 0, 1), x_=X, perm=[-1, 0, 1])
case("tile", lambda: np.tile(X, (1, 2, 3)), x_=X, reps=[1, 2, 3])
case("reverse", lambda: X[::-1, :, ::-1], x_=X, axes=[0, 2])
case("split", lambda: tuple(np.split(X, [1], 2)), x_=X, split_sizes=[1, 3], axis=2)
case("split", lambda: tuple(np.split(X, 2, 2)), x_=X, num_splits=2, axis=-1)
for mode, own in (("reflect", "reflect"), ("replicate", "edge")):
    case("pad", lambda own=own: np.pad(X, [(0, 0), (1, 2), (3, 0)], own), x_=X, pad=[1, 2, 3, 0], mode=mode)
case("pad", lambda: np.pad(X, [(0, 0), (0, 0), (3, 1)], constant_values=2), x_=X, pad=[3, 1], constant_val=2.0)
case("band_part", lambda: np.triu(np.tril(X, 1), 0), x_=X, lower=0, upper=1)
case("band_part", lambda: np.tril(X), x_=X, upper=0)
case("sliding_windows", lambda: np.stack([IMAGE[:, :, :3], IMAGE[:, :, 2:]], 2), x_=IMAGE, axis=2, size=3, stride=2)
case("crop", lambda: IMAGE[:, :, 1:, 2:-1], x_=IMAGE, crop_height=[1, 0], crop_width=[2, 1])
case(
    "slice_by_index",
    lambda: X[-1, ::-1, 1:9:2],
    x_=X,
    begin=[-1, 0, 1],
    end=[0, 0, 9],
    stride=[1, -1, 2],
    begin_mask=[False, True, False],
    end_mask=[False, True, False],
    squeeze_mask=[True, False, False],
)
case("slice_by_size", lambda: X[1:, :2, -3:-1], x_=X, begin=[1, 0, -3], size=[-1, 2, 2])
case("slice_by_size", lambda: X[1:, :2, -3:-1], x_=X, begin_=i32([1, 0, -3]), size=[1, 2, 2])


def written(index, value, function=None):
    result = X.copy()
    if function:
        function.at(result, index, value)
    else:
        result[index] = value
    return result


case(
    "slice_update",
    lambda: written(np.s_[1, ::-1, 1::2], KERNEL[0, 0]),
    x_=X,
    update_=KERNEL[0, 0],
    begin=[1, 0, 1],
    end=[0, 0, 0],
    stride=[1, -1, 2],
    begin_mask=[False, True, False],
    end_mask=[False, True, True],
    squeeze_mask=[True, False, False],
)
case(
    "slice_update",
    lambda: written(np.s_[:, 1:2, 1:3], X[:, :1, :2]),
    x_=X,
    update_=X[:, :1, :2],
    begin_=i32([0, 1, -3]),
    end_=i32([2, 2, 3]),
)
case("gather", lambda: X[:, ROWS], x_=X, indices_=ROWS, axis=1)
case(
    "gather",
    lambda: np.stack([X[0][:, [1, 0]], X[1][:, [3, 3]]]),
    x_=X,
    indices_=i32([[1, 0], [3, 3]]),
    axis=2,
    batch_dims=1,
)
case("gather_along_axis", lambda: np.sort(X, 1), x_=X, indices_=X.argsort(1).astype(i32), axis=1)
case("gather_nd", lambda: X[[1, 0], [2, 1]], x_=X, indices_=i32([[1, 2], [0, 1]]))
for mode, function in {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "max": np.maximum,
    "min": np.minimum,
}.items():
    case(
        "scatter",
        lambda function=function: written(np.s_[:, ROWS], POSITIVE, function),
        data_=X,
        indices_=ROWS,
        updates_=POSITIVE,
        axis=1,
        mode=mode,
    )
case(
    "scatter_nd",
    lambda: written((1, 2), CHANNELS),
    data_=X,
    indices_=i32([[1, 2]]),
    updates_=CHANNELS[None],
    mode="update",
)
case(
    "scatter_along_axis",
    lambda: UNIT[:, ::-1],
    data_=X,
    indices_=np.zeros(X.shape, i32) + i32([[2], [1], [0]]),
    updates_=UNIT,
    axis=1,
    mode="update",
)
case(
    "one_hot",
    lambda: [[1, 5, 1], [1, 1, 1], [5, 1, 1]],
    indices_=i32([2, 0, -1]),
    one_hot_vector_size=3,
    axis=0,
    on_value=5.0,
    off_value=1.0,
)
case("reverse_sequence", lambda: np.stack([X[0, [1, 0, 2]], X[1, ::-1]]), x_=X, lengths_=i32([2, 3]), seq_axis=1)

# The first four are the examples in Core ML's description of resize_bilinear.
LINE = f32([[[0, 1]]])
for mode, points in {
    "UNALIGN_CORNERS": [0, 0.1, 0.5, 0.9, 1],
    "ALIGN_CORNERS": [0, 0.25, 0.5, 0.75, 1],
    "DEFAULT": [0, 0.4, 0.8, 1, 1],
    "OFFSET_CORNERS": [0.1, 0.3, 0.5, 0.7, 0.9],
    "STRICT_ALIGN_CORNERS": [0],
}.items():
    case(
        "resize_bilinear", lambda points=points: [[points]], x_=LINE, target_size_width=len(points), sampling_mode=mode
    )
case("resize_bilinear", lambda: [[[0.5]]], x_=LINE, sampling_mode="ALIGN_CORNERS")
case(
    "resize_nearest_neighbor",
    lambda: F.interpolate(IMAGE, (8, 4), mode="nearest-exact"),
    x_=IMAGE,
    target_size_height=8,
    target_size_width=4,
)
case(
    "resize",
    lambda: F.interpolate(IMAGE, (5, 9), mode="bilinear"),
    x_=IMAGE,
    shape=[1, 0, 9],
    resized_dims=np.uint32(2),
    sampling_mode="UNALIGN_CORNERS",
)
case(
    "upsample_nearest_neighbor",
    lambda: F.interpolate(IMAGE, (10, 9)),
    x_=IMAGE,
    scale_factor_height=2.0,
    scale_factor_width=1.5001,
)
for corners in (True, False):
    case(
        "upsample_bilinear",
        lambda corners=corners: F.interpolate(IMAGE, (7, 12), None, "bilinear", corners),
        x_=IMAGE,
        scale_factor_height=1.5,
        scale_factor_width=2.0,
        align_corners=corners,
    )
GRID = noise(2, 3, 3, 2)
for padding, own in {"constant": "zeros", "border": "border", "reflection": "reflection"}.items():
    case(
        "resample",
        lambda own=own: F.grid_sample(IMAGE, GRID, "bilinear", own, False),
        x_=IMAGE,
        coordinates_=GRID,
        sampling_mode="bilinear",
        padding_mode=padding,
        padding_value=0.0,
        coordinates_mode="normalized_minus_one_to_one",
        align_corners=False,
    )
case(
    "resample",
    lambda: [[[[0.25, 4]]]],
    x_=LINE[None],
    coordinates_=f32([[[[0.25, 0], [1.5, 0]]]]),
    sampling_mode="bilinear",
    padding_mode="constant",
    padding_value=7.0,
    coordinates_mode="unnormalized",
    align_corners=False,
)
case(
    "affine",
    lambda: F.grid_sample(IMAGE, F.affine_grid(X[:, :2, :3], [2, 4, 3, 7], True), align_corners=True),
    x_=IMAGE,
    transform_matrix_=X[:, :2, :3].reshape(2, 6),
    output_height=3,
    output_width=7,
    sampling_mode="bilinear",
    padding_mode="constant",
    padding_value=0.0,
    coordinates_mode="normalized_minus_one_to_one",
    align_corners=True,
)
DEEP = noise(2, 8, 4, 6)
BLOCKS = DEEP.reshape(2, 8, 2, 2, 3, 2)
case("pixel_shuffle", lambda: F.pixel_shuffle(DEEP, 2), x_=DEEP, upscale_factor=2)
case("pixel_unshuffle", lambda: F.pixel_unshuffle(DEEP, 2), x_=DEEP, downscale_factor=np.uint32(2))
case("space_to_depth", lambda: BLOCKS.transpose(0, 3, 5, 1, 2, 4).reshape(2, 32, 2, 3), x_=DEEP, block_size=2)
case("depth_to_space", lambda: DEEP, x_=BLOCKS.transpose(0, 3, 5, 1, 2, 4).reshape(2, 32, 2, 3), block_size=2)
BATCHES = BLOCKS.transpose(3, 5, 0, 1, 2, 4).reshape(8, 8, 2, 3)
case("space_to_batch", lambda: BATCHES, x_=DEEP, block_shape=[2, 2], paddings=[[0, 0], [0, 0]])
case("batch_to_space", lambda: DEEP[:, :, 1:, :-2], x_=BATCHES, block_shape=[2, 2], crops=[[1, 0], [0, 2]])


def assert_close(got, expected):
    expected = expected if isinstance(expected, tuple) and len(got) > 1 else [expected]
    for result, wanted in zip(got, expected, strict=True):
        assert result.shape == np.shape(wanted)
        np.testing.assert_allclose(result, wanted, rtol=2e-5, atol=2e-5)


def inputs_of(name):
    """By their names in the model. Those cannot be boolean."""
    given = {key: value for key, value in CASES[name][2].items() if key.endswith("_")}
    return {f"{name}_{key}": value.astype(f32) if value.dtype == bool else value for key, value in given.items()}


@pytest.fixture(scope="module")
def all_cases(tmp_path_factory):
    """One package, since converting takes longer than testing, and the outputs of each case."""
    outputs = {}

    def body(mb, **inputs):
        for name, (op, _, arguments) in CASES.items():
            given = {key: value for key, value in arguments.items() if not key.endswith("_")}
            for key in arguments.keys() - given.keys():
                value = inputs[f"{name}_{key}"]
                given[key[:-1]] = mb.cast(x=value, dtype="bool") if arguments[key].dtype == bool else value
            results = getattr(mb, op)(**given)
            results = results if isinstance(results, tuple | list) else [results]
            outputs[name] = [mb.cast(x=result, dtype="fp32") for result in results]
        return [result for results in outputs.values() for result in results]

    inputs = {key: value for name in CASES for key, value in inputs_of(name).items()}
    path = built(tmp_path_factory.mktemp("operators") / "m.mlpackage", body, inputs)
    return source_of(path), {name: [result.name for result in results] for name, results in outputs.items()}


@pytest.mark.parametrize("name", CASES)
def test_an_operator_computes_what_core_ml_defines(all_cases, name):
    source, outputs = all_cases
    assert_close(evaluated(source, inputs_of(name), outputs[name]), CASES[name][1]())


def recurrence(step, frames, state, backward=False):
    rows = []
    for frame in frames[:: -1 if backward else 1]:
        state = step(frame, *state)
        rows.append(state[0])
    return np.stack(rows[:: -1 if backward else 1]), *state


def test_recurrent_layers(tmp_path):
    sigmoid, frames, first = scipy.special.expit, noise(5, 2, 4), noise(2, 3)
    w, r, b, b2, peep = noise(12, 4), noise(12, 3), noise(12), noise(12), noise(9)

    def lstm(x, h, c):
        i, f, o, z = np.split(x @ w.T + h @ r.T + b, 4, 1)
        c = (sigmoid(f + peep[3:6] * c) * c + sigmoid(i + peep[:3] * c) * np.tanh(z)).clip(-0.5, 0.5)
        return sigmoid(o + peep[6:] * c) * c, c

    def gru(x, h, after=False):
        (xr, xo, xz), (hr, ho, hz) = np.split(x @ w[:9].T + b[:9], 3, 1), np.split(h @ r[:9].T + b2[:9] * after, 3, 1)
        reset, update = sigmoid(xr + hr), sigmoid(xz + hz)
        return ((1 - update) * np.tanh(xo + (reset * ho if after else (reset * h) @ r[3:6].T)) + update * h,)

    def body(mb, x):
        three = {"x": x, "initial_h": first, "weight_ih": w[:9], "weight_hh": r[:9], "output_sequence": True}
        return [
            *mb.lstm(
                x=x,
                initial_h=first,
                initial_c=-first,
                weight_ih=w,
                weight_hh=r,
                bias=b,
                peephole=peep,
                clip=0.5,
                activation="linear",
                direction="reverse",
                output_sequence=True,
            ),
            *mb.gru(**three, bias=b[:9]),
            *mb.gru(**three, input_bias=b[:9], bias=b2[:9], reset_after=True),
            *mb.rnn(x=x, initial_h=first, weight_ih=w[:3], weight_hh=r[:3], bias=b[:3], activation="relu"),
        ]

    plain, last = recurrence(lambda x, h: ((x @ w[:3].T + h @ r[:3].T + b[:3]).clip(0),), frames, [first])
    expected = (
        *recurrence(lstm, frames, [first, -first], backward=True),
        *recurrence(gru, frames, [first]),
        *recurrence(lambda x, h: gru(x, h, True), frames, [first]),
        plain[-1:],
        last,
    )
    assert_close(evaluated(built(tmp_path / "m.mlpackage", body, {"x": frames}), {"x": frames}), expected)


def test_every_operator_is_one_that_coremltools_defines():
    tools()
    from coremltools.converters.mil.mil.ops.registry import SSAOpRegistry

    assert not lowering.OPERATORS.keys() - SSAOpRegistry.core_ops.keys()
