"""Reads files with clear errors, and writes them whole or not at all."""

from __future__ import annotations

import errno
import hashlib
import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ringlet.errors import RingletError

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class WriteError(RingletError):
    pass


def encoded(path: os.PathLike[str]) -> bytes:
    """As the system takes it. C would read a path with a zero byte as that of another file."""
    with suppress(UnicodeError):
        if b"\0" not in (name := os.fsencode(path)):
            return name
    raise RingletError(f"{os.fspath(path)!r} has a character that no path can have; check the path")


def for_library(path: os.PathLike[str]) -> str | bytes:
    """For a C library that takes either: text on Windows, and elsewhere bytes, since a name need not be text."""
    return os.fspath(path) if os.name == "nt" else os.fsencode(path)


def read_bytes(path: Path) -> bytes:
    encoded(path)
    try:
        if path.exists() and not path.is_file():
            raise RingletError(f"{path} is not a regular file; give the path of a file")
        return path.read_bytes()
    except OSError as failure:
        raise RingletError(f"cannot read {path}: {failure.strerror}; check the path") from None


def digest(path: Path) -> str:
    """Empty if the file cannot be read."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return ""


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary path with the same suffix, which takes the place of `path` if the block ends without an error."""
    target = Path(os.fsdecode(os.path.realpath(encoded(path))))
    temporary = target.parent / f".ringlet-{secrets.token_hex(8)}{target.suffix}"
    try:
        if target.exists() and not target.is_file():
            raise WriteError(f"cannot write {path}: it is not a regular file; choose another path")
        temporary.touch(exist_ok=False)
        yield temporary
        with temporary.open("r+b") as written:
            os.fsync(written.fileno())
        with suppress(OSError):
            shutil.copymode(target, temporary)
        temporary.replace(target)
    except OSError as failure:
        remedy = "make room, or choose another place" if failure.errno in _NO_ROOM else "choose another place"
        raise WriteError(f"cannot write {path}: {failure.strerror or failure}; {remedy}") from None
    finally:
        with suppress(OSError):
            temporary.unlink()


def abandon_standard_output(failure: OSError) -> None:
    """For when a write to it has failed. That is an error unless the reader has merely closed the pipe."""
    with open(os.devnull, "wb") as nowhere:  # or Python would fail again when it flushes at exit
        os.dup2(nowhere.fileno(), sys.stdout.fileno())
    if not isinstance(failure, BrokenPipeError):
        raise RingletError(f"cannot write standard output: {failure.strerror}; send it elsewhere") from None


def write_bytes(path: Path, *parts: bytes | memoryview) -> None:
    with replacing(path) as temporary, temporary.open("wb") as file:
        file.writelines(parts)
