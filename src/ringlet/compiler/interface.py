"""The inputs and outputs that a model is compiled for, with their types and shapes."""

from __future__ import annotations

import difflib
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

from ringlet.errors import RingletError
from ringlet.frontend.onnx import lowering
from ringlet.frontend.onnx.reading import OnnxFile
from ringlet.kernels.builder import check_shape, constant
from ringlet.kernels.expression import Tensor
from ringlet.kernels.graph import Graph
from ringlet.kernels.length import Size
from ringlet.options import Options
from ringlet.runtime.tensors import as_array

OpenShape = tuple[int | str, ...]  # an open size is its name in the file, which may be empty


def shape_text(shape: OpenShape) -> str:
    return f"[{', '.join(str(size) or '?' for size in shape)}]"


class Interface:
    def __init__(self, file: OnnxFile, options: Options) -> None:
        self.file, self.options, states = file, options, options.states or {}
        for option, names in (("inputs", [*(options.inputs or ()), *states]), ("constants", options.constants)):
            self.check_names(option, names, file.names, file.inputs)
        self.check_names("outputs", [*(options.outputs or ()), *states.values()], file.names, file.outputs)
        self.outputs = list(dict.fromkeys([*(options.outputs or file.outputs), *states.values()]))
        offered = dict.fromkeys([*(file.inputs if options.inputs is None else options.inputs), *states])
        self.offered = [name for name in offered if name not in options.constants]
        for option, names in (("shapes", options.shapes), ("time", options.time or ())):
            self.check_names(option, names, self.offered, self.offered)
        self.inputs = self.inputs_for(self.outputs)

    def refusal(self, problem: str) -> RingletError:
        return RingletError(f"{self.file.label}: {problem}")

    def check_names(self, option: str, names: Iterable[str], known: Collection[str], usual: Sequence[str]) -> None:
        for name in (name for name in names if name not in known):
            near = difflib.get_close_matches(name, list(known)[:5000], 1)
            hint = f"did you mean {near[0]!r}?" if near else f"the usual choices are {', '.join(map(repr, usual[:20]))}"
            raise self.refusal(f"`{option}` names {name!r}, which is not among the model's; {hint}")

    def inputs_for(self, outputs: Sequence[str]) -> list[str]:
        """With other outputs than the file's own, the inputs that those do not need are left out."""
        operations = lowering.plan_nodes(self.file, [*self.offered, *self.options.constants], outputs).operations
        if self.options.outputs is None or self.options.inputs is not None:
            return self.offered
        read = {
            *outputs,
            *(name for operation in operations for name in operation.inputs),
            *(self.options.states or ()),
        }
        return [name for name in self.offered if name in read]

    def shape(self, name: str) -> OpenShape | None:
        """What the file declares, with what `shapes` says in its place."""
        declared, given = self.file.declaration(name).shape, self.options.shapes.get(name)
        if given is None:
            return declared
        if declared is not None and len(declared) != len(given):
            raise self.refusal(f"`shapes` gives {name!r} {len(given)} axes, and the model has {shape_text(declared)}")
        return tuple("" if size is None else size for size in given)

    def ranked_shape(self, name: str) -> OpenShape:
        if (shape := self.shape(name)) is None:
            raise self.refusal(f"the shape of {name!r} is unknown; give it in `shapes` (--shape)")
        return shape

    @property
    def fixed_shapes(self) -> dict[str, tuple[int, ...]] | None:
        shapes: dict[str, Any] = {name: self.shape(name) for name in self.inputs}
        return (
            shapes
            if all(each is not None and all(isinstance(size, int) for size in each) for each in shapes.values())
            else None
        )

    def required_shapes(self) -> dict[str, tuple[int, ...]]:
        if (shapes := self.fixed_shapes) is None:
            listed = ", ".join(f"{name!r} is {shape_text(self.ranked_shape(name))}" for name in self.inputs)
            raise self.refusal(
                f"a saved program needs fixed shapes, and {listed}; give `shapes` (--shape), or `time` to stream"
            )
        return shapes

    def check_given_shape(self, name: str, shape: tuple[int, ...]) -> None:
        declared = self.file.declaration(name).shape
        if declared is None:
            return
        allowed = zip(shape, declared, self.shape(name) or ())
        if len(shape) != len(declared) or not all(
            isinstance(own, str) or size in (own, set_) for size, own, set_ in allowed
        ):
            raise self.refusal(f"{name!r} must have the shape {shape_text(self.shape(name) or ())}, not {list(shape)}")

    def constant(self, name: str, value: Any) -> Tensor:
        declared = self.file.declaration(name)
        array = as_array(name, value, declared.dtype)
        if (
            declared.shape is not None
            and array.size == 1
            and all(size == 1 or isinstance(size, str) for size in declared.shape)
        ):
            array = array.reshape([1] * len(declared.shape))
        self.check_given_shape(name, array.shape)
        return constant(array, name=name)

    @cached_property
    def constants(self) -> dict[str, Tensor]:
        return {name: self.constant(name, value) for name, value in self.options.constants.items()}

    def tensor(self, name: str, shape: Sequence[Size]) -> Tensor:
        check_shape(shape)
        return Tensor(name, self.file.declaration(name).dtype, tuple(shape))

    def lower(self, given: Mapping[str, Tensor], outputs: Sequence[str]) -> Graph:
        return lowering.lower(self.file, {**given, **self.constants}, outputs)
