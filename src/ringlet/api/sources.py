"""Chooses the kind of source that reads a network."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ringlet.compiler.coreml_source import CoreMlSource
from ringlet.compiler.onnx_source import OnnxSource
from ringlet.compiler.source import NetworkSource, only_function
from ringlet.errors import RingletError

_FORMATS: dict[str, type[NetworkSource]] = {
    ".mlpackage": CoreMlSource,
    ".mlmodelc": CoreMlSource,
    ".mlmodel": CoreMlSource,
}


def format_of(path: str | os.PathLike[str]) -> type[NetworkSource]:
    """A file is taken for ONNX unless its suffix says otherwise."""
    return _FORMATS.get(Path(path).suffix.lower(), OnnxSource)


def is_network(model: Any) -> bool:
    return isinstance(model, str | os.PathLike) or type(model).__name__ == "ModelProto"


def network_sources(model: Any, function: str | None) -> Mapping[str, NetworkSource]:
    """The function named, or all of a model's functions with the default one first."""
    if isinstance(model, str | os.PathLike):
        return format_of(model).open(model, function)
    if not is_network(model):
        raise RingletError(f"a model is a path, an onnx.ModelProto or a ringlet.Model, not {type(model).__name__}")
    return only_function(OnnxSource.of_proto(model), function)
