"""How long a step gradient descent may take, and how fast it must then converge."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from ..autodiff import Tensor, concatenate, gradients
from ..autodiff.internal import Array, TensorLike, ancestors, as_tensor, flatten, unflatten, using
from ..nn.module import Module
from ..nn.structure import undisturbed

_STEPS, _TOLERANCE = 500, 1e-7


def _arrays(tree: Any) -> list[Array]:
    return [as_tensor(x).numpy().astype(np.float64) for x in flatten(tree)[0]]


def _vector(tree: Any) -> Array:
    return np.concatenate([np.zeros(0), *_arrays(tree)], axis=None)


def smoothness(f: Callable[[Any], TensorLike], w: Any) -> float:
    """The largest |eigenvalue| of f's Hessian at w, by Lanczos' method on Hessian-vector products.

    For a quadratic it is the k for which ∇f is k-Lipschitz. For any other f it is only the value at
    w, and k may be larger. `w` may be nested, as for `grad`. It may also be a Module, which f is
    given, and then the Hessian is in its trainable parameters.
    """
    with undisturbed(w), using(grad=True, transform=True):
        if isinstance(w, Module):
            point, leaves = w, [p for p in w.parameters() if p.requires_grad]
        else:
            leaves = [Tensor(x, requires_grad=True) for x in _arrays(w)]
            point = unflatten(flatten(w)[1], leaves)
        if not sum(x.size for x in leaves):
            raise ValueError("w holds no number that can vary, so there is no Hessian.")
        value = as_tensor(f(point))
        if value.size != 1:
            raise ValueError(f"smoothness needs a scalar function, but f gave shape {value.shape}.")
        if ancestors(value)[1].isdisjoint(leaves):
            raise ValueError(
                "No gradient leads from f's result to its argument. For a model's parameters, pass "
                "the model, as in smoothness(lambda m: loss(m(x), y), model)."
            )
        slopes = gradients(value, leaves, create_graph=True, allow_unused=True)
        slope = concatenate([x.reshape(-1) for x in slopes])

        def curvature(v: Array) -> Array:
            result = _vector(gradients((slope * v).sum(), leaves, allow_unused=True))
            if not np.isfinite(result).all():
                raise ValueError(
                    "The Hessian at w holds NaN or ∞. Choose a point where f is smooth."
                )
            return result

        return _largest_eigenvalue(curvature, slope.size)


def _largest_eigenvalue(curvature: Callable[[Array], Array], size: int) -> float:
    """The largest |eigenvalue| of a symmetric matrix, given its product with a vector."""
    v = np.random.default_rng(0).standard_normal(size)
    v, previous = v / np.linalg.norm(v), np.zeros_like(v)
    diagonal, beside = list[float](), [0.0]
    for step in range(1, _STEPS + 1):
        rest = curvature(v) - beside[-1] * previous
        diagonal.append(float(rest @ v))
        rest -= diagonal[-1] * v
        beside.append(float(np.hypot.reduce(rest, initial=0)))
        if step < 30 or step % 10 == 0 or beside[-1] <= _TOLERANCE * abs(diagonal[-1]):
            values, vectors = np.linalg.eigh(np.diag(diagonal) + np.diag(beside[1:-1], -1))
            sizes, errors = np.abs(values), beside[-1] * np.abs(vectors[-1])
            if (sizes + errors)[[0, -1]].max() <= sizes.max() * (1 + _TOLERANCE):
                return float(sizes.max())
        v, previous = rest / beside[-1], v
    warnings.warn(
        f"smoothness had not settled after {_STEPS} Hessian-vector products. The result may be "
        f"too low by about {errors[sizes.argmax()]:.2g}.",
        RuntimeWarning,
        stacklevel=3,
    )
    return float(sizes.max())


def convergence_bound(w0: Any, w_star: Any, lr: float, steps: TensorLike) -> Any:
    """‖w₀ − w*‖² / (2 · lr · steps), which E(w) − E(w*) cannot exceed after that many steps.

    It holds if E is convex and k-smooth, w* is a minimiser, and the fixed rate is at most 1/k.
    A number of steps gives a float, and an array of them an array.
    """
    shapes = [[x.shape for x in _arrays(w)] for w in (w0, w_star)]
    if shapes[0] != shapes[1] or flatten(w0)[1] != flatten(w_star)[1]:
        raise ValueError(
            f"w0 and w_star must be nested and shaped alike, but have {shapes[0]} and {shapes[1]}."
        )
    if callable(lr) or isinstance(lr, str) or not 0 < float(lr) < math.inf:
        raise ValueError(
            f"The bound is for a fixed rate, so lr must be a number above 0, not {lr!r}."
        )
    r = as_tensor(steps).numpy()
    if not ((r >= 1) & (r == np.floor(r))).all():
        raise ValueError(f"steps must be whole and at least 1, not {steps!r}.")
    bound = np.sum((_vector(w0) - _vector(w_star)) ** 2) / (2 * float(lr) * r)
    return bound if r.ndim else float(bound)
