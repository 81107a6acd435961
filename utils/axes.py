"""Merging, splitting and adding axes, for numpy arrays and torch tensors alike."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from utils.errors import WorldletError

if TYPE_CHECKING:
    from torch import Tensor

Array = TypeVar("Array", np.ndarray, "Tensor")


def remove_dim(array: Array, dim: int | Sequence[int]) -> Array:
    """Merges each given axis into the one before it: axis 1 of [2, 3, 4] gives [6, 4]."""
    axes = [_axis(axis, array.ndim) for axis in np.atleast_1d(dim).tolist()]
    if 0 in axes or len(set(axes)) < len(axes):
        raise WorldletError(
            f"Cannot remove axes {dim}: axis 0 has none before it, and none may repeat."
        )
    shape: list[int] = []
    for axis, size in enumerate(array.shape):
        shape.append(shape.pop() * size if axis in axes else size)
    return array.reshape(shape)


def split_dim(array: Array, dim: int, *sizes: int | Sequence[int]) -> Array:
    """The inverse of `remove_dim`. Sizes come one by one or as a list, and one may be -1."""
    axis: int = _axis(dim, array.ndim)
    parts: list[int] = np.hstack(sizes).tolist()
    length = array.shape[axis]
    if parts.count(-1) == 1 and (rest := -math.prod(parts)) > 0:
        parts[parts.index(-1)] = length // rest
    if min(parts) < 0 or math.prod(parts) != length:
        raise WorldletError(f"Cannot split an axis of {length} into {np.hstack(sizes).tolist()}.")
    shape: list[int] = list(array.shape)
    shape[axis : axis + 1] = parts
    return array.reshape(shape)


def expand_new_dim(array: Array, dim: int, length: int) -> Array:
    """A view with a new axis, along which the array repeats."""
    axis = _axis(dim, array.ndim + 1)
    before: list[int] = list(array.shape[:axis])
    after: list[int] = list(array.shape[axis:])
    single, shape = array.reshape([*before, 1, *after]), [*before, length, *after]
    return (
        np.broadcast_to(single, shape) if isinstance(single, np.ndarray) else single.expand(shape)
    )


def _axis(dim: int, count: int) -> int:
    if not -count <= dim < count:
        raise WorldletError(f"There is no axis {dim} among {count}.")
    return dim % count
