"""A running stream."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np

from ringlet.errors import RingletError
from ringlet.runtime import ahead, binding, library
from ringlet.runtime.binary import Binary, Context, Signature
from ringlet.runtime.tensors import Argument, as_array, as_inputs, check_names, view
from ringlet.runtime.types import Role


class Stream:
    """One signal going through a program. Make one with `Program.stream`, and use it from one thread at a time."""

    def __init__(self, binary: Binary, signature: Signature, initial_states: Mapping[str, Any] | None = None) -> None:
        self._inputs = signature.with_role(Role.INPUT, Role.CONTROL)
        self._outputs = signature.with_role(Role.OUTPUT)
        self._streamed = signature.with_role(Role.INPUT)
        self._argument_count = len(signature.arguments)
        self._is_per_call = binary.report_of(signature)["mode"] == "per-call"
        context = Context(binary, signature, self._initial_arrays(signature, initial_states))
        self._context: Context | None = context
        self._input_views: dict[str, np.ndarray] = {}

        native = binding.load()
        convert = functools.partial(_converted, signature.by_name(Role.INPUT, Role.CONTROL))
        self._port = binding.open_port(context.handle, signature.arguments, convert, (context, self._input_views))
        self._step = native.step
        self._advance = native.advance

    def _initial_arrays(self, signature: Signature, given: Mapping[str, Any] | None) -> dict[str, np.ndarray]:
        if given is None:
            return {}
        known = signature.with_role(Role.STATE)
        if isinstance(given, Mapping):  # the name of a streamed input stands for its window
            known |= {name: argument for name, argument in self._streamed.items() if name in given}
        check_names(given, list(known), "state")
        return {name: as_array(name, value, known[name][1].dtype) for name, value in given.items()}

    @property
    def inputs(self) -> Mapping[str, np.ndarray]:
        """Views of the stream's own memory, for the next hop of each input and for each control."""
        return _Views(self._inputs, self._input_view)

    @property
    def outputs(self) -> Mapping[str, np.ndarray]:
        """Views of the last `step`'s results, valid until the stream moves again. Empty during the delay."""
        return _Views(self._outputs, self._output_view)

    def step(self) -> None:
        """Runs exactly one hop, in place."""
        self._step(self._port)

    def push(self, inputs: Any) -> dict[str, np.ndarray]:
        """Feeds any number of frames and sets any controls. Gives the output frames that became complete.

        `inputs` is a dict of arrays by name, or a bare array where one input is streamed.
        """
        return self._advance(self._port, inputs)

    def flush(self) -> dict[str, np.ndarray]:
        """Ends the signal, and gives the remaining outputs."""
        return self._advance(self._port)

    def reset(self) -> None:
        """Goes back to the start, with the initial states. Controls keep their values."""
        context = self._open_context()
        _call(context, context.lib.ringlet_reset)

    def save(self) -> bytes:
        """Everything that the stream remembers, for `restore` on any stream of the same program."""
        context = self._open_context()
        saved = bytearray(context.lib.ringlet_saved_size(context.handle))
        _call(context, context.lib.ringlet_save, context.ffi.from_buffer(saved), len(saved))
        return bytes(saved)

    def restore(self, saved: bytes) -> None:
        """Goes on from where `save` was called, with the controls as they were then."""
        if not isinstance(saved, bytes | bytearray | memoryview):
            raise RingletError(f"pass the bytes that `save` gave, not {type(saved).__name__}")
        context = self._open_context()
        current = ahead.unwrapped(bytes(saved), self._streamed.values())
        _call(context, context.lib.ringlet_restore, current, len(current))

    def close(self) -> None:
        """The memory is freed once no view of it is left."""
        self._context = None
        self._port = None
        self._input_views = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open_context(self) -> Context:
        if (context := self._context) is None:
            raise RingletError("the stream is closed; make another with `program.stream()`")
        return context

    def _locate(self, index: int, is_writable: bool) -> np.ndarray | None:
        context = self._open_context()
        pointers = context.ffi.new("ringlet_tensor *[]", self._argument_count)
        pointers[index] = tensor = context.ffi.new("ringlet_tensor *")
        _call(context, context.lib.ringlet_locate, pointers)
        return view(context.ffi, tensor, context.handle, is_writable) if tensor.data else None

    def _input_view(self, name: str) -> np.ndarray:
        if (found := self._input_views.get(name)) is not None:
            return found
        index, argument = self._inputs[name]
        if name in self._streamed:
            hop = np.zeros(argument.shape, argument.dtype)
            if binding.load().stage(self._port, index, hop.ctypes.data):
                self._input_views[name] = hop
                return hop
        found = self._locate(index, is_writable=True)
        assert found is not None
        if name in self._streamed:
            self._input_views[name] = found
        return found

    def _output_view(self, name: str) -> np.ndarray:
        index, argument = self._outputs[name]
        if (found := self._locate(index, is_writable=False)) is None:
            return np.empty(_nothing(argument), argument.dtype)
        return found[0, ...] if self._is_per_call and len(found) else found


def _call(context: Context, function: Any, *arguments: Any) -> None:
    """Each call has an error of its own, since one that overlaps another must not overwrite the other's."""
    error = context.ffi.new("ringlet_error *")
    if function(context.handle, *arguments, error):
        raise library.error_from(error)


def _converted(inputs: Mapping[str, Argument], chunk: Any, position: int) -> dict[str, np.ndarray]:
    """A bare array is for the only streamed input."""
    streamed = [name for name, argument in inputs.items() if argument.role is Role.INPUT]
    if len(streamed) == 1 and not isinstance(chunk, Mapping):
        chunk = {streamed[0]: chunk}
    try:
        return as_inputs(chunk, inputs)
    except RingletError as refusal:
        raise binding.about_member(refusal, position) from None


def _nothing(argument: Argument) -> tuple[int, ...]:
    """The shape of an output without a time axis until the flush: empty, so that joining on the first axis works."""
    return (0, *argument.shape[1:])


class _UnknownNameError(RingletError, KeyError):
    __str__ = RingletError.__str__


class _Views(Mapping[str, np.ndarray]):
    def __init__(self, names: Mapping[str, Any], locate: Any) -> None:
        self._names, self._locate = names, locate

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._names:
            raise _UnknownNameError(f"there is no {name!r} here; the names are {', '.join(map(repr, self._names))}")
        return self._locate(name)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def context_of(stream: Stream) -> Context:
    """For profiling."""
    return stream._open_context()
