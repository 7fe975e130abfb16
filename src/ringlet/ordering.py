"""Orders the nodes of a directed graph that may have cycles."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import TypeVar

Node = TypeVar("Node", bound=Hashable)


def strong_components(nodes: Sequence[Node], sources: Callable[[Node], Iterable[Node]]) -> list[list[Node]]:
    """Groups of nodes that all reach each other, each after its sources. The given order is kept where it can be."""
    given = {node: number for number, node in enumerate(nodes)}
    reached: dict[Node, int] = {}
    lowest: dict[Node, int] = {}  # of the nodes that are in no group yet
    unfinished: list[Node] = []
    path: list[tuple[Node, Iterator[Node], int]] = []
    groups = []

    def enter(node: Node) -> None:
        reached[node] = lowest[node] = len(reached)
        path.append((node, iter(sources(node)), len(unfinished)))
        unfinished.append(node)

    for root in nodes:
        if root not in reached:
            enter(root)
        while path:
            node, remaining, depth = path[-1]
            for source in remaining:
                if source not in reached:
                    enter(source)
                    break
                if source in lowest:
                    lowest[node] = min(lowest[node], lowest[source])
            else:
                path.pop()
                if lowest[node] < reached[node]:
                    lowest[path[-1][0]] = min(lowest[path[-1][0]], lowest[node])
                    continue
                groups.append(sorted(unfinished[depth:], key=given.__getitem__))
                for member in unfinished[depth:]:
                    del lowest[member]
                del unfinished[depth:]
    return groups
