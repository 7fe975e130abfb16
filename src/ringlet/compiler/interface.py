"""The inputs and outputs that a model is compiled for, with their types and shapes."""

from __future__ import annotations

import difflib
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ringlet.compiler.source import Lowered, Source
from ringlet.compiler.stand_ins import settled_shape
from ringlet.errors import DecisiveInputsError, MisfitError, RingletError, blaming
from ringlet.kernels.builder import Builder, NeedsConstantError, check_shape, constant, input_count
from ringlet.kernels.expression import Tensor
from ringlet.kernels.graph import Graph
from ringlet.kernels.length import Size
from ringlet.limits import MAXIMUM_RANK
from ringlet.options import Options
from ringlet.plan.planner import Plan
from ringlet.runtime.tensors import as_array

OpenShape = tuple[int | str, ...]  # an open size is its name in the file, which may be empty
Shape = tuple[int | range, ...]


def shape_text(shape: Sequence[int | range | str]) -> str:
    sizes = (f"{size[0]}..{size[-1]}" if isinstance(size, range) else str(size) or "?" for size in shape)
    return f"[{', '.join(sizes)}]"


class Interface:
    def __init__(self, source: Source, options: Options) -> None:
        """`offered` are the inputs that a call may pass, and `inputs` those of them that it must."""
        self.source, self.options = source, options
        states = options.states or {}
        self.check_names("inputs", [*(options.inputs or ()), *states], source.names, source.inputs)
        self.check_names("constants", options.constants, source.names, source.inputs)
        self.check_names("outputs", [*(options.outputs or ()), *states.values()], source.names, source.outputs)
        self.outputs = list(dict.fromkeys([*(options.outputs or source.outputs), *states.values()]))
        offered = dict.fromkeys([*(source.inputs if options.inputs is None else options.inputs), *states])
        self.offered = [name for name in offered if name not in options.constants]
        self.check_names("shapes", options.shapes, [*self.offered, *source.inputs], self.offered)
        self.check_names("time", options.time or (), self.offered, self.offered)
        self.inputs = self.inputs_for(self.outputs)

    def refusal(self, problem: str) -> MisfitError:
        return MisfitError(f"{self.source.label}: {problem}")

    def check_names(self, option: str, names: Iterable[str], known: Collection[str], usual: Sequence[str]) -> None:
        for name in (name for name in names if name not in known):
            near = difflib.get_close_matches(name, list(known)[:5000], 1)
            hint = f"did you mean {near[0]!r}?" if near else f"the usual choices are {', '.join(map(repr, usual[:20]))}"
            raise self.refusal(f"`{option}` names {name!r}, which is not among the model's; {hint}")

    def plan(self, outputs: Sequence[str]) -> Plan:
        with blaming(self.source.label):
            return self.source.plan([*self.offered, *self.options.constants], outputs)

    @cached_property
    def notices(self) -> list[str]:
        return self.source.notices(self.plan(self.outputs))

    def inputs_for(self, outputs: Sequence[str]) -> list[str]:
        """With other outputs than the file's own, the inputs that those do not need are left out."""
        operations = self.plan(outputs).operations
        if self.options.outputs is None or self.options.inputs is not None:
            return self.offered
        read = {
            *outputs,
            *(name for operation in operations for name in operation.inputs),
            *(self.options.states or ()),
        }
        return [name for name in self.offered if name in read]

    def declared_shape(self, name: str) -> OpenShape | None:
        declaration = self.source.declaration(name)
        return None if declaration.is_hint else declaration.shape

    def shape(self, name: str) -> OpenShape | None:
        """What the file declares, with what `shapes` says in its place."""
        declaration, given = self.source.declaration(name), self.options.shapes.get(name)
        declared = self.declared_shape(name)
        if given is None and declared is None and (axis := (self.options.time or {}).get(name)) is not None:
            core = declaration.shape or ()
            least_rank = axis + 1 if axis >= 0 else -axis  # that has the time axis
            return ("",) * min(least_rank - len(core), MAXIMUM_RANK) + core
        if given is None:
            return declared
        if declared is not None and len(declared) != len(given):
            raise self.refusal(f"`shapes` gives {name!r} {len(given)} axes, and the model has {shape_text(declared)}")
        return tuple(size if isinstance(size, int) else "" for size in given)

    def size_name(self, name: str, axis: int) -> str:
        """Axes that share a name in the file share a size."""
        declared = self.declared_shape(name)
        own = declared[axis] if declared is not None and axis < len(declared) else ""
        return own if isinstance(own, str) and own not in ("", "?") else f"axis {axis} of {name!r}"

    def _ranges(self, shapes: Mapping[str, Sequence[int | range | None]]) -> dict[str, range]:
        """The sizes that all axes with one key allow."""
        ranges: dict[str, range] = {}
        for name, shape in shapes.items():
            for axis, size in enumerate(shape):
                if isinstance(size, range):
                    key = self.size_name(name, axis)
                    earlier = ranges.get(key, size)
                    ranges[key] = range(max(size.start, earlier.start), min(size.stop, earlier.stop))
                    if not ranges[key]:
                        raise self.refusal(f"`shapes` gives the size {key!r} ranges that have nothing in common")
        return ranges

    def ranged_shape(self, name: str) -> tuple[int | range | str, ...] | None:
        """As `shape`, with the range that `shapes` gives to an open size, for this input or for another."""
        if (shape := self.shape(name)) is None:
            return None
        ranges = self._ranges(self.options.shapes)
        return tuple(
            ranges.get(self.size_name(name, axis), size) if isinstance(size, str) else size
            for axis, size in enumerate(shape)
        )

    def with_given_ranges(self, name: str, shape: tuple[int, ...]) -> Shape:
        """The shape of an array, with a range in place of each size that `shapes` gives one."""
        ranged = self.ranged_shape(name) or ()
        if len(ranged) != len(shape):
            return shape
        return tuple(given if isinstance(given, range) else size for size, given in zip(shape, ranged))

    def declared_range(self, name: str, axis: int) -> range | None:
        """The sizes that the file allows along an axis that is open, if it sets a bound."""
        bounds, shape = self.source.declaration(name).bounds, self.ranged_shape(name)
        if bounds is None or shape is None or not isinstance(shape[axis], str):
            return None
        least, most = bounds[axis]
        return None if most is None or most < least else range(least, most + 1)

    def counted_shapes(self, shapes: Mapping[str, Shape]) -> dict[str, tuple[Size, ...]]:
        """With a count in place of each range."""
        counts = {key: input_count(key, sizes[0], sizes[-1]) for key, sizes in self._ranges(shapes).items()}
        return {
            name: tuple(
                counts[self.size_name(name, axis)] if isinstance(size, range) else size
                for axis, size in enumerate(shape)
            )
            for name, shape in shapes.items()
        }

    def ranked_shape(self, name: str) -> OpenShape:
        """As `shape`, or else the file's hint. It refuses if even the rank is unknown."""
        shape = self.shape(name)
        if shape is None:
            shape = self.source.declaration(name).shape
        if shape is None:
            raise self.refusal(f"the shape of {name!r} is unknown; give it in `shapes` (--shape)")
        return shape

    @property
    def fixed_shapes(self) -> dict[str, Shape] | None:
        """None unless every size is a number or has a range."""
        shapes: dict[str, Any] = {name: self.ranged_shape(name) for name in self.inputs}
        is_open = any(shape is None or any(isinstance(size, str) for size in shape) for shape in shapes.values())
        return None if is_open else shapes

    def required_shapes(self) -> dict[str, Shape]:
        """As `fixed_shapes`, with the ranges that the file declares."""
        shapes: dict[str, Any] = {name: self._bounded_shape(name) for name in self.inputs}
        if any(isinstance(size, str) for shape in shapes.values() for size in shape):
            listed = ", ".join(f"{name!r} is {shape_text(shape)}" for name, shape in shapes.items())
            raise self.refusal(
                f"a saved program needs a size or a range for each axis, and {listed}; "
                "give `shapes` (--shape) or `time` (--time)"
            )
        return shapes

    def _bounded_shape(self, name: str) -> tuple[int | range | str, ...]:
        if (shape := self.ranged_shape(name)) is None:
            self.ranked_shape(name)  # which has its own refusal for an unknown rank
            raise self.refusal(f"a saved program needs the shape of {name!r}; give it in `shapes` (--shape)")
        bounded = list(shape)
        for axis in range(len(shape)):
            if sizes := self.declared_range(name, axis):
                bounded[axis] = sizes if len(sizes) > 1 else sizes[0]
        return tuple(bounded)

    def check_given_shape(self, name: str, shape: tuple[int, ...]) -> None:
        """An axis that the file leaves open takes any size, unless `shapes` gives it a range."""
        given, declared = self.ranged_shape(name) or (), self.declared_shape(name)
        if declared is None and not any(isinstance(size, range) for size in given):
            return

        def fits(axis: int) -> bool:
            if isinstance(sizes := given[axis], range):
                return shape[axis] in sizes
            return declared is None or isinstance(declared[axis], str) or shape[axis] in (declared[axis], sizes)

        if len(shape) != len(given) or not all(map(fits, range(len(shape)))):
            raise self.refusal(f"{name!r} must have the shape {shape_text(given)}, not {list(shape)}")

    def constant(self, name: str, value: Any) -> Tensor:
        array, declared = as_array(name, value, self.source.declaration(name).dtype), self.declared_shape(name)
        if declared is not None and array.size == 1 and all(size == 1 or isinstance(size, str) for size in declared):
            array = array.reshape([1] * len(declared))
        self.check_given_shape(name, array.shape)
        return constant(array, name=name)

    @cached_property
    def constants(self) -> dict[str, Tensor]:
        return {name: self.constant(name, value) for name, value in self.options.constants.items()}

    def check_constants(self, inputs: Mapping[str, Any]) -> None:
        """A call may repeat the value of a constant, but not change it."""
        for name in self.constants.keys() & inputs.keys():
            given, compiled = self.constant(name, inputs[name]).value, self.constants[name].value
            assert given is not None and compiled is not None
            if not np.array_equal(given, compiled):
                raise RingletError(f"{name!r} was compiled in with another value; leave it out, or compile again")

    def converted(self, inputs: Mapping[str, Any]) -> dict[str, np.ndarray]:
        """The inputs that a call needs, in the model's types. Shapes that it does not take are refused."""
        arrays = {
            name: as_array(name, value, self.source.declaration(name).dtype)
            for name, value in inputs.items()
            if name in self.inputs
        }
        for name, array in arrays.items():
            self.check_given_shape(name, array.shape)
        return arrays

    def tensor(self, name: str, shape: Sequence[Size]) -> Tensor:
        check_shape(shape)
        return Tensor(name, self.source.declaration(name).dtype, tuple(shape))

    def lower(self, builder: Builder, given: Mapping[str, Tensor], outputs: Sequence[str]) -> Lowered:
        stand_ins = {name: self._stand_in(name, given) for name in self._only_measured(outputs) if name not in given}
        with blaming(self.source.label):
            return self.source.lower(builder, {**stand_ins, **given, **self.constants}, outputs)

    def _only_measured(self, outputs: Sequence[str]) -> list[str]:
        """The model's inputs that `inputs` leaves out, and whose shapes are needed all the same."""
        absent = [name for name in self.source.inputs if name not in (*self.offered, *self.options.constants)]
        if not absent:
            return []
        operations = self.plan(outputs).operations
        read = {name for operation in operations for name in operation.inputs}
        computed = {name for operation in operations for name in operation.outputs}
        return [name for name in absent if name in read and name not in computed]

    def _stand_in(self, name: str, given: Mapping[str, Tensor]) -> Tensor:
        shape = self.ranked_shape(name)
        sizes = settled_shape(self.source, name, shape, {**given, **self.constants})
        if sizes is None:
            raise self.refusal(
                f"only the shape of {name!r} is needed, and the inputs do not settle {shape_text(shape)}; "
                "give it in `shapes` (--shape)"
            )
        return self.tensor(name, sizes)

    def _dependence(self, names: Sequence[str]) -> str:
        """What a value that must be constant depends on, and what can be done about that."""
        if not names:
            return "it changes from one iteration of a loop to the next; compute it before the loop in the model"
        listed = ", ".join(map(repr, names))
        if any(name in (*(self.options.time or ()), *(self.options.states or ())) for name in names):
            return f"it depends on {listed}, and so changes from step to step; call `run` for each step instead"
        return f"it depends on {listed}; fix that with `constants` (--constant)"

    def graph(
        self, given: Mapping[str, Tensor], outputs: Sequence[str], builder: Builder | None = None
    ) -> tuple[Graph, Lowered]:
        """Given tensors are compiled in if they have a value, or if the builder computes them."""
        builder = builder or Builder()
        inputs, lowered = self.lower_with(builder, given, outputs)
        with blaming(self.source.label):
            return lowered.finish(builder, inputs), lowered

    def graph_if_fits(
        self, given: Mapping[str, Tensor], outputs: Sequence[str], builder: Builder | None = None
    ) -> Graph | None:
        """For learning how a model behaves at sizes of the compiler's own choosing, which it need not take."""
        try:
            graph, _ = self.graph(given, outputs, builder)
        except MisfitError:
            return None
        return graph

    def lower_with(
        self, builder: Builder, given: Mapping[str, Tensor], outputs: Sequence[str]
    ) -> tuple[dict[str, Tensor], Lowered]:
        """As `graph`, up to the inputs and the results in the builder."""
        inputs = {
            name: tensor for name, tensor in given.items() if tensor.value is None and tensor not in builder.kernels
        }
        builder.capacity = self.options.capacity
        try:
            return inputs, self.lower(builder, given, outputs)
        except NeedsConstantError as refusal:
            causes = Graph(inputs, {}, tuple(builder.kernels.values())).upstream([refusal.tensor])
            names = [name for name, tensor in inputs.items() if tensor in causes]
            raise DecisiveInputsError(f"{refusal}, but {self._dependence(names)}", names) from None
