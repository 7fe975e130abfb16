"""An ONNX model that computes the same as a program, under names and states of its own."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ringlet.errors import RingletError
from ringlet.tools.reference.calls import may_be_supplied
from ringlet.tools.reference.expectation import Arrays, Expectation, Trial
from ringlet.tools.reference.onnx_file import OnnxModel
from ringlet.tools.reference.onnx_reference import OnnxReference, Question


def has_same_names(file: OnnxModel, question: Question) -> bool:
    """Whether the question can be put to the file as it is."""
    given = [*question.inputs, *question.states]
    wanted = [*question.outputs, *question.states.values()]
    if not all(name in file for name in (*given, *wanted)):
        return False
    given += question.constants
    unfed = [name for name in file.needs(given, wanted) if name not in given and not may_be_supplied(name)]
    return not unfed or not set(file.outputs).difference(wanted)  # with outputs to spare, those may be its states


class Twin:
    """Tensors are matched by name, and the rest by position. What the twin has left over are its states.

    A wrong match can only make the two differ. `matches` lists those that went by position.
    """

    def __init__(self, file: OnnxModel, question: Question, engine: str) -> None:
        free = [name for name in file.inputs if name not in question.constants]
        free = [name for name in free if name in question.inputs or not may_be_supplied(name)]
        self._inputs, states = _matched(file, "inputs", list(question.inputs), free)
        self._outputs, updates = _matched(file, "outputs", question.outputs, file.outputs)
        if len(states) > len(updates):
            raise RingletError(f"{file.label} needs {states[-1]!r}, which the program lacks; give it with --constant")
        fed_back = dict(zip(states, updates))
        self.matches = [f"{own}={its}" for own, its in (self._inputs | self._outputs).items() if own != its]
        self.matches += [f"{state} fed back from {update}" for state, update in fed_back.items()]
        self._question, self._types = question, {name: file.dtype(its) for name, its in self._inputs.items()}
        self._is_whole_sequence = bool(question.states) and not states and question.windows == question.hops
        own = Question(
            inputs={its: self._types[name] or question.inputs[name] for name, its in self._inputs.items()},
            outputs=list(self._outputs.values()),
            constants={name: value for name, value in question.constants.items() if name in file},
            states=fed_back,
            time=self._renamed(question.time),
            hops=self._renamed(question.hops),
            windows={} if self._is_whole_sequence else self._renamed(question.windows),
        )
        self._reference = OnnxReference(file, own, engine)
        self.name = f"{file.label} in {self._reference.name}"

    def _renamed(self, sizes: Mapping[str, int]) -> dict[str, int]:
        return {self._inputs[name]: size for name, size in sizes.items()}

    def expect(self, trial: Trial) -> Expectation:
        arrays = {
            its: trial.arrays[name].astype(self._types[name] or trial.arrays[name].dtype)
            for name, its in self._inputs.items()
        }
        if self._is_whole_sequence:
            for name, axis in self._question.time.items():
                signal, widths = arrays[self._inputs[name]], [(0, 0)] * trial.arrays[name].ndim
                widths[axis] = (0, -signal.shape[axis] % self._question.hops[name])  # as `flush` pads the last hop
                arrays[self._inputs[name]] = np.pad(signal, widths)

        def named(values: Arrays) -> Arrays:
            return {name: values[its] for name, its in self._outputs.items()}

        return self._reference.expect(replace(trial, arrays=arrays)).mapped(named)


def _matched(
    file: OnnxModel, role: str, names: Sequence[str], candidates: Sequence[str]
) -> tuple[dict[str, str], list[str]]:
    """The twin's name for each of the names, and the candidates that are left."""
    unnamed = [name for name in names if name not in candidates]
    left = [name for name in candidates if name not in names]
    if len(left) < len(unnamed):
        raise RingletError(
            f"{file.label} is no twin of this model: its {role} are {', '.join(map(repr, candidates))}, "
            f"and none is left for {unnamed[len(left)]!r}; give another model, or choose with --input and --output"
        )
    by_position = dict(zip(unnamed, left))
    return {name: by_position.get(name, name) for name in names}, left[len(unnamed) :]
