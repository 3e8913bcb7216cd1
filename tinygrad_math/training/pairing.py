"""Calling a loss or a metric so that each prediction meets its own target."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from ..autodiff import Op, Tensor
from ..autodiff.internal import Observer, Shape, leaves_of, observing
from ..nn.inputs import signature_of

Measure: TypeAlias = Callable[..., Any]
"""A loss or a metric: a function of (prediction, target)."""

_PREDICTION, _TARGET, _WEIGHT = 1, 2, 4


def pairing(function: Measure) -> Measure:
    """The function, as `fit` calls it."""
    ours, swapped = is_ours(function), _takes_target_first(function)

    def call(prediction: Any, y: Tensor, **weight: Tensor) -> Any:
        return function(y, prediction, **weight) if swapped else function(prediction, y, **weight)

    def paired(prediction: Any, y: Tensor, **weight: Tensor) -> Any:
        y = aligned(prediction, y, ours)
        if ours or len(y) == 1 or not (weight or y.shape[1:] in ((), (1,))):
            return call(prediction, y, **weight)
        with observing(watch := _Watch(prediction, y, weight.get("sample_weight"))):
            value = call(prediction, y, **weight)
        if watch.found:
            given = prediction.shape if isinstance(prediction, Tensor) else "of several outputs"
            raise ValueError(
                f"fit: a loss or metric combines {watch.found}, which broadcasts each sample "
                f"against every other. It is given the shapes {given} and {y.shape}. Make the two "
                "agree, for example with .ravel() on both."
            )
        return value

    return paired


def aligned(prediction: Any, y: Tensor, ours: bool) -> Tensor:
    """The targets, in the shape that a loss gets them in.

    A single column of targets takes the shape, (n,) or (n, 1), of a single column of predictions.
    Beside wider ones it is flat if it holds labels, and else stays as it was given.
    """
    if ours and isinstance(prediction, tuple | dict):
        raise TypeError(
            f"fit: the model returns a {type(prediction).__name__}, and the losses and metrics of "
            "F take one tensor. Pick it out in a function of your own, such as "
            "lambda output, y: F.mse_loss(output[0], y)."
        )
    if not isinstance(prediction, Tensor) or y.shape[1:] not in ((), (1,)):
        return y
    if prediction.shape[1:] == (1,):
        return y.reshape(len(y), 1)
    if prediction.ndim == 3 and 1 in prediction.shape[1 : 3 if ours else 2]:
        return y  # sequences of one step
    return y.reshape(len(y)) if prediction.ndim < 2 or ours or y.dtype.kind != "f" else y


def unwrapped(function: Measure) -> Any:
    """The function or module inside a `functools.partial`."""
    return function.func if isinstance(function, functools.partial) else function


def is_ours(function: Measure) -> bool:
    """Whether it is the library's, and so checks shapes itself."""
    return str(getattr(unwrapped(function), "__module__", "")).startswith("tinygrad_math.")


def setting(function: Measure, name: str) -> Any:
    """An option of one of the library's losses, be it a function, a partial or a module."""
    if not is_ours(function):
        return None
    if isinstance(function, functools.partial):
        return function.keywords.get(name, setting(function.func, name))
    if (parameter := signature_of(function).parameters.get(name)) is not None:
        return None if parameter.default is parameter.empty else parameter.default
    return getattr(function, name, None)


def _takes_target_first(function: Measure) -> bool:
    """Whether it is written f(y_true, y_pred), as in scikit-learn and Keras."""
    try:
        return list(inspect.signature(function).parameters)[:1] == ["y_true"]
    except ValueError:  # a function in C may have no signature
        return False


class _Watch(Observer):
    """Finds predictions broadcast against targets or weights, (n,) against (n, 1)."""

    def __init__(self, prediction: Any, target: Tensor, weight: Tensor | None) -> None:
        self.found: str | None = None
        self.sources = {x: _PREDICTION for x in leaves_of(prediction) if isinstance(x, Tensor)}
        self.sources |= {target: _TARGET} | ({} if weight is None else {weight: _WEIGHT})
        self.crossed = {(len(target),), (len(target), 1)}

    def applied(
        self, op: Op, inputs: Sequence[Tensor], args: Mapping[str, Any], out: Tensor
    ) -> None:
        shapes: dict[int, Shape] = {}
        for x in inputs:
            if source := self.sources.get(x):
                shapes[source] = x.shape
                self.sources[out] = self.sources.get(out, 0) | source
        if not op.elementwise:
            return
        first, second = shapes.get(_PREDICTION), shapes.get(_TARGET)
        if {first, second} == self.crossed:
            self.found = f"predictions of shape {first} with targets of shape {second}"
        elif shapes.get(_WEIGHT) in self.crossed and self.crossed <= set(shapes.values()):
            [other] = self.crossed - {shapes[_WEIGHT]}
            self.found = f"sample_weight of shape {shapes[_WEIGHT]} with values of shape {other}"
