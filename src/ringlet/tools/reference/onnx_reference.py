"""An ONNX model as a reference."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ringlet.errors import RingletError
from ringlet.tools.reference import engines
from ringlet.tools.reference.calls import Convention, State, Supplied, drive, may_be_supplied
from ringlet.tools.reference.expectation import Arrays, Expectation, Trial
from ringlet.tools.reference.float64 import Float64Evaluator
from ringlet.tools.reference.onnx_file import OnnxModel, OpenShape


@dataclass(frozen=True)
class Question:
    """What is asked of the file, in its own names."""

    inputs: Mapping[str, np.dtype]  # signals and controls
    outputs: Sequence[str]
    constants: Mapping[str, Any] = field(default_factory=dict)
    shapes: Mapping[str, OpenShape] = field(default_factory=dict)  # in place of those that the file declares
    states: Mapping[str, str] = field(default_factory=dict)
    time: Mapping[str, int] = field(default_factory=dict)
    hops: Mapping[str, int] = field(default_factory=dict)
    windows: Mapping[str, int] = field(default_factory=dict)  # empty for one call


class OnnxReference:
    def __init__(self, file: OnnxModel, question: Question, engine: str) -> None:
        self.name, self._file = engines.ENGINES[engine], file
        self._constants = {name: self._constant(name, value) for name, value in question.constants.items()}
        states = {name: self._state(name, update, question) for name, update in question.states.items()}
        types = {name: array.dtype for name, array in self._constants.items()}
        types |= {name: state.dtype for name, state in states.items()}
        types |= question.inputs
        self._wanted = list(dict.fromkeys([*question.outputs, *question.states.values()]))
        self._needed = file.needs(types, self._wanted)
        supplied = {name: self._dtype(name) for name in self._needed if name not in types}
        for name in supplied:
            if not may_be_supplied(name) or not question.time:
                raise RingletError(f"{file.label} needs {name!r}, which the program lacks; give it with --constant")
        made = {name: Supplied(dtype, len(file.shape(name) or ())) for name, dtype in supplied.items()}
        self._convention = Convention(question.outputs, question.time, question.hops, question.windows, states, made)
        with engines.reporting(self.name, file.label):
            self._model = file.part(types | supplied, self._wanted)
            self._run = engines.load(engine, self._model)

    def expect(self, trial: Trial) -> Expectation:
        def in_float64(seed: int | None) -> Arrays:
            with engines.reporting("the float64 evaluation", self._file.label):
                return self._results(self._float64.runner(seed), trial)

        with engines.reporting(self.name, self._file.label):
            return Expectation(self._results(self._run, trial), functools.cache(in_float64))

    @functools.cached_property
    def _float64(self) -> Float64Evaluator:
        return Float64Evaluator(self._model)

    def _results(self, run: engines.Run, trial: Trial) -> Arrays:
        def call(feeds: Arrays) -> Arrays:
            feeds = feeds | self._constants
            values = run(self._wanted, {name: np.asarray(feeds[name], order="C") for name in self._needed})
            return dict(zip(self._wanted, map(np.asarray, values)))

        return drive(call, self._convention, trial)

    def _dtype(self, name: str) -> np.dtype:
        dtype = self._file.dtype(name)
        return np.dtype(np.float32) if dtype is None else dtype

    def _constant(self, name: str, value: Any) -> np.ndarray:
        array, declared = np.asarray(value).astype(self._dtype(name)), self._file.shape(name)
        return array.reshape([1] * len(declared)) if declared is not None and array.size == 1 else array

    def _state(self, name: str, update: str, question: Question) -> State:
        shape = question.shapes.get(name, self._file.shape(name))
        if shape is None:
            raise RingletError(f"{self._file.label} does not say the shape of {name!r}; give it with --shape")
        return State(update, self._dtype(name), tuple(shape))
