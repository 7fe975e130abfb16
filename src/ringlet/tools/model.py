"""A model that a command has opened, and how it is to be run."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from ringlet.api.job import Job
from ringlet.api.model import Model
from ringlet.api.program import Program
from ringlet.errors import RingletError
from ringlet.formats.descriptions import Input, Output
from ringlet.model.code import NATIVE_REMEDY
from ringlet.pretrained.named import Display, NamedModel
from ringlet.runtime.binary import Binary, Signature
from ringlet.runtime.report import EntryReport
from ringlet.runtime.types import Role

PathOrModel = Path | Model
Advance = Callable[[int, int | None], None]  # is told how much is done, and of how much if that is known


@dataclass(frozen=True)
class OpenModel:
    label: str
    path: Path
    source: PathOrModel
    program: Program
    options: Mapping[str, Any]  # for `ringlet.compile`
    streams: bool
    rate: int | None  # frames per second of the first streamed input
    pretrained: NamedModel | None
    from_files: Mapping[str, Input] = field(default_factory=dict)  # inputs whose form only their files say

    @property
    def job(self) -> Job | None:
        """None for a program file."""
        return self.program.implementation.job

    @property
    def calls_python(self) -> bool:
        return self.program.implementation.python_operation is not None

    def require_native(self, purpose: str) -> None:
        if operation := self.program.implementation.python_operation:
            raise RingletError(
                f"operation {operation!r} calls Python, so {self.label} can run but cannot {purpose}; {NATIVE_REMEDY}"
            )

    @cached_property
    def code(self) -> tuple[Binary, Signature]:
        """The stream, or one call with the shapes of `call_shapes`."""
        if self.streams:
            return self.program.implementation.streaming()
        return self.program.implementation.plain(self.call_shapes() if self.job else {})

    @property
    def signature(self) -> Signature:
        return self.code[1]

    @property
    def report(self) -> EntryReport:
        binary, signature = self.code
        return binary.report_of(signature)

    @property
    def mode(self) -> str:
        return self.report["mode"] if self.streams else "plain"

    @cached_property
    def hops(self) -> dict[str, int]:
        """Frames per step of each streamed input."""
        streamed = self.signature.by_name(Role.INPUT) if self.streams else {}
        return {name: argument.shape[argument.streamed_axis] for name, argument in streamed.items()}

    @cached_property
    def time_axes(self) -> dict[str, int]:
        """Of the streamed inputs."""
        streamed = self.signature.by_name(Role.INPUT) if self.streams else {}
        return {name: argument.streamed_axis for name, argument in streamed.items()}

    @property
    def hop(self) -> int:
        return next(iter(self.hops.values()))

    @cached_property
    def states(self) -> list[str]:
        """Those that a stream can be started from."""
        return list(self.signature.by_name(Role.STATE)) if self.streams else []

    @cached_property
    def inputs(self) -> dict[str, Input]:
        """Signals, controls and states."""
        if self.streams or not (job := self.job):
            arguments = self.signature.by_name(Role.INPUT, Role.CONTROL, Role.STATE)
            return {
                name: Input(name, argument.dtype, _with_open_sizes(argument.allowed_shape), argument.time_axis)
                for name, argument in arguments.items()
            }
        return {
            name: self.from_files.get(name)
            or Input(name, job.source.declaration(name).dtype, _with_open_sizes(job.interface.ranked_shape(name)))
            for name in job.interface.inputs
        }

    def ranges(self, name: str) -> dict[int, range]:
        """The sizes that an input may have, along the axes for which it is compiled with a range."""
        if self.streams or not (job := self.job):
            argument = self.signature.by_name(Role.INPUT, Role.CONTROL, Role.STATE)[name]
            shape: Sequence[object] = argument.allowed_shape
        else:
            shape = job.interface.ranged_shape(name) or ()
        return {axis: sizes for axis, sizes in enumerate(shape) if isinstance(sizes, range)}

    def has_open_length(self, name: str) -> bool:
        """Whether an axis is open that is not the batch, and has no range."""
        shape, ranges = self.inputs[name].shape, self.ranges(name)
        first = 1 if len(shape) > 1 else 0
        return any(shape[axis] is None and axis not in ranges for axis in range(first, len(shape)))

    def call_shape(self, name: str) -> tuple[int | range, ...]:
        """The shape of an input when no data settles it. An open batch axis is 1."""
        target, ranges = self.inputs[name], self.ranges(name)
        if self.has_open_length(name):
            raise RingletError(f"{self.label}: {target} has an open size; fix it with --shape, or stream with --time")
        return tuple(ranges.get(axis, 1 if size is None else size) for axis, size in enumerate(target.shape))

    def call_shapes(self) -> dict[str, tuple[int | range, ...]]:
        return {name: self.call_shape(name) for name in self.inputs}

    @cached_property
    def output_names(self) -> list[str]:
        if not self.streams and (job := self.job):
            return job.interface.outputs
        names = list(self.signature.by_name(Role.OUTPUT))
        chosen = [] if self.job else self.options.get("outputs", [])
        if unknown := [name for name in chosen if name not in names]:
            raise RingletError(f"{self.label} has no output {unknown[0]!r}; choose from {', '.join(map(repr, names))}")
        return list(chosen) or names

    def new_display(self) -> Display | None:
        """A named model's own way to show the results of one recording."""
        display = self.pretrained.display if self.pretrained and self.streams else None
        return display() if display and display.suits(self.output_names) else None

    @property
    def given_time_axes(self) -> Mapping[str, int]:
        return self.options.get("time") or {}

    def outputs(self, rate: float | None) -> dict[str, Output]:
        """How the outputs arrive when the first input has this many frames per second."""
        if not self.streams:
            return dict.fromkeys(self.output_names, Output(rate=rate))
        arguments, described = self.signature.by_name(Role.OUTPUT), {}
        for name in self.output_names:
            argument = arguments[name]
            axis = argument.time_axis
            hop = self.hop if self.mode == "per-call" else None
            described[name] = (
                Output() if axis is None else Output(axis, rate and rate * argument.shape[axis] / self.hop, hop)
            )
        return described


def _with_open_sizes(shape: Sequence[object]) -> tuple[int | None, ...]:
    return tuple(size if isinstance(size, int) else None for size in shape)
