"""Drives any vendor's OAAX library, in this process, through the generation that it speaks."""

from __future__ import annotations

import math
import os
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import resources
from typing import Any

import cffi
import msgpack
import numpy as np

from ringlet.errors import RingletError
from ringlet.oaax import generations
from ringlet.runtime.types import DTYPES, TYPE_NUMBERS

Tensors = Sequence[tuple[str | None, np.ndarray]]
_INTEGER_KEYS = ("n_duplicates", "n_threads_per_duplicate", "runtime_log_level", "queue_capacity")
_TEXT_KEYS = ("log_level", "log_file", "num_threads", "device_type", "precision", "perf_hint")
_POLL_SECONDS = 0.001


class UnansweredError(RingletError):
    """A request was accepted and has no reply yet. One might still come, so the library cannot be used again."""


@dataclass(frozen=True)
class Setup:
    library: str
    model: str
    generation: str | None
    options: Mapping[str, int | str]


def _declarations() -> str:
    """The shipped headers, less what only a C compiler understands."""
    headers = {each.name: each.read_text() for each in (resources.files("ringlet.oaax") / "include").iterdir()}
    text = headers.pop("oaax_types.h") + "".join(headers.values())
    return re.sub(r"^#.*|OAAX_API", "", text, flags=re.MULTILINE) + "void *malloc(size_t); void free(void *);"


class Driver:
    generation: str
    error_getter = "runtime_error_message"

    def __init__(self, ffi: Any, library: Any, setup: Setup) -> None:
        self.ffi, self.library, self.libc = ffi, library, ffi.dlopen(None)
        self._lent: list[Any] = []  # careless libraries keep the pointers that they were initialised with
        self.initialise(setup.options)
        self.load(self.lend(os.fsencode(setup.model)))

    def initialise(self, options: Mapping[str, int | str]) -> None:
        raise NotImplementedError

    def load(self, path: Any) -> None:
        self.check(self.library.runtime_model_loading(path), "load the model")

    def run(self, inputs: Tensors, seconds: float) -> Tensors:
        raise NotImplementedError

    def close(self) -> None:
        self.library.runtime_destruction()

    def lend(self, value: bytes | int) -> Any:
        self._lent.append(self.ffi.new("char[]" if isinstance(value, bytes) else "int *", value))
        return self._lent[-1]

    def text(self, pointer: Any) -> str | None:
        return self.ffi.string(pointer).decode(errors="replace") if pointer else None

    def complaint(self) -> str:
        return self.text(getattr(self.library, self.error_getter)()) or "it gives no reason"

    def check(self, status: int, purpose: str) -> None:
        if status:
            raise RingletError(f"it failed to {purpose}, with status {status}: {self.complaint()}")

    def refuse_options(self, options: Mapping[str, int | str], *known: str) -> None:
        if unknown := options.keys() - set(known):
            raise RingletError(f"the generation {self.generation!r} has no option {min(unknown)!r}; leave it out")

    def block(self, blocks: list[Any], kind: str, values: Any) -> Any:
        """A copy in a block of its own from malloc, which is added to `blocks`."""
        data = values if isinstance(values, bytes) else self.ffi.buffer(self.ffi.new(f"{kind}[]", values))[:]
        if not (pointer := self.libc.malloc(len(data) + 1)):
            raise MemoryError
        blocks.append(pointer)
        self.ffi.memmove(pointer, data, len(data))
        return self.ffi.cast(f"{kind} *", pointer)

    def free(self, *blocks: Any) -> None:
        for block in blocks:
            self.libc.free(block)

    def array(self, number: int, shape: Sequence[int], data: Any, size: int | None = None) -> np.ndarray:
        """A copy of a tensor of a reply."""
        if number not in DTYPES:
            raise RingletError(f"its reply has the element type {number}, which Ringlet lacks; convert it to floats")
        needed = math.prod(shape) * DTYPES[number].itemsize
        if min(shape, default=0) < 0 or (size is not None and size != needed) or (needed and not data):
            raise RingletError(f"a tensor of its reply does not fill its shape {list(shape)}; tell its vendor")
        return np.frombuffer(bytearray(self.ffi.buffer(data, needed)), DTYPES[number]).reshape(shape)


