"""An ONNX file as a source for the compiler."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence

from ringlet import files
from ringlet.compiler.source import Lowered
from ringlet.frontend import pairing
from ringlet.frontend.onnx import lowering, planning
from ringlet.frontend.onnx.flow import flow_of
from ringlet.frontend.onnx.labels import zip_map_notices
from ringlet.frontend.onnx.reading import OnnxFile
from ringlet.kernels.builder import Builder
from ringlet.kernels.expression import Tensor
from ringlet.plan.planner import Plan


class OnnxSource(OnnxFile):
    def plan(self, given: Sequence[str], wanted: Sequence[str]) -> Plan:
        return planning.plan_nodes(self, given, wanted)

    def lower(self, builder: Builder, given: Mapping[str, Tensor], wanted: Sequence[str]) -> Lowered:
        return Lowered(lowering.lower(self, builder, given, wanted))

    def infer_states(self, candidates: Sequence[str], needs_a_signal: bool) -> dict[str, str]:
        return pairing.infer_states(flow_of(self), candidates, needs_a_signal)

    @property
    def states(self) -> Mapping[str, str]:
        return {}

    def infer_time(self, candidates: Sequence[str], states: Mapping[str, str]) -> dict[str, int]:
        return {}

    def notices(self, plan: Plan) -> list[str]:
        return [f"{self.label}: {notice}" for notice in zip_map_notices(plan.operations)]

    def external_digests(self) -> dict[str, str]:
        folder = os.path.realpath(self.folder or ".")
        return {os.path.relpath(path, folder): files.digest(path) for path in sorted(self.external_files)}

    def all_external_digests(self) -> dict[str, str]:
        self.read_external_data()
        return self.external_digests()
