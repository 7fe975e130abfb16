"""The Python binding of the host library."""

from __future__ import annotations

import atexit
import functools
import operator
import os
import shutil
import tempfile
import threading
import time
import weakref
from pathlib import Path
from typing import Any, Self

import cffi
import numpy as np
from numpy.typing import ArrayLike, NDArray

from ringlet.errors import RingletError
from ringlet.sparsr.image import Image
from ringlet.sparsr.sdk import write_sdk

_ROW_BYTES = 512
_MOST_COMPRESSED_LANES = 48
_MESSAGE_BYTES = 1024
_DECLARATIONS = """
    void sparsr_kernel_init(void);
    uint32_t sparsr_wide_bytes(void);
    void sparsr_load_batch(const void *, uint32_t, uint32_t);
    void sparsr_execute_batch(uint32_t);
    uint32_t sparsr_read_status(void);
    void sparsr_write_data_wmem(const void *, uint32_t);
    void sparsr_write_data_wmem_raw(const void *, uint32_t);
    uint8_t *sparsr_read_data_wmem(uint32_t);
    void sparsr_write_data_dmem(const void *, uint32_t, uint32_t);
    uint32_t *sparsr_read_data_dmem(uint32_t, uint32_t);
    void ringlet_sparsr_capture_errors(char *, size_t);
"""

_opening = threading.Lock()
_open_devices: weakref.WeakValueDictionary[Path, Device] = weakref.WeakValueDictionary()


