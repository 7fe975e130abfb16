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
from ringlet.errors import RingletError, warn

if TYPE_CHECKING:
    from ringlet.tools.checking import Verdict
    from ringlet.tools.comparing import Comparison
    from ringlet.tools.opening import Request
    from ringlet.tools.subjects import Against

_AGAINST_HELP = (
    "The model of a program file, an ONNX twin of any model, or an .npz file of inputs and expected outputs."
)
_TOLERANCE_HELP = (
    "Allowed error, as a fraction of the largest magnitude in a frame. "
    "Default: 2e-4, and 0 for integers; 0.01 with float16 weights, and 0.1 with int8."
)


@with_groups
def check(
    model: ModelName,
    options: ModelOptions,
    files: FileOptions,
    inputs: OptionalInputs = None,
    against: Annotated[str | None, option("--against", "FILE", _AGAINST_HELP)] = None,
    reference: Annotated[
        str | None, one_of("--reference", ("onnxruntime", "onnx"), "Default: ONNX Runtime if it is installed.")
    ] = None,
    tolerance: Annotated[float | None, option("--tolerance", "FRACTION", _TOLERANCE_HELP, min=0)] = None,
    steps: Annotated[int | None, option("--steps", "N", "The length of the noise, in hops.", min=1)] = None,
    seed: Annotated[int, option("--seed", "N", "The seed of the noise, the chunks and the model.", min=0)] = 0,
    as_json: AsJson = False,
) -> None:
    """Compare a model's results with the reference, and name the first node that differs.

    A stream is compared from its first frame to its flushed end, at several lengths, and in ragged chunks.
    Where the two disagree, an evaluation in float64 decides. A model that is not ONNX needs --against
    for an independent reference; without it, its stream is compared with its own `run`.

    \b
    Example: ringlet check model.onnx --time audio=1 --hop 512
    Example: ringlet check model.ringlet speech.wav --against model.onnx
    Example: ringlet check models.py:smooth --against expected.npz --time x=0
    """
    request, reading = options.request(model), files.reading()
    if tolerance is not None and not math.isfinite(tolerance):
        raise typer.BadParameter("give a finite number", param_hint="--tolerance")

    from ringlet.cli.loading import given_arrays, opened
    from ringlet.tools.checking import Checker
    from ringlet.tools.opening import is_program_file
    from ringlet.tools.streaming import stream_if_stateful
    from ringlet.tools.subjects import Against, Subject

    if against is None and is_program_file(Path(model)):
        raise typer.BadParameter(
            "a program file has no reference of its own; give its model, or an .npz file of results",
            param_hint="--against",
        )
    if seed and not is_program_file(Path(model)):
        request = replace(request, options={**request.options, "seed": seed % 2**64})
    request, other = (request, None) if against is None else _shared_out(request, against)
    opened_model = stream_if_stateful(opened(request, inputs or ()), request, terminal.notify)
    opened_model.require_native("be streamed, and so has nothing to be compared with")
    given, _ = given_arrays(opened_model, inputs or (), reading)
    subject = Subject(opened_model, other or Against(opened_model.source), reference)
    with terminal.working(f"checking {model}"):
        verdict = Checker(subject, given, tolerance, terminal.notify).check(steps, seed)
    for message in verdict.warnings:  # a program file was compiled earlier, perhaps by someone else
        warn(message)
    if as_json:
        terminal.say_json(asdict(verdict))
    else:
        terminal.say_all(_lines(verdict))
    if not verdict.passed:
        raise RingletError(f"{model} does not match {verdict.reference}: {verdict.cause}")


def _shared_out(request: "Request", against: str) -> "tuple[Request, Against]":
    """Constants go to whichever side has an input of that name. A program file takes neither those nor shapes."""
    from ringlet.api.model import source_of
    from ringlet.tools.opening import is_program_file, locate
    from ringlet.tools.subjects import Against

    if is_program_file(Path(against)):
        raise typer.BadParameter("give a model or an .npz file, not a program file", param_hint="--against")
    location, options = locate(against, terminal.notify), dict(request.options)
    constants, shapes = options.pop("constants", {}), {}
    if is_program_file(Path(request.model)):
        shapes = options.pop("shapes", {})
    elif constants:
        names = source_of(locate(request.model, terminal.notify).source).names
        options["constants"] = {name: value for name, value in constants.items() if name in names}
    usual = location.located.options.get("constants", {})
    return replace(request, options=options), Against(location.source, usual | constants, shapes)


def _lines(verdict: "Verdict") -> Iterator[str]:
    rows: list[list[object]] = []
    for case in verdict.cases:
        start = [case.name, case.frames or "-"]
        if case.skipped:
            rows.append([*start, "", "", "", f"skipped: {case.skipped}"])
        for result in case.outputs:
            error = "-" if result.error is None else f"{result.error:.1e}" if result.error else "0"
            rows.append([*start, result.output, result.shape, error, result.problem or _agreement(result, verdict)])
    if rows:
        yield from terminal.table(["case", ">frames", "output", "shape", ">error", "result"], rows)
    if verdict.assumed:
        yield f"The file does not say, so both sides assume {' '.join(verdict.assumed)}"
    if verdict.passed:
        yield f"{verdict.model} ({verdict.mode}) matches {verdict.reference}"
    if verdict.passed and verdict.warnings:
        yield "Both were called in the same way, and the warning says why that may be the wrong way"
    if verdict.passed and verdict.weights != "float32":
        yield f"Its {verdict.weights} weights cost an error of {verdict.error:.1e} of an output's largest magnitude"
    if not verdict.independent:
        yield "There is no independent reference: this checks the streaming, and not the operations."
        yield "Name an ONNX twin or an .npz file of results with --against."


def _agreement(result: "Comparison", verdict: "Verdict") -> str:
    if result.reference_error is None:
        return "ok"
    return f"ok by float64, from which {verdict.reference} is {result.reference_error:.1e} off"
