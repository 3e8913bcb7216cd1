"""What the layers' properties imply for a whole network, in evaluation mode."""

from __future__ import annotations

import math
import warnings
from fractions import Fraction

import numpy as np

from ..autodiff import Tensor, jacobian, no_grad
from ..autodiff.internal import Array, TensorLike, as_float
from ..nn.module import Module
from ..nn.structure import undisturbed
from .prover.intervals import INF, ceiling
from .stages import Stage, stages

_REFINEMENTS, _DOUBT = 20, 1e-3


def lipschitz_bound(model: Module) -> float:
    """Π Lip(φₗ) · ‖Wₗ‖₂, a k with ‖f(a) − f(b)‖₂ ≤ k‖a − b‖₂ for all inputs.

    It is ∞ if an activation has no Lipschitz constant, or none could be proved on the whole line.

    It takes the models that `is_injective` reads, with LayerNorm and softmax too, and raises on
    others.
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

    It reads an MLP or Sequential, in evaluation mode, of Linear, Standardize, BatchNorm1d, Dropout
    and elementwise activations. Any other module gives None.
    """
    return _injectivity(stages(model))[0]


def _run(layers: list[Stage], x: Array) -> Array:
    for stage in layers:
        x = stage(x)
    return x


def _solve(model: Module, layers: list[Stage], y: Array, eps: float) -> Array:
    """For each row of y, an input that gives it to half of the digits that `eps` leaves."""
    x = y
    for stage in reversed(layers):
        x = stage.inverse(x)
    unit = min(1.0, np.abs(_run(layers, np.outer([1, -1], np.ones(x.shape[1])))).max())
    allowed = eps**0.5 * (unit + np.abs(y).max(axis=1))
    for row in np.flatnonzero(~(np.abs(_run(layers, x) - y).max(axis=1) <= allowed)):
        # A layer that widens magnifies the part of y's rounding that no input could explain.
        x[row], miss = _refine(model, layers, x[[row]], y[row], allowed[row])
        if not miss <= allowed[row]:
            raise ValueError(
                f"Row {row} of y is not an output of the model, or is too rounded to undo: the "
                f"nearest found misses it by {miss:.3g}. A model that widens reaches few points."
            )
    return x


def _refine(
    model: Module, layers: list[Stage], x: Array, y: Array, allowed: float
) -> tuple[Array, float]:
    """Damped Gauss-Newton steps from the one row x until it nearly gives y; and its miss."""
    error = y - _run(layers, x)[0]
    with undisturbed(model), no_grad():
        for _ in range(_REFINEMENTS):
            slopes = jacobian(model.eval())(x).numpy().reshape(y.size, x.size)
            if not (np.isfinite(slopes).all() and np.isfinite(error).all()):
                break
            step = np.linalg.lstsq(slopes.astype(np.float64), error, rcond=0)[0]
            tries = x + 0.5 ** np.arange(30)[:, None] * step
            errors = y - _run(layers, tries)
            best = np.linalg.norm(errors, axis=1).argmin()
            x, error = tries[[best]], errors[best]
            if np.abs(error).max() <= allowed:
                break
    return x[0], float(np.abs(error).max())


def invert(model: Module, y: TensorLike) -> Tensor:
    """The x, in float64, with model(x) = y, for a model that `is_injective`.

    Each layer is undone in turn. It warns where the model is so flat that y's rounding matters.

    That is where it moves x by more than 0.001 · (1 + max |x|). It refuses a y that the model
    cannot produce, or that has saturated an activation.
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
    target = given.reshape(-1, given.shape[-1] if given.ndim else 1).astype(np.float64)
    dtypes = [given.dtype, *(p.dtype for p in model.parameters())]
    eps = max(float(np.finfo(dtype).eps) for dtype in dtypes)
    with np.errstate(all="ignore"):
        x = _solve(model, layers, target, eps)
        rounding = eps * np.random.default_rng(0).choice([-1, 1], target.shape)
        try:
            doubt = np.abs(_solve(model, layers, target * (1 + rounding), eps) - x).max(axis=1)
        except ValueError:
            doubt = np.full(len(x), INF)
    if (doubt > _DOUBT * (1 + np.abs(x).max(axis=1))).any():
        warnings.warn(
            f"The model is so flat that rounding y can move the input found by {doubt.max():.2g}. "
            "Give y more digits, by computing it after model.astype('float64').",
            RuntimeWarning,
            stacklevel=2,
        )
    return Tensor(x.reshape((*given.shape[:-1], -1) if width else given.shape))
