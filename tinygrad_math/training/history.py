"""The record of a run of `fit`."""

from __future__ import annotations

from typing import Any, Literal


class History(dict[str, list[float]]):
    """A value for each finished epoch, under "loss", each metric's name, and "val_" + either.

    "loss" is the mean over the epoch's batches, as the weights moved. The others are measured at
    the epoch's end, in evaluation mode.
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
