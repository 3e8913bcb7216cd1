"""Losses. Each takes (prediction, target) and a reduction of "mean", "sum" or "none"."""

from __future__ import annotations

import numpy as np

from ..autodiff.arrays import Array
from ..autodiff.effects import require
from ..autodiff.elementwise import square, where
from ..autodiff.reductions import log_softmax
from ..autodiff.tensor import Tensor, TensorLike, as_float, as_tensor


def _reduced(losses: Tensor, reduction: str) -> Tensor:
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"reduction must be 'mean', 'sum' or 'none', not {reduction!r}.")
    return losses.mean() if reduction == "mean" else losses.sum() if reduction == "sum" else losses


def _paired(name: str, prediction: TensorLike, target: TensorLike) -> tuple[Tensor, Tensor]:
    """Both as tensors of the prediction's dtype, if they have one shape."""
    prediction, target = as_float(prediction), as_tensor(target)
    if prediction.shape != target.shape:
        raise ValueError(
            f"{name}: the prediction has shape {prediction.shape} and the target {target.shape}, "
            "but they must be equal, since broadcasting would compare the wrong pairs. Reshape "
            f"the target with target.reshape{prediction.shape}."
        )
    return prediction, target.astype(prediction.dtype)


def mse_loss(prediction: TensorLike, target: TensorLike, *, reduction: str = "mean") -> Tensor:
    """(prediction − target)²."""
    prediction, target = _paired("mse_loss", prediction, target)
    return _reduced(square(prediction - target), reduction)


def _bad_label(labels: Array, name: str, classes: int) -> str:
    bad = labels[~np.isin(labels, np.arange(classes))].flat[0]
    return (
        f"{name}: the label {bad} is not a whole number in the range 0 to {classes - 1}. Number "
        "the classes from 0, and give the model an output for each."
    )


def cross_entropy(prediction: TensorLike, target: TensorLike, *, reduction: str = "mean") -> Tensor:
    """−ln softmax(prediction)[label], for logits with the classes along the last axis."""
    logits, labels = as_float(prediction), as_tensor(target)
    if labels.shape != logits.shape[:-1]:
        raise ValueError(
            f"cross_entropy: logits of shape {logits.shape} need labels of shape "
            f"{logits.shape[:-1]}, not {labels.shape}."
        )
    classes = logits.shape[-1]
    chosen = labels.reshape((*labels.shape, 1)) == np.arange(classes)
    require(chosen.sum() == labels.size, _bad_label, labels, name="cross_entropy", classes=classes)
    return _reduced(-where(chosen, log_softmax(logits), 0).sum(axis=-1), reduction)
