"""Keeps a large file as it is now, without keeping it in memory.

A program may compile again long after its model's file has changed or gone. A large file is therefore copied to one
without a name, which is mapped. The system reads its pages when they are touched, and can drop them at any time.
"""

from __future__ import annotations

import mmap
import shutil
import tempfile
import threading
import weakref
from contextlib import suppress
from pathlib import Path

from ringlet import cache, files

Snapshot = bytes | mmap.mmap

_SMALLEST_MAPPED_BYTES = 64 << 20

_mappings: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()
_lock = threading.Lock()


def take(path: Path) -> Snapshot:
    with suppress(OSError, ValueError):  # a full disk costs only memory, and reading reports any other fault
        if path.is_file() and path.stat().st_size >= _SMALLEST_MAPPED_BYTES:
            with path.open("rb") as original, tempfile.TemporaryFile(dir=cache.folder()) as copy:
                shutil.copyfileobj(original, copy)
                copy.flush()
                mapping = mmap.mmap(copy.fileno(), 0, access=mmap.ACCESS_READ)
            with _lock:
                _mappings.add(mapping)
            return mapping
    return files.read_bytes(path)


def release_pages() -> None:
    """Gives back the memory of what has been read so far. Windows does that by itself."""
    with _lock:
        for mapping in _mappings if hasattr(mmap, "MADV_DONTNEED") else ():
            mapping.madvise(mmap.MADV_DONTNEED)
