"""`ringlet run`."""

import collections
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ringlet.cli import terminal
from ringlet.cli.arguments import SAMPLE_FORMATS, FileOptions, ModelName, ModelOptions, one_of, option, with_groups

if TYPE_CHECKING:
    from ringlet.cluster.recording import Outcome, Recording
    from ringlet.formats import ReadOptions
    from ringlet.tools.model import OpenModel
    from ringlet.tools.running import Engine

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
    from ringlet.cluster.recording import Recording
    from ringlet.cluster.spreading import engine_for, workers_for
    from ringlet.tools import destinations
    from ringlet.tools.sources import match_inputs, require_inputs
    from ringlet.tools.tracing import traced

    subject = opened(request, inputs)
    matches = match_inputs(subject, inputs)
    require_inputs(subject, matches[0][1])
    labels = [file or next(sources[name] for name in subject.inputs if name in sources) for file, sources in matches]
    for flag, place in ("-o", destination), ("--plot", plot):
        if len(matches) > 1 and place is not None and not destinations.is_folder(place):
            raise typer.BadParameter("several recordings need a folder; end its name with /", param_hint=flag)
    results = [] if destination is None else destinations.paths_for(destination, labels, ".npz")
    plots = [] if plot is None else destinations.paths_for(plot, labels, ".png")
    read = [str(subject.path), *(file for _, sources in matches for file in sources.values())]
    destinations.refuse_overwriting([*results, *plots, *[str(trace)] * bool(trace)], read)

    recordings = (
        Recording(
            label,
            sources,
            results[index] if results else None,
            plots[index] if plots else None,
            terminal.printable(f"{subject.label}: {label}"),
        )
        for index, (label, (_, sources)) in enumerate(zip(labels, matches))
    )
    failures = 0
    with traced(trace), ExitStack() as stack:
        if len(matches) == 1:
            engine = stack.enter_context(engine_for(subject, cluster, jobs, terminal.notify))
            _run_one(subject, engine, next(recordings), reading, sample_format, is_named=results != [destination])
        else:
            batch = stack.enter_context(Batch(subject, reading))
            client = None if cluster is None else stack.enter_context(connected(cluster, subject, jobs))
            workers = stack.enter_context(workers_for(subject, client, jobs))
            failures = _report(batch.outcomes(recordings, workers), len(matches))
    if failures:
        raise typer.Exit(1)


def _run_one(
    model: "OpenModel",
    engine: "Engine",
    recording: "Recording",
    reading: "ReadOptions",
    sample_format: str | None,
    is_named: bool,
) -> None:
    """`is_named` says that Ringlet chose the result's name."""
    from ringlet.formats import write_results
    from ringlet.tools.running import Run
    from ringlet.tools.summaries import summary_lines

    running = Run(model, recording.sources, reading, terminal.notify, engine)
    if recording.plot:
        running.draw_to(Path(recording.plot), recording.title)
    with terminal.progress(recording.label) as advance:
        pieces = running.pieces(advance, as_shown=not recording.result)
        if recording.result:
            write_results(recording.result, pieces, running.outputs, terminal.notify, sample_format)
            if is_named:
                terminal.notify(f"wrote {recording.result} from {recording.label}")
        else:
            terminal.say_all(summary_lines(model, pieces, running.outputs))
        if running.plot:
            collections.deque(pieces, maxlen=0)  # a closed pipe must not cut the plot short
            running.plot.save()


def _report(outcomes: Iterable[tuple["Recording", "Outcome"]], count: int) -> int:
    """Gives the number of failures."""
    failures = skipped = 0
    with terminal.progress(f"{count} recordings") as advance:
        for done, (recording, outcome) in enumerate(outcomes, 1):
            label, failure = recording.label, outcome.failure
            for notice in outcome.notices:
                terminal.notify(notice)
            terminal.say_all(f"{label}: {line}" for line in outcome.summary)
            if failure:
                terminal.report_failure(failure if label in failure else f"{label}: {failure}")
            elif recording.result and not outcome.is_skipped:
                terminal.notify(f"wrote {recording.result} from {label} ({done} of {count})")
            failures, skipped = failures + bool(failure), skipped + outcome.is_skipped
            advance(done, count)
    if skipped:
        terminal.notify(f"{skipped} of {count} recordings were finished already; delete a result to make it again")
    if failures:
        terminal.notify(f"{failures} of {count} recordings failed")
    return failures
