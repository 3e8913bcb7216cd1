"""Losses that compare each element of a prediction with the same element of a target.

The most used are one node of the graph each, whose formulas take arrays and tensors alike.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..autodiff import Tensor, norm
from ..autodiff.internal import (
    Array,
    TensorLike,
    as_float,
    as_tensor,
    batch_as_loss,
    composite,
    compute,
    require,
)
from ..autodiff.ops import elementwise as e
from .arguments import number
from .frames import check_columns, check_rows, columns_of


def check_reduction(reduction: str) -> None:
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"reduction must be 'mean', 'sum' or 'none', not {reduction!r}.")


def check_order(name: str, prediction: TensorLike, target: TensorLike) -> None:
    """Refuse two pandas objects whose rows or columns are the same ones in another order."""
    if type(prediction) is not Tensor:
        check_rows(f"{name}: the prediction x and the target y", prediction, target)
        check_columns(f"{name}'s target", columns_of(prediction), target)


def reduced(losses: Any, reduction: str) -> Any:
    """The mean or the sum of the losses, or all of them."""
    if reduction == "none":
        return losses
    return losses.sum() / losses.size if reduction == "mean" else losses.sum()


def _each(g: Any, prediction: Any, reduction: str) -> Any:
    """The gradient of one element's loss, given that of their reduction."""
    return g / prediction.size if reduction == "mean" else g


def _pairwise(used: Any, p: Tensor, y: Tensor, reduction: str) -> list[Any]:
    """With no reduction, each loss uses one element of the prediction and one of the target."""
    return [used, used]


def paired(
    name: str, prediction: TensorLike, target: TensorLike, reduction: str = "mean"
) -> tuple[Tensor, Tensor]:
    """Both as tensors of the prediction's dtype, if they have one shape."""
    check_reduction(reduction)
    check_order(name, prediction, target)
    ours, theirs = as_float(prediction), as_tensor(target)
    if ours.shape != theirs.shape:
        remedy = (
            f"Reshape the target with target.reshape({ours.shape})."
            if ours.size == theirs.size
            else "Give the model as many outputs as the target has columns."
        )
        raise ValueError(
            f"{name}: the prediction has shape {ours.shape} and the target {theirs.shape}, but "
            f"they must be equal, since broadcasting would compare the wrong pairs. {remedy}"
        )
    return ours, theirs.astype(ours.dtype, copy=False)


_mse = composite(
    "mse_loss",
    lambda p, y, reduction: reduced(np.square(p - y), reduction),
    [
        lambda g, out, p, y, reduction: (p - y) * (2 * _each(g, p, reduction)),
        lambda g, out, p, y, reduction: (y - p) * (2 * _each(g, p, reduction)),
    ],
    usage=_pairwise,
)
batch_as_loss(_mse)


def mse_loss(prediction: TensorLike, target: TensorLike, *, reduction: str = "mean") -> Tensor:
    """e², for the error e = prediction − target."""
    return _mse(*paired("mse_loss", prediction, target, reduction), reduction=reduction)


def squared_error(prediction: TensorLike, target: TensorLike, *, reduction: str = "mean") -> Tensor:
    """e² / 2. Summed, it is the quadratic cost ‖e‖² / 2."""
    return _mse(*paired("squared_error", prediction, target, reduction), reduction=reduction) / 2


def l1_loss(prediction: TensorLike, target: TensorLike, *, reduction: str = "mean") -> Tensor:
    """|e|."""
    p, y = paired("l1_loss", prediction, target, reduction)
    return as_tensor(reduced(abs(p - y), reduction))


def rmse_loss(prediction: TensorLike, target: TensorLike, *, reduction: str = "mean") -> Tensor:
    """√mean(e²), with gradient 0 at a perfect fit. The root is taken after any reduction."""
    p, y = paired("rmse_loss", prediction, target, reduction)
    if reduction == "none":
        return abs(p - y)
    return norm(p - y) / math.sqrt(p.size if reduction == "mean" else 1)


