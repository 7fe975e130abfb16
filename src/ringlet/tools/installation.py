"""What this installation offers: the cache and the devices."""

from __future__ import annotations

from typing import Any

from ringlet import cache
from ringlet.errors import RingletError
from ringlet.native import systems, targets


def cache_usage() -> dict[str, Any]:
    entries = cache.entries()
    return {
        "folder": str(cache.folder()),
        "entries": len(entries),
        "bytes": sum(status.st_size for _, status in entries),
        "limit_bytes": cache.limit_bytes(),
        "toolchain_bytes": cache.tool_bytes(),
        "model_bytes": cache.bytes_under(cache.models_folder()),
    }


def devices() -> list[dict[str, Any]]:
    from ringlet.devices import plugin

    runnable = [name for name, target in targets.TARGETS.items() if targets.runs_here(target)]
    name, cores = targets.native().name, systems.core_count()
    cpu = {
        "name": "cpu",
        "available": True,
        "detail": f"{name}, {cores} cores",
        "target": name,
        "runs": runnable,
        "cores": cores,
    }
    return [cpu, *map(accelerator, plugin.installed())]


def accelerator(name: str) -> dict[str, Any]:
    """A device is available if a program that uses it runs."""
    import ringlet
    from ringlet.devices import plugin

    model = ringlet.Model()
    model.add(ringlet.fragment("fragment probe(x: f32[4]) -> (y: f32[4]) { y[i] = x[i] + x[i] }"), ["x"], ["y"])
    try:
        is_right = ringlet.compile(model, devices=[name]).run({"x": [0.0, 1, 2, 3]})["y"].tolist() == [0, 2, 4, 6]
        return {
            "name": name,
            "available": is_right,
            "detail": plugin.find(name).summary if is_right else "it adds wrongly",
        }
    except RingletError as failure:
        return {"name": name, "available": False, "detail": str(failure).removeprefix(f"device {name!r}: ")}
