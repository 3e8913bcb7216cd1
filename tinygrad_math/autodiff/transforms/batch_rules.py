"""How each op that is not elementwise runs on a batch.

A rule `(size, batched, *inputs)` is told the number of rows, and which inputs have them as an extra
first axis. Its result has that axis too, unless it is the same for every row.

A built-in op that accepts a leading axis gets its rule from `batch_on_leading_axis`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ..interface.arrays import Shape
from ..op import Op
from ..ops import effects, indexing, matrices, products, reductions, shapes, sorting
from ..ops.indexing import ARRAY, Key
from ..ops.shapes import shaped
from ..tensor import Tensor
from .batching import aligned, expanded, spread

Flags = list[bool]


def batch_on_leading_axis(*ops: Op) -> None:
    """Give a batch rule to ops that accept one more first axis, of one length in all their inputs.

    They act on the last axes, or on those that their argument `axis` names.
    """
    for op in ops:
        op.batch_rule = partial(_on_leading_axis, op)


def _on_leading_axis(op: Op, size: int, batched: Flags, /, *inputs: Tensor, **args: Any) -> Any:
    if "axis" in args:
        args["axis"] = _next_axis(args["axis"])
    return op(*[spread(*pair, size) for pair in zip(inputs, batched, strict=True)], **args)


def _next_axis(axis: Any) -> Any:
    return tuple(map(_next_axis, axis)) if isinstance(axis, tuple) else axis + (axis >= 0)


def batch_as_loss(*ops: Op) -> None:
    """Give a batch rule to ops whose `reduction` combines their losses, or is "none"."""
    for op in ops:
        op.batch_rule = partial(_loss, op)


def _loss(op: Op, size: int, batched: Flags, *inputs: Tensor, reduction: str, **args: Any) -> Any:
    losses = _on_leading_axis(op, size, batched, *inputs, reduction="none", **args)
    return losses if reduction == "none" else getattr(losses, reduction)(range(1, losses.ndim))


def _reshape(size: int, _: Flags, x: Tensor, shape: Shape) -> Tensor:
    return x.reshape((size, *np.broadcast_to(0, x.shape[1:]).reshape(shape).shape))  # with no −1


def _position(op: Op, size: int, _: Flags, x: Tensor, axis: int | None, keepdims: bool) -> Tensor:
    """argmax or argmin."""
    if axis is not None and x.ndim > 1:
        return op(x, axis=_next_axis(axis), keepdims=keepdims)
    found = op(x.reshape((size, math.prod(x.shape[1:]))), axis=1, keepdims=False)
    return aligned(found, x.ndim - 1) if keepdims else found


def _check(size: int, batched: Flags, /, ok: Tensor, *values: Tensor, **args: Any) -> Tensor:
    """The check of the first row that fails, so that its message is about one row."""
    if not size:
        return Tensor(True)
    row = spread(ok, batched[0], size).all(range(1, ok.ndim + (not batched[0]))).argmin()
    pairs = zip((ok, *values), batched, strict=True)
    return effects.check(*[x[row] if has_rows else x for x, has_rows in pairs], **args)


# Products


def _matmul(size: int, batched: Flags, a: Tensor, b: Tensor) -> Any:
    a_row, b_row = a.shape[batched[0] :], b.shape[batched[1] :]
    shape = (size, *products.matmul.shape_rule(a_row, b_row))  # type: ignore[misc]
    if not batched[1] and b.ndim <= 2:  # one large product in place of many small ones
        return shaped(shaped(a, (math.prod(a.shape[:-1]), a.shape[-1])) @ b, shape)
    if not batched[0] and a.ndim <= 2:  # likewise, as (bᵀ aᵀ)ᵀ
        columns = b if len(b_row) == 1 else b.swapaxes(-1, -2)
        product = _matmul(size, [True, False], columns, a.T)
        return product if 1 in (a.ndim, len(b_row)) else product.swapaxes(-1, -2)
    a = a if len(a_row) > 1 else shapes.expand_dims(a, -2)
    b = b if len(b_row) > 1 else shapes.expand_dims(b, -1)
    ndim = max(len(a_row), len(b_row), 2)
    a, b = (aligned(x, ndim) if rows else x for x, rows in zip((a, b), batched, strict=True))
    return shaped(a @ b, shape)


def _linear(size: int, batched: Flags, x: Tensor, weight: Tensor, *bias: Tensor) -> Any:
    if batched[1] and not batched[0] and x.ndim == 2 and len(x) >= 8:
        # One product for each model of an ensemble keeps the units last, as its next layer wants.
        x, batched = shapes.broadcast_to(x, (size, *x.shape)), [True, *batched[1:]]
    if any(batched[1:]):
        return expanded(products.linear, size, batched, x, weight, *bias)
    rows = shaped(x, (math.prod(x.shape[:-1]), x.shape[-1]))
    return shaped(products.linear(rows, weight, *bias), (*x.shape[:-1], len(weight)))


# Indexing. NumPy broadcasts a key's arrays and ints to one block of axes. That block stands where
# they do if they are neighbours in the key, and otherwise first.


def _batched_key(
    key: Key, arrays: Sequence[tuple[Tensor, bool]], ndim: int, size: int | None
) -> tuple[Key, list[Tensor], list[int]]:
    """The key and the arrays that index every row, and the order that then puts the rows first.

    Each of `arrays` says if it is batched. The indexed tensor has rows of `ndim` axes, and `size`
    is None if it is not batched.
    """
    if any(has_rows and x.dtype == bool for x, has_rows in arrays):
        raise ValueError(
            "vmap: a boolean mask that differs between rows would give each another shape. Choose "
            "with tm.where."
        )
    block = max([1 if x.dtype == bool else x.ndim - has_rows for x, has_rows in arrays], default=0)
    places = [i for i, part in enumerate(key) if part == ARRAY or type(part) is int]
    indexed = len(places) + sum(x.ndim - 1 for x, _ in arrays if x.dtype == bool)
    others = ndim - indexed + key.count(None)  # the axes of the result that are outside the block
    is_apart = bool(places) and places[-1] - places[0] >= len(places)
    start = 0 if is_apart or not places else places[0]  # of the block, in a row of the result
    if ... in key[:start]:
        start = others - (len(key) - places[-1] - 1)
    axes = list(range(1 + block + others))

    new = [aligned(x, block) if has_rows else x for x, has_rows in arrays]
    if size is None:  # the rows are the block's first axis
        return key, new, [axes.pop(start), *axes]
    if not any(has_rows for _, has_rows in arrays):
        return (slice(None), *key), new, [axes.pop(block if is_apart else 0), *axes]
    rows, rest = aligned(Tensor(np.arange(size)), block), axes[1 + block :]
    return (ARRAY, *key), [rows, *new], [0, *rest[:start], *axes[1 : 1 + block], *rest[start:]]


def _ordered(x: Tensor, order: list[int]) -> Tensor:
    return x if order == sorted(order) else x.transpose(order)


def _take(size: int, batched: Flags, x: Tensor, *arrays: Tensor, key: Key) -> Tensor:
    pairs = list(zip(arrays, batched[1:], strict=True))
    key, new, order = _batched_key(key, pairs, x.ndim - batched[0], size if batched[0] else None)
    return _ordered(indexing.take(x, *new, key=key), order)


def _scatter(size: int, batched: Flags, *inputs: Tensor, keys: Sequence[Key], shape: Shape) -> Any:
    pairs = list(zip(inputs, batched, strict=True))
    arrays, pieces = iter(pairs[len(keys) :]), []
    for piece, key in zip(pairs, keys, strict=False):
        own = [next(arrays) for _ in range(key.count(ARRAY))]
        key, new, order = _batched_key(key, own, len(shape), size)
        rows = aligned(spread(*piece, size), len(order) - 1)
        pieces.append((_ordered(rows, np.argsort(order).tolist()), key, new))
    return indexing.assemble(pieces, (size, *shape))


batch_on_leading_axis(
    shapes.concatenated,
    effects.hidden_dependence,
    sorting.sorting_order,
    *matrices.OVER_MATRICES,
    *(reductions.total, reductions.average, reductions.largest, reductions.smallest),
    *(reductions.running_total, reductions._length),
    *(reductions._softmax, reductions._log_softmax, reductions._logsumexp),
)
shapes.reshaped.batch_rule = _reshape
shapes.transposed.batch_rule = lambda size, _, x, axes: x.transpose((0, *_next_axis(axes)))
shapes.broadcast.batch_rule = lambda size, _, x, shape: shapes.broadcast(
    aligned(x, len(shape)), shape=(size, *shape)
)
reductions.first_largest.batch_rule = partial(_position, reductions.first_largest)
reductions.first_smallest.batch_rule = partial(_position, reductions.first_smallest)
effects.check.batch_rule = _check
products.matmul.batch_rule = _matmul
products.linear.batch_rule = _linear
indexing.take.batch_rule = _take
indexing.scatter.batch_rule = _scatter