class Original(Driver):
    generation = "original"

    def initialise(self, options: Mapping[str, int | str]) -> None:
        self.refuse_options(options, "acceleration", "runtime_count")
        values = (int(options.get(name, 1)) for name in ("acceleration", "runtime_count"))
        self.check(self.library.runtime_core_runtime_init(*values), "initialise")

    def load(self, path: Any) -> None:
        self.check(self.library.runtime_core_model_read(path), "load the model")

    def run(self, inputs: Tensors, seconds: float) -> Tensors:
        arrays = [array for _, array in inputs]
        values = [len(arrays), *(each.tobytes() for each in arrays), "json", True, *(each.ndim for each in arrays)]
        message = b"".join(map(msgpack.packb, [*values, *(size for each in arrays for size in each.shape)]))
        out, size = self.ffi.new("char **"), self.ffi.new("size_t *")
        self.check(self.library.runtime_core_exec(message, len(message), out, size), "run")
        try:
            reply = msgpack.unpackb(self.ffi.buffer(out[0], size[0]) if out[0] else b"")
            parts = zip(reply["Outputs"].items(), reply["OutputDataTypes"], reply["OutputShapes"], strict=True)
            return [
                (name, self.array(number, shape, self.ffi.from_buffer(data), len(data)))
                for (name, data), number, shape in parts
            ]
        except (ValueError, KeyError, TypeError, AttributeError) as failure:
            raise RingletError(f"its reply is not OAAX's MessagePack ({failure!r}); use a newer runtime") from None
        finally:
            self.library.runtime_core_free()

    def close(self) -> None:
        self.library.runtime_core_finalize()


class Synchronous(Driver):
    generation = "sync"

    def initialise(self, options: Mapping[str, int | str]) -> None:
        self.refuse_options(options)
        self.check(self.library.runtime_initialization(), "initialise")

    def request(self, blocks: list[Any], inputs: Tensors) -> Any:
        names = [self.block(blocks, "char", name.encode() + b"\0") for name, _ in inputs if name]
        arrays = [array for _, array in inputs]
        fields = (
            len(arrays),
            self.block(blocks, "char *", names) if names else self.ffi.NULL,
            self.block(blocks, "tensor_data_type", [TYPE_NUMBERS[each.dtype] for each in arrays]),
            self.block(blocks, "size_t", [each.ndim for each in arrays]),
            self.block(blocks, "size_t *", [self.block(blocks, "size_t", each.shape) for each in arrays]),
            self.block(blocks, "void *", [self.block(blocks, "void", each.tobytes()) for each in arrays]),
        )
        return self.block(blocks, "tensors_struct", [fields])

    def copies(self, reply: Any) -> Tensors:
        tensors = []
        for index in range(reply.num_tensors):
            name = self.text(reply.names[index]) if reply.names else None
            shape = [reply.shapes[index][axis] for axis in range(reply.ranks[index])]
            tensors.append((name, self.array(reply.data_types[index], shape, reply.data[index])))
        return tensors

    def run(self, inputs: Tensors, seconds: float) -> Tensors:
        blocks: list[Any] = []
        reply = self.ffi.new("tensors_struct *")
        try:
            self.check(self.library.runtime_inference_execution(self.request(blocks, inputs), reply), "run")
            try:
                return self.copies(reply)
            finally:
                self.library.runtime_inference_cleanup()
        finally:
            self.free(*blocks)


class Version1(Synchronous):
    generation = "v1"

    def initialise(self, options: Mapping[str, int | str]) -> None:
        if not options:
            return super().initialise(options)
        keys = [self.lend(key.encode()) for key in options]
        is_integer = {key: isinstance(value, int) and key not in _TEXT_KEYS for key, value in options.items()}
        values = [
            self.lend(int(value) if is_integer[key] or key in _INTEGER_KEYS else str(value).encode())
            for key, value in options.items()
        ]
        self.check(self.library.runtime_initialization_with_args(len(keys), keys, values), "initialise")

    def run(self, inputs: Tensors, seconds: float) -> Tensors:
        deadline, out = time.monotonic() + seconds, self.ffi.new("tensors_struct **")
        # A refused request is left unfreed: some libraries free it themselves, against the standard.
        self.check(self.library.send_input(self.request([], inputs)), "accept the request")
        complaints = dict[str, None]()  # v1 does not tell "nothing yet" from a failure
        while self.library.receive_output(out):
            if len(complaints) < 3:
                complaints[self.complaint()] = None
            if time.monotonic() > deadline:
                raise UnansweredError(" / ".join(complaints))
            time.sleep(_POLL_SECONDS)
        reply = out[0]
        try:
            return self.copies(reply)
        finally:
            for blocks in filter(None, (reply.names, reply.shapes, reply.data)):
                self.free(*blocks[0 : reply.num_tensors], blocks)
            self.free(reply.data_types, reply.ranks, reply)


