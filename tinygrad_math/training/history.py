"""The record of a run of `fit`."""

from __future__ import annotations

from typing import Any, Literal


class History(dict[str, list[float]]):
    """A value for each finished epoch, under "loss", each metric's name, and "val_" + either.

    "loss" is the mean over the epoch's batches, as the weights moved. The others are measured at
    the epoch's end, in evaluation mode.

    Those means are weighted by the batches' sizes, and leave out a batch in which no label counts.
    If the loss grows with the batch, as a sum does, "val_loss" is scaled to the size of the
    training batches. Each metric is measured on a whole set.

    `stopped` is None, "early" (by `patience` or `callback`), "diverged" or "interrupted". With
    `patience`, `best_epoch` is the index of the epoch whose weights the model was left with.
    """

    stopped: Literal["early", "diverged", "interrupted"] | None = None
    """Why training ended before its last epoch, if it did."""

    best_epoch: int | None = None
    """With `patience`, the index of the epoch whose weights the model was left with."""

    def __repr__(self) -> str:
        last = "".join(f", {name}={values[-1]:.4g}" for name, values in self.items() if values)
        stopped = f", stopped={self.stopped!r}" if self.stopped else ""
        return f"<History of {len(self.get('loss', ()))} epoch(s){last}{stopped}>"

    def plot(self, *args: Any, **options: Any) -> Any:
        """Draw the curves, as `tm.plot.history` does, and return the matplotlib Axes."""
        from ..viz import plot

        return plot.history(self, *args, **options)
