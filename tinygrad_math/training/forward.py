"""The forward passes that `fit` makes to measure a model, in C wherever that pays.

That is quicker than NumPy, and keeps BLAS's threads from spinning through the next epoch. The calls
are the very ones that would be made eagerly, since a model's output may depend on its whole batch.
Each size of part keeps its working memory until the fit ends, which is some tens of MB at most.
"""

from __future__ import annotations

from collections.abc import Callable

from ..autodiff.internal import MODE, infer
from ..compiler.compiled import as_our_own
from ..compiler.unasked import Unasked
from .data import Samples
from .outputs import Outputs, detached, outputs_of, paired_with
from .state import Run

# A build is worth its time for a set with so many multiply-adds in its widest product, in a fit of
# so many epochs.
_LARGE, _MANY_EPOCHS = 2**24, 10

_DECLINED = object()


class Forward:
    """`trains_in_c` says whether the training step runs in C by now."""

    def __init__(self, run: Run, epochs: int, trains_in_c: Callable[[], bool]) -> None:
        self.model, self.widest = run.model, run.widest
        self.epochs, self.trains_in_c = epochs, trains_in_c

    def for_set(self, rows: int) -> Callable[[Samples], Outputs]:
        """`outputs_of` the model on a part of a set of so many rows. Call it inside `infer`."""
        model, pays = self.model, rows * self.widest >= _LARGE and self.epochs >= _MANY_EPOCHS
        compiled = as_our_own(Unasked(lambda x: infer(x.feed, model), "c"))

        def outputs(part: Samples) -> Outputs:
            needs_graph = MODE.get().grad  # as when a metric differentiates the prediction
            in_c = pays and not needs_graph and self.trains_in_c()
            prediction = compiled.attempt(_DECLINED, part.x) if in_c else _DECLINED
            if prediction is _DECLINED:
                return outputs_of(model, part)
            return detached(paired_with(prediction, part))

        return outputs
