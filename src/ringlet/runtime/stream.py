"""A running stream."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

import numpy as np

from ringlet.errors import RingletError
from ringlet.runtime.ahead import pack_ahead, unpack_ahead
from ringlet.runtime.binary import Binary, Context, Signature
from ringlet.runtime.tensors import Argument, as_array, check_names, describe, new_output, view
from ringlet.runtime.types import Kind, Role


class Stream:
    """One signal going through a program. Make one with `Program.stream`, and use it from one thread at a time."""

    def __init__(self, binary: Binary, signature: Signature, initial_states: Mapping[str, Any] | None = None) -> None:
        states = signature.with_role(Role.STATE)
        check_names({} if initial_states is None else initial_states, list(states), "state")
        initial = {name: as_array(name, value, states[name][1].dtype) for name, value in (initial_states or {}).items()}
        self._context: Context | None = Context(binary, signature, initial)
        self._inputs = signature.with_role(Role.INPUT, Role.CONTROL)
        self._outputs = signature.with_role(Role.OUTPUT)
        self._streamed = signature.with_role(Role.INPUT)
        self._is_per_call = binary.report["functions"][signature.function][Kind.STREAMING.name]["mode"] == "per-call"
        self._ahead: dict[str, np.ndarray] = {}  # frames that wait for the other inputs, beyond what the runtime holds
        self._input_views: dict[str, np.ndarray] = {}
        self._lock = threading.Lock()
        self._execute, self._null = binary.lib.ringlet_execute, binary.ffi.NULL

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
        # This is `_using` written out, since a context manager costs more than a small model's step.
        if (context := self._context) is None or not self._lock.acquire(False):
            raise self._unavailable()
        try:
            if self._execute(context.handle, self._null, context.error):
                context.check(True)
        finally:
            self._lock.release()

    def push(self, inputs: Mapping[str, Any]) -> dict[str, np.ndarray]:
        """Feeds any number of frames and sets any controls. Gives the output frames that became complete."""
        check_names(inputs, list(self._inputs), "input")
        arrays = {name: as_array(name, value, self._inputs[name][1].dtype) for name, value in inputs.items()}
        with self._using() as context:
            ahead = self._hold_back(context, arrays) if len(self._streamed) > 1 else {}
            for name, (index, _) in self._inputs.items():
                context.pointers[index] = context.tensors + index if name in arrays else context.ffi.NULL
                if name in arrays:
                    describe(context.ffi, context.tensors[index], arrays[name])
            results = self._advance(context, context.lib.ringlet_measure_push, context.lib.ringlet_push, is_end=False)
            self._ahead = ahead
            return results

    def flush(self) -> dict[str, np.ndarray]:
        """Ends the signal, and gives the remaining outputs."""
        with self._using() as context:
            if self._ahead:
                raise RingletError(
                    f"{next(iter(self._ahead))!r} is longer than the other inputs; push their rest first"
                )
            return self._advance(context, context.lib.ringlet_measure_flush, context.lib.ringlet_flush, is_end=True)

    def reset(self) -> None:
        """Goes back to the start, with the initial states. Controls keep their values."""
        with self._using() as context:
            context.check(context.lib.ringlet_reset(context.handle, context.error))
            self._ahead = {}

    def save(self) -> bytes:
        """Everything that the stream remembers, for `restore` on any stream of the same program."""
        with self._using() as context:
            saved = bytearray(context.lib.ringlet_saved_size(context.handle))
            context.check(
                context.lib.ringlet_save(context.handle, context.ffi.from_buffer(saved), len(saved), context.error)
            )
            return pack_ahead(self._streamed, bytes(saved), self._ahead)

    def restore(self, saved: bytes) -> None:
        """Goes on from where `save` was called, with the controls as they were then."""
        if not isinstance(saved, bytes | bytearray | memoryview):
            raise RingletError(f"pass the bytes that `save` gave, not {type(saved).__name__}")
        with self._using() as context:
            own, ahead = unpack_ahead(self._streamed, bytes(saved))
            context.check(context.lib.ringlet_restore(context.handle, own, len(own), context.error))
            self._ahead = ahead

    def close(self) -> None:
        """The memory is freed once no view of it is left."""
        self._context, self._input_views, self._ahead = None, {}, {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _unavailable(self) -> RingletError:
        if self._context is None:
            return RingletError("the stream is closed; make another with `program.stream()`")
        return RingletError("another thread is using this stream; give each thread its own")

    @contextmanager
    def _using(self) -> Iterator[Context]:
        if (context := self._context) is None or not self._lock.acquire(blocking=False):
            raise self._unavailable()
        try:
            yield context
        finally:
            self._lock.release()

    def _advance(self, context: Context, measure: Any, run: Any, is_end: bool) -> dict[str, np.ndarray]:
        context.check(measure(context.handle, context.pointers, context.error))
        results = {}
        for name, (index, argument) in self._outputs.items():
            tensor = context.tensors[index]
            is_due = is_end or argument.time_axis is not None
            results[name] = new_output(argument, tuple(tensor.shape[0 : tensor.rank]) if is_due else _nothing(argument))
            tensor.data = context.ffi.from_buffer(results[name])
        context.check(run(context.handle, context.pointers, context.error))
        return results

    def _hold_back(self, context: Context, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Joins the arrays to what was held back, and takes off again what is too far ahead of the other inputs."""
        pending, steps, borrowed = {}, [], arrays.keys() - self._ahead.keys()
        for name, (index, argument) in self._streamed.items():
            axis, given = argument.time_axis or 0, arrays.get(name)
            if given is not None and (
                given.ndim != len(argument.shape) or np.delete(np.subtract(given.shape, argument.shape), axis).any()
            ):
                return self._ahead  # for the runtime to refuse
            if name in self._ahead:
                arrays[name] = self._ahead[name] if given is None else np.concatenate([self._ahead[name], given], axis)
            pending[name] = context.lib.ringlet_tool_pending(context.handle, index)
            steps.append((pending[name] + (arrays[name].shape[axis] if name in arrays else 0)) // argument.shape[axis])
        ahead = {}
        for name, (_, argument) in self._streamed.items():
            axis = argument.time_axis or 0
            room = (min(steps) + 1) * argument.shape[axis] - pending[name]
            if name in arrays and arrays[name].shape[axis] > room:
                arrays[name], rest = np.split(arrays[name], [room], axis)
                ahead[name] = rest.copy() if name in borrowed else rest
        return ahead

    def _locate(self, index: int, is_writable: bool) -> np.ndarray | None:
        with self._using() as context:
            pointers = context.ffi.new("ringlet_tensor *[]", len(context.tensors))
            pointers[index] = tensor = context.tensors + index
            context.check(context.lib.ringlet_locate(context.handle, pointers, context.error))
            return view(context.ffi, tensor, context.handle, is_writable) if tensor.data else None

    def _input_view(self, name: str) -> np.ndarray:
        if (found := self._input_views.get(name)) is None:
            found = self._locate(self._inputs[name][0], is_writable=True)
            assert found is not None
            if name in self._streamed:
                self._input_views[name] = found
        return found

    def _output_view(self, name: str) -> np.ndarray:
        index, argument = self._outputs[name]
        if (found := self._locate(index, is_writable=False)) is None:
            return np.empty(_nothing(argument), argument.dtype)
        return found[0, ...] if self._is_per_call and len(found) else found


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
