"""Measures of a prediction that are reported and not minimised."""

from __future__ import annotations

import math

from ..autodiff import Tensor, isnan, where
from ..autodiff.internal import Array, TensorLike, as_tensor, require
from .class_axis import from_the_end, without
from .class_targets import check_ignore_index, class_targets
from .losses import check_order, paired


def mean_bias_error(prediction: TensorLike, target: TensorLike) -> Tensor:
    """mean(prediction − target): positive where the predictions run high."""
    p, y = paired("mean_bias_error", prediction, target)
    return (p - y).mean()


def accuracy(
    prediction: TensorLike,
    target: TensorLike,
    *,
    threshold: float | None = None,
    ignore_index: int = -100,
    axis: int | None = None,
) -> Tensor:
    """The share of samples put in their target's class; NaN if a score is.

    Of a row of scores along `axis`, by default the last, the largest wins. Integers in the target's
    shape are labels themselves. A single score means "yes" from `threshold` up. That is 0 for
    targets of ±1 and 0.5 for scores within [0, 1]; for other scores it must be given, unless 0 and
    0.5 agree. Samples whose target is `ignore_index` are left out.

    With `threshold` and a target of the scores' shape, each column is a yes or no of its own.
    Inside `fit`, the loss settles how a single score is read.
    """
    check_order("accuracy", prediction, target)
    check_ignore_index("accuracy", ignore_index)
    scores, y = as_tensor(prediction).detach(), as_tensor(target).detach()
    along = -1 if axis is None else from_the_end("accuracy", axis, scores.shape)
    width = scores.shape[along] if scores.ndim else 0
    if width == 1 and without(scores.shape, along) == y.shape:
        scores = scores.reshape(y.shape)
    if scores.ndim > y.ndim or (scores.ndim > 1 and width > 1 and threshold is None):
        t = class_targets("accuracy", scores, y, None, ignore_index, axis)
        labels = t.y if t.are_labels else t.y.argmax(axis=along)
        right = t.scores.argmax(axis=along) == labels
        return _share(right, labels >= 0, isnan(t.scores).any(axis=along))
    are_labels = scores.dtype.kind in "iu" and threshold is None
    scores, y = paired("accuracy", scores, y)
    counted = y != ignore_index
    if are_labels:
        return _share(scores == y, counted, isnan(scores))
    scores, y = where(counted, scores, 1), where(counted, y, 1)
    require((y == 0) | (abs(y) == 1), _not_binary, y)
    right = (scores >= (_cut(scores, y) if threshold is None else threshold)) == (y > 0)
    return _share(right, counted, isnan(scores))


def _share(right: Tensor, counted: Tensor, unknown: Tensor) -> Tensor:
    """Of the samples that are counted, the share that are right."""
    size = counted.sum()
    return (right & counted).sum() / where((unknown & counted).any() | (size == 0), math.nan, size)


def _cut(scores: Tensor, y: Tensor) -> Tensor:
    signed = (y < 0).any()
    unbounded = ((scores < 0) | (scores > 1)).any()
    require(signed | ~unbounded | ~((scores >= 0) & (scores < 0.5)).any(), _ambiguous)
    return where(signed, 0.0, 0.5)


def _not_binary(y: Array) -> str:
    return (
        "accuracy: a single score decides between the targets 0 and 1, or −1 and 1, but a target "
        f"is {y[(y != 0) & (abs(y) != 1)].flat[0]:g}. Pass a score for each class, or predicted "
        "labels as integers."
    )


def _ambiguous() -> str:
    return (
        "accuracy: the scores are not probabilities, and the answer depends on where they are cut. "
        "Pass threshold=0 for logits, or threshold=0.5 for a direct fit to 0 and 1."
    )
