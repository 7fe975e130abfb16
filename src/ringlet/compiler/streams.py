"""Compiles a model for streaming, up to the plan of its step."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping

import numpy as np

from ringlet.compiler.interface import Interface
from ringlet.compiler.settings import Settings, settle
from ringlet.errors import RingletError
from ringlet.kernels import arrays
from ringlet.kernels.builder import Builder, constant
from ringlet.kernels.expression import Tensor
from ringlet.kernels.graph import Graph
from ringlet.kernels.length import Signal, Size, fixed
from ringlet.optimise.passes import optimise, simplify
from ringlet.program.entries import StreamEntry
from ringlet.stream.calls import StateRing, fit_updates, repeat_per_call
from ringlet.stream.plan import StreamPlan, choose_hop


def stream_entry(interface: Interface, function: str, origin: Callable[[], str]) -> StreamEntry:
    """`origin` gives a digest of the model, once its external data has been read."""
    settings, signal = settle(interface), Signal()
    hop = math.gcd(*settings.hops.values()) if settings.hops else None
    units = {name: settings.hops[name] // hop if settings.hops and hop else 1 for name in settings.time}
    given = _tensors(interface, settings, {name: signal.length * unit for name, unit in units.items()})
    states = {name: given.pop(name) for name in settings.states}
    if settings.mode == "sequence":
        zeros = {name: constant(np.zeros(each.shape, each.dtype)) for name, each in states.items()}  # type: ignore[type-var]
        lowered = interface.lower(
            given | zeros, [name for name in settings.outputs if name not in settings.states.values()]
        )
        _refuse_unnamed_states(interface, settings, lowered)
        graph, rings = lowered, tuple[StateRing, ...]()
    else:
        builder = Builder()
        calls = repeat_per_call(builder, _one_call(interface, settings), given, settings.hops or {}, settings.states)
        pinned = frozenset(ring.tensor for ring in calls.rings)
        graph, rings = builder.finish(given, calls.outputs, pinned), calls.rings
    try:
        hop = choose_hop(simplify(graph), hop, next(iter(units.values())))
        plan = _plan(graph, signal, hop, rings)
    except RingletError as refusal:
        raise interface.refusal(str(refusal)) from None
    settled = {"time": settings.time, "hop": {name: hop * unit for name, unit in units.items()}}
    settled |= {"window": settings.windows, "states": settings.states}
    return StreamEntry(function, plan, settings.mode, origin(), states, settled)


def call_shapes(interface: Interface) -> dict[str, tuple[int, ...]] | None:
    """The shapes of one call of a per-call model."""
    settings = settle(interface)
    tensors = _tensors(interface, settings, settings.windows) if settings.windows else {}
    return {name: tuple(map(fixed, tensor.shape)) for name, tensor in tensors.items()} or None


def _plan(graph: Graph, signal: Signal, hop: int, rings: tuple[StateRing, ...]) -> StreamPlan:
    try:
        return StreamPlan(optimise(graph, hop), signal, hop, rings)
    except RingletError:
        StreamPlan(graph, signal, hop, rings)  # before fusion, a refusal names the very node at fault
        raise


def _tensors(interface: Interface, settings: Settings, lengths: Mapping[str, Size]) -> dict[str, Tensor]:
    """An open size that is not time is 1."""
    tensors = {}
    for name in settings.inputs:
        shape: tuple[Size, ...] = tuple(1 if isinstance(size, str) else size for size in interface.ranked_shape(name))
        tensors[name] = interface.tensor(
            name, arrays.replaced(shape, settings.time[name], lengths[name]) if name in lengths else shape
        )
    return tensors


def _one_call(interface: Interface, settings: Settings) -> Graph:
    try:
        call = interface.lower(_tensors(interface, settings, settings.windows), settings.outputs)
    except RingletError as refusal:
        if interface.options.window is None and set(settings.windows.values()) == {1}:
            refusal.args = (f"{refusal} (each call was given one frame; set `hop` and `window` as the model expects)",)
        raise
    _refuse_unnamed_states(interface, settings, call)
    try:
        return simplify(fit_updates(call, settings.states))
    except RingletError as refusal:
        raise interface.refusal(str(refusal)) from None


def _refuse_unnamed_states(interface: Interface, settings: Settings, graph: Graph) -> None:
    """Holding a state still as if it were a control would give wrong results without a word."""
    controls = [name for name in graph.inputs if name not in settings.time and name not in settings.states]
    for name in controls if interface.options.states is None and len(graph.outputs) > len(settings.states) + 1 else ():
        control = graph.inputs[name]
        reached = graph.downstream([control])
        alike = [
            output
            for output, each in graph.outputs.items()
            if each in reached
            and (each.shape, each.dtype) == (control.shape, control.dtype)
            and output not in settings.states.values()
        ]
        if alike and control.elements > 1:
            raise interface.refusal(
                f"{name!r} may be a state, fed back from {' or '.join(map(repr, alike))}; name the pairs with `states` "
                "(--state INPUT=OUTPUT), or pass states={} (--no-states) if there are none"
            )
