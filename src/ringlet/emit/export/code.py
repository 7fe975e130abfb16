"""Generates all of an export that is private: the streaming core, the model's code, its tables and its weights."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ringlet.codegen.headers import headers
from ringlet.codegen.weights import Weights
from ringlet.emit.build import Generated, generate
from ringlet.emit.entries import Entry
from ringlet.emit.module import module_source
from ringlet.errors import RingletError
from ringlet.kernels.loop_routine import with_inner_nests
from ringlet.native import toolchain
from ringlet.native.amalgamation import joined, made_private
from ringlet.native.targets import Target
from ringlet.runtime import library

_GROUP_UNITS = ("core/crew.c", "core/group.c")
_ROW_BYTES = 960  # a C99 compiler need take no line or string of more than 4,095 characters
_ESCAPES = [chr(byte) if 32 <= byte < 127 and byte not in b'"?\\' else f"\\{byte:03o}" for byte in range(256)]
_FLOAT16 = re.compile(r"\bf16(x\d+)?\b")
_FLOAT16_CHECK = """#if !defined(__FLT16_MAX__)
#error "the model uses float16, which this compiler lacks; export it with float32 weights, or use a newer compiler"
#endif
"""


@functools.cache
def own_sources() -> dict[str, str]:
    """The handwritten C of an export, by file name."""
    return toolchain.sources_in(Path(__file__).with_name("c"))


def core_units() -> list[str]:
    core = [path for path in library.sources() if path.startswith("core/") and path.endswith(".c")]
    return [*(path for path in core if path not in _GROUP_UNITS), "exported.c"]


def handwritten() -> dict[str, str]:
    return library.sources() | headers() | own_sources()


@dataclass(frozen=True)
class ModelCode:
    entry: Entry
    target: Target
    generated: Generated
    weights: Weights

    @property
    def units(self) -> dict[str, str]:
        """The procedures' C, by file name."""
        ((_, procedures),) = self.generated
        return {name: text for procedure in procedures.values() for name, text in procedure.sources.items()}

    @property
    def uses_float16(self) -> bool:
        return any(_FLOAT16.search(text) for text in self.units.values())

    @functools.cached_property
    def private_text(self) -> str:
        """It defines the macros MODEL_ENTRY and MODEL_WEIGHTS, the second for the table that `weights_text` writes."""
        units = self.units | {"description.c": module_source(self.generated)}
        core = ["compact_start.h", *core_units(), "compact_end.h"] if self.target.wants_small_code else core_units()
        body = made_private(joined(handwritten() | units, [*core, *units]))
        macros = "#define MODEL_ENTRY (ringlet_generated_module.entries)\n"
        macros += "#define MODEL_WEIGHTS ((const char *)&model_weights)\n"
        needs = f"#define TILED_LANES {self.target.lanes}\n{_FLOAT16_CHECK if self.uses_float16 else ''}"
        return "\n".join([own_sources()["prelude.h"], needs, body, macros])


def model_code(entry: Entry, target: Target) -> ModelCode:
    """Refuses what an export cannot hold."""
    execution = entry.options.execution
    if execution.threads > 1 or execution.accelerators or execution.group > 1:
        raise RingletError(
            "an export runs one stream at a time on the calling thread; leave out --threads, --device and --group, "
            "or use `ringlet compile`"
        )
    for nest in with_inner_nests(entry.procedures["single"].nests):
        if nest.call and nest.call.routine.prototype:
            raise RingletError(
                f"{nest.origin} is a function in C, which an export cannot hold; write it in the notation, "
                "or use `ringlet compile`"
            )
    weights = Weights()
    code = ModelCode(entry, target, generate([entry], target, weights), weights)
    if code.uses_float16 and not target.has_float16:
        raise RingletError(
            f"the model uses float16, which {target.name} lacks; leave out --weights float16, "
            "or convert the model to float32"
        )
    return code


def weights_text(data: bytes) -> Iterator[str]:
    """Defines `model_weights`. Compilers read strings far faster than lists of numbers."""
    starts = range(0, max(len(data), 1), _ROW_BYTES)
    yield "static const union {\n"
    yield f"    char rows[{len(starts)}][{_ROW_BYTES}];\n    double alignment;\n"
    yield "} model_weights ON_CACHE_LINE = {{\n"
    for start in starts:
        yield f'"{data[start : start + _ROW_BYTES].decode("latin-1").translate(_ESCAPES)}",\n'
    yield "}};\n"
