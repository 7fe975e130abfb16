"""States whose size the file leaves open, above all those that grow, such as the key-value cache of a decoder."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from ringlet.compiler.attention import needs_max_length
from ringlet.compiler.interface import Interface, shape_text
from ringlet.compiler.settings import Settings
from ringlet.errors import MisfitError, blaming
from ringlet.kernels.arrays import replaced
from ringlet.kernels.builder import Builder
from ringlet.kernels.count import Count, Unknown, most_of, value_of
from ringlet.kernels.expression import INT64, Tensor, cast, literal, position
from ringlet.kernels.formulas import Formulas
from ringlet.kernels.graph import Graph
from ringlet.kernels.index import Lookup
from ringlet.kernels.length import Size, fixed
from ringlet.stream.caches import Cache, Growing, split_append

_MOST_PROBES = 4
_TRIAL_CALLS = 1 << 17  # a model that sets no bound below this is taken to set none


def open_axes(interface: Interface, state: str) -> list[int]:
    """Those that the file leaves open and `shapes` does not fix. A call is lowered with a size of 1 along them."""
    return [axis for axis, size in enumerate(interface.ranked_shape(state)) if isinstance(size, str)]


@dataclass(frozen=True)
class Growth:
    axis: int
    frames: Size  # that a call adds


def growing_states(interface: Interface, updates: Mapping[str, Tensor]) -> dict[str, Growth]:
    """Those whose update is longer along an open axis. `updates` go by the states' names."""
    return {
        state: Growth(axis, update.shape[axis] - 1)
        for state, update in updates.items()
        for axis in open_axes(interface, state)
        if axis < update.rank and update.shape[axis] not in (0, 1)
    }


def supplied_inputs(
    interface: Interface, settings: Settings, builder: Builder, given: Mapping[str, Tensor], past: Size
) -> dict[str, Tensor]:
    """For a call on the given inputs, with so many entries in its growing states."""
    first, axis = next(iter(settings.time.items()))
    batch = given[first].shape[0] if axis else 1
    new = given[first].shape[axis]

    def supplied(name: str) -> Tensor:
        builder.name, builder.origin = name, f"the input {name!r}"
        dtype = interface.source.declaration(name).dtype
        rows = (batch,) if len(interface.ranked_shape(name)) > 1 else ()
        if name == "attention_mask":
            return builder.compute((*rows, past + new), lambda *_: literal(1, dtype))
        return builder.compute((*rows, new), lambda *at: cast(position(at[-1] + past), dtype))

    return {name: supplied(name) for name in settings.supplied}


