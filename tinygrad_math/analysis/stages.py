"""A stack of layers as maps whose Lipschitz constant, injectivity and inverse can be worked out."""

from __future__ import annotations

import functools
import math
from fractions import Fraction
from typing import Any

import numpy as np

from .. import nn
from ..autodiff.internal import Array, Tensor
from ..nn.structure import acts_as, in_sequence, undisturbed
from .prover.intervals import INF
from .prover.prover import LINE, Prover

_EPSILON = float(np.finfo(np.float64).eps)
_EXACT_RANK = 32_000  # rows · columns², up to which a doubtful rank is settled in fractions


class Stage:
    """A layer of which nothing is known. None stands for "not known" throughout."""

    widths: tuple[int, int] | None = None
    """Its inputs and outputs, if it fixes them."""
    affine = False
    continuous: bool | None = None
    injective: bool | None = None

    def __init__(self, name: str, module: nn.Module) -> None:
        self.module = module
        self.label = f"{type(module).__name__}{f' (layer {name})' if name else ''}"

    def lipschitz(self) -> float:
        raise ValueError(
            f"No Lipschitz constant is known for {self.label}. The model must be a Sequential or "
            "MLP of Linear, Standardize, LayerNorm, BatchNorm1d with running statistics, Dropout, "
            "softmax and elementwise activations."
        )

    def inverse(self, y: Array) -> Array:
        raise NotImplementedError

    def __call__(self, x: Array) -> Array:
        return np.asarray(self.module.predict(x), np.float64)


class _Bounded(Stage):
    """A layer with a known Lipschitz constant, and no more."""

    continuous = True

    def __init__(self, name: str, module: nn.Module, constant: float) -> None:
        super().__init__(name, module)
        self.constant = constant

    def lipschitz(self) -> float:
        return self.constant * (1 + 4 * _EPSILON)


class _Affine(Stage):
    """x Wᵀ + b, where a W with one axis stands for a diagonal matrix."""

    affine = continuous = True

    def __init__(self, name: str, module: nn.Module, weight: Array, bias: Array) -> None:
        super().__init__(name, module)
        if not (np.isfinite(weight).all() and np.isfinite(bias).all()):
            raise ValueError(f"{self.label} holds NaN or ∞, so its training has diverged.")
        self.weight, self.bias, self.widths = weight, bias, (weight.shape[-1], len(weight))

    @functools.cached_property
    def singular_values(self) -> tuple[float, float]:
        """Bounds on the least and the greatest, which allow for the decomposition's rounding."""
        w = self.weight
        values = np.abs(w) if w.ndim == 1 else np.linalg.svd(w, compute_uv=False)
        error = 4 * max(w.shape) * _EPSILON * values.max()
        return float(values.min() - error), float(values.max() + error)

    def lipschitz(self) -> float:
        return self.singular_values[1]

    @functools.cached_property
    def injective(self) -> bool | None:  # type: ignore[override]
        w = self.weight
        if w.ndim == 1:
            return bool(w.all())
        if len(w) < w.shape[1] or not w.any(axis=0).all():
            return False
        if self.singular_values[0] > 0:
            return True
        if np.unique(w, axis=1).shape != w.shape:
            return False
        return _has_full_column_rank(w) if w.size * w.shape[1] <= _EXACT_RANK else None

    def inverse(self, y: Array) -> Array:
        if self.weight.ndim == 1:
            return (y - self.bias) / self.weight  # type: ignore[no-any-return]
        return np.asarray(np.linalg.lstsq(self.weight, (y - self.bias).T, rcond=0)[0].T)

    def __call__(self, x: Array) -> Array:
        scaled: Array = x * self.weight if self.weight.ndim == 1 else x @ self.weight.T
        return np.asarray(scaled + self.bias)


def _has_full_column_rank(w: Array) -> bool:
    rows = [[Fraction(x) for x in row] for row in w.tolist()]
    for _ in range(w.shape[1]):
        pivot = next((row for row in rows if row[0]), None)
        if pivot is None:
            return False
        rows = [
            [x - row[0] / pivot[0] * p for x, p in zip(row[1:], pivot[1:], strict=True)]
            for row in rows
            if row is not pivot
        ]
    return True


