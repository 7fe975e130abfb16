"""Steps or pushes several streams in one call."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ringlet.errors import RingletError
from ringlet.runtime import binding, library
from ringlet.runtime.binary import Binary, Signature
from ringlet.runtime.stream import Stream


def step_together(binary: Binary, signature: Signature, streams: Iterable[Stream]) -> None:
    _advance(binary, signature, _ports_of(streams))


def push_together(
    binary: Binary, signature: Signature, streams: Iterable[Stream], chunks: Iterable[Any]
) -> list[dict[str, np.ndarray]]:
    ports = _ports_of(streams)
    if isinstance(chunks, Mapping) or not np.iterable(chunks):
        raise RingletError(f"pass a list with one chunk for each stream, not {type(chunks).__name__}")
    listed = list(chunks)
    if len(listed) != len(ports):
        raise RingletError(f"there are {len(ports)} streams and {len(listed)} chunks; pass one chunk for each stream")
    return _advance(binary, signature, ports, listed)


def _ports_of(streams: Iterable[Stream]) -> list[object]:
    if not isinstance(streams, Iterable):
        raise RingletError(f"pass a list of streams, not {type(streams).__name__}")
    return [stream._port if isinstance(stream, Stream) else _refuse_stream(stream) for stream in streams]


def _refuse_stream(given: object) -> None:
    raise RingletError(f"pass streams of this program, not {type(given).__name__}")


def _advance(binary: Binary, signature: Signature, *lists: list[Any]) -> Any:
    """May be called from several threads at once, each of which then gets a group of its own."""
    idle = binary.idle_groups[signature.function]
    try:
        group, address = idle.pop()
    except IndexError:
        group, address = _new_group(binary, signature)
    try:
        return binding.load().advance_group(address, *lists)
    finally:
        idle.append((group, address))


def _new_group(binary: Binary, signature: Signature) -> tuple[Any, int]:
    error = binary.ffi.new("ringlet_error *")
    if not (group := binary.lib.ringlet_make_group(binary.handle, signature.function.encode(), error)):
        raise library.error_from(error)
    return binary.ffi.gc(group, binary.lib.ringlet_destroy_group), binding.address_of(group)
