"""Draws a model with its plan marked, as DOT, Mermaid or SVG."""

from __future__ import annotations

import html
import itertools
import unicodedata
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ringlet.errors import RingletError
from ringlet.model.operation import Operation
from ringlet.ordering import strong_components
from ringlet.plan.layout import NODE_HEIGHT, lay_out
from ringlet.plan.planner import Plan

_INK, _FAINT = "#1f3b57", "#8a939c"
_FILLS = {"given": "#cdeccf", "wanted": "#ffdf9e", "planned": "#dbe9f8", "unused": "#ffffff"}
_LEGEND = "green: given, amber: wanted, dashed: not in the plan"
_CHARACTER_WIDTH = 7.3  # of a 12-pixel monospaced font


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


def _flow(operations: Sequence[Operation], steps: Sequence[Operation], given: list[str]) -> list[str | Operation]:
    """Everything in an order in which data can flow: the plan first, and then what follows from it."""
    order: dict[str | Operation, None] = dict.fromkeys(given)
    readers = defaultdict(list)
    for operation in operations:
        for name in operation.inputs:
            readers[name].append(operation)
    for step in steps:
        order.update(dict.fromkeys((*step.inputs, step, *step.outputs)))
    for root in operations:
        pending = deque([root])
        while pending:
            if (operation := pending.popleft()) not in order:
                pending += (reader for name in operation.outputs if name not in order for reader in readers[name])
                order.update(dict.fromkeys((*operation.inputs, operation, *operation.outputs)))
    return list(order)


def _diagram(
    operations: Sequence[Operation], steps: Sequence[Operation], given: list[str], wanted: list[str]
) -> tuple[list[_Node], list[_Edge]]:
    items = list(dict.fromkeys([*_flow(operations, steps, given), *wanted]))
    numbers = {item: number for number, item in enumerate(items)}
    roles: dict[str | Operation, str] = dict.fromkeys(steps, "planned")
    roles |= {name: "planned" for step in steps for name in step.outputs}
    roles |= dict.fromkeys(wanted, "wanted")
    roles |= dict.fromkeys(given, "given")
    suppliers = {name: step for step in reversed(steps) for name in step.outputs if roles[name] != "given"}
    edges = []
    for operation in operations:
        own = numbers[operation]
        edges += [_Edge(numbers[name], own, operation in roles) for name in dict.fromkeys(operation.inputs)]
        edges += [
            _Edge(own, numbers[name], suppliers.get(name) is operation) for name in dict.fromkeys(operation.outputs)
        ]
    nodes = [_Node(_label(item), isinstance(item, Operation), roles.get(item, "unused")) for item in items]
    return _downhill(nodes, edges)


def _downhill(nodes: list[_Node], edges: list[_Edge]) -> tuple[list[_Node], list[_Edge]]:
    """Renumbers the nodes so that only edges on a cycle lead to an earlier one."""
    sources = defaultdict(list)
    for edge in edges:
        sources[edge.target].append(edge.source)
    order = [node for group in strong_components(range(len(nodes)), sources.__getitem__) for node in group]
    places = {node: place for place, node in enumerate(order)}
    return [nodes[node] for node in order], [_Edge(places[start], places[end], mark) for start, end, mark in edges]


def _label(item: str | Operation) -> str:
    text = f"{item.name} ({item.cost:g})" if isinstance(item, Operation) else item
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def _colour(is_planned: bool) -> str:
    return _INK if is_planned else _FAINT


def _dot(nodes: list[_Node], edges: list[_Edge]) -> Iterable[str]:
    yield f'digraph model {{\n  label="{_LEGEND}";'
    for number, (label, is_operation, role) in enumerate(nodes):
        text = label.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
        yield (
            f'  n{number} [label="{text}", shape={"box" if is_operation else "ellipse"}, fillcolor="{_FILLS[role]}", '
            f'color="{_colour(role != "unused")}", style="filled,{"dashed" if role == "unused" else "bold"}"];'
        )
    for source, target, is_planned in edges:
        yield f'  n{source} -> n{target} [color="{_colour(is_planned)}", style={"bold" if is_planned else "dashed"}];'
    yield "}"


