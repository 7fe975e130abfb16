"""What work is handed to: threads of this process, or the workers of a cluster."""

from __future__ import annotations

import contextvars
import threading
from collections.abc import Callable, Sequence
from concurrent import futures
from typing import Any, Protocol, Self

from ringlet.errors import RingletError
from ringlet.native import systems
from ringlet.tools.model import OpenModel

IS_STOPPED = contextvars.ContextVar[Callable[[], bool]]("is_stopped")  # whether the running task is no longer wanted


AHEAD = 3  # tasks given out for each that can run, which hides the round trip and bounds the client's memory


class TaskKillsWorkersError(RingletError):
    """Each worker that took one task died. Other tasks may still succeed."""


class Workers(Protocol):
    is_remote: bool

    @property
    def count(self) -> int:
        """How many tasks can run at once."""

    def submit(self, task: Callable[..., Any], *arguments: Any) -> Any:
        """A future of `task(model, *arguments)`, with the worker's own copy of the model."""

    def first_done(self, pending: Sequence[Any]) -> Any: ...

    def result(self, future: Any) -> Any: ...


def check_stopped(*_: object) -> None:
    """A long task calls this now and then, so that Ctrl-C need not wait for its end."""
    if IS_STOPPED.get()():
        raise futures.CancelledError


def copies_that_fit(model: OpenModel) -> int:
    """How many runs of a model fill this machine's cores."""
    job = model.job
    return max(1, systems.core_count() // (job.options.execution.threads if job else model.report["threads"]))


class Threads:
    """The runtime and the audio decoders release the interpreter's lock, so threads fill the cores."""

    is_remote = False

    def __init__(self, model: OpenModel, count: int | None = None) -> None:
        self.count = count or copies_that_fit(model)
        self._model, self._stopped = model, threading.Event()
        self._executor = futures.ThreadPoolExecutor(self.count, "ringlet")

    def submit(self, task: Callable[..., Any], *arguments: Any) -> futures.Future[Any]:
        context = contextvars.copy_context()
        context.run(IS_STOPPED.set, self._stopped.is_set)
        return self._executor.submit(context.run, task, self._model, *arguments)

    def first_done(self, pending: Sequence[Any]) -> Any:
        return futures.wait(pending, return_when=futures.FIRST_COMPLETED).done.pop()

    def result(self, future: Any) -> Any:
        return future.result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()
        self._executor.shutdown(cancel_futures=True)
