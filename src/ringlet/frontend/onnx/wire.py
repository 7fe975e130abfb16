"""Takes large weights out of a serialised model before it is parsed, so that they are never copied."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

_PATH = (7, 5, 9)  # ModelProto.graph, GraphProto.initializer, TensorProto.raw_data
_NAME = 8  # TensorProto.name
_LARGE = 1 << 16  # bytes
_VARIABLE, _DELIMITED, _FIXED_SIZES = 0, 2, {1: 8, 5: 4}


def _read_number(data: memoryview, offset: int) -> tuple[int, int]:
    value = 0
    for count, byte in enumerate(data[offset : offset + 10]):
        value |= (byte & 127) << 7 * count
        if byte < 128:
            return value, offset + count + 1
    raise ValueError("a number is cut short")


def _written(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _written(number >> 7)


def _fields(data: memoryview) -> Iterator[tuple[int, memoryview, memoryview]]:
    """Each field's number, all its bytes, and its content if it has a length."""
    end = 0
    while end < len(data):
        start, size = end, 0
        key, end = _read_number(data, end)
        if key & 7 in (_VARIABLE, _DELIMITED):
            number, end = _read_number(data, end)
            size = number if key & 7 == _DELIMITED else 0
        elif key & 7 in _FIXED_SIZES:
            end += _FIXED_SIZES[key & 7]
        else:
            raise ValueError("a field is of an unknown kind")
        end += size
        if end > len(data):
            raise ValueError("a field is cut short")
        yield key >> 3, data[start:end], data[end - size : end]


def _without(data: memoryview, path: Sequence[int], taken: dict[str, memoryview]) -> bytes:
    rest = bytearray()
    for number, whole, content in _fields(data):
        if number != path[0] or len(content) < _LARGE:
            rest += whole
        elif len(path) > 1:
            inner = _without(content, path[1:], taken)
            rest += _written(number << 3 | _DELIMITED) + _written(len(inner)) + inner
        else:
            names = {field: text for field, _, text in _fields(data)}
            taken[bytes(names.get(_NAME, b"")).decode()] = content
    return bytes(rest)


def split_weights(data: memoryview) -> tuple[bytes, dict[str, memoryview]]:
    """The model less the data of its large initializers, and that data by name. Raises ValueError if it is damaged."""
    taken: dict[str, memoryview] = {}
    return _without(data, _PATH, taken), taken
