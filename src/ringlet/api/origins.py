"""Where a model comes from. An origin has a digest at once, and opens its source only if there is compiling to do."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ringlet import cache, files
from ringlet.errors import RingletError
from ringlet.model.operation import Operation

if TYPE_CHECKING:
    from ringlet.compiler.model_source import ModelSource
    from ringlet.compiler.onnx_source import OnnxSource


def is_onnx(model: Any) -> bool:
    return isinstance(model, str | os.PathLike) or type(model).__name__ == "ModelProto"


class OnnxOrigin:
    def __init__(self, model: Any) -> None:
        if not is_onnx(model):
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
