"""Skips the nests that only one side of a selection needs, where a single value decides that for all elements.

    a[i] = sum(k < 64, x[k] * w[i, k])      runs if flag
    b[i] = sum(k < 64, x[k] * v[i, k])      runs unless flag
    y[i] = where(flag, a[i], b[i])

The selection still reads both sides, and so junk on one of them. Whatever junk could make fail is always computed.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ringlet.kernels.expression import Apply, Expression, Literal, Load, Tensor, apply, can_fail
from ringlet.kernels.functions import DIVISIONS
from ringlet.kernels.index import Quantity
from ringlet.kernels.nests import Nest
from ringlet.kernels.procedure import Procedure

_Tests = tuple[Expression, ...]  # booleans that all hold; each is sound to evaluate where those before it hold


def with_branches(procedure: Procedure) -> Procedure:
    nodes = [node for nest in procedure.nests for node in nest.body.walk()]
    if not any(map(_uniform_test, nodes)):
        return procedure
    indices = [index for node in nodes for index in node.own_indices]
    indices += [*procedure.wrap_guards, *(guard for nest in procedure.nests for guard in nest.guards)]
    indices += [count for counts in procedure.counts.values() for count in counts.values()]
    counts = [atom.value for index in indices for atom in index.atoms() if isinstance(atom, Quantity)]
    always = [*procedure.storage, *(load.tensor for count in counts for load in count.loads)]
    needed: dict[Tensor, _Tests] = dict.fromkeys(always, ())
    before = None
    while before != needed:  # a recurrence takes several rounds
        before = dict(needed)
        for nest in (nest for nest in reversed(procedure.nests) if nest.output in needed):
            for tensor, tests in _needs_of(nest, needed[nest.output]):
                needed[tensor] = tuple(test for test in needed.get(tensor, tests) if test in tests)
    return replace(procedure, nests=tuple(replace(nest, tests=needed.get(nest.output, ())) for nest in procedure.nests))


def _uniform_test(node: Expression) -> Expression | None:
    """That of a selection, if it is cheap and the same for all elements."""
    if not (isinstance(node, Apply) and node.function == "where") or node.arguments[0].variables:
        return None
    test = node.arguments[0]
    is_plain = all(isinstance(part, Apply | Load | Literal) and not part.lookups for part in test.walk())
    return test if is_plain and not can_fail(test) else None


def _opposite(test: Expression) -> Expression:
    return test.arguments[0] if isinstance(test, Apply) and test.function == "not" else apply("not", test)


def _needs_of(nest: Nest, tests: _Tests) -> Iterator[tuple[Tensor, _Tests]]:
    """The tensors that a nest reads, each with the tests outside of which it can do with junk."""
    for number, test in enumerate(tests):
        yield from ((load.tensor, tests[:number]) for load in test.loads)
    pending = [(node, tests) for node in (nest.body, *nest.target.lookups)]
    while pending:
        node, own = pending.pop()
        if isinstance(node, Load):
            yield node.tensor, own
        if decider := _uniform_test(node):
            sides = zip(node.children[1:], (decider, _opposite(decider)))
            pending += [(decider, own), *((side, tuple(dict.fromkeys((*own, holds)))) for side, holds in sides)]
            continue
        divides = isinstance(node, Apply) and node.function in DIVISIONS and node.dtype.kind != "f"
        risky = node.children[1:] if divides else node.lookups
        pending += [(child, tests if child in risky else own) for child in node.children]
