"""What both estimators share: scikit-learn's parameters, its checks, and the network."""

from __future__ import annotations

import copy
import itertools
import math
import warnings
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self, TypeVar, cast

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.model_selection import train_test_split
from sklearn.utils import check_array, check_random_state, column_or_1d
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from .. import nn
from ..autodiff.internal import Array, drawing_from
from ..nn.activation_modules import ActivationLike
from ..nn.arguments import count, number
from . import solvers
from .descent import dense, in_dense_parts
from .solvers import OUTPUTS
from .weights import Weights, in_place

Method = TypeVar("Method", bound=Callable[..., Any])

_FLOATS = [np.float64, np.float32]
_ACCEPTED = {"dtype": _FLOATS, "accept_sparse": "csr"}


def choice(name: str, value: Any, *options: str) -> str:
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be one of {options}, not {value!r:.60}.")
    return value


def has_partial_fit(method: Method) -> Method:
    def stochastic(estimator: Perceptrons) -> bool:
        if estimator.solver == "lbfgs":
            raise AttributeError("partial_fit needs solver='adam' or 'sgd', not 'lbfgs'.")
        return True

    return cast(Method, available_if(stochastic)(method))


@dataclass(eq=False, repr=False)
class Perceptrons(BaseEstimator):  # type: ignore[misc]
    """The base of the estimators. Each says how its targets and its outputs correspond."""

    hidden_layer_sizes: Any = (100,)
    activation: ActivationLike = "relu"
    _: KW_ONLY
    solver: str = "adam"
    alpha: float = 1e-4
    batch_size: int | str = "auto"
    learning_rate: str = "constant"
    learning_rate_init: float = 1e-3
    power_t: float = 0.5
    max_iter: int = 200
    shuffle: bool = True
    random_state: Any = None
    tol: float = 1e-4
    verbose: bool = False
    warm_start: bool = False
    momentum: float = 0.9
    nesterovs_momentum: bool = True
    early_stopping: bool = False
    validation_fraction: float = 0.1
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8
    n_iter_no_change: int = 10
    max_fun: int = 15000

    def _encode(self, y: Array, fresh: bool, incremental: bool, classes: Any) -> tuple[Array, str]:
        """The targets with a column for each output, and the output activation's name."""
        raise NotImplementedError

    def _decode(self, outputs: Array) -> Array:
        """The predictions that the network's outputs stand for."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train until the loss or the validation score stalls, or for `max_iter` epochs.

        A batch's loss is (Σ wᵢ lossᵢ + alpha ‖W‖² / 2) / Σ wᵢ, for the `sample_weight` w. It has
        stalled once more than `n_iter_no_change` epochs in a row gain less than `tol`.
        `early_stopping` watches the score on held-out samples, and keeps the best weights.
        "lbfgs" is SciPy's, on a compiled gradient. `verbose` shows a progress bar.

        The network is float32 if `X` is, and otherwise float64. `random_state` seeds the weights,
        the split and the shuffling: the stream of `tm.manual_seed` is neither used nor moved.
        """
        return self._fit(X, y, sample_weight, incremental=False)

    def predict(self, X: Any) -> Array:
        """The prediction for each row."""
        return self._decode(self._outputs(X))

    @property
    def coefs_(self) -> list[Array]:
        """Each layer's weights, of shape (in, out). To change them is to change `network_`."""
        return Weights("coefs_", [layer.weight for layer in self._layers()])

    @coefs_.setter
    def coefs_(self, arrays: Any) -> None:
        self.coefs_[:] = arrays

    @property
    def intercepts_(self) -> list[Array]:
        """Each layer's biases."""
        return Weights("intercepts_", [layer.bias for layer in self._layers()])

    @intercepts_.setter
    def intercepts_(self, arrays: Any) -> None:
        self.intercepts_[:] = arrays

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "network_")

    def _layers(self) -> list[Any]:
        check_is_fitted(self)
        return list(self.network_)[::2]

    def _outputs(self, X: Any, activated: bool = True) -> Array:
        check_is_fitted(self)
        x = X if self._is_valid(X) else validate_data(self, X, reset=False, **_ACCEPTED)
        return in_dense_parts((self.network_ if activated else self.network_[:-1]).predict, x)

    def _is_valid(self, x: Any) -> bool:
        """Whether `validate_data`, which is slow, would let it through to the fitted network."""
        if not _is_finite_array(x) or hasattr(self, "feature_names_in_"):
            return False
        return x.dtype in _FLOATS and x.shape[1:] == (self.n_features_in_,)

    def _fit(self, X: Any, y: Any, weights: Any, incremental: bool, classes: Any = None) -> Self:
        before = dict(vars(self))
        try:
            self._train(X, y, weights, incremental, classes)
        except Exception:  # a refused call leaves the estimator as it was
            self.__dict__ = before
            raise
        return self

    def _train(self, X: Any, y: Any, weights: Any, incremental: bool, classes: Any) -> None:
        hidden = self._check_parameters(incremental)
        fresh = not (self.__sklearn_is_fitted__() and (incremental or self.warm_start))
        x = X
        if fresh or not (self._is_valid(x) and _is_finite_array(y) and len(x) == len(y)):
            x, y = validate_data(self, X, y, reset=fresh, multi_output=True, **_ACCEPTED)
        y = dense(y)
        if y.shape[1:] == (1,):
            y = column_or_1d(y, warn=is_classifier(self))
        targets, output = self._encode(y, fresh, incremental, classes)
        weights = _checked_weights(weights, len(y))
        sizes = [x.shape[1], *hidden, targets.shape[1]]
        if fresh:
            self._random = check_random_state(self.random_state)
            self._build(sizes, output, x.dtype)
        elif (sizes, output) != (self._sizes, self.out_activation_):
            raise ValueError(
                f"The fitted network has the sizes {self._sizes} and a {self.out_activation_} "
                f"output, but this call needs {sizes} and {output}. Fit with warm_start=False."
            )
        elif (was := getattr(self, "_activation", self.activation)) != self.activation:
            raise ValueError(
                f"The fitted network has the activation {was!r}, so it cannot go on with "
                f"{self.activation!r}. Set that back, or fit with warm_start=False."
            )
        rows, score = np.flatnonzero(weights), None
        if self.early_stopping and self.solver != "lbfgs":
            rows, score = self._hold_out(rows, x, y, weights)
        self._check_batch_size(len(rows) + int(np.sum(weights == 0)))
        objective = solvers.objective_of(self)
        data = objective.samples(x[rows], targets[rows], weights[rows])
        stream = np.random.default_rng(self._random.randint(2**31 - 1))
        keeps_arrays = not fresh and self.solver != "lbfgs"  # as in scikit-learn
        held = [x for layer in self._layers() for x in (layer.weight, layer.bias)]
        with drawing_from(stream), in_place(held if keeps_arrays else []):
            if self.solver == "lbfgs":
                solvers.lbfgs(self, objective, data)
            elif incremental:
                solvers.one_epoch(self, objective, data)
            else:
                solvers.stochastic(self, objective, data, score)

    def _check_parameters(self, incremental: bool) -> list[int]:
        """The hidden layers' sizes, if all parameters are valid."""
        choice("solver", self.solver, "adam", "sgd", "lbfgs")
        choice("learning_rate", self.learning_rate, "constant", "invscaling", "adaptive")
        for name in ("alpha", "learning_rate_init", "power_t", "tol", "epsilon"):
            number(name, getattr(self, name), 0)
        if self.learning_rate_init == 0:
            raise ValueError("learning_rate_init must be above 0, or nothing is learned. Try 1e-3.")
        for name in ("momentum", "validation_fraction", "beta_1", "beta_2"):
            number(name, getattr(self, name), 0, 1)
        count("max_iter", self.max_iter)
        count("max_fun", self.max_fun)
        if self.n_iter_no_change != math.inf:
            count("n_iter_no_change", self.n_iter_no_change)
        if self.batch_size != "auto":
            count("batch_size", self.batch_size)
        if incremental and self.early_stopping:
            raise ValueError("partial_fit holds out no samples. Set early_stopping=False.")
        sizes = self.hidden_layer_sizes
        return [count("A hidden layer's size", n) for n in (sizes if np.ndim(sizes) else [sizes])]

    def _check_batch_size(self, rows: int) -> None:
        if self.solver != "lbfgs" and self.batch_size != "auto" and int(self.batch_size) > rows:
            warnings.warn(
                f"batch_size={self.batch_size} is larger than the {rows} training samples, so it "
                "is clipped. Lower it, or leave it at 'auto'.",
                stacklevel=5,
            )

    def _build(self, sizes: list[int], output: str, dtype: np.dtype[Any]) -> None:
        """A new network, with the weights that scikit-learn draws from the same `random_state`."""
        logistic = isinstance(self.activation, str) and self.activation in ("logistic", "sigmoid")
        activation = "sigmoid" if logistic else self.activation
        layers: list[ActivationLike] = []
        with drawing_from(np.random.default_rng(copy.deepcopy(self._random).randint(2**31 - 1))):
            for n_in, n_out in itertools.pairwise(sizes):
                layer: Any = nn.Linear(n_in, n_out).astype(dtype)
                bound = math.sqrt((2 if logistic else 6) / (n_in + n_out))
                layer.weight.data = self._random.uniform(-bound, bound, (n_in, n_out)).T
                layer.bias.data = self._random.uniform(-bound, bound, n_out)
                own = copy.deepcopy(activation) if isinstance(activation, nn.Module) else activation
                layers += [layer, own]
            network = nn.Sequential(*layers[:-1], OUTPUTS[output].activation)
        self.network_: nn.Sequential = network.astype(dtype)
        self._sizes, self.n_layers_, self.n_outputs_ = sizes, len(sizes), sizes[-1]
        self._activation, self.out_activation_, self.t_ = self.activation, output, 0
        self.loss_curve_: list[float] = []
        self._optimizer = self._steps = self.best_loss_ = None
        self.validation_scores_ = self.best_validation_score_ = None

    def _hold_out(
        self, rows: Array, x: Array, y: Array, weights: Array
    ) -> tuple[Array, Callable[[], float]]:
        """The rows left to train on, and a function that scores the network on the others."""
        labels = y[rows] if is_classifier(self) and y.ndim == 1 else None
        rows, held = train_test_split(
            rows, test_size=self.validation_fraction, random_state=self._random, stratify=labels
        )
        if len(held) < 2:
            raise ValueError(
                "early_stopping needs two validation samples or more. Raise validation_fraction."
            )
        metric = accuracy_score if is_classifier(self) else r2_score
        x, y, weights = x[held], y[held], weights[held]
        return rows, lambda: float(
            metric(y, self._decode(in_dense_parts(self.network_.predict, x)), sample_weight=weights)
        )


def _is_finite_array(data: Any) -> bool:
    is_array = type(data) is np.ndarray and data.ndim in (1, 2) and data.dtype.kind in "biuf"
    return bool(is_array and data.size and np.isfinite(data).all())


def _checked_weights(given: Any, n: int) -> Array:
    if given is None:
        return np.ones(n)
    if np.isscalar(given):
        given = np.full(n, given)
    weights: Array = check_array(given, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weights.shape != (n,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n} rows.")
    if weights.min() < 0 or not weights.any():
        raise ValueError("Each sample weight must be 0 or more, and at least one non-zero.")
    return weights
