"""The operators that onnx.reference computes in float32, too slowly, or without some of their attributes.

Each takes the node's attributes, the opset and the operands, and gives a list of results in the operands' type.
It gives None for a form of the node that it leaves to others.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

Attributes = dict[str, Any]
_Activation = Callable[[np.ndarray], np.ndarray]


def _padding(attributes: Attributes, totals: list[int]) -> list[tuple[int, int]]:
    """Before and after each axis. `totals` are what automatic padding would have to add."""
    automatic = attributes.get("auto_pad", "NOTSET")
    if automatic == "SAME_UPPER":
        return [(total // 2, total - total // 2) for total in totals]
    if automatic == "SAME_LOWER" or "output_shape" in attributes:
        return [(total - total // 2, total // 2) for total in totals]
    pads = attributes.get("pads", [0] * 2 * len(totals))
    return list(zip(pads, pads[len(totals) :]))


def _geometry(attributes: Attributes, weights: np.ndarray) -> tuple[list[int], list[int], list[int]]:
    """The strides, the dilations, and the span of the filter along each axis."""
    strides, dilations = (attributes.get(name, [1] * (weights.ndim - 2)) for name in ("strides", "dilations"))
    return strides, dilations, [(taps - 1) * dilation + 1 for taps, dilation in zip(weights.shape[2:], dilations)]


def _with_bias(y: np.ndarray, bias: np.ndarray | None) -> list[np.ndarray]:
    return [y if bias is None else y + bias.reshape(-1, *[1] * (y.ndim - 2))]


def _conv(attributes: Attributes, _: int, x: np.ndarray, weights: np.ndarray, bias: Any = None) -> list[np.ndarray]:
    strides, dilations, spans = _geometry(attributes, weights)
    totals = [max(span - 1 - (size - 1) % stride, 0) for size, stride, span in zip(x.shape[2:], strides, spans)]
    padded, rank = np.pad(x, [(0, 0), (0, 0), *_padding(attributes, totals)]), len(spans)
    windows = np.lib.stride_tricks.sliding_window_view(padded, spans, tuple(range(2, x.ndim)))
    windows = windows[:, :, *(slice(None, None, step) for step in (*strides, *dilations))]
    sizes, groups = windows.shape[2 : 2 + rank], attributes.get("group", 1)
    columns = np.moveaxis(windows, range(2, 2 + rank), range(-rank, 0)).reshape(len(x), groups, -1, math.prod(sizes))
    y = weights.reshape(groups, len(weights) // groups, -1) @ columns
    return _with_bias(y.reshape(len(x), len(weights), *sizes), bias)


def _conv_transpose(
    attributes: Attributes, _: int, x: np.ndarray, weights: np.ndarray, bias: Any = None
) -> list[np.ndarray]:
    strides, dilations, spans = _geometry(attributes, weights)
    sizes, groups = x.shape[2:], attributes.get("group", 1)
    extras = attributes.get("output_padding", [0] * len(sizes))
    whole = [(size - 1) * stride + span + extra for size, stride, span, extra in zip(sizes, strides, spans, extras)]
    y = np.zeros([len(x), groups * weights.shape[1], *whole], x.dtype)
    for tap in np.ndindex(weights.shape[2:]):
        matrices = weights[(..., *tap)].reshape(groups, -1, weights.shape[1]).swapaxes(1, 2)
        starts = [position * dilation for position, dilation in zip(tap, dilations)]
        place = [slice(start, start + (size - 1) * step + 1, step) for start, size, step in zip(starts, sizes, strides)]
        y[:, :, *place] += (matrices @ x.reshape(len(x), groups, -1, math.prod(sizes))).reshape(len(x), -1, *sizes)
    wanted = attributes.get("output_shape", [size * stride for size, stride in zip(sizes, strides)])[-len(sizes) :]
    crops = _padding(attributes, [max(size - kept, 0) for size, kept in zip(whole, wanted)])
    return _with_bias(y[:, :, *(slice(before, size - after) for size, (before, after) in zip(whole, crops))], bias)


def _sigmoid(x: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-x))


_erf, _erfc = np.vectorize(math.erf, [np.float64]), np.vectorize(math.erfc, [np.float64])
# Each with the defaults of the parameters that it takes: alpha, then beta.
_ACTIVATIONS: dict[str, tuple[Callable[..., np.ndarray], tuple[float, ...]]] = {
    "relu": (lambda x: np.maximum(x, 0), ()),
    "tanh": (np.tanh, ()),
    "sigmoid": (_sigmoid, ()),
    "softsign": (lambda x: x / (1 + np.abs(x)), ()),
    "softplus": (lambda x: np.logaddexp(x, 0), ()),
    "affine": (lambda alpha, beta, x: alpha * x + beta, (1, 0)),
    "leakyrelu": (lambda alpha, x: np.where(x < 0, alpha * x, x), (0.01,)),
    "thresholdedrelu": (lambda alpha, x: np.where(x > alpha, x, 0), (1,)),
    "scaledtanh": (lambda alpha, beta, x: alpha * np.tanh(beta * x), (1, 1)),
    "hardsigmoid": (lambda alpha, beta, x: np.clip(alpha * x + beta, 0, 1), (0.2, 0.5)),
    "elu": (lambda alpha, x: np.where(x < 0, alpha * np.expm1(x), x), (1,)),
}


def _activations(attributes: Attributes, names: list[str]) -> Iterator[_Activation]:
    parameters = [iter(attributes.get(f"activation_{name}", [])) for name in ("alpha", "beta")]
    for name in attributes.get("activations", names):
        function, defaults = _ACTIVATIONS[name.lower()]
        yield functools.partial(function, *map(next, parameters, defaults))


class _Cell:
    """One direction of a recurrent layer. A step takes the input's projection and the states, and gives new states."""

    def __init__(
        self, attributes: Attributes, activations: list[_Activation], recurrence: np.ndarray, bias: Any, peepholes: Any
    ) -> None:
        self._attributes, self._activations = attributes, activations
        self._recurrence, self._bias, self._peepholes = recurrence.T, bias, np.split(peepholes, 3)

    def _activate(self, which: int, x: np.ndarray) -> np.ndarray:
        limit = self._attributes.get("clip", math.inf)
        return self._activations[which](np.clip(x, -limit, limit))

    def rnn(self, x: np.ndarray, hidden: np.ndarray) -> list[np.ndarray]:
        return [self._activate(0, x + hidden @ self._recurrence + self._bias)]

    def gru(self, x: np.ndarray, hidden: np.ndarray) -> list[np.ndarray]:
        split, recurrent = 2 * hidden.shape[-1], hidden @ self._recurrence + self._bias
        update, reset = np.split(self._activate(0, (x + recurrent)[:, :split]), 2, 1)
        if self._attributes.get("linear_before_reset"):
            remembered = reset * recurrent[:, split:]
        else:
            remembered = (reset * hidden) @ self._recurrence[:, split:] + self._bias[split:]
        return [(1 - update) * self._activate(1, x[:, split:] + remembered) + update * hidden]

    def lstm(self, x: np.ndarray, hidden: np.ndarray, cell: np.ndarray) -> list[np.ndarray]:
        enter, leave, forget, candidate = np.split(x + hidden @ self._recurrence + self._bias, 4, 1)
        enter = self._activate(0, enter + self._peepholes[0] * cell)
        forget = self._activate(0, forget + self._peepholes[2] * cell)
        cell = (1 - enter if self._attributes.get("input_forget") else forget) * cell
        cell = cell + enter * self._activate(1, candidate)
        return [self._activate(0, leave + self._peepholes[1] * cell) * self._activations[2](cell), cell]


