"""Random draws, which follow `tm.manual_seed` and are made afresh on each compiled call.

Each is a formula in float64 draws from [0, 1). `size` is the shape of the result, which is by
default that of the parameters.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from .autodiff import internal, ops
from .autodiff.internal import Shape, Tensor, TensorLike, as_float, as_tensor, require
from .autodiff.ops.shapes import operands

__all__ = ["bernoulli", "categorical", "integers", "normal", "permutation", "uniform"]

Size: TypeAlias = int | Sequence[int] | None

_WIDEST = 2**48  # a remainder of 63 random bits is even over this many integers, to 1 in 2¹⁵


def _unit(shape: Shape) -> Tensor:
    return internal.uniform(shape, np.float64)


def _shape(name: str, size: Size, *shapes: Shape) -> Shape:
    wanted = None if size is None else np.broadcast_shapes(size)
    try:
        shape = np.broadcast_shapes(*shapes, wanted or ())
        if wanted in (None, shape):
            return shape
    except ValueError:
        pass
    raise ValueError(
        f"{name}: parameters of shape {' and '.join(map(str, shapes))} do not broadcast to one "
        f"shape with size={size}. size is the whole shape of the result, so it ends in theirs."
    )


def _refusal(*values: Any, rule: str) -> str:
    return f"{rule}, not {' and '.join(np.array2string(x, threshold=8) for x in values)}."


def normal(loc: TensorLike = 0.0, scale: TensorLike = 1.0, size: Size = None) -> Tensor:
    """Gaussian draws loc + scale · z, differentiable in both, and in their dtype."""
    loc, scale = map(as_float, operands(loc, scale))
    shape = _shape("normal", size, loc.shape, scale.shape)
    require(~(scale < 0), _refusal, scale, rule="normal: scale must be 0 or more")
    radius = ops.sqrt(-2 * ops.log(1 - _unit(shape)))  # Box and Muller's method
    z = radius * ops.cos(2 * math.pi * _unit(shape))
    return as_tensor(loc + scale * z.astype(np.result_type(loc.dtype, scale.dtype), copy=False))


def uniform(low: TensorLike = 0.0, high: TensorLike = 1.0, size: Size = None) -> Tensor:
    """Even draws from [low, high), differentiable in both, and in their dtype."""
    low, high = map(as_float, operands(low, high))
    shape, width = _shape("uniform", size, low.shape, high.shape), high - low
    rule = "uniform: low and high must be finite, with low ≤ high"
    require((width >= 0) & (width < np.inf), _refusal, low, high, rule=rule)
    u = _unit(shape)
    if width.dtype != u.dtype:  # rounding must not make it 1
        u = ops.minimum(u.astype(width.dtype), 1 - np.finfo(width.dtype).epsneg)
    return as_tensor(low + width * u)


def integers(
    low: TensorLike, high: TensorLike | None = None, size: Size = None, *, endpoint: bool = False
) -> Tensor:
    """Even int64 draws from [low, high), or from [0, low). `endpoint` includes the upper bound.

    The range holds at most 2⁴⁸ numbers.
    """
    low, high = map(as_tensor, (0, low) if high is None else (low, high))
    if "f" in (low.dtype.kind, high.dtype.kind):
        raise TypeError("integers takes integer bounds. Convert them, or use uniform.")
    shape = _shape("integers", size, low.shape, high.shape)
    start: Tensor = low.astype(np.int64)
    count = high.astype(np.int64) - start + int(endpoint)
    rule = "integers: low and high must span from 1 to 2**48 integers"
    require((low <= high) & (count > 0) & (count <= _WIDEST), _refusal, low, high, rule=rule)
    upper, lower = ((_unit(shape) * 2.0**bits).astype(np.int64) for bits in (31, 32))
    return start + ops.fmod(upper * 2**32 + lower, count)


def bernoulli(p: TensorLike = 0.5, size: Size = None) -> Tensor:
    """Booleans, each true with probability p."""
    [chance] = operands(p)
    require(
        (chance >= 0) & (chance <= 1), _refusal, chance, rule="bernoulli: p must be from 0 to 1"
    )
    return _unit(_shape("bernoulli", size, chance.shape)) < chance


def categorical(logits: TensorLike, axis: int = -1, size: Size = None) -> Tensor:
    """Indices along the axis, drawn with probabilities softmax(logits). −inf is never drawn."""
    logits = ops.moveaxis(logits, axis, -1).detach().astype(np.float64)
    shape, top = _shape("categorical", size, logits.shape[:-1]), logits.max(-1, keepdims=True)
    rule = "categorical: the largest logit of each row must be finite"
    require(ops.isfinite(top), _refusal, top, rule=rule)
    u = ops.maximum(_unit((*shape, logits.shape[-1])), 2.0**-54)
    return ops.argmax(logits - top - ops.log(-ops.log(u)), -1)  # with Gumbel noise


def permutation(x: TensorLike, axis: int = 0) -> Tensor:
    """x shuffled along an axis, or for an integer the numbers 0 to x − 1 in a random order."""
    if np.shape(x) == ():
        if operator.index(x) < 0:
            raise ValueError(f"permutation takes a tensor or a count of 0 or more, not {x}.")
        x = np.arange(operator.index(x))
    x, axis = ops.sorting.with_axis(x, axis)
    return ops.take(x, ops.argsort(_unit((x.shape[axis],))), axis)
