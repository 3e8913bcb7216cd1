"""Gradient descent and its variants, with PyTorch's arguments, defaults and trajectories.

In each formula g is the gradient, negated to `maximize`, plus weight_decay · w.
"""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from .groups import Params
from .optimizer import Optimizer, Rate, checked


class _Method(Optimizer):
    def __init__(self, params: Params, lr: Rate, weight_decay: float, maximize: bool) -> None:
        self.weight_decay, self.maximize = checked("weight_decay", weight_decay), bool(maximize)
        super().__init__(params, lr)

    def _update(self, lr: Any, t: Any, g: Any, w: Any, *state: Any) -> tuple[Any, ...]:
        g = -g if self.maximize else g
        if self.weight_decay:
            g, w = self._decay(lr, g, w)
        return self._move(lr, t, g, w, *state)

    def _decay(self, lr: Any, g: Any, w: Any) -> tuple[Any, Any]:
        return g + self.weight_decay * w, w

    def _move(self, lr: Any, t: Any, g: Any, w: Any, *state: Any) -> tuple[Any, ...]:
        raise NotImplementedError


class SGD(_Method):
    """v ← momentum · v + (1 − dampening) g, from v = g, and w ← w − lr · v.

    With `nesterov` the step is lr · (g + momentum · v).
    """

    _SETTINGS = ("momentum", "dampening", "weight_decay", "nesterov", "maximize")

    def __init__(
        self,
        params: Params,
        lr: Rate = 1e-3,
        momentum: float = 0.0,
        dampening: float = 0.0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        self.momentum = checked("momentum", momentum)
        self.dampening, self.nesterov = checked("dampening", dampening), bool(nesterov)
        if nesterov and (dampening or not momentum):
            raise ValueError("nesterov=True needs a momentum above 0, and no dampening.")
        super().__init__(params, lr, weight_decay, maximize)

    def _slots(self) -> dict[str, float]:
        return {"momentum_buffer": 0} if self.momentum else {}

    def _move(self, lr: Any, t: Any, g: Any, w: Any, *state: Any) -> tuple[Any, ...]:
        if not state:
            return (w - lr * g,)
        v = self.momentum * state[0] + ((1 - self.dampening * (t > 1)) * g if self.dampening else g)
        return w - lr * (g + self.momentum * v if self.nesterov else v), v


class Adagrad(_Method):
    """s ← s + g², and w ← w − lr / (1 + (t − 1) lr_decay) · g / (√s + eps)."""

    _SETTINGS = ("lr_decay", "weight_decay", "initial_accumulator_value", "eps", "maximize")

    def __init__(
        self,
        params: Params,
        lr: Rate = 1e-2,
        lr_decay: float = 0.0,
        weight_decay: float = 0.0,
        initial_accumulator_value: float = 0.0,
        eps: float = 1e-10,
        *,
        maximize: bool = False,
    ) -> None:
        self.lr_decay, self.eps = checked("lr_decay", lr_decay), checked("eps", eps)
        self.initial_accumulator_value = checked(
            "initial_accumulator_value", initial_accumulator_value
        )
        super().__init__(params, lr, weight_decay, maximize)

    def _slots(self) -> dict[str, float]:
        return {"sum": self.initial_accumulator_value}

    def _move(self, lr: Any, t: Any, g: Any, w: Any, *state: Any) -> tuple[Any, ...]:
        s = state[0] + g * g
        return w - lr / (1 + (t - 1) * self.lr_decay) * (g / (np.sqrt(s) + self.eps)), s


class RMSprop(_Method):
    """s ← α s + (1 − α) g², and w ← w − lr · g / (√s + eps).

    `centered` takes the square of g's running mean from s, and `momentum` smooths the steps.
    """

    _SETTINGS = ("alpha", "eps", "weight_decay", "momentum", "centered", "maximize")

    def __init__(
        self,
        params: Params,
        lr: Rate = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        momentum: float = 0.0,
        centered: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        self.alpha, self.eps = checked("alpha", alpha, below=1), checked("eps", eps)
        self.momentum, self.centered = checked("momentum", momentum), bool(centered)
        super().__init__(params, lr, weight_decay, maximize)

    def _slots(self) -> dict[str, float]:
        kept = {"square_avg": True, "grad_avg": self.centered, "momentum_buffer": self.momentum}
        return {name: 0 for name, wanted in kept.items() if wanted}

    def _move(self, lr: Any, t: Any, g: Any, w: Any, *state: Any) -> tuple[Any, ...]:
        spread = self.alpha * state[0] + (1 - self.alpha) * (g * g)
        new = [spread]
        if self.centered:
            mean = self.alpha * state[1] + (1 - self.alpha) * g
            spread = np.maximum(spread - mean * mean, 0)
            new.append(mean)
        step = g / (np.sqrt(spread) + self.eps)
        if self.momentum:
            step = self.momentum * state[-1] + step
            new.append(step)
        return w - lr * step, *new


class Adam(_Method):
    """w ← w − lr · m̂ / (√v̂ + eps), for the bias-corrected running means m̂ of g and v̂ of g².

    `amsgrad` divides by the largest v so far.
    """

    _SETTINGS: ClassVar[tuple[str, ...]] = ("betas", "eps", "weight_decay", "amsgrad", "maximize")

    def __init__(
        self,
        params: Params,
        lr: Rate = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        if np.shape(betas) != (2,):
            raise ValueError(f"betas is a pair, such as (0.9, 0.999), not {betas!r:.60}.")
        self.betas = checked("betas[0]", betas[0], below=1), checked("betas[1]", betas[1], below=1)
        self.eps, self.amsgrad = checked("eps", eps), bool(amsgrad)
        super().__init__(params, lr, weight_decay, maximize)

    def _slots(self) -> dict[str, float]:
        return {"exp_avg": 0, "exp_avg_sq": 0, **({"max_exp_avg_sq": 0} if self.amsgrad else {})}

    def _move(self, lr: Any, t: Any, g: Any, w: Any, *state: Any) -> tuple[Any, ...]:
        (b1, b2), (m, v, *peak) = self.betas, state
        m *= b1  # in place on arrays, which saves a third of the time
        m += (1 - b1) * g
        v *= b2
        v += (1 - b2) * g * g
        peak = [np.maximum(x, v) for x in peak]
        root = (1 - b2**t) ** 0.5  # both corrections are folded into numbers
        step = m / (np.sqrt(peak[0] if peak else v) + self.eps * root)
        step *= lr * root / (1 - b1**t)
        w -= step
        return w, m, v, *peak


class AdamW(Adam):
    """Adam whose weight decay stays out of g: before each step, w ← (1 − lr · weight_decay) w."""

    def __init__(
        self,
        params: Params,
        lr: Rate = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay, amsgrad, maximize=maximize)

    def _decay(self, lr: Any, g: Any, w: Any) -> tuple[Any, Any]:
        return g, (1 - lr * self.weight_decay) * w
