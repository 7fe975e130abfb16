"""`ringlet explain`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from ringlet.cli import terminal
from ringlet.cli.arguments import AsJson, ModelName, ModelOptions, option, with_groups
from ringlet.errors import RingletError

if TYPE_CHECKING:
    from ringlet.tools.opening import Request

Facts = Mapping[str, Any]
_MODES = {"plain": "one call", "per-call": "a per-call stream", "sequence": "a whole-sequence stream"}


@with_groups
def explain(
    model: ModelName,
    options: ModelOptions,
    c_folder: Annotated[Path | None, option("--c", "DIR", "Write the generated C to this folder.")] = None,
    graph: Annotated[Path | None, option("--graph", "FILE", "Draw the model and its plan: .svg, .dot or .mmd.")] = None,
    after: Annotated[
        str | None, option("--after", "PASS", "Print only the kernels after a pass, such as fuse.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show a model's settled options, plan, rings, latency, work, memory and kernels.

    \b
    Example: ringlet explain model.onnx --time audio=1 --c generated/
    Example: ringlet explain file.py:model --input a --output b --graph plan.svg
    """
    request = options.request(model)

    from ringlet.cli.loading import settled
    from ringlet.tools import explaining
    from ringlet.tools.graphs import write_graph
    from ringlet.tools.opening import open_model

    with _advising(request), terminal.working(f"compiling {model}"):
        subject = open_model(request, terminal.notify)
    if graph is not None:
        write_graph(subject, graph)
        terminal.notify(f"wrote {graph}")
    with _advising(request):
        subject = settled(subject, request)
    if after is not None:
        text = explaining.text_after(subject, after)
        terminal.say_json({"after": after, "kernels": text}) if as_json else terminal.say_all(text.splitlines())
        return
    with terminal.working(f"compiling {model}"):
        facts = explaining.explain(subject)
        if c_folder is not None:
            terminal.notify(f"wrote {', '.join(explaining.write_c(subject, c_folder))} to {c_folder}")
    if as_json:
        terminal.say_json(facts)
    else:
        terminal.say_all(_lines(facts))


@contextmanager
def _advising(request: "Request") -> Iterator[None]:
    """Adds to a refusal where the model could be cut, if that would help."""
    from ringlet.tools.explaining import advice_on_cutting

    try:
        yield
    except RingletError as refusal:
        with suppress(RingletError), terminal.working("looking for parts that stream"):
            refusal.args = ("\n".join([str(refusal), *advice_on_cutting(request, lambda _: None)]),)
        raise


def _lines(facts: Facts) -> Iterator[str]:
    if facts["mode"] == "python":
        yield f"{facts['model']}: calls Python, so only its plan is known before it runs"
        yield from _operations(facts["plan"])
        return
    is_stream = facts["mode"] != "plain"
    yield f"{facts['model']}: {_MODES[facts['mode']]}, for {', '.join(facts['targets'])}"
    yield from (f"  {name:<18}{value}" for name, value in _overview(facts))
    if "operations" in (facts["plan"] or ()):
        yield from _operations(facts["plan"])
    yield from ("", "Arguments" + (", with one step along time" if is_stream else ""))
    yield from terminal.table(
        ["role", "name", "type", "time axis"],
        (
            [
                each["role"],
                each["name"],
                f"{each['type']}[{_sizes(each)}]",
                "-" if each["time_axis"] is None else each["time_axis"],
            ]
            for each in facts["arguments"]
        ),
    )
    if is_stream:
        yield from _attention(facts.get("attention", []))
        yield from _tensors(facts["tensors"])
    yield from ("", "Kernels")
    for number, task in enumerate(facts["tasks"]):
        work = f"{task['multiply_adds']:,} multiply-adds, {terminal.size_text(task['weight_bytes'])} of weights"
        parts = f", in {task['parts']} parts" * (task["parts"] > 1)
        place = f"; on {' or '.join(task['places'])}{parts}" * (facts["devices"] != ["cpu"] or facts["threads"] > 1)
        yield f"  {number}. {task['origin']}: {work}{place}"
        yield from (f"      {statement}" for statement in task["statements"])


