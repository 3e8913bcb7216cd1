"""Checking derivatives against finite differences."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..backward import ancestors
from ..interface.arrays import Array
from ..mode import MODE, using
from ..ops.shapes import concatenate
from ..tensor import Tensor, TensorLike, as_tensor
from .derivatives import as_output, pull_back, vjp

_TOLERANCE = 1e-5
_REFINEMENTS = 6


def check_gradients(f: Callable[..., Any], *xs: TensorLike, order: int = 1) -> None:
    """Raise AssertionError, naming the worst element, where finite differences disagree with f's
    derivatives at xs, up to the given order.

    Inputs are taken as float64. A random weighting of f's outputs is differentiated by every
    element of every input, and must agree to 1e-5, plus the differences' own error. That error is
    far larger if f computes in float32.
    """
    if order < 1 or not xs:
        raise ValueError("check_gradients needs at least one input, and an order of 1 or more.")
    points = [as_tensor(x).numpy().astype(np.float64) for x in xs]
    rng = np.random.default_rng(0)
    with using(grad=True, transform=True, observers=MODE.get().tapes), np.errstate(all="ignore"):
        for degree in range(1, order + 1):
            check = _Check(f, points, rng)
            check.refuse_bypass(xs)
            check.compare(degree)
            f = _derivative(f, check.weights)


def _derivative(f: Callable[..., Any], weights: Array) -> Callable[..., Tensor]:
    return lambda *xs: concatenate(vjp(f, *xs)[1](weights), axis=None)


class _Check:
    """The first derivatives of Σ weights · f at one point, by the rules and by differences."""

    def __init__(
        self, f: Callable[..., Any], points: list[Array], rng: np.random.Generator
    ) -> None:
        self.f, self.points = f, points
        self.variables, self.y = self.evaluate(points)
        self.weights = rng.uniform(0.5, 1.5, self.y.shape) * rng.choice([-1, 1], self.y.shape)
        self.weights *= ~np.isinf(self.y._value)  # such as a masked logit: it cannot move
        inner, self.leaves = ancestors(self.y)
        self.nodes = [*self.variables, *(x for x in inner if x.dtype.kind == "f")]
        self.precision = max(float(np.finfo(node.dtype).eps) for node in self.nodes)
        self.roundings: dict[bytes, float] = {}

    def evaluate(self, points: Sequence[Array]) -> tuple[list[Tensor], Tensor]:
        variables = [Tensor(x, requires_grad=True).copy() for x in points]
        return variables, as_output(self.f(*variables))

    def refuse_bypass(self, xs: Sequence[TensorLike]) -> None:
        """Zero would agree with zero, and nothing would have been checked."""
        for position, (x, variable) in enumerate(zip(xs, self.variables, strict=True)):
            if isinstance(x, Tensor) and x in self.leaves and variable.inputs[0] not in self.leaves:
                raise ValueError(
                    f"check_gradients: the function ignores its argument {position} and uses the "
                    "original tensor. It is called with moved copies, so compute from those."
                )

    def compare(self, degree: int) -> None:
        worst, message = 1.0, None
        for position, gradient in enumerate(pull_back(self.y, self.variables, self.weights)):
            for at in np.ndindex(gradient.shape):
                claimed = float(gradient._value[at])
                measured, doubt = self.slope(position, at)
                error = abs(claimed - measured)
                excess = error and error / (_TOLERANCE * abs(measured) + doubt + 1e-300)
                excess = np.inf if np.isnan(excess) else excess
                if excess > worst:
                    worst = excess
                    message = (
                        f"The derivative of order {degree} is wrong for input {position}, element "
                        f"{list(at)} (value {self.points[position][at]:.6g}): the rules give "
                        f"{claimed:.9g} and finite differences {measured:.9g}. Unless that point "
                        "is a kink or outside the domain, a gradient rule is at fault."
                    )
        if message:
            raise AssertionError(message)

    def slope(self, position: int, at: tuple[int, ...]) -> tuple[float, float]:
        """A central difference and its error. The step shrinks until halving it changes nothing."""

        def change(step: float) -> Any:
            ends = []
            for signed in (step, -step):
                moved = [x.copy() for x in self.points]
                moved[position][at] += signed
                ends.append(self.evaluate(moved)[1]._value.astype(np.float64))
            return np.where(ends[0] == ends[1], 0, ends[0] - ends[1]) / (2 * step)

        step = self.precision ** (1 / 3) * max(1.0, abs(self.points[position][at]))
        estimates = []
        for _ in range(_REFINEMENTS):
            wide, narrow = change(step), change(step / 2)
            coarse, fine = (float(np.sum(x * self.weights)) for x in (wide, narrow))
            noise = 4 * self.rounding((wide != 0) | (narrow != 0)) / step
            estimates.append(((4 * fine - coarse) / 3, noise + abs(fine - coarse)))
            if abs(fine - coarse) <= _TOLERANCE * abs(fine) + noise:
                return estimates[-1]
            step /= 16
        return min(estimates, key=lambda estimate: np.nan_to_num(estimate[1], nan=np.inf))

    def rounding(self, moved: Any) -> float:
        """A bound on the rounding error in the outputs that moved, or in all if none did.

        Each node is off by about eps · |value|, and its gradient carries that to the output.
        """
        if (key := moved.tobytes()) not in self.roundings:
            weights = self.weights * moved if moved.any() else self.weights
            slopes = pull_back(self.y, self.nodes, weights)
            self.roundings[key] = sum(
                float(np.finfo(node.dtype).eps) * _finite_sum(slope._value, node._value)
                for node, slope in zip(self.nodes, slopes, strict=True)
            )
        return self.roundings[key]


def _finite_sum(slope: Any, value: Any) -> float:
    terms = np.abs(np.multiply(slope, value, dtype=np.float64))
    return float(np.sum(terms, where=np.isfinite(terms)))
