"""Hidden folders in which results are written before they get their names."""

from __future__ import annotations

import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from ringlet.errors import RingletError

_PREFIX = ".ringlet-partial-"

if sys.platform == "win32":  # where a file cannot be deleted while it is open

    def _hold(folder: Path) -> BinaryIO:
        return (folder / "lock").open("wb")

    def _remove_if_free(folder: Path) -> None:
        (folder / "lock").unlink()
        shutil.rmtree(folder)

else:
    import fcntl

    def _hold(folder: Path) -> BinaryIO:
        held = (folder / "new").open("wb")
        with suppress(OSError):  # a file system without locks gets no name that invites another job to clear up
            fcntl.flock(held, fcntl.LOCK_EX)
            os.rename(folder / "new", folder / "lock")
        return held

    def _remove_if_free(folder: Path) -> None:
        with (folder / "lock").open("r+b") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(folder)


@contextmanager
def staging_folder(parent: Path) -> Iterator[Path]:
    """It is locked while its job lives. Those of jobs that were killed are removed."""
    for left in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError):
            _remove_if_free(left)
    folder = parent.absolute() / f"{_PREFIX}{secrets.token_hex(8)}"
    try:
        folder.mkdir()
        held = _hold(folder)
    except OSError as failure:
        raise RingletError(f"cannot write in {parent}: {failure.strerror}; choose another place") from None
    try:
        with held:
            yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
