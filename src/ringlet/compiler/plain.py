"""Compiles a model to be called with inputs of given shapes."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from ringlet.compiler.interface import Interface, Shape
from ringlet.compiler.optimising import optimisation_of
from ringlet.emit.entries import PlainEntry
from ringlet.kernels.procedure import plain_procedure


def plain_entry(
    interface: Interface, function: str, shapes: Mapping[str, Shape], values: Mapping[str, np.ndarray]
) -> PlainEntry:
    """Inputs that have a value here are compiled in as constants."""
    counted = interface.counted_shapes(shapes)
    given = {
        name: interface.constant(name, values[name]) if name in values else interface.tensor(name, counted[name])
        for name in interface.inputs
    }
    graph, _ = interface.graph(given, interface.outputs)
    return PlainEntry(function, optimisation_of(graph, interface.options, None, plain_procedure), interface.options)
