"""The forward passes that `fit` makes to measure a model, in C wherever that pays.

That is quicker than NumPy, and keeps BLAS's threads from spinning through the next epoch. The calls
are the very ones that would be made eagerly, since a model's output may depend on its whole batch.
Each size of part keeps its working memory until the fit ends, which is some tens of MB at most.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from ..autodiff.internal import MODE, infer
from ..compiler.compiled import as_our_own
from ..compiler.unasked import Unasked
from .data import Samples
from .outputs import Outputs, detached, outputs_of, paired_with
from .state import Run
from .streams import Stream

# A build is worth its time for a set with so many multiply-adds in its widest product, in a fit of
# so many epochs.
_LARGE, _MANY_EPOCHS = 2**24, 10

_DECLINED = object()


def forward_on(
    data: Samples | Stream, run: Run, epochs: int, trains_in_c: Callable[[], bool]
) -> Callable[[Samples], Outputs]:
    """`outputs_of` the model on a part of the data. Call it inside `infer`."""
    model = run.model
    if isinstance(data, Stream) or len(data.y) * run.widest < _LARGE or epochs < _MANY_EPOCHS:
        return partial(outputs_of, model)
    compiled = Unasked(lambda x: infer(x.feed, model), "c")
    as_our_own(compiled)

    def outputs(part: Samples) -> Outputs:
        needs_graph = MODE.get().grad  # as when a metric differentiates the prediction
        in_c = not needs_graph and trains_in_c()
        prediction = compiled.attempt(_DECLINED, part.x) if in_c else _DECLINED
        if prediction is _DECLINED:
            return outputs_of(model, part)
        return detached(paired_with(prediction, part))

    return outputs
