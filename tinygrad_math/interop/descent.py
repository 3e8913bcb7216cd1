"""An estimator's epoch of gradient descent, on dense or sparse rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from ..autodiff.internal import Array, Tensor, as_plain_tensor, generator
from ..compiler.compiled import Compiled, as_our_own, expect_calls, jit, start_eagerly
from ..compiler.series import each
from ..nn.normalization import BatchNorm
from ..training.data import batches, stacks
from ..training.state import Run

_GATHERED = 2**17
"""About how many elements of X are copied, or made dense, at a time."""


class Samples(NamedTuple):
    """Inputs, which may be a sparse matrix, and targets, with a row for each sample."""

    x: Any
    y: Array


def dense(x: Any) -> Any:
    return x.toarray() if scipy.sparse.issparse(x) else x


def in_dense_parts(f: Callable[[Array], Any], x: Any) -> Array:
    """f of the rows of x, without making all of a sparse x dense at once."""
    if not scipy.sparse.issparse(x):
        return np.asarray(f(x))
    rows = max(200, _GATHERED // x.shape[1])
    return np.concatenate([f(x[i : i + rows].toarray()) for i in range(0, x.shape[0], rows)])


class Descent:
    """Compiled steps on `objective(model(x), y)`, one for each size of batch."""

    def __init__(self, run: Run, objective: Any) -> None:
        self.run, self.objective = run, objective
        self._steps: dict[int, Compiled] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()  # a pickle or a deep copy of the estimator has None in its place

    def epoch(self, data: Samples, batch_size: int, shuffle: bool, epochs: int | None) -> float:
        """The mean loss of one pass. `epochs` is how many there will be in all, if known."""
        n, total = len(data.y), 0.0
        order = generator().permutation(n) if shuffle else np.arange(n)
        for step, rows in self._stacks(order, batch_size, data.x.shape[1], epochs):
            x = dense(data.x[rows.ravel()]).reshape(*rows.shape, -1)
            total += rows.shape[1] * sum(loss for (loss,) in each(step, x, data.y[rows]))
        return total / n

    def _stacks(
        self, order: Array, batch_size: int, width: int, epochs: int | None
    ) -> Iterator[tuple[Compiled, Array]]:
        """Positions with a row for each of some batches of one size, and the step for those."""
        least = 2 if any(isinstance(m, BatchNorm) for m in self.run.modules) else 1
        parts = batches(len(order), batch_size, least)
        for size, count, stacked in stacks(parts, _GATHERED // width):
            if size not in self._steps:
                step = self._compiled()
                if epochs is None:
                    start_eagerly(step)
                else:
                    first = next(iter(self._steps.values()), None)
                    expect_calls(step, count * epochs, first, size * self.run.widest)
                self._steps[size] = step
            yield from ((self._steps[size], order[positions]) for positions in stacked)

    def _compiled(self) -> Compiled:
        run, objective = self.run, self.objective

        def training_step(x: Tensor, y: Tensor) -> Tensor:
            run.clear_gradients()
            loss: Tensor = objective(run.model(x), as_plain_tensor(y))
            loss.backward()
            run.optimizer.step()
            run.clear_gradients()  # so that a compiled step need not store them
            return loss.detach()

        return as_our_own(jit(training_step))
