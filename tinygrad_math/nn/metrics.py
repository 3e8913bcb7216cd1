"""Measures of a prediction that are reported and not minimised."""

from __future__ import annotations

import math

from ..autodiff import Tensor, isnan, where
from ..autodiff.internal import Array, TensorLike, as_tensor, require
from .class_losses import class_targets
from .losses import check_order, paired


def mean_bias_error(prediction: TensorLike, target: TensorLike) -> Tensor:
    """mean(prediction − target): positive where the predictions run high."""
    p, y = paired("mean_bias_error", prediction, target)
    return (p - y).mean()


def accuracy(
    prediction: TensorLike, target: TensorLike, *, threshold: float | None = None
) -> Tensor:
    """The share of samples put in their target's class; NaN if a score is.

    Of a row of scores the largest wins. Integers in the target's shape are labels themselves. A
    single score means "yes" from `threshold` up. That is 0 for targets of ±1 and 0.5 for scores
    within [0, 1]; for other scores it must be given, unless 0 and 0.5 agree.
    """
    check_order("accuracy", prediction, target)
    scores, y = as_tensor(prediction).detach(), as_tensor(target).detach()
    if scores.shape == (*y.shape, 1):
        scores = scores.reshape(y.shape)
    if scores.ndim > y.ndim or (scores.ndim > 1 and scores.shape[-1] > 1 and threshold is None):
        scores, y = class_targets("accuracy", scores, y)
        right = scores.argmax(axis=-1) == (y.argmax(axis=-1) if y.shape == scores.shape else y)
    elif scores.dtype.kind in "iu" and threshold is None:
        scores, y = paired("accuracy", scores, y)
        right = scores == y
    else:
        scores, y = paired("accuracy", scores, y)
        require((y == 0) | (abs(y) == 1), _not_binary, y)
        right = (scores >= (_cut(scores, y) if threshold is None else threshold)) == (y > 0)
    return where(isnan(scores).any(), math.nan, right.mean())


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
