"""Finds the rings inside a per-call model's states by following where each element goes from call to call."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ringlet.kernels.expression import Load, Tensor
from ringlet.kernels.graph import Kernel
from ringlet.kernels.index import Index, Variable, as_index, digits, flatten, point_count, within
from ringlet.kernels.length import fixed
from ringlet.kernels.nests import Nest, regions, whole

_MOST_PIECES = 128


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
        return [variable for variable in self.fresh.variables if variable is not self.along]

    def places(self) -> tuple[Variable, list[Index]]:
        """A variable over the frames, the oldest first, and where the state holds each element."""
        frame, places = Variable(self.history), list(self.fresh.indices)
        if self.along:
            places = [index.substitute({self.along: as_index(self.along.extent - 1)}) for index in places]
        if self.history > 1:
            places[self.axis] += (frame.index - (self.history - 1)) * self.stride
        return frame, places

    def locate(self, indices: Sequence[Index]) -> tuple[list[Index], list[Index]]:
        """The conditions for an element of the state to lie in this piece, and its frame and other indices there."""
        frame, places = self.places()
        found: dict[object, Index] = {}
        conditions = []
        for place, index in zip(places, indices):
            terms = sorted(place.terms, key=lambda term: -abs(term[1]))
            *values, left = digits(index - place.bounds()[0], [abs(factor) for _, factor in terms])
            conditions += within(left, 0, 1)
            for (variable, factor), value in zip(terms, values):
                assert isinstance(variable, Variable)
                conditions += within(value, 0, variable.extent)
                found[variable] = value if factor > 0 else variable.extent - 1 - value
        return conditions, [found.get(variable, as_index(0)) for variable in (frame, *self.across)]


def pieces_of(state: Tensor, update: Kernel) -> list[Piece]:
    """Pieces that together make up the state. The update's views must be inlined."""
    parts = regions(whole(update))
    moved = [
        nest for nest in parts if isinstance(nest.body, Load) and nest.body.tensor is state and not nest.body.children
    ]
    onward = np.full(state.elements, -1)  # where each element is after the next call
    for nest in moved:
        assert isinstance(nest.body, Load)
        onward[_positions(state, nest.body.indices, nest.variables)] = _positions(state, nest.indices, nest.variables)
    pieces = [_follow(state, nest, onward) for nest in parts if nest not in moved]
    covered = np.zeros(state.elements, int)
    for piece in pieces:
        frame, places = piece.places()
        np.add.at(covered, _positions(state, places, (frame, *piece.across)), 1)
    for nest in moved:
        if not covered[positions := _positions(state, nest.indices, nest.variables)].any():
            covered[positions] += 1
            pieces.append(Piece(nest, None))
    return pieces if (covered == 1).all() and len(pieces) <= _MOST_PIECES else [Piece(whole(update), None)]


def _positions(state: Tensor, indices: Sequence[Index], variables: Sequence[Variable]) -> np.ndarray:
    grids = np.indices([fixed(variable.extent) for variable in variables], sparse=True)
    flat = flatten(indices, state.shape).values(dict(zip(variables, grids)))
    return np.broadcast_to(flat, [fixed(variable.extent) for variable in variables])


def _follow(state: Tensor, fresh: Nest, onward: np.ndarray) -> Piece:
    """The ring that these fresh elements feed, or else a piece that is replaced whole."""
    shape = [fixed(size) for size in state.shape]
    newest = _positions(state, fresh.indices, fresh.variables).flat[-1]
    if onward[newest] < 0:
        return _tail_of_block(fresh)
    moves = np.subtract(np.unravel_index(newest, shape), np.unravel_index(onward[newest], shape))
    axis = int(np.abs(moves).argmax())
    shift, place = int(moves[axis]), fresh.indices[axis]
    along = next((each for each in fresh.variables if (place.stride(each) or 0) * each.extent == shift != 0), None)
    frames = fixed(along.extent) if along else 1
    generation, total = _positions(state, fresh.indices, fresh.variables).ravel(), 0
    while generation.size and total <= state.elements:
        total += generation.size
        generation = onward[generation][onward[generation] >= 0]
    width = point_count(fresh.variables) // frames
    piece = Piece(fresh, along, frames, total // width, axis, shift // frames)
    return piece if _is_ring(state, piece, onward) else Piece(fresh, None)


def _is_ring(state: Tensor, piece: Piece, onward: np.ndarray) -> bool:
    frame, places = piece.places()
    for place, size in zip(places, state.shape):
        spans = sorted((abs(factor), fixed(atom.extent)) for atom, factor in place.terms if isinstance(atom, Variable))
        overlaps = any(stride * extent > wider for (stride, extent), (wider, _) in itertools.pairwise(spans))
        if overlaps or place.bounds()[0] < 0 or place.bounds()[1] >= size:
            return False
    positions = _positions(state, places, (frame, *piece.across))
    return piece.history > piece.frames and np.array_equal(
        onward[positions[piece.frames :]], positions[: -piece.frames]
    )


def _tail_of_block(fresh: Nest) -> Piece:
    """A state that is the end of what one call computes is a ring too, with less history than a call adds."""
    for index, size in zip(fresh.body.indices, fresh.body.tensor.shape) if isinstance(fresh.body, Load) else ():
        for variable in fresh.variables:
            if size > variable.extent and index == variable.index + (size - variable.extent):
                axis = next(axis for axis, place in enumerate(fresh.indices) if variable in place.variables)
                return Piece(
                    fresh,
                    variable,
                    fixed(size),
                    fixed(variable.extent),
                    axis,
                    fresh.indices[axis].stride(variable) or 0,
                )
    return Piece(fresh, None)