def _recurrent(
    step: Callable[..., list[np.ndarray]], defaults: list[str], attributes: Attributes, _: int, *operands: Any
) -> list[np.ndarray]:
    padded: list[Any] = [*operands, *[None] * 8]
    x, weights, recurrence, biases, lengths, *initial, peepholes = padded[:8]
    is_batch_first, directions, width = attributes.get("layout"), len(weights), recurrence.shape[-1]
    if is_batch_first:
        x, *initial = (array if array is None else array.swapaxes(0, 1) for array in (x, *initial))
    frames, batch = x.shape[:2]
    lengths = np.full(batch, frames) if lengths is None else lengths
    biases = np.zeros((directions, 2 * weights.shape[1]), x.dtype) if biases is None else biases
    peepholes = np.zeros((directions, 3 * width), x.dtype) if peepholes is None else peepholes
    initial = [np.zeros((directions, batch, width), x.dtype) if array is None else array for array in initial]
    activations = list(_activations(attributes, defaults * directions))
    y, finals = np.zeros((frames, directions, batch, width), x.dtype), []
    for direction in range(directions):
        input_bias, bias = np.split(biases[direction], 2)
        own = activations[direction * len(defaults) :]
        cell = _Cell(attributes, own, recurrence[direction], bias, peepholes[direction])
        projected = x @ weights[direction].T + input_bias
        states = [array[direction] for array in initial[: 2 if step is _Cell.lstm else 1]]
        is_backward = direction == 1 or attributes.get("direction") == "reverse"
        for frame in reversed(range(frames)) if is_backward else range(frames):
            is_inside = (frame < lengths)[:, None]
            states = [np.where(is_inside, new, old) for new, old in zip(step(cell, projected[frame], *states), states)]
            y[frame, direction] = np.where(is_inside, states[0], 0)
        finals.append(states)
    last = [np.stack(states, 1 if is_batch_first else 0) for states in zip(*finals)]
    return [y.transpose(2, 0, 1, 3) if is_batch_first else y, *last]


