"""Cauchy's method on any function, with the whole path kept."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ..autodiff import Tensor, no_grad, value_and_grad
from ..autodiff.internal import Array, TensorLike, as_float, as_tensor, infer
from .optimizer import Rate, checked, checked_count, checked_rate

_STATIONARY = 1e-6


@dataclass(frozen=True, eq=False)
class Descent:
    """A run of `gradient_descent`.

    `path` has every point, w0 first, `values` has f at each, and `rates` has each step's rate.
    `converged` says whether ‖∇f‖ ended within `tol`, or within 1e-6 if none was given.
    """

    path: Array
    """Every point visited, w0 first."""
    values: Array
    """f at each point."""
    rates: Array
    """The rate of each step."""
    converged: bool
    """Whether ‖∇f‖ at the last point is within `tol`, or within 1e-6 if none was given."""

    @property
    def w(self) -> Array:
        """The last point."""
        return np.array(self.path[-1])


def gradient_descent(
    f: Callable[[Tensor], TensorLike],
    w0: TensorLike,
    lr: Rate | Literal["backtracking"],
    steps: int,
    tol: float | None = None,
) -> Descent:
    """wᵢ₊₁ = wᵢ − εᵢ∇f(wᵢ), for `steps` steps or until ‖∇f‖ ≤ tol.

    εᵢ is `lr`, or `lr(i)`. "backtracking" starts from twice the last rate, and halves it until f
    falls by ε‖∇f‖²/2. A run that meets a NaN or an infinity stops before it, with a warning.
    """
    if isinstance(lr, str) and lr != "backtracking":
        raise ValueError(f"lr is a number, a function of the step or 'backtracking', not {lr!r}.")
    if not (isinstance(lr, str) or callable(lr)):
        checked_rate(lr)
    steps = checked_count("steps", steps, least=0)
    enough = _STATIONARY if tol is None else checked("tol", tol)
    w = as_float(w0).numpy()
    value, g = _evaluate(f, w)
    if not all_finite(w, value, g):
        raise ValueError(
            f"At w0 the function is {value} and its gradient {g}. Start where both are finite."
        )
    path, values, rates = [w], [value], list[float]()
    for i in range(steps):
        if tol is not None and _length(g) <= tol:
            break
        if isinstance(lr, str):
            rate = _backtrack(f, w, value, g, 2 * rates[-1] if rates else 1.0)
        else:
            rate = checked_rate(lr(i) if callable(lr) else lr)
        with np.errstate(all="ignore"):
            w = w - rate * g
        value, g = _evaluate(f, w)
        if not all_finite(w, value, g):
            warnings.warn(
                f"gradient_descent stopped at step {i + 1}, where the function or its gradient is "
                "not finite. Lower lr, or pass lr='backtracking'.",
                RuntimeWarning,
                stacklevel=2,
            )
            return Descent(np.array(path), np.array(values), np.array(rates), False)
        path.append(w)
        values.append(value)
        rates.append(rate)
    return Descent(np.array(path), np.array(values), np.array(rates), _length(g) <= enough)


def all_finite(*values: Any) -> bool:
    return all(np.isfinite(value).all() for value in values)


def _length(g: Array) -> float:
    return float(np.hypot.reduce(g, axis=None, initial=0))


def _evaluate(f: Callable[[Tensor], TensorLike], w: Array) -> tuple[float, Array]:
    with no_grad(), np.errstate(all="ignore"):
        value, g = value_and_grad(f)(w)
    return value.item(), g.numpy()


def _backtrack(
    f: Callable[[Tensor], TensorLike], w: Array, value: float, g: Array, rate: float
) -> float:
    """Armijo's search. It also ends once the step is too short to move w."""
    length = _length(g)
    if not length:
        return rate / 2
    rate = min(rate, float(np.finfo(w.dtype).max))
    with np.errstate(all="ignore"):
        while ((trial := w - rate * g) != w).any():
            if as_tensor(infer(f, Tensor(trial))).item() <= value - rate * length * length / 2:
                break
            rate /= 2
    return rate
