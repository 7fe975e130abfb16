"""One job on a Dask cluster: it submits tasks, answers the workers' questions, and ends hopeless waits."""

from __future__ import annotations

import operator
import pickle
import secrets
import threading
import time
import warnings
import weakref
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Self

import cloudpickle
from distributed import Client, KilledWorker

from ringlet.cluster import by_value, tasks, worker_cache
from ringlet.cluster.division import Division, Needs
from ringlet.cluster.messages import ModelOutline, Need, Question, Ticket
from ringlet.cluster.workers import TaskKillsWorkersError
from ringlet.errors import RingletError
from ringlet.version import VERSION

PATIENCE_SECONDS = 60  # for a first worker, and for one to take the place of the last that could run something
_WATCH_SECONDS, _GOODBYE_SECONDS = 1, 5
_DELIVERIES_AT_ONCE, _DELIVERY_ATTEMPTS = 16, 3
_RENEWAL_SECONDS = worker_cache.LEASE_SECONDS / 6
_SUBMISSION_ATTEMPTS = 4  # as many as Dask gives a task by default
_LOST = "the connection to the scheduler was lost, or the job was cancelled; check the scheduler and run it again"


@dataclass(eq=False)
class Submission:
    """Tasks that are submitted together.

    Dask cannot change which workers may take a task. So if all those that a task was offered to have left, the
    submission is stranded, and is made again.
    """

    submit: Callable[[Submission], list[Any]]  # gives the futures of the results
    futures: list[Any] = field(default_factory=list)
    offered_to: set[frozenset[str]] = field(default_factory=set)  # the workers, for each task that needs an accelerator
    is_stranded: bool = False


