"""Writes the kernel for a pattern. `c/sparsr_batch.h` says what one batch of it does."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ringlet.devices.sparsr.patterns import Pattern
from ringlet.kernels.expression import Apply, Expression

ROWS = 32
ROW_BYTES = 512
_REGISTERS = 22  # w1 to w22 are those that the vendor's published kernels use


def fits(pattern: Pattern) -> bool:
    return len(pattern.operands) <= ROWS and pattern.planes + _registers(pattern.bits) <= _REGISTERS


def kernel_source(pattern: Pattern) -> str:
    planes, result, operands = range(1, pattern.planes + 1), pattern.planes + 1, pattern.operands
    if planes:
        use = [f"_sparsr_wcsa({plane}, {result}, {plane}, {result});" for plane in planes]
    elif pattern.total:
        use = [f"batch.counts[tile] = _sparsr_woverlap({result}, {result});"]
    else:
        use = [f"_sparsr_wsr({result}, row, 0);"]
    loop = f"for (uint32_t tile = 0, row = 0; tile < batch.tiles; tile++, row += {len(operands)})"
    lines = [
        *_block("if (batch.starts_tally)", [f"_sparsr_wxor({plane}, {plane}, {plane});" for plane in planes]),
        *_block(loop, [*_computed(pattern.bits, operands, result), *use]),
        *_block("if (batch.ends_tally)", [f"_sparsr_ws({plane}, {plane - 1});" for plane in planes]),
        "batch.is_complete = 1;",
    ]
    head = '#include <sparsr_intrinsics.h>\n\n#include "sparsr_batch.h"\n\nextern volatile sparsr_batch batch;\n'
    return "\n".join([head, *_block("void kernel_main(void)", lines), ""])


def _block(head: str, body: Sequence[str]) -> list[str]:
    return [f"{head} {{", *(f"    {line}" for line in body), "}"] if body else []


def _registers(bits: Expression) -> int:
    if not isinstance(bits, Apply):
        return 1
    needs = sorted(map(_registers, bits.arguments), reverse=True)
    return max(need + held for held, need in enumerate(needs))


def _computed(bits: Expression, operands: Sequence[Expression], into: int) -> Iterator[str]:
    """Leaves the registers below `into` alone."""
    if not isinstance(bits, Apply):
        yield f"_sparsr_wlr({into}, row + {operands.index(bits)}, 0);"
        return
    for held, argument in enumerate(sorted(bits.arguments, key=_registers, reverse=True)):
        yield from _computed(argument, operands, into + held)
    operation = "nor" if bits.function == "not" else bits.function
    yield f"_sparsr_w{operation}({into}, {into}, {into + len(bits.arguments) - 1});"
