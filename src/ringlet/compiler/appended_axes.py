"""Finds the time axes of a model of fixed shapes by following its inputs into its states."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ringlet.compiler.source import Source
from ringlet.errors import MisfitError
from ringlet.kernels.axis_uses import is_appended
from ringlet.kernels.builder import Builder, check_shape
from ringlet.kernels.expression import Tensor
from ringlet.kernels.graph import Graph


def appended_axes(source: Source, candidates: Sequence[str], states: Mapping[str, str]) -> dict[str, int]:
    """The axes along which new frames join the states. An input that leaves that in doubt gives no answer."""
    if not states or not {*candidates, *states} <= {*source.inputs}:
        return {}
    try:
        call = _usual_call(source, list(states.values()))
    except MisfitError:  # the usual shapes are only a guess
        return {}
    pairs = [(call.inputs[name], call.outputs[update]) for name, update in states.items()]
    signals = {name: call.inputs[name] for name in candidates}
    found = {
        name: axes
        for name, signal in signals.items()
        if (axes := [axis for axis in range(signal.rank) if is_appended(call, signal, axis, pairs)])
    }
    if not found and len(signals) == 1:  # a single frame cannot be followed
        ((name, signal),) = signals.items()
        single_axes = [axis for axis in range(1, signal.rank) if signal.shape[axis] == 1]
        found = {name: single_axes[-1:]}
    if any(len(axes) != 1 for axes in found.values()):
        return {}
    frames = {signals[name].shape[axis] for name, (axis,) in found.items()}
    others = [signal for name, signal in signals.items() if name not in found]
    if any(frames.intersection(signal.shape) for signal in others):  # that one may be streamed too
        return {}
    return {name: axis for name, (axis,) in found.items()}


def _usual_call(source: Source, wanted: Sequence[str]) -> Graph:
    given = {}
    for name in source.inputs:
        declared = source.declaration(name)
        shape = declared.usual or tuple(size if isinstance(size, int) else 1 for size in declared.shape or ())
        check_shape(shape)
        given[name] = Tensor(name, declared.dtype, shape)
    builder = Builder()
    return source.lower(builder, given, wanted).finish(builder, given)
