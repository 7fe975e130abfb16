"""Tells which results an earlier batch finished.

Each .npz file carries, as its zip comment, a digest of all that it was made from. So there is no journal that could
disagree with the files.
"""

from __future__ import annotations

import os
import zipfile
from collections.abc import Mapping
from pathlib import Path

from ringlet import cache, files
from ringlet.formats import ReadOptions
from ringlet.tools.model import OpenModel
from ringlet.version import VERSION


def batch_digest(model: OpenModel, reading: ReadOptions) -> str | None:
    """None for a model that calls Python, since nothing tells whether a function still does what it did."""
    if model.calls_python:
        return None
    if (job := model.job) is None:
        made_from = [cache.key(model.code[0].contents()), model.signature.function]
    else:
        made_from = [job.source.digest, job.options.digest]
        if model.streams:
            made_from += model.code[0].report["external_data"].values()
        else:
            made_from += job.source.all_external_digests().values()
    return cache.key(VERSION, *made_from, repr((model.streams, model.rate, model.output_names, reading)))


def stamp_for(digest: str, sources: Mapping[str, str], plot: str | None) -> bytes:
    """A file's suffix decides how it is read, and its place decides nothing."""
    read = [(name, Path(file).suffix.lower(), files.digest(Path(file))) for name, file in sorted(sources.items())]
    return f"ringlet {cache.key(digest, repr((read, plot)))}".encode()


def write_stamp(result: Path, stamp: bytes) -> None:
    with result.open("r+b") as file:
        with zipfile.ZipFile(file, "a") as archive:
            archive.comment = stamp
        file.flush()
        os.fsync(file.fileno())


def is_finished(digest: str, sources: Mapping[str, str], result: str, plot: str | None) -> bool:
    if not all(map(os.path.isfile, [result, *sources.values(), *([plot] if plot else [])])):
        return False
    try:
        with zipfile.ZipFile(result) as archive:
            return archive.comment == stamp_for(digest, sources, plot)
    except (OSError, ValueError, NotImplementedError, zipfile.BadZipFile):
        return False
