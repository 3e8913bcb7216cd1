"""Losses that compare each element of a prediction with the same element of a target.

The most used are one node of the graph each, whose formulas take arrays and tensors alike.

As in PyTorch, a weighted mean divides by the sum of the weights in `mse_loss` and `l1_loss`, and by
the number of losses in the others.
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
from .arguments import flag, number
from .frames import check_columns, check_rows, columns_of
from .norms import widened

REDUCTIONS = ("mean", "sum", "none")
KL_REDUCTIONS = ("batchmean", *REDUCTIONS)


def check_reduction(reduction: str, known: tuple[str, ...] = REDUCTIONS) -> None:
    if reduction not in known:
        choices = ", ".join(map(repr, known[:-1]))
        raise ValueError(f"reduction must be {choices} or {known[-1]!r}, not {reduction!r}.")


def check_order(name: str, prediction: TensorLike, target: TensorLike) -> None:
    """Refuse two pandas objects whose rows or columns are the same ones in another order."""
    if type(prediction) is not Tensor:
        check_rows(f"{name}: the prediction x and the target y", prediction, target)
        check_columns(f"{name}'s target", columns_of(prediction), target)


def divided(x: Any, count: Any, like: Any) -> Any:
    """x / count, in float16 again if `like` is."""
    return (widened(x) / count).astype(like.dtype) if like.dtype.char == "e" else x / count


def reduced(losses: Any, reduction: str) -> Any:
    """The mean or the sum of the losses, or all of them."""
    if reduction == "none":
        return losses
    return (
        divided(widened(losses).sum(), losses.size, losses) if reduction == "mean" else losses.sum()
    )


def times(y: Tensor, logs: Tensor) -> Tensor:
    """y · logs, with 0 · ∞ = 0."""
    return y * e.piecewise((y == 0) & (abs(logs) == math.inf), 0, logs)


def _each(g: Any, prediction: Any, reduction: str) -> Any:
    """The gradient of one element's loss, given that of their reduction."""
    return divided(g, prediction.size, g) if reduction == "mean" else g


def _pairwise(used: Any, p: Tensor, y: Tensor, reduction: str) -> list[Any]:
    """With no reduction, each loss uses one element of the prediction and one of the target."""
    return [used, used]


def paired(
    name: str, prediction: TensorLike, target: TensorLike, reduction: str = "mean", *weights: Any
) -> tuple[Tensor, Tensor]:
    """Both as tensors of the prediction's dtype, if they have one shape, and one order of rows."""
    check_reduction(reduction)
    check_order(name, prediction, target)
    for weight in weights:
        if weight is not None and type(weight) is not Tensor:
            check_rows(f"{name}: the target x and the weights y", target, weight)
            check_columns(f"{name}'s weights", columns_of(target), weight)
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


def as_weight(name: str, what: str, weight: Any) -> Tensor:
    """The weights as a tensor, if they are not some other argument out of its place."""
    if isinstance(weight, str | bool | dict):
        raise TypeError(
            f"{name}: {what} is an array of numbers, not {weight!r:.60}. Pass the options after it "
            "by name, as in reduction='sum'."
        )
    return as_tensor(weight)


def _weights(name: str, what: str, weight: TensorLike, p: Tensor, *, spread: bool) -> Tensor:
    """A weight for each element of the prediction. They may `spread` to it by broadcasting."""
    w = as_weight(name, what, weight)
    lengths = zip(reversed(w.shape), reversed(p.shape), strict=False)
    if w.shape != p.shape and not (
        spread and w.ndim <= p.ndim and all(a in (1, b) for a, b in lengths)
    ):
        raise ValueError(
            f"{name}: {what} has shape {w.shape}, but must {'broadcast to' if spread else 'have'} "
            f"the prediction's, {p.shape}. For one weight per row, pass "
            f"np.broadcast_to({what}[:, None], {p.shape})."
        )
    return w.astype(p.dtype, copy=False)


def _weighted_mean(name: str, losses: Tensor, weight: TensorLike, reduction: str) -> Tensor:
    """The reduction of w · losses, where "mean" divides by Σ w."""
    w = _weights(name, "weight", weight, losses, spread=False)
    return (
        divided(widened(w * losses).sum(), widened(w).sum(), losses)
        if reduction == "mean"
        else as_tensor(reduced(w * losses, reduction))
    )


def _scaled(
    name: str, losses: Tensor, weight: TensorLike | None, reduction: str, *, spread: bool = True
) -> Tensor:
    """The reduction of w · losses, where "mean" divides by their number."""
    if weight is not None:
        losses = _weights(name, "weight", weight, losses, spread=spread) * losses
    return as_tensor(reduced(losses, reduction))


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


def mse_loss(
    prediction: TensorLike,
    target: TensorLike,
    *,
    reduction: str = "mean",
    weight: TensorLike | None = None,
) -> Tensor:
    """e², for the error e = prediction − target. With `weight`, the mean is Σ w e² / Σ w."""
    p, y = paired("mse_loss", prediction, target, reduction, weight)
    if weight is None:
        return _mse(p, y, reduction=reduction)
    return _weighted_mean("mse_loss", _mse(p, y, reduction="none"), weight, reduction)


