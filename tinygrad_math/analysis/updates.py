"""How far training moves each weight, beside its size."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..nn.module import Module
from ..nn.run import norm


class UpdateRatios(dict[str, list[float]]):
    """‖ΔW‖ / ‖W‖ from each call to the next, by the name of each weight matrix that trains.

    Make it before training. Then call it after each step, or pass it to `fit` as the `callback`,
    which measures whole epochs. The ratio is NaN where W was 0. `tm.plot.updates` draws it.
    """

    unit = "step"
    """What lies between two calls: "step", or "epoch" under `fit`."""

    def __init__(self, model: Module) -> None:
        if not isinstance(model, Module):
            raise TypeError(f"UpdateRatios watches an nn.Module, not a {type(model).__name__}.")
        trained = {name: p for name, p in model.named_parameters() if p.requires_grad}
        self._weights = {name: p for name, p in trained.items() if p.ndim > 1} or trained
        if not trained:
            raise ValueError("No parameter of this model requires a gradient, so none will move.")
        self._before = {name: np.array(p.numpy()) for name, p in self._weights.items()}
        super().__init__({name: [] for name in self._weights})

    def __call__(self, history: Mapping[str, Any] | None = None) -> None:
        unit = "step" if history is None else "epoch"
        if unit != self.unit and any(self.values()):
            raise ValueError(
                f"These ratios are of {self.unit}s, and cannot go on in {unit}s. Make another "
                "UpdateRatios."
            )
        self.unit = unit
        for name, weight in self._weights.items():
            before, now = self._before[name], np.array(weight.numpy())
            with np.errstate(all="ignore"):
                self[name].append(norm(now - before) / (norm(before) or math.nan))
            self._before[name] = now
