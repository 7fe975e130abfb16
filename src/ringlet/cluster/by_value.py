"""Functions that travel by value, so that they run where Ringlet is missing or of another version.

Each is made inside a function, which keeps pickle from naming it, and uses nothing from this module.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def checked_call(version: str) -> Callable[..., Any]:
    """Runs a pickled function and its arguments, followed by some values. Raises ImportError on the wrong worker."""

    def ringlet_task(pickled: bytes, *values: Any) -> Any:
        import importlib
        import pickle
        import socket

        try:
            found = f"Ringlet {importlib.import_module('ringlet.version').VERSION}"
        except ImportError:
            found = "no Ringlet"
        if found != f"Ringlet {version}":
            raise ImportError(
                f"a worker on {socket.gethostname()} has {found}, and this client has Ringlet {version}; "
                "install the same version on every worker"
            )
        function, arguments = pickle.loads(pickled)
        return function(*arguments, *values)

    return ringlet_task


def in_a_thread(call: Callable[..., Any]) -> Callable[..., Any]:
    """For `Client.run`, which would otherwise keep the worker from answering the scheduler meanwhile."""

    async def threaded(*arguments: Any) -> Any:
        import asyncio

        return await asyncio.to_thread(call, *arguments)

    return threaded
