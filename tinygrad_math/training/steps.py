"""The compiled training step, and one pass of it over the data.

A step is recorded twice, or once if the model, the loss and the optimizer run only the library's
code. A short last batch runs eagerly in a fit of under 100 epochs, or 20 if its products are large.
Batches are gathered about a megabyte at a time, and C runs through them with no Python in between,
unless the step has a part that is not in C or stores to an attribute. It returns every few
milliseconds, or after each longer step, so that Ctrl-C is not kept waiting.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..autodiff.internal import Array, Tensor, as_plain_tensor, as_tensor, generator
from ..autodiff.ops.elementwise import piecewise
from ..compiler.compiled import Compiled, as_our_own, expect_calls, jit, runs_in_c
from ..compiler.series import each
from ..nn.inputs import Inputs
from ..nn.normalization import BatchNorm
from .data import Samples, batches, stacks
from .pairing import Measure
from .state import Run
from .streams import Stream
from .weighting import is_blank, is_uneven, scorer, uncounted

_GATHERED = 2**20
"""About the bytes of data that are gathered into batches at a time."""


class _Batches(NamedTuple):
    """Batches of one size, stacked along a first axis."""

    step: Compiled
    share: Samples  # what this process computes
    y: Array  # of the whole batches
    masses: list[float]  # the sum of each whole batch's weights
    mean_weight: float  # over all the data


class Steps:
    """The steps of one call of `fit`.

    A weighted mean divides by its batch's weights, which would make a light batch count as much as
    a heavy one. So its gradient is scaled by the batch's mean weight over that of all the data.
    """

    def __init__(self, run: Run, loss: Measure, backend: str) -> None:
        self.run, self.team, self.backend = run, run.team, backend
        self.loss, self.score = loss, scorer(loss, "the loss")
        self.needs_weights = False
        """Whether to weight by 1, to learn a mean's divisor, which may differ by rank or be 0."""
        self._steps: dict[tuple[int | None, float], Compiled] = {}

    def passes(
        self, data: Samples | Stream, batch_size: int, epochs: int, shuffle: bool
    ) -> Callable[[], tuple[float, list[int]]]:
        """A function that trains for an epoch. It returns the loss, and the sizes of the shares."""
        labels = None if isinstance(data, Stream) else data.y
        has_zeros = len(uncounted(self.loss)) > 1
        self.needs_weights = has_zeros or (self.team.size > 1 and is_uneven(self.loss, labels))
        if isinstance(data, Stream):
            return lambda: self._train(self._streamed(data), in_order=False)
        n, team, weight = len(data.y), self.team, data.weight
        normalises = any(isinstance(m, BatchNorm) for m in self.run.modules)
        parts = batches(n, batch_size, least=2 * team.size if normalises else 1)
        row_bytes = sum(x.nbytes for x in data.arrays().values()) / n
        plan: list[tuple[Compiled, slice, Array]] = []  # with positions, a row for each batch
        for size, count, stacked in stacks(parts, int(_GATHERED / row_bytes)):
            share, fraction = team.share(range(size))
            step = self._step(size, fraction)
            expect_calls(step, count * epochs, plan[0][0] if plan else None, size * self.run.widest)
            plan += [(step, share, positions) for positions in stacked]
        mean = 1.0 if weight is None else float(weight.mean())

        def shuffled() -> Iterator[_Batches]:
            order = team.from_first(generator().permutation(n) if shuffle else np.arange(n))
            for step, share, positions in plan:
                rows = order[positions]
                mine, (count, size) = data.take(rows[:, share]), rows.shape
                masses = [size] * count if weight is None else weight[rows].sum(axis=1).tolist()
                yield _Batches(step, mine, mine.y if team.size == 1 else data.y[rows], masses, mean)

        return lambda: self._train(shuffled(), in_order=True)

    def run_in_c(self) -> bool:
        return any(map(runs_in_c, self._steps.values()))

    def _streamed(self, stream: Stream) -> Iterator[_Batches]:
        for batch, mean in self.team.reading((x, stream.mean_weight) for x in stream):
            size = len(batch.y)
            share, fraction = self.team.share(range(size))
            mass = size if batch.weight is None else batch.weight.sum()
            mine = batch if self.team.size == 1 else batch.take(np.arange(size)[share])
            yield _Batches(self._step(None, fraction), mine.stacked(), batch.y[None], [mass], mean)

    def _losses(self, given: Iterable[_Batches]) -> Iterator[tuple[Sequence[Any], Array, float]]:
        """Train. For each batch: its loss and, with weights, if that is a mean; its y; its mass."""
        for step, (x, y, weight), labels, masses, mean in given:
            arguments = [x if x.several else x.args[0], y]  # a plain array is quicker
            if weight is not None or self.needs_weights:
                scales = np.array([[mass / labels.shape[1] / mean, 1 / mean] for mass in masses])
                arguments += [np.ones(y.shape[:2]) if weight is None else weight, scales]
            yield from zip(each(step, *arguments), labels, masses, strict=True)

    def _train(self, given: Iterable[_Batches], in_order: bool) -> tuple[float, list[int]]:
        """The mean loss of one pass over the data, which ends at once if a batch's is NaN.

        A batch in which no label counts has a gradient of 0, and no part in that mean.
        """
        by_size = by_mass = total_mass = 0.0
        sizes, is_mean = [], True
        for result, labels, mass in self._losses(given):
            size, value, was_mean = len(labels), result[0], len(result) > 1 and result[1]
            is_mean = is_mean and (was_mean or len(result) == 1)
            if (value != value or (was_mean and not value)) and is_blank(self.loss, labels):
                continue
            by_size, by_mass, total_mass = (
                by_size + size * value,
                by_mass + mass * value,
                total_mass + mass,
            )
            sizes.append(size)
            if by_size != by_size:
                break
        if not sizes:
            raise ValueError(
                "fit: every label is ignored or has a class weight of 0, so no sample counts."
            )
        shares = [math.ceil(size / self.team.size) for size in sizes]
        loss = by_mass / total_mass if is_mean else by_size / sum(sizes)
        return float(loss), shares if in_order else sorted(shares, reverse=True)

    def _step(self, size: int | None, fraction: float) -> Compiled:
        if (size, fraction) not in self._steps:
            self._steps[size, fraction] = self._compiled(fraction)
        return self._steps[size, fraction]

    def _compiled(self, fraction: float) -> Compiled:
        """The step for a share that is this fraction of its batch."""
        run, score = self.run, self.score

        def training_step(x: Any, y: Tensor, weight: Any = None, scales: Any = None) -> Any:
            run.clear_gradients()
            prediction = x.feed(run.model) if isinstance(x, Inputs) else run.model(x)
            weight = None if weight is None else as_plain_tensor(weight)
            value, mass, is_mean = score(prediction, as_plain_tensor(y), weight)
            if not isinstance(value, Tensor) or value.size != 1:
                raise ValueError(
                    "fit: the loss must return a tensor of one element, such as a mean over the "
                    f"batch, not a {type(value).__name__} of shape {np.shape(value)}."
                )
            share: float | Tensor = fraction
            if weight is None:
                value.backward()
            else:
                is_mean = as_tensor(is_mean)
                scale, unit = piecewise(is_mean, as_plain_tensor(scales), 1.0)
                (value * scale.astype(value.dtype)).backward()
                share = unit * mass * (fraction > 0)
            total = run.team.combine(value.detach(), run.optimizer.params, share)
            run.optimizer.step()
            run.clear_gradients()  # so that a compiled step need not store them
            return total if weight is None else (total, is_mean)

        return as_our_own(jit(training_step, backend=self.backend))
