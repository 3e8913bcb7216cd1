"""`fit`: epochs of compiled steps, and the weights that it leaves however it ends."""

from __future__ import annotations

import collections
import math
import warnings
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..autodiff.internal import (
    Array,
    Tensor,
    TensorLike,
    array_of,
    as_plain_tensor,
    clear_grads,
    generator,
)
from ..compiler.compiled import expect_calls, jit
from ..nn import BatchNorm1d, Module
from ..nn.arguments import count
from ..nn.carried import is_plain
from ..nn.frames import columns_of
from ..nn.module import check_frame, in_mode, set_fitted_columns, state_of
from ..optim import LBFGS, Optimizer
from .data import Samples, batches, held_out, samples
from .evaluation import Metrics, measure, named, validation_figures
from .history import History
from .pairing import Measure, pairing
from .parallel import Team, team_of


def fit(
    model: Module,
    x: TensorLike,
    y: TensorLike,
    *,
    loss: Measure,
    optimizer: Optimizer,
    epochs: int,
    batch_size: int = 32,
    validation: tuple[TensorLike, TensorLike] | None = None,
    metrics: Metrics = (),
    patience: int | None = None,
    shuffle: bool = True,
    progress: bool = True,
    backend: str = "auto",
    comm: Any = None,
    callback: Callable[[History], object] | None = None,
) -> History:
    """Train the model to lower `loss(model(x), y)`, in batches of rows, with a compiled step.

    With `patience`, training stops once that many epochs have not lowered the validation loss (or,
    without `validation`, the training loss), and the model is left with its best epoch's weights.
    `callback(history)` is called after each epoch, and stops training by returning True.
    `backend` is that of `jit`: "auto", "c", "numpy", or "eager" to rule the compiler out.

    An error, or a loss that is not finite, puts the model and the optimizer back to the last
    finished epoch. Such a loss, and Ctrl-C, end training with a warning and return the history.

    With `comm`, an mpi4py communicator, every rank passes the same arguments and computes a share
    of each batch. All start from rank 0's weights, and end with the same ones.
    """
    team = team_of(comm)
    with team.ending_together():
        run = _Run(model, loss, optimizer, team)
        check_frame(model, x)
        train = samples(x, y)
        held = None if validation is None else held_out(validation, x, y, train)
        measures = named(metrics, loss)
        epochs, batch_size = count("epochs", epochs, 0), count("batch_size", batch_size)
        patience = None if patience is None else count("patience", patience)
        if callback is not None and not callable(callback):
            raise TypeError(f"fit: callback is one function of the history, not {callback!r:.60}.")
        layout = [(x.shape, x.dtype.str, x.requires_grad) for x in run.tensors]
        team.check_agreement(
            train, model=layout, epochs=epochs, batch_size=batch_size, patience=patience
        )
        steps = run.schedule(len(train.x), batch_size, epochs, backend)
        sizes = [math.ceil(step.size / team.size) for step in steps]  # as one rank sees them

        def epoch() -> dict[str, float] | None:
            """Train once on every sample. Returns the epoch's figures, or None if it diverged."""
            n = len(train.x)
            order = generator().permutation(n) if shuffle else np.arange(n)
            figures = {"loss": _train(steps, train, team.from_first(order))}
            finite = math.isfinite(figures["loss"]) and run.is_finite()
            if finite and team.rank == 0:
                figures |= measure(model, train, measures)
                if held is not None:
                    values = validation_figures(model, held, loss, measures, sizes)
                    figures |= {f"val_{name}": value for name, value in values.items()}
                    finite = math.isfinite(values["loss"])
            return team.from_first(figures if finite else None)

        keys = ["loss", *measures]
        history = History({key: [] for key in keys})
        history.update({} if held is None else {f"val_{key}": [] for key in keys})
        run.synchronise()
        indices = _counting(epochs, history, shown=progress and team.rank == 0)
        with in_mode(model, True), np.errstate(all="ignore"), closing(indices):
            _repeat(run, epoch, indices, history, patience, callback)
        run.synchronise()
    if columns := columns_of(x):
        set_fitted_columns(model, columns)
    if team.rank == 0 and history.stopped in ("diverged", "interrupted"):
        warnings.warn(_explanation(history), RuntimeWarning, stacklevel=2)
    return history


