"""The geometry of a window that slides over the axes after the channels, for convolution and pooling."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from ringlet.kernels import arrays
from ringlet.kernels.builder import Builder, check_shape
from ringlet.kernels.expression import Operand, Tensor
from ringlet.kernels.index import Index
from ringlet.kernels.length import Length, Size, assume_nonnegative, fixed, larger, largest, smaller
from ringlet.limits import MAXIMUM_ELEMENTS
from ringlet.operators.checks import require


@dataclass(frozen=True)
class Sliding:
    """What a model says about a window. Lists have an entry for each axis; None means steps of 1, or no padding.

    "same_upper" and "same_lower" pad so that there are `ceil(size / stride)` positions, and put an odd element of
    padding at the end or at the start.
    """

    strides: Sequence[int] | None = None
    dilations: Sequence[int] | None = None
    pads: Sequence[tuple[Size, Size]] | Literal["same_upper", "same_lower"] | None = None
    ceil_mode: bool = False  # whether a last position that hangs over the end counts


@dataclass(frozen=True)
class Window:
    """How a window slides along one axis of a known size."""

    taps: int
    stride: int
    dilation: int
    before: Size = 0
    after: Size = 0
    count: Size = 0  # of its positions

    @property
    def span(self) -> int:
        return (self.taps - 1) * self.dilation + 1


def _as_given(sliding: Sliding, sizes: Sequence[Size], taps: Sequence[Size]) -> list[Window]:
    rank = len(sizes)
    strides = [1] * rank if sliding.strides is None else sliding.strides
    dilations = [1] * rank if sliding.dilations is None else sliding.dilations
    pads = [(0, 0)] * rank if sliding.pads is None or isinstance(sliding.pads, str) else sliding.pads
    for role, entries in (("window", taps), ("strides", strides), ("dilations", dilations), ("pads", pads)):
        require(len(entries) == rank, f"it slides along {rank} axes, and {len(entries)} are given for its {role}")
    windows = [
        Window(fixed(count), stride, dilation, before, after)
        for count, stride, dilation, (before, after) in zip(taps, strides, dilations, pads)
    ]
    for window in windows:
        require(min(window.taps, window.stride, window.dilation) > 0, "its window is empty")
        widths = [abs(width) for width in (window.before, window.after) if not isinstance(width, Length)]
        require(
            max(window.span, window.stride, *widths) <= MAXIMUM_ELEMENTS,
            f"its window, stride or padding is past the limit of {MAXIMUM_ELEMENTS} elements",
        )
    return windows


def _halves(total: Size, sliding: Sliding) -> tuple[Size, Size]:
    less, more = total // 2, total - total // 2
    return (less, more) if sliding.pads == "same_upper" else (more, less)


def sliding_windows(sliding: Sliding, sizes: Sequence[Size], taps: Sequence[Size]) -> list[Window]:
    windows = []
    for size, window in zip(sizes, _as_given(sliding, sizes, taps)):
        before, after = window.before, window.after
        if isinstance(sliding.pads, str):
            last_start = (size - 1) // window.stride * window.stride
            before, after = _halves(larger(last_start + window.span - size, 0), sliding)
        room = size + before + after - window.span
        count = room // window.stride + 1
        if sliding.ceil_mode:
            starting_inside = (size + before - 1) // window.stride + 1
            count = smaller(-(-room // window.stride) + 1, starting_inside)
        require(
            assume_nonnegative(count - 1),
            f"its input has {size} frames along an axis where its window needs {window.span}",
        )
        windows.append(replace(window, before=before, after=after, count=count))
    return windows


def transposed_windows(
    sliding: Sliding,
    sizes: Sequence[Size],
    taps: Sequence[Size],
    output_padding: Sequence[int] | None = None,
    output_sizes: Sequence[int] | None = None,
) -> list[Window]:
    """Here `count` is the size of the result, and `before` is how much is cut off its start."""
    extras = [0] * len(sizes) if output_padding is None else output_padding
    require(len(extras) == len(sizes), f"its output_padding does not have {len(sizes)} entries")
    require(output_sizes is None or len(output_sizes) == len(sizes), f"its output_shape lacks {len(sizes)} axes")
    windows = []
    for axis, (size, window) in enumerate(zip(sizes, _as_given(sliding, sizes, taps))):
        check_shape([abs(extras[axis])])
        full = (size - 1) * window.stride + window.span + extras[axis]
        before, count = window.before, full - window.before - window.after
        if output_sizes is not None or isinstance(sliding.pads, str):
            is_frozen = output_sizes is not None and isinstance(size, Length)
            require(not is_frozen, "its output_shape freezes the signal's length")
            count = size * window.stride if output_sizes is None else output_sizes[axis]
            before, _ = _halves(larger(full - count, 0), sliding)
        check_shape([count])
        windows.append(replace(window, before=before, after=0, count=count))
    return windows


def padded_for(builder: Builder, data: Tensor, windows: Sequence[Window], fill: Operand) -> Tensor:
    """The data with as much padding as the windows reach."""
    widths = []
    for size, window in zip(data.shape[2:], windows):
        overhang = (window.count - 1) * window.stride + window.span - window.before - size
        widths.append((window.before, max(largest(overhang), 0)))
    return arrays.pad(builder, data, widths, fill)


def window_indices(windows: Sequence[Window], at: Sequence[Index], taps: Sequence[Index]) -> list[Index]:
    """Where some taps of the window at some position lie in the padded data."""
    return [index * window.stride + tap * window.dilation for window, index, tap in zip(windows, at, taps)]
