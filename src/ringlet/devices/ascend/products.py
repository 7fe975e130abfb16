"""Turns a sum of products into Convolution, Addmm or Matmul."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ringlet.codegen.c_text import c_list
from ringlet.devices.ascend.calls import Calls, separate
from ringlet.devices.ascend.views import Axes, Operand, View
from ringlet.kernels.expression import Load
from ringlet.kernels.index import Variable, point_count
from ringlet.kernels.length import fixed

# The tightest of the limits that any card has.
_MOST_DIMENSION, _MOST_KERNEL_SIDE, _MOST_INPUT_SIDE, _MOST_SPATIAL_AXES = 1_000_000, 255, 4096, 3
_MOST_GROUPS = 65535
_MOST_3D_STRIDE, _MOST_3D_DILATION = 63, 255  # along height and width, but not depth


@dataclass(frozen=True)
class Window:
    """An axis that is read at `stride * position + dilation * tap`."""

    position: Variable
    tap: Variable
    stride: int
    dilation: int

    @property
    def span(self) -> int:
        return (fixed(self.position.extent) - 1) * self.stride + (fixed(self.tap.extent) - 1) * self.dilation + 1


@dataclass(frozen=True)
class Product:
    """Both factors vary with every variable that is summed over."""

    left: View
    right: View
    free: Sequence[Variable]
    over: Sequence[Variable]

    def _varying(self, with_left: bool, with_right: bool) -> list[Variable]:
        wanted = (with_left, with_right)
        return [each for each in self.free if (each in self.left.strides, each in self.right.strides) == wanted]

    @property
    def batch(self) -> list[Variable]:
        return self._varying(True, True)

    @property
    def rows(self) -> list[Variable]:
        return self._varying(True, False)

    @property
    def columns(self) -> list[Variable]:
        return self._varying(False, True)

    def swapped(self) -> Product:
        return Product(self.right, self.left, self.free, self.over)


def _as_addend(bias: View | None, axes: Axes) -> Axes | None:
    """The axes of a bias that takes each of these whole or not at all."""
    if bias is None:
        return None
    own = [axis if any(each in bias.strides for each in axis) else [] for axis in axes]
    return own if {each for axis in own for each in axis} == set(bias.strides) else None


def matmul(calls: Calls, product: Product, bias: View | None) -> tuple[View, bool]:
    """Also gives whether the bias has been added."""
    if next(each for each in product.free if each in product.rows + product.columns) in product.columns:
        product = product.swapped()  # so that the result is in the order of the nest
    leader = product.right if isinstance(product.left.source, np.ndarray) else product.left
    over = sorted(product.over, key=lambda each: -leader.strides[each])
    batch, result = [product.batch] * bool(product.batch), [product.rows, product.columns]
    factors = [
        calls.strided(product.left, [*batch, product.rows, over]),
        calls.strided(product.right, [*batch, over, product.columns]),
    ]
    if bias and not batch and (axes := _as_addend(bias, result)):
        return calls.add("Addmm", [calls.strided(bias, axes), *factors], result), True
    return calls.add("Matmul", factors, [*batch, *result]), False


def windows_of(load: Load, product: Product) -> list[Window]:
    """The axes of the left factor, which is this load, along which the right one slides."""
    windows = []
    for index in load.indices:
        positions = [each for each in product.free if each in index.variables]
        taps = [each for each in product.over if each in index.variables]
        if len(positions) == len(taps) == 1 and positions[0] in product.rows:
            others = [other.variables for other in load.indices if other is not index]
            stride, dilation = index.stride(positions[0]) or 0, index.stride(taps[0]) or 0
            if min(stride, dilation) > 0 and all(other.isdisjoint(positions + taps) for other in others):
                windows.append(Window(positions[0], taps[0], stride, dilation))
    return windows


def _are_within_limits(windows: Sequence[Window]) -> bool:
    if not 0 < len(windows) <= _MOST_SPATIAL_AXES:
        return False
    if any(window.span > _MOST_INPUT_SIDE or fixed(window.tap.extent) > _MOST_KERNEL_SIDE for window in windows):
        return False
    limited = windows[1:] if len(windows) == 3 else []
    return all(window.stride <= _MOST_3D_STRIDE and window.dilation <= _MOST_3D_DILATION for window in limited)


def convolution(
    calls: Calls, product: Product, windows: Sequence[Window], bias: View | None
) -> tuple[View, bool] | None:
    """As `matmul`, or None beyond the operator's limits. The input is padded already."""
    positions, taps = [window.position for window in windows], [window.tap for window in windows]
    samples = [each for each in product.rows if each not in positions]
    channels = [each for each in product.over if each not in taps]
    groups, filters = product.batch, product.batch + product.columns
    largest_dimension = max(map(point_count, (samples, groups + channels, filters)))
    if not _are_within_limits(windows) or largest_dimension > _MOST_DIMENSION or point_count(groups) > _MOST_GROUPS:
        return None
    height: Axes = [[]] if len(windows) == 1 else []  # the 310B convolves only in 2-D, so a signal is a single row
    spans, signal = [Variable(window.span) for window in windows], product.left
    strides = {each: signal.strides[each] for each in samples + groups + channels}
    strides |= {span: signal.strides[window.tap] // window.dilation for span, window in zip(spans, windows)}
    inputs: list[Operand] = [
        calls.dense(
            View(signal.source, strides, signal.offset), [samples, groups + channels, *height, *separate(spans)]
        ),
        calls.dense(product.right, [filters, channels, *height, *separate(taps)]),
    ]
    if bias and set(bias.strides) <= set(filters):
        inputs.append(calls.dense(bias, [filters]))
    result = calls.add(
        "Convolution",
        inputs,
        [samples, filters, *height, *separate(positions)],
        strides=c_list([1] * len(height) + [window.stride for window in windows]),
        dilations=c_list([1] * len(height) + [window.dilation for window in windows]),
        groups=point_count(groups),
    )
    return result, len(inputs) == 3
