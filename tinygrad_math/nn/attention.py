"""Attention as a function, and its masks.

Every mask becomes a *bias*: a float tensor that is added to the scores, with −∞ at a hidden key.
"""

from __future__ import annotations

import math

import numpy as np

from ..autodiff.internal import Shape, Tensor, TensorLike, as_float, as_tensor
from ..autodiff.ops.elementwise import piecewise
from ..autodiff.ops.reductions import softmax
from .arguments import flag, number
from .dense import dropout
from .norms import widened


def causal_bias(queries: int, keys: int, dtype: np.dtype[np.generic]) -> Tensor:
    """Query i sees the keys 0 to i."""
    return Tensor(np.triu(np.full((queries, keys), -np.inf, dtype), 1))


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
    query: Tensor, key: Tensor, biases: list[Tensor], causal: bool, scale: float | None = None
) -> Tensor:
    """softmax(q kᵀ · scale + the biases), with zeros for a query that sees no key."""
    scale = 1 / math.sqrt(query.shape[-1] or 1) if scale is None else number("scale", scale)
    dtype = np.result_type(query.dtype, key.dtype)
    scores = (widened(query) * scale) @ widened(key).swapaxes(-1, -2)
    future = [causal_bias(query.shape[-2], key.shape[-2], scores.dtype)] if causal else []
    if not biases:
        return softmax(sum(future, scores)).astype(dtype, copy=False)
    bias = sum(biases[1:] + future, widened(biases[0]))
    # The softmax of a row of −∞ is NaN, so such a row is unmasked and then multiplied by 0. A
    # choice in place of the product would also hide a NaN in the data.
    sees = (bias != -np.inf).any(axis=-1, keepdims=True)
    return (softmax(scores + piecewise(sees, bias, 0)) * sees).astype(dtype, copy=False)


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
    weights = attention_weights(q, k, biases, flag("is_causal", is_causal), scale)
    return dropout(weights, dropout_p) @ v


def _broadcast(*shapes: Shape) -> Shape | None:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        return None
