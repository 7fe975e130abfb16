"""Keeps a vendor's library in a child process, since it has global state and may block or crash."""

from __future__ import annotations

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import weakref
from contextlib import suppress
from pathlib import Path
from typing import Any

from ringlet.errors import RingletError
from ringlet.oaax import channel
from ringlet.oaax.drivers import Setup, Tensors, UnansweredError

_GRACE_SECONDS = 0.5  # for a child that has reached a deadline by itself to say what it knows
_SHUTDOWN_SECONDS = 2
_STANDARD_ERROR = 2


class Child:
    """Serves one thread at a time. Once `is_alive` is false, it takes a new one to go on."""

    def __init__(self, setup: Setup, seconds: float) -> None:
        self._connection, other_end = socket.socketpair()
        self._owner, folder = os.getpid(), tempfile.mkdtemp(prefix="ringlet-")  # libraries leave logs where they run
        beside = {"PYTHONPATH": str(Path(__file__).parents[2]), "LD_LIBRARY_PATH": str(Path(setup.library).parent)}
        paths = {name: os.pathsep.join(filter(None, (os.environ.get(name), own))) for name, own in beside.items()}
        with other_end:
            self._process = subprocess.Popen(
                [sys.executable, "-m", "ringlet.oaax.child", str(other_end.fileno())],
                pass_fds=[other_end.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=_STANDARD_ERROR,  # what a library prints must not get among a program's results
                cwd=folder,
                env=os.environ | paths,
                start_new_session=True,
            )
        self.close = weakref.finalize(self, _end, self._process, self._connection, folder, self._owner)
        try:
            self.generation: str = self._ask(setup, seconds, "load_timeout")
        except RingletError:
            self.close()
            raise

    @property
    def is_alive(self) -> bool:
        """A forked process must leave the child to its parent."""
        return self.close.alive and self._owner == os.getpid()

    def run(self, inputs: Tensors, seconds: float) -> Tensors:
        return self._ask((inputs, seconds), seconds, "timeout")

    def _ask(self, message: Any, seconds: float, option: str) -> Any:
        deadline = time.monotonic() + seconds + _GRACE_SECONDS
        try:
            channel.send(self._connection, message, deadline)
            if isinstance(answer := channel.receive(self._connection, deadline), UnansweredError):
                raise answer
        except (TimeoutError, UnansweredError) as failure:
            self._kill()
            said = f" ({failure})" if isinstance(failure, UnansweredError) else ""
            raise RingletError(
                f"it gave no answer within {seconds:g} s{said}, and was stopped; check the device, or raise `{option}`"
            ) from None
        except (EOFError, OSError):
            self._kill()
            status = self._process.returncode or 0
            ending = f"crashed ({signal.strsignal(-status)})" if status < 0 else f"exited with status {status}"
            raise RingletError(f"it {ending}; check that the model and the inputs are meant for it") from None
        except BaseException:  # the answer may still come, and would be taken for that of the next request
            self._kill()
            raise
        if isinstance(answer, RingletError):
            raise answer
        return answer

    def _kill(self) -> None:
        _kill_group(self._process)
        self.close()


def _kill_group(process: subprocess.Popen) -> None:
    """Until the child has been waited for, no other group can have its number."""
    if process.returncode is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        with suppress(subprocess.TimeoutExpired):  # a process that is stuck in a driver cannot even be killed
            process.wait(_SHUTDOWN_SECONDS)


def _end(process: subprocess.Popen, connection: socket.socket, folder: str, owner: int) -> None:
    with connection:
        if owner != os.getpid():
            return
        with suppress(OSError, EOFError):
            deadline = time.monotonic() + _SHUTDOWN_SECONDS
            channel.send(connection, None, deadline)
            channel.receive(connection, deadline)
        _kill_group(process)
    shutil.rmtree(folder, ignore_errors=True)
