"""Pairs a program with its reference."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

import ringlet
from ringlet.api.sources import format_of
from ringlet.compiler.onnx_source import OnnxSource
from ringlet.errors import RingletError
from ringlet.formats.descriptions import Notify
from ringlet.tools.model import OpenModel, PathOrModel
from ringlet.tools.reference.calls import Convention, State
from ringlet.tools.reference.engines import default_engine
from ringlet.tools.reference.expectation import Arrays, Reference
from ringlet.tools.reference.onnx_file import OnnxModel, OpenShape
from ringlet.tools.reference.onnx_reference import OnnxReference, Question
from ringlet.tools.reference.recorded import Recorded
from ringlet.tools.reference.twin import Twin, has_same_names
from ringlet.tools.unstreamed import Unstreamed


def is_onnx_file(source: PathOrModel) -> bool:
    return isinstance(source, Path) and source.suffix.lower() != ".npz" and format_of(source) is OnnxSource


@dataclass(frozen=True)
class Against:
    """A model or a file of results to compare with, and the options that are meant for it."""

    source: PathOrModel
    constants: Mapping[str, Any] = field(default_factory=dict)
    shapes: Mapping[str, OpenShape] = field(default_factory=dict)


@dataclass(frozen=True)
class Subject:
    model: OpenModel
    against: Against
    engine: str | None  # None leaves it to what is installed

    @property
    def is_loaded(self) -> bool:
        return self.model.job is None

    @property
    def settings(self) -> Mapping[str, Any]:
        return self.model.report["settings"] if self.model.streams else {}

    @cached_property
    def file(self) -> OnnxModel | None:
        source = self.against.source
        return OnnxModel.read(source) if isinstance(source, Path) and is_onnx_file(source) else None

    @cached_property
    def question(self) -> Question:
        model, settings = self.model, self.settings
        shapes = {**model.options.get("shapes", {}), **self.against.shapes}
        states = settings.get("states", {})
        for name in (name for name in states if name in model.inputs and name not in shapes):
            sizes, declared = model.inputs[name].shape, self.file and self.file.shape(name)
            if not declared:
                shapes[name] = sizes
            elif self.is_loaded:  # it does not keep `shapes`, but an open size that they did not fix has become 1
                shapes[name] = [None if own is None and size == 1 else size for size, own in zip(sizes, declared)]
        return Question(
            inputs={name: np.dtype(target.dtype) for name, target in model.inputs.items() if name not in model.states},
            outputs=model.output_names,
            constants={**model.options.get("constants", {}), **self.against.constants},
            shapes={name: tuple(map(_fixed_or_open, shape)) for name, shape in shapes.items()},
            states=states,
            time=settings.get("time", {}),
            hops=settings.get("hop", {}),
            windows=settings.get("window", {}),
        )

    def reference(self, given: Arrays, notify: Notify) -> Reference:
        model, source = self.model, self.against.source
        if self.file is not None:
            for name in self.against.constants.keys() - model.options.get("constants", {}).keys():
                if name not in self.file:
                    raise RingletError(f"{self.file.label} has no {name!r}; check the name given with --constant")
            if source == model.source or (self.is_loaded and has_same_names(self.file, self.question)):
                return OnnxReference(self.file, self.question, self.engine or default_engine())
            twin = Twin(self.file, self.question, self.engine or default_engine())
            if twin.matches:
                notify(f"matched with {self.file.label} by position: {', '.join(twin.matches)}")
            if twin.matches and len(model.output_names) > 1:
                notify("if the twin has its outputs in another order, name this model's in that order with --output")
            return twin
        if self.engine is not None:
            raise RingletError("only an ONNX model has a choice of runtime to compare with; leave out --reference")
        if isinstance(source, Path) and source.suffix.lower() == ".npz":
            return Recorded(source, model.inputs, model.states, model.output_names, given)
        if source != model.source and not self.is_loaded:
            raise RingletError("--against takes an ONNX model, or an .npz file of inputs and expected outputs")
        if not model.streams:
            raise RingletError(
                f"{model.label} has no independent reference: name an ONNX twin or an .npz file of results with "
                "--against. To compare its stream with its own `run`, give --time or --stream"
            )
        return self._unstreamed()

    def _unstreamed(self) -> Unstreamed:
        model, question, options = self.model, self.question, self.options()
        states = {
            name: State(update, np.dtype(model.inputs[name].dtype), tuple(model.inputs[name].shape))
            for name, update in question.states.items()
        }
        options |= {"weights": "float32", "states": None, "outputs": [*question.outputs, *question.states.values()]}
        convention = Convention(question.outputs, question.time, question.hops, question.windows, states)
        return Unstreamed(self.against.source, options, convention)

    def options(self) -> dict[str, Any]:
        """Those that compile the source to the same program, whichever outputs are then asked for."""
        model, question = self.model, self.question
        # The states of a computational model belong to its networks, and are not among its variables.
        inputs = [name for name in model.inputs if name in question.inputs or name in question.states]
        options = {**model.options, "inputs": inputs, "outputs": model.output_names}
        options |= {"weights": model.program.implementation.weights, "constants": question.constants}
        if self.is_loaded:
            options["shapes"] = {name: self._open_shape(name) for name in inputs} | dict(question.shapes)
        if model.streams:
            options |= {**self.settings, "window": question.windows or None, "mode": model.mode}
        return options

    def _open_shape(self, name: str) -> list[int | None]:
        target = self.model.inputs[name]
        window = self.question.windows.get(name)
        return [window if axis == target.time_axis else size for axis, size in enumerate(target.shape)]

    def recompiled(self, outputs: Sequence[str] | None = None, **changes: Any) -> Subject:
        """The same question, put to a program that is compiled afresh from the source."""
        source = self.against.source if self.is_loaded else self.model.source
        options: dict[str, Any] = self.options() | changes | ({"outputs": list(outputs)} if outputs else {})
        model = replace(self.model, source=source, program=ringlet.compile(source, **options), options=options)
        return replace(self, model=model)


def _fixed_or_open(size: int | range | None) -> int | None:
    return None if isinstance(size, range) or size == -1 else size
