"""Small MIL programs: loops, branches, lists, operators with several operands, and sizes that data decides."""

import numpy as np
import pytest
from coreml_packages import built, evaluated
from test_coreml_operators import DEEP, UNIT, X, assert_close, f32, noise

pytestmark = pytest.mark.slow


def summed_loop(mb, x):
    """Carries a value, and uses its counter as a number."""

    def body(count, total):
        return mb.add(x=count, y=1), mb.add(x=mb.mul(x=total, y=0.5), y=mb.cast(x=count, dtype="fp32"))

    return mb.while_loop(_cond=lambda count, _: mb.less(x=count, y=6), _body=body, loop_vars=(2, x))[1]


def doubling_loop(mb, x):
    """Does not count by one, and so is unrolled."""

    def body(count, total):
        return mb.mul(x=count, y=2), mb.mul(x=total, y=3.0)

    return mb.while_loop(_cond=lambda count, _: mb.less(x=count, y=8), _body=body, loop_vars=(1, x))[1]


def list_loop(mb, x):
    """As a recurrent layer from TensorFlow."""
    inputs = mb.list_scatter(ls=mb.make_list(init_length=2, elem_shape=(3, 4)), indices=[0, 1], value=x)

    def body(count, state, results):
        state = mb.tanh(x=mb.add(x=mb.list_read(ls=inputs, index=count), y=state))
        return mb.add(x=count, y=1), state, mb.list_write(ls=results, index=count, value=state)

    first = 0, np.ones((3, 4), f32), mb.make_list(init_length=1, elem_shape=(3, 4))
    *_, results = mb.while_loop(_cond=lambda count, *_: mb.less(x=count, y=2), _body=body, loop_vars=first)
    return mb.list_gather(ls=results, indices=mb.range_1d(start=0, end=mb.list_length(ls=results), step=1))


def branches(mb, x):
    is_large = mb.greater(x=mb.reduce_max(x=x), y=100.0)
    return mb.cond(pred=is_large, _true_fn=lambda: mb.exp(x=x), _false_fn=lambda: mb.mul(x=x, y=2.0))


def halving_loop(mb, x):
    """Data ends it."""

    def is_large(value, _):
        return mb.greater(x=mb.reduce_max(x=value), y=0.1)

    def body(value, factor):
        return mb.mul(x=value, y=factor), mb.identity(x=factor)

    return mb.while_loop(_cond=is_large, _body=body, loop_vars=(x, 0.5))[0]


def quantised(mb, x):
    settings = {"scale": f32([0.1, 0.2, 0.5]), "zero_point": np.uint8([3, 100, 128]), "axis": 1}
    return mb.dequantize(input=mb.quantize(input=x, output_dtype="uint8", **settings), **settings)


STEPS, ZEROS = f32([[0.1], [0.2], [0.5]]), f32([[3], [100], [128]])
PROGRAMS = {
    "summed_loop": (summed_loop, X / 16 + 2 / 8 + 3 / 4 + 4 / 2 + 5),
    "doubling_loop": (doubling_loop, X * 27),
    "list_loop": (list_loop, np.stack([np.tanh(X[0] + 1), np.tanh(X[1] + np.tanh(X[0] + 1))])),
    "branches": (branches, X * 2),
    "halving_loop": (halving_loop, X / 2 ** np.ceil(np.log2(X.max() / 0.1))),
    "quantised": (quantised, (((X / STEPS).round() + ZEROS).clip(0, 255) - ZEROS) * STEPS),
    "concat": (
        lambda mb, x: mb.concat(values=[x, UNIT], axis=1, interleave=True),
        np.stack([X, UNIT], 2).reshape(2, 6, 4),
    ),
    "stack": (lambda mb, x: mb.stack(values=[x, UNIT], axis=-1), np.stack([X, UNIT], -1)),
    "einsum": (
        lambda mb, x: mb.einsum(values=(x, DEEP[0, :4, :3]), equation="chw,whr->chr"),
        np.einsum("chw,whr->chr", X, DEEP[0, :4, :3]),
    ),
    "fill": (lambda mb, x: mb.add(x=x, y=mb.fill(shape=mb.shape(x=x), value=2.0)), X + 2),
    "reshape_like": (
        lambda mb, x: mb.reshape_like(x=x, ref_tensors=(DEEP,), begins=(2,), ends=(0,), end_masks=(True,)),
        X.reshape(4, 6),
    ),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_small_program(name, tmp_path):
    body, expected = PROGRAMS[name]
    assert_close(evaluated(built(tmp_path / "m.mlpackage", body, {"x": X}), {"x": X}), expected)


@pytest.mark.parametrize("count", [0, 1, 17, 40])
def test_sizes_that_data_decides(count, tmp_path):
    def body(mb, x):
        positives = mb.reduce_sum(x=mb.cast(x=mb.greater(x=x, y=0.0), dtype="int32"), keep_dims=True)
        head = mb.slice_by_index(x=x, begin=[0], end=positives)
        steps = mb.cast(x=mb.range_1d(start=0, end=mb.squeeze(x=positives), step=1), dtype="fp32")
        either = mb.cond(
            pred=mb.greater(x=mb.reduce_min(x=x), y=0.0),
            _true_fn=lambda: mb.slice_by_size(x=x, begin=[3], size=[35]),
            _false_fn=lambda: mb.exp(x=head),
        )
        return mb.add(x=steps, y=mb.fill(shape=positives, value=2.0)), either

    x = np.abs(noise(40)) * np.where(np.arange(40) < count, f32(1), f32(-1))
    steps, either = evaluated(built(tmp_path / "m.mlpackage", body, {"x": x}), {"x": x})
    assert steps.tolist() == list(range(2, count + 2))
    np.testing.assert_allclose(either, x[3:38] if count == 40 else np.exp(x[:count]), rtol=1e-6)
