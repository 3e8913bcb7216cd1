"""`predict` compiles itself once it has been called often on small arrays."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ..autodiff.internal import MODE, Tensor, Unguarded, array_of, infer, is_data, to_array
from . import module as base
from .inputs import as_prediction, output_of

if TYPE_CHECKING:
    from .module import Module

OFTEN = 500
"""The calls that take about as long as loading the compiler and recording."""

_SMALL = 2**14
"""The most elements in an input for which Python's overhead matters."""

_ATTRIBUTE = "_compiled_predict"

_calls: dict[int, int] = {}  # by a model's id, so that the model itself is left as it is


class _Predictor(Unguarded):
    """It lives in an attribute of its model, so the two are collected together."""

    def __init__(self, model: Module) -> None:
        from ..compiler.unasked import Unasked

        self.model = model
        self.attempt: Callable[..., Any] | None = Unasked(partial(_evaluated, model)).attempt

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()  # a pickle or a deep copy has None in its place

    def predict(self, x: Any) -> Any:
        if attempt := self.attempt:
            try:
                output = attempt(self, x)
            except Exception:  # if the input is to blame, the plain call raises it again
                attempt = None
            else:
                if type(output) is Tensor:  # a fresh one, which needs no copy
                    return np.asarray(array_of(output))
                if output is not self:
                    return as_prediction(output)
        output = _plainly(self.model, x)
        self.attempt = attempt and self.attempt
        return output


def prediction(model: Module, x: Any) -> Any:
    """What `model.predict(x)` returns."""
    mode = MODE.get()
    is_nested = mode.observers or mode.transform or mode.inference or mode.training is not None
    is_small = x.size <= _SMALL if type(x) is np.ndarray else _is_short_list(x)
    if is_nested or not is_small:
        return _plainly(model, x)
    predictor = model.__dict__.get(_ATTRIBUTE)
    if predictor is not None and predictor.model is model:  # a shallow copy has another's
        return predictor.predict(x if type(x) is np.ndarray else to_array(x))
    _count(model)
    return _plainly(model, x)


def _is_short_list(x: Any) -> bool:
    if type(x) is not list or not x:
        return False
    return len(x) * (len(x[0]) if type(x[0]) is list else 1) <= _SMALL and is_data(x)


def _count(model: Module) -> None:
    if id(model) not in _calls:
        weakref.finalize(model, _calls.pop, id(model), None)
    calls = _calls[id(model)] = _calls.get(id(model), 0) + 1
    # An override of __call__ is given the array itself, where a recording would give it a tensor.
    if calls >= OFTEN and type(model).__call__ is base.Module.__call__:
        predictor = _Predictor(model)
        if _holders(model) == _holders(predictor):  # else a thread may be iterating over them
            model.__dict__[_ATTRIBUTE] = predictor


def _holders(owner: object) -> int:
    """Of its attributes' dict."""
    return sys.getrefcount(owner.__dict__)


def _plainly(model: Module, x: Any) -> Any:
    with base.evaluating(model):
        return as_prediction(output_of(model, x))


def _evaluated(model: Module, x: Tensor) -> Any:
    with base.evaluating(model):
        return infer(model, x)
