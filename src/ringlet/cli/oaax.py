"""`ringlet oaax`: the runtime and the toolchain for OAAX hosts."""

from pathlib import Path
from typing import Annotated

import typer

from ringlet.cli import terminal
from ringlet.cli.arguments import TARGET_HELP, ModelOptions, SystemName, one_of, option, with_groups
from ringlet.oaax.generations import SYMBOLS

app = typer.Typer(
    no_args_is_help=True,
    help="Write the runtime for OAAX hosts, and convert models for it.\n\nExample: ringlet oaax runtime -o runtime",
)


@app.command()
def runtime(
    destination: Annotated[Path, option("-o", "DIR", "The folder to write.")],
    generation: Annotated[str | None, one_of("--generation", tuple(SYMBOLS), "Export this one, not all.")] = None,
    target: Annotated[str, option("--target", "TARGET", TARGET_HELP)] = "native",
    system: SystemName = None,
) -> None:
    """Write the runtime library and its headers.

    \b
    Example: ringlet oaax runtime -o runtime --generation v2 --target arm64
    """
    from ringlet.oaax.runtime import write_runtime

    with terminal.working("building the runtime"):
        written = write_runtime(destination, generation, target, system)
    terminal.say(*(f"wrote {path}" for path in written))


@app.command()
@with_groups
def convert(
    model: Annotated[str, typer.Argument(metavar="INPUT", help="An .onnx file, or a .zip or .tar.gz that holds one.")],
    destination: Annotated[Path, typer.Argument(metavar="OUTPUT_DIR", help="The folder to write.")],
    options: ModelOptions,
) -> None:
    """Write a model's program file, manifest and log.

    On x86-64 the target is portable unless --target names another.

    \b
    Example: ringlet oaax convert model.onnx converted --time audio=1 --hop 512
    """
    from ringlet.oaax import conversion

    with terminal.working(f"converting {model}"):
        written = conversion.convert(lambda: options.request(model), destination, terminal.notify)
    terminal.say(*(f"wrote {path}" for path in written))
