"""What the exporters share: running a model on its example, and recording that."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ..autodiff.internal import Array, Tensor, as_tensor, drawing_from, infer, leaves_of, same
from ..autodiff.program import Impure, Program, record_pure
from ..autodiff.program.streams import GLOBAL_STREAMS, stream_state
from ..nn import Module, Sequential
from ..nn.inputs import Inputs, InputsLike, inputs_of
from ..nn.module import evaluating

EVALUATE = "Do that only while `self.training` is true, and call eval() on any module in use."


@contextlib.contextmanager
def evaluated(
    who: str, model: Callable[..., Any], example: InputsLike
) -> Iterator[tuple[Callable[..., Any], list[Array], Module]]:
    """The model as a function of the example's arrays, those arrays, and the module behind it.

    Within the block it is in evaluation mode. A draw does not move the library's stream.
    """
    if not callable(model) or isinstance(model, type):
        raise TypeError(
            f"{who} takes a module or a function of tensors, not {model!r:.60}. For a "
            "scikit-learn estimator, pass its network_."
        )
    owner = getattr(model, "__self__", model)  # so that model.encode is evaluated, too
    if isinstance(owner, Module) and getattr(model, "__func__", None) is Module.predict:
        model = owner  # the same, but on tensors
    inputs = _inputs(model, example)

    def run(*tensors: Tensor) -> Any:
        return infer(inputs.holding(tensors).feed, model)

    module = owner if isinstance(owner, Module) else Sequential()
    streams = list(map(stream_state, GLOBAL_STREAMS))
    with evaluating(module), drawing_from(np.random.default_rng(0)), np.errstate(all="ignore"):
        yield run, [as_tensor(x).numpy() for x in inputs.arrays().values()], module
    if not same(streams, list(map(stream_state, GLOBAL_STREAMS))):
        raise ValueError(
            f"{who}: the model draws random numbers with np.random or random, and a file would "
            "repeat one draw. Pass the noise in as an input."
        )


def _inputs(model: Callable[..., Any], example: InputsLike) -> Inputs:
    """A tuple of arrays is never the rows of one, and a NumPy scalar in it is an input too."""
    if not (isinstance(example, tuple) and all(hasattr(x, "shape") for x in example)):
        return inputs_of(model, example)
    arrays = getattr(example, "_make", tuple)(map(as_tensor, example))
    return inputs_of(model, arrays, several=True)


def record_for(who: str, file: str, run: Callable[..., Any], arrays: Sequence[Array]) -> Program:
    """The program of a function that keeps no state, and hands no value to Python."""
    try:
        return record_pure(lambda *xs: tuple(map(as_tensor, leaves_of(run(*xs)))), *arrays)
    except Impure as error:
        raise ValueError(
            f"{who}: the model assigns to its state at {error.where}, and {file} keeps none. "
            f"{EVALUATE}"
            if error.assigns
            else f"{who}: {error.where} hands a value to Python, so the recorded graph might "
            "hold for the example only. Stay with tensors, and choose with tm.where."
        ) from None
