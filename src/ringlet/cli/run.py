"""`ringlet run`."""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ringlet.cli import terminal
from ringlet.cli.arguments import SAMPLE_FORMATS, FileOptions, ModelName, ModelOptions, one_of, option, with_groups

if TYPE_CHECKING:
    from ringlet.cluster.recording import Outcome
    from ringlet.tools.assignments import Assignment

_DESTINATION_HELP = "An .npz, .npy, .wav, .csv or .jsonl file, - for raw samples, or DIR/ for STEM.npz files."
_JOBS_HELP = "Recordings, or pieces of one, to run at once on this machine. Default for several: one per core."
_CLUSTER_HELP = "Run on the Dask scheduler at this address, or with `local` on worker processes of this machine."


@with_groups
def run(
    model: ModelName,
    inputs: Annotated[
        list[str],
        typer.Argument(metavar="INPUT...", help="[NAME=]FILE: audio, .npy, .csv or an image; or - for raw samples."),
    ],
    options: ModelOptions,
    files: FileOptions,
    destination: Annotated[str | None, option("-o", "OUTPUT", _DESTINATION_HELP)] = None,
    plot: Annotated[str | None, option("--plot", "FILE.png", "Draw the results under the input; or DIR/.")] = None,
    trace: Annotated[Path | None, option("--trace", "FILE.json", "Write each worker's timeline, for Perfetto.")] = None,
    sample_format: Annotated[
        str | None, one_of("--sample-format", SAMPLE_FORMATS, "Written samples. Default: int16 in .wav, float32 for -.")
    ] = None,
    jobs: Annotated[int | None, option("--jobs", "N", _JOBS_HELP, min=1)] = None,
    cluster: Annotated[str | None, option("--cluster", "ADDRESS", _CLUSTER_HELP)] = None,
) -> None:
    """Run a model on recordings, and write or summarise its results.

    Several unnamed inputs are separate recordings. A model streams if its options ask for that or an input is audio.

    \b
    Example: ringlet run silero-vad speech.wav
    Example: ringlet run denoiser.onnx noisy.wav -o clean.wav --rate 16000
    """
    request, reading = options.request(model), files.reading()
    if cluster is not None and trace:
        raise typer.BadParameter("it sees only this process; use Dask's dashboard for a cluster", param_hint="--trace")
    if cluster not in (None, "local") and jobs:
        raise typer.BadParameter("a cluster brings its own workers; leave it out", param_hint="--jobs")

    from ringlet.cli.loading import opened
    from ringlet.cluster.batch import Batch
    from ringlet.cluster.connection import connected
    from ringlet.cluster.spreading import engine_for, workers_for
    from ringlet.tools import destinations
    from ringlet.tools.assignments import assignments_for, with_destinations
    from ringlet.tools.running import take_through
    from ringlet.tools.tracing import traced

    subject = opened(request, inputs)
    assignments = [
        replace(each, title=terminal.printable(f"{subject.label}: {each.label}"), sample_format=sample_format)
        for each in assignments_for(subject, inputs)
    ]
    for flag, place in ("-o", destination), ("--plot", plot):
        if len(assignments) > 1 and place is not None and not destinations.is_folder(place):
            raise typer.BadParameter("several recordings need a folder; end its name with /", param_hint=flag)
    traces = [str(trace)] if trace else []
    assignments = with_destinations(subject, assignments, destination, plot, traces, options.constant_files)

    failures = 0
    with traced(trace), ExitStack() as stack:
        if len(assignments) == 1:
            (only,) = assignments
            engine = stack.enter_context(engine_for(subject, cluster, jobs, terminal.notify))
            with terminal.progress(only.label) as advance:
                take_through(subject, only, reading, terminal.notify, terminal.say_all, advance, engine)
            if only.result != destination:
                terminal.notify(f"wrote {only.result} from {only.label}")
        else:
            batch = stack.enter_context(Batch(subject, reading))
            client = None if cluster is None else stack.enter_context(connected(cluster, subject, jobs))
            workers = stack.enter_context(workers_for(subject, client, jobs))
            failures = _report(batch.outcomes(assignments, workers), len(assignments))
    if failures:
        raise typer.Exit(1)


def _report(outcomes: Iterable[tuple["Assignment", "Outcome"]], count: int) -> int:
    """Gives the number of failures."""
    failures = skipped = 0
    with terminal.progress(f"{count} recordings") as advance:
        for done, (assignment, outcome) in enumerate(outcomes, 1):
            label, failure = assignment.label, outcome.failure
            for notice in outcome.notices:
                terminal.notify(notice)
            terminal.say_all(f"{label}: {line}" for line in outcome.summary)
            if failure:
                terminal.report_failure(failure if label in failure else f"{label}: {failure}")
            elif assignment.result and not outcome.is_skipped:
                terminal.notify(f"wrote {assignment.result} from {label} ({done} of {count})")
            failures, skipped = failures + bool(failure), skipped + outcome.is_skipped
            advance(done, count)
    if skipped:
        terminal.notify(f"{skipped} of {count} recordings were finished already; delete a result to make it again")
    if failures:
        terminal.notify(f"{failures} of {count} recordings failed")
    return failures
