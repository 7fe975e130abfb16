"""`ringlet bench`."""

from collections.abc import Iterator
from dataclasses import asdict, astuple
from typing import TYPE_CHECKING, Annotated

import typer

from ringlet.cli import terminal
from ringlet.cli.arguments import AsJson, FileOptions, ModelName, ModelOptions, OptionalInputs, option, with_groups

if TYPE_CHECKING:
    from ringlet.tools.timing import Benchmark


@with_groups
def bench(
    model: ModelName,
    options: ModelOptions,
    files: FileOptions,
    inputs: OptionalInputs = None,
    seconds: Annotated[float, option("--seconds", "S", "Time spent on each way of running. Default: 2.")] = 2,
    kernels: Annotated[int, option("--kernels", "N", "How many of the slowest to list. Default: 15.", min=0)] = 15,
    as_json: AsJson = False,
) -> None:
    """Time a model's steps, back to back and paced at the hop, and each kernel against its floor.

    \b
    Example: ringlet bench model.onnx --time audio=1 --hop 256 --rate 16000
    """
    request, reading = options.request(model), files.reading()
    if not 0 < seconds <= 86400:
        raise typer.BadParameter("give a time above 0 and of at most a day", param_hint="--seconds")

    from ringlet.cli.loading import given_arrays, opened
    from ringlet.tools.timing import benchmark

    subject = opened(request, inputs or ())
    subject.require_native("be timed")
    given, rate = given_arrays(subject, inputs or (), reading)
    if subject.streams and not rate:
        terminal.notify("the rate is unknown, so steps are not timed at the pace of the hop; set --rate")
    with terminal.progress(f"timing {model}") as advance:
        result = benchmark(subject, given, rate, seconds, advance)
    if as_json:
        terminal.say_json(asdict(result))
    else:
        terminal.say_all(_lines(result, kernels))


def _lines(result: "Benchmark", most_kernels: int) -> Iterator[str]:
    unit = "call" if result.hop is None else "step"
    hop = f" of {result.hop} frame(s)" if result.hop else ""
    lasts = f", which last {result.hop_microseconds:,.1f} µs" if result.hop_microseconds else ""
    yield f"{result.model}: microseconds per {unit}{hop}{lasts}"
    ways = {"back to back": result.back_to_back, "paced": result.paced, f"each of {result.group}": result.together}
    yield from terminal.table(
        ["", ">median", ">p99", ">p99.9", ">worst", f">{unit}s"],
        (
            [name, *(f"{time:,.1f}" for time in astuple(each)[1:]), f"{each.steps:,}"]
            for name, each in ways.items()
            if each
        ),
    )
    work, reading = (rate / 1000 for rate in astuple(result.rates))
    yield (
        f"The floor is {result.floor_microseconds:,.1f} µs: one core does {work:.0f} G multiply-adds a second, "
        f"and reads this many weights at {reading:.0f} GB/s."
    )
    if result.paced and result.hop_microseconds:
        load = result.paced.median_microseconds / result.hop_microseconds
        yield f"In real time a step takes {load:.2%} of its hop; {result.late_steps} took longer than the hop."
    if shown := result.kernels[:most_kernels]:
        total = sum(kernel.microseconds for kernel in result.kernels) or 1
        yield from ("", f"The slowest {len(shown)} of {len(result.kernels)} kernels, numbered as `explain` shows them")
        yield from terminal.table(
            [">kernel", ">µs", ">floor", ">share", ">multiply-adds", ">weights", "from"],
            (
                [
                    each.number,
                    f"{each.microseconds:,.2f}",
                    f"{each.floor_microseconds:,.2f}",
                    f"{each.microseconds / total:.0%}",
                    f"{each.multiply_adds:,}",
                    terminal.size_text(each.weight_bytes),
                    each.origin,
                ]
                for each in shown
            ),
        )
