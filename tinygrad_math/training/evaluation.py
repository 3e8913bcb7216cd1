"""The figures that `fit` measures at the end of an epoch.

A large set is evaluated in parts: 4,096 rows, or fewer if an activation would pass 16 MiB, down to
one batch. The losses and metrics of `F` are added up as the parts go by. A user's metric needs the
outputs for the whole set, so those are kept. On batches of several lengths, it must be a mean over
samples, or it is refused.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..autodiff import Tensor
from ..autodiff.internal import MODE, as_tensor, infer, mapped
from ..nn import Module
from ..nn import functional as F
from ..nn.module import evaluating
from .data import Samples, batches
from .metrics import Metric
from .outputs import (
    BYTES,
    Footprint,
    Outputs,
    detached,
    fit_together,
    footprint,
    grouped,
    joined,
    outputs_of,
)
from .streams import Stream
from .weighting import is_blank

_ROWS = 4096
"""The most samples that are evaluated at a time. A model with large activations gets fewer."""


class Evaluator:
    """Measures a model on one set of samples: its metrics, and its loss if that is given."""

    def __init__(
        self,
        model: Module,
        data: Samples | Stream,
        outputs: Callable[[Samples], Outputs],
        metrics: Mapping[str, Metric],
        loss: Metric | None = None,
    ) -> None:
        self.model, self.data, self.outputs = model, data, outputs
        self.metrics = dict(metrics)
        self.own_loss = None  # one that may depend on how many samples it is given
        if loss is not None and loss.power == 1:
            self.metrics = {"loss": loss, **metrics}
        else:
            self.own_loss = loss
        self.footprint: Footprint | None = None

    def figures(self, sizes: Sequence[int]) -> dict[str, float]:
        """Each metric of all the samples at once, and the loss as on batches of these sizes."""
        if not self.metrics and self.own_loss is None:
            return {}
        with evaluating(self.model):
            if isinstance(self.data, Stream):
                return self._of_stream(self.data, sizes)
            data = self.data
            if self.footprint is None:
                is_small = len(data.y) <= 4 * sizes[0]  # no more than training takes with its graph
                batch = data.take(slice(sizes[0]))
                self.footprint = Footprint(1, 1, True) if is_small else footprint(self.model, batch)
            rows = max(sizes[0], int(BYTES / self.footprint.activation))
            if not (self.footprint.has_rows or all(x.power for x in self.metrics.values())):
                rows = _ROWS  # a metric may use the output that cannot be joined
            measure = functools.partial(infer, _measured, self.outputs, min(rows, _ROWS))
            found = {} if self.own_loss is None else {"loss": self._loss(data, sizes, measure)}
            return found | (measure(data, self.metrics) if self.metrics else {})

    def _loss(self, data: Samples, sizes: Sequence[int], measure: Callable[..., Any]) -> float:
        assert self.own_loss and self.footprint
        n, loss = len(data.y), {"loss": self.own_loss._replace(power=None)}
        parts = batches(n, sizes[0], least=min(2, *sizes))
        fits = self.footprint.has_rows and n * self.footprint.output <= BYTES
        # Many small calls are slow, and two halves show whether it is a mean.
        if len(parts) > 4 and fits and data.weight is None:
            spans = slice(n), slice(n // 2), slice(n // 2, n)
            whole, first, second = (measure(data.take(x), loss)["loss"] for x in spans)
            if math.isclose(n * whole, n // 2 * first + (n - n // 2) * second, rel_tol=1e-5):
                return float(whole)
        tally = _LossInBatches(self.model, self.own_loss, sizes)
        for part in parts:
            tally.add(data.take(slice(part.start, part.stop)))
        return tally.value()

    def _of_stream(self, stream: Stream, sizes: Sequence[int]) -> dict[str, float]:
        if self.own_loss is None:
            parts = (detached(infer(outputs_of, self.model, batch)) for batch in stream)
            return _of_parts(parts, self.metrics)
        tally = _LossInBatches(self.model, self.own_loss, sizes)
        found = _of_parts(map(tally.add, stream), self.metrics)
        return {"loss": tally.value(), **found}


class _Figure(NamedTuple):
    value: float
    mass: float
    is_mean: bool


def _figure(name: str, metric: Metric, outputs: Outputs) -> _Figure:
    value, mass, is_mean = map(as_tensor, metric.score(*outputs))
    if value.size != 1:
        raise ValueError(
            f"fit: {name} must give one number, not the shape {value.shape}. Take its mean."
        )
    return _Figure(float(value.item()), float(mass.item()), bool(is_mean))


def _measured(
    run: Callable[[Samples], Outputs], rows: int, data: Samples, metrics: Mapping[str, Metric]
) -> dict[str, float]:
    if MODE.get().grad or len(data.y) <= rows:  # a metric may differentiate the prediction
        outputs = run(data)
        return {name: _figure(name, metric, outputs).value for name, metric in metrics.items()}
    parts = (data.take(slice(start, start + rows)) for start in range(0, len(data.y), rows))
    return _of_parts((detached(infer(run, part)) for part in parts), metrics)


def _of_parts(parts: Iterable[Outputs], metrics: Mapping[str, Metric]) -> dict[str, float]:
    """Means are added up as the parts go by. For any other metric, the outputs are kept."""
    means = {name: list[_Figure]() for name, metric in metrics.items() if metric.power}
    kept: list[Outputs] = []
    for only, group in _marking_a_single(grouped(parts)):
        if only:
            return {name: _figure(name, metric, group).value for name, metric in metrics.items()}
        weight = Tensor(np.ones(len(group.y))) if group.weight is None else group.weight
        for name, figures in means.items():  # given weights, a score tells its mass
            figures.append(_figure(name, metrics[name], group._replace(weight=weight)))
        kept += [group] * (len(means) < len(metrics))
    if kept and all(fit_together(kept[0], group) for group in kept):
        kept = [joined(kept)]
    return {
        name: _mean(means[name], metric.power) if metric.power else _of_all(name, metric, kept)
        for name, metric in metrics.items()
    }


def _marking_a_single(groups: Iterator[Outputs]) -> Iterator[tuple[bool, Outputs]]:
    ahead = [group for _, group in zip(range(2), groups, strict=False)]
    is_single = len(ahead) == 1
    while ahead:
        yield is_single, ahead.pop(0)
    yield from ((False, group) for group in groups)


def _mean(figures: Sequence[_Figure], power: int = 1) -> float:
    total = sum(x.mass * x.value**power for x in figures if x.mass)
    mass = sum(x.mass for x in figures)
    return float((total / mass) ** (1 / power)) if mass else math.nan


def _mass(outputs: Outputs) -> float:
    """That of all the targets."""
    rows = len(outputs.y) if outputs.weight is None else outputs.weight.numpy().sum()
    return float(rows * math.prod(outputs.y.shape[1:]))


def _of_all(name: str, metric: Metric, groups: Sequence[Outputs]) -> float:
    """A metric of unknown kind. On groups of unequal shapes it must prove to be a mean."""
    figures = [_figure(name, metric, group)._replace(mass=_mass(group)) for group in groups]
    if len(groups) == 1:
        return figures[0].value
    for group, figure in zip(groups, figures, strict=True):
        n = len(group.y)
        halves = [_rows(group, x) for x in (slice(n // 2), slice(n // 2, n))] if n > 1 else [group]
        found = [_figure(name, metric, x)._replace(mass=_mass(x)) for x in halves if _mass(x)]
        if not math.isclose(_mean(found), figure.value, rel_tol=1e-4, abs_tol=1e-7):
            raise ValueError(
                f"fit: the batches differ in shape, so the metric {name!r} cannot see them all at "
                "once, and it is no mean over samples, so batch by batch it would be another "
                "number. Pad the batches to one length, or measure it in a callback."
            )
    return _mean(figures)


def _rows(outputs: Outputs, part: slice) -> Outputs:
    def cut(x: Any) -> Any:
        return x[part] if isinstance(x, Tensor) and x.shape[:1] == outputs.y.shape[:1] else x

    return mapped(cut, outputs)  # type: ignore[no-any-return]


class _LossInBatches:
    """The mean of a loss over batches, on the scale that it has on batches of the given sizes."""

    def __init__(self, model: Module, loss: Metric, sizes: Sequence[int]) -> None:
        self.model, self.loss, self.sizes = model, loss, sizes
        self.figures: list[_Figure] = []
        self.lengths: list[int] = []
        self.peak: tuple[float, Samples] | None = None  # the largest loss, and its batch

    def _on(self, batch: Samples) -> tuple[_Figure, Outputs]:
        outputs = outputs_of(self.model, batch)
        return _figure("loss", self.loss, outputs), detached(outputs)

    def add(self, batch: Samples) -> Outputs:
        (figure, outputs), n = infer(self._on, batch), len(batch.y)
        if math.isnan(figure.value) and is_blank(F.cross_entropy, batch.y):
            return outputs
        self.figures.append(figure)
        self.lengths.append(n)
        if self.peak is None or abs(figure.value) > abs(self.peak[0]):
            self.peak = figure.value, batch.take(range(n))  # a copy, as a loader may reuse its own
        return outputs

    def value(self) -> float:
        if all(x.is_mean for x in self.figures):
            return _mean(self.figures)
        sizes, lengths = self.sizes, self.lengths
        value = float(np.average([x.value for x in self.figures], weights=lengths))
        if len({*sizes, *lengths}) == 1 or value == 0 or not math.isfinite(value):
            return value
        # The samples do not fill their batches as in training. Copies of one batch show the power
        # by which the loss grows with its size: 0 for a mean, and 1 for a sum.
        assert self.peak
        (largest, batch), copies = self.peak, max(2, sizes[0] // lengths[0])
        growth = infer(self._on, batch.take([*range(len(batch.y))] * copies))[0].value / largest
        power = min(round(math.log(growth, copies), 3), 1) if 1 < growth < math.inf else 0
        wanted, found = (np.average(np.power(n, power), weights=n) for n in (sizes, lengths))
        return value * float(wanted / found)
