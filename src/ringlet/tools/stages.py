"""Shows a model at any stage of the compiler, for `ringlet explain --after`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ringlet.emit.entries import Entry, StreamEntry
from ringlet.emit.procedures import scheduled
from ringlet.errors import RingletError
from ringlet.kernels.nests import Nest, When
from ringlet.kernels.printer import Printer, graph_text
from ringlet.optimise.passes import LOWERED, PASSES
from ringlet.schedule.loops import Loop

STAGES = (LOWERED, *PASSES, "stream", "schedule")


def stage_text(entry: Entry, stage: str) -> str:
    if stage not in STAGES:
        raise RingletError(f"there is no pass {stage!r}; choose from {', '.join(STAGES)}")
    if stage == "schedule":
        return "\n".join(_tasks(entry))
    if stage != "stream":
        return graph_text(entry.optimisation.after(stage))
    if not isinstance(entry, StreamEntry):
        raise RingletError("the model is not streamed, so it has no such stage; give --time or --hop")
    return "\n".join(_step(entry))


def _printer_for(entry: Entry) -> Printer:
    """Each tensor keeps the name that it had after the last pass."""
    procedure = entry.procedures["single"]
    printer = Printer({procedure.phase: "phase"} | ({procedure.step: "step"} if procedure.step else {}))
    for tensor in entry.tensors_in_order():
        printer.name(tensor)
    return printer


def _step(entry: StreamEntry) -> Iterator[str]:
    printer = _printer_for(entry)
    step = entry.steps[0]
    for tensor, timing in entry.plan.timings.items():
        declaration = printer.declaration(step.tensors[tensor])
        yield f"{declaration}  # frames {timing.frames}, delay {timing.delay}, history {timing.history}"
    yield ""
    yield from _items(step.procedure.nests, printer)


def _tasks(entry: Entry) -> Iterator[str]:
    printer = _printer_for(entry)
    _, tasks = scheduled(entry.procedures["single"], entry.options.execution, entry.optimisation.context.target)
    for number, task in enumerate(tasks):
        yield f"task {number}:" + "  # when a control has changed" * task.follows_controls
        yield from (f"    {line}" for line in _items(task.items, printer))


def _items(items: Sequence[Nest | Loop], printer: Printer) -> Iterator[str]:
    for item in items:
        if isinstance(item, Loop):
            yield f"for {printer.name_loop(item.variable)} < {item.variable.extent}:"
            yield from (f"    {line}" for line in _items(item.items, printer))
        else:
            when = "" if item.when is When.ALWAYS else f"  # in {item.when.value} steps"
            yield printer.statement(item.output, item.indices, item.body) + when
