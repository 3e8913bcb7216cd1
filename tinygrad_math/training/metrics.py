"""The metrics that `fit` is given: their names, and accuracy as the loss reads the scores."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..autodiff import Tensor, moveaxis
from ..nn import Module
from ..nn import functional as F
from .pairing import Measure, aligned, is_ours, setting, unwrapped
from .weighting import Score, Scorer, is_root, scorer

Metrics: TypeAlias = Iterable[Measure | str] | Mapping[str, Measure] | Measure | str

_CUT_AT_ZERO = ("binary_cross_entropy_with_logits", "BCEWithLogitsLoss", "hinge_loss")
_DIRECT_FITS = (
    *("mse_loss", "squared_error", "l1_loss", "rmse_loss", "huber_loss"),
    *("MSELoss", "L1Loss", "HuberLoss"),
)


class Metric(NamedTuple):
    """A figure of the history."""

    score: Scorer
    power: int | None
    """The power of it that is a mean over samples, so that parts of a set give it. Or None."""


def metric(function: Measure, name: str) -> Metric:
    averages = setting(function, "reduction") in ("mean", "batchmean")
    power = 1 + is_root(function) if averages or function is F.mean_bias_error else None
    return Metric(scorer(function, name), power)


def named(metrics: Metrics, loss: Measure) -> dict[str, Metric]:
    """The metrics, by their keys in the history."""
    if isinstance(metrics, Mapping):
        pairs = list(metrics.items())
    else:
        given = [metrics] if isinstance(metrics, str) or callable(metrics) else metrics
        functions: list[Any] = [getattr(F, x) if x in F.__all__ else x for x in given]
        pairs = [(getattr(getattr(f, "func", f), "__name__", "metric"), f) for f in functions]
    found: dict[str, Metric] = {}
    for name, function in pairs:
        if not callable(function):
            raise TypeError(
                "fit: a metric is a function of (prediction, target), such as F.accuracy, or the "
                f"name of one in F, not {function!r:.60}."
            )
        if name in found or name == "loss" or name.startswith("val_"):
            raise ValueError(
                f"fit: the name {name!r} would stand for two things in the history. Name the "
                "metrics with a dict, as in metrics={'error': f}."
            )
        if unwrapped(function) is F.accuracy:
            options = getattr(function, "keywords", {})
            found[name] = Metric(functools.partial(_accuracy, loss, options), 1)
        else:
            found[name] = metric(function, f"the metric {name!r}")
    return found


def _accuracy(
    loss: Measure, options: Mapping[str, Any], scores: Tensor, y: Tensor, weight: Tensor | None
) -> Score:
    """F.accuracy. The loss gives the axis, ignored label and threshold that the options do not."""
    y, threshold = aligned(scores, y, ours=True), options.get("threshold")
    axis = options.get("axis", _class_axis(loss))
    if axis is not None and scores.ndim > 1:
        y = moveaxis(y, axis, -1) if y.shape == scores.shape else y
        scores = moveaxis(scores, axis, -1)
    is_single = scores.shape[-1:] == (1,) or scores.ndim == 1
    ignored = options.get("ignore_index", setting(loss, "ignore_index"))
    ignored = setting(F.accuracy, "ignore_index") if ignored is None else ignored
    are_rows = y.shape == scores.shape and not is_single and threshold is None  # of probabilities
    kept = np.full(y.shape[:-1], True) if are_rows else y.numpy() != ignored
    if y.shape in (scores.shape, scores.shape[:-1]) and (axis is not None or not kept.all()):
        if not kept.any():
            return Score(Tensor(np.nan), 0.0)
        places = np.nonzero(kept)  # each is now a sample, so that all samples count alike
        scores, y, weight = scores[places], y[places], None if weight is None else weight[places[0]]
    if is_single and threshold is None:
        threshold = _threshold(loss, scores, y)
    return scorer(functools.partial(F.accuracy, threshold=threshold), "accuracy")(scores, y, weight)


def _class_axis(loss: Measure) -> int | None:
    """The axis that the loss was given. Without one, a module takes PyTorch's."""
    axis = setting(loss, "axis")
    is_pytorchs = isinstance(unwrapped(loss), Module) and setting(loss, "ignore_index") is not None
    return 1 if axis is None and is_pytorchs else axis


def _threshold(loss: Measure, scores: Tensor, y: Tensor) -> float | None:
    inner = unwrapped(loss)
    name = getattr(inner, "__name__", type(inner).__name__) if is_ours(loss) else ""
    if name in _CUT_AT_ZERO or (scores.dtype.kind == "f" and (y < 0).any()):
        return 0.0
    return 0.5 if name in _DIRECT_FITS else None
