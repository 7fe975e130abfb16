"""Compiles kernels in C or assembly to images, with the bundled compiler."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from ringlet import cache, files
from ringlet.errors import RingletError
from ringlet.native import toolchain
from ringlet.sparsr import elf
from ringlet.sparsr.elf import DMEM_ORIGIN, DMEM_WORDS, Section
from ringlet.sparsr.image import Image
from ringlet.sparsr.sdk import SOURCES

_SUFFIXES = (".c", ".S", ".s")
# Jump tables would hold addresses of code, which would tie the image to one place in IMEM.
_COMPILE = (
    *("cc", "-c", "-target", "riscv32-freestanding-none", "-mcpu=generic_rv32+i", "-mabi=ilp32", "-mcmodel=medlow"),
    *("-O2", "-g0", "-ffreestanding", "-fno-pic", "-fno-jump-tables", "-fomit-frame-pointer"),
    *("-ffunction-sections", "-fdata-sections"),
)
_TRIAL_ORIGIN = 0x1004  # changes both halves of every address of code
_REMEDIES = {
    r"undefined symbol: kernel_main": "define the entry, `void kernel_main(void)`",
    r"undefined symbol: __\w*[sdt]f": "kernels have no floating point; use integers",
    r"undefined symbol": "kernels have no C library; define the symbol, or place it in DMEM as an argument",
}


def build_kernel(
    *sources: str | os.PathLike[str],
    arguments: Mapping[str, int] | None = None,
    symbols: Mapping[str, int] | None = None,
    flags: Sequence[str] = (),
) -> Image:
    """Compiles and links source files, one of which defines `void kernel_main(void)`.

    `arguments` gives the size in words of each `extern volatile uint32_t name[]`; they are placed in order from word 0
    of DMEM, before the kernel's own data. `symbols` sets addresses outright, as the linker's `--defsym` does. `flags`
    go to the compiler.

    A source may be an object file from another compiler. An ELF file that is linked already is given alone.
    """
    paths = [Path(source) for source in sources]
    if not paths:
        raise RingletError("there is nothing to build; give a kernel's source file")
    compiled = {path: found for path in paths if (found := _read_if_compiled(path))}
    for path, found in compiled.items():
        if found.is_linked and (len(paths) > 1 or arguments or symbols or flags):
            raise RingletError(f"{path} is linked already; give it alone, and give the other files and options to GCC")
        if found.is_linked:
            with _naming(path):
                return elf.image_of(found)
    placed = _place(arguments or {}, symbols or {})
    try:
        with tempfile.TemporaryDirectory(prefix="ringlet-") as name:
            folder = Path(name)
            objects = [_runtime_object("sparsr_crt0.S", folder), _runtime_object("sparsr_support.c", folder)]
            for index, path in enumerate(paths):
                objects.append(path.absolute() if path in compiled else _compile(path, folder / f"{index}.o", flags))
            sections = _link(objects, placed, folder)
            moved = _link(objects, placed | {"__text_origin": _TRIAL_ORIGIN}, folder)
    except OSError as failure:
        raise RingletError(f"cannot run the C compiler: {failure}; check that the temporary folder has room") from None
    _check_overlap(placed, sections)
    code, data = sections[".text"], sections.get(".data", Section(DMEM_ORIGIN, 0, b""))
    # The data follows .bss, which ends on a word, so it starts on one.
    data_address = (data.address - DMEM_ORIGIN) // 4 if data.size else 0
    is_fixed = any(section.content != moved[name].content for name, section in sections.items())
    return Image(code.content, data.content, data_address, is_fixed)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except RingletError as failure:
        raise RingletError(f"cannot make an image of {path}: {failure}") from None


def _read_if_compiled(path: Path) -> elf.Elf | None:
    content = files.read_bytes(path)
    if content.startswith(elf.MAGIC):
        with _naming(path):
            return elf.read(content)
    if path.suffix not in _SUFFIXES:
        raise RingletError(
            f"cannot compile {path}; give a file whose name ends in {' or '.join(_SUFFIXES)}, or an ELF file"
        )
    return None


def _place(arguments: Mapping[str, int], symbols: Mapping[str, int]) -> dict[str, int]:
    for name in (*arguments, *symbols):
        if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            raise RingletError(f"{name!r} is not a C name; use the name that the kernel declares")
    placed, address = {}, DMEM_ORIGIN
    for name, words in arguments.items():
        if not isinstance(words, int) or not 1 <= words <= DMEM_WORDS:
            raise RingletError(f"the argument {name} has {words!r} words; give a number from 1 to {DMEM_WORDS}")
        placed[name] = address
        address += 4 * words
    for name, value in symbols.items():
        if name in placed:
            raise RingletError(f"{name} is both an argument and a symbol; place it one way")
        if not isinstance(value, int) or not 0 <= value < 1 << 32:
            raise RingletError(f"the symbol {name} is {value!r}; give a 32-bit address, such as 0x80000000")
    if arguments and symbols.get("__bss_origin", address) < address:
        raise RingletError(f"__bss_origin lies among the arguments; leave it out, or use {address:#x} or more")
    return {"__bss_origin": address, **placed, **symbols}


def _compile(source: Path, output: Path, flags: Sequence[str]) -> Path:
    toolchain.zig([*_COMPILE, "-I", str(SOURCES / "include"), *flags, str(source.absolute()), "-o", str(output)])
    return output


def _runtime_object(name: str, folder: Path) -> Path:
    source = SOURCES / "kernel" / name
    key = cache.key(*_COMPILE, source.read_bytes())
    return cache.checked(f"{key}.o", lambda: _compile(source, folder / f"{name}.o", ()).read_bytes())


def _link(objects: Sequence[Path], symbols: Mapping[str, int], folder: Path) -> Mapping[str, Section]:
    output = folder / "kernel.elf"
    definitions = [f"--defsym={name}={value:#x}" for name, value in symbols.items()]
    script = ["-T", str(SOURCES / "kernel" / "sparsr.ld")]
    try:
        toolchain.zig(["ld.lld", "--gc-sections", *definitions, *script, *map(str, objects), "-o", str(output)])
    except RingletError as failure:
        remedy = next((text for pattern, text in _REMEDIES.items() if re.search(pattern, str(failure))), None)
        raise RingletError(f"{failure}\n{remedy}" if remedy else str(failure)) from None
    sections = elf.read(output.read_bytes()).sections
    if strays := sorted(set(sections) - {".text", ".data", ".bss"}):
        raise RingletError(f"an image has no place for the section {strays[0]}; use ordinary code and variables")
    return dict(sections)


def _check_overlap(symbols: Mapping[str, int], sections: Mapping[str, Section]) -> None:
    for name, address in symbols.items():
        for section_name, section in sections.items():
            is_inside = section_name != ".text" and section.address <= address < section.address + section.size
            if is_inside and name != "__bss_origin":
                raise RingletError(
                    f"{name} at {address:#x} lies in the kernel's own {section_name}; "
                    "set the symbol __bss_origin to an address after it"
                )
