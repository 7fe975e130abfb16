import sys

import numpy as np
import pytest
from PIL import Image

from ringlet import RingletError
from ringlet.formats import Input, Output, Plot
from ringlet.formats.envelope import MAXIMUM_BUCKETS, Envelope


def test_envelope_keeps_every_peak_whatever_the_blocks():
    signal = np.random.default_rng(0).normal(size=(51200, 2))
    signal[7, 0] = np.nan
    envelope = Envelope(2)
    for block in np.split(signal, [1, 700, 2049, 30001]):
        envelope.add(block)
    low, high = envelope.bounds()
    buckets = signal.reshape(-1, envelope.bucket_frames, 2)
    assert len(low) <= MAXIMUM_BUCKETS
    np.testing.assert_array_equal(low, np.nanmin(buckets, 1))
    np.testing.assert_array_equal(high, np.nanmax(buckets, 1))


def test_a_result_is_drawn_on_the_time_scale_of_the_signal(tmp_path):
    plot = Plot(tmp_path / "a.png", {"$\\bad$": Output(0, 10, 1600), "wide": Output(1, 10)})
    plot.add_input(Input("x", "float32", [1, None], 1), np.zeros((1, 160000)), 16000)
    plot.add_results({"$\\bad$": np.ones((50, 1, 1)), "wide": np.zeros((600, 100))})
    plot.save()
    with Image.open(tmp_path / "a.png") as image:
        pixels = np.asarray(image.convert("RGB"))
    line = np.flatnonzero((pixels == (31, 119, 180)).all(-1).any(0))
    assert 0.38 < np.ptp(line) / pixels.shape[1] < 0.5


def test_missing_matplotlib(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    with pytest.raises(RingletError, match="needs matplotlib"):
        Plot(tmp_path / "a.png", {})
