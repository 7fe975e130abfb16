"""A summary of a signal of any length, in bounded memory, that loses no peak."""

from __future__ import annotations

import numpy as np

MAXIMUM_BUCKETS = 2048
MAXIMUM_CHANNELS = 512


class Envelope:
    """The least and greatest finite value per bucket of frames, and per group of channels if there are many."""

    def __init__(self, channels: int) -> None:
        self.channels = channels
        self.frames = 0
        self.bucket_frames = 1
        self._groups = np.arange(0, channels, -(-channels // MAXIMUM_CHANNELS))
        self._low = np.full((MAXIMUM_BUCKETS, len(self._groups)), np.nan)
        self._high = self._low.copy()

    def add(self, table: np.ndarray) -> None:
        """`table` is [frames, channels], and not empty."""
        while self.frames + len(table) > MAXIMUM_BUCKETS * self.bucket_frames:
            self._halve()
        values = np.where(np.isfinite(table), table, np.nan)
        buckets = (self.frames + np.arange(len(table))) // self.bucket_frames
        starts = np.flatnonzero(np.diff(buckets, prepend=-1))
        for extreme, bound in (np.fmin, self._low), (np.fmax, self._high):
            reduced = extreme.reduceat(extreme.reduceat(values, starts, axis=0), self._groups, axis=1)
            bound[buckets[starts]] = extreme(bound[buckets[starts]], reduced)
        self.frames += len(table)

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The least and the greatest values, each [buckets, groups]; NaN where a bucket has no finite value."""
        used = -(-self.frames // self.bucket_frames)
        return self._low[:used], self._high[:used]

    def _halve(self) -> None:
        for extreme, bound in (np.fmin, self._low), (np.fmax, self._high):
            bound[: MAXIMUM_BUCKETS // 2] = extreme(bound[0::2], bound[1::2])
            bound[MAXIMUM_BUCKETS // 2 :] = np.nan
        self.bucket_frames *= 2