class Device:
    """The Sparsr device that `SPARSR_BACKEND` names, with its memories cleared. Failures raise `RingletError`.

    `library` is the path of a `libsparsr_host.so`; by default, Ringlet's own. A library has one device, so it has one
    open `Device` at a time. IMEM and DMEM addresses count 32-bit words.
    """

    def __init__(self, library: str | os.PathLike[str] | None = None) -> None:
        self._lock = threading.RLock()
        self._is_open = True
        with _opening:
            self._path = _own_library() if library is None else Path(os.path.realpath(library))
            if self._path in _open_devices:
                raise RingletError("this library's Sparsr device is already open; share that Device, or close it")
            self._library = _load(self._path)
            self._capture = getattr(self._library, "ringlet_sparsr_capture_errors", None)
            self._message = _interface().new("char[]", _MESSAGE_BYTES)
            self.reset()
            _open_devices[self._path] = self

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Stops any batch, and lets the device be opened again."""
        with _opening, self._lock:
            if not self._is_open:
                return
            try:
                if self._has_batch:
                    self.reset()
            finally:
                self._is_open = False
                del _open_devices[self._path]

    def reset(self) -> None:
        """Stops any batch and clears every memory. It also replaces a VM process that has died."""
        self._has_batch = False
        self._call("sparsr_kernel_init")
        if (width := self._call("sparsr_wide_bytes")) != _ROW_BYTES:
            raise RingletError(f"no device answers with rows of {_ROW_BYTES} bytes (got {width}); check SPARSR_BACKEND")

    def load(self, image: Image | str | os.PathLike[str], address: int = 0) -> None:
        """Copies an image's code to IMEM and its data to DMEM, once any batch has ended."""
        loaded = image if isinstance(image, Image) else Image.read(image)
        address = _unsigned(address, "address")
        if loaded.runs_only_at_zero and address:
            raise RingletError(
                f"the image holds addresses of its own code, so it cannot run at {address}; load it at 0"
            )
        if loaded.data:
            self.read_words(loaded.data_address, len(loaded.data) // 4)  # fails before anything has changed
        self.wait()
        self._call("sparsr_load_batch", _interface().from_buffer(loaded.code), address, len(loaded.code) // 4)
        if loaded.data:
            self.write_words(loaded.data_address, np.frombuffer(loaded.data, "<u4"))

    def start(self, address: int = 0) -> None:
        """Starts a batch, once any earlier one has ended, and does not wait for it."""
        address = _unsigned(address, "address")
        self.wait()
        self._call("sparsr_execute_batch", address)
        self._has_batch = True

    def done(self) -> bool:
        """Whether the batch has ended. Raises, once, if it ended in a fault."""
        with self._lock:
            had_batch, self._has_batch = self._has_batch, False
            status = self._call("sparsr_read_status")
            self._has_batch = had_batch and not status
        if had_batch and (fault := status >> 8 & 0xFF):
            raise RingletError(f"the batch ended with fault {fault}; see the library's message on standard error")
        return bool(status)

    def wait(self, timeout: float | None = None) -> None:
        """Waits for the batch to end. If `timeout` seconds pass first, it raises, and the batch goes on."""
        started = time.monotonic()
        while self._has_batch and not self.done():
            if timeout is not None and time.monotonic() - started >= timeout:
                raise RingletError(f"the batch is still running after {timeout} s; wait again, or reset the device")

    def run(self, address: int = 0, timeout: float | None = None) -> None:
        self.start(address)
        self.wait(timeout)

    def write_row(self, row: int, vector: ArrayLike, *, compressed: bool = False) -> None:
        """Writes 512 `uint8`. A compressed transfer takes at most 48 non-zero 32-bit lanes."""
        data = _array(vector)
        if data.dtype != np.uint8 or data.shape != (_ROW_BYTES,):
            raise RingletError(
                f"a row is {_ROW_BYTES} uint8, and this is {data.dtype} of shape {data.shape}; "
                "pack 4096 bits with numpy.packbits(bits, bitorder='little')"
            )
        data = np.ascontiguousarray(data)
        if compressed and (lanes := np.count_nonzero(data.view(np.uint32))) > _MOST_COMPRESSED_LANES:
            raise RingletError(
                f"the vector has {lanes} non-zero lanes, and a compressed transfer carries {_MOST_COMPRESSED_LANES}; "
                "pass compressed=False"
            )
        function = "sparsr_write_data_wmem" if compressed else "sparsr_write_data_wmem_raw"
        self._call(function, _interface().from_buffer(data), _unsigned(row, "row"))

    def read_row(self, row: int) -> NDArray[np.uint8]:
        return np.frombuffer(self._read(_ROW_BYTES, "sparsr_read_data_wmem", _unsigned(row, "row")), np.uint8)

    def write_words(self, address: int, words: ArrayLike) -> None:
        """Writes one integer, or a list of them, to DMEM. Negative ones are written in two's complement."""
        values = np.atleast_1d(_array(words))
        is_integral = values.dtype.kind in "iu" or not values.size
        if values.ndim != 1 or not is_integral:
            raise RingletError(f"the words are {values.dtype} of shape {values.shape}; give a flat list of integers")
        if values.size and not -(1 << 31) <= int(values.min()) <= int(values.max()) < 1 << 32:
            raise RingletError("a word does not fit 32 bits; give values from -2**31 to 2**32 - 1")
        data = _interface().from_buffer(values.astype(np.uint32))
        self._call("sparsr_write_data_dmem", data, _unsigned(address, "address"), _unsigned(values.size, "count"))

    def read_words(self, address: int, count: int = 1) -> NDArray[np.uint32]:
        address, count = _unsigned(address, "address"), _unsigned(count, "count")
        return np.frombuffer(self._read(4 * count, "sparsr_read_data_dmem", address, count), np.uint32)

    def _read(self, size: int, function: str, *arguments: int) -> bytearray:
        with self._lock:
            pointer = self._call(function, *arguments)
            if not pointer:
                raise RingletError(f"{function} failed; see the library's message on standard error")
            return bytearray(_interface().buffer(pointer, size))

    def _call(self, function: str, *arguments: object) -> Any:
        with self._lock:
            if not self._is_open:
                raise RingletError("this Device is closed; open a new one")
            call = getattr(self._library, function, None)
            if call is None:
                raise RingletError(f"{self._path} lacks {function}; give the path of a current libsparsr_host.so")
            if self._capture is None:
                return call(*arguments)
            self._message[0] = b"\0"
            try:
                self._capture(self._message, _MESSAGE_BYTES)
                result = call(*arguments)
            finally:
                self._capture(_interface().NULL, 0)
            if message := _interface().string(self._message):
                raise RingletError(message.decode(errors="replace"))
            return result


def _unsigned(value: int, what: str) -> int:
    if not isinstance(value, int | np.integer) or not 0 <= value < 1 << 32:
        raise RingletError(f"the {what} is {value!r}; give a whole number from 0 to 2**32 - 1")
    return operator.index(value)


def _array(values: ArrayLike) -> NDArray[Any]:
    try:
        return np.asarray(values)
    except ValueError:
        raise RingletError("the values do not form an array; give a flat list or a NumPy array") from None


@functools.cache
def _interface() -> cffi.FFI:
    interface = cffi.FFI()
    interface.cdef(_DECLARATIONS)
    return interface


@functools.cache
def _load(path: Path) -> Any:
    try:
        return _interface().dlopen(str(path))
    except OSError as failure:
        raise RingletError(f"{failure}; give the path of a libsparsr_host.so") from None


@functools.cache
def _own_library() -> Path:
    """The cache is flat, and the library finds its backends by the SDK's layout, so that is made in a new folder."""
    folder, maker = tempfile.mkdtemp(prefix="ringlet-sparsr-"), os.getpid()

    @atexit.register
    def remove() -> None:
        if os.getpid() == maker:
            shutil.rmtree(folder, ignore_errors=True)

    return write_sdk(os.path.realpath(folder))
