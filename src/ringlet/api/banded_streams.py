"""Finds a stream for a long call of a model with bounded attention, whose time and memory are then linear."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from ringlet.api.job import Job
from ringlet.errors import RefusalError, warn
from ringlet.runtime.binary import Binary

_SMALLEST_SQUARE = 512  # frames of attention; below that, one call costs little
_Layout = tuple[tuple[str, tuple[int | None, ...]], ...]  # the shape of each input, with None along time


@contextmanager
def _giving_up() -> Iterator[None]:
    """Nobody asked for a stream, so a model that has none must still run."""
    try:
        yield
    except RefusalError:
        pass
    except Exception as fault:
        warn(f"Ringlet failed while looking for bands in this model, so it runs as written: {fault!r}")


class _Candidate:
    """The model with some axes taken for time."""

    def __init__(self, job: Job, layout: _Layout) -> None:
        time = {name: shape.index(None) for name, shape in layout if None in shape}
        self._job = job.with_options(replace(job.options, shapes=dict(layout), time=time, mode="sequence", states={}))

    @functools.cached_property
    def shortest(self) -> int | None:
        with _giving_up():
            return self._job.shortest_banded_signal(_SMALLEST_SQUARE)
        return None

    @functools.cached_property
    def binary(self) -> Binary | None:
        with _giving_up():
            return self._job.stream_binary()
        return None


class BandedStreams:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._candidates: dict[_Layout, _Candidate] = {}

    def stream_for(self, arrays: Mapping[str, np.ndarray]) -> Binary | None:
        """Time is the longest axis that the model leaves open."""
        if self._job.options.execution.accelerators:
            return None
        open_sizes = {
            (name, axis): size
            for name, array in arrays.items()
            for axis, (size, declared) in enumerate(zip(array.shape, self._job.interface.shape(name) or ()))
            if isinstance(declared, str)
        }
        length = max(open_sizes.values(), default=0)
        layout = tuple(
            (
                name,
                tuple(
                    None if open_sizes.get((name, axis)) == length else size for axis, size in enumerate(array.shape)
                ),
            )
            for name, array in arrays.items()
        )
        if length < _SMALLEST_SQUARE or any(shape.count(None) > 1 for _, shape in layout):
            return None
        if layout not in self._candidates:
            self._candidates[layout] = _Candidate(self._job, layout)
        candidate = self._candidates[layout]
        return candidate.binary if candidate.shortest and length >= candidate.shortest else None
