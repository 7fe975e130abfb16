"""Operators that read or write a box of a tensor. Where it starts may depend on data, as in a cache of keys."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from ringlet.frontend.coreml.node import Node, operator
from ringlet.kernels import arrays
from ringlet.kernels.arrays import replaced
from ringlet.kernels.builder import NeedsConstantError
from ringlet.kernels.expression import Expression, Literal, Tensor, apply, choose, lookup, position
from ringlet.kernels.index import Index, as_index, within
from ringlet.kernels.length import OPEN_END, Size, fixed
from ringlet.operators import movement
from ringlet.operators.checks import require, require_same_type
from ringlet.operators.scalars import clamp, where_equal, where_less

Bound: TypeAlias = "Size | Expression"  # an expression is known only at run time


@dataclass(frozen=True)
class _Span:
    """The part of one axis that a box covers."""

    first: Bound
    count: Size
    step: int = 1


def _require_entry_for_each_axis(node: Node, *names: str) -> None:
    rank = node["x"].rank
    for name in filter(node.__contains__, names):
        require(node[name].elements == rank, f"its {name} must have an entry for each of {rank} axes")


def _bounds(node: Node, name: str) -> list[Bound]:
    """A vector that is put together at run time still has constants for most axes."""
    vector, rank = node[name], node["x"].rank
    _require_entry_for_each_axis(node, name)
    require(vector.dtype.kind in "iu", f"its {name} must be of an integer type")
    if vector.value is not None:
        return vector.value.ravel().tolist()
    kernel = node.builder.kernels.get(vector)
    entries = [kernel.at([as_index(axis)] * vector.rank) if kernel else vector[axis] for axis in range(rank)]
    return [int(entry.value) if isinstance(entry, Literal) else vector[axis] for axis, entry in enumerate(entries)]


def _moving_span(first: Expression, count: Size, extent: Size, stop: Bound | None = None) -> _Span:
    """A box that leaves its axis, or that does not end at `stop`, fails the run."""
    size, room = fixed(extent), fixed(extent - count) + 1
    require(room > 0, f"it takes {count} of {size} elements")
    start = where_less(first, 0, first + size, first)
    start = where_less(start, 0, room, start)
    if stop is not None:
        end = stop if isinstance(stop, Expression) else position(stop)
        end = apply("minimum", where_less(end, 0, end + size, end), size)
        start = where_equal(end - start, fixed(count), start, room)
    return _Span(position(lookup(start, room)), count)


def _spans(node: Node, known_counts: Sequence[Size | None]) -> list[_Span]:
    """`known_counts` are the sizes of the box, without the squeezed axes, as far as anything else tells them."""
    data = node["x"]
    _require_entry_for_each_axis(node, "stride", "begin_mask", "end_mask", "squeeze_mask")
    steps = map(fixed, node.sizes("stride", [1] * data.rank))
    masks = [node.numbers(f"{name}_mask", [False] * data.rank) for name in ("begin", "end", "squeeze")]
    counts, spans = iter(known_counts), []
    for axis, extent, begin, end, step, from_start, to_end, is_squeezed in zip(
        range(data.rank), data.shape, _bounds(node, "begin"), _bounds(node, "end"), steps, *masks, strict=True
    ):
        count = 1 if is_squeezed else next(counts, None)
        step = 1 if is_squeezed else step
        if from_start:
            begin = 0 if step > 0 else -1
        if to_end or is_squeezed:
            end = OPEN_END if step > 0 else -OPEN_END
        if count is None or step != 1:  # its bounds decide its shape
            begin = node.sizes("begin")[axis] if isinstance(begin, Expression) else begin
            end = node.sizes("end")[axis] if isinstance(end, Expression) else end
        if not isinstance(begin, Expression) and not isinstance(end, Expression):
            first, available = movement.slice_extent(extent, begin, end, step)
            require(not is_squeezed or available != 0, f"the index {begin} is outside an axis of size {extent}")
            spans.append(_Span(first, 1 if is_squeezed else available, step))
        else:
            assert count is not None
            start = begin if isinstance(begin, Expression) else position(begin)
            spans.append(_moving_span(start, count, extent, None if is_squeezed else end))
    return spans


def _read(node: Node, spans: Sequence[_Span]) -> Tensor:
    data = node["x"]

    def source(index: Index, span: _Span, extent: Size) -> Index:
        if isinstance(span.first, Expression):
            return lookup(span.first + position(index), extent)
        return index * span.step + span.first

    return node.compute([span.count for span in spans], lambda *at: data[map(source, at, spans, data.shape)])


def _squeezed_axes(node: Node) -> list[int]:
    return [axis for axis, is_squeezed in enumerate(node.numbers("squeeze_mask", [])) if is_squeezed]


@operator("slice_by_index")
def slice_by_index(node: Node) -> Tensor:
    box = _read(node, _spans(node, node.statement.outputs[0].type.shape or ()))
    return movement.squeeze(node.builder, box, _squeezed_axes(node))


@operator("slice_by_size")
def slice_by_size(node: Node) -> Tensor:
    """A size of -1 reaches the end."""
    _require_entry_for_each_axis(node, "size")
    spans = []
    for extent, begin, count in zip(node["x"].shape, _bounds(node, "begin"), node.sizes("size"), strict=True):
        if isinstance(begin, Expression):
            if count == -1:
                raise NeedsConstantError("its begin decides its shape, so it must be known", node["begin"])
            spans.append(_moving_span(begin, count, extent))
            continue
        first, available = movement.slice_extent(extent, begin, OPEN_END, 1)
        spans.append(_Span(*movement.slice_extent(extent, first, first + (available if count == -1 else count), 1)))
    return _read(node, spans)


@operator("slice_update")
def slice_update(node: Node) -> Tensor:
    data, update, squeezed = node["x"], node["update"], _squeezed_axes(node)
    require_same_type(data, update)
    spans = _spans(node, update.shape)
    counts = tuple(span.count for span in spans)
    update = movement.unsqueeze(node.builder, update, squeezed) if update.rank < data.rank else update
    require(arrays.broadcast_shape(update.shape, counts) == counts, f"its update does not fit a box of {list(counts)}")
    if update.shape == data.shape and all(span == _Span(0, span.count) for span in spans):
        return update

    def element(*at: Index) -> Expression:
        source, inside, offsets = at, list[Index](), list[tuple[Expression, int]]()
        for axis, span in enumerate(spans):
            if isinstance(span.first, Expression):
                offset, count = position(at[axis]) - span.first, fixed(span.count)
                offsets.append((offset, count))
                source = replaced(source, axis, lookup(clamp(offset, 0, count - 1), count))
                continue
            distance = at[axis] - span.first if span.step > 0 else -at[axis] + span.first
            source = replaced(source, axis, distance // abs(span.step))
            inside += [-(distance % abs(span.step)), *within(source[axis], 0, span.count)]
        new = arrays.broadcast_read(update, source)
        for offset, count in offsets:
            new = where_less(offset, 0, data[at], where_less(offset, count, new, data[at]))
        return choose(inside, new, data[at])

    return data if 0 in counts else node.compute(data.shape, element)


@operator("crop")
def crop(node: Node) -> Tensor:
    widths = [(-before, -after) for before, after in (*node.pairs("crop_height"), *node.pairs("crop_width"))]
    return arrays.pad(node.builder, node["x"], widths, 0)
