"""How operators refuse arguments that do not fit."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ringlet.errors import MisfitError
from ringlet.kernels.count import Count
from ringlet.kernels.expression import Expression, Tensor
from ringlet.kernels.length import Length, Size, assume_equal, fixed


def require(condition: object, problem: str) -> None:
    if not condition:
        raise MisfitError(problem)


def require_same_type(*tensors: Tensor) -> None:
    types = [str(tensor.dtype) for tensor in tensors]
    require(len(set(types)) == 1, f"its inputs must have one type, and they are {', '.join(types)}")


def require_rank(tensor: Tensor, rank: int, role: str = "input") -> None:
    require(tensor.rank == rank, f"its {role} must have rank {rank}, not the shape {list(tensor.shape)}")


def require_least_rank(tensor: Tensor, rank: int, role: str = "input") -> None:
    require(tensor.rank >= rank, f"its {role} must have rank {rank} or more, not the shape {list(tensor.shape)}")


def require_positive(count: int, role: str) -> None:
    require(count > 0, f"its {role} must be positive, not {count}")


def assume_shape(tensor: Tensor, shape: Sequence[Size]) -> bool:
    """Whether a tensor has a shape, or has counts that may. The program then checks that they do."""
    return tensor.rank == len(shape) and all(map(assume_equal, tensor.shape, shape))


def bounded(size: Size) -> Size:
    """A size that may be a count, but must not follow the signal's length."""
    return size if isinstance(size, Count) else fixed(size)


def only_element(tensor: Tensor, role: str) -> Expression:
    require(tensor.elements == 1, f"its {role} must be a single number, not of the shape {list(tensor.shape)}")
    return tensor[[0] * tensor.rank]


def normal_axis(axis: int, rank: int) -> int:
    """The axis counted from the start, where a negative one counts from the end."""
    if isinstance(axis, Length) or not -rank <= axis < rank:
        raise MisfitError(f"there is no axis {axis} in a tensor of rank {rank}")
    return axis % rank


def distinct_axes(axes: Iterable[int], rank: int) -> list[int]:
    normal = [normal_axis(axis, rank) for axis in axes]
    require(len(set(normal)) == len(normal), f"its axes {normal} name one twice")
    return normal