def _sizes(argument: Facts) -> str:
    pairs = zip(argument["least_shape"], argument["shape"])
    return ", ".join(str(most) if least == most else f"{least}..{most}" for least, most in pairs)


def _overview(facts: Facts) -> Iterator[tuple[str, str]]:
    def frames(count: int) -> str:
        return f"{count:,} frame{'s' * (count != 1)}" + (f" ({1000 * count / rate:.4g} ms)" if rate and count else "")

    rate, settings, each = facts["rate"], facts.get("settings", {}), "step" if "settings" in facts else "call"
    flags = {"time": "--time", "hop": "--hop", "window": "--window", "states": "--state"}
    options = [f"{flag} {name}={value}" for key, flag in flags.items() for name, value in settings.get(key, {}).items()]
    options += [f"--constant {name}={value}" for name, value in facts["constants"].items()]
    options += ["--eager"] if facts.get("eager") else []
    yield "options", " ".join([*options, *([f"--rate {rate}"] if rate else [])]) or "none"
    if "operators" in (plan := facts["plan"] or {}):
        operators = ", ".join(f"{count} {name}" for name, count in plan["operators"].items())
        yield "plan", f"{plan['nodes']} of {plan['nodes_in_file']} nodes: {operators}"
    yield "kernels", str(len(facts["tasks"]))
    if settings:
        yield "latency", frames(facts["latency"])
        if "longest_lag" in facts:
            yield "longest lag", f"{frames(facts['longest_lag'])}, at any block size"
        yield "start-up latency", frames(facts["startup_latency"])
        yield "shortest signal", frames(facts["min_length"])
        if lengths := facts.get("lengths"):
            forms = (f"{lengths['period']}n + {rest}".removesuffix(" + 0") for rest in lengths["remainders"])
            yield "signal lengths", ", ".join(forms)
        field = facts["receptive_field"]
        yield "receptive field", "all of the past" if field is None else frames(field)
        if "max_length" in facts:
            yield "longest signal", frames(facts["max_length"])
        yield from (("supplied", f"{name}: {meaning}") for name, meaning in facts.get("supplied", {}).items())
    yield "multiply-adds", f"{facts['multiply_adds']:,} per {each}"
    yield "weights", f"{terminal.size_text(facts['weight_bytes'])} read per {each}"
    yield "memory", f"{terminal.size_text(facts['state_bytes'])} kept, {terminal.size_text(facts['arena_bytes'])} arena"


def _operations(plan: Facts) -> Iterator[str]:
    proof = "the cheapest" if plan["is_proven"] else "not proven to be the cheapest"
    yield from (
        "",
        f"Plan: {plan['nodes']} of {plan['nodes_in_file']} operations, at a cost of {plan['cost']:g}; {proof}",
    )
    yield from terminal.table(
        ["operation", "from", "to", ">cost"],
        (
            [each["name"], ", ".join(each["inputs"]), ", ".join(each["outputs"]), f"{each['cost']:g}"]
            for each in plan["operations"]
        ),
    )


def _attention(reaches: list[Facts]) -> Iterator[str]:
    def row(reach: Facts) -> list[object]:
        behind = "all" if reach["behind"] is None else reach["behind"]
        return [reach["origin"], behind, reach["ahead"], terminal.size_text(reach["cache_bytes"])]

    if reaches:
        yield from ("", "Attention: the frames of keys that a query takes in")
        yield from terminal.table(["node", ">behind", ">ahead", ">cache"], map(row, reaches))


def _tensors(tensors: list[Facts]) -> Iterator[str]:
    yield from ("", "Tensors along time: rate in frames per input frame; delay and history in their own frames")
    columns = ["name", "shape", "rate", "frames", "delay", "history"]
    yield from terminal.table(
        ["name", "shape", ">rate", ">per step", ">delay", ">history"],
        ([each[column] for column in columns] for each in tensors),
    )
    if rings := [each for each in tensors if each["history"]]:
        yield from ("", "Rings")
        yield from terminal.table(
            ["name", ">history", ">per step", "state"],
            ([each["name"], each["history"], each["frames"], each["state"] or "-"] for each in rings),
        )
