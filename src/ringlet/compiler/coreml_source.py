"""A function of a Core ML program as a source for the compiler."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from ringlet import cache
from ringlet.compiler.source import Lowered, NetworkSource
from ringlet.errors import RingletError
from ringlet.frontend import pairing
from ringlet.frontend.coreml.package import Package
from ringlet.options import Options
from ringlet.plan.planner import Plan
from ringlet.version import VERSION

if TYPE_CHECKING:
    from ringlet.frontend.coreml.reading import CoreMlFunction
    from ringlet.kernels.builder import Builder
    from ringlet.kernels.expression import Tensor


class CoreMlSource(NetworkSource):
    has_named_functions = True

    def __init__(self, package: Package, function: str, is_marked_streaming: bool = False) -> None:
        self._package = package
        self._function = function
        self._is_marked_streaming = is_marked_streaming
        self.folder = package.folder

    @classmethod
    def open(cls, path: str | os.PathLike[str], function: str | None) -> dict[str, CoreMlSource]:
        package = Package(Path(path))
        marks = _streaming_marks(package)
        if function is not None and function not in list(marks):
            listed = ", ".join(map(repr, marks))
            raise RingletError(f"{package.label} has no function {function!r:.200}; choose from {listed}")
        return {name: cls(package, name, mark) for name, mark in marks.items() if function in (None, name)}

    @cached_property
    def network(self) -> CoreMlFunction:
        from ringlet.frontend.coreml.reading import CoreMlFunction

        return CoreMlFunction(self._package, self._function)

    @property
    def digest(self) -> str:
        return cache.key(self._package.digest, self._function)

    @property
    def label(self) -> str:
        return self.network.label

    @property
    def states(self) -> Mapping[str, str]:
        return self.network.states

    def completed(self, options: Options) -> Options:
        return replace(options, mode=options.mode or "per-call") if self._is_marked_streaming else options

    def plan(self, given: Sequence[str], wanted: Sequence[str]) -> Plan:
        from ringlet.frontend.coreml.lowering import plan_operations

        return plan_operations(self.network, given, wanted)

    def lower(self, builder: Builder, given: Mapping[str, Tensor], wanted: Sequence[str]) -> Lowered:
        from ringlet.frontend.coreml.lowering import lower

        return Lowered(lower(self.network, builder, given, wanted))

    def infer_states(self, candidates: Sequence[str], needs_a_signal: bool) -> dict[str, str]:
        from ringlet.frontend.coreml.flow import flow_of

        return pairing.infer_states(flow_of(self.network), candidates, needs_a_signal)

    def infer_time(self, candidates: Sequence[str], states: Mapping[str, str]) -> dict[str, int]:
        from ringlet.compiler.appended_axes import appended_axes

        return appended_axes(self, candidates, states)

    def external_digests(self) -> dict[str, str]:
        """Of all the function's files, whichever other functions have been compiled."""
        return {name: hashlib.sha256(data).hexdigest() for name, data in sorted(self.network.weight_files.items())}


def _streaming_marks(package: Package) -> dict[str, bool]:
    """Whether each function is marked for streaming, with the default one first. The cache saves parsing for that."""

    def parsed() -> bytes:
        program = package.program
        names = sorted(program.functions, key=lambda name: name != program.default)
        return json.dumps({name: program.functions[name].is_marked_streaming for name in names}).encode()

    return json.loads(cache.checked(f"{cache.key(VERSION, package.digest)}.json", parsed).read_bytes())
