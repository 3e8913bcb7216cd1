"""−Σ y ln a over the classes, which lie along the last axis.

The target y is a label for each sample, or a row of probabilities such as a one-hot one. "mean" is
over samples. A class with y = 0 adds exactly 0, even where ln a = −∞.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..autodiff import Op, Tensor, log, maximum
from ..autodiff.internal import (
    MODE,
    Array,
    TensorLike,
    array_of,
    as_float,
    as_tensor,
    batch_as_loss,
    check,
    composite,
    compute,
    masked,
    require,
)
from ..autodiff.ops.elementwise import piecewise
from ..autodiff.ops.reductions import largest, log_softmax, total
from .arguments import number
from .losses import check_order, check_reduction, reduced, require_probabilities


def _bad_label(labels: Array, name: str, classes: int) -> str:
    bad = labels[~np.isin(labels, np.arange(classes))].flat[0]
    return (
        f"{name}: the label {bad} is not a whole number in the range 0 to {classes - 1}. Number "
        "the classes from 0, and give the model an output for each."
    )


def _bad_row(sums: Array, name: str) -> str:
    remedy = "pass threshold=" if name == "accuracy" else "use binary_cross_entropy_with_logits"
    return (
        f"{name}: a target of the prediction's shape is read as rows of probabilities, but a row "
        f"sums to {sums.flat[np.argmax(abs(sums - 1))]:g}. For labels, pass one number per sample; "
        f"for yes-or-no outputs, {remedy}."
    )


def _is_chosen(labels: Any, classes: int) -> Any:
    return labels.reshape((*labels.shape, 1)) == np.arange(classes)


def class_targets(
    name: str, prediction: TensorLike, target: TensorLike, reduction: str = "mean"
) -> tuple[Tensor, Tensor]:
    """The prediction, and valid labels or else valid rows of probabilities in its shape."""
    check_reduction(reduction)
    check_order(name, prediction, target)
    scores, y = as_float(prediction), as_tensor(target)
    shape = scores.shape
    if shape and y.shape == shape[:-1]:
        labels = y if MODE.get().tapes else array_of(y)  # an array is quicker, if no tape must see
        valid = _is_chosen(labels, shape[-1]).sum() == y.size
        compute(check, valid, labels, explain=_bad_label, name=name, classes=shape[-1])
        return scores, y.detach() if y.requires_grad else y
    if shape and y.shape == shape:
        y = y.astype(scores.dtype, copy=False)
        sums = y.sum(axis=-1)
        require(abs(sums - 1) <= 0.011, _bad_row, sums, name=name)  # three times 0.33 will do
        require_probabilities(y, name, "target", "For labels, pass one number per sample.")
        return scores, y
    raise ValueError(
        f"{name}: a prediction of shape {shape}, with the classes along its last axis, needs "
        f"labels of shape {shape[:-1]} or one-hot rows of shape {shape}, but the target has "
        f"shape {y.shape}. Flatten a column of labels with target.reshape(-1)."
    )


def _expected(logs: Tensor, y: Tensor, reduction: str) -> Tensor:
    """−Σ y · logs."""
    if y.shape == logs.shape:
        terms = y * piecewise((y == 0) & (logs == -math.inf), 0, logs)
    else:
        terms = piecewise(_is_chosen(y, logs.shape[-1]), logs, 0)
    return as_tensor(reduced(0 - terms.sum(axis=-1), reduction))


def _across(op: Op, z: Any) -> Any:
    """A reduction over the classes."""
    return compute(op, z, axis=(z.ndim - 1,), keepdims=True)


def _labelled(z: Any, labels: Any, reduction: str, smoothing: float = 0) -> Any:
    z, classes = z - _across(largest, z), z.shape[-1]
    picked = _across(total, masked(z, _is_chosen(labels, classes)))
    if smoothing:
        picked = (1 - smoothing) * picked + smoothing / classes * _across(total, z)
    losses = np.log(_across(total, np.exp(z))) - picked
    return reduced(losses.reshape(labels.shape), reduction)


def _labelled_rule(
    g: Any, out: Any, z: Any, labels: Any, reduction: str, smoothing: float = 0
) -> Any:
    powers, classes = np.exp(z - _across(largest, z)), z.shape[-1]
    y = _is_chosen(labels, classes).astype(z.dtype)
    g = g.reshape((*g.shape, 1)) if g.ndim else g / labels.size if reduction == "mean" else g
    return (powers / _across(total, powers) - _smoothed(y, smoothing)) * g


def _smoothed(y: Any, smoothing: float) -> Any:
    return (1 - smoothing) * y + smoothing / y.shape[-1] if smoothing else y


_cross_entropy = composite(
    "cross_entropy",
    _labelled,
    [_labelled_rule, None],
    usage=lambda used, z, labels, **_: [used.reshape((*used.shape, 1)), used],
)
batch_as_loss(_cross_entropy)


def cross_entropy(
    prediction: TensorLike,
    target: TensorLike,
    *,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """−Σ y ln softmax(z), on logits z. The target is labels or rows of probabilities.

    `label_smoothing` is the share of y that is spread evenly over all classes.
    """
    z, y = class_targets("cross_entropy", prediction, target, reduction)
    options = {}
    if label_smoothing:
        share = label_smoothing.item() if isinstance(label_smoothing, Tensor) else label_smoothing
        options["smoothing"] = number("label_smoothing", share, 0, 1)
    if y.ndim == z.ndim:
        return _expected(log_softmax(z), _smoothed(y, options.get("smoothing", 0)), reduction)
    return _cross_entropy(z, y, reduction=reduction, **options)


def nll_loss(prediction: TensorLike, target: TensorLike, *, reduction: str = "mean") -> Tensor:
    """−Σ y ln a, on log-probabilities ln a. The target is labels or rows of probabilities."""
    return _expected(*class_targets("nll_loss", prediction, target, reduction), reduction)


def log_probability_loss(
    prediction: TensorLike, target: TensorLike, *, reduction: str = "mean"
) -> Tensor:
    """−Σ y ln a, on probabilities a. One that has underflowed counts as the least normal float."""
    name = "log_probability_loss"
    a, y = class_targets(name, prediction, target, reduction)
    require_probabilities(a, name, "prediction", "For logits, use cross_entropy.")
    return _expected(log(maximum(a, np.finfo(a.dtype).tiny)), y, reduction)
