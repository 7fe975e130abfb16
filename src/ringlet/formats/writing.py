"""Writes results in the format that the destination's name asks for."""

from __future__ import annotations

import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from ringlet import files
from ringlet.errors import RingletError
from ringlet.formats.descriptions import Notify, Output, Piece
from ringlet.formats.sample_writers import write_raw, write_wav
from ringlet.formats.spool import Spool, spooled
from ringlet.formats.text_writers import check_same_rows, write_csv, write_jsonl

_SUFFIXES = (".npz", ".npy", ".wav", ".csv", ".jsonl")


def write_results(
    destination: str | Path,
    pieces: Iterable[Piece],
    outputs: Mapping[str, Output],
    notify: Notify,
    sample_format: str | None = None,
) -> None:
    """Writes the `outputs` found in `pieces` to a file, whole or not at all, or to "-".

    The destination is checked before the first piece is drawn, so `pieces` may be a generator that runs the model.
    `sample_format` is "int16" (the default for .wav) or "float32" (the default for "-").
    """
    path = Path(destination)
    kind = "-" if destination == "-" else path.suffix.lower()
    if kind not in (*_SUFFIXES, "-"):
        raise RingletError(f"cannot tell which format {path} should have; end it with {', '.join(_SUFFIXES)}, or use -")
    if not outputs:
        raise RingletError(f"there is no output to write to {path}; name one with --output")
    if len(outputs) > 1 and kind in (".npy", ".wav", "-"):
        raise RingletError(
            f"{'standard output' if kind == '-' else path} takes one output, but there are {len(outputs)}; "
            f"write .npz, or choose with --output from: {', '.join(outputs)}"
        )
    name, output = next(iter(outputs.items()))
    if kind == "-":
        write_raw(pieces, name, output, sample_format or "float32", notify)
    elif kind == ".wav":
        write_wav(path, pieces, name, output, sample_format or "int16", notify)
    else:
        if kind == ".csv":
            check_same_rows(outputs)
        with files.replacing(path) as temporary, spooled(pieces, outputs, temporary) as spools:
            nulls = _write_spools(temporary, kind, spools)
        if nulls:
            notify(f"{path}: wrote {nulls} NaN or infinite value(s) as null")


def _write_spools(path: Path, kind: str, spools: Mapping[str, Spool]) -> int:
    """Returns how many values were written as null."""
    if kind == ".npz":
        with zipfile.ZipFile(path, "w") as archive:
            for name, spool in spools.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    spool.write_npy(member, path.parent)
    elif kind == ".npy":
        with path.open("wb") as file:
            next(iter(spools.values())).write_npy(file, path.parent)
    else:
        with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as text:
            if kind == ".jsonl":
                return write_jsonl(text, spools)
            write_csv(text, spools)
    return 0
