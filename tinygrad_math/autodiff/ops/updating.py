"""`t.at[index].set(v)` and `.add(v)`: writing into a copy, by scattering into zeros."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..interface.arrays import Shape
from ..tensor import Tensor, TensorLike
from .effects import require
from .elementwise import where
from .indexing import ARRAY, Key, parsed, scatter
from .shapes import broadcast_to, concatenate, operands
from .sorting import along, argsort


class At:
    """`t.at`, which waits for an index."""

    def __init__(self, x: Tensor) -> None:
        self._x = x

    def __getitem__(self, key: Any) -> Selection:
        return Selection(self._x, key if isinstance(key, tuple) else (key,))


class Selection:
    """`t.at[index]`: the elements that `t[index]` would give."""

    def __init__(self, x: Tensor, key: Key) -> None:
        self._x, self._key = x, key

    def set(self, values: TensorLike) -> Tensor:
        """A copy with these elements replaced. Of an index that repeats, the last one counts."""
        return _updated(self._x, self._key, values, adding=False)

    def add(self, values: TensorLike) -> Tensor:
        """A copy with the values added here. An index that repeats adds each, as `np.add.at`."""
        return _updated(self._x, self._key, values, adding=True)


def _updated(x: Tensor, key: Key, values: TensorLike, adding: bool) -> Tensor:
    x, v = operands(x, values)
    if v.dtype.kind == "f" and x.dtype.kind != "f":
        raise TypeError(
            f"at: putting {v.dtype} into a tensor of {x.dtype} would cut off fractions. Convert "
            "one of them with astype."
        )
    if type(values) is int and x.dtype.kind in "iu":
        x.dtype.type(values)  # which refuses one that does not fit
    v = v.astype(x.dtype, copy=False)
    lists = [part for part in key if np.ndim(part) or _is_mask(part)]
    if len(lists) == 1 and _is_mask(mask := lists[0]):
        row = x.shape[mask.ndim :]
        if len(key) == 1 and mask.shape + row == x.shape and v.ndim <= len(row):  # the usual case
            chosen, v = mask.reshape(mask.shape + (1,) * len(row)), _fitted(v, row)
            return where(chosen, x + v if adding else v, x)
        key, v = _without_mask(x, key, mask, v, adding)

    static, arrays = parsed(key)
    v = _fitted(v, x[key].shape)

    def spread(piece: TensorLike) -> Tensor:
        return scatter(piece, *arrays, keys=(static,), shape=x.shape)

    if adding:
        return x + spread(v)
    if v.size > 1 and any(part.ndim and part.dtype != bool for part in arrays):
        places = Tensor(np.arange(x.size).reshape(x.shape))[key]
        v = where(_is_last(places), v, np.zeros((), x.dtype))
    return where(spread(np.ones(v.shape, np.float32)) > 0, spread(v), x)


def _is_mask(part: Any) -> bool:
    return isinstance(part, Tensor) and part.dtype == bool


def _fitted(v: Tensor, shape: Shape) -> Tensor:
    while v.ndim > len(shape) and len(v) == 1:
        v = v[0]
    try:
        return v if v.shape == shape else broadcast_to(v, shape)
    except ValueError:
        raise ValueError(
            f"at: values of shape {v.shape} do not broadcast to the shape {shape} that the index "
            "selects. Reshape them, or give one number."
        ) from None


def _is_last(places: Tensor) -> Tensor:
    """Whether each place does not occur again further on."""
    order = argsort(places, None)
    ascending = places.ravel()[order]
    ends_a_run = concatenate([ascending[:-1] != ascending[1:], [True]]).astype(np.float32)
    return scatter(ends_a_run, order, keys=((ARRAY,),), shape=order.shape).reshape(places.shape) > 0


def _without_mask(x: Tensor, key: Key, mask: Tensor, v: Tensor, adding: bool) -> tuple[Key, Tensor]:
    """The same update with no shape that depends on the mask's values.

    It selects all that the mask covers, and where that is false its values change nothing.
    """
    everything, nothing = (
        tuple(np.full(mask.shape, flag) if part is mask else part for part in key)
        for flag in (True, False)
    )
    if not mask.size:
        return nothing, v
    old = x[everything]
    axis = int(np.argmax(np.not_equal(old.shape, x[nothing].shape))) - old.ndim  # the mask's
    if v.ndim >= -axis and (n := v.shape[axis]) != 1:  # one value for each true element
        require(mask.sum() == n, _wrong_count, mask, given=n)
        v = along(v, axis, (mask.cumsum() - 1).clip(0, n - 1)) if n else old
    chosen = mask.reshape((-1,) + (1,) * (-axis - 1))
    return everything, where(
        chosen, _fitted(v, old.shape), np.zeros((), x.dtype) if adding else old
    )


def _wrong_count(mask: Any, given: int) -> str:
    return (
        f"at: the mask selects {mask.sum()} elements, but {given} values were given. Give one "
        "for each, or use tm.where(mask, new, old) with values of the whole shape."
    )
