"""Hidden folders in which results are written before they get their names."""

from __future__ import annotations

import fcntl
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ringlet.errors import RingletError

_PREFIX = ".ringlet-partial-"


@contextmanager
def staging_folder(parent: Path) -> Iterator[Path]:
    """It is locked while its job lives. Those of jobs that were killed are removed."""
    for left in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError), (left / "lock").open("r+b") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(left)
    folder = parent.absolute() / f"{_PREFIX}{secrets.token_hex(8)}"
    try:
        folder.mkdir()
        held = (folder / "new").open("wb")
    except OSError as failure:
        raise RingletError(f"cannot write in {parent}: {failure.strerror}; choose another place") from None
    try:
        with held:
            with suppress(OSError):  # a file system without locks gets no name that invites another job to clear up
                fcntl.flock(held, fcntl.LOCK_EX)
                os.rename(folder / "new", folder / "lock")
            yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
