"""The C for each scalar function, on single numbers and on vectors."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeGuard

import numpy as np

from ringlet.codegen.c_text import c_type
from ringlet.kernels.expression import FLOAT32, Apply, Expression
from ringlet.kernels.functions import COMPARISONS, DIVISIONS

_OPERATORS = {"add": "+", "subtract": "-", "multiply": "*", "and": "&", "or": "|", "xor": "^"}
_RELATIONS = {"equal": "==", "less": "<", "less_equal": "<="}
_BUILTINS = {"floor": "floor", "ceil": "ceil", "round": "rint", "sqrt": "sqrt", "abs": "abs"}
_LIBRARY_NAMES = {"power": "pow", "remainder": "fmod", "modulo": "float_modulo"}

# The functions of elementary.h, with the instructions that each takes.
ELEMENTARY = {
    "exp": 16,
    "sigmoid": 17,
    "tanh": 17,
    "erf": 19,
    "log": 22,
    "log1p": 30,
    "power": 55,
    "sin": 30,
    "cos": 30,
}


def is_elementary(node: Expression) -> TypeGuard[Apply]:
    return isinstance(node, Apply) and node.function in ELEMENTARY and node.dtype == FLOAT32


@dataclass(frozen=True)
class Value:
    """A C variable or literal."""

    text: str
    dtype: np.dtype
    lanes: int = 1
    is_number: bool = False  # known not to be NaN

    def spread(self, lanes: int) -> str:
        return self.text if self.lanes == lanes else f"({c_type(self.dtype, lanes)})({self.text})"

    def lane(self, lane: int) -> Value:
        return self if self.lanes == 1 else Value(f"{self.text}[{lane}]", self.dtype)


def apply_text(function: str, arguments: Sequence[Value], dtype: np.dtype) -> str:
    """An expression with as many lanes as the widest argument."""
    lanes = max(argument.lanes for argument in arguments)
    if (text := _on_all_lanes(function, arguments, dtype, lanes)) is not None:
        return text
    each = [
        _on_one_lane(function, [argument.lane(lane).text for argument in arguments], dtype) for lane in range(lanes)
    ]
    return each[0] if lanes == 1 else f"({c_type(dtype, lanes)}){{{', '.join(each)}}}"


def joined_text(values: Sequence[Value], lanes: int) -> str:
    """Two or four vectors as one, which the C compiler takes apart again into interleaved instructions."""
    if len(values) == 1:
        return values[0].spread(lanes)
    halves = joined_text(values[: len(values) // 2], lanes), joined_text(values[len(values) // 2 :], lanes)
    return shuffle_text(*halves, range(len(values) * lanes))


def shuffle_text(first: str, second: str, picks: Iterable[int]) -> str:
    return f"__builtin_shufflevector({first}, {second}, {', '.join(map(str, picks))})"


def _mask(truth: str, dtype: np.dtype, lanes: int) -> str:
    """A test of booleans that can select between values of a type."""
    return truth if lanes == 1 else f"__builtin_convertvector({truth}, i{8 * dtype.itemsize}x{lanes}) != 0"


def _truth(test: str, lanes: int) -> str:
    return test if lanes == 1 else f"__builtin_convertvector(-({test}), u8x{lanes})"


def _on_all_lanes(function: str, arguments: Sequence[Value], dtype: np.dtype, lanes: int) -> str | None:
    texts = [argument.spread(lanes) for argument in arguments]
    first, last, is_float = texts[0], texts[-1], dtype.kind == "f"
    if function in _OPERATORS or (function == "divide" and is_float):
        return f"{first} {_OPERATORS.get(function, '/')} {last}"
    if function in COMPARISONS:
        return _truth(f"{first} {_RELATIONS[function]} {last}", lanes)
    if function in ("maximum", "minimum"):
        if arguments[0].is_number:
            first, last = last, first
        test = f"{last} {'>' if function == 'maximum' else '<'} {first}"
        needs_check = is_float and not (arguments[0].is_number or arguments[1].is_number)
        return f"(({test}) | ({last} != {last})) ? {last} : {first}" if needs_check else f"{test} ? {last} : {first}"
    if function == "pair_product":
        return f"pair_product{'s' * (lanes > 1)}({first}, {last})"
    if function == "where":
        return f"{_mask(first, dtype, lanes)} ? {texts[1]} : {last}"
    if function == "cast":
        if dtype.kind == "b":
            return _truth(f"{first} != 0", lanes)
        return (
            f"({c_type(dtype)}){first}" if lanes == 1 else f"__builtin_convertvector({first}, {c_type(dtype, lanes)})"
        )
    if function in ("negate", "not"):
        return f"-{first}" if function == "negate" else f"{first} ^ 1" if dtype.kind == "b" else f"~{first}"
    if function in _BUILTINS:
        is_needed = is_float or (function == "abs" and dtype.kind == "i")
        return f"__builtin_elementwise_{_BUILTINS[function]}({first})" if is_needed else first
    if function in ELEMENTARY and dtype == FLOAT32:
        call = f"vector_{function}({', '.join(argument.spread(max(lanes, 4)) for argument in arguments)})"
        return call if lanes > 1 else f"{call}[0]"
    return None


def _on_one_lane(function: str, texts: Sequence[str], dtype: np.dtype) -> str:
    first, last, listed, bits = texts[0], texts[-1], ", ".join(texts), 8 * dtype.itemsize
    sign = "signed" if dtype.kind == "i" else "unsigned"
    if dtype.kind == "f" or function not in (*DIVISIONS, "power", "shift_left", "shift_right", "popcount"):
        text = (
            f"1 / (1 + exp(-(f64){first}))"
            if function == "sigmoid"
            else f"{_LIBRARY_NAMES.get(function, function)}({listed})"
        )
    elif function in DIVISIONS:
        text = f"{sign}_{function}(call, {listed})"
    elif function == "power":
        text = f"{sign}_power({listed})"
    elif function == "popcount":
        text = f"__builtin_popcountll((u{bits}){first})"
    elif function == "shift_left":
        text = f"(u64){last} < {bits} ? (u64){first} << {last} : 0"
    else:
        text = f"(u64){last} < {bits} ? {first} >> {last} : {f'-({first} < 0)' if dtype.kind == 'i' else 0}"
    return f"({c_type(dtype)})({text})"
