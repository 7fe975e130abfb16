"""Core ML models as origins."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ringlet import cache
from ringlet.errors import RingletError
from ringlet.frontend.coreml.package import Package
from ringlet.options import Options
from ringlet.version import VERSION

if TYPE_CHECKING:
    from ringlet.compiler.coreml_source import CoreMlSource


class CoreMlOrigin:
    """One function of a model."""

    def __init__(self, package: Package, function: str, digest: str, is_marked_streaming: bool) -> None:
        self._package, self._function, self._is_marked_streaming = package, function, is_marked_streaming
        self.folder, self.digest = package.folder, cache.key(digest, function)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "source"}

    @cached_property
    def source(self) -> CoreMlSource:
        from ringlet.compiler.coreml_source import CoreMlSource

        return CoreMlSource(self._package, self._function)

    def source_for(self, accelerators: Sequence[str]) -> CoreMlSource:
        return self.source

    def completed(self, options: Options) -> Options:
        return replace(options, mode=options.mode or "per-call") if self._is_marked_streaming else options


def _outline(package: Package) -> bytes:
    """Whether each function is marked for streaming. The default one is first."""
    functions, default = package.program.functions, package.program.default
    names = sorted(functions, key=lambda name: name != default)
    return json.dumps({name: functions[name].is_marked_streaming for name in names}).encode()


def coreml_origins(path: Path, function: str | None) -> dict[str, CoreMlOrigin]:
    """The function named, or all of them with the default one first. The cache saves parsing the program for that."""
    package = Package(path)
    digest = cache.key(*package.contents)
    marks = json.loads(cache.checked(f"{cache.key(VERSION, digest)}.json", lambda: _outline(package)).read_bytes())
    if function is not None and function not in list(marks):
        raise RingletError(f"{path} has no function {function!r:.200}; choose from {', '.join(map(repr, marks))}")
    return {name: CoreMlOrigin(package, name, digest, marks[name]) for name in marks if function in (None, name)}
