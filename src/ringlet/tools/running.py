"""Takes one recording through a model, block by block."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from ringlet.errors import RingletError
from ringlet.formats import Output, Plot, ReadOptions
from ringlet.formats.descriptions import Notify, Piece
from ringlet.pretrained import PitchTrack
from ringlet.runtime.types import Role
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
        self.outputs = {name: self._labelled(name, output) for name, output in model.outputs(self._rate).items()}
        self.plot: Plot | None = None
        self._track = PitchTrack() if model.tracks_pitch else None

    def _labelled(self, name: str, output: Output) -> Output:
        """A table lends its times to every streamed output, and its names to one that has its channels and its rate."""
        if output.axis is None:
            return output
        _, argument = self._model.signature.with_role(Role.OUTPUT)[name]
        entries = argument.shape[output.axis]
        frame_shape = tuple(size for axis, size in enumerate(argument.shape) if axis != output.axis and size != 1)
        for source, hop in reversed(self._model.hops.items()):
            recording = self._recordings[source]
            if recording.timestamps:
                output = replace(output, timestamps=replace(recording.timestamps, stride=Fraction(hop, entries)))
            if entries == hop and frame_shape == (len(recording.channel_names),):
                output = replace(output, channel_names=recording.channel_names)
        return output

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
                self.plot.add_input(self._model.inputs[name], array, rate, self._recordings[name].channel_names)
        yield self._engine.run(arrays)

    def _streamed(self, advance: Advance) -> Iterator[Piece]:
        model = self._model
        still = read_whole(model, {name: each for name, each in self._recordings.items() if name not in model.hops})
        states = {name: still.pop(name) for name in model.states if name in still}
        first, done = next(iter(model.hops)), 0
        with self._engine.stream(states) as stream:
            for name, block, frames in self._blocks_in_step():
                if self.plot:
                    rate = self._rate and self._rate * model.hops[name] / model.hop
                    self.plot.add_input(model.inputs[name], block, rate, self._recordings[name].channel_names)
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
