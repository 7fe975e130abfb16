"""Lowers a model to one graph over the whole signal: as a single call on the sequence, or as a call for each hop."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ringlet.compiler.attention import supplied_lengths
from ringlet.compiler.forgetting import forgetting_warnings
from ringlet.compiler.growth import Growth, growing_call, growing_states, open_axes, refuse_free_sizes, supplied_inputs
from ringlet.compiler.interface import Interface, Shape
from ringlet.compiler.settings import Settings, input_tensors, settle
from ringlet.compiler.source import Lowered
from ringlet.errors import MisfitError, blaming
from ringlet.kernels import arrays
from ringlet.kernels.builder import Builder, constant
from ringlet.kernels.count import Count
from ringlet.kernels.expression import Tensor
from ringlet.kernels.graph import Graph
from ringlet.kernels.length import Size, fixed
from ringlet.optimise.passes import simplify
from ringlet.stream.caches import Growing
from ringlet.stream.calls import fit_updates, repeat_per_call
from ringlet.stream.failures import without_checks
from ringlet.stream.masked_tails import without_masked_tails
from ringlet.stream.masks import is_square


def lower_sequence(interface: Interface, settings: Settings, given: Mapping[str, Tensor]) -> tuple[Graph, Lowered]:
    """The stream supplies an input that gives the signal's length, where that is for the padding mask of attention."""
    if lengths := supplied_lengths(interface, settings, given):
        graph, lowered = sequence_graph(interface, settings, {**given, **lengths})
        if any(is_square(kernel.output) for kernel in graph.kernels):
            _check_interface(interface, settings, graph)
            return graph, replace(lowered, supplied=dict.fromkeys(lengths, "the length of the signal"))
    graph, lowered = sequence_graph(interface, settings, given)
    _check_interface(interface, settings, graph)
    return graph, lowered


def call_shapes(interface: Interface) -> dict[str, Shape] | None:
    """The shapes of one call of a per-call model, unless they change from call to call."""
    settings = settle(interface)
    if not settings.windows:
        return None
    may_grow = any(open_axes(interface, state) for state in settings.states)
    if may_grow:
        _, _, growths = _one_call(interface, settings, {})
        if growths:
            return None
    tensors = input_tensors(interface, settings, settings.windows)
    return {name: tuple(map(_as_range, tensor.shape)) for name, tensor in tensors.items()} or None


def _as_range(size: Size) -> int | range:
    return range(size.least, size.most + 1) if isinstance(size, Count) else fixed(size)


def zero_states(
    interface: Interface, settings: Settings, builder: Builder, given: Mapping[str, Tensor]
) -> dict[str, Tensor]:
    """For the one call on a whole sequence, with the inputs that the stream supplies. A state that grows is empty."""
    tensors = input_tensors(interface, settings, {})
    zeros = {
        name: constant(np.zeros(list(map(fixed, tensors[name].shape)), tensors[name].dtype)) for name in settings.states
    }
    if open_states := {name: update for name, update in settings.states.items() if open_axes(interface, name)}:
        trial = Builder()
        supplied = supplied_inputs(interface, settings, trial, given, past=1)
        call, _ = interface.graph({**given, **zeros, **supplied}, list(open_states.values()), trial)
        updates = {name: call.outputs[update] for name, update in open_states.items()}
        growths = growing_states(interface, updates)
        refuse_free_sizes(interface, settings, {**given, **zeros}, growths)
        for name, growth in growths.items():
            zeros[name] = arrays.take(builder, zeros[name], growth.axis, 0, 0)
    return zeros | supplied_inputs(interface, settings, builder, given, past=0)


def sequence_graph(interface: Interface, settings: Settings, given: Mapping[str, Tensor]) -> tuple[Graph, Lowered]:
    builder = Builder()
    return interface.graph({**given, **zero_states(interface, settings, builder, given)}, settings.results, builder)


def _one_call(
    interface: Interface, settings: Settings, known: Mapping[str, Tensor]
) -> tuple[Graph, Lowered, dict[str, Growth]]:
    """With a size of 1 along each open axis of a state."""
    builder = Builder()
    given = {**input_tensors(interface, settings, settings.windows), **known}
    try:
        supplied = supplied_inputs(interface, settings, builder, given, past=1)
        call, lowered = interface.graph(given | supplied, settings.outputs, builder)
    except MisfitError as refusal:
        if interface.options.window is None and set(settings.windows.values()) == {1}:
            refusal.args = (f"{refusal} (each call was given one frame; set `hop` and `window` as the model expects)",)
        raise
    updates = {name: call.outputs[update] for name, update in settings.states.items()}
    return call, lowered, growing_states(interface, updates)


def lower_calls(
    interface: Interface, settings: Settings, builder: Builder, given: Mapping[str, Tensor], shares_frames: bool = True
) -> Lowered:
    """Calls the model once per hop of the given signals. Given constants are compiled into the call."""
    known = {name: tensor for name, tensor in given.items() if tensor.value is not None and name not in settings.time}
    call, inner, growths = _one_call(interface, settings, known)
    call_inputs = input_tensors(interface, settings, settings.windows) | known
    refuse_free_sizes(interface, settings, call_inputs, growths)
    _check_interface(interface, settings, call)
    warnings = forgetting_warnings(interface, settings, call)
    growing = Growing()
    if growths:
        call, growing = growing_call(interface, settings, call_inputs, growths)
        _check_interface(interface, settings, call)
    fixed_states = {name: update for name, update in settings.states.items() if name not in growths}
    with blaming(interface.source.label):
        if inner.states:
            raise MisfitError(
                "it holds a per-call model with states, and so must stream as a sequence; leave out `window`"
            )
        call = without_masked_tails(simplify(without_checks(fit_updates(call, fixed_states))))
        calls = repeat_per_call(
            builder, call, given, settings.time, settings.hops or {}, fixed_states, shares_frames, growing
        )
    states = {name: call.inputs[name] for name in settings.states}
    return Lowered(calls.outputs, states, calls.rings, calls.pinned, warnings, call.sizes, call.checks)


def _check_interface(interface: Interface, settings: Settings, graph: Graph) -> None:
    if graph.counts:
        name = next(iter(graph.counts))
        raise interface.refusal(
            f"the size of {name!r} changes from call to call or depends on data, so it cannot be streamed; "
            "use `run`, or other `outputs`"
        )
    if interface.options.states is None and len(settings.results) > 1:
        _refuse_possible_states(interface, settings, graph)


def _refuse_possible_states(interface: Interface, settings: Settings, graph: Graph) -> None:
    """Holding a state still as if it were a control would give wrong results without a word."""
    for name, control in graph.inputs.items():
        if name in settings.time or name in settings.states:
            continue
        reached = graph.downstream([control])
        results = {result: graph.outputs[result] for result in settings.results if graph.outputs[result] in reached}
        if control.elements == 1:  # many a result has this shape; but a counter is often `offset` and `offset_out`
            results = {
                result: tensor for result, tensor in results.items() if name in result and tensor.dtype.kind == "i"
            }
        form = control.shape, control.dtype
        alike = [result for result, tensor in results.items() if (tensor.shape, tensor.dtype) == form]
        if alike:
            raise interface.refusal(
                f"{name!r} may be a state, fed back from {' or '.join(map(repr, alike))}; name the pairs with `states` "
                "(--state INPUT=OUTPUT), or pass states={} (--no-states) if there are none"
            )
