"""The operator calls that compute one nest, and the temporaries between them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from ringlet.devices.ascend.views import (
    Axes,
    InexpressibleError,
    Operand,
    Temporary,
    View,
    dense_strides,
    joined,
    packed,
)
from ringlet.kernels.expression import FLOAT32
from ringlet.kernels.index import Variable, point_count
from ringlet.schedule.memory import aligned

_MOST_AXES = 8
_PIECE_PADDING = 32  # bytes that AscendCL wants after each piece of a pool
_DENSE_RESULTS = ("Matmul", "Addmm", "ReduceSum")


@dataclass(frozen=True)
class OperatorCall:
    operator: str  # as in aclnn<operator>
    inputs: tuple[Operand, ...]
    output: Operand
    settings: Mapping[str, object] = field(default_factory=dict)  # C for the other fields of an ascend_call


def separate(variables: Sequence[Variable]) -> Axes:
    """An axis for each variable. A single number has one axis too."""
    return [[variable] for variable in variables] or [[]]


def _check_rank(axes: Axes) -> None:
    if len(axes) > _MOST_AXES:
        raise InexpressibleError("an operand has too many axes")


class Calls:
    def __init__(self) -> None:
        self.made: list[OperatorCall] = []
        self.pool_bytes = 0

    def add(self, operator: str, inputs: Sequence[Operand], axes: Axes, **settings: object) -> View:
        """The result is a new, dense temporary."""
        result = View(Temporary(self.pool_bytes), dense_strides(joined(axes)))
        self.pool_bytes += aligned(point_count(result.strides) * FLOAT32.itemsize + _PIECE_PADDING)
        for operand in inputs:
            _check_rank(operand.axes)
        self.made.append(OperatorCall(operator, tuple(inputs), Operand(result, axes), settings))
        return result

    def elementwise(self, operator: str, views: Sequence[View], scope: Sequence[Variable], **settings: object) -> View:
        """The result has only the variables that some input has, and the inputs broadcast."""
        axes = separate([variable for variable in scope if any(variable in view.strides for view in views)])
        inputs = [Operand(view, [[each for each in axis if each in view.strides] for axis in axes]) for view in views]
        return self.add(operator, inputs, axes, **settings)

    def _copy(self, view: View, variables: Sequence[Variable]) -> View:
        """A product with 1 changes no number, and repeats a view along its strides of 0."""
        return self.add("Muls", [Operand(view, separate(variables))], separate(variables), scalar=1)

    def strided(self, view: View, axes: Axes) -> Operand:
        """Copies the view only if some axis has no single stride. Constants are made dense at no cost."""
        variables = joined(axes)
        _check_rank(separate(variables))  # even if this layout needs no copy, since another may
        view = packed(view, variables) or view
        return Operand(view if view.is_strided(axes) else self._copy(view, variables), axes)

    def dense(self, view: View, axes: Axes) -> Operand:
        """An operand that is dense and aligned, as one with a format must be."""
        return Operand(packed(view, joined(axes)) or self._copy(view, joined(axes)), axes)

    def store(self, value: View, target: View, variables: Sequence[Variable], is_read: bool) -> None:
        """The last call writes straight to the target if it can. None reads and writes the same tensor."""
        if not self.made and is_read:
            value = self._copy(value, variables)
        last = self.made[-1] if self.made else None
        if not (last and last.output.view is value and set(value.strides) == set(variables) and _fits(last, target)):
            self._copy(value, variables)
        last = self.made.pop()
        assert isinstance(last.output.view.source, Temporary)
        self.pool_bytes = last.output.view.source.offset
        self.made.append(replace(last, output=Operand(target, last.output.axes)))


def _fits(call: OperatorCall, target: View) -> bool:
    if call.operator == "Convolution" or any(operand.view.source is target.source for operand in call.inputs):
        return False
    return call.operator not in _DENSE_RESULTS or target.is_dense(call.output.axes)
