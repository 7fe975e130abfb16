"""Makes the code of operations from fragment notation and from C."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

from ringlet.compiler.fragment_codes import CFunctionCode, FragmentCode
from ringlet.errors import RingletError
from ringlet.frontend.notation.fragment import parse, parse_signature
from ringlet.model.code import Code


def fragment(text: str, sizes: Mapping[str, int] | None = None) -> Code:
    """Code in the notation of docs/notation.md. `sizes` gives symbolic sizes that the inputs' shapes do not settle."""
    return FragmentCode(parse(text), sizes or {})


def c_function(
    signature: str,
    source: str | None = None,
    *,
    library: str | os.PathLike[str] | None = None,
    sizes: Mapping[str, int] | None = None,
) -> Code:
    """A C function, given as source text or in a shared or static library.

    For the signature `scale(x: f32[N], gain: f32) -> (y: f32[N])` the function is
    `int scale(const float *x, const float *gain, float *y, int64_t N)`, and it returns 0 unless it has failed.
    """
    if not isinstance(signature, str) or isinstance(source, str) == isinstance(library, str | os.PathLike):
        raise RingletError("c_function takes a signature, and either `source` (C text) or `library` (a path)")
    if library is not None and not Path(library).is_file():
        raise RingletError(f"there is no library {os.fspath(library)}; check the path")
    return CFunctionCode(
        parse_signature(signature), sizes or {}, source or "", os.path.abspath(library) if library else ""
    )


def device_function(device: str, signature: str, source: str, sizes: Mapping[str, int] | None = None) -> Code:
    """Code in a device plugin's own notation, which only that device can run. The signature is as for `c_function`."""
    if not all(isinstance(text, str) for text in (device, signature, source)) or device == "cpu":
        raise RingletError("device_function takes the name of an accelerator, a signature and source text")
    return CFunctionCode(parse_signature(signature), sizes or {}, source, "", device)
