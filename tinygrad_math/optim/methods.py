"""Gradient descent and its variants, with PyTorch's arguments, defaults and trajectories."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ..autodiff.tensor import Tensor
from .optimizer import Optimizer, Rate


class SGD(Optimizer):
    """v ← momentum · v + g, and w ← w − lr · v."""

    def __init__(self, params: Iterable[Tensor], lr: Rate = 1e-3, momentum: float = 0.0) -> None:
        self.momentum = float(momentum)
        super().__init__(params, lr, ["momentum_buffer"] if momentum else [])

    def _update(self, lr: Any, t: Any, g: Any, w: Any, *state: Any) -> tuple[Any, ...]:
        if not state:
            return (w - lr * g,)
        v = self.momentum * state[0] + g
        return w - lr * v, v


class Adam(Optimizer):
    """w ← w − lr · m̂ / (√v̂ + eps), for the bias-corrected running means m̂ of g and v̂ of g²."""

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: Rate = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
    ) -> None:
        self.betas, self.eps = (float(betas[0]), float(betas[1])), float(eps)
        super().__init__(params, lr, ["exp_avg", "exp_avg_sq"])

    def _update(self, lr: Any, t: Any, g: Any, w: Any, *state: Any) -> tuple[Any, ...]:
        (m, v), (b1, b2) = state, self.betas
        m = b1 * m + (1 - b1) * g
        v = b2 * v + (1 - b2) * (g * g)
        # Both corrections are folded into numbers, which spares two passes over the arrays.
        root = (1 - b2**t) ** 0.5
        return w - lr * root / (1 - b1**t) * (m / (v**0.5 + self.eps * root)), m, v
