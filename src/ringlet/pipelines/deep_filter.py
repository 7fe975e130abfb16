"""DeepFilterNet3: a gain for each band of hearing, and for the lowest bins a short complex filter along time."""

from __future__ import annotations

import itertools
import math
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from ringlet import signal
from ringlet.api.codes import fragment
from ringlet.api.model import Model
from ringlet.operators.checks import require
from ringlet.pipelines.deep_filter_export import Export, read_export
from ringlet.pipelines.microphone import File, Microphone, chain, file_of
from ringlet.signal.block import table

# Each feature is normalised by a running mean, which starts from a ramp over the bands or the bins.
_FEATURES = """
fragment features(x: f32[T, F, 2], shares: f32[F, {bands}])
    -> (levels: f32[1, 1, T, {bands}], low: f32[1, 2, T, {bins}]) {{
    power[t, f] = x[t, f, 0] * x[t, f, 0] + x[t, f, 1] * x[t, f, 1] for t < T, f < F
    level[t, b] = 10 * log10(sum(f < F, power[t, f] * shares[f, b]) + 1e-10) for t < T, b < {bands}
    usual_level[t, b]: f32 = (1 - {decay}) * level[t, b]
        + {decay} * select(t > 0, usual_level[t - 1, b], -60 - 30 * f32(b) / ({bands} - 1)) for t < T, b < {bands}
    usual_size[t, f]: f32 = (1 - {decay}) * sqrt(power[t, f])
        + {decay} * select(t > 0, usual_size[t - 1, f], 1e-3 - 9e-4 * f32(f) / ({bins} - 1)) for t < T, f < {bins}
    levels[n, c, t, b] = (level[t, b] - usual_level[t, b]) / 40
    low[n, part, t, f] = x[t, f, part] / sqrt(max(usual_size[t, f], 1e-30))
}}"""

# The networks' results at frame t + ahead are for frame t.
_APPLY = """
fragment apply(x: f32[T, F, 2], gains: f32[1, 1, T, B], band: i32[F], taps: f32[1, T, {bins}, 2 * K])
    -> (y: f32[T - {ahead}, F, 2]) {{
    past[t, f, k, part] = select(t + k >= K - 1, x[t + k - (K - 1), f, part], 0) for t < T, f < {bins}, k < K, part < 2
    real[t, f] = sum(k < K, past[t, f, k, 0] * taps[0, t, f, 2 * k] - past[t, f, k, 1] * taps[0, t, f, 2 * k + 1])
        for t < T, f < {bins}
    imaginary[t, f] = sum(k < K, past[t, f, k, 1] * taps[0, t, f, 2 * k] + past[t, f, k, 0] * taps[0, t, f, 2 * k + 1])
        for t < T, f < {bins}
    y[t, f, part] = select(f < {bins},
        select(part == 0, real[t + {ahead}, f], imaginary[t + {ahead}, f]),
        x[t, f, part] * gains[0, 0, t + {ahead}, band[f]])
}}"""


def deepfilternet3(file: File, *, rate: int | None = None, channels: int = 1, dtype: DTypeLike = "float32") -> Model:
    """Gives "clean", which lines up with "audio". The file is its makers' ONNX archive, or a folder of its contents."""
    export = read_export(Path(file_of(file)))
    size, hop, lead = export.size, export.hop, export.size - export.hop
    window = np.sin(np.pi / 2 * np.sin(np.pi * (np.arange(size) + 0.5) / size) ** 2)  # Vorbis's
    widths = _band_widths(export)
    band = np.repeat(np.arange(export.bands, dtype=np.int32), widths)
    numbers = {"bands": export.bands, "bins": export.filtered_bins, "ahead": export.lookahead, "decay": _decay(export)}

    microphone = Microphone(export.rate, rate, channels, dtype)
    model = microphone.model(["clean"])
    framing = signal.frame(
        size, hop, (window * 2 * hop / size**2).tolist(), lead=lead, tail=size - 1 + export.lookahead * hop
    )
    chain(model, "samples", [framing, signal.fft(size)], "spectrum")
    model.add(table((np.eye(export.bands)[band] / widths).astype(np.float32)), [], ["shares"])
    model.add(table(band), [], ["band"])
    model.add(fragment(_FEATURES.format(**numbers)), ["spectrum", "shares"], ["feat_erb", "feat_spec"])
    for name, network, inputs, outputs in (
        ("encoder", export.encoder, ["feat_erb", "feat_spec"], ["e0", "e1", "e2", "e3", "emb", "c0", "lsnr"]),
        ("gain decoder", export.gain_decoder, ["emb", "e3", "e2", "e1", "e0"], ["m"]),
        ("filter decoder", export.filter_decoder, ["emb", "c0"], ["coefs"]),
    ):
        model.add(network, dict(zip(inputs, inputs)), dict(zip(outputs, outputs)), name=name)
    model.add(fragment(_APPLY.format(**numbers)), ["spectrum", "m", "band", "coefs"], ["enhanced"])
    model.add(signal.ifft(size), ["enhanced"], ["frames"])
    model.add(signal.overlap_add(size, hop, (window * size).tolist(), lead=lead), ["frames", "samples"], ["denoised"])
    microphone.add_playback(model, "denoised", "clean")
    return model


def _band_widths(export: Export) -> np.ndarray:
    """In bins. The edges are even on the scale of equivalent rectangular bandwidths, but for a least width."""
    corner = 24.7 * 9.265  # hertz
    hertz = corner * np.expm1(np.linspace(0, np.log1p(export.rate / 2 / corner), export.bands + 1))
    edges = [0]
    for edge in np.floor(hertz[1:-1] * export.size / export.rate + 0.5):
        edges.append(max(int(edge), edges[-1] + export.narrowest_band))
    widths = np.diff([*edges, export.size // 2 + 1])
    require(widths.min() > 0, f"{export.bands} bands do not fit in a frame of {export.size}; check config.ini")
    return widths


def _decay(export: Export) -> float:
    """As in training: rounded to three places, or to as many as keep it below 1."""
    exact = math.exp(-export.hop / export.rate / export.memory_seconds)
    return next(round(exact, places) for places in itertools.count(3) if round(exact, places) < 1)
