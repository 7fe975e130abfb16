"""`ringlet sparsr`: the SDK and the kernel builder of the Sparsr processor."""

from pathlib import Path
from typing import Annotated

import typer

from ringlet.errors import RingletError

app = typer.Typer(
    no_args_is_help=True,
    help="Write the Sparsr SDK, and build kernels for it.\n\nExample: ringlet sparsr sdk -o sparsr-sdk",
)


@app.command()
def sdk(output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write.")]) -> None:
    """Write the host library, the VM, the headers, the link script and the start-up code.

    Example: ringlet sparsr sdk -o sparsr-sdk
    """
    from ringlet.sparsr import write_sdk

    write_sdk(output)
    typer.echo(f"wrote the Sparsr SDK to {output}")


@app.command()
def build(
    sources: Annotated[
        list[Path], typer.Argument(metavar="SOURCE...", help="C, assembly or object files, or one linked ELF file.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The .spex image to write.")],
    argument: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=WORDS", help="Place an extern array in DMEM. They follow each other from word 0."),
    ] = None,
    defsym: Annotated[list[str] | None, typer.Option(metavar="NAME=ADDRESS", help="Set a symbol's address.")] = None,
    include: Annotated[list[Path] | None, typer.Option("-I", metavar="DIR", help="Look for headers here too.")] = None,
    define: Annotated[list[str] | None, typer.Option("-D", metavar="NAME=VALUE", help="Define a macro.")] = None,
) -> None:
    """Compile a kernel, whose entry is `void kernel_main(void)`, to a .spex image.

    Example: ringlet sparsr build kernel.c -o kernel.spex --argument distances=31
    """
    arguments, symbols = _numbers(argument, "--argument"), _numbers(defsym, "--defsym")
    if any(output.exists() and source.exists() and output.samefile(source) for source in sources):
        raise RingletError(f"the output {output} is one of the sources; choose another name")

    from ringlet.sparsr import build_kernel

    flags = [*(f"-I{folder}" for folder in include or ()), *(f"-D{macro}" for macro in define or ())]
    image = build_kernel(*sources, arguments=arguments, symbols=symbols, flags=flags)
    image.save(output)
    limit = "; it may hold addresses of its own code, so load it at word 0" if image.runs_only_at_zero else ""
    typer.echo(f"wrote {output}: {len(image.code) // 4} words of code, {len(image.data) // 4} of data{limit}")


def _numbers(settings: list[str] | None, option: str) -> dict[str, int]:
    numbers = {}
    for setting in settings or ():
        name, _, text = setting.partition("=")
        if name in numbers:
            raise typer.BadParameter(f"{name} is given twice; give it once", param_hint=option)
        try:
            numbers[name] = int(text, 0)
        except ValueError:
            raise typer.BadParameter(f"{setting!r} is not of the form NAME=NUMBER", param_hint=option) from None
    return numbers
