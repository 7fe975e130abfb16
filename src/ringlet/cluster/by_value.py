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


def resource_setter() -> Callable[..., Any]:
    async def set_resources(amounts: dict[str, dict[str, float]], dask_worker: Any) -> None:
        own, present = amounts[dask_worker.address], dask_worker.state.total_resources
        if changed := {name: amount for name, amount in own.items() if present.get(name, 0) != amount}:
            await dask_worker.set_resources(**changed)

    return set_resources


def task_waker() -> Callable[..., Any]:
    """The scheduler looks at the tasks that have no worker when one joins, which is before it has its resources."""

    def wake_tasks(addresses: list[str], dask_scheduler: Any) -> None:
        for worker in filter(None, map(dask_scheduler.workers.get, addresses)):
            dask_scheduler.transitions(dask_scheduler.bulk_schedule_unrunnable_after_adding_worker(worker), "ringlet")

    return wake_tasks
