"""Prepares a whole-sequence model with attention for streaming, and settles how long its signal can be."""

from __future__ import annotations

import re
from collections.abc import Mapping

import numpy as np

from ringlet.compiler.interface import Interface
from ringlet.compiler.settings import Settings
from ringlet.errors import MisfitError, blaming
from ringlet.kernels.expression import Tensor
from ringlet.kernels.graph import Graph
from ringlet.kernels.length import Signal
from ringlet.stream.bands import NeedsMaxLengthError, Reach, without_squares
from ringlet.stream.growing import bytes_per_frame, growing_tensors, with_bounded_tables
from ringlet.stream.masks import with_lengths_compared

_LENGTH_NAME = re.compile(r"(^|[^a-z])(len|length)s?$", re.IGNORECASE)
_TRIAL_LENGTH = 1 << 16


def supplied_lengths(interface: Interface, settings: Settings, given: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """An integer input that is named as a length, such as `x_lens`, holds that of the first streamed input."""
    first, axis = next(iter(settings.time.items()))
    length = given[first].shape[axis]
    return {
        name: Tensor(name, tensor.dtype, tensor.shape, np.full([1] * tensor.rank, length, object))
        for name, tensor in given.items()
        if name not in (*settings.time, *(interface.options.inputs or ()))
        if tensor.dtype.kind == "i" and tensor.elements == 1 and _LENGTH_NAME.search(name)
    }


def needs_max_length(interface: Interface, cause: str, frame_bytes: int) -> MisfitError:
    return interface.refusal(
        f"{cause}, so the stream must remember its whole past, at {frame_bytes:,} bytes for each frame; "
        "say how long a signal can be with `max_length` (--max-length)"
    )


def with_bands(interface: Interface, graph: Graph, signal: Signal, unit: int) -> tuple[Graph, list[Reach]]:
    """Lowers the signal's maximum to what the model's tables allow, and to `max_length` where memory grows.

    The first streamed input has `unit` frames for each of the signal.
    """
    asked = interface.options.max_length and max(interface.options.max_length // unit, 1)
    try:
        with blaming(interface.source.label):
            graph = with_bounded_tables(with_lengths_compared(graph))
            longest = min(filter(None, (asked, signal.maximum)), default=None)
            graph, reaches = without_squares(graph, longest)
    except NeedsMaxLengthError as refusal:
        frame_bytes = bytes_per_frame(without_squares(graph, _TRIAL_LENGTH)[0]) // unit
        raise needs_max_length(interface, refusal.cause, frame_bytes) from None
    if signal.maximum or growing_tensors(graph):
        signal.maximum = longest
    return graph, reaches
