"""Rosenblatt's perceptron, with the classical learning rule."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from ..autodiff.internal import Array, TensorLike, as_tensor
from .arguments import check_finite, count, number
from .frames import check_columns, check_rows, columns_of


class Perceptron:
    """y = +1 if w·x ≥ 0, else −1, with the extra input x₀ = −1, so that w₀ is a threshold.

    From w = 0, `fit` cycles through the samples in order and sets w ← w + η(d − y)x, until a pass
    makes no mistake or `max_epochs` have run. The rate η is `lr`, or `lr(n)` for the n-th sample
    shown, from 0.

    After `fit`, it has `weights`, the number of `updates`, and whether it `converged`. `classes`
    has the two labels in sorted order, for d = −1 and d = +1. `history["mistakes"]` and
    `history["weights"]` have an entry for each epoch.
    """

    weights: Array
    """The threshold, and then a weight for each feature."""
    classes: Array
    """The two labels in sorted order, which stand for d = −1 and d = +1."""
    updates: int
    """The number of mistakes, each of which changed the weights."""
    converged: bool
    """Whether the last pass made no mistake."""
    history: dict[str, list[Any]]
    """For each epoch, its number of "mistakes" and the "weights" at its end."""

    def __init__(self, lr: float | Callable[[int], float] = 0.5, max_epochs: int = 1000) -> None:
        self.lr = lr if callable(lr) else _positive(lr)
        self.max_epochs = count("max_epochs", max_epochs)

    def fit(self, x: TensorLike, labels: Any) -> Self:
        """Learn from a row of `x` per sample. The labels are any two values, text included."""
        rows = _with_threshold_input(x)
        check_rows("Perceptron: x and the labels y", x, labels)
        classes, signs = _signs(labels, len(rows))
        w, steps = np.zeros(rows.shape[1]), itertools.count()
        history: dict[str, list[Any]] = {"mistakes": [], "weights": []}
        for _ in range(self.max_epochs):
            mistakes = 0
            for row, d, step in zip(rows, signs, steps, strict=False):
                y = 1 if (row * w).sum() >= 0 else -1
                if y != d:
                    rate = _positive(self.lr(step)) if callable(self.lr) else self.lr
                    w = w + rate * (d - y) * row
                    mistakes += 1
            history["mistakes"].append(mistakes)
            history["weights"].append(w.copy())
            if not mistakes:
                break
        self.weights, self.classes, self.history = w, classes, history
        self._columns = columns_of(x)
        self.updates, self.converged = sum(history["mistakes"]), not mistakes
        if mistakes:
            warnings.warn(
                f"The perceptron did not converge: it made {mistakes} mistake(s) in the last of "
                f"{self.max_epochs} epochs. If the classes are not linearly separable it never "
                "will, so use an nn.MLP; if they are, raise max_epochs.",
                RuntimeWarning,
                stacklevel=2,
            )
        return self

    def decision_function(self, x: TensorLike) -> Array:
        """w·x for each sample, which is 0 on the boundary."""
        if not hasattr(self, "weights"):
            raise RuntimeError("This perceptron has no weights yet. Call fit(x, labels) first.")
        check_columns("Perceptron", self._columns, x)
        rows = _with_threshold_input(x)
        if rows.shape[1] != len(self.weights):
            raise ValueError(
                f"This perceptron learned from {len(self.weights) - 1} feature(s), but x has "
                f"{rows.shape[1] - 1} column(s). Pass the same features."
            )
        # Summed in the order that `fit` sums, so that a point on the boundary keeps its side.
        return np.asarray((rows * self.weights).sum(axis=1))

    def predict(self, x: TensorLike) -> Array:
        """The label of each sample."""
        above = self.decision_function(x) >= 0
        return np.asarray(self.classes[above.astype(np.intp)])

    def __repr__(self) -> str:
        return f"Perceptron(lr={self.lr!r}, max_epochs={self.max_epochs})"


def _positive(lr: float) -> float:
    if number("The learning rate", lr) <= 0:
        raise ValueError(f"The learning rate must be above 0, not {lr}.")
    return float(lr)


def _with_threshold_input(x: TensorLike) -> Array:
    data = as_tensor(x).numpy().astype(np.float64, copy=False)
    if data.ndim != 2:
        raise ValueError(
            f"x must have a row per sample and a column per feature, not the shape {data.shape}. "
            "Use x.reshape(-1, 1) for one feature, or x.reshape(1, -1) for one sample."
        )
    check_finite("Perceptron: x", data)
    return np.hstack([np.full((len(data), 1), -1.0), data])


def _is_missing(label: Any) -> bool:
    """Whether it is None, a NaN, or pandas' NA, which is neither equal to itself nor unequal."""
    same = label == label
    return label is None or not (isinstance(same, bool | np.bool_) and same)


def _signs(labels: Any, samples: int) -> tuple[Array, list[int]]:
    """The two classes, and d for each sample."""
    given = np.asarray(labels)
    if given.shape not in ((samples,), (samples, 1)):
        raise ValueError(
            f"x has {samples} rows, but the labels have shape {given.shape}. Give one per row."
        )
    values = given.ravel().tolist()
    kinds = set(values)
    if len(kinds) != 2 or any(map(_is_missing, kinds)):
        raise ValueError(
            f"A perceptron separates two classes, but the labels are {list(kinds)[:6]}. Drop "
            "missing ones; for more classes, use an nn.MLP with cross_entropy."
        )
    classes = sorted(kinds)
    return np.array(classes, given.dtype), [1 if value == classes[1] else -1 for value in values]
