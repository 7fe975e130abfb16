"""Names the files that a command writes, and writes those that belong together."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from ringlet.errors import RingletError
from ringlet.files import replacing


def is_folder(destination: str) -> bool:
    return destination != "-" and (destination.endswith(("/", os.sep)) or os.path.isdir(destination))


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as failure:
        raise RingletError(f"cannot make the folder {folder}: {failure.strerror}; choose another place") from None


def distinct_stems(files: Sequence[str]) -> list[str]:
    """A stem that is taken, in any letter case, gets the first number that no other file's stem has."""
    stems = ["stdin" if file == "-" else Path(file).stem for file in files]
    reserved, used, result = {stem.casefold() for stem in stems}, set[str](), []
    for stem in stems:
        if stem.casefold() in used:
            numbered = (f"{stem}-{number}" for number in itertools.count(2))
            stem = next(candidate for candidate in numbered if candidate.casefold() not in reserved)
        reserved.add(stem.casefold())
        used.add(stem.casefold())
        result.append(stem)
    return result


def write_files(folder: Path, contents: Mapping[str, bytes | Iterable[bytes]]) -> list[Path]:
    """Makes the folders that they need. Only when all are whole do they replace any earlier ones, in order."""
    with ExitStack() as stack:
        for name, data in reversed(list(contents.items())):
            make_folder((folder / name).parent)
            with stack.enter_context(replacing(folder / name)).open("wb") as file:
                file.writelines([data] if isinstance(data, bytes) else data)
    return [folder / name for name in contents]


def paths_for(destination: str, files: Sequence[str], suffix: str) -> list[str]:
    """The destination itself, or in a folder one file for each recording."""
    if not is_folder(destination):
        return [destination]
    make_folder(Path(destination))
    return [os.path.join(destination, stem + suffix) for stem in distinct_stems(files)]


def refuse_overwriting(written: Iterable[str], read: Iterable[str]) -> None:
    sources = {os.path.realpath(file) for file in read if file != "-"}
    for file in written:
        if file != "-" and os.path.realpath(file) in sources:
            raise RingletError(f"the output {file} is one of the inputs; choose another name")
