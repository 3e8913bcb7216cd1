"""Lowers ops that put pieces into parts of a result: joins, padding and a slice's gradient."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..autodiff.internal import Shape
from ..autodiff.ops import elementwise, indexing, shapes
from ..autodiff.ops.indexing import Key
from ..autodiff.program import Node
from . import gathers
from .expressions import C_TYPES
from .values import Value, View, inverse, memory_order

if TYPE_CHECKING:
    from .lower import Lowering


def assembled(
    lowering: Lowering,
    shape: Shape,
    dtype: Any,
    parts: Sequence[View],
    keys: Sequence[Key],
    order: Shape | None = None,
) -> View:
    """Zeros with each part at its key. By default its axes lie in memory as the largest part's."""
    parts, keys = (
        [x for x in parts if x.size],
        [k for k, x in zip(keys, parts, strict=True) if x.size],
    )
    covered, adds = np.zeros(shape, bool), False
    for key in keys:
        adds |= bool(covered[key].any())
        covered[key] = True
    if order is None:
        largest = sorted(parts, key=lambda x: -x.size)[:1]
        order = memory_order(len(shape), [x for x in largest if len(x.shape) == len(shape)])
    if adds or not covered.all():
        parts, keys = [lowering.constant(np.zeros((), dtype)), *parts], [(), *keys]
    args: dict[str, Any] = {"keys": tuple(keys), "axes": inverse(order), "adds": bool(adds)}
    op = indexing.scatter if adds else shapes.concatenated
    value = Value("pieces", tuple(shape[i] for i in order), dtype, op, tuple(parts), args)
    return lowering.share(value).transposed(args["axes"])


def concatenate(lowering: Lowering, node: Node, *parts: View, axis: int) -> View | None:
    if not {node.dtype, *(x.dtype for x in parts)} <= C_TYPES.keys():
        return None
    ends = np.cumsum([0, *(x.shape[axis] for x in parts)]).tolist()
    keys = [(slice(None),) * axis + (slice(*ends[i : i + 2]),) for i in range(len(parts))]
    return assembled(lowering, node.shape, node.dtype, parts, keys)


def scatter(lowering: Lowering, node: Node, *inputs: View, keys: Any, shape: Shape) -> View | None:
    arrays, parts, places = iter(inputs[len(keys) :]), [], []
    for part, key in zip(inputs, keys, strict=False):
        if part.dtype not in C_TYPES:
            return None
        indices = [next(arrays) for x in key if x == indexing.ARRAY]
        if not part.size:
            continue
        if indices:
            if not (piece := gathers.scatter(lowering, part, key, indices, shape)):
                return None
            part, key = piece
            if len(keys) == 1 and part.shape == shape and set(map(repr, key)) <= _WHOLE:
                return part
        else:  # as in the op, which adds to 0 and so never gives −0
            zero = lowering.constant(np.zeros((), part.dtype))
            part = lowering.map(elementwise.add, part.shape, part.dtype, part, zero)
        parts.append(part)
        places.append(key)
    return assembled(lowering, node.shape, node.dtype, parts, places)


_WHOLE = {repr(slice(None)), repr(...)}


def tiles_exactly(node: Node) -> bool:
    """Whether the windows of an `overlap_add` lie side by side, as those of most pooling do."""
    size, stride, dilation = (node.args[key] for key in ("size", "stride", "dilation"))
    return size == stride and set(dilation) == {1} and node.dtype in C_TYPES and node.size > 0


def overlap_add(lowering: Lowering, node: Node, x: View, shape: Shape, **_: Shape) -> View:
    rank = len(shape)
    lead = len(x.shape) - 2 * rank
    pairs = [(lead + rank + i, lead + i) for i in range(rank)]  # each window's taps follow it
    lengths = [x.shape[i] * x.shape[j] for i, j in pairs]
    x = x.transposed((*range(lead), *(i for pair in pairs for i in pair)))
    x = lowering.reshaped(x, (*x.shape[:lead], *lengths))
    key = (..., *map(slice, lengths))
    return x if x.shape == node.shape else assembled(lowering, node.shape, x.dtype, [x], [key])
