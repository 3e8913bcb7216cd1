"""Checks of what layers are built with and called on."""

from __future__ import annotations

import math
import numbers
from typing import Any

import numpy as np

from ..autodiff.internal import Array, Tensor, TensorLike, Weak, array_of, as_tensor


def count(name: str, value: Any, least: int = 1) -> int:
    """`value` as an int, if it is a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise TypeError(f"{name} must be a whole number, not {value!r:.60}.")
    if value < least:
        raise ValueError(f"{name} must be {least} or more, not {value}.")
    return int(value)


def number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    """`value` as a float, if it is a finite number from `low` to `high`."""
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r:.60}.")
    if not (low <= float(value) <= high and math.isfinite(value)):
        raise ValueError(f"{name} must be a finite number in [{low}, {high}], not {value}.")
    return float(value)


def flag(name: str, value: Any) -> bool:
    """`value` as a bool, if it is not some other argument out of its place."""
    if value is not None and not isinstance(value, int | np.integer | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r:.60}.")
    return bool(value)


def check_finite(name: str, array: Array) -> None:
    """Refuse data with a NaN or an infinity, and name the first one's place."""
    if array.size and not np.isfinite([array.min(), array.max()]).all():
        place = np.unravel_index(np.isfinite(array).argmin(), array.shape)
        what = "NaN" if np.isnan(array[place]) else "an infinity"
        column = f", column {place[1]}" if array.ndim == 2 else ""
        raise ValueError(f"{name} has {what} in row {place[0]}{column}. Fill it, or drop the row.")


def as_input(layer: object, x: TensorLike, like: Tensor) -> Tensor:
    """`x` in the dtype of `like`, if their last axes have one length."""
    tensor = as_tensor(x)
    given, wanted = array_of(tensor), array_of(like)
    if not given.ndim or given.shape[-1] != wanted.shape[-1]:
        raise ValueError(
            f"{type(layer).__name__} takes {like.shape[-1]} feature(s) along the last axis, but "
            f"the input has shape {tensor.shape}. Give it a row per sample and a column per "
            "feature (x.reshape(-1, 1) for a single one), or build the layer to match."
        )
    if given.dtype is wanted.dtype and not isinstance(tensor, Weak):
        return tensor
    return tensor.astype(wanted.dtype)
