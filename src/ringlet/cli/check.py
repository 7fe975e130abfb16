"""`ringlet check`."""

import math
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ringlet.cli import terminal
from ringlet.cli.arguments import (
    AsJson,
    FileOptions,
    ModelName,
    ModelOptions,
    OptionalInputs,
    one_of,
    option,
    with_groups,
)
from ringlet.errors import RingletError

if TYPE_CHECKING:
    from ringlet.tools.checking import Verdict

_TOLERANCE_HELP = (
    "Allowed error, as a fraction of an output's largest magnitude. "
    "Default: 2e-4, and 0 for integers; 0.01 with float16 weights, and 0.1 with int8."
)


@with_groups
def check(
    model: ModelName,
    options: ModelOptions,
    files: FileOptions,
    inputs: OptionalInputs = None,
    against: Annotated[str | None, option("--against", "MODEL", "The model of a program file.")] = None,
    reference: Annotated[
        str | None, one_of("--reference", ("onnxruntime", "onnx"), "Default: ONNX Runtime if it is installed.")
    ] = None,
    tolerance: Annotated[float | None, option("--tolerance", "FRACTION", _TOLERANCE_HELP, min=0)] = None,
    steps: Annotated[int | None, option("--steps", "N", "The length of the noise, in hops.", min=1)] = None,
    seed: Annotated[int, option("--seed", "N", "The seed of the noise and the chunk sizes.", min=0)] = 0,
    as_json: AsJson = False,
) -> None:
    """Compare a model's results with the reference, and name the first node that differs.

    A stream is compared from its first frame to its flushed end, at several lengths, and in ragged chunks.
    The reference of a computational model is one call of it on the whole signal.

    \b
    Example: ringlet check model.onnx --time audio=1 --hop 512
    Example: ringlet check model.ringlet speech.wav --against model.onnx
    """
    request, reading = options.request(model), files.reading()
    if tolerance is not None and not math.isfinite(tolerance):
        raise typer.BadParameter("give a finite number", param_hint="--tolerance")

    from ringlet.cli.loading import given_arrays, opened
    from ringlet.tools.checking import Checker
    from ringlet.tools.opening import is_program_file, locate

    if is_program_file(Path(model)) != (against is not None):
        raise typer.BadParameter(
            "it is for a program file; leave it out" if against else "a program file needs its ONNX model given here",
            param_hint="--against",
        )
    source, constants = None, {}
    if against is not None:
        location = locate(against, terminal.notify)
        source, known = location.source, location.pretrained
        others = dict(request.options)
        constants = (known.options.get("constants", {}) if known else {}) | others.pop("constants", {})
        request = replace(request, options=others)
    subject = opened(request, inputs or ())
    subject.require_native("be streamed, and so has nothing to be compared with")
    given, _ = given_arrays(subject, inputs or (), reading)
    with terminal.working(f"checking {model}"):
        checker = Checker(subject, source or subject.source, constants, reference, tolerance)
        verdict = checker.check(given, steps, seed, terminal.notify)
    if as_json:
        terminal.say_json(asdict(verdict))
    else:
        terminal.say_all(_lines(verdict))
    if not verdict.passed:
        raise RingletError(f"{model} does not match {verdict.reference}: {verdict.cause}")


def _lines(verdict: "Verdict") -> Iterator[str]:
    rows: list[list[object]] = []
    for case in verdict.cases:
        start = [case.name, case.frames or "-"]
        if case.skipped:
            rows.append([*start, "", "", "", f"skipped: {case.skipped}"])
        for each in case.outputs:
            error = "-" if each.error is None else f"{each.error:.1e}" if each.error else "0"
            rows.append([*start, each.output, each.shape, error, each.problem or "ok"])
    yield from terminal.table(["case", ">frames", "output", "shape", ">error", "result"], rows)
    if verdict.passed:
        yield f"{verdict.model} ({verdict.mode}) matches {verdict.reference}"
    if verdict.passed and verdict.weights != "float32":
        yield f"Its {verdict.weights} weights cost an error of {verdict.error:.1e} of an output's largest magnitude"