_Step: TypeAlias = Callable[[Array, Array], Tensor]


class _Batch(NamedTuple):
    step: _Step
    share: slice
    size: int


class _Snapshot(NamedTuple):
    values: list[Any]
    optimizer: dict[str, Any]
    attributes: list[tuple[Module, dict[str, Any]]]


class _Run:
    """A model with its loss and optimizer, and all the state that training changes."""

    def __init__(self, model: Module, loss: Measure, optimizer: Optimizer, team: Team) -> None:
        if not isinstance(model, Module):
            raise TypeError(f"fit trains an nn.Module, not {model!r:.60}.")
        if not callable(loss):
            raise TypeError(f"fit: loss is a function, such as F.mse_loss, not {loss!r:.60}.")
        if not isinstance(optimizer, Optimizer):
            raise TypeError(
                f"fit: optimizer is one such as optim.Adam(model.parameters()), not {optimizer!r}."
            )
        if isinstance(optimizer, LBFGS):
            raise TypeError(
                "fit steps once on each batch, and LBFGS searches along one loss over all the "
                "data. Call optimizer.step(closure), where closure() computes that loss, calls its "
                "backward() and returns it. Or give fit optim.Adam."
            )
        own = model.parameters()
        if not any(p.requires_grad for p in set(own).intersection(optimizer.params)):
            raise ValueError(
                "fit: the optimizer holds none of this model's trainable parameters, so nothing "
                "would be learned. Make a new one from model.parameters()."
            )
        self.model, self.loss, self.optimizer, self.team = model, pairing(loss), optimizer, team
        self.params = tuple(dict.fromkeys([*own, *optimizer.params]))
        self.tensors = list(dict.fromkeys([*state_of(model).values(), *self.params]))
        self.modules = [module for _, module in model.named_modules()]

    def schedule(self, n: int, batch_size: int, epochs: int, backend: str) -> list[_Batch]:
        """An epoch's batches. Each size has its own step, which knows how often it will run."""
        normalises = any(isinstance(m, BatchNorm1d) for m in self.modules)
        parts = batches(n, batch_size, least=2 * self.team.size if normalises else 1)
        steps = {}
        for size, number in collections.Counter(map(len, parts)).items():
            step = self._step(self.team.share(range(size))[1])
            steps[size] = jit(step, backend=backend)
            expect_calls(steps[size], number * epochs, next(iter(steps.values())))
        return [_Batch(steps[len(part)], self.team.share(part)[0], len(part)) for part in parts]

    def _step(self, weight: float) -> Callable[[Tensor, Tensor], Tensor]:
        def training_step(x: Tensor, y: Tensor) -> Tensor:
            self.clear_gradients()
            value = self.loss(self.model(x), as_plain_tensor(y))
            if not isinstance(value, Tensor) or value.size != 1:
                raise ValueError(
                    "fit: the loss must return a tensor of one element, such as a mean over the "
                    f"batch, not a {type(value).__name__} of shape {np.shape(value)}."
                )
            value.backward()
            total = self.team.combine(value.detach(), self.optimizer.params, weight)
            self.optimizer.step()
            self.clear_gradients()  # so that a compiled step need not store them
            return total

        return training_step

    def clear_gradients(self) -> None:
        clear_grads(self.params)

    def is_finite(self) -> bool:
        return all(np.isfinite(array_of(p)).all() for p in self.optimizer.params)

    def snapshot(self) -> _Snapshot:
        attributes = [(module, dict(vars(module))) for module in self.modules]
        return _Snapshot([x.numpy() for x in self.tensors], self.optimizer.state_dict(), attributes)

    def restore(self, snapshot: _Snapshot) -> None:
        for x, value in zip(self.tensors, snapshot.values, strict=True):
            x.data = value
        for module, attributes in snapshot.attributes:
            for name, old in attributes.items():  # as after `self.mean = 0.9 * self.mean + ...`
                new = vars(module).get(name)
                if type(new) is Tensor and (type(old) is Tensor or is_plain(old)):
                    vars(module)[name] = old
        state = snapshot.optimizer
        if state["lr"] is None:  # a callback may since have replaced the schedule with a number
            state = state | {"lr": self.optimizer.lr}
        self.optimizer.load_state_dict(state)
        self.clear_gradients()

    def synchronise(self) -> None:
        """Take over rank 0's state."""
        if self.team.size > 1:
            self.restore(self.team.from_first(self.snapshot()._replace(attributes=[])))


