"""Turns a model that is called once per hop into a graph over the whole signal: framing, and a scan over the calls."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

from ringlet.errors import MisfitError
from ringlet.kernels import arrays
from ringlet.kernels.builder import Builder, define
from ringlet.kernels.expression import Expression, Tensor, choose, position
from ringlet.kernels.graph import Graph, Kernel
from ringlet.kernels.index import Index, flatten
from ringlet.kernels.length import Size, assume_short, fixed
from ringlet.kernels.nests import whole
from ringlet.kernels.scan import Reader, Repetition, seed_reader, tensor_reader
from ringlet.kernels.seeds import SEED
from ringlet.stream.caches import Cache, Growing
from ringlet.stream.growing import frame_from_past
from ringlet.stream.sliding import reuse_overlap
from ringlet.stream.states import Piece, pieces_of


@dataclass(frozen=True)
class StateRing:
    """A piece of a state. Call s sees the frames from `s * frames` on; those before `history` are the initial state."""

    state: Tensor
    tensor: Tensor  # time is its first axis
    history: int
    offset: int  # with the strides: where the dense state holds the history, in elements
    strides: tuple[int, ...]
    growing_axis: int | None = None  # of a state that grows; this is then its only piece


@dataclass(frozen=True)
class Calls:
    """The results of all calls of a model, and the rings that hold its states."""

    outputs: dict[str, Tensor]  # one entry per call along a new first axis
    rings: tuple[StateRing, ...]
    pinned: frozenset[Tensor]  # besides the rings


def fit_updates(call: Graph, states: Mapping[str, str]) -> Graph:
    """Gives each state's update the state's shape. One that is longer along a single axis keeps its tail."""
    outputs = dict(call.outputs)
    builder = Builder()
    builder.kernels.update(call.producers)
    if len(set(states.values())) < len(states):
        raise MisfitError("`states` feeds one output back into two inputs; give each its own")
    for name, update in states.items():
        state = call.inputs[name]
        builder.name = update
        builder.origin = call.producers[outputs[update]].origin
        result = _tail_that_fits(builder, outputs[update], state)
        if (result.shape, result.dtype) != (state.shape, state.dtype) or not state.elements:
            raise MisfitError(
                f"the state {name!r} is {state.dtype}{list(state.shape)}, and {update!r}, which is fed back into it, "
                f"is {result.dtype}{list(result.shape)}; check `states`, or give the state's size in `shapes`"
            )
        outputs[update] = result
    return replace(
        call, outputs=(fitted := builder.finish(call.inputs, outputs, call.pinned)).outputs, kernels=fitted.kernels
    )


def _tail_that_fits(builder: Builder, update: Tensor, state: Tensor) -> Tensor:
    """The end of an update that is longer than its state along a single axis. Any other update stays as it is."""
    if update.rank != state.rank:
        return update
    differing = [axis for axis in range(state.rank) if update.shape[axis] != state.shape[axis]]
    if len(differing) != 1:
        return update
    (axis,) = differing
    if update.shape[axis] > state.shape[axis]:
        return arrays.take(builder, update, axis, update.shape[axis] - state.shape[axis], state.shape[axis])
    return update


def repeat_per_call(
    builder: Builder,
    call: Graph,
    given: Mapping[str, Tensor],
    time: Mapping[str, int],
    hops: Mapping[str, int],
    states: Mapping[str, str],
    shares_frames: bool = True,
    growing: Growing = Growing(),  # noqa: B008
) -> Calls:
    """Adds kernels to the builder that compute every call of a model over the whole signal.

    `call` is the graph of one call, with fixed shapes and inlined views. `given` has the whole signals named in `hops`,
    and the controls. `time` has the time axis of each signal. `states` names the output that feeds each state.

    If calls share no frames, each gets a copy of its window and replaces its states whole. That is slower, but every
    tensor then has one frame for each call, whatever the model does with it.
    """
    readers: dict[Tensor, Reader] = {}  # for each input that differs from call to call
    signals: set[Tensor] = set()
    counts: set[Size] = set()
    for name, hop in hops.items():
        source = given[name]
        axis = time[name]
        overlap = fixed(call.inputs[name].shape[axis]) - hop
        counts.add(-(-source.shape[axis] // hop))
        builder.name = name
        builder.origin = f"the window of {name!r}"
        widths = [(overlap, hop - 1)] + [(0, 0)] * (source.rank - axis - 1)
        padded = arrays.pad(builder, source, widths, 0)
        signals.add(padded)
        readers[call.inputs[name]] = _window_reader(padded, axis, hop)
    if len(counts) > 1:
        raise MisfitError("its streamed inputs fill different numbers of hops; give each its own `hop`")
    count = counts.pop()
    windows = []
    for tensor in () if shares_frames else list(readers):
        windows.append(define(tensor.name, (count, *tensor.shape), readers[tensor], f"the window of {tensor.name!r}"))
        readers[tensor] = tensor_reader(windows[-1].output)

    updates = {name: call.producers[call.outputs[update]] for name, update in states.items()}
    pieces = {
        name: pieces_of(call.inputs[name], update) if shares_frames else [Piece(whole(update), None)]
        for name, update in updates.items()
    }
    rings = {name: [_ring(name, call.inputs[name], piece, count) for piece in found] for name, found in pieces.items()}
    views = [_state_view(call.inputs[name], pieces[name], rings[name], count) for name in states]
    for name, view in zip(states, views):
        readers[call.inputs[name]] = tensor_reader(view.output)
    cache_rings = {name: _cache_ring(cache, count) for name, cache in growing.caches.items()}
    for name, cache in growing.caches.items():
        readers[cache.past] = _cache_reader(cache, cache_rings[name], calls_ahead=0)
        readers[cache.present] = _cache_reader(cache, cache_rings[name], calls_ahead=1)
    if growing.number:
        readers[growing.number] = position
        if not (assume_short(count, growing.most_calls) or count <= growing.most_calls):
            raise MisfitError(
                f"its states have room for {growing.most_calls} calls, and the signal needs {count}; raise `max_length`"
            )
    controls = [
        replace(define(name, tensor.shape, lambda *at: given[name][at], name), output=tensor)
        for name, tensor in call.inputs.items()
        if tensor not in readers
    ]
    fresh = {piece: _fresh_frames(piece) for found in pieces.values() for piece in found}
    readers[SEED] = seed_reader(builder)
    repeated = Repetition([*controls, *call.kernels, *fresh.values()], count, readers)
    writers = [
        _ring_writer(ring, piece, repeated, fresh[piece])
        for name in states
        for piece, ring in zip(pieces[name], rings[name])
    ]
    writers += [
        _cache_writer(cache_rings[name], cache, repeated, call.producers[call.outputs[cache.update]])
        for name, cache in growing.caches.items()
    ]
    updates_names = {*states.values(), *(cache.update for cache in growing.caches.values())}
    results = {
        name: define(
            name,
            (count, *tensor.shape),
            lambda at, *rest: repeated.read(tensor, at, rest),
            call.producers[tensor].origin,
        )
        for name, tensor in call.outputs.items()
        if name not in updates_names
    }
    kernels = [*windows, *views, *repeated.kernels, *writers, *results.values()]
    for kernel in reuse_overlap(kernels, signals) if shares_frames else kernels:
        builder.kernels[kernel.output] = kernel
    outputs = {name: kernel.output for name, kernel in results.items()}
    all_rings = (*(ring for state_rings in rings.values() for ring in state_rings), *cache_rings.values())
    stored = [*call.pinned, *(window.output for window in windows)]
    pinned = (repeated.stacked.get(tensor, tensor) for tensor in stored)
    return Calls(outputs, all_rings, frozenset(pinned))


def _window_reader(signal: Tensor, axis: int, hop: int) -> Reader:
    return lambda call, *at: signal[arrays.replaced(at, axis, at[axis] + call * hop)]


def _ring(name: str, state: Tensor, piece: Piece, count: Size) -> StateRing:
    """The ring for a piece of a state over `count` calls."""
    frame, places = piece.places()
    flat = flatten(places, state.shape)
    tensor = Tensor(name, state.dtype, (count * piece.frames + piece.history, *piece.frame_shape))
    strides = tuple(flat.constant_stride(variable) for variable in (frame, *piece.across))
    return StateRing(state, tensor, piece.history, fixed(flat.constant), strides)


def _cache_ring(cache: Cache, count: Size) -> StateRing:
    """Its history is as long as the whole cache, whose real entries are the last."""
    state, axis = cache.past, cache.axis
    capacity = fixed(state.shape[axis])
    tensor = Tensor(state.name, state.dtype, (count * cache.frames + capacity, *arrays.replaced(state.shape, axis)))
    strides = [math.prod(map(fixed, state.shape[axis + 1 :])) for axis in range(state.rank)]
    return StateRing(state, tensor, capacity, 0, (strides[axis], *arrays.replaced(strides, axis)), axis)


def _cache_reader(cache: Cache, ring: StateRing, calls_ahead: int) -> Reader:
    def read(call: Index, *at: Index) -> Expression:
        newest = (call + calls_ahead) * cache.frames - 1
        frame = frame_from_past(at[cache.axis], newest, ring.history - 1)
        return ring.tensor[(frame + ring.history, *arrays.replaced(at, cache.axis))]

    return read


def _cache_writer(ring: StateRing, cache: Cache, repeated: Repetition, fresh: Kernel) -> Kernel:
    def element(at: Index, *across: Index) -> Expression:
        entry = at - ring.history
        place = (*across[: cache.axis], entry % cache.frames, *across[cache.axis :])
        return choose([entry], repeated.read(fresh.output, entry // cache.frames, place), 0)

    return replace(define(ring.state.name, ring.tensor.shape, element, fresh.origin), output=ring.tensor)


def _state_view(state: Tensor, pieces: list[Piece], rings: list[StateRing], count: Size) -> Kernel:
    """The dense state as each call sees it, put together from the rings."""

    def element(call: Index, *at: Index) -> Expression:
        result = None
        for piece, ring in zip(pieces, rings):
            conditions, (frame, *across) = piece.locate(at)
            value = ring.tensor[(call * piece.frames + frame, *across)]
            result = value if result is None else choose(conditions, value, result)
        assert result is not None
        return result

    return define(state.name, (count, *state.shape), element, f"the state {state.name!r}")


def _fresh_frames(piece: Piece) -> Kernel:
    """The frames that one call adds to a piece, with time as the first axis."""

    def element(frame: Index, *across: Index) -> Expression:
        mapping = dict(zip(piece.across, across))
        if piece.along:
            # Where the state holds only the end of what a call adds, `along` counts just those last frames.
            mapping[piece.along] = frame - (piece.frames - piece.along.extent)
        return piece.fresh.body.substitute(mapping)

    return define(piece.fresh.output.name, (piece.frames, *piece.frame_shape), element, piece.fresh.origin)


def _ring_writer(ring: StateRing, piece: Piece, repeated: Repetition, fresh: Kernel) -> Kernel:
    """The kernel that defines a ring: room for the initial state, and then the fresh frames of call after call."""

    def element(at: Index, *across: Index) -> Expression:
        fresh_frame = at - piece.history
        call = fresh_frame // piece.frames
        frame_in_call = fresh_frame % piece.frames
        return choose([fresh_frame], repeated.read(fresh.output, call, (frame_in_call, *across)), 0)

    return replace(define(ring.state.name, ring.tensor.shape, element, fresh.origin), output=ring.tensor)
