"""oaax-manifest.json, which tells a host what a converted model takes and gives."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ringlet import files
from ringlet.errors import RingletError
from ringlet.runtime.tensors import Argument
from ringlet.runtime.types import DTYPES, Role
from ringlet.version import VERSION

FILE_NAME = "oaax-manifest.json"
_SCHEMA = "oaax-manifest/1"
_TYPE_NAMES = {
    each: {"float32": "FLOAT", "float64": "DOUBLE"}.get(each.name, each.name.upper()) for each in DTYPES.values()
}
_TYPES = {name: dtype for dtype, name in _TYPE_NAMES.items()}


def _view(argument: Argument) -> dict[str, Any]:
    """A streamed input has the size of one hop. A size that varies is -1, as are the frames that come back."""
    shape = [size if isinstance(size, int) and size else -1 for size in argument.allowed_shape]
    is_image = len(shape) == 4 and (argument.dtype.kind == "f" or argument.dtype == np.uint8)
    layout = list("NCHW" if is_image and argument.time_axis is None else "X" * len(shape))
    if argument.time_axis is not None:
        layout[argument.time_axis] = "T"
        if argument.role is Role.OUTPUT:
            shape[argument.time_axis] = -1
    return {"dtype": _TYPE_NAMES[argument.dtype], "shape": shape, "layout": "".join(layout)}


def describe(model_file: str, arguments: Sequence[Argument], is_equivalent: bool, extra: Mapping[str, Any]) -> dict:
    inputs = [each for each in arguments if each.role in (Role.INPUT, Role.CONTROL)]
    outputs = [each for each in arguments if each.role is Role.OUTPUT]
    if not inputs:
        raise RingletError("the program would have no inputs, and OAAX needs one; fix fewer of them with --constant")
    floats = {each.dtype.itemsize for each in arguments if each.dtype.kind == "f"}
    views = ("native", "onnx") if is_equivalent else ("native",)
    return {
        "schema": _SCHEMA,
        "oaax_version": "2.1",
        "model_file": model_file,
        "precision": "MIXED" if len(floats) > 1 else {4: "FP32", 2: "FP16"}.get(max(floats, default=0), "OTHER"),
        "equivalent": is_equivalent,
        "inputs": [{"name": each.name, "native": _view(each), "onnx": _view(each)} for each in inputs],
        "outputs": [{"name": each.name, **dict.fromkeys(views, _view(each))} for each in outputs],
        "toolchain": {"name": "ringlet", "version": VERSION},
        "extra": dict(extra),
    }


@dataclass(frozen=True)
class Port:
    """An input or output of a vendor's model, and the way between its ONNX form and what crosses the C interface."""

    name: str
    native_type: np.dtype
    onnx_type: np.dtype
    axes: tuple[int, ...] | None  # the ONNX axis that each native one is, unless they are the same
    quantization: tuple[float, int] | None  # the scale and the zero point

    def to_native(self, array: np.ndarray) -> np.ndarray:
        if not np.can_cast(array.dtype, self.onnx_type, "same_kind"):
            raise RingletError(f"{self.name!r} must have the element type {self.onnx_type}, not {array.dtype}")
        array = self._permuted(array, self.axes)
        if self.quantization:
            if np.isnan(array).any():
                raise RingletError(f"{self.name!r} has a NaN, which the model's integers cannot hold; replace it")
            (scale, zero_point), limits = self.quantization, np.iinfo(self.native_type)
            array = np.clip(np.rint(array.astype(np.float64) / scale) + zero_point, limits.min, limits.max)
        native = array.astype(self.native_type, copy=False)
        if native.dtype.kind != "f" and native is not array and not np.array_equal(native, array):
            raise RingletError(f"{self.name!r} has values that {self.native_type} cannot hold; keep them in its range")
        return native

    def to_onnx(self, array: np.ndarray) -> np.ndarray:
        if array.dtype != self.native_type:
            raise RingletError(
                f"{self.name!r} came back as {array.dtype}, and {FILE_NAME} says {self.native_type}; "
                "convert the model again"
            )
        if self.quantization:
            array = (array.astype(np.float64) - self.quantization[1]) * self.quantization[0]
        axes = tuple(map(self.axes.index, range(len(self.axes)))) if self.axes else None
        return self._permuted(array, axes).astype(self.onnx_type, copy=False)

    def _permuted(self, array: np.ndarray, axes: tuple[int, ...] | None) -> np.ndarray:
        if axes and len(axes) != array.ndim:
            raise RingletError(f"{self.name!r} must have {len(axes)} axes, as {FILE_NAME} says, not {array.ndim}")
        return array.transpose(axes) if axes else array


def _port(tensor: Mapping[str, Any]) -> Port:
    native, onnx = tensor["native"], tensor.get("onnx", tensor["native"])
    axes = None
    if native["layout"] != onnx["layout"]:  # the axes that are marked X keep their order
        places = {letter: iter([n for n, each in enumerate(onnx["layout"]) if each == letter]) for letter in "NCHWDTX"}
        axes = tuple(next(places[letter], -1) for letter in native["layout"])
        if sorted(axes) != list(range(len(onnx["layout"]))):
            raise ValueError(f"the layouts of {tensor['name']!r} have different axes")
    native_type, onnx_type = _TYPES[native["dtype"]], _TYPES[onnx["dtype"]]
    quantization = None
    if onnx_type.kind == "f" and native_type.kind != "f":
        quantization = float(native["quantization"]["scale"]), int(native["quantization"]["zero_point"])
        if not 0 < quantization[0] < math.inf:
            raise ValueError(f"the scale of {tensor['name']!r} is not positive and finite")
        limits = np.iinfo(native_type)
        if not limits.min <= quantization[1] <= limits.max:
            raise ValueError(f"the zero point of {tensor['name']!r} is not a value of {native_type}")
    return Port(tensor["name"], native_type, onnx_type, axes, quantization)


def ports_of(model: Path) -> tuple[dict[str, Port], dict[str, Port]]:
    """The inputs and outputs by name. Both are empty if the model has no manifest beside it."""
    path = model.with_name(FILE_NAME)
    if not path.exists():
        return {}, {}
    try:
        manifest = json.loads(files.read_bytes(path))
        if manifest["model_file"] != model.name:
            return {}, {}
        if manifest["schema"] != _SCHEMA:
            raise ValueError(f"its schema is not {_SCHEMA}")
        inputs, outputs = ({each["name"]: _port(each) for each in manifest[side]} for side in ("inputs", "outputs"))
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError) as failure:
        raise RingletError(f"cannot use {path} ({failure!r}); convert the model again, or remove it") from None
    return inputs, outputs
