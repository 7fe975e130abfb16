"""Fourier transforms and their windows."""

from __future__ import annotations

import numpy as np

from ringlet.frontend.onnx.node import Node, normal_axis, operator, require
from ringlet.frontend.onnx.reading import element_type
from ringlet.kernels import arrays, fourier
from ringlet.kernels.builder import check_shape, constant
from ringlet.kernels.expression import Expression, Tensor
from ringlet.kernels.index import Index
from ringlet.kernels.length import fixed

_COSINE_WEIGHTS = {"HannWindow": (0.5, 0.5), "HammingWindow": (25 / 46, 21 / 46), "BlackmanWindow": (0.42, 0.5, 0.08)}


@operator("DFT")
def discrete_fourier(node: Node) -> Tensor:
    builder, rank = node.builder, node[0].rank
    axis = normal_axis(node.setting("axis", 2, -2 if node.opset >= 20 else 1)[0], rank)
    require(axis != node[0].time_axis, "it transforms all of time at once; cut the signal into frames first")
    signal = arrays.move_axis(builder, node[0], axis, rank - 2)
    given, is_inverse, is_half = fixed(signal.shape[-2]), node.attribute("inverse", 0), node.attribute("onesided", 0)
    (size,) = node.setting("dft_length", 1, 2 * (given - 1) if is_inverse and is_half else given)
    if is_inverse and is_half:
        half = arrays.pad(builder, signal, [(0, size // 2 + 1 - given), (0, 0)], 0)
        return arrays.move_axis(builder, fourier.real_inverse(builder, half, size), rank - 2, axis)
    signal = arrays.pad(builder, signal, [(0, size - given), (0, 0)], 0)
    result = fourier.transform(builder, signal, size // 2 + 1 if is_half else size, is_inverse)
    if is_inverse:
        result = arrays.elementwise(builder, lambda x: x * (1 / size), result)
    return arrays.move_axis(builder, result, rank - 2, axis)


@operator("STFT")
def short_time_fourier(node: Node) -> Tensor:
    signal, hop, window = node[0], node.known(1).item(), node.optional(2)
    if signal.rank == 2:
        signal = arrays.reshape(node.builder, signal, (*signal.shape, 1))
    size = node.known(3).item() if node.optional(3) else fixed((window or signal).shape[0 if window else 1])
    require(not window or window.shape == (size,), f"its window does not have {size} samples")

    def element(batch: Index, frame: Index, sample: Index, part: Index) -> Expression:
        value = signal[batch, frame * hop + sample, part]
        return value * window[sample] if window else value

    frames = node.compute((signal.shape[0], (signal.shape[1] - size) // hop + 1, size, signal.shape[2]), element)
    return fourier.transform(node.builder, frames, size // 2 + 1 if node.attribute("onesided", 1) else size)


@operator(*_COSINE_WEIGHTS)
def cosine_window(node: Node) -> Tensor:
    size = node.known(0).item()
    check_shape([size])
    angles = 2 * np.pi * np.arange(size) / max(size - 1 + node.attribute("periodic", 1), 1)
    weights = _COSINE_WEIGHTS[node.kind]
    if node.kind == "HammingWindow" and node.opset >= 29:
        weights = node.attribute("alpha", 0.54), node.attribute("beta", 0.46)
    window = sum((-1) ** order * weight * np.cos(order * angles) for order, weight in enumerate(weights))
    return constant(window, element_type(node.attribute("output_datatype", 1)))


@operator("MelWeightMatrix")
def mel_weights(node: Node) -> Tensor:
    bands, size, rate, *hertz = (node.known(place).item() for place in range(5))
    check_shape([size // 2 + 1, bands])
    low, high = 2595 * np.log10(1 + np.array(hertz) / 700)
    mels = low + np.arange(bands + 2) * ((high - low) / (bands + 2))
    edges = (size + 1) * 700 * (10 ** (mels / 2595) - 1) // rate
    bins, left, centre, right = np.arange(size // 2 + 1)[:, None], edges[:-2], edges[1:-1], edges[2:]
    rising, falling = (bins - left) / np.maximum(centre - left, 1), (right - bins) / np.maximum(right - centre, 1)
    weights = np.where(bins == centre, 1, np.minimum(rising, falling).clip(0))
    return constant(weights, element_type(node.attribute("output_datatype", 1)))
