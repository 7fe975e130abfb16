"""The worked example at the top of `stream/timing.py`."""

import numpy as np

from ringlet.kernels import arrays
from ringlet.kernels.builder import Builder, constant
from ringlet.kernels.expression import FLOAT32, Tensor, reduce_over
from ringlet.kernels.length import Signal
from ringlet.stream.plan import StreamPlan
from ringlet.stream.timing import Timing


def example(fill=0.0, has_branch=False):
    signal = Signal()
    builder = Builder()
    x = Tensor("x", FLOAT32, (signal.length,))
    taps = constant(np.arange(1, 4), FLOAT32)

    def convolution(padded_name, name, source, widths, dilation):
        builder.name = padded_name
        padded = arrays.pad(builder, source, [widths], fill)
        builder.name = name
        return builder.compute(
            x.shape, lambda t: reduce_over("dot", [3], lambda k: (padded[t + k * dilation], taps[k]))
        )

    y = convolution("p", "y", x, (4, 0), dilation=2)
    result = convolution("q", "z", y, (1, 1), dilation=1)
    if has_branch:
        builder.name = "g"
        g = builder.compute(x.shape, lambda t: x[t] * 2)
        builder.name = "sum"
        result = arrays.elementwise(builder, lambda left, right: left + right, result, g)
    return StreamPlan(builder.finish({"x": x}, {"out": result}), signal, hop=4)


def timings_of(plan, name):
    return [timing for tensor, timing in plan.timings.items() if tensor.name == name]


def test_the_table_of_timings():
    plan = example()
    assert [timings_of(plan, name) for name in "xpyqz"] == [
        [Timing(frames=4, delay=0, history=0)],
        [Timing(frames=4, delay=-4, history=4)],
        [Timing(frames=4, delay=0, history=0)],
        [Timing(frames=4, delay=-1, history=2)],
        [Timing(frames=4, delay=1, history=0)],
    ]


def test_a_branch_waits_so_that_its_input_is_remembered_instead():
    plan = example(has_branch=True)
    assert timings_of(plan, "g") == [Timing(frames=4, delay=1, history=0)]
    assert Timing(frames=4, delay=0, history=1) in timings_of(plan, "x")


def test_only_padding_other_than_zeros_needs_a_warm_up():
    assert example(fill=0.0).warm_up == 0
    assert example(fill=1.0).warm_up == 1
