"""What the Sparsr tests share: private copies of the library, and an encoder of instructions."""

import atexit
import ctypes
import functools
import os
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np

from ringlet.sparsr import Device, Image, write_sdk

BACKENDS = ["vm", "vmproc"]
IMEM_WORDS = DMEM_WORDS = 16384
ROWS = 32
DONE, NOT_INITIALISED, DEVICE_LOST, NO_DEVICE = 1, 0xFD01, 0xFE01, 0xFF01
RETURN, LOOP_FOR_EVER = 0x00008067, 0x0000006F

_POINTER, _WORD = ctypes.c_void_p, ctypes.c_uint32
SIGNATURES = {
    "kernel_init": (None,),
    "wide_bytes": (_WORD,),
    "load_batch_from_bin": (None, _POINTER, _WORD),
    "load_batch": (None, _POINTER, _WORD, _WORD),
    "execute_batch": (None, _WORD),
    "read_status": (_WORD,),
    "write_data_dmem": (None, _POINTER, _WORD, _WORD),
    "read_data_dmem": (_POINTER, _WORD, _WORD),
    **{f"write_data_{name}": (None, _POINTER, _WORD) for name in ("wmem", "wmem_raw", "cmem", "cmem_raw")},
    **{f"read_data_{name}": (_POINTER, _WORD) for name in ("wmem", "wmem_raw", "cmem", "cmem_raw")},
}
_CODEC = dict.fromkeys(("lil_comp_32b", "lil_decomp_32b"), (_POINTER, _POINTER, ctypes.c_uint8))


@functools.cache
def sdk():
    folder = Path(tempfile.mkdtemp(prefix="ringlet-test-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    write_sdk(folder)
    return folder


def private_library(folder, monkeypatch, backend, **settings):
    """A copy of the library is loaded anew, so it has its own device and chooses its own backend."""
    for name in [name for name in os.environ if name.startswith("SPARSR_")]:
        monkeypatch.delenv(name)
    if backend is not None:
        monkeypatch.setenv("SPARSR_BACKEND", backend)
    for name, value in settings.items():
        monkeypatch.setenv(f"SPARSR_VM_{name.upper()}", str(value))
    root = Path(tempfile.mkdtemp(dir=folder))
    for part in ("lib", "bin"):
        shutil.copytree(sdk() / part, root / part)
    return root / "lib" / "libsparsr_host.so"


def private_device(folder, monkeypatch, backend="vm", **settings):
    return Device(private_library(folder, monkeypatch, backend, **settings))


class Host:
    """The C interface, with nothing in between."""

    def __init__(self, path):
        library = ctypes.CDLL(str(path))
        for name, (result, *arguments) in (SIGNATURES | _CODEC).items():
            function = getattr(library, f"sparsr_{name}")
            function.restype, function.argtypes = result, arguments
            setattr(self, name, function)

    def load(self, code, address=0):
        self.load_batch(words(code), address, len(code))

    def wait(self):
        deadline = time.monotonic() + 30
        while not (status := self.read_status()):
            assert time.monotonic() < deadline
        return status

    def run(self, address=0):
        self.execute_batch(address)
        return self.wait()

    def row(self, row):
        return ctypes.string_at(self.read_data_wmem(row), 512)

    def words(self, address, count):
        return np.frombuffer(ctypes.string_at(self.read_data_dmem(address, count), 4 * count), np.uint32).tolist()

    def memories(self):
        return self.words(0, DMEM_WORDS), [self.row(row) for row in range(ROWS)]


def words(values):
    return np.array(values, "<u4").tobytes()


def image(*code):
    return Image(words(code))


def vector(random, lanes=128):
    """512 bytes with exactly that many non-zero lanes."""
    values = np.zeros(128, np.uint32)
    values[random.choice(128, lanes, replace=False)] = random.integers(1, 1 << 32, lanes)
    return values.view(np.uint8)


def r_type(opcode, funct3, funct7, rd, rs1, rs2):
    return funct7 << 25 | rs2 << 20 | rs1 << 15 | funct3 << 12 | rd << 7 | opcode


def i_type(opcode, funct3, rd, rs1, immediate):
    return (immediate & 0xFFF) << 20 | rs1 << 15 | funct3 << 12 | rd << 7 | opcode


def s_type(opcode, funct3, rs1, rs2, immediate):
    return r_type(opcode, funct3, immediate >> 5 & 0x7F, immediate & 31, rs1, rs2)


def branch(funct3, rs1, rs2, offset):
    return s_type(0x63, funct3, rs1, rs2, offset & 0x7FE | offset >> 11 & 1 | offset >> 1 & 0x800)


def jump(rd, offset):
    scattered = (offset >> 20 & 1) << 19 | (offset >> 1 & 0x3FF) << 9 | (offset >> 11 & 1) << 8 | offset >> 12 & 0xFF
    return scattered << 12 | rd << 7 | 0x6F


def add_immediate(rd, rs1, immediate):
    return i_type(0x13, 0, rd, rs1, immediate)


def constant(rd, value):
    return [(value + 0x800) & 0xFFFFF000 | rd << 7 | 0x37, add_immediate(rd, rd, value)]


def load_word(rd, base, offset):
    return i_type(0x03, 2, rd, base, offset)


def store_word(source, base, offset):
    return s_type(0x23, 2, base, source, offset)


def wide_load(wd, row, base=0):
    return i_type(0x0B, 4, wd, base, row)


def wide_store(ws, row, base=0):
    return s_type(0x0B, 6, base, ws, row)


def storing(value, word=0):
    """Code that sets a word of DMEM, and leaves the start of DMEM in x5."""
    return [*constant(5, 0x80000000), *constant(6, value), store_word(6, 5, 4 * word)]


# Waits for word 0 of DMEM to be set, then copies it to word 1.
MAILBOX = [*constant(5, 0x80000000), load_word(6, 5, 0), branch(0, 6, 0, -4), store_word(6, 5, 4), RETURN]


def counting(steps):
    """Code that takes twice that many instructions to store the number in word 0."""
    loop = [add_immediate(7, 7, 1), branch(1, 7, 6, -4)]
    return [*constant(5, 0x80000000), *constant(6, steps), *loop, store_word(7, 5, 0), RETURN]
