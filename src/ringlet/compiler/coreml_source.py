"""A function of a Core ML program as a source for the compiler."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence

from ringlet.compiler.source import Lowered
from ringlet.errors import RingletError
from ringlet.frontend import pairing
from ringlet.frontend.coreml import lowering
from ringlet.frontend.coreml.flow import flow_of
from ringlet.frontend.coreml.reading import CoreMlFunction
from ringlet.kernels.axis_uses import is_appended
from ringlet.kernels.builder import Builder, check_shape
from ringlet.kernels.expression import Tensor
from ringlet.kernels.graph import Graph
from ringlet.plan.planner import Plan


class CoreMlSource(CoreMlFunction):
    def plan(self, given: Sequence[str], wanted: Sequence[str]) -> Plan:
        return lowering.plan_operations(self, given, wanted)

    def lower(self, builder: Builder, given: Mapping[str, Tensor], wanted: Sequence[str]) -> Lowered:
        return Lowered(lowering.lower(self, builder, given, wanted))

    def infer_states(self, candidates: Sequence[str], needs_a_signal: bool) -> dict[str, str]:
        return pairing.infer_states(flow_of(self), candidates, needs_a_signal)

    def infer_time(self, candidates: Sequence[str], states: Mapping[str, str]) -> dict[str, int]:
        """The axes along which new frames join the states. An input that leaves that in doubt gives no answer."""
        if not states or not {*candidates, *states} <= {*self.inputs}:
            return {}
        try:
            call = self._usual_call(list(states.values()))
        except RingletError:  # compiling the stream will say what is wrong
            return {}
        pairs = [(call.inputs[name], call.outputs[update]) for name, update in states.items()]
        signals = {name: call.inputs[name] for name in candidates}
        found = {
            name: axes
            for name, signal in signals.items()
            if (axes := [axis for axis in range(signal.rank) if is_appended(call, signal, axis, pairs)])
        }
        if not found and len(signals) == 1:  # a single frame cannot be followed
            ((name, signal),) = signals.items()
            found = {name: [axis for axis in range(1, signal.rank) if signal.shape[axis] == 1][-1:]}
        if any(len(axes) != 1 for axes in found.values()):
            return {}
        frames = {signals[name].shape[axis] for name, (axis,) in found.items()}
        if any(frames & {*signals[name].shape} for name in signals.keys() - found.keys()):
            return {}
        return {name: axis for name, (axis,) in found.items()}

    def _usual_call(self, wanted: Sequence[str]) -> Graph:
        given, builder = {}, Builder()
        for name in self.inputs:
            declared = self.declaration(name)
            shape = declared.usual or tuple(size if isinstance(size, int) else 1 for size in declared.shape or ())
            check_shape(shape)
            given[name] = Tensor(name, declared.dtype, shape)
        return self.lower(builder, given, wanted).finish(builder, given)

    def notices(self, plan: Plan) -> list[str]:
        return []

    def external_digests(self) -> dict[str, str]:
        """Of all the function's files, whichever other functions have been compiled."""
        return {name: hashlib.sha256(data).hexdigest() for name, data in sorted(self.weight_files.items())}

    def all_external_digests(self) -> dict[str, str]:
        return self.external_digests()
