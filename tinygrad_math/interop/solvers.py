"""The estimators' objective, and the solvers that lower it by scikit-learn's stopping rules.

A solver reads the estimator's parameters, and writes its attributes such as `loss_curve_`.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.optimize
from sklearn.exceptions import ConvergenceWarning

from .. import nn, optim
from ..autodiff import Tensor, concatenate, exp, gradients, log, square, where
from ..autodiff.internal import Array
from ..compiler import jit
from ..nn import functional as F
from ..nn.module import in_mode
from ..optim.packing import as_vector, assign_vector
from ..training import History
from ..training.loop import run_epochs, warn_if_cut_short
from ..training.parallel import Team
from ..training.state import Run
from .descent import Descent, Samples, dense


class Output(NamedTuple):
    """The last activation, and each output's loss from the value z before it and the target."""

    activation: Callable[..., Tensor]
    losses: Callable[[Tensor, Tensor], Tensor]


OUTPUTS = {
    "softmax": Output(F.softmax, lambda z, y: -y * F.log_softmax(z)),
    "logistic": Output(F.sigmoid, partial(F.binary_cross_entropy_with_logits, reduction="none")),
    "identity": Output(F.identity, lambda z, y: square(z - y) / 2),
    "exp": Output(exp, lambda z, y: y * (log(where(y > 0, y, 1)) - z) - y + exp(z)),
}


class Objective:
    """(Σ wᵢ lossᵢ + alpha · ‖W‖² / 2) / Σ wᵢ over a batch, for the sample weights w."""

    def __init__(self, model: nn.Sequential, output: str, alpha: float) -> None:
        self.model, self.losses, self.alpha = model, OUTPUTS[output].losses, float(alpha)
        self.matrices = [layer.weight for layer in model if isinstance(layer, nn.Linear)]

    def samples(self, x: Any, targets: Array, weights: Array) -> Samples:
        """The weights ride along as the targets' last column, and so are shuffled with them."""
        dtype = self.matrices[0].dtype
        y = np.column_stack([targets, weights])
        return Samples(x.astype(dtype, copy=False), np.ascontiguousarray(y, dtype))

    def __call__(self, z: Tensor, y: Tensor) -> Tensor:
        weights = y[:, -1:]
        total = (weights * self.losses(z, y[:, :-1])).sum()
        if self.alpha:
            first, *others = (square(w).sum() for w in self.matrices)
            total = total + self.alpha / 2 * sum(others, first)
        return total / weights.sum()


def stochastic(
    estimator: Any, objective: Objective, data: Samples, score: Callable[[], float] | None
) -> None:
    """Adam or SGD. A `score` is watched in place of the loss, and its best weights are kept."""
    e, model = estimator, objective.model
    e._optimizer, e._steps = _optimizer(e, model.parameters()), None
    descent = Descent(Run(model, e._optimizer, Team()), objective)
    adaptive = e.solver == "sgd" and e.learning_rate == "adaptive"
    e.loss_curve_, e.n_iter_ = list(e.loss_curve_), 0
    e.validation_scores_ = [] if score else None
    best, best_state, stalls = -math.inf, model.state_dict() if score else {}, 0

    def train_once() -> tuple[float, list[int]]:
        return descent.epoch(data, _batch_size(e), e.shuffle, e.max_iter), []

    def has_stalled(history: History) -> bool:
        nonlocal best, best_state, stalls
        _count_epoch(e, history["loss"][-1], data)
        merit = score() if score else -history["loss"][-1]
        stalls = 0 if merit >= best + e.tol else stalls + 1
        if score:
            e.validation_scores_.append(merit)
            best_state = model.state_dict() if merit > best else best_state
        best = max(best, merit)
        if stalls > e.n_iter_no_change and adaptive and e._optimizer.lr > 1e-6:
            e._optimizer.lr, stalls = e._optimizer.lr / 5, 0
        return bool(stalls > e.n_iter_no_change)

    history = History(loss=[])
    run_epochs(descent.run, train_once, {}, history, e.max_iter, None, bool(e.verbose), has_stalled)
    warn_if_cut_short(history)
    if history.stopped == "diverged":
        raise _diverged()
    if score:
        model.load_state_dict(best_state)
    e.loss_ = e.loss_curve_[-1] if e.loss_curve_ else math.nan
    e.best_loss_ = None if score else min(e.loss_curve_, default=math.nan)
    e.best_validation_score_ = best if score else None
    if history.stopped is None:
        _warn(f"it was still improving after max_iter={e.max_iter} epochs")


