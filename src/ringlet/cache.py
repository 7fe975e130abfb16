"""The disk cache of compiled code and fetched models. Any number of processes may use it at once."""

from __future__ import annotations

import atexit
import functools
import hashlib
import os
import shutil
import stat
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import platformdirs

from ringlet import files
from ringlet.errors import RingletError

DEFAULT_LIMIT_MEGABYTES = 2048
_RECENT_SECONDS = 60
_ENTRIES, _MODELS, TOOLCHAIN = "entries", "models", "zig"
_TOOLS = (TOOLCHAIN, "sparsr")  # folders that others fill, and that can be removed only whole


def folder() -> Path:
    """$RINGLET_CACHE or the user's cache folder; a temporary one where that cannot be written."""
    with suppress(OSError, RuntimeError):
        named = os.environ.get("RINGLET_CACHE")
        chosen = Path(named).absolute() if named else Path(platformdirs.user_cache_dir("ringlet"))
        if chosen.is_absolute():  # without a home, the user's folder starts with a literal "~"
            for each in (chosen, chosen / _ENTRIES):
                each.mkdir(parents=True, exist_ok=True, mode=0o700)
            if all(os.access(each, os.W_OK | os.X_OK) for each in (chosen, chosen / _ENTRIES)):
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


def key(*parts: bytes | memoryview | str) -> str:
    digest = hashlib.sha256()
    for part in parts:
        data = part.encode(errors="surrogatepass") if isinstance(part, str) else part
        digest.update(len(data).to_bytes(8, "little"))
        digest.update(data)
    return digest.hexdigest()[:40]


def entry_path(name: str) -> Path:
    return folder() / _ENTRIES / name


def models_folder() -> Path:
    """Fetched models are outside the limit and never evicted, since the network may be gone when they are needed."""
    return folder() / _MODELS


def find(name: str) -> Path | None:
    """An entry that checks itself when it is opened, as program files do."""
    path = entry_path(name)
    try:
        os.utime(path)
    except OSError:
        return None
    return path


def store(name: str, *parts: bytes | memoryview) -> Path:
    """Raises `files.WriteError` if there is no room, on the disk or within the limit."""
    path = entry_path(name)
    _make_room(sum(memoryview(part).nbytes for part in parts))
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
    files.write_bytes(path, *parts)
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
    for path in (folder() / _ENTRIES).glob("*"):
        with suppress(OSError):
            found.append((path, path.stat()))
    return sorted(found, key=lambda entry: entry[1].st_mtime)


def bytes_under(path: Path) -> int:
    """Links are not followed."""
    try:
        status = path.lstat()
        return sum(map(bytes_under, path.iterdir())) if stat.S_ISDIR(status.st_mode) else status.st_size
    except OSError:
        return 0


def tool_bytes() -> int:
    root = folder()
    return sum(bytes_under(root / name) for name in _TOOLS)


def clear() -> None:
    _remove(_ENTRIES, _MODELS, *_TOOLS)


def _remove(*names: str) -> None:
    for name in names:
        shutil.rmtree(folder() / name, ignore_errors=True)


def _make_room(size: int) -> None:
    """The tools may take half of the limit, and the entries what they leave."""
    limit, taken = limit_bytes(), tool_bytes()
    if taken > limit // 2:
        _remove(*_TOOLS)
        taken = tool_bytes()
    if taken + size > limit:
        raise files.WriteError(f"{size} bytes do not fit in the cache; raise RINGLET_CACHE_MEGABYTES")
    present = entries()
    excess = taken + size + sum(status.st_size for _, status in present) - limit
    for path, status in present:
        if excess > 0 and not _may_be_in_use(path, status):
            excess -= status.st_size
            with suppress(OSError):
                path.unlink()


def _may_be_in_use(path: Path, status: os.stat_result) -> bool:
    """A program is read as soon as it is found. A library may wait for the linker, and a hidden file for its writer."""
    is_program = path.suffix == ".ringlet" and not path.name.startswith(".")
    return not is_program and status.st_mtime > time.time() - _RECENT_SECONDS
