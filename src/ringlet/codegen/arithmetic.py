"""The C for each scalar function, on single numbers and on vectors.

Beyond C's operators, vectors are touched only through vectors.h, so that the same text builds in any C99 compiler.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeGuard

import numpy as np

from ringlet.codegen.c_text import c_type
from ringlet.kernels.expression import FLOAT32, Apply, Expression
from ringlet.kernels.functions import BYTE_PRODUCTS, COMPARISONS, DIVISIONS

_ARITHMETIC = {"add": "{} + {}", "subtract": "{} - {}", "multiply": "{} * {}", "negate": "-{}"}
_BITWISE = {"and": "&", "or": "|", "xor": "^"}
_RELATIONS = {"equal": "==", "less": "<", "less_equal": "<="}
_EXACT_FUNCTIONS = {"floor": "floor", "ceil": "ceil", "round": "rint", "sqrt": "sqrt", "abs": "fabs"}
_LIBRARY_NAMES = {"power": "pow", "remainder": "fmod", "modulo": "float_modulo"}

# The functions of elementary.h, with the instructions that each takes.
ELEMENTARY = {
    "exp": 16,
    "expm1": 15,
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
        return self.text if self.lanes == lanes else f"vector_spread({c_type(self.dtype, lanes)}, {self.text})"

    def lane(self, lane: int) -> Value:
        return self if self.lanes == 1 else Value(f"vector_lane({self.text}, {lane})", self.dtype)


def apply_text(function: str, arguments: Sequence[Value], dtype: np.dtype) -> str:
    """An expression with as many lanes as the widest argument."""
    lanes = max(argument.lanes for argument in arguments)
    if (text := _on_all_lanes(function, arguments, dtype, lanes)) is not None:
        return text
    each = [
        _on_one_lane(function, [argument.lane(lane).text for argument in arguments], dtype) for lane in range(lanes)
    ]
    return each[0] if lanes == 1 else list_text(each, dtype, lanes)


def saturated_text(value: Value, low: Value, high: Value) -> str:
    """The nearest number in a range, and 0 for NaN."""
    lanes, dtype = value.lanes, value.dtype
    x, least, most, zero = (
        operand.spread(lanes) for operand in (value, low, high, Value(f"({c_type(dtype)})0", dtype))
    )
    below = _pick(f"{x} < {least}", least, zero, dtype, lanes)
    return _pick(f"{x} > {most}", most, f"({_pick(f'{x} >= {least}', x, f'({below})', dtype, lanes)})", dtype, lanes)


def joined_text(values: Sequence[Value], lanes: int) -> str:
    """Two or four vectors as one, which the C compiler takes apart again into interleaved instructions."""
    if len(values) == 1:
        return values[0].spread(lanes)
    halves = joined_text(values[: len(values) // 2], lanes), joined_text(values[len(values) // 2 :], lanes)
    return shuffle_text(*halves, range(len(values) * lanes))


def shuffle_text(first: str, second: str, picks: Iterable[int]) -> str:
    return f"__builtin_shufflevector({first}, {second}, {', '.join(map(str, picks))})"


def mask_type(dtype: np.dtype, lanes: int) -> str:
    """The vector of signed integers that has the same shape."""
    return f"i{8 * dtype.itemsize}x{lanes}"


def list_text(elements: Iterable[str], dtype: np.dtype, lanes: int) -> str:
    return f"vector_list({c_type(dtype, lanes)}, {lanes}, {', '.join(elements)})"


def _truth(test: str, lanes: int) -> str:
    return test if lanes == 1 else f"vector_truth(u8x{lanes}, {test})"


def _pick(test: str, yes: str, no: str, dtype: np.dtype, lanes: int) -> str:
    if lanes == 1:
        return f"{test} ? {yes} : {no}"
    return f"vector_pick({c_type(dtype, lanes)}, {mask_type(dtype, lanes)}, {test}, {yes}, {no})"


def wrapping_text(form: str, operands: Sequence[str], dtype: np.dtype, lanes: int) -> str:
    """Fills in a form such as `{} + {}`. Signed integers go through unsigned ones, whose overflow C defines."""
    if dtype.kind != "i" or dtype.itemsize < 4:
        return form.format(*operands)
    unsigned = c_type(np.dtype(f"u{dtype.itemsize}"), lanes)
    return f"({c_type(dtype, lanes)})({form.format(*(f'({unsigned}){operand}' for operand in operands))})"


def added_products_text(function: str, total: Value, arguments: Sequence[Value], lanes: int) -> str:
    """A total plus one of the `BYTE_PRODUCTS`."""
    name = f"add_{function}_i32" if lanes == 1 else f"add_products({function}, {lanes})"
    return f"{name}({', '.join(value.spread(lanes) for value in (total, *arguments))})"


def _bits_text(value: Value, lanes: int, bits: int, shift: int) -> str:
    """The low bits of an integer, moved up in 32."""
    widened = f"(u32){value.text}" if lanes == 1 else f"vector_convert(u32x{lanes}, {value.spread(lanes)})"
    return f"({widened} & {(1 << bits) - 1}) << {shift}"


def _on_all_lanes(function: str, arguments: Sequence[Value], dtype: np.dtype, lanes: int) -> str | None:
    texts = [argument.spread(lanes) for argument in arguments]
    first = texts[0]
    last = texts[-1]
    is_float = dtype.kind == "f"
    if function in _ARITHMETIC:
        return wrapping_text(_ARITHMETIC[function], texts, dtype, lanes)
    if function in _BITWISE or (function == "divide" and is_float):
        return f"{first} {_BITWISE.get(function, '/')} {last}"
    if function in COMPARISONS:
        return _truth(f"{first} {_RELATIONS[function]} {last}", lanes)
    if function in ("maximum", "minimum"):
        if arguments[0].is_number:
            first, last = last, first
        test = f"{last} {'>' if function == 'maximum' else '<'} {first}"
        needs_check = is_float and not (arguments[0].is_number or arguments[1].is_number)
        return _pick(f"(({test}) | ({last} != {last}))" if needs_check else test, last, first, dtype, lanes)
    if function == "shift_right" and dtype == np.uint64 and lanes > arguments[1].lanes:
        count = arguments[1].text
        return f"({first} >> ({count} & 63)) & (0 - (u64)({count} < 64))"
    if function == "word":
        bits = 32 // len(arguments)
        parts = [_bits_text(argument, lanes, bits, number * bits) for number, argument in enumerate(arguments)]
        return f"({c_type(dtype, lanes)})({' | '.join(parts)})"
    if function in BYTE_PRODUCTS and lanes > 1:
        return added_products_text(function, Value("0", dtype), arguments, lanes)
    if function == "where":
        test = first if lanes == 1 else f"vector_convert({mask_type(dtype, lanes)}, {first}) != 0"
        return _pick(test, texts[1], last, dtype, lanes)
    if function == "cast":
        if dtype.kind == "b":
            return _truth(f"{first} != 0", lanes)
        return f"({c_type(dtype)}){first}" if lanes == 1 else f"vector_convert({c_type(dtype, lanes)}, {first})"
    if function == "not":
        return f"{first} ^ 1" if dtype.kind == "b" else f"~{first}"
    if function == "abs" and dtype.kind == "i":
        return _pick(f"{first} < 0", wrapping_text("-{}", texts, dtype, lanes), first, dtype, lanes)
    if function in _EXACT_FUNCTIONS:
        if not is_float:
            return first
        name = _EXACT_FUNCTIONS[function]
        if lanes == 1:
            return f"({c_type(dtype)})scalar_math({name}, {first})"
        return f"vector_math({c_type(dtype, lanes)}, {name}, {first})"
    if function in ELEMENTARY and dtype == FLOAT32:
        return f"{'vector_call' if len(texts) == 1 else 'vector_call2'}({function}, {lanes}, {', '.join(texts)})"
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
        text = f"count_bits((u{bits}){first})"
    elif function == "shift_left":
        text = f"(u64){last} < {bits} ? (u64){first} << {last} : 0"
    else:
        text = f"(u64){last} < {bits} ? {first} >> {last} : {f'-({first} < 0)' if dtype.kind == 'i' else 0}"
    return f"({c_type(dtype)})({text})"
