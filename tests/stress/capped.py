"""Runs functions in a child process, under a cap on time and memory."""

import multiprocessing
import resource
import signal
import time
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

CPU_SECONDS, WAITING_SECONDS, MORE_BYTES = 20, 120, 3 << 30


class DiedError(Exception):
    """The child crashed, or passed its cap on time."""


def _cap(kind, value):
    resource.setrlimit(kind, (value, resource.getrlimit(kind)[1]))


def _cap_memory():
    mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    _cap(resource.RLIMIT_AS, mapped + MORE_BYTES)
    _cap(resource.RLIMIT_CORE, 0)


def _timed(function, *arguments):
    _cap(resource.RLIMIT_CPU, int(time.process_time()) + CPU_SECONDS)
    signal.alarm(WAITING_SECONDS)
    try:
        return function(*arguments)
    finally:
        signal.alarm(0)


class Capped:
    """One child serves every call, until it dies."""

    def __init__(self):
        self._pool = None

    def __call__(self, function, *arguments):
        self._pool = self._pool or ProcessPoolExecutor(1, multiprocessing.get_context("fork"), _cap_memory)
        try:
            return self._pool.submit(_timed, function, *arguments).result()
        except BrokenProcessPool:
            self._pool = None
            raise DiedError from None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self._pool:
            self._pool.shutdown()
