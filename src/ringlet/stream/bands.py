"""Removes the tensors that relate every frame to every other, by keeping only the region that a mask leaves.

Before, where each frame sees itself and the 31 before it:
    score[t, s] = sum(d < 16, q[t, d] * k[s, d]) + mask[t, s] for t < T, s < T
    peak[t] = max(s < T, score[t, s])
After:
    padded[u, d] = select(u - 31 >= 0, k[u - 31, d], 0.0)
    score[t, j] = sum(d < 16, q[t, d] * padded[t + j, d]) for t < T, j < 32
    peak[t] = max(j < 32, select(t + j - 31 >= 0, score[t, j], -inf))

From there on it is like a convolution, and `padded` becomes a ring. A region that reaches back to the first frame keeps
s as its index, up to the longest signal. Its rings then grow and never wrap.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ringlet.errors import RefusalError
from ringlet.kernels.arrays import pad, replaced
from ringlet.kernels.builder import Builder, constant
from ringlet.kernels.expression import (
    BOOL,
    Expression,
    Load,
    Place,
    Reduce,
    Tensor,
    apply,
    choose,
    literal,
    rewrite,
)
from ringlet.kernels.functions import neutral_value
from ringlet.kernels.graph import Graph, Kernel
from ringlet.kernels.guards import guarded_reduction
from ringlet.kernels.index import (
    Index,
    Variable,
    as_index,
)
from ringlet.kernels.length import Length, Size, fixed, largest, size_at, slope
from ringlet.stream.assuming import Assuming
from ringlet.stream.conditions import period_of
from ringlet.stream.failures import hidden_row_failure
from ringlet.stream.growing import frame_bytes, frame_from_past
from ringlet.stream.masks import Masks, is_square, settled, time_axes
from ringlet.stream.reads import refusal
from ringlet.stream.regions import has_empty_row, region_of
from ringlet.stream.relative_positions import RelativePositions, near_diagonal

_SEES_THE_FUTURE = (
    "each frame takes in all later ones, as attention without a mask does. A causal mask would stream, and so would a "
    "sliding window or chunks that look a fixed number of frames ahead"
)
_OTHER_PACE = (
    "its mask moves at another rate than the frames that it takes in. If those come from another input, give `hop` a "
    "number for each input, in the ratio of their rates"
)
_EMPTY_ROW = (
    "its mask hides all frames from some, whose results are then NaN or depend on the whole signal. A mask that lets "
    "each frame see itself would stream"
)
_UNEVEN_SHIFT = (
    "within its mask, the scores that it picks move with the signal's total length. A shift of T relative positions "
    "streams under a causal mask, and one of 2T - 1 with look-ahead too"
)


class NeedsMaxLengthError(RefusalError):
    """A stream must remember all of its past, and nothing says how long that can be."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause)
        self.cause = cause


@dataclass(frozen=True)
class Reach:
    """What one attention takes in, in frames of its keys."""

    origin: str
    behind: int | None  # None for all the past
    ahead: int
    cache_bytes: int
    mask_inputs: tuple[str, ...]  # those that may hide more than the indices do, and so all of a row


_TIME = Variable(1 << 40)  # stands for the time of whichever kernel a band belongs to


@dataclass(frozen=True)
class _Band:
    newest: Index  # over _TIME
    width: int
    grows: bool

    def last(self, time: Variable) -> Index:
        return self.newest.substitute({_TIME: time.index})

    def frame(self, time: Variable, offset: Index) -> Index:
        return offset if self.grows else self.last(time) - (self.width - 1) + offset


