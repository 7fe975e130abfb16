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
_CODE, _WEIGHTS, _REPORT, _ADDED_CODE = 1, 2, 3, 4
_START, _SIZES, _SECTION = struct.Struct("<8sII"), struct.Struct("<QQ"), struct.Struct("<IIQQ")

Parts = Sequence[bytes | memoryview]
_Section = tuple[int, int, Parts]  # with its kind and its target


def program_parts(libraries: Mapping[Target, bytes], weights: Parts, report: Mapping[str, Any]) -> Parts:
    """The bytes of a program file. The first library that a processor can run is the one that it uses."""
    return _joined([*_code(_CODE, libraries), *_data(weights, report)])


class ProgramFile:
    """The sections of a sound file of the present format, which has no added code yet."""

    def __init__(self, contents: bytes) -> None:
        _, count = _SIZES.unpack_from(contents, _START.size)
        table = memoryview(contents)[_START.size + _SIZES.size :][: count * _SECTION.size]
        sections = [
            (kind, target, memoryview(contents)[offset : offset + size])
            for kind, target, offset, size in _SECTION.iter_unpack(table)
        ]
        by_kind = {kind: data for kind, _, data in sections}
        self.weights = by_kind[_WEIGHTS]
        self.report = json.loads(bytes(by_kind[_REPORT]))
        self._code: list[_Section] = [(kind, target, [data]) for kind, target, data in sections if kind == _CODE]

    def with_added(self, libraries: Mapping[Target, bytes], weights: Parts, report: Mapping[str, Any]) -> Parts:
        """The bytes of a file that has further entries. The weights must begin with those of this one."""
        return _joined([*self._code, *_data(weights, report), *_code(_ADDED_CODE, libraries)])


def with_notes(contents: bytes, notes: Mapping[str, Any]) -> Parts:
    """The bytes of a file whose report has these entries too."""
    file = ProgramFile(contents)
    return file.with_added({}, [file.weights], {**file.report, **notes})


def _code(kind: int, libraries: Mapping[Target, bytes]) -> list[_Section]:
    return [(kind, target.number, [code]) for target, code in libraries.items()]


def _data(weights: Parts, report: Mapping[str, Any]) -> list[_Section]:
    return [(_REPORT, 0, [json.dumps(report).encode()]), (_WEIGHTS, 0, weights)]


def _joined(sections: Sequence[_Section]) -> Parts:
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
