"""Softmax and its relatives."""

from __future__ import annotations

from collections.abc import Collection

from ringlet.kernels.arrays import elementwise
from ringlet.kernels.builder import Builder
from ringlet.kernels.expression import Apply, Expression, Load, Tensor, apply, cast, position
from ringlet.operators.reductions import first_extreme, reduce
from ringlet.operators.scalars import where_less


def _peak_and_powers(builder: Builder, data: Tensor, axes: Collection[int]) -> tuple[Tensor, Tensor]:
    peak = reduce(builder, "max", data, axes)
    return peak, elementwise(builder, lambda x, top: apply("exp", x - top), data, peak)


def softmax(builder: Builder, data: Tensor, axes: Collection[int]) -> Tensor:
    _, powers = _peak_and_powers(builder, data, axes)
    reciprocal = elementwise(builder, lambda total: 1 / total, reduce(builder, "sum", powers, axes))
    return elementwise(builder, lambda x, scale: x * scale, powers, reciprocal)


def log_softmax(builder: Builder, data: Tensor, axes: Collection[int]) -> Tensor:
    peak, powers = _peak_and_powers(builder, data, axes)
    # The peak's own term, 1, is kept out of the sum, in which it would drown the small ones.
    lesser = elementwise(builder, lambda x, top, power: where_less(x, top, power, power - 1), data, peak, powers)
    ties = elementwise(builder, lambda x, top: cast(apply("equal", x, top), x.dtype), data, peak)
    lesser_total, tie_count = reduce(builder, "sum", lesser, axes), reduce(builder, "sum", ties, axes)
    log_total = elementwise(builder, lambda rest, peaks: apply("log1p", rest + (peaks - 1)), lesser_total, tie_count)
    return elementwise(builder, lambda x, top, shift: x - top - shift, data, peak, log_total)


def logarithm(builder: Builder, data: Tensor) -> Tensor:
    """The natural logarithm. That of a softmax undoes its `exp`, whose result may be too small for the type to hold."""

    def definition(value: Expression) -> Expression:
        while isinstance(value, Load) and value.tensor in builder.kernels:
            kernel = builder.kernels[value.tensor]
            if not isinstance(kernel.body, Load | Apply):
                break
            value = kernel.at(value.indices)
        return value

    def exponent(value: Expression) -> Expression | None:
        power = definition(value)
        return power.arguments[0] if isinstance(power, Apply) and power.function == "exp" else None

    def element(x: Expression) -> Expression:
        share = definition(x)
        if isinstance(share, Apply) and share.function in ("multiply", "divide"):
            power, scale = share.arguments
            if (score := exponent(power)) is not None:
                return apply("add" if share.function == "multiply" else "subtract", score, apply("log", scale))
        return apply("log", x)

    return elementwise(builder, element, data)


def hardmax(builder: Builder, data: Tensor, axis: int) -> Tensor:
    """One at the first maximum, and zero elsewhere."""
    best = first_extreme(builder, "max", data, axis)
    return builder.compute(data.shape, lambda *at: cast(apply("equal", best[at], position(at[axis])), data.dtype))
