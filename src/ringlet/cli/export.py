"""`ringlet export`."""

from pathlib import Path
from typing import Annotated

import typer

from ringlet.cli import terminal
from ringlet.cli.arguments import ModelName, ModelOptions, option, with_groups


@with_groups
def export(
    model: ModelName,
    destination: Annotated[Path, option("-o", "DIR", "The folder to write.")],
    options: ModelOptions,
    name: Annotated[
        str | None, option("--name", "NAME", "Of the files, and the prefix of each function. Default: the model's.")
    ] = None,
    large_pushes: Annotated[
        bool | None,
        typer.Option(
            "--large-pushes/--no-large-pushes",
            help="Add code that is faster for many hops at once. Default: not for Cortex-M or wasm.",
            show_default=False,
        ),
    ] = None,
) -> None:
    """Write a model as C source, or as an npm package, that needs no library.

    --target also takes cortex-m4, cortex-m7, cortex-m55 and wasm.

    \b
    Example: ringlet export silero-vad -o vad --name vad --target cortex-m55
    """
    request = options.request(model)

    from ringlet.tools.exporting import export_model

    with terminal.working(f"exporting {model}"):
        exported = export_model(request, destination, name, large_pushes, terminal.notify)
    sizes = exported.export
    total, weights, memory = map(
        terminal.size_text, (sizes.code_bytes + sizes.weight_bytes, sizes.weight_bytes, sizes.memory_bytes)
    )
    terminal.say(
        f"wrote {', '.join(map(str, exported.paths))}",
        f"{'download' if exported.is_package else 'flash'}: {total}, of which {weights} are weights",
        f"RAM: {memory} for each {'stream' if exported.streams else 'call at a time'}",
    )
    if exported.is_package:
        terminal.say(f"to see it run: python -m http.server --bind 127.0.0.1 --directory {destination}")
    else:
        terminal.say(f"fastest with the flags: {sizes.flags}")