def growing_call(
    interface: Interface, settings: Settings, given: Mapping[str, Tensor], growths: Mapping[str, Growth]
) -> tuple[Graph, Growing]:
    """A call in which the update of each growing state holds only what it appends.

    `given` are the inputs of a call whose growing states have one entry.
    """
    hop = next(iter((settings.hops or {}).values()))
    asked = interface.options.max_length and -(-interface.options.max_length // hop)
    calls = asked or _TRIAL_CALLS
    call, growing = _lowered(interface, settings, given, growths, calls)
    if growing.most_calls < calls:
        return _lowered(interface, settings, given, growths, growing.most_calls)
    if not asked:
        added = (
            given[name].elements * given[name].dtype.itemsize * cache.frames for name, cache in growing.caches.items()
        )
        state = next(iter(growths))
        cause = f"the state {state!r} {shape_text(interface.ranked_shape(state))} grows with each call"
        raise needs_max_length(interface, cause, -(-sum(added) // hop))
    return call, growing


def _lowered(
    interface: Interface, settings: Settings, given: Mapping[str, Tensor], growths: Mapping[str, Growth], calls: int
) -> tuple[Graph, Growing]:
    """With room for so many calls. The model itself may allow fewer."""
    builder = Builder()
    number = Tensor("call", INT64, ())
    earlier_calls = Unknown("calls so far", 0, max(calls - 1, 1), number[()], counts_calls=True)
    builder.unknowns[number] = earlier_calls
    caches, sizes, states = {}, {}, {}
    for name, growth in growths.items():
        axis, frames, shape = growth.axis, fixed(growth.frames), given[name].shape
        room = replaced(shape, axis, (earlier_calls.most + 1) * frames)
        caches[name] = cache = Cache(
            settings.states[name], axis, frames, interface.tensor(name, room), interface.tensor(name, room)
        )
        sizes[name] = Count.of(earlier_calls) * frames
        builder.name, builder.origin = name, f"the state {name!r}"
        states[name] = builder.compute(replaced(shape, axis, sizes[name]), lambda *at: cache.past[at])
    supplied = supplied_inputs(interface, settings, builder, given, max(sizes.values(), key=most_of))
    inputs, lowered = interface.lower_with(builder, {**given, **states, **supplied}, settings.outputs)
    outputs = dict(lowered.outputs)
    with blaming(interface.source.label):
        for name, cache in caches.items():
            update = outputs[settings.states[name]]
            if update.shape != replaced(states[name].shape, cache.axis, sizes[name] + cache.frames):
                raise MisfitError(
                    f"the state {name!r} does not grow by the same number of entries in each call; fix its size in "
                    "`shapes` (--shape)"
                )
            outputs[settings.states[name]] = split_append(builder, cache, update, sizes[name])
        possible_calls = min([calls, *_bounds(builder, earlier_calls)])
        if possible_calls == 0:
            raise MisfitError("the model cannot be called with empty states; fix their sizes in `shapes` (--shape)")
        inputs |= {name: cache.past for name, cache in caches.items()}
        inputs |= {f"present {name}": cache.present for name, cache in caches.items()} | {"number of the call": number}
        graph = replace(lowered, outputs=outputs).finish(builder, inputs)
    return graph, Growing(caches, number, possible_calls)


def _bounds(builder: Builder, earlier_calls: Unknown) -> Iterator[int]:
    """The first call that reads past a table, or in which sizes do not fit. Such assumptions need no check then."""
    numbers = np.arange(earlier_calls.most + 1)
    for count in [count for count in earlier_calls.assumptions if count.unknowns == {earlier_calls}]:
        del earlier_calls.assumptions[count]
        yield from np.flatnonzero(value_of(count, {earlier_calls: numbers}) < 0)[:1].tolist()
    loads = (load for kernel in builder.kernels.values() for load in kernel.body.loads)
    for atom in (atom for load in loads for index in load.indices for atom in index.atoms()):
        if not (isinstance(atom, Lookup) and isinstance(atom.extent, int)):
            continue
        row = Formulas(builder).index(atom.value)
        last = row and row.bounds()[1]
        if isinstance(last, Count) and last.unknowns == {earlier_calls}:
            yield from np.flatnonzero(value_of(last, {earlier_calls: numbers}) >= atom.extent)[:1].tolist()


def refuse_free_sizes(
    interface: Interface, settings: Settings, given: Mapping[str, Tensor], growths: Mapping[str, Growth]
) -> None:
    """A rolling cache takes any length, so 1 would be a guess. A batch axis differs: it must fit the other inputs.

    `given` are the inputs of a call, with a size of 1 along each open axis of a state.
    """
    if settings.supplied and not growths:
        state = next(state for state in settings.states if open_axes(interface, state))
        raise interface.refusal(
            f"the state {state!r} {shape_text(interface.ranked_shape(state))} does not grow, so the stream cannot "
            f"supply {settings.supplied[0]!r}; give the sizes of the states with `shapes` (--shape), and then pass "
            "that input yourself"
        )

    def call_with(states: Mapping[str, Tensor]) -> Graph | None:
        builder = Builder()
        supplied = supplied_inputs(interface, settings, builder, given, past=1)
        return interface.graph_if_fits({**given, **states, **supplied}, settings.outputs, builder)

    def frame_shapes(call: Graph) -> list[list[Size]]:
        """Without time, along which a longer state may put more frames ahead of the signal's."""
        results = (call.outputs[name] for name in settings.results)
        return [[size for axis, size in enumerate(each.shape) if axis != each.time_axis] for each in results]

    by_name: dict[object, dict[str, int]] = defaultdict(dict)
    for state in settings.states:
        for axis in open_axes(interface, state):
            by_name[interface.ranked_shape(state)[axis] or (state, axis)][state] = axis
    for axes in [axes for axes in by_name.values() if growths.keys().isdisjoint(axes)][:_MOST_PROBES]:
        longer = {state: interface.tensor(state, replaced(given[state].shape, axes[state], 2)) for state in axes}
        if (probe := call_with(longer)) is None:
            continue
        updates_fit = all(probe.outputs[settings.states[state]].shape == longer[state].shape for state in axes)
        is_read = not probe.downstream(longer.values()).isdisjoint(probe.outputs[name] for name in settings.results)
        if updates_fit and is_read and (call := call_with({})) and frame_shapes(probe) == frame_shapes(call):
            state, axis = next(iter(axes.items()))
            raise interface.refusal(
                f"the state {state!r} {shape_text(interface.ranked_shape(state))} can have any length along axis "
                f"{axis}; say how much the model is to remember with `shapes` (--shape)"
            )
