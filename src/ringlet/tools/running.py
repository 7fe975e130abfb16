"""Takes one recording through a model, block by block."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from fractions import Fraction
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from ringlet.errors import RingletError
from ringlet.formats import Output, Plot, ReadOptions
from ringlet.formats.descriptions import Notify, Piece
from ringlet.pretrained import PitchTrack
from ringlet.tools.model import Advance, OpenModel
from ringlet.tools.sources import Sources, open_sources, read_whole


class Engine(Protocol):
    """As much of a program as a run needs."""

    def run(self, inputs: Mapping[str, Any]) -> dict[str, np.ndarray]: ...

    def stream(self, initial_states: Mapping[str, Any]) -> AbstractContextManager[Any]: ...


class Run:
    def __init__(
        self, model: OpenModel, sources: Sources, options: ReadOptions, notify: Notify, engine: Engine | None = None
    ) -> None:
        """`engine` computes in place of the model's own program."""
        self._model, self._sources, self._engine = model, sources, engine or model.program
        self._recordings, self._rate = open_sources(model, sources, options, notify)
        self.outputs = model.outputs(self._rate)
        self.plot: Plot | None = None
        self._track = PitchTrack() if model.tracks_pitch else None

    def draw_to(self, path: Path, title: str) -> None:
        """Call it before `pieces`, and save `plot` after."""
        timed = self.outputs if self._model.streams else dict.fromkeys(self.outputs, Output())
        self.plot = Plot(path, timed, title)

    def pieces(self, advance: Advance, as_shown: bool) -> Iterator[Piece]:
        """Runs the model as the results are drawn. What is shown to people leaves out values that mean nothing."""
        for piece in self._streamed(advance) if self._model.streams else self._called():
            shown = self._track.add(piece) if self._track else piece
            if self.plot:
                self.plot.add_results(shown)
            yield shown if as_shown else piece

    def _called(self) -> Iterator[Piece]:
        arrays = read_whole(self._model, self._recordings)
        for name, array in arrays.items():
            if self.plot and (rate := self._recordings[name].rate):
                self.plot.add_input(self._model.inputs[name], array, rate)
        yield self._engine.run(arrays)

    def _streamed(self, advance: Advance) -> Iterator[Piece]:
        model = self._model
        still = read_whole(model, {name: each for name, each in self._recordings.items() if name not in model.hops})
        states = {name: still.pop(name) for name in model.states if name in still}
        first, done = next(iter(model.hops)), 0
        with self._engine.stream(states) as stream:
            for name, block, frames in self._blocks_in_step():
                if self.plot:
                    self.plot.add_input(
                        model.inputs[name], block, self._rate and self._rate * model.hops[name] / model.hop
                    )
                if self._track:
                    self._track.add_audio(block)
                yield stream.push({name: block, **still})
                still, done = {}, done + frames * (name == first)
                advance(done, self._recordings[first].frames)
            yield stream.flush()

    def _blocks_in_step(self) -> Iterator[tuple[str, np.ndarray, int]]:
        """Always reads the input that is furthest behind, so that none runs more than a block ahead."""
        hops = self._model.hops
        steps, unfinished = dict.fromkeys(hops, Fraction(0)), list(hops)
        while unfinished:
            name = min(unfinished, key=steps.__getitem__)
            if (block := next(self._recordings[name].blocks, None)) is None:
                unfinished.remove(name)
            else:
                frames = block.shape[self._model.inputs[name].time_axis or 0]
                steps[name] += Fraction(frames, hops[name])
            self._check_lengths(steps, [each for each in hops if each not in unfinished])
            if block is not None:
                yield name, block, frames

    def _check_lengths(self, steps: Mapping[str, Fraction], finished: list[str]) -> None:
        longest = max(steps, key=steps.__getitem__)
        for name in finished:
            if steps[name] < steps[longest]:
                hops = self._model.hops
                raise RingletError(
                    f"{self._sources[name]} ends after {steps[name] * hops[name]} frames while "
                    f"{self._sources[longest]} goes on; give {hops[name]} frame(s) of {name!r} for every "
                    f"{hops[longest]} of {longest!r}"
                )