def squared_error(prediction: TensorLike, target: TensorLike, *, reduction: str = "mean") -> Tensor:
    """e² / 2. Summed, it is the quadratic cost ‖e‖² / 2."""
    return _mse(*paired("squared_error", prediction, target, reduction), reduction=reduction) / 2


def l1_loss(
    prediction: TensorLike,
    target: TensorLike,
    *,
    reduction: str = "mean",
    weight: TensorLike | None = None,
) -> Tensor:
    """|e|. With `weight`, the mean is Σ w |e| / Σ w."""
    p, y = paired("l1_loss", prediction, target, reduction, weight)
    if weight is None:
        return as_tensor(reduced(abs(p - y), reduction))
    return _weighted_mean("l1_loss", abs(p - y), weight, reduction)


def rmse_loss(prediction: TensorLike, target: TensorLike, *, reduction: str = "mean") -> Tensor:
    """√mean(e²), with gradient 0 at a perfect fit. The root is taken after any reduction."""
    p, y = paired("rmse_loss", prediction, target, reduction)
    if reduction == "none":
        return abs(p - y)
    return norm(p - y) / math.sqrt(p.size if reduction == "mean" else 1)


def huber_loss(
    prediction: TensorLike,
    target: TensorLike,
    reduction: str = "mean",
    delta: float = 1.0,
    weight: TensorLike | None = None,
) -> Tensor:
    """e² / 2 where |e| ≤ δ, and δ(|e| − δ/2) beyond. With `weight`, the mean is Σ w loss / n."""
    p, y = paired("huber_loss", prediction, target, reduction, weight)
    if not isinstance(delta, Tensor):
        delta = number("delta", delta, 0)
    error = p - y
    inside = e.clip(error, -delta, delta)  # so that a huge error is never squared
    return _scaled("huber_loss", inside * (error - inside / 2), weight, reduction, spread=False)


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
    name: str, prediction: TensorLike, target: TensorLike, reduction: str, *weights: Any
) -> tuple[Tensor, Tensor]:
    p, y = paired(name, prediction, target, reduction, *weights)
    require_probabilities(y, name, "target", "Number the two classes 0 and 1.")
    return p, y


def binary_cross_entropy(
    prediction: TensorLike,
    target: TensorLike,
    weight: TensorLike | None = None,
    *,
    reduction: str = "mean",
) -> Tensor:
    """−w (y ln a + (1 − y) ln(1 − a)), on probabilities a. Each ln is held at −100 or above."""
    name = "binary_cross_entropy"
    a, y = _binary(name, prediction, target, reduction, weight)
    require_probabilities(a, name, "prediction", f"For logits, use {name}_with_logits.")
    never, always = a < max(math.exp(-100), float(np.finfo(a.dtype).tiny)), a == 1
    log_yes = e.piecewise(never, -100, e.log(e.piecewise(never, 1, a)))
    log_no = e.piecewise(always, -100, e.log1p(-e.piecewise(always, 0, a)))
    return _scaled(name, (y - 1) * log_no - y * log_yes, weight, reduction)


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
    prediction: TensorLike,
    target: TensorLike,
    weight: TensorLike | None = None,
    *,
    reduction: str = "mean",
    pos_weight: TensorLike | None = None,
) -> Tensor:
    """−w (p y ln σ(z) + (1 − y) ln(1 − σ(z))), on logits z, where p is `pos_weight`.

    Both weights broadcast to the logits. Without them, its slope is σ(z) − y.
    """
    name = "binary_cross_entropy_with_logits"
    z, y = _binary(name, prediction, target, reduction, weight, pos_weight)
    if pos_weight is not None:
        p = _weights(name, "pos_weight", pos_weight, z, spread=True)
        losses = times(p * y, e.softplus(-z)) + times(1 - y, e.softplus(z))
        return _scaled(name, losses, weight, reduction)
    if weight is not None:
        return _scaled(name, _logistic_loss(z, y, reduction="none"), weight, reduction)
    return _logistic_loss(z, y, reduction=reduction)


def _negative_target(target: Array) -> str:
    return (
        f"kl_div: a target is a probability, and cannot be {target[target < 0].flat[0]:g}. The "
        "prediction holds logarithms. If the target does too, pass log_target=True."
    )


def kl_div(
    prediction: TensorLike, target: TensorLike, *, reduction: str = "mean", log_target: bool = False
) -> Tensor:
    """y (ln y − ln a), on log-probabilities ln a. With `log_target`, the target is ln y.

    "batchmean" divides the sum by the length of the first axis, which gives KL(y ‖ a) per sample.
    "mean" is over all elements. A term with y = 0 is 0, and its slope in y is kept finite.
    """
    check_reduction(reduction, KL_REDUCTIONS)
    logs, given = paired("kl_div", prediction, target)
    if flag("log_target", log_target):
        y, log_y = e.exp(given), e.piecewise(given == -math.inf, 0, given)
    else:
        require(~(given < 0), _negative_target, given)
        y, log_y = given, e.log(e.piecewise(given == 0, 1, given))
    terms = times(y, log_y - logs)
    if reduction == "batchmean":
        return as_tensor(divided(widened(terms).sum(), len(terms) if terms.ndim else 1, terms))
    return as_tensor(reduced(terms, reduction))
