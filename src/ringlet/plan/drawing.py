"""Draws a model with its plan marked, as DOT, Mermaid or SVG."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ringlet.errors import RingletError
from ringlet.model.operation import Operation
from ringlet.plan.planner import Plan

_INK, _FAINT = "#1f3b57", "#8a939c"
_FILLS = {"given": "#cdeccf", "wanted": "#ffdf9e", "planned": "#dbe9f8", "unused": "#ffffff"}
_LEGEND = "green: given, amber: wanted, dashed: not in the plan"
_MOST_POLISHED, _MOST_DRAWN = 300, 10_000  # nodes
_LONGEST_LABEL = 500  # Graphviz cannot read a very long string
_LONGEST_EDGE = 40  # in the order of the nodes


class _Node(NamedTuple):
    label: str
    is_operation: bool
    role: str  # a key of _FILLS


class _Edge(NamedTuple):
    source: int
    target: int
    is_planned: bool


def draw(
    operations: Sequence[Operation], plan: Plan | None, given: Iterable[str], wanted: Iterable[str], format: str
) -> str:
    """Variables are rounded and operations square. What the plan leaves out is dashed."""
    writers = {"dot": _dot, "mermaid": _mermaid, "svg": _svg}
    if format not in writers:
        raise RingletError(f"cannot draw a model as {format!r}; choose one of {', '.join(writers)}")
    return (
        "\n".join(writers[format](*_diagram(operations, plan.operations if plan else (), list(given), list(wanted))))
        + "\n"
    )


def _diagram(
    operations: Sequence[Operation], planned: Sequence[Operation], given: list[str], wanted: list[str]
) -> tuple[list[_Node], list[_Edge]]:
    # Graphviz breaks cycles in the order of the nodes, so with the plan first, it is the plan that runs downwards.
    named: list[str | Operation] = [*given]
    for operation in (*planned, *operations):
        named += [*operation.inputs, operation, *operation.outputs]
    named += wanted
    items = list(dict.fromkeys(named))
    numbers = {item: number for number, item in enumerate(items)}
    roles: dict[str | Operation, str] = dict.fromkeys(planned, "planned")
    roles |= {name: "planned" for operation in planned for name in operation.outputs}
    roles |= dict.fromkeys(wanted, "wanted")
    roles |= dict.fromkeys(given, "given")
    suppliers = {
        name: operation for operation in reversed(planned) for name in operation.outputs if roles[name] != "given"
    }
    edges = []
    for operation in operations:
        own = numbers[operation]
        edges += [_Edge(numbers[name], own, operation in roles) for name in dict.fromkeys(operation.inputs)]
        edges += [
            _Edge(own, numbers[name], suppliers.get(name) is operation) for name in dict.fromkeys(operation.outputs)
        ]
    nodes = [_Node(_label(item), isinstance(item, Operation), roles.get(item, "unused")) for item in items]
    return nodes, edges


def _label(item: str | Operation) -> str:
    text = f"{item.name} ({item.cost:g})" if isinstance(item, Operation) else item
    if len(text) > _LONGEST_LABEL:
        text = text[:_LONGEST_LABEL] + "..."
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def _colour(is_planned: bool) -> str:
    return _INK if is_planned else _FAINT


def _dot(nodes: list[_Node], edges: list[_Edge]) -> Iterable[str]:
    yield f'digraph model {{\n  label="{_LEGEND}";\n  fontname=Helvetica;\n  node [fontname=Helvetica];'
    for number, (label, is_operation, role) in enumerate(nodes):
        text = label.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
        yield (
            f'  n{number} [label="{text}", shape={"box" if is_operation else "ellipse"}, fillcolor="{_FILLS[role]}", '
            f'color="{_colour(role != "unused")}", style="filled,{"dashed" if role == "unused" else "bold"}", '
            f'class="{role}"];'
        )
    for source, target, is_planned in edges:
        yield f'  n{source} -> n{target} [color="{_colour(is_planned)}", style={"bold" if is_planned else "dashed"}];'
    yield "}"


def _mermaid(nodes: list[_Node], edges: list[_Edge]) -> Iterable[str]:
    yield f"flowchart TD\n  %% {_LEGEND}"
    for number, (label, is_operation, role) in enumerate(nodes):
        text = (
            "".join(
                character if character.isalnum() or character in " .,-_()[]" else f"#{ord(character)};"
                for character in label
            )
            or " "
        )
        shape = f'["{text}"]' if is_operation else f'(["{text}"])'
        yield f"  n{number}{shape}:::{role}"
    for source, target, is_planned in edges:
        yield f"  n{source} {'==>' if is_planned else '-.->'} n{target}"
    for role, fill in _FILLS.items():
        dashes = ",stroke-dasharray:4 3" if role == "unused" else ""
        yield f"  classDef {role} fill:{fill},color:{_INK},stroke:{_colour(role != 'unused')}{dashes}"


def _svg(nodes: list[_Node], edges: list[_Edge]) -> Iterable[str]:
    import pygraphviz

    if len(nodes) > _MOST_DRAWN:
        raise RingletError(
            f"{len(nodes)} nodes are too many for a picture, of {_MOST_DRAWN} at most; write a .dot file"
        )
    graph = pygraphviz.AGraph(string="\n".join(_dot(nodes, edges)))
    if len(nodes) <= _MOST_POLISHED:
        picture = graph.draw(format="svg", prog="dot").decode()
    else:
        outline = pygraphviz.AGraph(string="\n".join(_dot(nodes, _short_edges(edges))))
        outline.graph_attr.update(nslimit=_MOST_POLISHED / len(nodes), nslimit1=1, mclimit=0.1, splines="none")
        outline.layout("dot")
        for node in outline.nodes():
            graph.get_node(node).attr["pos"] = node.attr["pos"]
        picture = graph.draw(format="svg", prog="nop").decode()
    yield picture[picture.index("<svg") :].rstrip()


def _short_edges(edges: list[_Edge]) -> list[_Edge]:
    """Layout slows with the rows that edges cross, so the long ones are left out of it, and drawn straight."""
    nearest: dict[int, _Edge] = {}
    for edge in sorted(edges, key=lambda edge: abs(edge.target - edge.source)):
        nearest.setdefault(edge.source, edge)
    return [edge for edge in edges if abs(edge.target - edge.source) <= _LONGEST_EDGE or nearest[edge.source] is edge]
