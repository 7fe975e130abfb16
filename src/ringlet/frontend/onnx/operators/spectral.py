"""Fourier transforms and their windows."""

from __future__ import annotations

import numpy as np

from ringlet.frontend.onnx.node import Node, operator
from ringlet.kernels.builder import check_shape, constant
from ringlet.kernels.expression import FLOAT32, Tensor
from ringlet.kernels.length import fixed
from ringlet.operators import movement, spectra
from ringlet.operators.checks import normal_axis, require, require_positive, require_rank

_COSINE_WEIGHTS = {"HannWindow": (0.5, 0.5), "HammingWindow": (25 / 46, 21 / 46), "BlackmanWindow": (0.42, 0.5, 0.08)}


@operator("DFT")
def discrete_fourier(node: Node) -> Tensor:
    axis = node.number(2) if node.optional(2) else node.attribute("axis", -2 if node.opset >= 20 else 1)
    size = node.integer(1) if node.optional(1) else None
    inverse, onesided = node.attribute("inverse", 0), node.attribute("onesided", 0)
    return spectra.dft(node.builder, node[0], normal_axis(axis, node[0].rank), size, inverse=inverse, onesided=onesided)


@operator("STFT")
def short_time_fourier(node: Node) -> Tensor:
    signal, window = node[0], node.optional(2)
    if signal.rank == 2:
        signal = movement.unsqueeze(node.builder, signal, [2])
    require_rank(signal, 3)
    size = node.integer(3) if node.optional(3) else fixed(window.elements if window else signal.shape[1])
    onesided = node.attribute("onesided", 1)
    return spectra.transform_frames(node.builder, signal, size, node.integer(1), window, onesided=onesided)


@operator(*_COSINE_WEIGHTS)
def cosine_window(node: Node) -> Tensor:
    weights = _COSINE_WEIGHTS[node.kind]
    if node.kind == "HammingWindow" and node.opset >= 29:
        weights = node.attribute("alpha", 0.54), node.attribute("beta", 0.46)
    window = spectra.cosine_window(node.integer(0), weights, is_periodic=node.attribute("periodic", 1))
    return constant(window, node.element_type("output_datatype", FLOAT32))


@operator("MelWeightMatrix")
def mel_weights(node: Node) -> Tensor:
    """ONNX's own triangles, whose corners are rounded to whole bins."""
    bands, size, rate = (node.integer(place) for place in range(3))
    hertz = [node.number(3), node.number(4)]
    require_positive(rate, "sample rate")
    require(all(isinstance(edge, float) for edge in hertz), "its frequencies depend on the signal's length")
    check_shape([size // 2 + 1, bands])
    low, high = 2595 * np.log10(1 + np.array(hertz) / 700)
    mels = low + np.arange(bands + 2) * ((high - low) / (bands + 2))
    edges = (size + 1) * 700 * (10 ** (mels / 2595) - 1) // rate
    bins, left, centre, right = np.arange(size // 2 + 1)[:, None], edges[:-2], edges[1:-1], edges[2:]
    rising, falling = (bins - left) / np.maximum(centre - left, 1), (right - bins) / np.maximum(right - centre, 1)
    weights = np.where(bins == centre, 1, np.minimum(rising, falling).clip(0))
    return constant(weights, node.element_type("output_datatype", FLOAT32))
