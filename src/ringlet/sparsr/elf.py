"""Reads 32-bit RISC-V ELF files, and makes an image of one that another toolchain has linked."""

from __future__ import annotations

import itertools
import struct
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ringlet.errors import RingletError
from ringlet.sparsr.image import Image

MAGIC = b"\x7fELF"
DMEM_ORIGIN = 0x8000_0000
DMEM_WORDS = IMEM_WORDS = 16384

_HEADER = struct.Struct("<4x2s10x2H4xI4x2I6x3H")
_SECTION_HEADER = struct.Struct("<6I")
_LITTLE_ENDIAN_32, _RISC_V, _RELOCATABLE = b"\x01\x01", 243, 1
_ALLOCATED, _EXECUTABLE, _WITHOUT_CONTENT = 2, 4, 8
_AUIPC, _JALR, _REGISTER_OPERATION, _RETURN = 0x17, 0x67, 0x33, 0x00008067
_MOST_PADDING = 64  # bytes between sections that are taken for alignment
_COMPILE_AGAIN = "compile it with -march=rv32i -mabi=ilp32"
_LINK_AGAIN = "link it with the SDK's ldscripts/sparsr.ld and the files in startup/"


class Section(NamedTuple):
    address: int
    size: int
    content: bytes  # empty if it starts as zeros
    is_code: bool = False


class Elf(NamedTuple):
    is_linked: bool
    entry: int
    sections: Mapping[str, Section]  # those that take up memory


def read(content: bytes) -> Elf:
    try:
        form, kind, machine, entry, table, flags, header_size, count, names_index = _HEADER.unpack_from(content)
        if form != _LITTLE_ENDIAN_32 or machine != _RISC_V or flags:  # each flag is an extension or another ABI
            raise RingletError(f"it is not plain RV32I code; {_COMPILE_AGAIN}")
        headers = [_SECTION_HEADER.unpack_from(content, table + index * header_size) for index in range(count)]
        names = headers[names_index][4]
        sections = {}
        for name, section_kind, attributes, address, offset, size in headers:
            if attributes & _ALLOCATED and size:
                text = content[names + name : content.index(0, names + name)].decode(errors="replace")
                data = b"" if section_kind == _WITHOUT_CONTENT else struct.unpack_from(f"{size}s", content, offset)[0]
                sections[text] = Section(address, size, data, bool(attributes & _EXECUTABLE))
    except (struct.error, IndexError, ValueError):
        raise RingletError("it is damaged or cut short; build it again") from None
    return Elf(kind != _RELOCATABLE, entry, sections)


def image_of(linked: Elf) -> Image:
    """Sections are placed by their addresses, so the link script may be another SDK's."""
    for name, section in linked.sections.items():
        memory, origin, words = ("IMEM", 0, IMEM_WORDS) if section.is_code else ("DMEM", DMEM_ORIGIN, DMEM_WORDS)
        if not origin <= section.address <= origin + 4 * words - section.size:
            raise RingletError(f"its section {name!r} at {section.address:#x} is not inside {memory}; {_LINK_AGAIN}")
    sections = sorted(linked.sections.values())
    code_start, code = _joined([section for section in sections if section.is_code])
    data_start, data = _joined([section for section in sections if not section.is_code])
    if not code or linked.entry != code_start:
        raise RingletError(f"its entry is not its first instruction; {_LINK_AGAIN}")
    instructions = [word for (word,) in struct.iter_unpack("<I", code)]
    if any(word & 0x7F == _REGISTER_OPERATION and word >> 25 == 1 for word in instructions):
        raise RingletError(f"it multiplies or divides with the M extension, which Sparsr lacks; {_COMPILE_AGAIN}")
    is_fixed = _may_depend_on_its_place(instructions)
    if is_fixed and code_start:
        raise RingletError(f"its code runs only at {code_start:#x}; link it at address 0")
    return Image(code, data, (data_start - DMEM_ORIGIN) // 4 if data else 0, is_fixed)


def _joined(sections: Sequence[Section]) -> tuple[int, bytes]:
    """The address and the whole words from the first of these sections that has content to the last."""
    filled = [index for index, section in enumerate(sections) if section.content]
    if not filled:
        return 0, b""
    start, words = sections[filled[0]].address // 4 * 4, bytearray()
    for section in sections[filled[0] : filled[-1] + 1]:
        padding = section.address - start - len(words)
        if not 0 <= padding <= _MOST_PADDING:  # loading would overwrite whatever lies in a gap
            raise RingletError(f"its sections overlap or leave a gap at {section.address:#x}; {_LINK_AGAIN}")
        words += bytes(padding) + (section.content or bytes(section.size))
    return start, bytes(words + bytes(-len(words) % 4))


def _may_depend_on_its_place(instructions: Sequence[int]) -> bool:
    """Code can move if it jumps through a register only to return or to make a long call, which is AUIPC and JALR."""
    for first, second in itertools.pairwise([0, *instructions, 0]):
        takes_own_address, jumps = first & 0x7F == _AUIPC, second & 0x7F == _JALR
        is_long_call = takes_own_address and jumps and (first >> 7) & 31 == (second >> 15) & 31
        if not is_long_call and (takes_own_address or (jumps and second != _RETURN)):
            return True
    return False
