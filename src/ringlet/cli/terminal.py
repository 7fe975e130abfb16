"""Results on standard output; notices and progress on standard error. Text from a model is never markup."""

from __future__ import annotations

import json
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ringlet import files
from ringlet.errors import RingletWarning

_QUIET_SECONDS = 0.5  # work that ends sooner shows no progress
_BAR_SECONDS, _LINE_SECONDS = 0.25, 10  # between updates on a terminal, and in a log


def printable(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)


def notify(message: str) -> None:
    print(f"ringlet: {printable(message)}", file=sys.stderr)


def report_failure(message: str) -> None:
    print("ringlet: error:", "\n  ".join(map(printable, message.split("\n"))), file=sys.stderr)


@contextmanager
def showing_warnings() -> Iterator[None]:
    """Each of Ringlet's warnings becomes one notice, however often it is raised."""
    shown, show_other = set[str](), warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *place: Any, **named: Any) -> None:
        if not issubclass(category, RingletWarning):
            show_other(message, category, *place, **named)
        elif str(message) not in shown:
            shown.add(str(message))
            notify(f"warning: {message}")

    with warnings.catch_warnings():
        warnings.simplefilter("always", RingletWarning)
        warnings.showwarning = show
        yield


def say_all(lines: Iterable[str]) -> None:
    """Prints each line as it comes. Returns early, and quietly, once the reader closes the pipe."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    for line in lines:
        try:
            print(printable(line).encode(encoding, "backslashreplace").decode(encoding), flush=True)
        except OSError as failure:
            files.abandon_standard_output(failure)
            return


def say(*lines: str) -> None:
    say_all(lines)


def say_json(value: Any) -> None:
    say_all(json.dumps(value, indent=2, allow_nan=False).splitlines())


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> list[str]:
    """Aligned lines, never wrapped or cut. A heading that starts with ">" has its column on the right."""
    from rich.cells import cell_len

    cells = [[each.lstrip(">") for each in headings], *([printable(str(cell)) for cell in row] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells)]

    def padded(heading: str, cell: str, width: int) -> str:
        padding = " " * (width - cell_len(cell))
        return padding + cell if heading.startswith(">") else cell + padding

    return ["  ".join(["", *map(padded, headings, row, widths)]).rstrip() for row in cells]


def size_text(count: int) -> str:
    for unit, size in ("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10):
        if count >= size:
            return f"{count / size:.1f} {unit}"
    return f"{count} bytes"


@contextmanager
def working(label: str) -> Iterator[None]:
    """A spinner, on a terminal, for work of unknown length."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.live import Live
    from rich.spinner import Spinner
    from rich.text import Text

    spinner = Spinner("dots", Text(printable(label)))
    with Live(spinner, console=Console(stderr=True), transient=True, redirect_stdout=False):
        yield


@contextmanager
def progress(label: str) -> Iterator[Callable[[int, int | None], None]]:
    """A bar on a terminal, and otherwise a line now and then. It has no thread, which would disturb timings."""
    is_terminal, bar = sys.stderr.isatty(), None
    due = time.monotonic() + (_QUIET_SECONDS if is_terminal else _LINE_SECONDS)

    def advance(done: int, total: int | None) -> None:
        nonlocal bar, due
        if time.monotonic() < due:
            return
        due = time.monotonic() + (_BAR_SECONDS if is_terminal else _LINE_SECONDS)
        if not is_terminal:
            if total:
                notify(f"{label}: {min(done / total, 1):.0%}")
        else:
            bar = bar or _started_bar(label)
            bar.update(bar.task_ids[0], completed=done, total=total, refresh=True)

    try:
        yield advance
    finally:
        if bar:
            bar.stop()


def _started_bar(label: str) -> Any:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    # Results that go to the terminal too are printed above the bar.
    bar = Progress(
        *columns, console=Console(stderr=True), auto_refresh=False, transient=True, redirect_stdout=sys.stdout.isatty()
    )
    bar.add_task(printable(label), total=None)
    bar.start()
    return bar
