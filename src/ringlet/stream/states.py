"""Finds the rings inside a per-call model's states by following where each element goes from call to call.

A state of 6 frames whose update is `concatenate(state[2:], x)` has two regions. One is fresh: it comes from x. The
other is moved: each element goes 2 places down. Following the fresh elements until they drop out gives one piece with
`frames` 2 and `history` 6, which a stream keeps as a ring and never shifts. A state that is not moved, such as that of
a GRU, is a piece of one frame that each call replaces.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ringlet.kernels.expression import Load, Tensor
from ringlet.kernels.graph import Kernel
from ringlet.kernels.index import Index, Variable, as_index, digits, flatten, point_count, within
from ringlet.kernels.length import Size, fixed
from ringlet.kernels.nests import Nest, regions, whole

_MOST_PIECES = 128
_DROPPED = -1  # in place of the next position of an element that the next call does not keep


@dataclass(frozen=True)
class Piece:
    """A part of a state that holds the last `history` frames of something, of which each call adds `frames`."""

    fresh: Nest  # computes what a call adds
    along: Variable | None  # the variable of `fresh` that counts frames, where there are several
    frames: int = 1
    history: int = 1
    axis: int = 0  # of the state, along which the frames lie
    stride: int = 0  # between frames along that axis

    @property
    def across(self) -> list[Variable]:
        """The variables of `fresh` that run over the elements of one frame."""
        return [variable for variable in self.fresh.variables if variable is not self.along]

    @property
    def frame_shape(self) -> tuple[Size, ...]:
        return tuple(variable.extent for variable in self.across)

    def places(self) -> tuple[Variable, list[Index]]:
        """A variable over the frames, the oldest first, and where the state holds each element."""
        frame = Variable(self.history)
        places = list(self.fresh.indices)
        if self.along:
            places = [index.substitute({self.along: as_index(self.along.extent - 1)}) for index in places]
        if self.history > 1:
            places[self.axis] += (frame.index - (self.history - 1)) * self.stride
        return frame, places

    def locate(self, indices: Sequence[Index]) -> tuple[list[Index], list[Index]]:
        """The conditions for an element of the state to lie in this piece, and its frame and other indices there."""
        frame, places = self.places()
        found: dict[Variable, Index] = {}
        conditions = []
        for place, index in zip(places, indices):
            terms = sorted(place.terms, key=lambda term: -abs(term[1]))
            *values, remainder = digits(index - place.bounds()[0], [abs(factor) for _, factor in terms])
            conditions += within(remainder, 0, 1)
            for (variable, factor), value in zip(terms, values):
                assert isinstance(variable, Variable)
                conditions += within(value, 0, variable.extent)
                found[variable] = value if factor > 0 else variable.extent - 1 - value
        return conditions, [found.get(variable, as_index(0)) for variable in (frame, *self.across)]


def pieces_of(state: Tensor, update: Kernel) -> list[Piece]:
    """Pieces that together make up the state. The update's views must be inlined."""
    parts = regions(whole(update))
    moved = []
    fresh = []
    onward = np.full(state.elements, _DROPPED)  # where each element is after the next call
    for nest in parts:
        body = nest.body
        if isinstance(body, Load) and body.tensor is state and not body.lookups:
            moved.append(nest)
            onward[_positions(state, body.indices, nest.variables)] = _positions(state, nest.indices, nest.variables)
        else:
            fresh.append(nest)
    pieces = [_follow(state, nest, onward) for nest in fresh]

    coverage = np.zeros(state.elements, int)  # how many pieces hold each element
    for piece in pieces:
        frame, places = piece.places()
        np.add.at(coverage, _positions(state, places, (frame, *piece.across)), 1)
    for nest in moved:
        positions = _positions(state, nest.indices, nest.variables)
        is_outside_all_rings = not coverage[positions].any()
        if is_outside_all_rings:
            coverage[positions] += 1
            pieces.append(Piece(nest, None))
    is_partition = (coverage == 1).all()
    if is_partition and len(pieces) <= _MOST_PIECES:
        return pieces
    return [Piece(whole(update), None)]


def _positions(state: Tensor, indices: Sequence[Index], variables: Sequence[Variable]) -> np.ndarray:
    """The row-major positions in the state that some indices name, with an axis for each variable."""
    extents = [fixed(variable.extent) for variable in variables]
    grids = np.indices(extents, sparse=True)
    flat = flatten(indices, state.shape).values(dict(zip(variables, grids)))
    return np.broadcast_to(flat, extents)


def _follow(state: Tensor, fresh: Nest, onward: np.ndarray) -> Piece:
    """The ring that these fresh elements feed, or else a piece that is replaced whole."""
    shape = [fixed(size) for size in state.shape]
    positions = _positions(state, fresh.indices, fresh.variables)
    newest = positions.flat[-1]
    if onward[newest] == _DROPPED:
        return _tail_of_block(fresh)

    # One element's move suggests the ring, and `_is_ring` then checks it against all the others.
    moves = np.subtract(np.unravel_index(newest, shape), np.unravel_index(onward[newest], shape))
    axis = int(np.abs(moves).argmax())
    shift = int(moves[axis])

    def spans_the_shift(variable: Variable) -> bool:
        return shift != 0 and fresh.indices[axis].constant_stride(variable) * variable.extent == shift

    along = next(filter(spans_the_shift, fresh.variables), None)
    frames = fixed(along.extent) if along else 1
    frame_elements = point_count(fresh.variables) // frames
    history = _elements_visited(positions.ravel(), onward) // frame_elements
    piece = Piece(fresh, along, frames, history, axis, shift // frames)
    return piece if _is_ring(state, piece, onward) else Piece(fresh, None)


def _elements_visited(positions: np.ndarray, onward: np.ndarray) -> int:
    """How many positions some elements take up, call after call, until they are dropped or must be going in circles."""
    total = 0
    while positions.size and total <= onward.size:
        total += positions.size
        following = onward[positions]
        positions = following[following != _DROPPED]
    return total


def _is_ring(state: Tensor, piece: Piece, onward: np.ndarray) -> bool:
    """Whether a piece lies inside the state without overlapping itself, and each call moves it on by its frames."""
    frame, places = piece.places()
    for place, size in zip(places, state.shape):
        spans = sorted((abs(factor), fixed(atom.extent)) for atom, factor in place.terms if isinstance(atom, Variable))
        overlaps = any(stride * extent > wider for (stride, extent), (wider, _) in itertools.pairwise(spans))
        low, high = place.bounds()
        if overlaps or low < 0 or high >= size:
            return False
    if piece.history <= piece.frames:
        return False
    positions = _positions(state, places, (frame, *piece.across))
    return np.array_equal(onward[positions[piece.frames :]], positions[: -piece.frames])


def _tail_of_block(fresh: Nest) -> Piece:
    """A state that is the end of what one call computes is a ring too, with less history than a call adds."""
    if not isinstance(fresh.body, Load):
        return Piece(fresh, None)
    for index, size in zip(fresh.body.indices, fresh.body.tensor.shape):
        for variable in fresh.variables:
            reads_tail = size > variable.extent and index == variable.index + (size - variable.extent)
            if reads_tail:
                axis = next(axis for axis, place in enumerate(fresh.indices) if variable in place.variables)
                stride = fresh.indices[axis].constant_stride(variable)
                return Piece(fresh, variable, fixed(size), fixed(variable.extent), axis, stride)
    return Piece(fresh, None)
