"""The cross-entropy of logits and labels as one op, which keeps nothing of the logits' size.

Its formulas take arrays and tensors alike. In them, the labels, g and the weights have the axes of
the logits, with length 1 where they do not vary.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..autodiff import Op, Tensor
from ..autodiff.internal import MODE, Shape, array_of, batch_as_loss, composite, compute, masked
from ..autodiff.ops.reductions import largest, log_softmax, total
from .losses import reduced

_BLOCK = 2**16
"""How much of a large array is worked on at a time, which bounds the intermediate results."""


def with_axis(x: Any, axis: int) -> Any:
    """One value for each sample, with an axis of length 1 in the place of the classes."""
    shape, place = x.shape, x.ndim + 1 + axis
    return x.reshape((*shape[:place], 1, *shape[place:]))


def is_chosen(labels: Any, classes: int, axis: int) -> Any:
    """Labels that are `with_axis`, as one-hot rows of booleans."""
    numbers = np.arange(classes)
    return labels == (numbers if axis == -1 else numbers.reshape(-1, *[1] * (-1 - axis)))


def smoothed(y: Any, smoothing: float, axis: int) -> Any:
    return (1 - smoothing) * y + smoothing / y.shape[axis] if smoothing else y


def _across(op: Op, z: Any, axis: int) -> Any:
    """A reduction over the classes."""
    return compute(op, z, axis=(z.ndim + axis,), keepdims=True)


def _expected(x: Any, labels: Any, smoothing: float, axis: int) -> Any:
    """Σ y x, for the smoothed one-hot y."""
    picked = _across(total, masked(x, is_chosen(labels, x.shape[axis], axis)), axis)
    if smoothing:
        return (1 - smoothing) * picked + smoothing / x.shape[axis] * _across(total, x, axis)
    return picked


def _losses(z: Any, labels: Any, w: Any, smoothing: float, axis: int) -> Any:
    """−Σ w y ln softmax(z)."""
    z = z - _across(largest, z, axis)
    log_sum = np.log(_across(total, np.exp(z), axis))
    if w is None:
        return log_sum - _expected(z, labels, smoothing, axis)
    return _expected(w * masked(log_sum - z, w != 0), labels, smoothing, axis)


def _slopes(z: Any, labels: Any, g: Any, w: Any, smoothing: float, padded: bool, axis: int) -> Any:
    """(softmax(z) Σ w y − w y) g."""
    powers = np.exp(z - _across(largest, z, axis))
    p = powers * (1 / _across(total, powers, axis))  # quicker than a division for each
    y = is_chosen(labels, z.shape[axis], axis)
    if smoothing:
        y = smoothed(y.astype(z.dtype), smoothing, axis)
    if w is not None:
        y = w * y
        p = p * _across(total, y, axis)
    return masked((p - y) * g, labels >= 0) if padded else (p - y) * g


def _blocks(shape: Shape, axis: int) -> Iterator[tuple[slice, ...]]:
    """Keys that cut logits into blocks of whole samples."""
    room = max(_BLOCK // shape[axis], 1 if axis == -1 else 16)  # so as to use whole cache lines
    cuts = [[slice(None)]] * len(shape)
    for i in reversed(range(-len(shape), 0)):
        if i != axis:
            step = max(room, 1)
            cuts[i] = [slice(start, start + step) for start in range(0, shape[i], step)]
            room //= shape[i]
    return itertools.product(*cuts)


def _in_blocks(
    formula: Callable[..., Any], shape: Shape, inputs: tuple[Any, ...], *settings: Any
) -> Any:
    """The formula's result, of that shape. The first input is z, and the last setting the axis."""
    z = inputs[0]
    if z.size <= 16 * _BLOCK or isinstance(z, Tensor):
        return formula(*inputs, *settings)

    def part(x: Any, key: tuple[slice, ...]) -> Any:
        cuts = [cut if n > 1 else slice(None) for cut, n in zip(key, np.shape(x), strict=False)]
        return x[tuple(cuts)] if cuts else x

    out = np.empty(shape, z.dtype)
    for key in _blocks(z.shape, settings[-1]):
        out[key] = formula(*[part(x, key) for x in inputs], *settings)
    return out


def _forward(
    z: Any,
    labels: Any,
    w: Any = None,
    *,
    reduction: str,
    smoothing: float = 0,
    padded: bool = False,
    axis: int = -1,
) -> Any:
    column = with_axis(labels, axis)
    if not padded:
        losses = _in_blocks(_losses, column.shape, (z, column, w), smoothing, axis)
    else:
        with np.errstate(all="ignore"):  # the logits of an ignored sample may be anything
            losses = _in_blocks(_losses, column.shape, (z, column, w), smoothing, axis)
        losses = masked(losses, column >= 0)
    return reduced(losses.reshape(labels.shape), reduction)


@np.errstate(all="ignore")
def _slopes_in_blocks(
    z: Any, labels: Any, g: Any, w: Any = None, *, smoothing: float, padded: bool, axis: int
) -> Any:
    return _in_blocks(_slopes, z.shape, (z, labels, g, w), smoothing, padded, axis)


_slopes_for_a_tape = composite("cross_entropy_slopes", _slopes_in_blocks, None)
"""A tape keeps every result that it sees, so it sees just one where no graph is being built."""


def _rule(
    g: Any,
    out: Any,
    z: Any,
    labels: Any,
    w: Any = None,
    *,
    wanted: list[bool],
    reduction: str,
    smoothing: float = 0,
    padded: bool = False,
    axis: int = -1,
) -> list[Any]:
    g = with_axis(g, axis) if g.ndim else g / labels.size if reduction == "mean" else g
    labels = with_axis(labels, axis)
    slopes: list[Any] = [None, None, None]
    if wanted[0] and isinstance(z, Tensor) and not MODE.get().grad:
        inputs = (z, labels, g) if w is None else (z, labels, g, w)
        slopes[0] = _slopes_for_a_tape(*inputs, smoothing=smoothing, padded=padded, axis=axis)
    elif wanted[0]:
        slopes[0] = _in_blocks(_slopes, z.shape, (z, labels, g, w), smoothing, padded, axis)
    if w is not None and wanted[2]:
        y = smoothed(is_chosen(labels, z.shape[axis], axis).astype(z.dtype), smoothing, axis)
        logs = log_softmax(z, axis)
        logs = logs if isinstance(z, Tensor) else array_of(logs)
        slopes[2] = masked(-y * logs * g, (y != 0) & (labels >= 0))
    return slopes


def _usage(used: Any, z: Tensor, labels: Tensor, *w: Tensor, axis: int = -1, **_: Any) -> list[Any]:
    return [with_axis(used, axis), used, *[used.any()] * len(w)]


labelled_cross_entropy = composite("cross_entropy", _forward, _rule, usage=_usage)
"""Of (z, labels) or (z, labels, w). If it is `padded`, a negative label's loss is 0."""
labelled_cross_entropy.is_selective = True
batch_as_loss(labelled_cross_entropy)
