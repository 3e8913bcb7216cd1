"""−Σ w y ln a over the classes, which lie along the last axis unless `axis` names another.

The target y is a label for each sample, or a row of probabilities such as a one-hot one. A class
with w y = 0 adds exactly 0, even where ln a = −∞. "mean" divides by the weights of the labels that
are not ignored, or for rows of probabilities by the number of samples.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ..autodiff import Tensor, clip, log, maximum
from ..autodiff.internal import TensorLike, as_tensor
from ..autodiff.ops.elementwise import piecewise
from ..autodiff.ops.reductions import log_softmax
from .arguments import number
from .class_targets import Targets, class_targets
from .labelled import is_chosen, labelled_cross_entropy, smoothed, with_axis
from .losses import check_reduction, divided, reduced, require_probabilities, times
from .norms import widened


def _mean(total: Tensor, t: Targets) -> Tensor:
    """The sum of the labels' losses over that of their weights. With none left, it is NaN."""
    counted = t.y >= 0
    if t.weight is None:
        size = counted.astype(total.dtype).sum()
    else:
        places = clip(t.y, 0, t.weight.size - 1).astype(np.int64, copy=False)
        size = piecewise(counted, widened(t.weight).ravel()[places], 0).sum()
    with np.errstate(invalid="ignore"):
        return as_tensor(divided(total, size, t.scores))


def _is_uneven(t: Targets, reduction: str) -> bool:
    """Whether the reduction is a mean in which the samples may not count alike."""
    return reduction == "mean" and (t.padded or (t.weight is not None and t.are_labels))


def _expected(logs: Tensor, t: Targets, reduction: str, smoothing: float = 0) -> Tensor:
    """−Σ w y · logs."""
    if t.are_labels:
        terms = piecewise(is_chosen(with_axis(t.y, t.axis), logs.shape[t.axis], t.axis), logs, 0)
        terms = terms if t.weight is None else times(t.weight, terms)
    else:
        y = smoothed(t.y, smoothing, t.axis)
        terms = times(y if t.weight is None else t.weight * y, logs)
    losses = 0 - terms.sum(axis=t.axis)
    if _is_uneven(t, reduction):
        return _mean(widened(losses).sum(), t)
    return as_tensor(reduced(losses, reduction))


def cross_entropy(
    prediction: TensorLike,
    target: TensorLike,
    weight: TensorLike | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
    axis: int | None = None,
) -> Tensor:
    """−Σ w y ln softmax(z), on logits z. The target is labels or rows of probabilities.

    `weight` has a w for each class, and samples with the label `ignore_index` count for nothing.
    `label_smoothing` is the share of y that is spread evenly over all classes. Those lie along
    `axis`, by default the last.

    A logit may be masked with −∞, and an ignored sample may have any scores. If all are ignored,
    the mean is NaN and the gradient 0. As in PyTorch, a weighted mean divides by the sum of the
    weights for labels, and by the number of losses for probabilities.
    """
    check_reduction(reduction)
    t = class_targets("cross_entropy", prediction, target, weight, ignore_index, axis)
    options: dict[str, Any] = {}
    if label_smoothing:
        share = label_smoothing.item() if isinstance(label_smoothing, Tensor) else label_smoothing
        options["smoothing"] = number("label_smoothing", share, 0, 1)
    if not t.are_labels:
        return _expected(log_softmax(t.scores, t.axis), t, reduction, **options)
    if t.padded:
        options["padded"] = True
    if t.axis != -1:
        options["axis"] = t.axis
    inputs = [widened(x) for x in (t.scores, t.y, t.weight) if x is not None]
    if _is_uneven(t, reduction):
        return _mean(labelled_cross_entropy(*inputs, reduction="sum", **options), t)
    loss = labelled_cross_entropy(*inputs, reduction=reduction, **options)
    return loss if inputs[0] is t.scores else loss.astype(t.scores.dtype)


def nll_loss(
    prediction: TensorLike,
    target: TensorLike,
    weight: TensorLike | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    axis: int | None = None,
) -> Tensor:
    """−Σ w y ln a, on log-probabilities ln a. The other arguments are those of `cross_entropy`."""
    check_reduction(reduction)
    t = class_targets("nll_loss", prediction, target, weight, ignore_index, axis)
    return _expected(t.scores, t, reduction)


def log_probability_loss(
    prediction: TensorLike,
    target: TensorLike,
    weight: TensorLike | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    axis: int | None = None,
) -> Tensor:
    """−Σ w y ln a, on probabilities a. One that has underflowed counts as the least normal one.

    0 · ln 0 is 0. The other arguments are those of `cross_entropy`.
    """
    name = "log_probability_loss"
    check_reduction(reduction)
    t = class_targets(name, prediction, target, weight, ignore_index, axis)
    a = piecewise(with_axis(t.y, t.axis) >= 0, t.scores, 1) if t.padded else t.scores
    require_probabilities(a, name, "prediction", "For logits, use cross_entropy.")
    return _expected(log(maximum(a, np.finfo(a.dtype).tiny)), t, reduction)
