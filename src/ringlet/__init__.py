"""Ringlet compiles models into small native programs that stream exactly."""

import importlib
from typing import TYPE_CHECKING, Any

from ringlet.errors import NoPlanError, RingletError, RingletWarning
from ringlet.version import VERSION as __version__

if TYPE_CHECKING:
    from ringlet import backend, pipelines, signal
    from ringlet.api.codes import c_function, device_function, fragment
    from ringlet.api.model import Model
    from ringlet.api.program import Program, bundle, compile, load
    from ringlet.api.repeating import repeat
    from ringlet.runtime.stream import Stream

__all__ = [
    "Model",
    "NoPlanError",
    "Program",
    "RingletError",
    "RingletWarning",
    "Stream",
    "__version__",
    "backend",
    "bundle",
    "c_function",
    "compile",
    "device_function",
    "fragment",
    "load",
    "pipelines",
    "repeat",
    "signal",
]

# These are imported on first use, so that `ringlet --help` does not wait for NumPy.
_HOMES = {
    **dict.fromkeys(("Program", "bundle", "compile", "load"), "api.program"),
    **dict.fromkeys(("c_function", "device_function", "fragment"), "api.codes"),
    "Model": "api.model",
    "repeat": "api.repeating",
    "Stream": "runtime.stream",
}


def __getattr__(name: str) -> Any:
    if name in ("backend", "cluster", "oaax", "pipelines", "signal"):
        return importlib.import_module(f"ringlet.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'ringlet' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"ringlet.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
