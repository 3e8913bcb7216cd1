"""Functions of indices, such as token ids: a table's rows, and one-hot rows."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..autodiff import floor
from ..autodiff.internal import MODE, Array, Tensor, TensorLike, array_of, as_tensor, require
from ..autodiff.ops.elementwise import piecewise
from .arguments import count, flag


class BadIndex(ValueError, IndexError):
    """PyTorch raises the second, and a check here must raise the first."""


def _bad_index(indices: Array, valid: Array, name: str, limit: str, stop: int) -> str:
    bad = indices[~valid].flat[0]
    if not float(bad).is_integer():
        return (
            f"{name}: the index {bad} is not a whole number. Pass ids from 0 to {stop - 1}, "
            "unscaled and with no missing value."
        )
    remedy = "Number the ids from 0, those for padding too." if bad < 0 else f"Raise {limit}."
    return f"{name}: the index {int(bad)} is outside the range 0 to {stop - 1}. {remedy}"


def _positions(name: str, x: Tensor, limit: str, size: int) -> Tensor:
    """x in int64, if it holds only whole numbers from 0 to size − 1."""
    if x.dtype == bool:
        raise TypeError(f"{name} takes integer indices, not booleans. Use astype(int) for 0 and 1.")
    valid, given = (x >= 0) & (x < size), x
    if x.dtype.kind == "f":
        if size > 2 ** (np.finfo(x.dtype).nmant + 1):
            raise TypeError(f"{name}: {x.dtype} cannot tell {size} indices apart. Pass integers.")
        x = x.detach()
        valid = valid & (floor(x) == x)
    require(valid, _bad_index, x, valid, name=name, limit=limit, stop=size, error=BadIndex)
    # An ONNX file has no checks, and its Gather wraps −1. But it refuses an index past the end.
    positions = piecewise(valid, x, size).astype(np.int64, copy=False)
    positions.name = given.name
    return positions


def padding_row(name: str, padding_idx: Any, size: int) -> int | None:
    """`padding_idx` counted from the start."""
    if padding_idx is None:
        return None
    if count(f"{name}: padding_idx", padding_idx, -size) >= size:
        raise ValueError(
            f"{name}: padding_idx is {padding_idx}, but the table's rows are 0 to {size - 1}. "
            "Count the padding among num_embeddings."
        )
    return int(padding_idx) % size


def check_options(name: str, max_norm: float | None, scale_grad_by_freq: bool) -> None:
    """Refuse those of PyTorch's options that would change a number."""
    if max_norm is not None:
        raise NotImplementedError(
            f"{name} does not support max_norm. Leave it out, and scale the long rows of "
            "weight.data after each step."
        )
    if flag("scale_grad_by_freq", scale_grad_by_freq):
        raise NotImplementedError(
            f"{name} does not support scale_grad_by_freq. Leave it out, and divide each row of "
            "weight.grad by its count in the batch."
        )


def as_table(name: str, weight: TensorLike) -> Tensor:
    table = as_tensor(weight)
    if table.ndim != 2 or not len(table):
        raise ValueError(
            f"{name} takes a table of shape (num_embeddings, embedding_dim), with one row or "
            f"more, not {table.shape}."
        )
    return table


def look_up(name: str, indices: TensorLike, table: Tensor, padding_idx: int | None) -> Tensor:
    """table[indices], with no gradient for the padding's row."""
    positions = _positions(name, as_tensor(indices), "num_embeddings", len(table))
    rows = table[positions]
    if (padding := padding_row(name, padding_idx, len(table))) is None:
        return rows
    return as_tensor(piecewise((positions == padding)[..., None], rows.detach(), rows))


def embedding(
    input: TensorLike,
    weight: TensorLike,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """The row of `weight` for each index in `input`. The row `padding_idx` gets no gradient.

    `max_norm` and `scale_grad_by_freq` are refused, and the gradient is dense whatever `sparse` is.
    """
    check_options("embedding", max_norm, scale_grad_by_freq)
    return look_up("embedding", input, as_table("embedding", weight), padding_idx)


def one_hot(tensor: TensorLike, num_classes: int = -1) -> Tensor:
    """For each index, an int64 row of `num_classes` with 1 there and 0 elsewhere.

    With −1 the largest index decides the shape, which `jit`, `vmap` and export cannot follow.
    """
    x, size = as_tensor(tensor), count("one_hot: num_classes", num_classes, -1)
    if size == -1:
        for observer in MODE.get().observers:
            observer.escaped("one_hot with no num_classes", x)
        values = np.asarray(array_of(x))
        size = int(values[np.isfinite(values)].max(initial=0)) + 1 if x.size else 0
    if not size:
        raise ValueError("one_hot needs a class or more. Pass their number as num_classes.")
    classes = Tensor(np.arange(size))
    chosen = classes[_positions("one_hot", x, "num_classes", size)]  # so that ONNX checks them too
    return (chosen[..., None] == classes).astype(np.int64)
