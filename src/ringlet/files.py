"""Reads files with clear errors, and writes them whole or not at all."""

from __future__ import annotations

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ringlet.errors import RingletError


def read_bytes(path: Path) -> bytes:
    try:
        if path.exists() and not path.is_file():
            raise RingletError(f"{path} is not a regular file; give the path of a file")
        return path.read_bytes()
    except OSError as failure:
        raise RingletError(f"cannot read {path}: {failure.strerror}; check the path") from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary path with the same suffix, which takes the place of `path` if the block ends without an error."""
    target = Path(os.path.realpath(path))
    temporary = target.with_name(f".ringlet-{secrets.token_hex(8)}{target.suffix}")
    try:
        if target.exists() and not target.is_file():
            raise RingletError(f"cannot write {path}: it is not a regular file; choose another path")
        temporary.touch(exist_ok=False)
        yield temporary
        with temporary.open("rb") as written:
            os.fsync(written.fileno())
        temporary.replace(target)
    except OSError as failure:
        raise RingletError(f"cannot write {path}: {failure.strerror or failure}; choose another place") from None
    finally:
        with suppress(OSError):
            temporary.unlink()


def write_bytes(path: Path, *parts: bytes | memoryview) -> None:
    with replacing(path) as temporary, temporary.open("wb") as file:
        file.writelines(parts)