class Version2(Driver):
    generation = "v2"
    error_getter = "runtime_get_error"
    _last_id = 0

    def initialise(self, options: Mapping[str, int | str]) -> None:
        keys, values = (
            self.ffi.new("const char *[]", [self.lend(str(each).encode()) for each in side])
            for side in (options, options.values())
        )
        self._lent += [keys, values]
        self._config = (len(options), keys, values)
        self.check(self.library.runtime_init(self._config), "initialise")

    def load(self, path: Any) -> None:
        model = self.ffi.new("ModelConfig *", {"file_path": path, "config": self._config})
        self.check(self.library.runtime_load_models(1, model), "load the model")

    def run(self, inputs: Tensors, seconds: float) -> Tensors:
        blocks: list[Any] = []
        self._last_id = self._last_id % (1 << 30) + 1
        descriptors = [self._descriptor(blocks, name, array) for name, array in inputs]
        fields = self._last_id, len(inputs), self.block(blocks, "TensorDescriptor", descriptors)
        if status := self.library.runtime_enqueue_input(0, self.block(blocks, "Tensors", [fields])):
            self.free(*blocks)
        self.check(status, "accept the request")
        deadline, model, out = time.monotonic() + seconds, self.ffi.new("int *"), self.ffi.new("Tensors **")
        while True:
            milliseconds = min(max(math.ceil((deadline - time.monotonic()) * 1000), 0), 1000)
            status = self.library.runtime_retrieve_output(model, out, milliseconds)
            if status not in (self.library.RUNTIME_STATUS_NO_OUTPUT_AVAILABLE, self.library.RUNTIME_STATUS_TIMEOUT):
                self.check(status, "run")
                return self._take(out[0])
            if time.monotonic() > deadline:
                raise UnansweredError(self.complaint())
            time.sleep(_POLL_SECONDS)

    def _descriptor(self, blocks: list[Any], name: str | None, array: np.ndarray) -> tuple:
        if name is None:
            raise RingletError("v2 needs the names of the model's inputs; give `inputs`, or keep its manifest with it")
        shape, data = self.block(blocks, "int", array.shape), self.block(blocks, "void", array.tobytes())
        text = self.block(blocks, "char", name.encode() + b"\0")
        return text, TYPE_NUMBERS[array.dtype], array.ndim, shape, array.nbytes, data

    def _take(self, reply: Any) -> Tensors:
        tensors = list(reply.tensors[0 : reply.num_tensors])
        try:
            if reply.id != self._last_id:
                raise UnansweredError(f"a reply came to request {reply.id} instead")
            return [(self.text(tensor.name), self._copy(tensor)) for tensor in tensors]
        finally:
            self.free(*(block for tensor in tensors for block in (tensor.name, tensor.shape, tensor.data)))
            self.free(reply.tensors, reply)

    def _copy(self, tensor: Any) -> np.ndarray:
        shape = [tensor.shape[axis] for axis in range(tensor.rank)]
        return self.array(tensor.data_type, shape, tensor.data, tensor.data_size)

    def close(self) -> None:
        self.library.runtime_cleanup()


def open_driver(setup: Setup) -> Driver:
    """For the newest generation that the library has, unless one is asked for."""
    ffi = cffi.FFI()
    ffi.cdef(_declarations())
    try:
        library = ffi.dlopen(setup.library, os.RTLD_NOW | os.RTLD_LOCAL)
    except OSError as failure:
        raise RingletError(f"{failure}; check that it is for this machine and has its libraries beside it") from None
    telling = {each: generations.SYMBOLS[each][0] for each in generations.chosen(setup.generation)}
    drivers = {each.generation: each for each in (Original, Synchronous, Version1, Version2)}
    for generation, symbol in telling.items():
        if hasattr(library, symbol):
            return drivers[generation](ffi, library, setup)
    raise RingletError(f"it does not export {' or '.join(telling.values())}; give an OAAX runtime that does")
