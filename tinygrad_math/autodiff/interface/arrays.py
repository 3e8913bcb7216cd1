"""Bare arrays: making them from data as users hold it, summing them and masking them."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]

LONG_SUM = 512
"""Added one by one in float32, more terms than this would lose too many digits."""

_BITS = {"e": np.int16, "f": np.int32, "d": np.int64}
_sum: Callable[..., Any] = np.add.reduce


def to_array(data: Any, dtype: DTypeLike | None = None) -> Array:
    """A fresh C-ordered array of real numbers or booleans."""
    if type(data) is np.ndarray and dtype is None and data.dtype.kind in "biuf":
        return data.astype(data.dtype.char, order="C")
    if hasattr(data, "filled") and np.ma.is_masked(data):
        raise ValueError("A tensor has no masked entries. Fill them first with data.filled(value).")
    try:
        array = np.asarray(data).copy()
    except ValueError as error:
        raise ValueError(
            f"The data is not rectangular: give every row the same length. ({error})"
        ) from None
    if array.dtype.kind == "O":  # a data frame with columns of several types
        array = _from_objects(array)
    for found in (array.dtype, np.dtype(array.dtype if dtype is None else dtype)):
        if found.kind not in "biuf":
            raise TypeError(
                f"A tensor holds real numbers or booleans, not {found.name}. Encode text, dates "
                "and categories as numbers, and split complex numbers into their two parts."
            )
    return array.astype(array.dtype.newbyteorder("=") if dtype is None else dtype, copy=False)


def _from_objects(array: Array) -> Array:
    for item in array.flat:
        if isinstance(item, str | bytes) or not hasattr(item, "__float__"):
            raise TypeError(
                f"A tensor holds real numbers or booleans, but the data contains {item!r:.60}. "
                "Encode text as numbers, and fill or drop missing values."
            )
    typed = np.array(array.tolist())
    return array.astype(np.float64) if typed.dtype.kind == "O" else typed.reshape(array.shape)


def add_up(x: Any, axis: Shape, keepdims: bool = False) -> Any:
    """Σ x over the axes, in a wider dtype if x's own would lose digits."""
    most = x.shape[axis[0]] if len(axis) == 1 else x.size  # terms, quickly
    if (most > LONG_SUM or x.dtype.char == "e") and (wider := accumulator(x, axis)):
        return _sum(x, axis, wider, keepdims=keepdims).astype(x.dtype)
    return _sum(x, axis, None, None, keepdims)  # by position, which is quicker


def accumulator(x: Any, axis: Shape) -> type | None:
    """The dtype to sum x in, if not its own. NumPy adds pairwise only along a run of memory."""
    if is_long_sum(x, axis) and not (x.flags.c_contiguous and is_along_rows(x.shape, axis)):
        return np.float64
    return np.float32 if x.dtype.char == "e" else None  # float16 cannot count past 2048


def is_long_sum(x: Any, axis: Shape) -> bool:
    return x.dtype.char in "ef" and math.prod([x.shape[i] for i in axis]) > LONG_SUM


def is_along_rows(shape: Shape, axis: Shape) -> bool:
    """Whether the terms of each sum are neighbours in C order."""
    summed = [i in axis for i, n in enumerate(shape) if n > 1]
    return summed == sorted(summed)


def masked(x: Any, mask: Any) -> Any:
    """x where the mask is true, and exactly 0 elsewhere. Takes arrays or tensors."""
    if type(mask) is np.bool_ and isinstance(x, np.generic):
        return x if mask else type(x)(0)
    if type(x) is np.ndarray and x.size > 256 and (bits := _BITS.get(x.dtype.char)):
        return (x.view(bits) * mask).view(x.dtype)  # np.where branches, and is far slower
    return np.where(mask, x, 0)
