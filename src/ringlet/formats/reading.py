"""Opens an input argument as blocks that a model input accepts."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from ringlet.errors import RingletError
from ringlet.formats.arrangement import arrange_table
from ringlet.formats.audio import read_audio
from ringlet.formats.descriptions import Input, Notify, Recording
from ringlet.formats.image import ImageOptions, read_image
from ringlet.formats.npy import read_npy
from ringlet.formats.raw import read_raw
from ringlet.formats.samples import to_int16
from ringlet.formats.table import read_table
from ringlet.formats.table_layout import TableOptions

_IMAGES, _TABLES, _HEADERLESS = (".png", ".jpg", ".jpeg"), (".csv", ".tsv", ".txt"), (".raw", ".pcm")


@dataclass(frozen=True)
class ReadOptions:
    rate: int | None = None  # the model's sample rate
    raw_format: str = "float32"  # or "int16"
    table: TableOptions = field(default_factory=TableOptions)
    image: ImageOptions = field(default_factory=ImageOptions)


def is_audio(source: str) -> bool:
    """Whether a file, or "-", is read as samples."""
    return Path(source).suffix.lower() not in (".npy", *_IMAGES, *_TABLES)


def parse_input(argument: str, names: Collection[str]) -> tuple[str | None, str]:
    """Splits `[name=]file`, given the model's input names. Both the name and the file may contain `=`."""
    splits = [
        (name, argument[len(name) + 1 :])
        for name in sorted(names, key=len, reverse=True)
        if argument.startswith(f"{name}=")
    ]
    usable = [(name, file) for name, file in splits if file == "-" or os.path.exists(file)]
    if os.path.exists(argument):
        if usable:
            name, file = usable[0]
            raise RingletError(
                f"{argument} is both a file and input {name!r} with the file {file}; "
                f"write ./{argument} for the first or {name}={os.path.abspath(file)} for the second"
            )
        return None, argument
    if splits:
        name, file = (usable or splits)[0]
        if not file:
            raise RingletError(f"{argument} names no file; write {name}=FILE")
        return name, file
    if "=" in argument:
        raise RingletError(
            f"there is no file {argument}, and the model has no input {argument.partition('=')[0]!r}; "
            f"check the path, or use one of: {', '.join(names)}"
        )
    return None, argument


def open_recording(source: str | Path, target: Input, notify: Notify, options: ReadOptions | None = None) -> Recording:
    """`source` is a file or "-". Faults in a header are raised now; those in the data, as its blocks are read."""
    options = options or ReadOptions()
    if options.rate is not None and options.rate <= 0:
        raise RingletError(f"the sample rate is {options.rate}; give --rate a positive number of hertz")
    label = "standard input" if source == "-" else str(source)
    with _reporting(label):
        recording = _open(source, label, target, notify, options)
    return replace(recording, blocks=_reported(recording.blocks, label))


def _open(source: str | Path, label: str, target: Input, notify: Notify, options: ReadOptions) -> Recording:
    if source == "-":
        tables = read_raw(options.raw_format, 1 if target.channels is None else target.channels)
        return Recording(_arranged(_as_samples(tables, target, label, notify), target, label), rate=options.rate)
    path = Path(source)
    if path.exists() and not path.is_file():
        raise RingletError(f"{path} is not a regular file; give a file, or - to read raw samples from a pipe")
    with path.open("rb") as file:
        if not file.read(1):
            raise RingletError(f"{path} is empty; record or export it again")
    match path.suffix.lower():
        case ".npy":
            return replace(read_npy(path, target), rate=options.rate)
        case suffix if suffix in _IMAGES:
            return Recording(iter([read_image(path, target, options.image, notify)]))
        case suffix if suffix in _TABLES:
            table = read_table(path, target, options.table, options.rate, notify)
            return replace(table, blocks=_arranged(table.blocks, target, label))
        case suffix if suffix in _HEADERLESS:
            raise RingletError(f"{path} has no header to describe it; give - as the input and pipe the file in")
    audio = read_audio(path, target, options.rate, notify)
    return replace(audio, blocks=_arranged(_as_samples(audio.blocks, target, label, notify), target, label))


def _as_samples(tables: Iterator[np.ndarray], target: Input, label: str, notify: Notify) -> Iterator[np.ndarray]:
    """A model that takes int16 takes audio at that type's full scale. Other integers could be any encoding."""
    dtype, clipped = np.dtype(target.dtype), 0
    for table in tables:
        if dtype == np.int16:
            table, count = to_int16(table, label)
            clipped += count
        elif dtype.kind != "f" and (table % 1).any():
            raise RingletError(
                f"{label} is audio, which is read as floats or int16, and {target} takes {dtype}; "
                "save its samples as .npy, or give a pipeline dtype=int16"
            )
        yield table
    if clipped:
        notify(f"{label}: clipped {clipped} sample(s) to the int16 range of {target}")


def _arranged(tables: Iterator[np.ndarray], target: Input, label: str) -> Iterator[np.ndarray]:
    if target.time_axis is None:
        yield arrange_table(np.concatenate(list(tables)), target, label)
    else:
        for table in tables:
            yield arrange_table(table, target, label)


def _reported(blocks: Iterator[np.ndarray], label: str) -> Iterator[np.ndarray]:
    with _reporting(label):
        yield from blocks


@contextmanager
def _reporting(label: str) -> Iterator[None]:
    try:
        yield
    except OSError as failure:
        raise RingletError(f"cannot read {label}: {failure.strerror or failure}; check the path") from None
