"""Takes one recording through a model, block by block."""

from __future__ import annotations

import collections
import math
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from ringlet.errors import RingletError
from ringlet.formats import Output, Plot, ReadOptions, Recording, write_results
from ringlet.formats.descriptions import Notify, Piece
from ringlet.runtime.report import next_accepted_length
from ringlet.runtime.types import Role
from ringlet.tools.assignments import Assignment
from ringlet.tools.model import Advance, OpenModel
from ringlet.tools.sources import Sources, open_sources, read_whole
from ringlet.tools.summaries import summary_lines


class Engine(Protocol):
    """As much of a program as a run needs."""

    def run(self, inputs: Mapping[str, Any]) -> dict[str, np.ndarray]: ...

    def stream(self, initial_states: Mapping[str, Any]) -> AbstractContextManager[Any]: ...


_DRAWING = threading.Lock()  # matplotlib is not safe for threads


def take_through(
    model: OpenModel,
    assignment: Assignment,
    reading: ReadOptions,
    notify: Notify,
    say: Callable[[Iterator[str]], object],
    advance: Advance,
    engine: Engine | None = None,
) -> None:
    """Writes the results, or else hands the lines of a summary to `say`. `engine` stands in for the model's program."""
    run = _Run(model, assignment.sources, reading, notify, engine or model.program)
    if assignment.plot:
        run.plot = Plot(Path(assignment.plot), run.plotted_outputs, assignment.title)
    pieces = run.pieces(advance, as_shown=not assignment.result)
    if assignment.result:
        write_results(assignment.result, pieces, run.outputs, notify, assignment.sample_format)
    else:
        say(summary_lines(run.display, pieces, run.outputs, run.rate))
    if run.plot:
        collections.deque(pieces, maxlen=0)  # a closed pipe must not cut the plot short
        with _DRAWING:
            run.plot.save()


