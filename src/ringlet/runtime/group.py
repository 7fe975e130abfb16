"""Steps several streams together."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ringlet.errors import RingletError
from ringlet.runtime import library
from ringlet.runtime.binary import Binary, Signature
from ringlet.runtime.stream import Stream


def step_together(binary: Binary, signature: Signature, streams: Iterable[Stream]) -> None:
    """May be called from several threads at once, each of which then gets scratch memory of its own."""
    if not isinstance(streams, Iterable):
        raise RingletError(f"pass a list of streams, not {type(streams).__name__}")
    idle, held, handles = binary.idle_groups[signature.function], list[Stream](), []
    try:
        group, error = idle.pop()
    except IndexError:
        group, error = _new_group(binary, signature)
    try:
        for stream in streams:
            if not isinstance(stream, Stream):
                raise RingletError(f"pass streams of this program, not {type(stream).__name__}")
            if (context := stream._context) is None or not stream._lock.acquire(False):
                cause = "it is listed twice" if stream in held else stream._unavailable()
                raise RingletError(f"stream {len(held)}: {cause}")
            held.append(stream)
            handles.append(context.handle)
        if binary.lib.ringlet_execute_group(group, handles, len(handles), error):
            raise library.error_from(error)
    finally:
        idle.append((group, error))
        for stream in held:
            stream._lock.release()


def _new_group(binary: Binary, signature: Signature) -> tuple[Any, Any]:
    error = binary.ffi.new("ringlet_error *")
    if not (group := binary.lib.ringlet_make_group(binary.handle, signature.function.encode(), error)):
        raise library.error_from(error)
    return binary.ffi.gc(group, binary.lib.ringlet_destroy_group), error
