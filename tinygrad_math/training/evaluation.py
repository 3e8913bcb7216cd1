"""The figures that `fit` measures at the end of an epoch."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from ..autodiff import Tensor, concatenate, no_grad
from ..autodiff.internal import as_tensor
from ..nn import Module
from ..nn import functional as F
from ..nn.module import in_mode
from .data import Samples
from .pairing import Measure, pairing

Metrics: TypeAlias = Iterable[Measure | str] | Mapping[str, Measure] | Measure | str

_ROWS = 4096
"""The samples evaluated at a time, which bounds the memory that hidden layers take."""


def named(metrics: Metrics, loss: Measure) -> dict[str, Measure]:
    """The metrics, by their keys in the history."""
    if isinstance(metrics, Mapping):
        pairs = list(metrics.items())
    else:
        given = [metrics] if isinstance(metrics, str) or callable(metrics) else metrics
        functions: list[Any] = [getattr(F, x) if x in F.__all__ else x for x in given]
        pairs = [(getattr(getattr(f, "func", f), "__name__", "metric"), f) for f in functions]
    found: dict[str, Measure] = {}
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
        function = functools.partial(_accuracy, loss) if function is F.accuracy else function
        found[name] = pairing(function)
    return found


def _accuracy(loss: Measure, prediction: Tensor, target: Tensor) -> Tensor:
    """F.accuracy, with a single score cut where the loss that trained it puts the boundary."""
    loss, threshold = getattr(loss, "func", loss), None
    if prediction.shape[1:] in ((), (1,)):
        if loss in (F.binary_cross_entropy_with_logits, F.hinge_loss):
            threshold = 0.0
        elif loss in (F.mse_loss, F.squared_error, F.l1_loss, F.rmse_loss, F.huber_loss):
            threshold = 0.0 if (target < 0).any() else 0.5
    return F.accuracy(prediction, target, threshold=threshold)


def measure(model: Module, data: Samples, measures: Mapping[str, Measure]) -> dict[str, float]:
    """Each measure of the model's prediction for all the samples at once."""
    if not measures:
        return {}
    with in_mode(model, False), no_grad():
        parts = [model(data.x[start : start + _ROWS]) for start in range(0, len(data.x), _ROWS)]
        prediction = _joined(parts)
        target = Tensor(data.y)
        values = {name: as_tensor(f(prediction, target)) for name, f in measures.items()}
    for name, value in values.items():
        if value.size != 1:
            raise ValueError(
                f"fit: {name} must give one number, not the shape {value.shape}. Take its mean."
            )
    return {name: float(value.item()) for name, value in values.items()}


def _joined(parts: list[Any]) -> Any:
    if len(parts) == 1:
        return parts[0]
    if isinstance(parts[0], tuple):  # a model with several outputs
        return tuple(map(concatenate, zip(*parts, strict=True)))
    return concatenate(parts)
