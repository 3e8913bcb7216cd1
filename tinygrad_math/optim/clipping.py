"""Holding the gradient to a greatest length."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np

from ..autodiff import Tensor, minimum, sqrt, square
from .groups import distinct_leaves
from .optimizer import checked
from .packing import working_dtype


def clip_grad_norm(params: Iterable[Tensor] | Tensor, max_norm: float) -> Tensor:
    """Scale every `.grad` by min(1, max_norm / (‖g‖ + 1e-6)), and return ‖g‖ as it was.

    g is all the gradients as one vector. Its length is taken in float64, where the squares of an
    exploding float32 gradient do not overflow.
    """
    if not isinstance(max_norm, Tensor) and max_norm != math.inf:
        max_norm = checked("max_norm", max_norm)
    leaves = distinct_leaves([params] if isinstance(params, Tensor) else params)
    grads = {p: g for p in leaves if (g := p.grad) is not None}
    length = sqrt(
        sum((square(g.astype(np.float64, copy=False)).sum() for g in grads.values()), Tensor(0.0))
    )
    scale = minimum(max_norm / (length + 1e-6), 1)
    for p, g in grads.items():
        p.grad = g * scale.astype(working_dtype(g))
    return length
