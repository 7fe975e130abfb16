"""Compiles a model for streaming, up to the plan of its step."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping

import numpy as np

from ringlet import cache
from ringlet.compiler.interface import Interface
from ringlet.compiler.settings import Settings, settle
from ringlet.compiler.source import Lowered
from ringlet.errors import RingletError, blaming
from ringlet.kernels import arrays
from ringlet.kernels.builder import Builder, constant
from ringlet.kernels.expression import Tensor
from ringlet.kernels.graph import Graph
from ringlet.kernels.length import Signal, Size, fixed
from ringlet.limits import MAXIMUM_PERIOD
from ringlet.optimise.passes import optimise, simplify
from ringlet.program.entries import StreamEntry
from ringlet.stream.calls import fit_updates, repeat_per_call
from ringlet.stream.plan import StreamPlan, choose_hop

_MOST_GUESSES = 24


def stream_entry(interface: Interface, function: str, digest: str) -> StreamEntry:
    """The digest is of the model and its options."""
    settings = settle(interface)
    hop = math.gcd(*settings.hops.values()) if settings.hops else None
    units = (
        {name: each // hop for name, each in settings.hops.items()}
        if settings.hops and hop
        else _rates(interface, settings)
    )
    try:
        return _entry(interface, settings, Signal(follows_short_signals=True), hop, units, function, digest)
    except RingletError:
        # The model may treat short signals in a way that cannot stream. Then those are refused, and not the model.
        return _entry(interface, settings, Signal(), hop, units, function, digest)


def _rates(interface: Interface, settings: Settings) -> dict[str, int]:
    """Where inputs meet at different rates, tries making each one faster by that ratio until they all fit."""
    guesses = [dict.fromkeys(settings.time, 1)]
    for units in itertools.islice(guesses, _MOST_GUESSES if len(settings.time) > 1 else 0):
        signal = Signal()
        given = input_tensors(interface, settings, {name: signal.length * unit for name, unit in units.items()})
        try:
            interface.graph(given | zero_states(interface, settings), settings.results)
            return {name: unit // math.gcd(*units.values()) for name, unit in units.items()}
        except arrays.RateError as mismatch:
            up, down = mismatch.ratio.as_integer_ratio()
            more = ({name: unit * (up if name == faster else down) for name, unit in units.items()} for faster in units)
            guesses += [each for each in more if max(each.values()) <= MAXIMUM_PERIOD]
        except RingletError:
            continue
    return guesses[0]


def _entry(
    interface: Interface,
    settings: Settings,
    signal: Signal,
    hop: int | None,
    units: Mapping[str, int],
    function: str,
    digest: str,
) -> StreamEntry:
    """Each streamed input has so many `units` of frames for each frame of the signal, which the hop counts."""
    given = input_tensors(interface, settings, {name: signal.length * unit for name, unit in units.items()})
    given = {name: tensor for name, tensor in given.items() if name not in settings.states}
    if settings.mode == "sequence":
        graph, lowered = interface.graph(given | zero_states(interface, settings), settings.results)
        _check_interface(interface, settings, graph)
    else:
        builder = Builder()
        lowered = lower_calls(interface, settings, builder, given)
        graph = lowered.finish(builder, given)
    with blaming(interface.source.label):
        hop = choose_hop(simplify(graph), hop, next(iter(units.values())))
        try:
            plan = StreamPlan(optimise(graph, interface.options, hop), signal, hop, lowered.rings)
        except RingletError:
            StreamPlan(graph, signal, hop, lowered.rings)  # before fusion, a refusal names the very node at fault
            raise
    hops = {name: hop * unit for name, unit in units.items()}
    settled = {"time": settings.time, "hop": hops, "window": settings.windows, "states": settings.states}
    origin = cache.key(digest, *interface.source.external_digests().values())
    return StreamEntry(function, plan, interface.options, settings.mode, origin, lowered.states, settled)


def call_shapes(interface: Interface) -> dict[str, tuple[int, ...]] | None:
    """The shapes of one call of a per-call model."""
    settings = settle(interface)
    tensors = input_tensors(interface, settings, settings.windows) if settings.windows else {}
    return {name: tuple(map(fixed, tensor.shape)) for name, tensor in tensors.items()} or None


def input_tensors(interface: Interface, settings: Settings, lengths: Mapping[str, Size]) -> dict[str, Tensor]:
    """An open size that is not time is 1."""
    tensors = {}
    for name in settings.inputs:
        shape: tuple[Size, ...] = tuple(1 if isinstance(size, str) else size for size in interface.ranked_shape(name))
        if name in lengths:
            shape = arrays.replaced(shape, settings.time[name], lengths[name])
        tensors[name] = interface.tensor(name, shape)
    return tensors


def zero_states(interface: Interface, settings: Settings) -> dict[str, Tensor]:
    """For the one call on a whole sequence."""
    tensors = input_tensors(interface, settings, {})
    return {
        name: constant(np.zeros(list(map(fixed, tensors[name].shape)), tensors[name].dtype)) for name in settings.states
    }


def lower_calls(interface: Interface, settings: Settings, builder: Builder, given: Mapping[str, Tensor]) -> Lowered:
    """Calls the model once per hop of the given signals. Given constants are compiled into the call."""
    known = {name: tensor for name, tensor in given.items() if tensor.value is not None and name not in settings.time}
    try:
        call, inner = interface.graph(input_tensors(interface, settings, settings.windows) | known, settings.outputs)
    except RingletError as refusal:
        if interface.options.window is None and set(settings.windows.values()) == {1}:
            refusal.args = (f"{refusal} (each call was given one frame; set `hop` and `window` as the model expects)",)
        raise
    _check_interface(interface, settings, call)
    with blaming(interface.source.label):
        if inner.states:
            raise RingletError(
                "it holds a per-call model with states, and so must stream as a sequence; leave out `window`"
            )
        call = simplify(fit_updates(call, settings.states))
        calls = repeat_per_call(builder, call, given, settings.time, settings.hops or {}, settings.states)
    return Lowered(calls.outputs, {name: call.inputs[name] for name in settings.states}, calls.rings)


def _check_interface(interface: Interface, settings: Settings, graph: Graph) -> None:
    for name in graph.counts:
        raise interface.refusal(
            f"the size of {name!r} depends on data, so it cannot be streamed; use `run`, or other `outputs`"
        )
    # Holding a state still as if it were a control would give wrong results without a word.
    if interface.options.states is not None or len(settings.results) < 2:
        return
    for name, control in graph.inputs.items():
        if name in settings.time or name in settings.states or control.elements == 1:
            continue
        reached = graph.downstream([control])
        results = {result: graph.outputs[result] for result in settings.results if graph.outputs[result] in reached}
        if alike := [
            result for result, each in results.items() if (each.shape, each.dtype) == (control.shape, control.dtype)
        ]:
            raise interface.refusal(
                f"{name!r} may be a state, fed back from {' or '.join(map(repr, alike))}; name the pairs with `states` "
                "(--state INPUT=OUTPUT), or pass states={} (--no-states) if there are none"
            )
