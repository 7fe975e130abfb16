"""An ONNX or Core ML model as the code of an operation."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from ringlet import cache
from ringlet.compiler.interface import Interface, OpenShape, shape_text
from ringlet.compiler.lowering import lower_calls, zero_states
from ringlet.compiler.settings import settle
from ringlet.compiler.source import Lowered, NetworkSource
from ringlet.errors import MisfitError, NoPlanError
from ringlet.kernels import arrays
from ringlet.kernels.builder import Builder
from ringlet.kernels.expression import Tensor
from ringlet.kernels.graph import Graph, multiply_adds
from ringlet.model.code import Code
from ringlet.model.operation import Declaration
from ringlet.operators.checks import normal_axis
from ringlet.options import Options

_NOMINAL_SIZE = 128  # of an open axis other than the first, when estimating the cost


def _nominal(shape: OpenShape) -> list[int]:
    open_sizes = [1] + [_NOMINAL_SIZE] * (len(shape) - 1)
    return [size if isinstance(size, int) else nominal for size, nominal in zip(shape, open_sizes)]


class NetworkCode(Code):
    """`options.inputs` and `options.outputs` name the model's tensors in the order of the operation's variables."""

    def __init__(self, source: NetworkSource, options: Options, join: Mapping[str, int]) -> None:
        self._source, self._inputs, self._outputs = source, options.inputs or (), options.outputs or ()
        states = options.states
        declared = {name: own for name, own in source.states.items() if name not in (*self._inputs, *options.constants)}
        if states is None:  # whatever the operation does not connect must be a state
            left = [name for name in source.inputs if name not in (*self._inputs, *options.constants, *declared)]
            states = source.infer_states(left, needs_a_signal=False)
        states = declared | states
        try:
            self._interface, self._join = Interface(source, replace(options, states=states)), dict(join)
        except NoPlanError:
            loose = [name for name in source.inputs if name not in (*self._inputs, *options.constants, *states)]
            if not loose:
                raise
            raise MisfitError(
                f"nothing is connected to {', '.join(map(repr, loose))} of {source.label}; "
                "name each in `inputs`, `constants` or `states`"
            ) from None
        self._interface.check_names("join", join, self._outputs, self._outputs)
        self._is_repeated = self._interface.options.asks_for_stream or bool(join)  # also along a signal of known length
        self.name = Path(source.label).stem if source.folder else "network"
        external = source.all_external_digests()
        self.digest = cache.key(source.digest, options.digest, repr(self._join), *external.values())
        self.remake = partial(NetworkCode, source, options, join)

    def parameter(self, position: int) -> Declaration:
        name = self._inputs[position]
        return Declaration(self._source.declaration(name).dtype, self._interface.shape(name), self._is_repeated)

    @cached_property
    def cost(self) -> float:  # type: ignore[override]
        """The scalar operations of one call."""
        call = self._nominal_call()
        if call is None:
            return float(len(self._source.operations) * _NOMINAL_SIZE**2)
        return float(
            sum(
                multiply_adds(kernel.variables, kernel.body) or kernel.output.elements
                for kernel in call.kernels
                if not kernel.is_view
            )
        )

    def _nominal_call(self) -> Graph | None:
        """None if a shape is unknown, or the model does not take the nominal sizes."""
        interface = self._interface
        try:
            given = {name: interface.tensor(name, _nominal(interface.ranked_shape(name))) for name in interface.inputs}
        except MisfitError:
            return None
        return interface.graph_if_fits(given, interface.outputs)

    def lower_with_states(self, builder: Builder, arguments: Sequence[Tensor]) -> Lowered:
        given, options = dict(zip(self._inputs, arguments)), self._interface.options
        time = {name: tensor.time_axis for name, tensor in given.items() if tensor.time_axis is not None}
        for name, axis in (options.time or {}).items():
            if time and time.get(name) != axis % given[name].rank:
                raise MisfitError(
                    f"its input {name!r} is {list(given[name].shape)}, where T is time, and `time` names another axis"
                )
        if not time and not self._is_repeated:
            self._check_shapes(given, {})
            return self._interface.lower(builder, given, self._outputs)
        shapes = {
            name: tuple(size if isinstance(size, int) else None for size in tensor.shape)
            for name, tensor in given.items()
        }
        time = time or self._time_of_fixed(given)
        self._check_shapes(given, time)
        for name, axis in time.items():
            size = self._interface.ranked_shape(name)[axis]
            shapes[name] = arrays.replaced(shapes[name], axis, size if isinstance(size, int) else None)
        interface = Interface(self._source, replace(options, time=time, shapes=options.shapes | shapes))
        settings = settle(interface)
        if settings.mode == "sequence":
            return interface.lower(builder, given | zero_states(interface, settings, builder, given), self._outputs)
        lowered = lower_calls(interface, settings, builder, given)
        return replace(
            lowered, outputs={name: self._joined(builder, name, lowered.outputs[name]) for name in self._outputs}
        )

    def _time_of_fixed(self, given: Mapping[str, Tensor]) -> dict[str, int]:
        """For signals of a known length, time is the axis along which they are longer than one call."""
        longer = {
            name: axis
            for name, tensor in given.items()
            for axis, (own, size) in enumerate(zip(self._interface.shape(name) or (), tensor.shape))
            if isinstance(own, int) and own != size
        }
        return longer if longer and not self._interface.options.time else settle(self._interface).time

    def _check_shapes(self, given: Mapping[str, Tensor], time: Mapping[str, int]) -> None:
        for name, tensor in given.items():
            declared = self._source.declaration(name)
            wanted = self._interface.shape(name) or ("",) * tensor.rank
            sizes = [pair for axis, pair in enumerate(zip(wanted, tensor.shape)) if axis != time.get(name)]
            fits = len(wanted) == tensor.rank and all(isinstance(own, str) or own == size for own, size in sizes)
            if not fits or tensor.dtype != declared.dtype:
                raise MisfitError(
                    f"its input {name!r} must be {declared.dtype}{shape_text(wanted)}, "
                    f"not {tensor.dtype}{list(tensor.shape)}; check the operations before it, and `shapes` and `time`"
                )

    def _joined(self, builder: Builder, name: str, stacked: Tensor) -> Tensor:
        if name not in self._join:
            return stacked
        axis = normal_axis(self._join[name], stacked.rank - 1)
        shape = arrays.replaced(stacked.shape[1:], axis, stacked.shape[0] * stacked.shape[axis + 1])
        return arrays.reshape(builder, arrays.move_axis(builder, stacked, 0, axis), shape)
