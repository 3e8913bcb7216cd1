"""Reading and checking what a loss over classes is given: labels or probabilities, and weights."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..autodiff import Tensor
from ..autodiff.internal import MODE, Array, TensorLike, array_of, as_float, as_tensor, require
from ..autodiff.ops.elementwise import piecewise
from .class_axis import SPELLINGS, class_axis
from .losses import as_weight, check_order, require_probabilities


class Targets(NamedTuple):
    """Valid labels, or else valid rows of probabilities in the shape of the scores."""

    scores: Tensor
    y: Tensor
    axis: int  # of the classes, counted from the end
    padded: bool = False  # whether any label may be negative, which marks it as ignored
    weight: Tensor | None = None  # for each class, with the axes of the scores

    @property
    def are_labels(self) -> bool:
        return self.y.ndim < self.scores.ndim


def class_targets(
    name: str,
    prediction: TensorLike,
    target: TensorLike,
    weight: TensorLike | None,
    ignore_index: int,
    axis: int | None,
) -> Targets:
    check_order(name, prediction, target)
    check_ignore_index(name, ignore_index)
    scores, y = as_float(prediction), as_tensor(target)
    axis = class_axis(name, scores.shape, y.shape, axis)
    weights = None if weight is None else _class_weights(name, weight, scores, axis)
    if y.ndim < scores.ndim:
        labels, padded = _labels(name, y, scores.shape[axis], int(ignore_index))
        return Targets(scores, labels, axis, padded, weights)
    if ignore_index >= 0:
        raise ValueError(
            f"{name}: ignore_index={ignore_index} names a label, but the target has the "
            "prediction's shape, and so holds probabilities. Pass one label per sample."
        )
    y = y.astype(scores.dtype, copy=False)
    sums = y.sum(axis=axis)
    require(abs(sums - 1) <= 0.011, _bad_row, sums, name=name)  # three times 0.33 will do
    require_probabilities(y, name, "target", "For labels, pass one number per sample.")
    return Targets(scores, y, axis, False, weights)


def check_ignore_index(name: str, label: Any) -> None:
    if isinstance(label, bool) or not isinstance(label, int | np.integer):
        raise TypeError(
            f"{name}: ignore_index is one label, a whole number, not {label!r:.60}. Leave it out "
            "to ignore only the label -100."
        )


def _is_class(labels: Any, classes: int) -> Any:
    within = (labels >= 0) & (labels < classes)
    return within & (np.floor(labels) == labels) if labels.dtype.kind == "f" else within


def _labels(name: str, y: Tensor, classes: int, ignored: int) -> tuple[Tensor, bool]:
    """The labels, with a negative number for each that is ignored, and whether there may be any."""
    y = y.detach() if y.requires_grad else y
    if not (MODE.get().tapes or 0 <= ignored < classes) and _is_class(array_of(y), classes).all():
        return y, False  # a tape cannot take this short cut, since a replay has other labels
    y = y.astype(np.int64) if y.dtype.kind in "bu" else y
    valid = _is_class(y, classes) | (y == ignored)
    require(valid, _bad_label, y, valid, name=name, classes=classes)
    return y if ignored < 0 else piecewise(y == ignored, -1, y), True


def _class_weights(name: str, weight: Any, scores: Tensor, axis: int) -> Tensor:
    classes, weights = scores.shape[axis], as_weight(name, "weight", weight)
    if weights.shape != (classes,):
        raise ValueError(
            f"{name}: weight has a number for each class, and so the shape {(classes,)}, not "
            f"{weights.shape}. To weigh samples, multiply the losses of reduction='none'."
        )
    check_class_order(name, weight)
    shape = [1] * scores.ndim
    shape[axis] = classes
    return weights.astype(scores.dtype, copy=False).reshape(shape)


def check_class_order(name: str, weight: Any) -> None:
    """Refuse a pandas series of the classes in another order, as `value_counts` makes."""
    if type(weight) is not Tensor and hasattr(weight, "iloc"):
        given, classes = list(weight.index), list(range(len(weight)))
        if given != classes and set(given) == set(classes):
            raise ValueError(
                f"{name}: weight is read by position, but its index has the classes in the order "
                f"{given!s:.200}. Pass weight.sort_index()."
            )


def _bad_label(labels: Array, valid: Array, name: str, classes: int) -> str:
    return (
        f"{name}: the label {labels[~valid].flat[0]} is not a whole number in the range 0 to "
        f"{classes - 1}. Number the classes from 0, and give the model an output for each. If it "
        "marks padding, pass it as ignore_index."
    )


def _bad_row(sums: Array, name: str) -> str:
    remedy = "pass threshold=" if name == "accuracy" else "use binary_cross_entropy_with_logits"
    return (
        f"{name}: a target of the prediction's shape is read as rows of probabilities, but a row "
        f"sums to {sums.flat[np.argmax(abs(sums - 1))]:g}. For labels, pass one number per sample; "
        f"for yes-or-no outputs, {remedy}.{f' {SPELLINGS}' if sums.ndim > 1 else ''}"
    )
