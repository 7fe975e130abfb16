"""Checks the declarations and statements of a fragment."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterator

from ringlet.frontend.notation import expressions
from ringlet.frontend.notation.expressions import CONSTANTS, Scope, introduce
from ringlet.frontend.notation.signatures import adapted, description
from ringlet.frontend.notation.source import Mistake
from ringlet.frontend.notation.syntax import Node
from ringlet.frontend.notation.terms import Declaration, Range, Statement, Term, check_count
from ringlet.kernels.expression import FLOAT32, INT64
from ringlet.kernels.printer import type_name
from ringlet.limits import MAXIMUM_RANK


class Definition:
    """The checked parts of a fragment."""

    def __init__(self, tree: Node, has_body: bool = True) -> None:
        parameters, results, *statements = tree.children
        self._scope: Scope = ChainMap()
        self.name, self.offset = tree.text, tree.offset
        self.sizes: list[str] = []
        declared = self._declare([*parameters.children, *results.children], len(parameters.children))
        self.parameters = tuple(declared[: len(parameters.children)])
        self.results = tuple(declared[len(parameters.children) :])
        if not self.results:
            raise Mistake(tree.offset, "the fragment has no results; declare one after '->'")
        self._undefined = {result.name: result for result in self.results}
        for name in self._undefined:
            del self._scope[name]
        self.statements: list[Statement] = []
        count = 0
        for node in statements:
            count += self._add(node).count
            check_count(count, node.offset)
        if has_body and self._undefined:
            result = next(iter(self._undefined.values()))
            raise Mistake(result.offset, f"the result {result.name!r} is never defined; add a statement for it")

    def _declare(self, nodes: list[Node], parameter_count: int) -> list[Declaration]:
        """Scalar parameters come first, since any size may use them. Other names in shapes are symbolic sizes."""
        taken = {node.text for node in nodes} | set(CONSTANTS)
        for name in (name for node in nodes for name in _names(node.children[1])):
            if name.text not in taken and name.text not in self._scope:
                self.sizes.append(name.text)
                introduce(self._scope, name, Term("size", name.text, (), INT64, name.offset, True))
        declared, shapes_scope = {}, self._scope.copy()
        for number, node in sorted(enumerate(nodes), key=lambda pair: bool(pair[1].children[1].children)):
            dtype, sizes = expressions.type_named(node.children[0]), _axes(node, node.children[1])
            shape = tuple(expressions.size_term(size, shapes_scope) for size in sizes)
            declared[number] = Declaration(node.text, dtype, shape, node.offset)
            introduce(self._scope, node, declared[number])
            if number < parameter_count:
                shapes_scope[node.text] = declared[number]
        self._scalars = {each for number, each in declared.items() if number < parameter_count}
        return [declared[number] for number in range(len(nodes))]

    def _add(self, node: Node) -> Term:
        subscripts, annotation, body, written_ranges = node.children
        target, scope = self._undefined.pop(node.text, None), self._scope.new_child()
        if node.text in scope:
            raise Mistake(node.offset, f"{node.text!r} is already defined, and values never change; use a new name")
        if target:
            expressions.check_rank(node, target, len(subscripts.children))
        ranges = _ranges(_axes(node, subscripts), written_ranges, target, scope)
        shape = tuple(span.extent for span in ranges)
        if annotation.children:
            dtype = expressions.type_named(annotation.children[0])
            if target and target.dtype != dtype:
                raise Mistake(annotation.offset, f"{node.text!r} is declared as {type_name(target.dtype)}; remove this")
            target = target or Declaration(node.text, dtype, shape, node.offset)
        if target:
            introduce(scope, node, target)
        elif own := next((name for name in _names(body) if name.text == node.text), None):
            raise Mistake(own.offset, f"a local tensor that reads itself needs a type, as in {node.text}[t]: f32 = ...")
        value = expressions.typed(body, scope)
        if not target and not ranges and self._is_formula(value):
            introduce(self._scope, node, value)
            return value
        if not target:
            dtype = FLOAT32 if value.is_flexible and value.dtype.kind == "f" else value.dtype
            target = Declaration(node.text, dtype, shape, node.offset)
        name = type_name(target.dtype)
        message = f"{node.text!r} is {name}, but this is {description(value)}; write {name}(...) around it"
        value = adapted(value, target.dtype, Mistake(body.offset, message))
        introduce(self._scope, node, target)
        self.statements.append(Statement(target, ranges, value, node.offset))
        return value

    def _is_formula(self, value: Term) -> bool:
        """Whether a scalar follows from sizes and scalar parameters, so that it may serve in sizes itself."""
        return all(
            term.kind != "reduce" and (term.kind != "read" or (term.subject in self._scalars and not term.operands))
            for term in value.walk()
        )


def _names(node: Node) -> Iterator[Node]:
    pending = [node]
    while pending:
        node = pending.pop()
        pending += reversed(node.children)
        if node.kind in ("name", "read"):
            yield node


def _axes(owner: Node, subscripts: Node) -> tuple[Node, ...]:
    if len(subscripts.children) > MAXIMUM_RANK:
        raise Mistake(owner.offset, f"{owner.text!r} has more than {MAXIMUM_RANK} axes; merge some of them")
    return subscripts.children


def _ranges(axes: tuple[Node, ...], written: Node, result: Declaration | None, scope: Scope) -> tuple[Range, ...]:
    extents: dict[str, Term] = {}
    for name, extent in (expressions.range_parts(child, scope) for child in written.children):
        if name.text in extents or all(name.text != axis.text for axis in axes):
            raise Mistake(name.offset, "each range after 'for' belongs to one index on the left; remove this one")
        extents[name.text] = extent
    ranges = []
    for number, axis in enumerate(axes):
        if (axis.kind, axis.text) == ("number", "0"):
            ranges.append(Range("0", expressions.number(1, axis.offset)))
        elif axis.kind != "name":
            raise Mistake(axis.offset, "a statement defines a whole tensor, so write a plain index name here")
        elif size := extents.get(axis.text) or (result.shape[number] if result else None):
            ranges.append(expressions.introduce_index(scope, axis, size))
        else:
            advice = f"add 'for {axis.text} < ...' after the value"
            raise Mistake(axis.offset, f"this tensor is not a result, so {axis.text!r} needs a range; {advice}")
    return tuple(ranges)
