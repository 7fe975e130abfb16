"""What a worker holds for one session. It asks the client for each thing once, when a task first needs it."""

from __future__ import annotations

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

_IDLE_SECONDS = 3600  # after which the shelf of a client that never said goodbye is cleared
_POLL_SECONDS = 0.5
_SHELVES: dict[str, Shelf] = {}
_LOCK = threading.Lock()


@dataclass
class _Slot:
    lock: threading.Lock = field(default_factory=threading.Lock)
    arrived: threading.Event = field(default_factory=threading.Event)
    is_asked: bool = False
    pickled: bytes | None = None
    value: Any = None


class Shelf:
    def __init__(self, ticket: Ticket) -> None:
        self._topic, self.last_use = ticket.session, time.monotonic()
        present = (name for name in ticket.accelerators if installation.accelerator(name)["available"])
        self.machine = Machine(targets.native().name, tuple(present))
        self._slots: dict[Question, _Slot] = {}

    def ask(self, question: Question, opened: Callable[[Any], Any]) -> Any:
        """Called by a task. It waits for the answer, and keeps what `opened` makes of it."""
        slot, worker = self._slots.setdefault(question, _Slot()), get_worker()
        with slot.lock:
            if not slot.is_asked:
                worker.log_event(self._topic, (worker.address, pickle.dumps(question)))
                slot.is_asked = True
            while not slot.arrived.wait(_POLL_SECONDS):
                if is_abandoned():
                    raise Reschedule
            if slot.pickled is not None:
                answer = _unpickled(slot.pickled)
                slot.value, slot.pickled = answer if isinstance(answer, RingletError) else opened(answer), None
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


def is_abandoned() -> bool:
    """Whether the running task was cancelled, as it is when its client leaves."""
    worker = get_worker()
    task = worker.state.tasks.get(worker.get_current_task())
    return task is None or task.state == "cancelled" or worker.status.name in ("closing", "closed")


def shelf_for(ticket: Ticket) -> Shelf:
    with _LOCK:
        if ticket.session not in _SHELVES:
            for name, shelf in list(_SHELVES.items()):
                if shelf.last_use < time.monotonic() - _IDLE_SECONDS:
                    del _SHELVES[name]
            _SHELVES[ticket.session] = Shelf(ticket)
        _SHELVES[ticket.session].last_use = time.monotonic()
        return _SHELVES[ticket.session]


def accelerators_here(ticket: Ticket) -> tuple[str, ...]:
    return shelf_for(ticket).machine.accelerators


def receive(ticket: Ticket, question: Question, pickled: bytes) -> None:
    shelf_for(ticket).receive(question, pickled)


def clear(ticket: Ticket) -> None:
    with _LOCK:
        _SHELVES.pop(ticket.session, None)
