"""`fit`: its arguments, its epochs, and the weights that it leaves however it ends."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np

from ..autodiff.internal import TensorLike
from ..nn import Module
from ..nn.arguments import count
from ..nn.inputs import InputsLike
from ..nn.module import in_mode, set_fitted_columns
from ..optim import Optimizer
from .data import Reader, Samples, check_alike
from .evaluation import Evaluator
from .forward import forward_on
from .history import History
from .metrics import Metrics, metric, named
from .pairing import Measure
from .parallel import team_of
from .state import Run
from .steps import Steps
from .streams import Batches, Stream, held_out, is_source


class _Default(int):
    """A default, which can be told from the same value when a caller gives that."""

    def __repr__(self) -> str:
        return "True" if self == 1 else super().__repr__()


_BATCH_SIZE: Any = _Default(32)
_SHUFFLE: Any = _Default(True)


def fit(
    model: Module,
    x: InputsLike | Batches,
    y: TensorLike | None = None,
    *,
    loss: Measure,
    optimizer: Optimizer,
    epochs: int,
    batch_size: int = _BATCH_SIZE,
    validation: tuple[Any, ...] | Batches | None = None,
    metrics: Metrics = (),
    patience: int | None = None,
    shuffle: bool = _SHUFFLE,
    progress: bool = True,
    backend: str = "auto",
    comm: Any = None,
    callback: Callable[[History], object] | None = None,
    sample_weight: TensorLike | None = None,
) -> History:
    """Train the model to lower `loss(model(x), y)`, in batches of rows, with a compiled step.

    `x` is an array, or a tuple or dict of them for a model of several inputs. Without `y`, it is an
    iterable of batches (x, y) or (x, y, weight), or a function that returns one for each epoch.
    `validation` is one such pair or triple, or batches too. A sample of weight k counts as k copies
    of it, in the loss and in the metrics.

    With `patience`, training stops once that many epochs have not lowered the validation loss (or,
    without `validation`, the training loss), and the model is left with its best epoch's weights.
    `callback(history)` is called after each epoch, and stops training by returning True.
    `backend` is that of `jit`: "auto", "c", "numpy", or "eager" to rule the compiler out.

    An error, or a loss that is not finite, puts the model and the optimizer back to the last
    finished epoch. Such a loss, and Ctrl-C, end training with a warning and return the history.

    With `comm`, an mpi4py communicator, every rank passes the same arguments and computes a share
    of each batch. All start from rank 0's weights, and end with the same ones.

    `metrics` are functions (prediction, target), names in `F`, or a dict of functions by name. A
    loss or metric whose first parameter is named `y_true`, as in scikit-learn, gets the target
    first. A single column of targets may be (n,) or (n, 1), and is passed in the predictions'
    shape. A function that broadcasts the one against the other is refused.

    The model trains in training mode, then gets its own mode back, and is left with no `.grad`. The
    last batch may be shorter. If the model has batch normalisation, a last batch of one joins the
    one before. Threads may fit different models at once, but they share the random stream, so their
    shuffling and dropout then differ from run to run.

    Samples and targets may have any number of axes, such as (N, T) labels for (N, T, C) logits.
    `F.accuracy` follows the `axis` and `ignore_index` of a loss module or a `functools.partial`. It
    cannot see inside a loss function of your own, so give it the same options with `partial`.

    A tuple of arrays of one shape could also be the rows of one input. If `fit` cannot tell, it
    warns and takes them as rows. A dict is never in doubt.

    Sample weights must be finite, 0 or more, and not all 0. Rows of weight 0 are dropped. A heavy
    batch counts for more than a light one, and with a mean loss, scaling all the weights changes
    nothing. Batch statistics and penalties on the parameters are never weighted.

    Your own batches are taken as they come, so `batch_size`, `shuffle=True` and `sample_weight` are
    refused with them. For an endless generator, pass `lambda: itertools.islice(batches, 100)`.

    With `comm`, a summed loss or `rmse_loss` is averaged over the ranks' shares, which gives
    another gradient than one process would. Batch normalisation sees only one share, and rank 0's
    running statistics are kept.

    C runs through many batches without returning to Python. A schedule, an op of your own that has
    no C, or your own batches bring Python back for each step. In a fit of 10 epochs or more that
    runs in C, a large set's validation and metrics do too, unless it comes as batches.
    """
    team = team_of(comm)
    with team.ending_together():
        run, reader = Run(model, optimizer, team), Reader(model)
        if not callable(loss):
            raise TypeError(f"fit: loss is a function, such as F.mse_loss, not {loss!r:.60}.")
        if isinstance(loss, type) and issubclass(loss, Module):
            raise TypeError(f"fit: loss is a class. Make one, as in loss={loss.__name__}().")
        if y is None:
            train: Samples | Stream = _stream(x, reader, batch_size, shuffle, sample_weight)
        else:
            train = reader.whole_set(x, y, sample_weight)
        held = None if validation is None else held_out(validation, reader, train)
        measures = named(metrics, loss)
        epochs, batch_size = count("epochs", epochs, 0), count("batch_size", batch_size)
        patience = None if patience is None else count("patience", patience)
        if callback is not None and not callable(callback):
            raise TypeError(f"fit: callback is one function of the history, not {callback!r:.60}.")
        if isinstance(train, Stream):
            why = "in each epoch" if epochs > 1 else "for the metrics"
            train.check(epochs * (2 if measures else 1), why)
        if isinstance(held, Stream):
            held.check(epochs, "in each epoch")
        elif held is not None and isinstance(train, Samples):
            check_alike(train, held)
        team.check_agreement(
            train.arrays() if isinstance(train, Samples) else {},
            model=[(x.shape, x.dtype.str, x.requires_grad) for x in run.tensors],
            epochs=epochs,
            batch_size=batch_size,
            patience=patience,
        )
        steps = Steps(run, loss, backend)
        train_once = steps.passes(train, batch_size, epochs, bool(shuffle))
        forward = partial(forward_on, run=run, epochs=epochs, trains_in_c=steps.run_in_c)
        evaluators = {"": Evaluator(model, train, forward(train), measures)}
        if held is not None:
            val_loss = metric(loss, "the loss")
            evaluators["val_"] = Evaluator(model, held, forward(held), measures, val_loss)
        history = History(
            {prefix + key: [] for prefix in evaluators for key in ["loss", *measures]}
        )
        run_epochs(run, train_once, evaluators, history, epochs, patience, progress, callback)
        if columns := team.from_first(reader.input_columns()):
            set_fitted_columns(model, columns)
    if team.rank == 0:
        warn_if_cut_short(history)
    return history


def run_epochs(
    run: Run,
    train_once: Callable[[], tuple[float, list[int]]],
    evaluators: Mapping[str, Evaluator],
    history: History,
    epochs: int,
    patience: int | None,
    progress: bool,
    callback: Callable[[History], object] | None,
) -> None:
    """What `fit` does once its arguments are checked. The evaluators are by their keys' prefix."""
    team = run.team

    def epoch() -> dict[str, float] | None:
        """Train once on every sample. Returns the epoch's figures, or None if it diverged."""
        value, sizes = train_once()
        figures, finite = {"loss": value}, math.isfinite(value) and run.is_finite()
        if finite and team.rank == 0:
            for prefix, evaluator in evaluators.items():
                figures |= {prefix + name: x for name, x in evaluator.figures(sizes).items()}
            finite = math.isfinite(figures.get("val_loss", 0))
        return team.from_first(figures if finite else None)

    run.synchronise()
    indices = _counting(epochs, history, shown=progress and team.rank == 0)
    with in_mode(run.model, True), np.errstate(all="ignore"), closing(indices):
        _repeat(run, epoch, indices, history, patience, callback)
    run.synchronise()


def _stream(x: Any, reader: Reader, batch_size: int, shuffle: bool, sample_weight: Any) -> Stream:
    if not is_source(x):
        raise TypeError(
            "fit needs the targets y, unless x is an iterable of batches (x, y) or a function that "
            f"returns one. It is a {type(x).__name__}."
        )
    for name, is_given, remedy in [
        ("batch_size", batch_size is not _BATCH_SIZE, "Set the size where the batches are made."),
        ("shuffle", shuffle and shuffle is not _SHUFFLE, "Shuffle where the batches are made."),
        ("sample_weight", sample_weight is not None, "Make each batch (x, y, weight)."),
    ]:
        if is_given:
            raise ValueError(f"fit takes batches as they come, so {name} cannot apply. {remedy}")
    return Stream(x, reader, "training")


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
    run: Run,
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


def warn_if_cut_short(history: History) -> None:
    if history.stopped in ("diverged", "interrupted"):
        warnings.warn(_explanation(history), RuntimeWarning, stacklevel=3)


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