def _train(steps: Iterable[_Batch], data: Samples, order: Array) -> float:
    """The mean loss of one pass over the data, which ends at once if a batch's is NaN."""
    (x, y), total = data, 0.0
    for step, share, size in steps:
        rows = order[share]
        total += size * array_of(step(x.take(rows, 0), y.take(rows, 0))).item()
        if total != total:
            break
    return total / len(order)


def _counting(epochs: int, history: History, shown: bool) -> Generator[int]:
    """The epochs' indices, with a bar that shows the latest figures."""
    if not shown:
        yield from range(epochs)
        return
    from tqdm import tqdm  # even a disabled bar would start a thread

    with tqdm(total=epochs, unit="epoch") as bar:
        for index in range(epochs):
            try:
                yield index
            finally:
                bar.set_postfix({key: x[-1] for key, x in history.items() if x}, refresh=False)
                bar.update(len(history["loss"]) - bar.n)


def _repeat(
    run: _Run,
    epoch: Callable[[], dict[str, float] | None],
    indices: Iterable[int],
    history: History,
    patience: int | None,
    callback: Callable[[History], object] | None,
) -> None:
    """Run the epochs into `history`, and leave the right weights."""
    watched = history.get("val_loss", history["loss"])
    last = best = run.snapshot()
    try:
        for index in indices:
            if (figures := epoch()) is None:
                history.stopped = "diverged"
                break
            last = run.snapshot()
            for name, value in figures.items():
                history[name].append(value)
            if patience is None:
                best = last
            elif history.best_epoch is None or watched[-1] < watched[history.best_epoch]:
                history.best_epoch, best = index, last
            stalled = patience is not None and index - (history.best_epoch or 0) >= patience
            if run.team.from_first(bool(callback and callback(history))) or stalled:
                history.stopped = "early"
                break
            if callback is not None:
                run.model.train()  # it may have called eval()
    except KeyboardInterrupt:
        run.clear_gradients()
        if run.team.size > 1:
            raise
        history.stopped = "interrupted"
    except Exception:
        run.restore(last)
        raise
    unsound = history.stopped is not None and not run.is_finite()
    if history.best_epoch is not None or history.stopped == "diverged" or unsound:
        run.restore(best)


def _explanation(history: History) -> str:
    done = len(history["loss"])
    if history.stopped == "interrupted":
        kept = (
            "" if history.best_epoch is None else f", with epoch {history.best_epoch + 1}'s weights"
        )
        return f"Training was interrupted in epoch {done + 1}. The model can be used{kept}."
    number = done if history.best_epoch is None else history.best_epoch + 1
    weights = f"the weights of epoch {number}" if number else "the weights that it started with"
    return (
        f"Training stopped in epoch {done + 1}, where the loss or a weight became NaN or infinite. "
        f"The model keeps {weights}. Lower the learning rate or standardise the data; "
        "`with tm.detect_anomaly():` around fit names the operation."
    )