def one_epoch(estimator: Any, objective: Objective, data: Samples) -> None:
    """That of `partial_fit`, which keeps its optimizer and compiled steps from call to call."""
    e, descent = estimator, getattr(estimator, "_steps", None)
    if e._optimizer is None:
        e._optimizer = _optimizer(e, objective.model.parameters())
    if not (descent and descent.objective is objective and descent.run.optimizer is e._optimizer):
        descent = e._steps = Descent(Run(objective.model, e._optimizer, Team()), objective)
    run, before = descent.run, descent.run.snapshot()
    mode = nullcontext() if all(m.training for m in run.modules) else in_mode(run.model, True)
    try:
        with mode, np.errstate(all="ignore"):
            loss = descent.epoch(data, _batch_size(e), e.shuffle, None)
        if not (math.isfinite(loss) and run.is_finite()):
            raise _diverged()
    except BaseException:
        run.restore(before)
        raise
    e.n_iter_, e.validation_scores_, e.best_validation_score_ = 0, None, None
    _count_epoch(e, loss, data)
    e.loss_, e.best_loss_ = (
        loss,
        min(e.loss_curve_ if e.best_loss_ is None else [loss, e.best_loss_]),
    )


def _batch_size(e: Any) -> int:
    return 200 if e.batch_size == "auto" else int(e.batch_size)


def _count_epoch(e: Any, loss: float, data: Samples) -> None:
    e.loss_curve_.append(loss)
    e.n_iter_, e.t_ = e.n_iter_ + 1, e.t_ + len(data.y)
    if e.solver == "sgd" and e.learning_rate == "invscaling":
        e._optimizer.lr = e.learning_rate_init / (e.t_ + 1) ** e.power_t


def objective_of(estimator: Any) -> Objective:
    """That of the last `partial_fit`, if the layers and `alpha` are still the same."""
    e, descent = estimator, getattr(estimator, "_steps", None)
    last: Objective | None = descent and descent.objective
    if last and last.alpha == e.alpha and list(last.model) == list(e.network_)[:-1]:
        return last
    return Objective(e.network_[:-1], e.out_activation_, e.alpha)


def _optimizer(e: Any, params: list[Tensor]) -> optim.Optimizer:
    if e.solver == "adam":
        return optim.Adam(params, e.learning_rate_init, (e.beta_1, e.beta_2), e.epsilon)
    nesterov = bool(e.nesterovs_momentum and e.momentum)
    return optim.SGD(params, e.learning_rate_init, e.momentum, nesterov=nesterov)


def lbfgs(estimator: Any, objective: Objective, data: Samples) -> None:
    """SciPy's L-BFGS on all samples at once, with a compiled value and gradient."""
    e, model = estimator, objective.model
    params = [p for p in model.parameters() if p.requires_grad]
    x, y = Tensor(np.ascontiguousarray(dense(data.x))), Tensor(data.y)

    @jit
    def loss_and_slope() -> tuple[Tensor, Tensor]:
        loss = objective(model(x), y)
        return loss.detach(), concatenate(gradients(loss, params), axis=None)

    def evaluate(point: Array) -> tuple[float, Array]:
        assign_vector(params, point)
        loss, slope = loss_and_slope()
        return loss.item(), slope.numpy().astype(np.float64)

    start = as_vector(params)
    limits = {"maxiter": e.max_iter, "maxfun": e.max_fun, "gtol": e.tol}
    with in_mode(model, False), np.errstate(all="ignore"):  # a line search needs one function
        found = scipy.optimize.minimize(
            evaluate, start, jac=True, method="L-BFGS-B", options=limits
        )
    finite = np.isfinite(found.fun) and np.isfinite(found.x).all()
    assign_vector(params, found.x if finite else start)
    if not finite:
        raise _diverged()
    e.loss_, e.n_iter_, e._optimizer = float(found.fun), int(found.nit), None
    if found.status:
        _warn(f"L-BFGS ended after {found.nit} iterations with {found.message!r}")


def _diverged() -> ValueError:
    return ValueError(
        "The loss or a weight became NaN or infinite. Standardise the data, as StandardScaler "
        "does, or lower learning_rate_init."
    )


def _warn(cause: str) -> None:
    message = f"Training has not converged: {cause}. Raise max_iter, or standardise the data."
    warnings.warn(message, ConvergenceWarning, stacklevel=6)
