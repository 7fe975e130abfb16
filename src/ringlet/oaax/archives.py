"""Takes the ONNX model out of a .zip or .tar.gz archive, with any external data beside it."""

from __future__ import annotations

import shutil
import tarfile
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import IO

from ringlet.errors import RingletError

Members = Iterator[tuple[str, int, IO[bytes]]]  # the name, size and contents of each file


def _zip_members(path: Path) -> Members:
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            if not member.is_dir():
                with archive.open(member) as contents:
                    yield member.filename, member.file_size, contents


def _tar_members(path: Path) -> Members:
    """Links and devices are left out."""
    with tarfile.open(path) as archive:
        for member in archive:
            if member.isfile() and (contents := archive.extractfile(member)):
                yield member.name, member.size, contents


def _members(path: Path) -> Members | None:
    """Going by the contents, since a host may give the file any name."""
    start = b""
    with suppress(OSError):  # whoever opens it as a model says what is wrong
        if path.is_file():
            with path.open("rb") as file:
                start = file.read(2)
    reader = {b"PK": _zip_members, b"\x1f\x8b": _tar_members}.get(start)
    return reader(path) if reader else None


def model_in(path: Path, scratch: Path) -> Path:
    """An archive is unpacked into `scratch`. Any other file is the model itself."""
    if (members := _members(path)) is None:
        return path
    models = []
    try:
        for name, size, contents in members:
            inner = PureWindowsPath(name)  # which knows both separators, and drives
            if inner.anchor or ".." in inner.parts:
                raise RingletError(f"{path} has a member {name!r} that leads out of it; pack it with relative names")
            if size > shutil.disk_usage(scratch).free:
                raise RingletError(f"{name!r} in {path} needs {size} bytes; set TMPDIR to a folder with that much room")
            unpacked = scratch.joinpath(*inner.parts)
            unpacked.parent.mkdir(parents=True, exist_ok=True)
            with unpacked.open("wb") as file:
                shutil.copyfileobj(contents, file)
            if inner.suffix.lower() == ".onnx" and not inner.name.startswith("._"):  # macOS adds those
                models.append(unpacked)
    except RingletError:
        raise
    except Exception as failure:  # the errors of zipfile, tarfile and their decompressors share no other base
        raise RingletError(f"cannot unpack {path}: {failure}; pack it again, or give the ONNX file") from None
    if len(models) != 1:
        raise RingletError(f"{path} holds {len(models)} .onnx files; pack exactly one, or give the ONNX file")
    return models[0]
