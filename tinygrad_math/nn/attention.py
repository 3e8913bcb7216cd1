"""Attention as a function, and its masks.

Every mask becomes a *bias*: a float tensor that is added to the scores, with −∞ at a hidden key.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from functools import partial
from typing import Any

import numpy as np

from ..autodiff import concatenate, moveaxis, scan
from ..autodiff.internal import Array, Shape, Tensor, TensorLike, as_float, as_tensor, setting
from ..autodiff.ops.elementwise import piecewise
from ..autodiff.ops.reductions import softmax
from .arguments import flag, number
from .dense import dropout
from .norms import widened

MOST_SCORES = 2**24
"""With more, the queries go in blocks. That is slower, but keeps no score for the backward pass."""

_BLOCK = 32

_SHORT = 256
"""With fewer queries or keys, the scores take little more memory than the inputs."""

_BANDS = 4
"""Causal blocks are in so many loops, each of which leaves out the keys after its last query."""

_IS_WHOLE = ContextVar("attention is whole", default=False)


def whole_attention() -> AbstractContextManager[None]:
    """Run code in which each attention is one softmax, however long, as its readers expect."""
    return setting(_IS_WHOLE, True)


def causal_bias(queries: int, keys: int, dtype: np.dtype[np.generic]) -> Tensor:
    """Query i sees the keys 0 to i."""
    return _hiding_later(np.arange(queries)[:, None], keys, dtype)


def _hiding_later(last_seen: Any, keys: int, dtype: np.dtype[np.generic]) -> Tensor:
    return as_bias("is_causal", last_seen < np.arange(keys), dtype, true_hides=True)


def as_bias(name: str, mask: TensorLike, dtype: np.dtype[np.generic], true_hides: bool) -> Tensor:
    m = as_tensor(mask)
    if m.dtype.kind == "f":
        return m.astype(dtype, copy=False)
    if m.dtype != bool:
        raise TypeError(
            f"{name} has integers, and a 1 hides a key in some libraries and shows it in others. "
            f"Give booleans that are True where a key is {'hidden' if true_hides else 'seen'}, "
            "such as mask == 0 or mask == 1, or floats to add to the scores."
        )
    return piecewise(m if true_hides else ~m, np.array(-np.inf, dtype), np.zeros((), dtype))


def attention_weights(
    query: Tensor, key: Tensor, biases: list[Tensor], last_seen: Any, scale: float | None = None
) -> Tensor:
    """softmax(q kᵀ · scale + the biases), with zeros for a query that sees no key.

    `last_seen` is None, or a column with the position of the last key that each query may see.
    """
    scale = 1 / math.sqrt(query.shape[-1] or 1) if scale is None else number("scale", scale)
    dtype = np.result_type(query.dtype, key.dtype)
    scores = (widened(query) * scale) @ widened(key).swapaxes(-1, -2)
    future = [] if last_seen is None else [_hiding_later(last_seen, key.shape[-2], scores.dtype)]
    if not biases:
        return softmax(sum(future, scores)).astype(dtype, copy=False)
    bias = sum(biases[1:] + future, widened(biases[0]))
    # The softmax of a row of −∞ is NaN, so such a row is unmasked and then multiplied by 0. A
    # choice in place of the product would also hide a NaN in the data.
    sees = (bias != -np.inf).any(axis=-1, keepdims=True)
    return (softmax(scores + piecewise(sees, bias, 0)) * sees).astype(dtype, copy=False)


def attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    biases: list[Tensor],
    causal: bool,
    p: float,
    scale: float | None = None,
) -> Tensor:
    """The values, mixed by the weights after dropout of p, in memory that is linear in length."""

    def mixed(k: Tensor, v: Tensor, q: Tensor, last_seen: Any, *biases: Tensor) -> Tensor:
        return dropout(attention_weights(q, k, [*biases], last_seen, scale), p) @ v

    last_seen = positions(q) if causal else None
    if not _is_long(q.shape, k.shape) or _IS_WHOLE.get():
        return mixed(k, v, q, last_seen, *biases)
    blocks, bands = q.shape[-2] // _BLOCK, _BANDS if causal else 1
    ends = {blocks * i // bands * _BLOCK for i in range(bands + 1)} | {q.shape[-2]}
    parts = []
    for start, stop in itertools.pairwise(sorted(ends)):
        keys = slice(stop if causal else None)
        of_rows = partial(mixed, k[..., keys, :], v[..., keys, :])
        rows = [q, last_seen, *(x[..., keys] for x in biases)]
        parts.append(_in_blocks(of_rows, rows, start, stop))
    return concatenate(parts, -2)


def _is_long(q: Shape, k: Shape) -> bool:
    if min(q[-2], k[-2]) < _SHORT:
        return False
    return math.prod(np.broadcast_shapes(q[:-2], k[:-2])) * q[-2] * k[-2] > MOST_SCORES


def positions(query: Tensor) -> Array:
    """A column with each query's place, which under a causal mask is the last key that it sees."""
    return np.arange(query.shape[-2])[:, None]


