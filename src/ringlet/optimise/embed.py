"""Lets a tensor live inside its padded or joined copy, so that its producer writes there and nothing is copied.

Before:
    a[i] = exp(x[i]) for i < 8
    padded[i] = select(i - 2 >= 0, a[i - 2], 0.0) for i < 10
    y[i] = a[i] + sum(k < 3, padded[i + k])
After, and fusion then computes `a` in its only reader:
    y[i] = padded[i + 2] + sum(k < 3, padded[i + k])
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ringlet.kernels.expression import Expression, Load, Place, Tensor, leaves, rewrite
from ringlet.kernels.graph import Graph, Kernel
from ringlet.kernels.index import Index, Quotient, Remainder, Variable, as_index, decide, within
from ringlet.optimise.context import PassContext
from ringlet.optimise.views import inline_views


def embed(graph: Graph, context: PassContext) -> Graph:
    """Points the other readers of such a tensor at the copy. Fusion then finds the copy to be its only reader."""
    hosts: dict[Tensor, tuple[Kernel, Load]] = {}
    outputs_have_free_layout = context.hop is not None
    willing = graph.pinned.union(graph.outputs.values() if outputs_have_free_layout else ())
    for kernel in sorted(graph.kernels, key=lambda kernel: kernel.output not in graph.pinned):
        if kernel.is_view and (kernel.output not in graph.protected or kernel.output in willing):
            for leaf in leaves(kernel.body):
                if isinstance(leaf, Load) and leaf.tensor not in hosts and _can_host(graph, kernel, leaf):
                    hosts[leaf.tensor] = kernel, leaf

    def redirected(kernel: Kernel) -> Kernel:
        def read(load: Load, _: Place) -> Expression:
            if load.tensor not in hosts or hosts[load.tensor][0] is kernel:
                return load
            host, leaf = hosts[load.tensor]
            return host.output[_inverse(host, leaf, load.indices)]

        return kernel.with_body(rewrite(kernel.body, replace=read)) if hosts.keys() & set(kernel.inputs) else kernel

    # A host moves up to its last part, ahead of the readers that it takes over.
    order = {kernel: float(position) for kernel, position in graph.positions.items()}
    for host, _ in hosts.values():
        order[host] = min(order[host], max(graph.positions[source] for source in graph.sources(host)) + 0.5)
    graph = graph.with_kernels(map(redirected, sorted(graph.kernels, key=order.__getitem__)))
    graph = graph.without_real_extents(host.output for host, leaf in hosts.values() if not _covers(graph, host, leaf))
    # A view that joined a guest to the rest of its host is now a plain read. The hosts themselves must stay stored.
    held = replace(graph, pinned=graph.pinned.union(host.output for host, _ in hosts.values()))
    return replace(inline_views(held), pinned=graph.pinned)


def _can_host(graph: Graph, host: Kernel, leaf: Load) -> bool:
    guest = leaf.tensor
    if guest not in graph.producers or guest in graph.protected or len(graph.readers[guest]) < 2:
        return False
    if host.time and guest.time_axis is None:  # the guest may follow a control, which a past frame does not
        return False
    position = graph.positions[graph.producers[guest]]
    others = [tensor for tensor in host.inputs if tensor is not guest]
    # Parts that come later, or with another delay, would hold up the guest's readers.
    if any(
        other.time_axis is not None or graph.positions[graph.producers[other]] > position
        for other in others
        if other in graph.producers
    ):
        return False
    if (
        any(other.time_axis is not None for other in others)
        or sum(load.tensor is guest for load in host.body.loads) > 1
    ):
        return False
    everywhere = [Variable(size).index for size in guest.shape]
    place = _inverse(host, leaf, everywhere)
    inside = all(
        decide(condition) for index, size in zip(place, host.output.shape) for condition in within(index, 0, size)
    )
    return inside and host.at(place) == guest[everywhere]


def _covers(graph: Graph, host: Kernel, leaf: Load) -> bool:
    """Whether every real element of the guest is a real one of the host."""
    guest_extents = graph.real_extents.get(leaf.tensor, {})
    last = [guest_extents.get(axis, as_index(size)) - 1 for axis, size in enumerate(leaf.tensor.shape)]
    place = _inverse(host, leaf, last)
    return all(decide(extent - 1 - place[axis]) for axis, extent in graph.real_extents.get(host.output, {}).items())


def _inverse(host: Kernel, leaf: Load, indices: Sequence[Index]) -> list[Index]:
    """A guess at where the host holds an element of the guest, which is right for shifts and merged axes."""
    found = dict.fromkeys(host.variables, as_index(0))
    for pattern, index in zip(leaf.indices, indices):
        for atom, _ in pattern.terms:
            inner = atom.inner if isinstance(atom, Quotient | Remainder) else pattern
            for variable in inner.variables:
                offset = index - pattern.constant
                found[variable] += offset * atom.divisor - inner.constant if isinstance(atom, Quotient) else offset
    return list(found.values())
