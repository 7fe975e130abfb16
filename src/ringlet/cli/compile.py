"""`ringlet compile`."""

from pathlib import Path
from typing import Annotated

from ringlet.cli import terminal
from ringlet.cli.arguments import ModelName, ModelOptions, option, with_groups


@with_groups
def compile(
    model: ModelName,
    destination: Annotated[Path, option("-o", "FILE", "The program file to write.")],
    options: ModelOptions,
) -> None:
    """Compile a model to a program file, for Python, C and the other commands.

    The file remembers --rate. --function names its function, or picks one of a Core ML model.

    \b
    Example: ringlet compile model.onnx -o model.ringlet --time audio=1 --hop 512
    """
    request = options.request(model)

    from ringlet.tools.saving import save_model

    with terminal.working(f"compiling {model}"):
        saved = save_model(request, destination, terminal.notify)
    kind = "a stream" if saved.streams else "one call"
    terminal.say(f"wrote {destination}: {kind}, {terminal.size_text(destination.stat().st_size)}")
