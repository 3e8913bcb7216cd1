"""The samples that `fit` is given: checking them, and cutting them into batches."""

from __future__ import annotations

import itertools
from typing import Any, NamedTuple

import numpy as np

from ..autodiff.arrays import Array, to_array
from ..autodiff.tensor import Tensor, TensorLike


class Samples(NamedTuple):
    """Finite inputs and targets, with a row for each sample."""

    x: Array
    y: Array


def samples(x: TensorLike, y: TensorLike, prefix: str = "") -> Samples:
    inputs, targets = _rows(x, f"{prefix}x"), _rows(y, f"{prefix}y")
    if len(inputs) != len(targets):
        raise ValueError(
            f"fit: {prefix}x has {len(inputs)} rows and {prefix}y has {len(targets)}. Give each "
            "sample one row of both."
        )
    return Samples(inputs, targets)


def _rows(data: TensorLike, name: str) -> Array:
    if isinstance(data, Tensor):
        data = data.numpy()
    ready = type(data) is np.ndarray and data.flags.c_contiguous and data.dtype.isnative
    try:
        array: Array = data if ready and data.dtype.kind in "biuf" else to_array(data)
    except (TypeError, ValueError) as error:
        raise type(error)(f"fit cannot use {name}. {error}") from None
    if not array.ndim or not array.size:
        raise ValueError(f"fit: {name} has shape {array.shape}, but needs a row for each sample.")
    if not np.isfinite([array.min(), array.max()]).all():
        place = np.unravel_index(np.isfinite(array).argmin(), array.shape)
        what = "NaN" if np.isnan(array[place]) else "an infinity"
        column = f", column {place[1]}" if array.ndim == 2 else ""
        raise ValueError(
            f"fit: {name} has {what} in row {place[0]}{column}. Fill it, or drop the row."
        )
    return array


def held_out(validation: Any, x: TensorLike, train: Samples) -> Samples:
    """The validation pair, if its features are those of the training set `x`."""
    if not isinstance(validation, tuple | list) or len(validation) != 2:
        raise TypeError(
            "fit: validation is a pair (x_val, y_val) of samples that you keep out of x and y, not "
            f"{validation!r:.60}."
        )
    held = samples(validation[0], validation[1], "the validation ")
    if held.x.shape[1:] != train.x.shape[1:]:
        raise ValueError(
            f"fit: x has shape {train.x.shape} and the validation x {held.x.shape}. Give both the "
            "same columns."
        )
    ours, theirs = (list(getattr(frame, "columns", [])) for frame in (x, validation[0]))
    if ours != theirs and set(ours) == set(theirs):
        raise ValueError(
            "fit: the validation x has the columns of x in another order. Pass x_val[x.columns]."
        )
    return held


def batches(n: int, batch_size: int, least: int) -> list[range]:
    """Consecutive positions. A last batch of fewer than `least` joins the one before it."""
    starts = list(range(0, n, batch_size))
    if len(starts) > 1 and n - starts[-1] < least:
        starts.pop()
    return [range(start, stop) for start, stop in itertools.pairwise([*starts, n])]


def aligned(prediction: Any, y: Tensor) -> Tensor:
    """The target. A single column takes the shape (n, 1) if the prediction has it, else (n,)."""
    if not isinstance(prediction, Tensor) or y.shape[1:] not in ((), (1,)):
        return y
    return y.reshape(len(y), 1) if prediction.shape[1:] == (1,) else y.reshape(len(y))
