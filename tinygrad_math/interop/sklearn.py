"""Multilayer perceptrons as scikit-learn estimators, with any function as the activation."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

try:
    from sklearn.base import ClassifierMixin, RegressorMixin
    from sklearn.utils.multiclass import check_classification_targets, type_of_target, unique_labels
except ImportError as error:
    raise ImportError(
        'The estimators need scikit-learn. Install it: pip install ".[sklearn]"'
    ) from error

from ..autodiff.internal import Array
from ..nn import functional as F
from .estimator import Perceptrons, choice, has_partial_fit

__all__ = ["MLPClassifier", "MLPRegressor"]


class MLPClassifier(ClassifierMixin, Perceptrons):  # type: ignore[misc]
    """A classifier that lowers the cross-entropy, with the parameters of scikit-learn's own.

    `activation` is also any name in `nn.functional`, any function of a tensor, or a module. The
    target is a label for each sample, or a 0/1 matrix with a column for each of several labels.
    `network_` is the fitted `nn.Sequential`, whose outputs are probabilities.
    """

    classes_: Array

    @has_partial_fit
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None) -> Self:
        """Train for one epoch. The first call needs `classes`, all the labels that will come."""
        if classes is None and not self.__sklearn_is_fitted__():
            raise ValueError(
                "The first call of partial_fit needs classes=, every label that y may hold."
            )
        return self._fit(X, y, sample_weight, incremental=True, classes=classes)

    def _encode(self, y: Array, fresh: bool, incremental: bool, classes: Any) -> tuple[Array, str]:
        if fresh or y.ndim == 2 or y.dtype.kind not in "biu":  # integers need no slow check
            check_classification_targets(y)
        if y.ndim == 2 and type_of_target(y) != "multilabel-indicator":
            raise ValueError(
                f"y has {y.shape[1]} columns, so it must hold only 0 and 1. For several targets "
                "with classes of their own, wrap this in MultiOutputClassifier."
            )
        seen = unique_labels(y) if fresh or y.ndim == 2 else np.unique(y)  # which is quicker
        if classes is not None and not fresh and np.array_equal(classes, self.classes_):
            classes = None
        wanted = seen if classes is None else unique_labels(classes)
        known = wanted if fresh else self.classes_
        if not incremental and {*seen} != {*known}:
            raise ValueError(
                "warm_start can only be used where `y` has the same classes as before. Those are "
                f"{known}, but y has {seen}. Use partial_fit for a y with only some of them, or "
                "set warm_start=False."
            )
        if not {*seen, *wanted} <= {*known} or (classes is not None and len(wanted) != len(known)):
            raise ValueError(
                f"The model's classes are {known}, but it was given {np.union1d(seen, wanted)}. "
                "Name every class in the first call of partial_fit, or fit from the start."
            )
        if fresh:
            self.classes_, self._multilabel = known, y.ndim == 2
        if y.ndim == 2:
            return y, "logistic"
        if len(known) > 2:
            return y[:, None] == known, "softmax"
        return (y != known[0])[:, None], "logistic"

    def _decode(self, outputs: Array) -> Array:
        if self._multilabel:
            return (outputs > 0.5).astype(int)
        return np.asarray(self.classes_[self._per_class(outputs).argmax(axis=1)])

    def _per_class(self, outputs: Array) -> Array:
        if self._multilabel or self.n_outputs_ > 1:
            return outputs
        return np.hstack([1 - outputs, outputs]) if len(self.classes_) > 1 else outputs**0

    def predict_proba(self, X: Any) -> Array:
        """The probability of each of `classes_`, a row for each sample."""
        return self._per_class(self._outputs(X))

    def predict_log_proba(self, X: Any) -> Array:
        """ln `predict_proba`, taken from the logits, so that it is finite where that is 0."""
        z = self._outputs(X, activated=False)
        if self.out_activation_ == "softmax":
            return F.log_softmax(z).numpy()
        if self._multilabel:
            return -F.softplus(-z).numpy()
        return -F.softplus(np.hstack([z, -z])).numpy() if len(self.classes_) > 1 else 0 * z

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


@dataclass(eq=False, repr=False, kw_only=True)
class MLPRegressor(RegressorMixin, Perceptrons):  # type: ignore[misc]
    """A regressor for one target or several, with the parameters of scikit-learn's own.

    `activation` is also any name in `nn.functional`, any function of a tensor, or a module.
    `loss` is "squared_error" or "poisson". `network_` is the fitted `nn.Sequential`.
    """

    loss: str = "squared_error"

    @has_partial_fit
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train for one epoch."""
        return self._fit(X, y, sample_weight, incremental=True)

    def _encode(self, y: Array, fresh: bool, incremental: bool, classes: Any) -> tuple[Array, str]:
        poisson = choice("loss", self.loss, "squared_error", "poisson") == "poisson"
        targets = y.astype(np.float64).reshape(len(y), -1)
        if poisson and targets.min() < 0:
            raise ValueError(f"loss='poisson' needs y ≥ 0, but y holds {targets.min()}.")
        return targets, "exp" if poisson else "identity"

    def _decode(self, outputs: Array) -> Array:
        return outputs[:, 0] if self.n_outputs_ == 1 else outputs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
