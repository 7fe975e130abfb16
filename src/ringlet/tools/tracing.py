"""Records what every worker does, as a timeline for Perfetto or chrome://tracing."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ringlet import files
from ringlet.runtime.binary import TRACED, Context


@contextmanager
def traced(path: Path | None) -> Iterator[None]:
    """Traces the streams and calls that start inside the block, each up to its first million events."""
    if path is None:
        yield
        return
    contexts: list[Context] = []
    with files.replacing(path) as temporary:
        token = TRACED.set(contexts)
        try:
            yield
        finally:
            TRACED.reset(token)
        with temporary.open("w", encoding="utf-8") as file:
            events = (event for number, context in enumerate(contexts) for event in _events(number, context))
            file.write('{"traceEvents": [')
            file.writelines(f"{',' * (number > 0)}\n{json.dumps(event)}" for number, event in enumerate(events))
            file.write("\n]}\n")


def _events(process: int, context: Context) -> Iterator[dict[str, Any]]:
    count = context.ffi.new("int64_t *")
    events, report = context.lib.ringlet_tool_events(context.handle, count), context.report
    places = ["cpu", *(name for name in report["devices"] if name != "cpu")]
    workers = {0: "cpu"}
    for event in events[0 : count[0]]:
        common = {"ph": "X", "pid": process, "tid": event.worker, "ts": event.start / 1e3, "dur": event.duration / 1e3}
        if event.task >= 0:
            workers[event.worker] = places[event.place]
            yield common | {"name": report["tasks"][event.task]["origin"], "cat": places[event.place]}
        else:
            name = f"copy {'to' if event.bytes > 0 else 'from'} {places[event.place]}"
            yield common | {"name": name, "cat": "copy", "args": {"bytes": abs(event.bytes)}}
    for worker, place in workers.items():
        yield {
            "ph": "M",
            "pid": process,
            "tid": worker,
            "name": "thread_name",
            "args": {"name": f"{place} worker {worker}"},
        }
