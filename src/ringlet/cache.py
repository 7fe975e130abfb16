"""The disk cache of compiled code and fetched models. Any number of processes may use it at once."""

from __future__ import annotations

import atexit
import functools
import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import platformdirs

from ringlet import files
from ringlet.errors import RingletError

DEFAULT_LIMIT_MEGABYTES = 2048
_RECENT_SECONDS = 600  # an entry used this lately may be about to be opened, so it is never evicted


def folder() -> Path:
    """$RINGLET_CACHE or the user's cache folder; a temporary one where that cannot be written."""
    with suppress(OSError, RuntimeError):
        named = os.environ.get("RINGLET_CACHE")
        chosen = Path(named).absolute() if named else Path(platformdirs.user_cache_dir("ringlet"))
        if chosen.is_absolute():  # without a home, the user's folder starts with a literal "~"
            for each in (chosen, chosen / "entries"):
                each.mkdir(parents=True, exist_ok=True, mode=0o700)
            if all(os.access(each, os.W_OK | os.X_OK) for each in (chosen, chosen / "entries")):
                return chosen
    return _temporary_folder()


@functools.cache
def _temporary_folder() -> Path:
    try:
        path, owner = Path(tempfile.mkdtemp(prefix="ringlet-")), os.getpid()
    except OSError as failure:
        raise RingletError(f"there is no place for the cache: {failure}; set RINGLET_CACHE to a folder") from None

    @atexit.register
    def remove() -> None:
        if os.getpid() == owner:  # a forked child must leave it to its parent
            shutil.rmtree(path, ignore_errors=True)

    return path


def limit_bytes() -> int:
    text = os.environ.get("RINGLET_CACHE_MEGABYTES", str(DEFAULT_LIMIT_MEGABYTES))
    if not text.isdecimal():
        raise RingletError(f"RINGLET_CACHE_MEGABYTES is {text!r}; set it to a whole number")
    return int(text) << 20


def key(*parts: bytes | str) -> str:
    digest = hashlib.sha256()
    for part in parts:
        data = part.encode(errors="surrogatepass") if isinstance(part, str) else part
        digest.update(len(data).to_bytes(8, "little"))
        digest.update(data)
    return digest.hexdigest()[:40]


def entry_path(name: str) -> Path:
    return folder() / "entries" / name


def find(name: str) -> Path | None:
    """An entry that checks itself when it is opened, as program files do."""
    path = entry_path(name)
    try:
        os.utime(path)
    except OSError:
        return None
    return path


def store(name: str, *parts: bytes | memoryview) -> Path:
    path = entry_path(name)
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
    files.write_bytes(path, *parts)
    _evict(limit_bytes())
    return path


def checked(name: str, make: Callable[[], bytes]) -> Path:
    """The entry with this name, made afresh if it is missing or is not what was stored."""
    path, stamp = find(name), find(f"{name}.sum")
    with suppress(OSError):
        if path and stamp and key(path.read_bytes()).encode() == stamp.read_bytes():
            return path
    data = make()
    with suppress(files.WriteError):
        store(f"{name}.sum", key(data).encode())
        return store(name, data)
    files.write_bytes(path := _temporary_folder() / name, data)  # a full disk costs only the caching
    return path


def entries() -> list[tuple[Path, os.stat_result]]:
    """Every entry, the least recently used first."""
    found = []
    for path in (folder() / "entries").glob("*"):
        with suppress(OSError):
            found.append((path, path.stat()))
    return sorted(found, key=lambda entry: entry[1].st_mtime)


def clear() -> None:
    for name in ("entries", "sparsr", "zig"):
        shutil.rmtree(folder() / name, ignore_errors=True)


def _evict(limit: int) -> None:
    present = entries()
    excess = sum(status.st_size for _, status in present) - limit
    for path, status in present:
        if excess <= 0 or status.st_mtime > time.time() - _RECENT_SECONDS:
            return
        excess -= status.st_size
        with suppress(OSError):
            path.unlink()
