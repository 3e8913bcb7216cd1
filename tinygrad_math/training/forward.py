"""The forward passes that `fit` makes to measure a model, in C wherever that is safe and pays.

That is quicker than NumPy, and keeps BLAS's threads from spinning through the next epoch. One build
serves every set, since the rows go in parts of one size. A trial must first show that the parts
give what one call on all their rows does, and that the model changes nothing as it runs.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from ..autodiff.internal import MODE, Array, Tensor, array_of, infer, wrap
from ..compiler.compiled import as_our_own
from ..compiler.unasked import Unasked
from ..nn.inputs import Inputs
from ..nn.structure import undisturbed
from .data import Samples
from .outputs import Outputs, outputs_of, paired_with
from .state import Run

_LARGE = 2**24
"""Multiply-adds in the widest product from which a pass is worth compiling."""

FEW_EPOCHS = 5
"""With fewer, it is not."""

_MOST_ROWS = 256


class Forward:
    """`may_compile` says whether the training step runs in C by now."""

    def __init__(self, run: Run, may_compile: Callable[[], bool]) -> None:
        model = self.model = run.model
        self.widest, self.may_compile = run.widest, may_compile
        self.compiled = as_our_own(Unasked(lambda x: infer(x.feed, model), "c"))
        self.passed_trial: bool | None = None

    def outputs(self, batch_size: int, data: Samples) -> Outputs:
        """`outputs_of` the model, inside `infer`. Where a graph is needed, it runs eagerly."""
        is_large = self.passed_trial or len(data.y) * self.widest >= _LARGE
        if is_large and not MODE.get().grad and self.may_compile():
            if self.passed_trial is None:
                self.rows = min(2 * batch_size, _MOST_ROWS)
                self.passed_trial = self._trial(data)
            if self.passed_trial and (prediction := self._in_parts(data)) is not None:
                return paired_with(wrap(prediction), data)
        return outputs_of(self.model, data)

    def _trial(self, data: Samples) -> bool:
        """On three parts, as the third call is the first in C. It leaves no trace."""
        sample = data.take(np.arange(3 * self.rows) % len(data.y))
        with undisturbed(self.model), suppress(Exception):
            whole, parts = infer(sample.x.feed, self.model), self._in_parts(sample)
            if parts is not None and (whole.shape, whole.dtype) == (parts.shape, parts.dtype):
                rounding = 1e-5 * abs(parts).max(where=np.isfinite(parts), initial=0)
                return bool(np.allclose(parts, array_of(whole), rtol=0, atol=rounding))
        return False

    def _in_parts(self, data: Samples) -> Array | None:
        """The prediction, if it is one tensor of rows and C gives it. The last part wraps round."""
        n, parts = len(data.y), []
        for start in range(0, n, self.rows):
            stop = start + self.rows
            part = data.take(slice(start, stop) if stop <= n else np.arange(start, stop) % n)
            if type(output := self._attempt(part.x)) is not Tensor:
                return None
            parts.append(array_of(output))
        return np.concatenate(parts)[:n] if parts[0].shape[:1] == (self.rows,) else None

    def _attempt(self, x: Inputs) -> Any:
        with suppress(Exception):  # if the data is to blame, the eager call raises it again
            return self.compiled.attempt(None, x)
