"""The process that holds a vendor's library. Its argument is the descriptor of a socket to its parent."""

from __future__ import annotations

import os
import select
import signal
import socket
import sys
import threading
from contextlib import suppress

from ringlet.errors import RingletError
from ringlet.oaax import channel, drivers


def _end_with_parent(connection: socket.socket) -> None:
    """Even while the library hangs, and with any processes that it has started."""
    watcher = select.poll()
    watcher.register(connection, select.POLLHUP)
    watcher.poll()
    os.killpg(os.getpid(), signal.SIGKILL)


def serve(connection: socket.socket) -> None:
    """Takes a setup, then requests, then None. Each answer is a value or a RingletError."""
    connection.set_inheritable(False)
    threading.Thread(target=_end_with_parent, args=[connection], daemon=True).start()
    driver = None
    with suppress(EOFError, ConnectionError):
        while (message := channel.receive(connection)) is not None:
            answer: object
            try:
                answer = driver.run(*message) if driver else (driver := drivers.open_driver(message)).generation
            except RingletError as failure:
                answer = failure
            except (ValueError, AttributeError, OverflowError, MemoryError) as failure:
                answer = RingletError(f"{type(failure).__name__}: {failure}; check the library and its `options`")
            channel.send(connection, answer)
    if driver:
        driver.close()


if __name__ == "__main__":
    serve(socket.socket(fileno=int(sys.argv[1])))
