"""Calling a loss or a metric so that each prediction meets its own target."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from ..autodiff import Op, Tensor
from ..autodiff.internal import Observer, Shape, observing

Measure: TypeAlias = Callable[[Any, Tensor], Any]
"""A loss or a metric: a function of (prediction, target)."""

_PREDICTION, _TARGET = 1, 2


def pairing(function: Measure) -> Measure:
    """The function, as `fit` calls it.

    A single column of targets takes the shape, (n,) or (n, 1), of a single column of predictions.
    Beside wider ones it is flat if it holds labels, and else stays as it was given.
    """
    ours, swapped = _is_ours(function), _takes_target_first(function)

    def call(prediction: Any, y: Tensor) -> Any:
        return function(y, prediction) if swapped else function(prediction, y)

    def paired(prediction: Any, y: Tensor) -> Any:
        if not isinstance(prediction, Tensor) or y.shape[1:] not in ((), (1,)):
            return call(prediction, y)
        if prediction.shape[1:] == (1,):
            y = y.reshape(len(y), 1)
        elif prediction.ndim < 2 or ours or y.dtype.kind != "f":
            y = y.reshape(len(y))
        if ours or len(y) == 1:
            return call(prediction, y)
        with observing(watch := _Watch(prediction, y)):
            value = call(prediction, y)
        if watch.found:
            raise ValueError(
                f"fit: a loss or metric combines predictions of shape {watch.found[0]} with "
                f"targets of shape {watch.found[1]}, which broadcasts each sample against every "
                f"other. It is given the shapes {prediction.shape} and {y.shape}. Make the two "
                "agree, for example with .ravel() on both."
            )
        return value

    return paired


def _is_ours(function: Measure) -> bool:
    """Whether it is the library's, and so checks shapes itself."""
    home = getattr(getattr(function, "func", function), "__module__", None) or ""
    return home.startswith("tinygrad_math.")


def _takes_target_first(function: Measure) -> bool:
    """Whether it is written f(y_true, y_pred), as in scikit-learn and Keras."""
    try:
        return list(inspect.signature(function).parameters)[:1] == ["y_true"]
    except ValueError:  # a function in C may have no signature
        return False


class _Watch(Observer):
    """Finds predictions broadcast against targets, (n,) against (n, 1)."""

    def __init__(self, prediction: Tensor, target: Tensor) -> None:
        self.found: tuple[Shape, Shape] | None = None
        self.sources = {prediction: _PREDICTION, target: _TARGET}
        self.crossed = {(len(target),), (len(target), 1)}

    def applied(
        self, op: Op, inputs: Sequence[Tensor], args: Mapping[str, Any], out: Tensor
    ) -> None:
        shapes: dict[int, Shape] = {}
        for x in inputs:
            if source := self.sources.get(x):
                shapes[source] = x.shape
                self.sources[out] = self.sources.get(out, 0) | source
        if op.elementwise and {shapes.get(_PREDICTION), shapes.get(_TARGET)} == self.crossed:
            self.found = shapes[_PREDICTION], shapes[_TARGET]
