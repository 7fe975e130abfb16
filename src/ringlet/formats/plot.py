"""Draws results under the signal that they came from."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ringlet import files
from ringlet.errors import RingletError
from ringlet.formats.descriptions import Input, Output, Piece
from ringlet.formats.envelope import Envelope
from ringlet.formats.pieces import PieceChecker
from ringlet.formats.samples import sample_table

_MOST_LINES = 8
_MOST_NAMED_ROWS = 16  # of an image
_MOST_PANELS = 32


@dataclass
class _Track:
    envelope: Envelope
    rate: float | None
    channel_names: tuple[str, ...]


class Plot:
    """Make it before the run, so that a wrong path or a missing matplotlib is reported at once."""

    def __init__(self, path: str | Path, outputs: Mapping[str, Output], title: str = "") -> None:
        self._path, self._outputs, self._title = Path(path), outputs, title
        if self._path.suffix.lower() != ".png":
            raise RingletError(f"cannot draw to {path}: plots are PNG files; end the name with .png")
        if len(outputs) > _MOST_PANELS:
            raise RingletError(f"cannot draw {len(outputs)} outputs to {path}; choose {_MOST_PANELS} with --output")
        try:
            from matplotlib.figure import Figure
        except ImportError:
            raise RingletError(f"drawing {path} needs matplotlib; install it, or Ringlet's `plot` extra") from None
        self._figure_type = Figure
        self._checker = PieceChecker(outputs)
        self._signals: dict[str, _Track] = {}
        self._results: dict[str, _Track] = {}
        stamps = next((output.timestamps for output in outputs.values() if output.timestamps), None)
        self._time_label = f"seconds after {stamps.name} {next(iter(stamps))[:40]}" if stamps else "seconds"

    def add_input(
        self, target: Input, block: np.ndarray, rate: float | None, channel_names: tuple[str, ...] = ()
    ) -> None:
        """`block` is as a Recording yields it."""
        if block.size:
            table = sample_table(block, Output(target.time_axis))
            _extend(self._signals, target.name, table, rate, channel_names)

    def add_results(self, piece: Piece) -> None:
        for name, array in self._checker.arrays(piece):
            if not array.size:
                continue
            output = self._outputs[name]
            table, rate = sample_table(array, output), output.rate
            if output.axis is not None and output.hop is not None:
                steps = array.shape[output.axis]
                if len(table) == steps * output.hop:  # samples, laid end to end
                    rate = rate and rate * output.hop
                else:
                    table = sample_table(array, Output(output.axis))
            _extend(self._results, name, table, rate, output.channel_names)

    def save(self) -> None:
        tracks = [*self._signals.items(), *self._results.items()]
        if not tracks:
            raise RingletError(f"there is nothing to draw to {self._path}; give a longer input")
        figure = self._figure_type(figsize=(12, 0.6 + 1.9 * len(tracks)), dpi=100, layout="constrained")
        figure.suptitle(self._title, parse_math=False)
        panels = figure.subplots(len(tracks), squeeze=False)[:, 0]
        seconds = max((track.envelope.frames / track.rate for _, track in tracks if track.rate), default=0.0)
        for index, (panel, (name, track)) in enumerate(zip(panels, tracks)):
            _draw(panel, track, "0.4" if index < len(self._signals) else "C0")
            panel.set_title(name, loc="left", fontsize=10, parse_math=False)
            panel.set_xlim(0, seconds if track.rate else track.envelope.frames)
            if index == len(tracks) - 1 or not all(track.rate for _, track in tracks):
                panel.set_xlabel(self._time_label if track.rate else "index", parse_math=False)
        with files.replacing(self._path) as temporary, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            figure.savefig(temporary, format="png")


def _extend(
    tracks: dict[str, _Track], name: str, table: np.ndarray, rate: float | None, channel_names: tuple[str, ...]
) -> None:
    if name not in tracks:
        channels = table.shape[1]
        tracks[name] = _Track(Envelope(channels), rate, channel_names if len(channel_names) == channels else ())
    tracks[name].envelope.add(table)


def _draw(panel: Any, track: _Track, colour: str) -> None:
    envelope = track.envelope
    low, high = envelope.bounds()
    bucket = envelope.bucket_frames / (track.rate or 1)
    if envelope.channels > _MOST_LINES:
        extent = (0, len(high) * bucket, -0.5, envelope.channels - 0.5)
        image = panel.imshow(high.T, aspect="auto", origin="lower", extent=extent)
        panel.figure.colorbar(image, ax=panel, pad=0.01)
        panel.set_ylabel("channel")
        if 0 < len(track.channel_names) <= _MOST_NAMED_ROWS:
            panel.set_yticks(range(envelope.channels), track.channel_names, fontsize=6, parse_math=False)
        return
    times = np.arange(len(low)) * bucket
    handles = []
    for channel in range(envelope.channels):
        style = {"color": colour if envelope.channels == 1 else f"C{channel}", "linewidth": 1}
        if envelope.bucket_frames == 1:
            handles += panel.plot(times, low[:, channel], marker="." if len(low) < 64 else None, **style)
        else:
            opacity = 1 if envelope.channels == 1 else 0.6
            handles.append(panel.fill_between(times, low[:, channel], high[:, channel], alpha=opacity, **style))
    if envelope.channels > 1 or track.channel_names:
        labels = [name[:40] for name in track.channel_names] or list(map(str, range(envelope.channels)))
        legend = panel.legend(handles, labels, loc="upper right", ncols=envelope.channels, fontsize=8)
        for text in legend.get_texts():
            text.set_parse_math(False)
    panel.grid(alpha=0.3)
