"""What all optimizers share: the parameters, the rate, the step count and per-parameter state."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np

from ..autodiff.mode import MODE, Stateful, using
from ..autodiff.op import primitive
from ..autodiff.tensor import Tensor, tick
from ..autodiff.weak import as_number

Rate: TypeAlias = float | Callable[[int], float]


def checked_rate(lr: Any) -> float:
    """The learning rate as a float, if it is one that makes sense."""
    if isinstance(lr, str) or not 0 <= float(lr) < math.inf:
        raise ValueError(f"The learning rate must be a finite number, 0 or more, not {lr!r}.")
    return float(lr)


_scheduled = primitive(
    "schedule", lambda step, lr: np.float64(checked_rate(lr(int(step)))), None, pure=False
)


class Optimizer(Stateful):
    """Subclasses give `_update`, a formula that takes arrays and tensors alike.

    It is given arrays in an eager step, and tensors while `jit` records one. For that reason all
    that changes from step to step is held in tensors.
    """

    def __init__(self, params: Iterable[Tensor], lr: Rate, state: Iterable[str]) -> None:
        if isinstance(params, Tensor) or not isinstance(params, Iterable):
            raise TypeError("An optimizer takes a list of tensors, such as model.parameters().")
        given = list(params)
        if not given:
            raise ValueError("The optimizer was given no parameters. Pass model.parameters().")
        for p in given:
            if not isinstance(p, Tensor) or p.op is not None or p.dtype.kind != "f":
                raise TypeError(
                    f"An optimizer updates float leaves, such as model.parameters(), not {p!r:.80}."
                )
        self.params = tuple(dict.fromkeys(given))
        self._names = tuple(state)
        self._state = tuple(
            tuple(Tensor(np.zeros(p.shape, p.dtype)) for _ in self._names) for p in self.params
        )
        self._steps = Tensor(0.0)
        # For each parameter, the steps that it sat out for want of a gradient; None if none.
        self._missed: tuple[Tensor | None, ...] = (None,) * len(self.params)
        self._rate = Tensor(0.0)
        self.lr = lr

    @property
    def lr(self) -> Rate:
        """The learning rate: a number, or a function of the step index, from 0."""
        return self._schedule or as_number(self._rate)

    @lr.setter
    def lr(self, lr: Rate) -> None:
        if not callable(lr):
            self._rate.data = lr if isinstance(lr, Tensor) else checked_rate(lr)
        self._schedule = lr if callable(lr) else None

    def zero_grad(self) -> None:
        """Set every parameter's `.grad` to None."""
        for p in self.params:
            p.grad = None

    def step(self) -> None:
        """Update each parameter that has a gradient."""
        recording = MODE.get().tape is not None
        with using(grad=False, anomaly=False):
            rate = _scheduled(self._steps, lr=self._schedule) if self._schedule else self._rate
            lr, count = as_number(rate), as_number(self._steps) + 1
            for i, (p, state) in enumerate(zip(self.params, self._state, strict=True)):
                g, missed = p.grad if recording else p._grad, self._missed[i]
                if g is None:
                    self._sit_out(i)
                    continue
                if state and state[0].dtype != p.dtype:  # the model was cast
                    state = tuple(x.astype(p.dtype) for x in state)
                    self._state = (*self._state[:i], state, *self._state[i + 1 :])
                t = count if missed is None else count - as_number(missed)
                held = (p, *state)
                if recording:
                    for x, new in zip(held, self._update(lr, t, g, *held), strict=True):
                        x.data = new
                else:
                    g = g._data if isinstance(g, Tensor) else g
                    updated = self._update(lr, t, g, *[x._data for x in held])
                    for x, new in zip(held, updated, strict=True):
                        x._data, x._stamp = new, tick()
            self._steps.data = count

    def _sit_out(self, i: int) -> None:
        if (missed := self._missed[i]) is None:
            self._missed = (*self._missed[:i], Tensor(1.0), *self._missed[i + 1 :])
        else:
            missed.data = missed + 1

    def _update(self, lr: Any, t: Any, g: Any, w: Any, *state: Any) -> tuple[Any, ...]:
        """The new w and state, in fresh memory, at this parameter's step t = 1, 2, ..."""
        raise NotImplementedError
