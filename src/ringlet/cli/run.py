"""`ringlet run`."""

import collections
from pathlib import Path
from typing import Annotated

import typer

from ringlet.cli import terminal
from ringlet.cli.arguments import SAMPLE_FORMATS, FileOptions, ModelName, ModelOptions, one_of, option, with_groups
from ringlet.errors import RingletError

_DESTINATION_HELP = "An .npz, .npy, .wav, .csv or .jsonl file, - for raw samples, or DIR/ for STEM.npz files."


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
) -> None:
    """Run a model on recordings, and write or summarise its results.

    Several unnamed inputs are separate recordings. A model streams if its options ask for that or an input is audio.

    \b
    Example: ringlet run silero-vad speech.wav
    Example: ringlet run denoiser.onnx noisy.wav -o clean.wav --rate 16000
    """
    request, reading = options.request(model), files.reading()

    from ringlet.cli.loading import opened
    from ringlet.formats import write_results
    from ringlet.tools import destinations
    from ringlet.tools.running import Run
    from ringlet.tools.sources import match_inputs, require_inputs
    from ringlet.tools.summaries import summary_lines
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

    def run_one(index: int, label: str) -> None:
        recording = Run(subject, matches[index][1], reading, terminal.notify)
        if plots:
            recording.draw_to(Path(plots[index]), terminal.printable(f"{subject.label}: {label}"))
        title = label if len(matches) == 1 else f"{label} ({index + 1} of {len(matches)})"
        with terminal.progress(title) as advance:
            pieces = recording.pieces(advance, as_shown=not results)
            if results:
                write_results(results[index], pieces, recording.outputs, terminal.notify, sample_format)
                if results[index] != destination:
                    terminal.notify(f"wrote {results[index]} from {label}")
            else:
                lines = summary_lines(subject, pieces, recording.outputs)
                terminal.say_all(lines if len(matches) == 1 else (f"{label}: {line}" for line in lines))
            if recording.plot:
                collections.deque(pieces, maxlen=0)  # a closed pipe must not cut the plot short
                recording.plot.save()

    failures = 0
    with traced(trace):
        for index, label in enumerate(labels):
            try:
                run_one(index, label)
            except RingletError as failure:
                if len(matches) == 1:
                    raise
                failures += 1
                terminal.report_failure(str(failure) if label in str(failure) else f"{label}: {failure}")
    if failures:
        terminal.notify(f"{failures} of {len(matches)} recordings failed")
        raise typer.Exit(1)
