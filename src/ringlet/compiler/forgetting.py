"""Warns of a per-call stream that equals its calls, but whose calls lack a past that the model was made to have."""

from __future__ import annotations

from contextlib import suppress

from ringlet.compiler.interface import Interface
from ringlet.compiler.settings import Settings, input_tensors
from ringlet.errors import MisfitError
from ringlet.kernels.axis_uses import Mixing, uses_of_axis
from ringlet.kernels.builder import Builder
from ringlet.kernels.graph import Graph

_PROBE_FRAMES = 4


def forgetting_warnings(interface: Interface, settings: Settings, call: Graph) -> tuple[str, ...]:
    """A caller who gives `window` has said how much each call is to see, and gets none."""
    if interface.options.window is not None:
        return ()
    if set(settings.windows.values()) == {1} and not settings.states:
        call = _longer_call(interface, settings)
    remembered = call.downstream(call.inputs[name] for name in settings.states)
    for name, axis in settings.time.items():
        uses = [use for use in uses_of_axis(call, call.inputs[name], axis) if remembered.isdisjoint(use.context)]
        window, declared = settings.windows[name], interface.declared_shape(name)
        frames = f"{window} frame{'s' * (window > 1)} of {name!r}"
        is_open = declared is None or isinstance(declared[axis], str)
        if layers := [use.kernel.origin for use in uses if use.mixing is Mixing.RECURRENCE]:
            export = "its state as an input and an output" if is_open or settings.states else "a dynamic time axis"
            return (
                f"{interface.source.label}: {layers[0]} starts afresh in each call, and so forgets all but the last "
                f"{frames}. To carry its state on, export the model with {export}; "
                f"if it is meant to forget, give `window` (--window {window})",
            )
        filters = [use.kernel.origin for use in uses if use.mixing is Mixing.FILTER]
        if filters and is_open:
            return (
                f"{interface.source.label}: {filters[0]} reads neighbouring frames, but each call gets only the new "
                f"{frames}, and no state keeps earlier ones. If the model expects those in front of each hop, give the "
                f"whole length as `window` (--window); if it does not, give --window {window}",
            )
    return ()


def _longer_call(interface: Interface, settings: Settings) -> Graph:
    """One frame does not show how a model reads along time. This is as much of a longer call as its shapes allow."""
    builder, given = Builder(), input_tensors(interface, settings, dict.fromkeys(settings.time, _PROBE_FRAMES))
    with suppress(MisfitError):
        interface.lower(builder, given, settings.outputs)
    return Graph(given, {}, tuple(builder.kernels.values()))
