"""What the client and its workers tell each other."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ringlet.formats import Input
from ringlet.model.code import PythonCode

Need = tuple[str, ...]  # accelerators, of which a worker must have one


@dataclass(frozen=True)
class Ticket:
    """Goes with every task of a session."""

    session: str  # also the topic under which workers ask
    accelerators: tuple[str, ...]  # those that the program can use


@dataclass(frozen=True)
class Machine:
    target: str
    accelerators: tuple[str, ...]


@dataclass(frozen=True)
class InputForm:
    name: str
    dtype: str
    shape: tuple[int, ...]
    contents: bytes | None = None  # only of an input that decides a shape

    def value(self) -> np.ndarray:
        return np.frombuffer(self.contents or b"", self.dtype).reshape(self.shape)


@dataclass(frozen=True)
class Question:
    """A worker lacks what this method of a subprogram gives for these arguments, or with none the model's outline."""

    subprogram: int | None = None
    method: str = ""
    arguments: tuple[Any, ...] = ()


@dataclass(frozen=True)
class SentProgram:
    contents: bytes
    function: str


Executable = SentProgram | PythonCode


@dataclass(frozen=True)
class Stage:
    """One use of a subprogram. Its inputs and outputs map the subprogram's own names to the plan's variables."""

    subprogram: int
    label: str  # empty for a whole program
    inputs: Mapping[str, str]
    outputs: Mapping[str, str]
    may_be_ready: bool  # whether the code may be Python or a loaded file, which serve all shapes
    call: tuple[tuple[str, ...], tuple[str, ...]] | None = None  # Python's own inputs, and the variables it gives


@dataclass(frozen=True)
class ModelOutline:
    """All that a worker must know of a model to take recordings through it."""

    label: str
    rate: int | None
    pretrained: str | None
    inputs: dict[str, Input]
    outputs: list[str]
    stages: list[Stage] | None  # of one call; None for a stream
    constants: dict[str, np.ndarray]  # those that the stages read
