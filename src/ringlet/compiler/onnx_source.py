"""An ONNX file as a source for the compiler."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ringlet import cache, files, snapshots
from ringlet.compiler.source import Lowered, NetworkSource, only_function
from ringlet.frontend import pairing
from ringlet.frontend.onnx.labels import zip_map_notices
from ringlet.plan.planner import Plan
from ringlet.snapshots import Snapshot

if TYPE_CHECKING:
    import onnx

    from ringlet.frontend.onnx.reading import OnnxFile
    from ringlet.kernels.builder import Builder
    from ringlet.kernels.expression import Tensor


class OnnxSource(NetworkSource):
    def __init__(self, data: Snapshot, label: str, folder: Path | None) -> None:
        self._data = data
        self._label = label
        self.folder = folder

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_data": bytes(self._data)}

    @classmethod
    def open(cls, path: str | os.PathLike[str], function: str | None) -> dict[str, OnnxSource]:
        source = cls(snapshots.take(Path(path)), str(path), Path(path).absolute().parent)
        return only_function(source, function)

    @classmethod
    def of_proto(cls, model: onnx.ModelProto) -> OnnxSource:
        return cls(model.SerializeToString(), "the model", None)

    @cached_property
    def digest(self) -> str:
        digest = cache.key(memoryview(self._data))
        snapshots.release_pages()
        return digest

    @property
    def label(self) -> str:
        return self._label

    @cached_property
    def network(self) -> OnnxFile:
        from ringlet.frontend.onnx.reading import OnnxFile

        return OnnxFile(self._data, self.label, self.folder)

    def plan(self, given: Sequence[str], wanted: Sequence[str]) -> Plan:
        from ringlet.frontend.onnx.planning import plan_nodes

        return plan_nodes(self.network, given, wanted)

    def lower(self, builder: Builder, given: Mapping[str, Tensor], wanted: Sequence[str]) -> Lowered:
        from ringlet.frontend.onnx.lowering import lower

        return Lowered(lower(self.network, builder, given, wanted))

    def infer_states(self, candidates: Sequence[str], needs_a_signal: bool) -> dict[str, str]:
        from ringlet.frontend.onnx.flow import flow_of

        return pairing.infer_states(flow_of(self.network), candidates, needs_a_signal)

    def notices(self, plan: Plan) -> list[str]:
        return [f"{self.label}: {notice}" for notice in zip_map_notices(plan.operations)]

    def external_digests(self) -> dict[str, str]:
        folder = os.path.realpath(self.folder or ".")
        return {os.path.relpath(path, folder): files.digest(path) for path in sorted(self.network.external_files)}

    def all_external_digests(self) -> dict[str, str]:
        self.network.read_external_data()
        return self.external_digests()