def without_squares(graph: Graph, longest: int | None) -> tuple[Graph, list[Reach]]:
    """`longest` is the most frames that the signal can have, if that is known."""
    if not any(is_square(kernel.output) for kernel in graph.kernels):
        return graph, []
    banding = _Banding(graph, longest)
    for kernel in graph.kernels:
        if not is_square(kernel.output):
            banding.add(kernel)
    for tensor in filter(is_square, graph.outputs.values()):
        reason = f"the output {tensor.name!r} relates every frame to every other, as the scores of attention do"
        raise refusal(graph.producers[tensor], reason)
    graph = replace(graph, pinned=graph.pinned.union(kernel.output for kernel in banding.failures))
    return graph.with_kernels([*banding.builder.kernels.values(), *banding.failures]), banding.reaches


class _Banding:
    def __init__(self, graph: Graph, longest: int | None) -> None:
        self.builder = Builder()
        self.reaches: list[Reach] = []
        self.failures: list[Kernel] = []  # where data hides a whole row
        self._graph = graph
        self._longest = longest
        self._masks = Masks(graph)
        self._relative_positions = RelativePositions(graph, self.builder, longest)
        self._made: dict[tuple[object, ...], Tensor] = {}
        self._cached: set[Tensor] = set()  # the keys and values since the last attention
        self._mask_inputs: set[str] = set()  # of this attention

    def add(self, kernel: Kernel) -> None:
        def banded(reduce: Reduce, _: Place) -> Expression:
            summed = [variable for variable in reduce.over if isinstance(variable.extent, Length)]
            if not summed or not any(is_square(load.tensor) for load in reduce.loads):
                return reduce
            if kernel.time is None or len(summed) > 1:
                raise refusal(kernel, "it sums over all of time, which is not known until the signal ends")
            return self._reduction(kernel, reduce, kernel.time, summed[0])

        if any(map(is_square, kernel.inputs)):
            self.builder.origin, self.builder.name = kernel.origin, kernel.output.name
            kernel = kernel.with_body(rewrite(kernel.body, replace=banded, kind=Reduce))
        if any(map(is_square, kernel.inputs)):
            raise refusal(kernel, "it picks from a tensor that relates every frame to every other")
        self.builder.kernels[kernel.output] = kernel
        if self._mask_inputs and isinstance(kernel.body, Reduce) and kernel.body.kind == "max":
            self.failures.append(hidden_row_failure(kernel))

    def _band(self, kernel: Kernel, reduce: Reduce, time: Variable, summed: Variable) -> _Band:
        reduce = replace(reduce, operands=tuple(map(self._masks.inlined, reduce.operands)))
        region = region_of(reduce, time, summed)
        if region.newest is None:
            raise refusal(kernel, _OTHER_PACE if region.has_other_pace else _SEES_THE_FUTURE)
        if reduce.kind == "max":
            self._mask_inputs |= self._masks.inputs_beside_scores(reduce.operands[0])
        if has_empty_row(reduce, time, summed, region):
            raise refusal(kernel, _EMPTY_ROW)
        newest = region.newest.substitute({time: _TIME.index})
        if region.oldest is None:
            if self._longest is None:
                raise NeedsMaxLengthError(f"{kernel.origin} takes in all earlier frames")
            last_time = size_at(time.extent, self._longest) - 1
            return _Band(newest, max(int(newest.values({_TIME: last_time})) + 1, 2), grows=True)
        widths = (region.newest - region.oldest + 1).values({time: np.arange(period_of(region.newest, region.oldest))})
        if np.min(widths) < 1:
            raise refusal(kernel, _EMPTY_ROW)
        return _Band(newest, int(np.max(widths)), grows=False)

    def _reduction(self, kernel: Kernel, reduce: Reduce, time: Variable, summed: Variable) -> Expression:
        band = self._band(kernel, reduce, time, summed)
        offset = Variable(band.width)
        frame = band.frame(time, offset.index)
        over = [offset if variable is summed else variable for variable in reduce.over]
        known = [band.last(time) - summed.index]
        terms = (self._masks.plain(term, known).substitute({summed: frame}) for term in reduce.operands)
        operands = [self._in_band(term, band, time, frame) for term in terms]
        neutral = neutral_value(reduce.kind, reduce.dtype)
        hangs_over_the_end = _overhang(band.last(time), summed.extent) > 0
        for number, term in enumerate(reduce.operands):
            value = operands[number]
            is_padded_with_zeros = isinstance(value, Load) and not any(is_square(load.tensor) for load in term.loads)
            if not is_padded_with_zeros:
                if hangs_over_the_end:
                    value = apply("where", self._past(self._ones(summed.extent)[frame], band, time), value, neutral)
                operands[number] = value if band.grows else self._stored(choose([frame], value, neutral), time, offset)
        if reduce.kind == "dot":
            self._note_reach(kernel, band, time, summed)
        return guarded_reduction(reduce.kind, over, operands, [band.last(time) - frame] if band.grows else [])

    def _note_reach(self, kernel: Kernel, band: _Band, time: Variable, summed: Variable) -> None:
        times = np.arange(period_of(band.newest))
        pace = slope(summed.extent) / slope(time.extent)
        ahead = band.newest.values({_TIME: times}) - times * pace.numerator // pace.denominator
        behind = None if band.grows else band.width - 1 - int(ahead.min())
        cache_bytes = band.width * sum(map(frame_bytes, self._cached))
        mask_inputs = tuple(sorted(self._mask_inputs))
        self.reaches.append(Reach(kernel.origin, behind, max(int(ahead.max()), 0), cache_bytes, mask_inputs))
        self._cached.clear()
        self._mask_inputs.clear()

    def _once(self, key: tuple[object, ...], make: Callable[[], Tensor]) -> Tensor:
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]

    def _ones(self, length: Size) -> Tensor:
        """Padded with zeros, it tells the frames that exist. No guard could, where a chunk ends with the signal."""
        return self._once(("ones", length), lambda: self.builder.compute([length], lambda _: literal(True, BOOL)))

    def _stored(self, value: Expression, time: Variable, offset: Variable) -> Expression:
        """A guard along time costs nothing in the steady state once it has a kernel of its own."""
        others = sorted(value.variables - {time, offset}, key=lambda variable: variable.order)
        variables = [time, *others, offset]
        tensor = self.builder.compute(
            [variable.extent for variable in variables], lambda *at: value.substitute(dict(zip(variables, at)))
        )
        return tensor[(variable.index for variable in variables)]

    def _in_band(self, value: Expression, band: _Band, time: Variable, frame: Index) -> Expression:
        """The value with no square tensor left in it. `frame` is the index that the band runs over."""

        def read(load: Load, _: Place) -> Expression:
            if not is_square(load.tensor):
                return self._from_frames(load, band, time, frame)
            kernel = self._graph.producers[load.tensor]
            if any(isinstance(variable.extent, Length) for node in kernel.body.walk() for variable in _over(node)):
                raise refusal(kernel, _SEES_THE_FUTURE)
            axes = time_axes(load.tensor)
            along = [load.indices[axis] for axis in axes]
            if any(index.has_lookup for index in along):
                raise refusal(kernel, _UNEVEN_SHIFT)
            if along not in ([time.index, frame], [frame, time.index]):
                return rewrite(
                    near_diagonal(kernel.with_body(self._masks.plain(kernel.body)), load.indices), replace=read
                )
            query_axis, key_axis = axes if along[0] == time.index else axes[::-1]
            offset = frame - band.frame(time, as_index(0))
            return self._band_of(kernel, band, query_axis, key_axis)[replaced(load.indices, key_axis, offset)]

        return settled(rewrite(value, replace=read), [band.last(time) - frame])

    def _band_of(self, kernel: Kernel, band: _Band, query_axis: int, key_axis: int) -> Tensor:
        def make() -> Tensor:
            variables = [Variable(size) for size in replaced(kernel.output.shape, key_axis, band.width)]
            time = variables[query_axis]
            frame = band.frame(time, variables[key_axis].index)
            indices = replaced([each.index for each in variables], key_axis, frame)
            known = [band.last(kernel.variables[query_axis]) - kernel.indices[key_axis]]
            element = near_diagonal(kernel.with_body(self._masks.plain(kernel.body, known)), indices)
            body = self._in_band(element, band, time, frame)
            output = Tensor(kernel.output.name, body.dtype, tuple(variable.extent for variable in variables))
            self.builder.kernels[output] = Kernel(output, tuple(variables), body, kernel.origin)
            return output

        return self._once((kernel, band, query_axis), make)

    def _from_frames(self, load: Load, band: _Band, time: Variable, frame: Index) -> Expression:
        """A load of a tensor with at most one time axis."""
        offsets = frame.variables - {time}
        if load.tensor.time_axis is None:
            along_time = [index for index in load.indices if time in index.variables or offsets & index.variables]
            return self._from_table(load, band, time, frame) if along_time and not load.lookups else load
        index = load.indices[load.tensor.time_axis]
        is_key = bool(offsets & index.variables)
        if index.uses_length or (is_key and index.rate(time) < 0):
            return self._relative_positions.read(load, time)
        return self._past(load, band, time) if is_key else load

    def _from_table(self, load: Load, band: _Band, time: Variable, frame: Index) -> Expression:
        table = load.tensor.value
        if table is None or table.dtype == object or any(index.uses_length for index in load.indices):
            return load
        query, key = Variable(time.extent), Variable(time.extent)
        plain = [
            query.index if index == time.index else key.index if index == frame else index for index in load.indices
        ]
        inside = [band.last(query) - key.index]
        if not band.grows:
            inside = [-(inside[0] - (band.width - 1)), *inside]
        known = Assuming(inside).value(Load(load.tensor, tuple(plain), load.dtype))
        if isinstance(known, np.generic):
            return literal(known, load.dtype)
        return self._padded_table(load)

    def _padded_table(self, load: Load) -> Expression:
        """Reads a copy that goes on as far as a band hangs over the ends of the longest signal."""
        table = load.tensor.value
        assert table is not None
        bounds = ([size_at(each, self._longest or 0) for each in index.bounds()] for index in load.indices)
        widths = tuple((max(-low, 0), max(high + 1 - size, 0)) for (low, high), size in zip(bounds, table.shape))
        if not np.any(widths):
            return load
        padded = self._once((load.tensor, widths), lambda: constant(np.pad(table, widths)))
        return padded[(index + before for index, (before, _) in zip(load.indices, widths))]

    def _past(self, load: Expression, band: _Band, time: Variable) -> Expression:
        """Reads keys or values from a copy that is padded as far as the band hangs over the ends of the signal."""
        assert isinstance(load, Load)
        tensor, axis = load.tensor, load.tensor.streamed_axis
        index = newest = load.indices[axis]
        if band.grows:
            (offset,) = (variable for variable in index.variables if variable.extent == band.width)
            newest = index.substitute({offset: band.last(time)})
        reach = fixed(index.bounds()[1] - index.bounds()[0]) if band.grows else 0
        before = max(reach - fixed(newest.bounds()[0]), 0)
        widths = [(before, _overhang(newest, tensor.frame_count))] + [(0, 0)] * (tensor.rank - axis - 1)
        padded = self._once((tensor, widths[0]), lambda: pad(self.builder, tensor, widths, 0))
        if tensor.dtype != BOOL:
            self._cached.add(padded)
        return padded[
            replaced(load.indices, axis, (frame_from_past(index, newest, reach) if band.grows else index) + before)
        ]


def _over(node: Expression) -> Sequence[Variable]:
    return node.over if isinstance(node, Reduce) else ()


def _overhang(index: Index, length: Size) -> int:
    """How far an index can lie past the end of an axis along time."""
    return max(largest(index.bounds()[1] - (length - 1)), 0)
