"""Turning data as users hold it into the arrays that tensors own."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]


def to_array(data: Any, dtype: DTypeLike | None = None) -> Array:
    """A fresh C-ordered array of real numbers or booleans."""
    if hasattr(data, "filled") and np.ma.is_masked(data):
        raise ValueError("A tensor has no masked entries. Fill them first with data.filled(value).")
    try:
        array = np.array(data, order="C")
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
