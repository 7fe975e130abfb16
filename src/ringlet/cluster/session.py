"""One job on a Dask cluster: it submits tasks, answers the workers' questions, and ends hopeless waits."""

from __future__ import annotations

import operator
import pickle
import secrets
import threading
import time
import warnings
import weakref
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any, Self

import cloudpickle
from distributed import Client, KilledWorker

from ringlet.cluster import envoys, shelf, tasks
from ringlet.cluster.division import Division, Needs
from ringlet.cluster.messages import Description, Need, Question, Ticket
from ringlet.cluster.workers import TaskKillsWorkersError
from ringlet.errors import RingletError
from ringlet.version import VERSION

PATIENCE_SECONDS = 60  # for a first worker, and for one to take the place of the last that could run something
_WATCH_SECONDS, _GOODBYE_SECONDS = 1, 5
_DELIVERIES_AT_ONCE, _DELIVERY_ATTEMPTS = 16, 3
_PLENTY = 1e6  # of a resource: it marks a worker, and must not limit it
_LOST = "the connection to the scheduler was lost, or the job was cancelled; check the scheduler and run it again"


class Session:
    """A context manager. With a description it serves as `Workers`."""

    is_remote = True

    def __init__(self, client: Any, division: Division, description: Description | None = None) -> None:
        if not isinstance(client, Client) or client.asynchronous or client.status != "running":
            raise RingletError(f"`client` must be an open, synchronous dask.distributed.Client, not {client!r:.80}")
        self._client: Any = client
        self._division, self._description, self._needs = division, description, division.needs
        self._ticket = Ticket(f"ringlet-{secrets.token_hex(8)}", division.accelerators)
        self._call = envoys.checked_call(VERSION)
        self._accelerators: dict[str, tuple[str, ...]] = {}  # by worker
        self._futures: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()
        self._failure: RingletError | None = None
        self._ended, self._progress = threading.Event(), threading.Event()
        self._compiling, self._tracking = threading.Lock(), threading.Lock()
        self._delivering = threading.Semaphore(_DELIVERIES_AT_ONCE)
        self._submitted, self.count = 0, 1

    def __enter__(self) -> Self:
        deadline = time.monotonic() + PATIENCE_SECONDS
        try:
            while (is_complete := self._enlist()) is False or not self._accelerators:
                if time.monotonic() > deadline:
                    raise RingletError(_no_worker(is_complete))
                time.sleep(0.1)
        except OSError:
            raise RingletError(_LOST) from None
        if lack := self._lack():
            raise RingletError(lack)
        self._client.subscribe_topic(self._ticket.session, lambda event: _start(self._answer, *event[1]))
        _start(self._watch)
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        _start(self._say_goodbye).join(_GOODBYE_SECONDS)

    def _say_goodbye(self) -> None:
        with suppress(Exception):
            self._cancel()
            self._client.unsubscribe_topic(self._ticket.session)
            self._on_workers(None, shelf.clear)

    def _cancel(self) -> None:
        with self._tracking:
            futures = list(self._futures.values())
        if futures:
            self._client.cancel(futures)

    def _on_workers(self, addresses: list[str] | None, function: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
        """Each worker's result, or its exception."""
        pickled = pickle.dumps((function, (self._ticket, *arguments)))
        return self._client.run(envoys.in_a_thread(self._call), pickled, workers=addresses, on_error="return")

    def _enlist(self) -> bool:
        """Checks the workers that are new, and marks them with the needs that they meet. True if all answered."""
        threads = self._client.nthreads()
        self.count = max(1, sum(threads.values()))
        known = {address: found for address, found in self._accelerators.items() if address in threads}
        new = [address for address in threads if address not in known]
        answers = self._on_workers(new, shelf.accelerators_here) if new else {}
        for address, answer in answers.items():
            if isinstance(answer, Exception) and not isinstance(answer, OSError):  # that one may just have died
                raise RingletError(f"cannot use the worker {address}: {answer}")
        joined = {address: answer for address, answer in answers.items() if not isinstance(answer, Exception)}
        if joined and self._needs:
            amounts = {
                address: {_resource(need): _PLENTY * (not set(need).isdisjoint(found)) for need in self._needs}
                for address, found in joined.items()
            }
            failures = self._client.run(envoys.resource_setter(), amounts, workers=list(joined), on_error="return")
            joined = {address: found for address, found in joined.items() if failures[address] is None}
            self._client.run_on_scheduler(envoys.task_waker(), list(joined))
        self._accelerators = known | joined
        return len(joined) == len(new)

    def _lack(self) -> str | None:
        """What no worker can run."""
        if not self._accelerators:
            return "the cluster has no worker; start one"
        together = [self._needs] if self._description else [needs for _, needs in self._division.steps]
        kinds = set(map(frozenset, self._accelerators.values()))
        for needs in together:
            if not any(all(kind.intersection(need) for need in needs) for kind in kinds):
                wants = ", and ".join(f"{who} needs {' or '.join(map(repr, need))}" for need, who in needs.items())
                return f"{wants}, which no worker has; start one that does, as `ringlet devices` there would show"
        return None

    def _watch(self) -> None:
        last_able = time.monotonic()
        while not self._ended.wait(_WATCH_SECONDS):
            try:
                self._enlist()
                if not (lack := self._lack()):
                    last_able = time.monotonic()
                elif time.monotonic() > last_able + PATIENCE_SECONDS:
                    raise RingletError(f"after waiting for {PATIENCE_SECONDS} s: {lack}")
            except RingletError as failure:
                self._failure = self._failure or failure
            except Exception:  # Dask cancels the futures itself if the scheduler is gone for good
                continue
            if self._failure:
                with suppress(Exception):
                    self._cancel()

    def _answer(self, address: str, pickled: bytes) -> None:
        question = pickle.loads(pickled)
        with self._delivering:
            answer, outcome = self._pickled_answer(question), None
            for _ in range(_DELIVERY_ATTEMPTS):
                try:
                    outcome = self._on_workers([address], shelf.receive, question, answer)[address]
                    if outcome is None or self._ended.is_set() or address not in self._client.nthreads():
                        return
                except Exception as failure:
                    outcome = failure
        self._failure = self._failure or RingletError(f"cannot send the program to the worker {address}: {outcome}")

    def _pickled_answer(self, question: Question) -> bytes:
        """A failure is an answer too: the task that asked raises it."""
        try:
            if question.unit is None:
                return pickle.dumps(self._description)
            with self._compiling:
                code = getattr(self._division.units[question.unit], question.method)(*question.arguments)
        except RingletError as failure:
            return pickle.dumps(failure)
        except Exception as failure:
            return pickle.dumps(RingletError(f"compiling for a worker failed: {failure!r}"))
        try:
            return cloudpickle.dumps(code)
        except Exception as failure:
            return pickle.dumps(
                RingletError(f"its function cannot be sent to a worker: {failure}; make such objects inside it")
            )

    def _submit(self, name: str, function: Callable[..., Any], *arguments: Any, needs: Iterable[Need] = ()) -> Any:
        if self._failure or self._client.status != "running":
            raise self._failure or RingletError(_LOST)
        self._submitted += 1
        key, resources = f"ringlet_{name}-{self._ticket.session[8:]}{self._submitted:016x}", map(_resource, needs)
        with warnings.catch_warnings():
            # Data is put in the graph on purpose: the scheduler can then give it out again when a worker dies.
            warnings.filterwarnings("ignore", "Sending large graph")
            future = self._client.submit(function, *arguments, key=key, resources=dict.fromkeys(resources, 1) or None)
        with self._tracking:
            self._futures[key] = future
        return future

    def call(
        self, name: str, function: Callable[..., Any], arguments: Sequence[Any], values: Sequence[Any], needs: Needs
    ) -> Any:
        """A future of `function(ticket, *arguments, *values)`. The values are arrays, or futures of them."""
        return self._submit(
            name, self._call, pickle.dumps((function, (self._ticket, *arguments))), *values, needs=needs
        )

    def item(self, values: Any, index: int) -> Any:
        """A future of one of a tuple's values. The tuple is given, or is a future."""
        return self._submit("value", operator.getitem, values, index)

    def submit(self, task: Callable[..., Any], *arguments: Any) -> Any:
        future = self.call(task.__name__, tasks.model_task, (task, *arguments), (), self._needs)
        future.add_done_callback(lambda _: self._progress.set())
        return future

    def first_done(self, pending: Sequence[Any]) -> Any:
        while True:
            self._progress.clear()
            if (found := next((each for each in pending if each.done()), None)) is not None:
                return found
            self._progress.wait(_WATCH_SECONDS)

    def result(self, future: Any) -> Any:
        """Also of a list of futures."""
        try:
            return self._client.gather(future)
        except RingletError as failure:
            raise RingletError(str(failure)) from failure
        except KilledWorker as failure:
            raise TaskKillsWorkersError(
                f"{failure.allowed_failures + 1} workers died while running one task; "
                "their logs say why, and it is most often a lack of memory"
            ) from None
        except ImportError as failure:
            raise RingletError(str(failure)) from None
        except Exception as failure:
            is_lost = isinstance(failure, CancelledError) or self._client.status != "running"
            raise self._failure or RingletError(_LOST if is_lost else f"a task failed: {failure!r}") from failure


def _no_worker(is_complete: bool) -> str:
    if is_complete:
        return f"no worker joined the cluster within {PATIENCE_SECONDS} s; start one"
    return f"a worker has not answered for {PATIENCE_SECONDS} s; check that the scheduler can reach every worker"


def _resource(need: Need) -> str:
    return f"ringlet:{'|'.join(need)}"


def _start(function: Callable[..., None], *arguments: Any) -> threading.Thread:
    """A call to a worker that has just died takes long to fail, and must hold up neither the job nor the exit."""
    thread = threading.Thread(target=function, args=arguments, name="ringlet", daemon=True)
    thread.start()
    return thread
