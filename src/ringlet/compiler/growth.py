"""States whose size the file leaves open, above all those that grow, such as the key-value cache of a decoder."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

from ringlet.compiler.interface import Interface, shape_text
from ringlet.compiler.settings import Settings
from ringlet.errors import RingletError
from ringlet.kernels.arrays import replaced
from ringlet.kernels.expression import Tensor
from ringlet.kernels.graph import Graph

_MOST_PROBES = 4


def open_axes(interface: Interface, state: str) -> list[int]:
    """Those that the file leaves open and `shapes` does not fix. A call is lowered with a size of 1 along them."""
    return [axis for axis, size in enumerate(interface.ranked_shape(state)) if isinstance(size, str)]


def growing_states(interface: Interface, updates: Mapping[str, Tensor]) -> dict[str, int]:
    """The axis of each state that is open and along which its update is longer. `updates` go by the states' names."""
    return {
        state: axis
        for state, update in updates.items()
        for axis in open_axes(interface, state)
        if axis < update.rank and update.shape[axis] != 1
    }


def refuse_growth(interface: Interface, updates: Mapping[str, Tensor]) -> None:
    for state, axis in growing_states(interface, updates).items():
        raise interface.refusal(
            f"the state {state!r} {shape_text(interface.ranked_shape(state))} grows along axis {axis}, and a stream's "
            "memory has a fixed size. Call `run` and feed the update back yourself, or fix the size in `shapes` "
            "(--shape): the state then starts as that many zeros, and keeps only its newest entries"
        )


def refuse_free_sizes(interface: Interface, settings: Settings, call: Graph, known: Mapping[str, Tensor]) -> None:
    """A rolling cache takes any length, so 1 would be a guess. A batch axis differs: it must fit the other inputs."""
    by_name: dict[object, dict[str, int]] = defaultdict(dict)
    for state in settings.states:
        for axis in open_axes(interface, state):
            by_name[interface.ranked_shape(state)[axis] or (state, axis)][state] = axis
    for axes in list(by_name.values())[:_MOST_PROBES]:
        longer = {state: interface.tensor(state, replaced(call.inputs[state].shape, axes[state], 2)) for state in axes}
        try:
            probe, _ = interface.graph({**call.inputs, **known, **longer}, settings.outputs)
        except RingletError:
            continue
        updates_fit = all(probe.outputs[settings.states[state]].shape == longer[state].shape for state in axes)
        is_read = not probe.downstream(longer.values()).isdisjoint(probe.outputs[name] for name in settings.results)
        results_stay = all(probe.outputs[name].shape == call.outputs[name].shape for name in settings.results)
        if updates_fit and is_read and results_stay:
            state, axis = next(iter(axes.items()))
            raise interface.refusal(
                f"the state {state!r} {shape_text(interface.ranked_shape(state))} can have any length along axis "
                f"{axis}; say how much the model is to remember with `shapes` (--shape)"
            )
