"""The container format; docs/formats.md describes it, and the runtime's program.c reads it."""

from __future__ import annotations

import json
import struct
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

from ringlet.native.targets import Target
from ringlet.runtime.types import PROGRAM_MAGIC
from ringlet.schedule.memory import aligned

FORMAT_VERSION = 2
_CODE, _WEIGHTS, _REPORT = 1, 2, 3
_START, _SIZES, _SECTION = struct.Struct("<8sII"), struct.Struct("<QQ"), struct.Struct("<IIQQ")

Parts = Sequence[bytes | memoryview]


def program_parts(libraries: Mapping[Target, bytes], weights: Parts, report: Mapping[str, Any]) -> Parts:
    """The bytes of a program file. The first library that a processor can run is the one that it uses."""
    sections: list[tuple[int, int, Parts]] = [(_CODE, target.number, [code]) for target, code in libraries.items()]
    sections += [(_REPORT, 0, [json.dumps(report).encode()]), (_WEIGHTS, 0, weights)]
    end = _START.size + _SIZES.size + _SECTION.size * len(sections)
    table, body = [], list[bytes | memoryview]()
    for kind, target, parts in sections:
        size = sum(map(len, parts))
        table.append(_SECTION.pack(kind, target, aligned(end), size))
        body += [bytes(aligned(end) - end), *parts]
        end = aligned(end) + size
    checked = [_SIZES.pack(end, len(sections)), *table, *body]
    checksum = 0
    for part in checked:
        checksum = zlib.crc32(part, checksum)
    return [_START.pack(PROGRAM_MAGIC, FORMAT_VERSION, checksum), *checked]
