"""The `ringlet` command."""

import os
import sys
from collections.abc import Sequence
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from ringlet.cli import bench, check, compile, explain, export, installation, oaax, run, sparsr, terminal
from ringlet.errors import RingletError
from ringlet.version import VERSION

_INTERRUPTED = 130


class _Group(TyperGroup):
    """Typer imports pydantic to validate a flag that has no default, which doubles the time of a command's --help."""

    def get_help_option(self, ctx: Any) -> Any:
        if option := super().get_help_option(ctx):
            option.default = False
        return option


# Plain help, since formatting it with rich takes longer than all the rest.
app = typer.Typer(
    cls=_Group,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
_MODEL_COMMANDS = (run.run, compile.compile, export.export, check.check, explain.explain, bench.bench)
for command in (*_MODEL_COMMANDS, installation.models, installation.sdk, installation.devices, installation.cache):
    app.command(short_help=(command.__doc__ or "").partition("\n")[0])(command)
app.add_typer(oaax.app, name="oaax", cls=_Group)
app.add_typer(sparsr.app, name="sparsr", cls=_Group)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        terminal.say(f"ringlet {VERSION}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Compile models into small native programs that stream exactly.

    \b
    Example: ringlet run silero-vad speech.wav
    """


def main(arguments: Sequence[str] | None = None) -> None:
    """Ends by raising SystemExit. With RINGLET_TRACEBACK set, a failure shows where it arose."""
    try:
        with terminal.showing_warnings():
            app(arguments, prog_name="ringlet")
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
    except Exception as failure:
        if os.environ.get("RINGLET_TRACEBACK"):
            raise
        terminal.report_failure(_message(failure))
        sys.exit(1)


def _message(failure: Exception) -> str:
    if isinstance(failure, RingletError):
        return str(failure)
    if isinstance(failure, MemoryError):
        return "there is not enough memory; use smaller shapes, or stream the input with --time"
    if isinstance(failure, OSError):
        return f"{failure}; check the paths and the free space"
    return f"{type(failure).__name__}: {failure}; this is a fault in Ringlet, and RINGLET_TRACEBACK=1 shows where"
