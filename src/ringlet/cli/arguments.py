"""The arguments that several commands share."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from ringlet.errors import RingletError
from ringlet.native.systems import SYSTEMS

if TYPE_CHECKING:
    from ringlet.formats import ReadOptions
    from ringlet.tools.opening import Request

Value = TypeVar("Value")
Texts = list[str] | None


def option(flag: str, metavar: str, text: str, **settings: Any) -> Any:
    return typer.Option(flag, metavar=metavar, help=text, show_default=False, **settings)


def one_of(flag: str, choices: tuple[str, ...], text: str) -> Any:
    def checked(value: str | None) -> str | None:
        if value is not None and value not in choices:
            raise typer.BadParameter(f"{value!r} is not {' or '.join(map(repr, choices))}")
        return value

    return option(flag, "|".join(choices), text, callback=checked)


ModelName = Annotated[
    str,
    typer.Argument(
        metavar="MODEL",
        help="An ONNX, Core ML or .ringlet file, FILE.py:NAME, hf://..., or a name in `ringlet models`.",
    ),
]
OptionalInputs = Annotated[
    Texts, typer.Argument(metavar="[INPUT]...", help="[NAME=]FILE, as for run. Inputs that are not given are noise.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
TARGET_HELP = (
    "native (default), portable, x86-64, x86-64-avx2, x86-64-avx512, arm64 or arm32; "
    "for 8-bit models also x86-64-avx2-vnni, x86-64-avx512-vnni or arm64-dotprod."
)
SystemName = Annotated[str | None, one_of("--system", tuple(SYSTEMS), "Default: this one.")]
SAMPLE_FORMATS = ("float32", "int16")


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Shows typer the fields of each dataclass parameter as parameters, and gathers them again for the command."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: each.annotation for name, each in own.items() if dataclasses.is_dataclass(each.annotation)
    }
    members = {  # a command's own parameter takes the place of a field of its name
        name: {key: field for key, field in inspect.signature(group).parameters.items() if key not in own}
        for name, group in groups.items()
    }
    parameters = [each for name, each in own.items() if name not in groups]
    parameters += [each for group in members.values() for each in group.values()]

    @functools.wraps(command)
    def gathered(**values: Any) -> None:
        made = {name: group(**{field: values.pop(field) for field in members[name]}) for name, group in groups.items()}
        command(**values, **made)

    signature = inspect.Signature([each.replace(kind=each.KEYWORD_ONLY) for each in parameters])
    gathered.__signature__ = signature  # type: ignore[attr-defined]
    gathered.__annotations__ = {each.name: each.annotation for each in parameters}
    return gathered


@dataclass(frozen=True)
class ModelOptions:
    time: Annotated[Texts, option("--time", "NAME=AXIS", "A streamed input and its time axis.")] = None
    hop: Annotated[Texts, option("--hop", "[NAME=]N", "New frames per step; by input if their rates differ.")] = None
    window: Annotated[Texts, option("--window", "[NAME=]N", "Frames that the model sees per call.")] = None
    state: Annotated[Texts, option("--state", "INPUT=OUTPUT", "An output that is fed back into an input.")] = None
    no_states: Annotated[bool, typer.Option("--no-states", help="Infer no states.")] = False
    mode: Annotated[str | None, one_of("--mode", ("per-call", "sequence"), "The kind of stream.")] = None
    eager: Annotated[
        bool | None,
        typer.Option("--eager/--no-eager", help="Give results without waiting for a whole hop.", show_default=False),
    ] = None
    stream: Annotated[
        bool | None,
        typer.Option("--stream/--no-stream", help="Stream, inferring the rest; or make one call.", show_default=False),
    ] = None
    constant: Annotated[Texts, option("--constant", "NAME=VALUE", "Fix an input: 16000, 1,2,3 or a .npy file.")] = None
    shape: Annotated[
        Texts, option("--shape", "NAME=1,3,48", "The shape of an input; ? leaves a size open, and 1..512 is a range.")
    ] = None
    max_length: Annotated[
        int | None, option("--max-length", "N", "The most frames of a stream that remembers all of its past.", min=1)
    ] = None
    capacity: Annotated[
        int | None, option("--capacity", "N", "The most that a size computed from data may be.", min=1)
    ] = None
    seed: Annotated[int | None, option("--seed", "N", "The seed of the model's random numbers.", min=0)] = None
    input: Annotated[Texts, option("--input", "NAME", "Start from this tensor of the graph.")] = None
    output: Annotated[Texts, option("--output", "NAME", "Compute this tensor of the graph.")] = None
    rate: Annotated[int | None, option("--rate", "HERTZ", "Frames per second of the first input.", min=1)] = None
    function: Annotated[str | None, option("--function", "NAME", "A function of a program or a Core ML model.")] = None
    weights: Annotated[
        str | None, one_of("--weights", ("float32", "float16", "int8"), "Narrower weights are faster, and not exact.")
    ] = None
    group: Annotated[int | None, option("--group", "N", "The most streams that step together.", min=1)] = None
    threads: Annotated[int | None, option("--threads", "N", "Threads to run on.", min=1)] = None
    device: Annotated[Texts, option("--device", "NAME", "A device to run on; `ringlet devices` lists them.")] = None
    policy: Annotated[str | None, one_of("--policy", ("earliest-finish", "first-come"), "Who takes a shared task.")] = (
        None
    )
    target: Annotated[str | None, option("--target", "TARGET", TARGET_HELP)] = None

    @property
    def constant_files(self) -> list[str]:
        values = (text.partition("=")[2] for text in self.constant or ())
        return [value for value in values if _is_array_file(value)]

    def request(self, model: str) -> "Request":
        if self.no_states and self.state:
            raise typer.BadParameter("it contradicts --state; leave out either", param_hint="--no-states")
        if self.function == "":
            raise typer.BadParameter("the name is empty", param_hint="--function")
        options = {
            "inputs": self.input or None,
            "outputs": self.output or None,
            "shapes": _pairs(self.shape, "--shape", "NAME=1,3,48 or NAME=1,1..512", _shape),
            "constants": _pairs(self.constant, "--constant", "NAME=NUMBER[,NUMBER...] or NAME=FILE.npy", _constant),
            "time": _pairs(self.time, "--time", "NAME=AXIS", int),
            "hop": _frames(self.hop, "--hop"),
            "window": _frames(self.window, "--window"),
            "states": {} if self.no_states else _pairs(self.state, "--state", "INPUT=OUTPUT", str),
            "mode": self.mode,
            "max_length": self.max_length,
            "capacity": self.capacity,
            "seed": self.seed,
            "eager": self.eager,
            "weights": self.weights,
            "group": self.group,
            "threads": self.threads,
            "devices": self.device or None,
            "policy": self.policy,
            "target": self.target,
        }
        from ringlet.tools.opening import Request

        given = {name: value for name, value in options.items() if value is not None}
        return Request(model, given, self.rate, self.function, self.stream)


@dataclass(frozen=True)
class FileOptions:
    raw_format: Annotated[str, one_of("--raw-format", SAMPLE_FORMATS, "The samples on standard input.")] = "float32"
    columns: Annotated[str | None, option("--columns", "X,Y,Z", "CSV columns, by name or number from 1.")] = None
    time_column: Annotated[str | None, option("--time-column", "NAME", "The CSV column that holds times.")] = None
    decimal: Annotated[str | None, one_of("--decimal", (".", ","), "The decimal mark of a CSV file.")] = None
    first_line: Annotated[int | None, option("--first-line", "N", "Where a CSV file's data starts.", min=1)] = None
    resize: Annotated[str, one_of("--resize", ("stretch", "crop", "pad", "none"), "How an image is fitted.")] = (
        "stretch"
    )
    scale: Annotated[float | None, option("--scale", "FACTOR", "Pixels become (pixel * scale - mean) / std.")] = None
    mean: Annotated[str, option("--mean", "M[,M,M]", "One value, or one per channel.")] = "0"
    std: Annotated[str, option("--std", "S[,S,S]", "One value, or one per channel.")] = "1"
    channel_order: Annotated[str, one_of("--channel-order", ("rgb", "bgr"), "The model's order of colours.")] = "rgb"
    layout: Annotated[str | None, one_of("--layout", ("nchw", "nhwc"), "The axes of an image input.")] = None

    def reading(self) -> "ReadOptions":
        from ringlet.formats import ImageOptions, ReadOptions, TableOptions

        columns = tuple(each.strip() for each in self.columns.split(",")) if self.columns else ()
        mean, std = (
            _parsed(text, flag, "NUMBER[,NUMBER...]", lambda text: tuple(map(float, text.split(","))))
            for text, flag in ((self.mean, "--mean"), (self.std, "--std"))
        )
        image = ImageOptions(self.resize, self.scale, mean, std, self.channel_order, self.layout)
        table = TableOptions(columns, self.decimal, self.first_line, self.time_column)
        return ReadOptions(None, self.raw_format, table, image)


def _parsed(text: str, flag: str, form: str, convert: Callable[[str], Value]) -> Value:
    try:
        return convert(text)
    except ValueError:
        raise typer.BadParameter(f"{text!r} is not of the form {form}", param_hint=flag) from None


def _pairs(texts: Texts, flag: str, form: str, convert: Callable[[str], Value]) -> dict[str, Value] | None:
    def pair(text: str) -> tuple[str, Value]:
        name, _, value = text.partition("=") if convert is _constant else text.rpartition("=")
        if not name or not (value or convert is _shape):
            raise ValueError
        return name, convert(value)

    found: dict[str, Value] = {}
    for name, value in (_parsed(text, flag, form, pair) for text in texts or ()):
        if name in found:
            raise typer.BadParameter(f"{name!r} is given twice; give it once", param_hint=flag)
        found[name] = value
    return found or None


def _count(text: str) -> int:
    if int(text) < 1:
        raise ValueError
    return int(text)


def _frames(texts: Texts, flag: str) -> int | dict[str, int] | None:
    form = "N, or NAME=N for each input, with N from 1"
    if texts and len(texts) == 1 and "=" not in texts[0]:
        return _parsed(texts[0], flag, form, _count)
    return _pairs(texts, flag, form, _count)


def _size(text: str) -> int | range | None:
    if ".." not in text:
        return None if text.strip() in ("?", "-1") else _count(text)
    least, most = map(int, text.split(".."))
    if not 0 <= least <= most:
        raise ValueError
    return range(least, most + 1)


def _shape(text: str) -> list[int | range | None]:
    return [_size(size) for size in text.split(",")] if text else []


def _number(text: str) -> bool | int | float:
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    return int(text) if text.strip().lstrip("+-").isdecimal() else float(text)


def _is_array_file(text: str) -> bool:
    return text.lower().endswith(".npy")


def _constant(text: str) -> Any:
    if not _is_array_file(text):
        return [_number(each) for each in text.split(",")] if "," in text else _number(text)
    from pathlib import Path

    from ringlet.formats.npy import mapped_array

    try:
        return mapped_array(Path(text)).copy()
    except OSError as failure:
        raise RingletError(f"cannot read {text}: {failure.strerror}; check the path") from None
