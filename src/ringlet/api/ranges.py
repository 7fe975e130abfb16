"""Chooses ranges for the open axes of a model's inputs, from the shapes that calls have brought."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ringlet.compiler.interface import Interface

Shapes = Mapping[str, tuple[int | range, ...]]  # by input
Axis = tuple[str, int]  # of an input

_HEADROOM = 4
_USUAL_LENGTH, _USUAL_BATCH = 512, 32


def ranks_of(shapes: Shapes) -> frozenset[tuple[str, int]]:
    return frozenset((name, len(shape)) for name, shape in shapes.items())


def covers(allowed: Shapes, shapes: Shapes) -> bool:
    return ranks_of(allowed) == ranks_of(shapes) and all(
        size == own or (isinstance(own, range) and size in own)
        for name, shape in shapes.items()
        for size, own in zip(shape, allowed[name])
    )


def _power_of_two_from(size: int) -> int:
    """Rounding lets other processes find the same program in the cache."""
    return 1 << (size - 1).bit_length()


class SeenShapes:
    """The shapes so far, all of the same ranks. A size that is a range is the user's, and stays as it is."""

    def __init__(self, interface: Interface, first: Shapes) -> None:
        self._interface = interface
        self._first = first
        self._largest: dict[Axis, int] = {}
        self._varying = {axis for axis, _ in self._sizes(first) if len(self._declared_range(axis) or ()) > 1}

    @staticmethod
    def _sizes(shapes: Shapes) -> Iterator[tuple[Axis, int]]:
        for name, shape in shapes.items():
            yield from (((name, axis), size) for axis, size in enumerate(shape) if isinstance(size, int))

    def _declared_range(self, axis: Axis) -> range | None:
        return self._interface.declared_range(*axis)

    def _size_name(self, axis: Axis) -> str:
        return self._interface.size_name(*axis)

    def note(self, shapes: Shapes) -> None:
        for (name, axis), size in self._sizes(shapes):
            self._largest[name, axis] = max(size, self._largest.get((name, axis), 0))
            if size != self._first[name][axis]:
                self._varying.add((name, axis))
        names = set(map(self._size_name, self._varying))
        self._varying |= {axis for axis in self._largest if self._size_name(axis) in names}

    @property
    def varying(self) -> frozenset[Axis]:
        return frozenset(self._varying)

    def suits_ranges(self, shapes: Shapes) -> bool:
        """Not where there is nothing to compute, or where axes of one name differ."""
        by_name: dict[str, int] = {}
        sizes = [(axis, size) for axis, size in self._sizes(shapes) if axis in self._varying]
        return bool(sizes) and all(0 < size == by_name.setdefault(self._size_name(axis), size) for axis, size in sizes)

    def candidates(self) -> list[Shapes]:
        """Generous ranges, and then tight ones in case a tensor of the first would be too large."""
        generous, tight = (self._with_ranges(is_generous) for is_generous in (True, False))
        return [generous] if generous == tight else [generous, tight]

    def _with_ranges(self, is_generous: bool) -> Shapes:
        ranges: dict[str, range] = {}
        for axis in sorted(self._varying):
            own, name = self._range_for(axis, is_generous), self._size_name(axis)
            ranges[name] = max(own, ranges.get(name, own), key=len)
        return {
            name: tuple(
                ranges[self._size_name((name, axis))] if (name, axis) in self._varying else size
                for axis, size in enumerate(shape)
            )
            for name, shape in self._first.items()
        }

    def _range_for(self, axis: Axis, is_generous: bool) -> range:
        largest, declared = self._largest[axis], self._declared_range(axis)
        if not is_generous:
            return range(1, _power_of_two_from(largest + 1) + 1)
        if declared and largest in declared:
            return declared
        is_batch = axis[1] == 0 and len(self._first[axis[0]]) > 1 and len(set(map(self._size_name, self._varying))) > 1
        usual = _USUAL_BATCH if is_batch else _USUAL_LENGTH
        return range(1, max(usual, _power_of_two_from(_HEADROOM * largest)) + 1)
