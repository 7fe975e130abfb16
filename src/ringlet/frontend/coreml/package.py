"""Finds the files of a Core ML model. Nothing outside its folder is read."""

from __future__ import annotations

import json
import os
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from ringlet import cache, files
from ringlet.errors import RingletError

if TYPE_CHECKING:
    from ringlet.frontend.coreml import mil

_OLDEST_IOS, _NEWEST_IOS = 15, 18


def relative_path(path: str) -> str:
    """That of a file of weights, from the model's folder."""
    return path.removeprefix("@model_path/")


class Package:
    """An .mlpackage, an .mlmodelc, or an .mlmodel with its weights beside it."""

    def __init__(self, path: Path) -> None:
        self.label = str(path)
        files.encoded(path)
        self._root = Path(os.path.realpath(path if path.is_dir() else path.parent))
        self._is_text = (path / "model.mil").exists()
        self._metadata: bytes | None = None
        self._weights: dict[str, bytes] = {}  # those read so far, by their path from `folder`
        if not path.is_dir():
            self.folder, self._data = self._root, files.read_bytes(path)
        elif self._is_text:
            self.folder, self._data = self._root, self._read(self._root, "model.mil")
            self._metadata = self._read(self._root, "metadata.json") if (path / "metadata.json").exists() else None
        elif (path / "coremldata.bin").exists():
            raise RingletError(
                f"{path} has no model.mil, so it is a compiled neural network or pipeline, and Ringlet reads ML "
                'programs; convert the original model again with coremltools.convert(..., convert_to="mlprogram")'
            )
        else:
            model = self._root_model()
            self.folder, self._data = (self._root / model).parent, self._read(self._root, model)

    @cached_property
    def digest(self) -> str:
        """Of all but the weights."""
        return cache.key(self._data, self._metadata or b"")

    @property
    def size(self) -> int:
        return len(self._data) + sum(map(len, self._weights.values()))

    def damaged(self, problem: object) -> RingletError:
        return RingletError(f"{self.label} is damaged: {problem!s:.300}; download or convert the model again")

    def _read(self, folder: Path, name: str) -> bytes:
        path = Path(os.fsdecode(os.path.realpath(files.encoded(folder / name))))
        if not path.is_relative_to(self._root):
            raise RingletError(
                f"{name!r:.200} leads outside {self.label}; a model must hold its own files, so copy it with its "
                "links followed (cp -rL)"
            )
        if not os.path.isfile(path):
            raise self.damaged(f"{name!r} is missing")
        data = files.read_bytes(path)
        if data.startswith(b"version https://git-lfs"):
            raise RingletError(f"{path} is a Git LFS pointer; fetch the model with `git lfs pull`")
        return data

    def _root_model(self) -> str:
        try:
            manifest = json.loads(self._read(self._root, "Manifest.json"))
        except (ValueError, RecursionError):
            manifest = None
        match manifest:
            case {"itemInfoEntries": dict(items), "rootModelIdentifier": str(root)}:
                match items.get(root):
                    case {"path": str(path)}:
                        return os.path.join("Data", path)
        raise self.damaged("its Manifest.json names no model")

    def weights(self, path: str) -> bytes:
        """The file that a constant names."""
        name = relative_path(path)
        if name not in self._weights:
            self._weights[name] = self._read(self.folder, name)
        return self._weights[name]

    @cached_property
    def program(self) -> mil.Program:
        from ringlet.frontend.coreml import protobuf, text

        try:
            program = text.parse(self._data, self._metadata) if self._is_text else protobuf.parse(self._data)
        except (ValueError, RecursionError) as failure:
            raise self.damaged(failure) from None
        except RingletError as refusal:
            raise RingletError(f"{self.label}: {refusal}") from None
        if not program.functions or any(not name or "\0" in name for name in program.functions):
            raise self.damaged("it has no function, or one without a name")
        for function in program.functions.values():
            if not _OLDEST_IOS <= function.ios <= _NEWEST_IOS:
                raise RingletError(
                    f"{self.label} uses the operators of iOS {function.ios}, and Ringlet reads those of {_OLDEST_IOS} "
                    f"to {_NEWEST_IOS}; convert it with minimum_deployment_target=coremltools.target.iOS{_NEWEST_IOS}"
                )
        return program
