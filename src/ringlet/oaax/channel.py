"""Messages between a process and the child that holds a vendor's library for it."""

from __future__ import annotations

import pickle
import socket
import time
from typing import Any


def send(connection: socket.socket, message: Any, deadline: float | None = None) -> None:
    data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    _limit(connection, deadline)
    connection.sendall(len(data).to_bytes(8, "little") + data, socket.MSG_NOSIGNAL)


def receive(connection: socket.socket, deadline: float | None = None) -> Any:
    """Raises EOFError if the other end is gone, and TimeoutError once time.monotonic() has passed the deadline."""
    size = int.from_bytes(_read(connection, 8, deadline), "little")
    return pickle.loads(_read(connection, size, deadline))


def _limit(connection: socket.socket, deadline: float | None) -> None:
    connection.settimeout(None if deadline is None else max(deadline - time.monotonic(), 1e-6))


def _read(connection: socket.socket, size: int, deadline: float | None) -> memoryview:
    data, done = memoryview(bytearray(size)), 0
    while done < size:
        _limit(connection, deadline)
        if not (count := connection.recv_into(data[done:])):
            raise EOFError
        done += count
    return data
