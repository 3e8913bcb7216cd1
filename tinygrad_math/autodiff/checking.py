"""Checking derivatives against finite differences."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .arrays import Array
from .mode import no_grad
from .shapes import concatenate
from .tensor import Tensor, TensorLike, as_tensor
from .transforms import vjp

_TOLERANCE = 1e-5
_REFINEMENTS = 6


def check_gradients(f: Callable[..., Any], *xs: TensorLike, order: int = 1) -> None:
    """Raise AssertionError, naming the worst element, where finite differences disagree with f's
    derivatives at xs, up to the given order.

    Inputs are taken as float64. A random weighting of f's outputs is differentiated by every
    element of every input, and must agree to 1e-5, plus the differences' own rounding error.
    """
    if order < 1 or not xs:
        raise ValueError("check_gradients needs at least one input, and an order of 1 or more.")
    points = [as_tensor(x).numpy().astype(np.float64) for x in xs]
    rng = np.random.default_rng(0)
    with no_grad(), np.errstate(all="ignore"):
        y = vjp(f, *points)[0]
        precision = float(np.finfo(y.dtype).eps)
        for degree in range(1, order + 1):
            y = vjp(f, *points)[0]
            weights = rng.uniform(0.5, 1.5, y.shape) * rng.choice([-1, 1], y.shape)
            _compare(f, points, weights, precision, degree)
            f = _derivative(f, weights)


def _derivative(f: Callable[..., Any], weights: Array) -> Callable[..., Tensor]:
    return lambda *xs: concatenate(vjp(f, *xs)[1](weights), axis=None)


def _compare(
    f: Callable[..., Any], points: list[Array], weights: Array, precision: float, degree: int
) -> None:
    worst, message = 1.0, None
    for position, gradient in enumerate(vjp(f, *points)[1](weights)):
        for at in np.ndindex(gradient.shape):
            claimed = float(gradient._data[at])
            measured, noise = _slope(f, points, position, at, weights, precision)
            error = abs(claimed - measured)
            excess = error and error / (_TOLERANCE * abs(measured) + noise + 1e-300)
            excess = np.inf if np.isnan(excess) else excess
            if excess > worst:
                worst = excess
                message = (
                    f"The derivative of order {degree} is wrong for input {position}, element "
                    f"{list(at)} (value {points[position][at]:.6g}): the rules give {claimed:.9g} "
                    f"and finite differences {measured:.9g}. Unless that point is a kink or "
                    "outside the domain, a gradient rule is at fault."
                )
    if message:
        raise AssertionError(message)


def _slope(
    f: Callable[..., Any],
    points: list[Array],
    position: int,
    at: tuple[int, ...],
    weights: Array,
    precision: float,
) -> tuple[float, float]:
    """A central difference and its error, with the step shrunk until halving it changes nothing."""

    def difference(step: float) -> tuple[float, float]:
        ends = []
        for signed in (step, -step):
            moved = [x.copy() for x in points]
            moved[position][at] += signed
            ends.append(vjp(f, *moved)[0]._data * weights)
        size = np.maximum(np.abs(ends[0]), np.abs(ends[1]))
        # An output that did not move brings no rounding error, unless none moved.
        moving = size[ends[0] != ends[1]]
        scale = np.sum(moving) if moving.size else np.max(size, initial=0.0)
        return float(np.sum(ends[0] - ends[1]) / (2 * step)), float(64 * precision * scale / step)

    step = precision ** (1 / 3) * max(1.0, abs(points[position][at]))
    estimates = []
    for _ in range(_REFINEMENTS):
        (coarse, _), (fine, noise) = difference(step), difference(step / 2)
        estimates.append(((4 * fine - coarse) / 3, noise + abs(fine - coarse)))
        if abs(fine - coarse) <= _TOLERANCE * abs(fine) + noise:
            return estimates[-1]
        step /= 16
    return min(estimates, key=lambda estimate: np.nan_to_num(estimate[1], nan=np.inf))
