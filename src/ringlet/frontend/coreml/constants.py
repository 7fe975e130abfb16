"""The elements of constants, and the types that Ringlet computes in."""

from __future__ import annotations

import math
import struct

import numpy as np

from ringlet.errors import RingletError
from ringlet.frontend.coreml import mil
from ringlet.frontend.coreml.package import Package
from ringlet.kernels.builder import check_shape
from ringlet.operators.checks import require

# How each type is held once it is unpacked, its width in bits, and its code in a file of weights.
_STORAGE: dict[str, tuple[str, int, int | None]] = {
    "bool": ("bool", 8, None),
    "fp16": ("float16", 16, 1),
    "fp32": ("float32", 32, 2),
    "fp64": ("float64", 64, None),
    "int4": ("int8", 4, 8),
    "int8": ("int8", 8, 4),
    "int16": ("int16", 16, 6),
    "int32": ("int32", 32, 14),
    "int64": ("int64", 64, None),
    "uint1": ("uint8", 1, 9),
    "uint2": ("uint8", 2, 10),
    "uint3": ("uint8", 3, 12),
    "uint4": ("uint8", 4, 11),
    "uint6": ("uint8", 6, 13),
    "uint8": ("uint8", 8, 3),
    "uint16": ("uint16", 16, 7),
    "uint32": ("uint32", 32, 15),
}
_RECORD = struct.Struct("<IIQQ")  # a mark, the type's code, the size in bytes, and the offset of the elements
_MARK = 0xDEADBEEF


def stored_type(element: str) -> np.dtype:
    require(element in _STORAGE, f"the element type {element:.100} is not supported; convert the model without it")
    return np.dtype(_STORAGE[element][0])


def outer_type(element: str) -> np.dtype:
    """That of an input, an output or a state."""
    return np.dtype(np.float32) if element == "fp16" else stored_type(element)


def inner_type(element: str) -> np.dtype:
    """Core ML's types are the least precision to use. Wide integers are int64, as sizes and indices are in kernels."""
    dtype = outer_type(element)
    return np.dtype(np.int64) if dtype.kind in "iu" and dtype.itemsize > 1 else dtype


def unpacked(packed: np.ndarray, bits: int, count: int) -> np.ndarray:
    """Unsigned fields of at most eight bits, lowest bit first."""
    require(packed.dtype == np.uint8 and packed.size == -(-count * bits // 8), "its packed bits do not fill its shape")
    rows = np.unpackbits(packed, count=count * bits, bitorder="little").reshape(count, bits)
    return np.packbits(rows, axis=1, bitorder="little").ravel()


def _blob(package: Package, blob: mil.Blob, element: str) -> memoryview:
    data = memoryview(package.weights(blob.path))
    outside = f"the offset {blob.offset} is outside {blob.path!r:.100}, which has {len(data)} bytes"
    if not 0 <= blob.offset <= len(data) - _RECORD.size:
        raise package.damaged(outside)
    mark, code, size, start = _RECORD.unpack_from(data, blob.offset)
    if mark != _MARK or code != _STORAGE[element][2]:
        raise package.damaged(f"there are no {element} weights at the offset {blob.offset} of {blob.path!r:.100}")
    if start + size > len(data):
        raise package.damaged(f"the weights at the offset {blob.offset} end outside {blob.path!r:.100}")
    return data[start : start + size]


def _from_bytes(data: bytes | memoryview, element: str, count: int) -> np.ndarray:
    dtype, bits = stored_type(element), _STORAGE[element][1]
    if bits >= 8:
        return np.frombuffer(data, dtype)
    fields = unpacked(np.frombuffer(data, np.uint8), bits, count)
    return (fields << 8 - bits).view(dtype) >> 8 - bits  # extends the sign


def array_of(constant: mil.Constant, package: Package) -> np.ndarray:
    """In its inner type."""
    element, content = constant.type.element, constant.content
    require(constant.type.shape is not None and None not in constant.type.shape, "a constant has no fixed shape")
    shape = [size or 0 for size in constant.type.shape or ()]
    check_shape(shape)
    dtype = stored_type(element)
    if isinstance(content, mil.Blob):
        content = _blob(package, content, element)
    try:
        with np.errstate(all="ignore"):
            is_packed = isinstance(content, bytes | memoryview)
            flat = _from_bytes(content, element, math.prod(shape)) if is_packed else np.array(content, dtype)
            return flat.reshape(shape).astype(inner_type(element), copy=False)
    except (ValueError, TypeError, OverflowError, RingletError):
        raise package.damaged(f"the data of a constant does not fill its type, {element}{shape}") from None
