"""The handwritten C that generated code includes."""

from __future__ import annotations

import functools
from pathlib import Path

from ringlet.kernels import native_calls
from ringlet.native import toolchain


@functools.cache
def headers() -> dict[str, str]:
    """Their texts, by file name."""
    routines = {name: text for name, text in native_calls.headers().items() if name != "evaluation.h"}
    return toolchain.sources_in(Path(__file__).with_name("c")) | routines
