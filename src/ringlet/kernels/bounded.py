"""Tensors whose size along one axis depends on data."""

from __future__ import annotations

from dataclasses import dataclass

from ringlet.kernels.expression import Tensor


@dataclass(frozen=True)
class Bounded:
    """Along `axis` the tensor has room for the most that there can be, and its first `count` entries are real."""

    tensor: Tensor
    axis: int
    count: Tensor  # int64, with no axes