def _mermaid(nodes: list[_Node], edges: list[_Edge]) -> Iterable[str]:
    yield f"flowchart TD\n  %% {_LEGEND}"
    for number, (label, is_operation, role) in enumerate(nodes):
        text = "".join(each if each.isalnum() or each in " .,-_()[]" else f"#{ord(each)};" for each in label) or " "
        shape = f'["{text}"]' if is_operation else f'(["{text}"])'
        yield f"  n{number}{shape}:::{role}"
    for source, target, is_planned in edges:
        yield f"  n{source} {'==>' if is_planned else '-.->'} n{target}"
    for role, fill in _FILLS.items():
        dashes = ",stroke-dasharray:4 3" if role == "unused" else ""
        yield f"  classDef {role} fill:{fill},color:{_INK},stroke:{_colour(role != 'unused')}{dashes}"


def _stroke(is_planned: bool) -> str:
    return f'stroke="{_colour(is_planned)}" ' + ('stroke-width="1.8"' if is_planned else 'stroke-dasharray="4 3"')


def _text_width(text: str) -> float:
    return _CHARACTER_WIDTH * sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in text)


def _svg(nodes: list[_Node], edges: list[_Edge]) -> Iterable[str]:
    widths = [_text_width(node.label) + 28 for node in nodes]
    layout = lay_out(widths, [edge[:2] for edge in edges])
    width, height = round(max(layout.width, _text_width(_LEGEND) + 32)), round(layout.height + 24)
    yield (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" '
        'font-family="monospace" font-size="12" text-anchor="middle">'
    )
    yield f'<rect width="{width}" height="{height}" fill="#ffffff"/>'
    yield f'<text x="{width / 2}" y="{height - 12}" fill="{_FAINT}">{_LEGEND}</text>'
    yield f'<g transform="translate({(width - layout.width) / 2:.1f} 0)">'
    for edge, route in sorted(zip(edges, layout.routes), key=lambda pair: pair[0].is_planned):
        yield _arrow(route, widths[edge.source], widths[edge.target], edge.is_planned)
    for (label, is_operation, role), (x, y), size in zip(nodes, layout.centres, widths):
        yield (
            f'<g class="{role}"><rect x="{x - size / 2:.1f}" y="{y - NODE_HEIGHT / 2}" width="{size:.1f}" '
            f'height="{NODE_HEIGHT}" rx="{2 if is_operation else NODE_HEIGHT // 2}" fill="{_FILLS[role]}" '
            f'{_stroke(role != "unused")}/><text x="{x:.1f}" y="{y + 4}" fill="{_colour(role != "unused")}">'
            f"{html.escape(label)}</text></g>"
        )
    yield "</g>\n</svg>"


def _arrow(route: list[tuple[float, float]], source_width: float, target_width: float, is_planned: bool) -> str:
    """Runs straight through the rows and bends between them. Its ends lean to the side that it comes from."""
    sign = 1 if route[-1][1] > route[0][1] else -1
    half, head = sign * NODE_HEIGHT / 2, sign * 7
    across = [x for x, _ in route]
    for end, neighbour, width in ((0, 1, source_width), (-1, -2, target_width)):
        room, lean = width / 2 - 12, (route[neighbour][0] - route[end][0]) / 5 + 8 * (sign < 0)
        across[end] += max(-room, min(room, lean))
    heights = [y for _, y in route]
    heights[-1] -= head
    path = f"M{across[0]:.1f} {heights[0]}"
    for (x, y), (next_x, next_y) in itertools.pairwise(zip(across, heights)):
        middle = (y + next_y) / 2
        path += f" L{x:.1f} {y + half} C{x:.1f} {middle} {next_x:.1f} {middle} {next_x:.1f} {next_y - half}"
    x, y = across[-1], heights[-1] - half
    return (
        f'<path d="{path}" fill="none" {_stroke(is_planned)}/>'
        f'<path d="M{x - 4:.1f} {y} h8 l-4 {head} z" fill="{_colour(is_planned)}"/>'
    )
