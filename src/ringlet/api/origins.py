"""Where a model comes from. An origin has a digest at once, and opens its source only if there is compiling to do."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from ringlet import cache, files
from ringlet.errors import RingletError
from ringlet.model.operation import Operation
from ringlet.options import Options

if TYPE_CHECKING:
    from ringlet.compiler.model_source import ModelSource
    from ringlet.compiler.onnx_source import OnnxSource
    from ringlet.compiler.source import NetworkSource, Source

MAIN = "main"
CORE_ML_SUFFIXES = (".mlpackage", ".mlmodelc", ".mlmodel")


class Origin(Protocol):
    folder: Path  # that of its external data

    @property
    def digest(self) -> str: ...

    def source_for(self, accelerators: Sequence[str]) -> Source: ...

    def completed(self, options: Options) -> Options:
        """With what the model itself asks for."""


class NetworkOrigin(Origin, Protocol):
    @property
    def source(self) -> NetworkSource: ...


def is_network(model: Any) -> bool:
    return isinstance(model, str | os.PathLike) or type(model).__name__ == "ModelProto"


def is_core_ml(model: Any) -> bool:
    return isinstance(model, str | os.PathLike) and Path(model).suffix.lower() in CORE_ML_SUFFIXES


def network_origins(model: Any, function: str | None) -> Mapping[str, NetworkOrigin]:
    """The function named, or all of a model's functions with the default one first."""
    if is_core_ml(model):
        from ringlet.api.coreml_origin import coreml_origins

        return coreml_origins(Path(model), function)
    require_main(function)
    return {MAIN: OnnxOrigin(model)}


def require_main(function: str | None) -> None:
    if function not in (None, MAIN):
        raise RingletError(f"the model has one function, and not {function!r}; leave out `function` (--function)")


class OnnxOrigin:
    def __init__(self, model: Any) -> None:
        if not is_network(model):
            raise RingletError(f"a model is a path, an onnx.ModelProto or a ringlet.Model, not {type(model).__name__}")
        self._is_file = isinstance(model, str | os.PathLike)
        self._label, self.folder = (
            (str(model), Path(model).absolute().parent) if self._is_file else ("the model", Path())
        )
        self._data = files.read_bytes(Path(model)) if self._is_file else model.SerializeToString()
        self.digest = cache.key(self._data)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "source"}

    @cached_property
    def source(self) -> OnnxSource:
        from ringlet.compiler.onnx_source import OnnxSource

        return OnnxSource(self._data, self._label, self.folder if self._is_file else None)

    def source_for(self, accelerators: Sequence[str]) -> OnnxSource:
        return self.source

    def completed(self, options: Options) -> Options:
        return options


class ModelOrigin:
    """The operations that a computational model had when it was compiled."""

    folder = Path()

    def __init__(self, operations: Sequence[Operation], allows_python: bool = True) -> None:
        self.operations, self._allows_python = list(operations), allows_python

    @cached_property
    def digest(self) -> str:
        codes = ({device: code.digest for device, code in each.code.items()} for each in self.operations)
        return cache.key(
            *(
                repr((each.name, each.inputs, each.outputs, each.cost, code))
                for each, code in zip(self.operations, codes)
            )
        )

    def source_for(self, accelerators: Sequence[str]) -> ModelSource:
        from ringlet.compiler.model_source import ModelSource

        return ModelSource(self.operations, accelerators, self._allows_python)

    def completed(self, options: Options) -> Options:
        return options