def _log_softmax(attributes: Attributes, opset: int, x: np.ndarray) -> list[np.ndarray]:
    axis = attributes.get("axis", -1 if opset >= 13 else 1) % x.ndim
    axes = axis if opset >= 13 else tuple(range(axis, x.ndim))
    shifted = x - x.max(axes, keepdims=True, initial=-np.inf)
    return [shifted - np.log(np.exp(shifted).sum(axes, keepdims=True))]


def _layer_normalization(
    attributes: Attributes, _: int, x: np.ndarray, scale: np.ndarray, bias: Any = None
) -> list[np.ndarray]:
    axes = tuple(range(attributes.get("axis", -1) % x.ndim, x.ndim))
    mean = x.mean(axes, keepdims=True)
    factor = (x.var(axes, keepdims=True) + attributes.get("epsilon", 1e-5)) ** -0.5
    return [(x - mean) * factor * scale + (0 if bias is None else bias), mean, factor]


def _batch_normalization(attributes: Attributes, _: int, x: np.ndarray, *parameters: np.ndarray) -> list[np.ndarray]:
    if attributes.get("training_mode"):
        raise NotImplementedError("BatchNormalization in training mode")
    scale, bias, mean, variance = (
        array.reshape(array.shape + (1,) * (x.ndim - 1 - array.ndim)) for array in parameters
    )
    return [(x - mean) / np.sqrt(variance + attributes.get("epsilon", 1e-5)) * scale + bias]


def _gelu(attributes: Attributes, _: int, x: np.ndarray) -> list[np.ndarray]:
    if attributes.get("approximate") == "tanh":
        return [x * _sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3))]
    return [(x * _erfc(-x * math.sqrt(0.5)) / 2).astype(x.dtype)]


