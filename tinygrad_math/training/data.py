"""The samples that `fit` is given: checking them, and cutting them into batches."""

from __future__ import annotations

import itertools
from typing import Any, NamedTuple

import numpy as np

from ..autodiff.internal import Array, Tensor, TensorLike, to_array
from ..nn.arguments import check_finite
from ..nn.frames import check_columns, check_rows, columns_of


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
    check_rows(f"fit: {prefix}x and y", x, y)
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
    check_finite(f"fit: {name}", array)
    return array


def held_out(validation: Any, x: TensorLike, y: TensorLike, train: Samples) -> Samples:
    """The validation pair, if its columns are those of the training set `x`, `y`."""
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
    check_columns("fit: the validation x", columns_of(x), validation[0])
    check_columns("fit: the validation y", columns_of(y), validation[1])
    return held


def batches(n: int, batch_size: int, least: int) -> list[range]:
    """Consecutive positions. A last batch of fewer than `least` joins the one before it."""
    starts = list(range(0, n, batch_size))
    if len(starts) > 1 and n - starts[-1] < least:
        starts.pop()
    return [range(start, stop) for start, stop in itertools.pairwise([*starts, n])]