def huber_loss(
    prediction: TensorLike, target: TensorLike, *, delta: float = 1.0, reduction: str = "mean"
) -> Tensor:
    """e² / 2 where |e| ≤ δ, and δ(|e| − δ/2) beyond."""
    p, y = paired("huber_loss", prediction, target, reduction)
    if not isinstance(delta, Tensor):
        delta = number("delta", delta, 0)
    error = p - y
    inside = e.clip(error, -delta, delta)  # so that a huge error is never squared
    return as_tensor(reduced(inside * (error - inside / 2), reduction))


def _not_a_sign(target: Array) -> str:
    return (
        f"hinge_loss: a target must be −1 or 1, not {target[abs(target) != 1].flat[0]:g}. Turn "
        "labels of 0 and 1 into signs with 2 * target - 1."
    )


def hinge_loss(prediction: TensorLike, target: TensorLike, *, reduction: str = "mean") -> Tensor:
    """max(0, 1 − target · prediction), for targets of −1 and 1."""
    p, y = paired("hinge_loss", prediction, target, reduction)
    require(abs(y) == 1, _not_a_sign, y)
    return as_tensor(reduced(e.relu(1 - y * p), reduction))


def _not_a_probability(values: Array, name: str, what: str, remedy: str) -> str:
    bad = values[(values < 0) | (values > 1)].flat[0]
    return f"{name}: a {what} must be a probability, in [0, 1], not {bad:g}. {remedy}"


def require_probabilities(values: Tensor, name: str, what: str, remedy: str) -> None:
    """Refuse values outside [0, 1]. A NaN passes, and shows in the loss."""
    within = ~((values < 0) | (values > 1))
    require(within, _not_a_probability, values, name=name, what=what, remedy=remedy)


def _binary(
    name: str, prediction: TensorLike, target: TensorLike, reduction: str
) -> tuple[Tensor, Tensor]:
    p, y = paired(name, prediction, target, reduction)
    require_probabilities(y, name, "target", "Number the two classes 0 and 1.")
    return p, y


def binary_cross_entropy(
    prediction: TensorLike, target: TensorLike, *, reduction: str = "mean"
) -> Tensor:
    """−(y ln a + (1 − y) ln(1 − a)), on probabilities a. Each ln is held at −100 or above."""
    name = "binary_cross_entropy"
    a, y = _binary(name, prediction, target, reduction)
    require_probabilities(a, name, "prediction", f"For logits, use {name}_with_logits.")
    never, always = a < max(math.exp(-100), float(np.finfo(a.dtype).tiny)), a == 1
    log_yes = e.piecewise(never, -100, e.log(e.piecewise(never, 1, a)))
    log_no = e.piecewise(always, -100, e.log1p(-e.piecewise(always, 0, a)))
    return as_tensor(reduced((y - 1) * log_no - y * log_yes, reduction))


def _logistic(z: Any, y: Any, reduction: str) -> Any:
    wrong = np.where(z > 0, 1 - y, -y)  # 0 on the target's side, where z may be infinite
    return reduced(wrong * np.where(wrong == 0, 0, z) + np.log1p(np.exp(-abs(z))), reduction)


_logistic_loss = composite(
    "binary_cross_entropy_with_logits",
    _logistic,
    [
        lambda g, out, z, y, reduction: (compute(e.sigmoid, z) - y) * _each(g, z, reduction),
        lambda g, out, z, y, reduction: -z * _each(g, z, reduction),
    ],
    usage=_pairwise,
)
batch_as_loss(_logistic_loss)


def binary_cross_entropy_with_logits(
    prediction: TensorLike, target: TensorLike, *, reduction: str = "mean"
) -> Tensor:
    """−(y ln σ(z) + (1 − y) ln(1 − σ(z))), on logits z. Its slope is σ(z) − y."""
    z, y = _binary("binary_cross_entropy_with_logits", prediction, target, reduction)
    return _logistic_loss(z, y, reduction=reduction)
