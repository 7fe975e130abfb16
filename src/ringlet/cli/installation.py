"""`ringlet models`, `ringlet sdk`, `ringlet cache` and `ringlet devices`."""

from pathlib import Path
from typing import Annotated

import typer

from ringlet.cli import terminal
from ringlet.cli.arguments import TARGET_HELP, AsJson, SystemName, option


def models(as_json: AsJson = False) -> None:
    """List the models and pipelines that go by a name, with their licences.

    \b
    Example: ringlet models
    """
    from ringlet.pretrained.catalogue import NAMED

    fields = "name", "summary", "licence", "origin"
    rows = [[getattr(model, field) for field in fields] for model in NAMED.values()]
    if as_json:
        terminal.say_json([dict(zip(fields, row)) for row in rows])
    else:
        terminal.say_all(terminal.table(["name", "what it is", "licence", "weights"], rows))


def sdk(
    destination: Annotated[Path, option("-o", "DIR", "The folder to write.")],
    target: Annotated[str, option("--target", "TARGET", TARGET_HELP)] = "native",
    system: SystemName = None,
) -> None:
    """Write ringlet.h and the library, which run program files from C.

    \b
    Example: ringlet sdk -o ringlet-sdk --target arm64 --system android
    """
    from ringlet.tools.sdk import write_sdk

    with terminal.working("building the runtime"):
        written = write_sdk(destination, target, system)
    terminal.say(*(f"wrote {path}" for path in written))


def cache(
    clear: Annotated[bool, typer.Option("--clear", help="Delete all that the cache holds.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show or clear the cache of compiled code and fetched models.

    RINGLET_CACHE sets its folder, and RINGLET_CACHE_MEGABYTES its limit.

    \b
    Example: ringlet cache --clear
    """
    import ringlet.cache
    from ringlet.tools.installation import cache_usage

    if clear:
        ringlet.cache.clear()
    usage = cache_usage()
    if as_json:
        terminal.say_json(usage)
        return
    names = "bytes", "toolchain_bytes", "limit_bytes", "model_bytes"
    used, toolchain, limit, models = (terminal.size_text(usage[name]) for name in names)
    terminal.say(
        usage["folder"],
        f"{usage['entries']} entries, {used}, and {toolchain} for the C compiler; the limit is {limit}",
        f"{models} of fetched models, which are never evicted",
    )


def devices(as_json: AsJson = False) -> None:
    """List the devices, and for one that is unavailable say why.

    \b
    Example: ringlet devices --json
    """
    from ringlet.tools import installation

    found = installation.devices()
    if as_json:
        terminal.say_json(found)
        return
    rows = ([each["name"], "available" if each["available"] else "unavailable", each["detail"]] for each in found)
    terminal.say_all(terminal.table(["device", "state", "detail"], rows))
