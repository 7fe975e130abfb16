"""Finds the computational model that `file.py:name` names."""

from __future__ import annotations

import runpy
import sys
import traceback
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from ringlet import files
from ringlet.api.model import Model
from ringlet.errors import RingletError


def split_script(argument: str) -> tuple[Path, str] | None:
    """The file and the name, which is empty if none is given. None if the argument names no Python file."""
    file, _, name = (argument, "", "") if argument.lower().endswith(".py") else argument.rpartition(":")
    return (Path(file), name) if file.lower().endswith(".py") else None


def load_model(path: Path, name: str) -> Model:
    """With no name, the file's only model."""
    variables = _run(path)
    models = {key: value for key, value in variables.items() if isinstance(value, Model)}
    if name in models or (not name and len(set(models.values())) == 1):
        return models[name or next(iter(models))]
    if name in variables:
        problem = f"{name!r} in {path} is a {type(variables[name]).__name__}, not a ringlet.Model"
    else:
        problem = f"{path} has no model {name!r}" if name else f"{path} has {len(set(models.values()))} models"
    choices = " or ".join(f"{path}:{key}" for key in models)
    raise RingletError(f"{problem}; " + (f"give {choices}" if models else "assign one to a name at its top level"))


def _run(path: Path) -> dict[str, Any]:
    """As an import would, so not as `__main__`. What it prints must not mix with results on standard output."""
    files.read_bytes(path)
    if (folder := str(path.absolute().parent)) not in sys.path:
        sys.path.append(folder)  # it stays, since the model's functions may import their neighbours when they run
    try:
        with redirect_stdout(sys.stderr):
            return runpy.run_path(str(path))
    except SystemExit:
        raise RingletError(f"{path} exits when it is imported; put its script under `if __name__ == ...`") from None
    except Exception as failure:
        lines = [frame.lineno for frame in traceback.extract_tb(failure.__traceback__) if frame.filename == str(path)]
        cause = (
            failure if isinstance(failure, RingletError) else f"{type(failure).__name__}: {failure}; correct the file"
        )
        raise RingletError(f"{path}{f', line {lines[-1]}' if lines else ''}: {cause}") from failure