def _in_blocks(f: Callable[..., Tensor], inputs: list[Any], start: int, stop: int) -> Tensor:
    """f of the inputs' rows from start to stop, by a scan, whose gradient runs each block again."""
    size = min(_BLOCK, stop - start)

    def in_blocks(x: Any) -> Tensor | None:
        is_shared_by_all_rows = x is None or x.ndim < 2 or x.shape[-2] == 1
        if is_shared_by_all_rows:
            return None
        shape = (*x.shape[:-2], (stop - start) // size, size, x.shape[-1])
        return moveaxis(x[..., start:stop, :].reshape(shape), -3, 0)

    def step(_: None, blocks: list[Any]) -> tuple[None, Tensor]:
        pairs = zip(inputs, blocks, strict=True)
        return None, f(*(whole if block is None else block for whole, block in pairs))

    y = moveaxis(scan(step, None, list(map(in_blocks, inputs)))[1], 0, -3)
    return y.reshape((*y.shape[:-3], stop - start, y.shape[-1]))


def scaled_dot_product_attention(
    query: TensorLike,
    key: TensorLike,
    value: TensorLike,
    attn_mask: TensorLike | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """softmax(q kᵀ · scale + mask) v, for the shapes (..., L, E), (..., S, E) and (..., S, V).

    A boolean mask is True where a query sees a key. `scale` is by default 1 / √E. With
    `enable_gqa`, each head of key and value, along axis −3, serves a group of the query's heads.

    An integer mask is refused. With `is_causal` and a mask, both apply. A query that sees no key
    gets weights of 0, with finite derivatives of every order.

    Past 2²⁴ scores, with 256 or more queries and keys, it works on 32 queries at a time, so that
    memory is linear in the length. That takes up to a third longer in C, and twice as long eagerly.
    """
    q, k, v = as_float(query), as_float(key), as_float(value)
    given = f"{q.shape}, {k.shape} and {v.shape}"
    if flag("enable_gqa", enable_gqa):
        if min(q.ndim, k.ndim, v.ndim) < 3 or any(q.shape[-3] % x.shape[-3] for x in (k, v)):
            raise ValueError(
                "scaled_dot_product_attention: with enable_gqa, the numbers of heads of key and "
                f"value, along axis -3, must divide the query's, but the shapes are {given}."
            )
        k, v = (x.repeat(q.shape[-3] // x.shape[-3], axis=-3) for x in (k, v))
    batch = _broadcast(q.shape[:-2], k.shape[:-2], v.shape[:-2])
    if (
        batch is None
        or min(q.ndim, k.ndim, v.ndim) < 2
        or k.shape[-2:] != (v.shape[-2], q.shape[-1])
    ):
        raise ValueError(
            "scaled_dot_product_attention takes the shapes (..., L, E), (..., S, E) and "
            f"(..., S, V), whose first axes broadcast, not {given}. Put the heads before the "
            "positions, and pass enable_gqa=True if key and value have fewer heads."
        )
    biases = []
    if attn_mask is not None:
        name, shape = "scaled_dot_product_attention: attn_mask", (*batch, q.shape[-2], k.shape[-2])
        bias = as_bias(name, attn_mask, np.result_type(q.dtype, k.dtype), true_hides=False)
        if not bias.ndim or _broadcast(bias.shape, shape) != shape:
            raise ValueError(
                f"{name} must broadcast to the scores' shape {shape}, not be {bias.shape}. With "
                "heads, give a mask of shape (batch, S) as mask[:, None, None]."
            )
        biases.append(bias)
    return attend(q, k, v, biases, flag("is_causal", is_causal), dropout_p, scale)


def _broadcast(*shapes: Shape) -> Shape | None:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        return None