class Session:
    """A context manager. With an outline it serves as `Workers`."""

    is_remote = True

    def __init__(self, client: Any, division: Division, outline: ModelOutline | None = None) -> None:
        if not isinstance(client, Client) or client.asynchronous or client.status != "running":
            raise RingletError(f"`client` must be an open, synchronous dask.distributed.Client, not {client!r:.80}")
        self._client: Any = client
        self._division, self._outline, self._needs = division, outline, division.needs
        self._ticket = Ticket(f"ringlet-{secrets.token_hex(8)}", division.accelerators)
        self._call = by_value.checked_call(VERSION)
        self._accelerators: dict[str, tuple[str, ...]] = {}  # by worker
        self._futures: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()
        self._submissions: weakref.WeakSet[Submission] = weakref.WeakSet()
        self._failure: RingletError | None = None
        self._ended, self._progress = threading.Event(), threading.Event()
        self._compiling, self._tracking = threading.Lock(), threading.Lock()
        self._delivering = threading.Semaphore(_DELIVERIES_AT_ONCE)
        self._submitted, self.count = 0, 1

    def __enter__(self) -> Self:
        deadline = time.monotonic() + PATIENCE_SECONDS
        # An adaptive cluster starts a worker only for a task that waits.
        waiting = self._submit("first_worker", int)
        try:
            while (is_complete := self._enlist()) is False or not self._accelerators:
                if time.monotonic() > deadline:
                    raise RingletError(_no_worker(is_complete))
                time.sleep(0.1)
        except OSError:
            raise RingletError(_LOST) from None
        finally:
            waiting.release()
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
            self._on_workers(None, worker_cache.clear)

    def _cancel(self) -> None:
        with self._tracking:
            futures = list(self._futures.values())
        if futures:
            self._client.cancel(futures)

    def _on_workers(self, addresses: list[str] | None, function: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
        """Each worker's result, or its exception."""
        pickled = pickle.dumps((function, (self._ticket, *arguments)))
        return self._client.run(by_value.in_a_thread(self._call), pickled, workers=addresses, on_error="return")

    def _enlist(self) -> bool:
        """Checks the workers that are new, and notes their accelerators. True if all answered."""
        threads = self._client.nthreads()
        self.count = max(1, sum(threads.values()))
        known = {address: found for address, found in self._accelerators.items() if address in threads}
        new = [address for address in threads if address not in known]
        answers = self._on_workers(new, worker_cache.accelerators_here) if new else {}
        for address, answer in answers.items():
            if isinstance(answer, Exception) and not isinstance(answer, OSError):  # that one may just have died
                raise RingletError(f"cannot use the worker {address}: {answer}")
        joined = {address: answer for address, answer in answers.items() if not isinstance(answer, Exception)}
        self._accelerators = known | joined
        return len(joined) == len(new)

    def _lack(self) -> str | None:
        """What no worker can run."""
        if not self._accelerators:
            return "the cluster has no worker; start one"
        together = [self._needs] if self._outline else [needs for _, needs in self._division.stages]
        for needs in {frozenset(needs): needs for needs in reversed(together)}.values():
            if not self._able_workers(needs):
                wants = ", and ".join(f"{who} needs {' or '.join(map(repr, need))}" for need, who in needs.items())
                return f"{wants}, which no worker has; start one that does, as `ringlet devices` there would show"
        return None

    def _able_workers(self, needs: Collection[Need]) -> frozenset[str]:
        return frozenset(
            address
            for address, accelerators in self._accelerators.items()
            if all(set(need).intersection(accelerators) for need in needs)
        )

    def _watch(self) -> None:
        last_able = last_renewal = time.monotonic()
        while not self._ended.wait(_WATCH_SECONDS):
            try:
                if time.monotonic() > last_renewal + _RENEWAL_SECONDS:
                    last_renewal = time.monotonic()
                    _start(self._renew_leases)
                self._enlist()
                if not (lack := self._lack()):
                    last_able = time.monotonic()
                    self._recall_stranded()
                elif time.monotonic() > last_able + PATIENCE_SECONDS:
                    raise RingletError(f"after waiting for {PATIENCE_SECONDS} s: {lack}")
            except RingletError as failure:
                self._failure = self._failure or failure
            except Exception:  # Dask cancels the futures itself if the scheduler is gone for good
                continue
            if self._failure:
                with suppress(Exception):
                    self._cancel()

    def _renew_leases(self) -> None:
        with suppress(Exception):
            self._on_workers(None, worker_cache.renew_lease)

    def _recall_stranded(self) -> None:
        """Cancelling wakes `results`, which submits them again."""
        with self._tracking:
            submissions = list(self._submissions)
        for submission in submissions:
            if any(workers.isdisjoint(self._accelerators) for workers in submission.offered_to):
                submission.is_stranded = True
                self._client.cancel(submission.futures)

    def _answer(self, address: str, pickled: bytes) -> None:
        question = pickle.loads(pickled)
        with self._delivering:
            answer, outcome = self._pickled_answer(question), None
            for _ in range(_DELIVERY_ATTEMPTS):
                try:
                    outcome = self._on_workers([address], worker_cache.receive, question, answer)[address]
                    if outcome is None or self._ended.is_set() or address not in self._client.nthreads():
                        return
                except Exception as failure:
                    outcome = failure
        self._failure = self._failure or RingletError(f"cannot send the program to the worker {address}: {outcome}")

    def _pickled_answer(self, question: Question) -> bytes:
        """A failure is an answer too: the task that asked raises it."""
        try:
            if question.subprogram is None:
                return pickle.dumps(self._outline)
            with self._compiling:
                code = getattr(self._division.subprograms[question.subprogram], question.method)(*question.arguments)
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

    def _submit(
        self, name: str, function: Callable[..., Any], *arguments: Any, workers: list[str] | None = None
    ) -> Any:
        if self._failure or self._client.status != "running":
            raise self._failure or RingletError(_LOST)
        self._submitted += 1
        key = f"ringlet_{name}-{self._ticket.session[8:]}{self._submitted:016x}"
        with warnings.catch_warnings():
            # Data is put in the graph on purpose: the scheduler can then give it out again when a worker dies.
            warnings.filterwarnings("ignore", "Sending large graph")
            future = self._client.submit(function, *arguments, key=key, workers=workers)
        with self._tracking:
            self._futures[key] = future
        return future

    def begin(self, submit: Callable[[Submission], list[Any]]) -> Submission:
        """`submit` makes the tasks with `call` and `item`."""
        submission = Submission(submit)
        submission.futures = submit(submission)
        with self._tracking:
            self._submissions.add(submission)
        return submission

    def call(
        self,
        submission: Submission,
        name: str,
        function: Callable[..., Any],
        arguments: Sequence[Any],
        values: Sequence[Any],
        needs: Needs,
    ) -> Any:
        """A future of `function(ticket, *arguments, *values)`. The values are arrays, or futures of them."""
        workers = None
        if needs:
            able = self._able_workers(needs)
            submission.offered_to.add(able)
            workers = sorted(able) or [self._ticket.session]  # no worker has that name, so the task waits
        pickled = pickle.dumps((function, (self._ticket, *arguments)))
        return self._submit(name, self._call, pickled, *values, workers=workers)

    def item(self, values: Any, index: int) -> Any:
        """A future of one of a tuple's values. The tuple is given, or is a future."""
        return self._submit("value", operator.getitem, values, index)

    def submit(self, task: Callable[..., Any], *arguments: Any) -> Submission:
        def submit(submission: Submission) -> list[Any]:
            future = self.call(submission, task.__name__, tasks.model_task, (task, *arguments), (), self._needs)
            future.add_done_callback(lambda _: self._progress.set())
            return [future]

        return self.begin(submit)

    def first_done(self, pending: Sequence[Submission]) -> Submission:
        while True:
            self._progress.clear()
            for submission in pending:
                if all(future.done() for future in submission.futures):
                    return submission
            self._progress.wait(_WATCH_SECONDS)

    def result(self, submission: Submission) -> Any:
        return self.results(submission)[0]

    def results(self, submission: Submission) -> list[Any]:
        for attempt in range(_SUBMISSION_ATTEMPTS):
            if attempt:
                submission = self.begin(submission.submit)
            try:
                return self._gather(submission.futures)
            except RingletError:
                if not submission.is_stranded or self._failure:
                    raise
        raise _workers_died(_SUBMISSION_ATTEMPTS)

    def _gather(self, futures: list[Any]) -> list[Any]:
        try:
            return self._client.gather(futures)
        except RingletError as failure:
            raise RingletError(str(failure)) from failure
        except KilledWorker as failure:
            raise _workers_died(failure.allowed_failures + 1) from None
        except ImportError as failure:
            raise RingletError(str(failure)) from None
        except Exception as failure:
            is_lost = isinstance(failure, CancelledError) or self._client.status != "running"
            raise self._failure or RingletError(_LOST if is_lost else f"a task failed: {failure!r}") from failure


def _no_worker(is_complete: bool) -> str:
    if is_complete:
        return f"no worker joined the cluster within {PATIENCE_SECONDS} s; start one"
    return f"a worker has not answered for {PATIENCE_SECONDS} s; check that the scheduler can reach every worker"


def _workers_died(count: int) -> TaskKillsWorkersError:
    return TaskKillsWorkersError(
        f"{count} workers died while running one task; their logs say why, and it is most often a lack of memory"
    )


def _start(function: Callable[..., None], *arguments: Any) -> threading.Thread:
    """A call to a worker that has just died takes long to fail, and must hold up neither the job nor the exit."""
    thread = threading.Thread(target=function, args=arguments, name="ringlet", daemon=True)
    thread.start()
    return thread