class _Run:
    def __init__(
        self, model: OpenModel, sources: Sources, options: ReadOptions, notify: Notify, engine: Engine
    ) -> None:
        self._model, self._sources, self._engine, self._notify = model, sources, engine, notify
        self._recordings, self.rate = open_sources(model, sources, options, notify)
        self.plot: Plot | None = None
        self.display = model.new_display()
        self._arrays = {} if model.streams else read_whole(model, self._recordings)
        # A plan that calls Python cannot stream, so only its results tell where time is.
        self._results = engine.run(self._arrays) if model.calls_python and not model.streams else {}
        self.outputs = self._outputs()

    def _outputs(self) -> dict[str, Output]:
        described = self._model.outputs(self.rate)
        if self._model.streams:
            return {name: self._labelled(name, output) for name, output in described.items()}
        if self._results:
            return {name: self._timed(self._results[name]) or output for name, output in described.items()}
        return described

    @property
    def plotted_outputs(self) -> dict[str, Output]:
        return {name: Output() if output.axis is None else output for name, output in self.outputs.items()}

    def _labelled(self, name: str, output: Output) -> Output:
        if output.axis is None:
            return output
        argument = self._model.signature.by_name(Role.OUTPUT)[name]
        for source, hop in reversed(self._model.hops.items()):
            output = _with_labels(output, argument.shape, self._recordings[source], hop)
        return output

    def _timed(self, result: np.ndarray) -> Output | None:
        """A result of one call has a time axis if one of its axes is as long as that of an input."""
        for name, array in self._arrays.items():
            if (source_axis := self._time_axis(name)) is None:
                continue
            frames, recording = array.shape[source_axis], self._recordings[name]
            axes = [axis for axis, size in enumerate(result.shape) if size == frames]
            if len(axes) > 1 and result.ndim == array.ndim and source_axis in axes:
                axes = [source_axis]
            if len(axes) == 1:
                return _with_labels(Output(axes[0], recording.rate), result.shape, recording, frames)
        return None

    def _time_axis(self, name: str) -> int | None:
        """Of an input to one call: the axis that `--time` names, or the one that holds a recording's frames."""
        shape, recording = self._arrays[name].shape, self._recordings[name]
        if name in self._model.given_time_axes:
            return self._model.given_time_axes[name] % len(shape)
        if recording.channel_names:
            frames = math.prod(shape) // len(recording.channel_names)
            return shape.index(frames) if frames in shape else None
        long_axes = [axis for axis, size in enumerate(shape) if size > 1]
        open_axes = [axis for axis in long_axes if self._model.inputs[name].shape[axis] is None]
        axes = open_axes or long_axes
        return axes[0] if len(axes) == 1 and (recording.rate or recording.timestamps) else None

    def pieces(self, advance: Advance, as_shown: bool) -> Iterator[Piece]:
        """Runs the model as the results are drawn. What is shown to people leaves out values that mean nothing."""
        for piece in self._streamed(advance) if self._model.streams else self._called():
            shown = self.display.add(piece) if self.display else piece
            if self.plot:
                self.plot.add_results(shown)
            yield shown if as_shown else piece

    def _called(self) -> Iterator[Piece]:
        for name, array in self._arrays.items():
            if self.plot and (rate := self._recordings[name].rate):
                self.plot.add_input(self._model.inputs[name], array, rate, self._recordings[name].channel_names)
        yield self._results or self._engine.run(self._arrays)

    def _streamed(self, advance: Advance) -> Iterator[Piece]:
        model = self._model
        still = read_whole(
            model, {name: recording for name, recording in self._recordings.items() if name not in model.hops}
        )
        states = {name: still.pop(name) for name in model.states if name in still}
        first, done = next(iter(model.hops)), 0
        with self._engine.stream(states) as stream:
            for name, block, frames in self._blocks_in_step():
                if self.plot:
                    rate = self.rate and self.rate * model.hops[name] / model.hop
                    self.plot.add_input(model.inputs[name], block, rate, self._recordings[name].channel_names)
                if self.display:
                    self.display.add_audio(block)
                yield stream.push({name: block, **still})
                still, done = {}, done + frames * (name == first)
                advance(done, self._recordings[first].frames)
            if padding := self._padding(done):
                yield stream.push(padding)
            yield stream.flush()

    def _padding(self, frames: int) -> dict[str, np.ndarray]:
        """Zeros up to the next length at which the signal may end."""
        model = self._model
        missing = next_accepted_length(model.report.get("lengths"), frames) - frames
        if not missing or not frames:
            return {}
        self._notify(f"added {missing} frame(s) of zeros, since the model's strides let no signal end at {frames}")
        return {
            name: np.zeros(argument.with_frames(missing * model.hops[name] // model.hop), argument.dtype)
            for name, argument in model.signature.by_name(Role.INPUT).items()
        }

    def _blocks_in_step(self) -> Iterator[tuple[str, np.ndarray, int]]:
        """Always reads the input that is furthest behind, so that none runs more than a block ahead."""
        hops = self._model.hops
        steps, unfinished = dict.fromkeys(hops, Fraction(0)), list(hops)
        while unfinished:
            name = min(unfinished, key=steps.__getitem__)
            if (block := next(self._recordings[name].blocks, None)) is None:
                unfinished.remove(name)
            else:
                frames = block.shape[self._model.time_axes[name]]
                steps[name] += Fraction(frames, hops[name])
            self._check_lengths(steps, [name for name in hops if name not in unfinished])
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


def _with_labels(output: Output, shape: Sequence[int], recording: Recording, frames: int) -> Output:
    """A table lends its times to any output, and its names to one that has its channels and its rate.

    `shape` is what the output gives for so many `frames` of the recording.
    """
    assert output.axis is not None
    entries = shape[output.axis]
    frame_shape = tuple(size for axis, size in enumerate(shape) if axis != output.axis and size != 1)
    if recording.timestamps and entries:
        output = replace(output, timestamps=replace(recording.timestamps, stride=Fraction(frames, entries)))
    if entries == frames and frame_shape == (len(recording.channel_names),):
        output = replace(output, channel_names=recording.channel_names)
    return output
