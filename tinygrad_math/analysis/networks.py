"""What the layers' properties imply for a whole network, in evaluation mode."""

from __future__ import annotations

import math
from fractions import Fraction

import numpy as np

from ..autodiff.tensor import Tensor, TensorLike, as_float
from ..nn.module import Module
from .intervals import INF, ceiling
from .stages import Stage, stages


def lipschitz_bound(model: Module) -> float:
    """Π Lip(φₗ) · ‖Wₗ‖₂, a k with ‖f(a) − f(b)‖₂ ≤ k‖a − b‖₂ for all inputs.

    It is ∞ if an activation has no Lipschitz constant, or none could be proved on the whole line.
    """
    constants = [stage.lipschitz() for stage in stages(model)]
    if INF in constants:
        return INF
    return ceiling(math.prod(map(Fraction, constants), start=Fraction(1)))


def _injectivity(layers: list[Stage]) -> tuple[bool | None, Stage | None]:
    """The verdict, and the layer that stands against injectivity."""
    doubtful = next((stage for stage in layers if not stage.injective), None)
    if doubtful is None:
        return True, None
    width = None
    reaches_all = reaches_a_ball = True  # the image of the layers so far
    for stage in layers:
        if stage.injective is False and (reaches_a_ball if stage.affine else reaches_all):
            return False, stage
        if not stage.continuous or type(stage) is Stage:
            break
        if stage.widths:
            width = width or stage.widths[0]
            if stage.widths[1] < width:  # no continuous map into fewer dimensions is injective
                return False, stage
        reaches_a_ball &= bool(stage.injective) and stage.widths in (None, (width, width))
        reaches_all &= reaches_a_ball and stage.affine
    return None, doubtful


def is_injective(model: Module) -> bool | None:
    """Whether different inputs always give different outputs, or None if that is not settled.

    True if every activation is injective and every weight matrix has full column rank. False if
    the first matrix lacks that rank, if a layer is narrower than the input, or if an activation
    that is not injective follows only invertible matrices.
    """
    return _injectivity(stages(model))[0]


def invert(model: Module, y: TensorLike) -> Tensor:
    """The x, in float64, with model(x) = y, for a model that `is_injective`.

    Each layer is undone in turn. Where the model is nearly flat, y's rounding error is magnified.
    """
    layers = stages(model)
    verdict, culprit = _injectivity(layers)
    if culprit:
        raise ValueError(
            f"The model is {'not' if verdict is False else 'not known to be'} injective, because "
            f"of {culprit.label}. It needs strictly monotonic activations, and Linear layers of "
            "full rank that never narrow."
        )
    given = as_float(y).numpy()
    width = next((stage.widths[1] for stage in reversed(layers) if stage.widths), None)
    if width and given.shape[-1:] != (width,):
        raise ValueError(f"The model has {width} outputs, but y has shape {given.shape}.")
    if not (given.size and np.isfinite(given).all()):
        raise ValueError("y must hold at least one output, and no NaN or ∞.")
    x = target = given.reshape(-1, given.shape[-1] if given.ndim else 1).astype(np.float64)
    with np.errstate(all="ignore"):
        for stage in reversed(layers):
            x = stage.inverse(x)
        again = x
        for stage in layers:
            again = stage(again)
    dtypes = [given.dtype, *(p.dtype for p in model.parameters())]
    tolerance = max(float(np.finfo(dtype).eps) for dtype in dtypes) ** 0.5
    miss = np.abs(again - target).max(axis=1)
    if (wrong := np.flatnonzero(~(miss <= tolerance * (1 + np.abs(target).max(axis=1))))).size:
        raise ValueError(
            f"Row {wrong[0]} of y is not an output of the model: undoing the layers gives an input "
            f"that misses it by {miss[wrong[0]]:.3g}. A model that widens reaches few points."
        )
    return Tensor(x.reshape((*given.shape[:-1], -1) if width else given.shape))