class _Elementwise(Stage):
    """An activation, with the properties that all of its `provers` show on the whole line."""

    def __init__(self, name: str, module: nn.Module, provers: list[Prover]) -> None:
        super().__init__(name, module)
        self.provers = provers

    def _all(self, quality: str) -> bool | None:
        answers = {prover.holds(quality) for prover in self.provers}
        return False if False in answers else None if None in answers else True

    @property
    def continuous(self) -> bool | None:  # type: ignore[override]
        return self._all("continuous")

    @property
    def injective(self) -> bool | None:  # type: ignore[override]
        return self._all("injective")

    def lipschitz(self) -> float:
        return float(max(prover.finding("lipschitz").value[1] for prover in self.provers))

    def inverse(self, y: Array) -> Array:
        """By bisection: an activation that is proved injective is strictly monotonic."""
        sign = 1 if self.provers[0].holds("monotonic") == "strictly increasing" else -1
        reach = np.ones_like(y)
        for _ in range(128):
            outside = ~((sign * self(-reach) < sign * y) & (sign * y < sign * self(reach)))
            if not outside.any():
                break
            reach[outside] *= 2
        else:
            raise ValueError(
                f"y asks {self.label} for the value {y[outside][0]:.9g}, which is outside its "
                "range or where it has saturated. No input can be recovered from that."
            )
        low, high = -reach, reach
        for _ in range(80 + int(math.log2(reach.max()))):
            middle = low / 2 + high / 2
            below = sign * self(middle) < sign * y
            low, high = np.where(below, middle, low), np.where(below, high, middle)
        return high


def _array(x: Tensor | None, default: float = 0.0) -> Array:
    return np.array(default) if x is None else x.numpy().astype(np.float64)


def _stage(name: str, module: nn.Module, memory: dict[Any, Any]) -> Stage:
    m: Any = module
    if acts_as(m, nn.Linear):
        return _Affine(name, m, _array(m.weight), _array(m.bias))
    if acts_as(m, nn.Standardize):
        return _Affine(name, m, 1 / _array(m.std), -_array(m.mean) / _array(m.std))
    if acts_as(m, nn.BatchNorm1d) and m.running_mean is not None:
        scale = _array(m.weight, 1) / np.sqrt(_array(m.running_var) + m.eps)
        return _Affine(name, m, scale, _array(m.bias) - scale * _array(m.running_mean))
    if acts_as(m, nn.LayerNorm):  # the Jacobian is largest where the variance is 0
        largest = float(np.abs(_array(m.weight, 1)).max())
        return _Bounded(name, m, largest / math.sqrt(m.eps) if m.eps else INF)
    if type(m) is nn.Softmax and acts_as(m, nn.Softmax):
        # Its Jacobian diag(p) − ppᵀ has rows of size 2pᵢ(1 − pᵢ).
        return _Bounded(name, m, 0.5)
    if acts_as(m, nn.PReLU):  # both properties are decided by the extreme slopes
        slopes = {_array(m.weight).min(), _array(m.weight).max()}
        return _Elementwise(name, m, [Prover(nn.LeakyReLU(float(k)), LINE) for k in slopes])
    with undisturbed(module):
        prover = Prover(module.eval(), LINE, memory)
    return Stage(name, m) if prover.obstacle else _Elementwise(name, m, [prover])


def stages(model: nn.Module) -> list[Stage]:
    """The model's layers in order, as they act in evaluation mode."""
    if not isinstance(model, nn.Module):
        raise TypeError(
            f"The model must be an nn.Module, not a {type(model).__name__}. For an activation "
            "function, use analyze."
        )
    memory: dict[Any, Any] = {}
    with np.errstate(all="ignore"):
        return [_stage(name, module, memory) for name, module in in_sequence(model, acts_as)]