def _stft(
    attributes: Attributes, _: int, x: np.ndarray, hop: np.ndarray, window: Any = None, size: Any = None
) -> list[np.ndarray]:
    size = len(window) if size is None else size.item()
    signal = x if x.ndim == 2 else x @ np.array([1, 1j])[: x.shape[2]]
    frames = np.lib.stride_tricks.sliding_window_view(signal, size, 1)[:, :: hop.item()]
    bins = np.fft.fft(frames if window is None else frames * window)
    bins = bins[..., : size // 2 + 1] if attributes.get("onesided", 1) else bins
    return [np.stack([bins.real, bins.imag], -1).astype(x.dtype)]


# From a position in the result, the scale, and the sizes of the input and the result, to a position in the input.
_COORDINATES: dict[str, Callable[[np.ndarray, float, int, int], np.ndarray]] = {
    "asymmetric": lambda at, scale, *_: at / scale,
    "half_pixel": lambda at, scale, *_: (at + 0.5) / scale - 0.5,
    "pytorch_half_pixel": lambda at, scale, _, new: ((at + 0.5) / scale - 0.5) * (new > 1),
    "align_corners": lambda at, _, old, new: at * (old - 1) / max(new - 1, 1),
}


def _tap_weights(attributes: Attributes, distance: np.ndarray) -> np.ndarray:
    if attributes["mode"] == "linear":
        return np.maximum(1 - distance, 0)
    a = attributes.get("cubic_coeff_a", -0.75)
    return np.where(
        distance <= 1, np.polyval([a + 2, -a - 3, 0, 1], distance), a * np.polyval([1, -5, 8, -4], distance)
    )


def _resize(
    attributes: Attributes, opset: int, x: np.ndarray, _: Any = None, scales: Any = None, sizes: Any = None
) -> list[np.ndarray] | None:
    """Interpolation, where float32 positions would be off by 1e-4 of a frame after a few thousand frames."""
    locate = _COORDINATES.get(attributes.get("coordinate_transformation_mode", "half_pixel"))
    is_plain = not any(map(attributes.get, ("antialias", "exclude_outside")))
    is_plain &= attributes.get("keep_aspect_ratio_policy", "stretch") == "stretch"
    if opset < 11 or x.dtype.kind != "f" or attributes.get("mode", "nearest") == "nearest" or not (locate and is_plain):
        return None
    for number, axis in enumerate(attributes.get("axes", range(x.ndim))):
        old = x.shape[axis]
        new = int(np.float32(old) * np.float32(scales[number])) if sizes is None else int(sizes[number])
        scale = float(scales[number]) if sizes is None else new / old
        if scale != 1:
            positions = locate(np.arange(new), scale, old, new)[:, None]
            taps = np.floor(positions).astype(int) + ([0, 1] if attributes["mode"] == "linear" else [-1, 0, 1, 2])
            terms = np.moveaxis(x, axis, -1)[..., taps.clip(0, old - 1)] * _tap_weights(
                attributes, abs(taps - positions)
            )
            x = np.moveaxis(terms.sum(-1).astype(x.dtype), -1, axis)
    return [x]


OPERATORS: dict[str, Callable[..., list[np.ndarray] | None]] = {
    "BatchNormalization": _batch_normalization,
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
    "Erf": lambda _, __, x: [_erf(x).astype(x.dtype)],
    "GRU": functools.partial(_recurrent, _Cell.gru, ["Sigmoid", "Tanh"]),
    "Gelu": _gelu,
    "LSTM": functools.partial(_recurrent, _Cell.lstm, ["Sigmoid", "Tanh", "Tanh"]),
    "LayerNormalization": _layer_normalization,
    "LogSoftmax": _log_softmax,
    "RNN": functools.partial(_recurrent, _Cell.rnn, ["Tanh"]),
    "Resize": _resize,
    "STFT": _stft,
    "Softmax": lambda *arguments: [np.exp(_log_softmax(*arguments)[0])],
    "Softplus": lambda _, __, x: [np.logaddexp(x, 0)],
}
