"""What a worker holds for one session. It asks the client for each thing once, when a task first needs it."""

from __future__ import annotations

import collections
import pickle
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from distributed import Reschedule, get_worker

from ringlet.cluster.messages import Machine, Question, Ticket
from ringlet.errors import DecisiveInputsError, RingletError
from ringlet.native import targets
from ringlet.tools import installation

LEASE_SECONDS = 60  # a client that has been silent for this long is taken to be gone
_POLL_SECONDS = 0.5
_CACHES: dict[str, WorkerCache] = {}  # by session
_ENDED: collections.deque[str] = collections.deque(maxlen=1000)  # sessions whose last tasks may still arrive
_LOCK = threading.Lock()


@dataclass
class _Slot:
    lock: threading.Lock = field(default_factory=threading.Lock)
    arrived: threading.Event = field(default_factory=threading.Event)
    is_asked: bool = False
    pickled: bytes | None = None
    value: Any = None


class WorkerCache:
    def __init__(self, ticket: Ticket) -> None:
        self._topic, self.last_heard = ticket.session, time.monotonic()
        present = (name for name in ticket.accelerators if installation.accelerator(name)["available"])
        self.machine = Machine(targets.native().name, tuple(present))
        self._slots: dict[Question, _Slot] = {}

    def is_abandoned(self) -> bool:
        return self._topic in _ENDED or self.last_heard < time.monotonic() - LEASE_SECONDS

    def ask(self, question: Question, opened: Callable[[Any], Any]) -> Any:
        """Called by a task. It waits for the answer, and keeps what `opened` makes of it."""
        slot, worker = self._slots.setdefault(question, _Slot()), get_worker()
        with slot.lock:
            if not slot.is_asked:
                worker.log_event(self._topic, (worker.address, pickle.dumps(question)))
                slot.is_asked = True
            while not slot.arrived.wait(_POLL_SECONDS):
                if self.is_abandoned():
                    raise Reschedule
            if slot.pickled is not None:
                answer = _unpickled(slot.pickled)
                slot.value = answer if isinstance(answer, RingletError) else opened(answer)
                slot.pickled = None
        if isinstance(slot.value, DecisiveInputsError):
            raise DecisiveInputsError(str(slot.value), slot.value.names)
        if isinstance(slot.value, RingletError):
            raise RingletError(str(slot.value))
        return slot.value

    def receive(self, question: Question, pickled: bytes) -> None:
        if (slot := self._slots.get(question)) and not slot.arrived.is_set():
            slot.pickled = pickled
            slot.arrived.set()


def _unpickled(pickled: bytes) -> Any:
    try:
        return pickle.loads(pickled)
    except Exception as failure:
        return RingletError(f"a worker cannot load its function: {failure}; install what it imports on every worker")


def cache_for(ticket: Ticket) -> WorkerCache:
    """Also renews the session's lease."""
    with _LOCK:
        if ticket.session in _ENDED:
            raise RingletError("the job has ended")
        if ticket.session not in _CACHES:
            for session in [session for session, cache in _CACHES.items() if cache.is_abandoned()]:
                del _CACHES[session]
            _CACHES[ticket.session] = WorkerCache(ticket)
        _CACHES[ticket.session].last_heard = time.monotonic()
        return _CACHES[ticket.session]


def renew_lease(ticket: Ticket) -> None:
    cache_for(ticket)


def accelerators_here(ticket: Ticket) -> tuple[str, ...]:
    return cache_for(ticket).machine.accelerators


def receive(ticket: Ticket, question: Question, pickled: bytes) -> None:
    cache_for(ticket).receive(question, pickled)


def clear(ticket: Ticket) -> None:
    with _LOCK:
        _CACHES.pop(ticket.session, None)
        _ENDED.append(ticket.session)
