"""What this installation offers: the SDK for C, the cache and the devices."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from ringlet import cache, files
from ringlet.native import targets
from ringlet.runtime import library
from ringlet.tools.destinations import make_folder


def write_sdk(folder: Path, target: str) -> list[Path]:
    contents = {
        folder / "include" / "ringlet.h": library.sources()["ringlet.h"].encode(),
        folder / "lib" / "libringlet.so": files.read_bytes(library.library_path(targets.named(target)[0])),
    }
    for path, data in contents.items():
        make_folder(path.parent)
        files.write_bytes(path, data)
    return list(contents)


def cache_usage() -> dict[str, Any]:
    entries, toolchain_bytes = cache.entries(), 0
    for parent, _, names in os.walk(cache.folder() / "zig"):
        for name in names:
            with suppress(OSError):
                toolchain_bytes += os.lstat(os.path.join(parent, name)).st_size
    return {
        "folder": str(cache.folder()),
        "entries": len(entries),
        "bytes": sum(status.st_size for _, status in entries),
        "limit_bytes": cache.limit_bytes(),
        "toolchain_bytes": toolchain_bytes,
    }


def devices() -> list[dict[str, Any]]:
    runnable = [name for name, target in targets.TARGETS.items() if targets.runs_here(target)]
    return [{"name": "cpu", "target": targets.native().name, "runs": runnable, "cores": len(os.sched_getaffinity(0))}]
