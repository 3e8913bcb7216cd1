"""The figures that `fit` measures at the end of an epoch."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from ..autodiff import Tensor, concatenate
from ..autodiff.internal import MODE, as_tensor, infer, mapped
from ..nn import Module
from ..nn import functional as F
from ..nn.module import evaluating
from .data import Samples, batches
from .pairing import Measure, pairing

Metrics: TypeAlias = Iterable[Measure | str] | Mapping[str, Measure] | Measure | str

_ROWS = 4096
"""The samples evaluated at a time, which bounds the memory that hidden layers take."""

_MEANS = (
    *(F.mse_loss, F.squared_error, F.l1_loss, F.huber_loss, F.hinge_loss, F.binary_cross_entropy),
    *(F.binary_cross_entropy_with_logits, F.cross_entropy, F.nll_loss, F.log_probability_loss),
)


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
    with evaluating(model):
        return infer(_measured, model, data, measures)


def validation_figures(
    model: Module, data: Samples, loss: Measure, metrics: Mapping[str, Measure], sizes: list[int]
) -> dict[str, float]:
    """The metrics, and the loss on the scale that it has in training, on batches of these sizes."""
    if _is_mean(loss):
        return measure(model, data, {"loss": pairing(loss), **metrics})
    with evaluating(model):
        value = _loss_in_batches(model, data, pairing(loss), sizes)
    return {"loss": value, **measure(model, data, metrics)}


def _is_mean(loss: Measure) -> bool:
    """Whether the loss is known to be a mean over samples, to which batches make no difference."""
    if isinstance(loss, functools.partial) and loss.keywords.get("reduction", "mean") == "mean":
        loss = loss.func
    return loss in _MEANS


def _loss_in_batches(model: Module, data: Samples, loss: Measure, sizes: list[int]) -> float:
    def on(rows: Sequence[int]) -> float:
        index = slice(rows.start, rows.stop) if isinstance(rows, range) else rows
        batch = Samples(data.x[index], data.y[index])
        return infer(_measured, model, batch, {"loss": loss})["loss"]

    n = len(data.x)
    parts = batches(n, sizes[0], least=min(2, *sizes))
    if len(parts) > 4:  # many small calls are slow, and two halves show whether it is a mean
        whole, first, second = map(on, (range(n), range(n // 2), range(n // 2, n)))
        if math.isclose(n * whole, n // 2 * first + (n - n // 2) * second, rel_tol=1e-5):
            return whole
    values, lengths = [on(part) for part in parts], [len(part) for part in parts]
    value = float(np.average(values, weights=lengths))
    if len({*sizes, *lengths}) == 1 or value == 0 or not math.isfinite(value):
        return value
    # The samples do not fill their batches as in training. Copies of one batch show the power by
    # which the loss grows with its size: 0 for a mean, and 1 for a sum.
    i, copies = np.argmax(np.abs(values)), max(2, sizes[0] // lengths[0])
    growth = on([*parts[i]] * copies) / values[i]
    power = min(round(math.log(growth, copies), 3), 1) if 1 < growth < math.inf else 0
    wanted, found = (np.average(np.power(n, power), weights=n) for n in (sizes, lengths))
    return value * float(wanted / found)


def _measured(model: Module, data: Samples, measures: Mapping[str, Measure]) -> dict[str, float]:
    if MODE.get().grad or len(data.x) <= _ROWS:  # a measure may differentiate the prediction
        prediction = model(data.x)
    else:
        rows = (data.x[start : start + _ROWS] for start in range(0, len(data.x), _ROWS))
        prediction = _joined([mapped(_without_graph, infer(model, x)) for x in rows])
    target = Tensor(data.y)
    values = {name: as_tensor(f(prediction, target)) for name, f in measures.items()}
    for name, value in values.items():
        if value.size != 1:
            raise ValueError(
                f"fit: {name} must give one number, not the shape {value.shape}. Take its mean."
            )
    return {name: float(value.item()) for name, value in values.items()}


def _without_graph(output: Any) -> Any:
    return output.detach() if isinstance(output, Tensor) else output


def _joined(parts: list[Any]) -> Any:
    if isinstance(parts[0], tuple):  # a model with several outputs
        return tuple(map(concatenate, zip(*parts, strict=True)))
    return concatenate(parts)
