"""Learning rates as functions of the step index i, from 0. Pass one as an optimizer's `lr`.

A step is one update, so an epoch of `fit` is as many steps as it has batches.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from .optimizer import Rate, checked, checked_count, checked_rate

__all__ = ["cosine", "exponential", "inverse_time", "step", "warmup"]

Schedule: TypeAlias = Callable[[int], float]

# Each is a partial of a named function, so that an optimizer that holds one can be pickled.


def _step(lr: float, step_size: int, gamma: float, i: int) -> float:
    return lr * gamma ** (i // step_size)


def step(lr: float, step_size: int, gamma: float = 0.1) -> Schedule:
    """lr · gamma^⌊i / step_size⌋."""
    every = checked_count("step_size", step_size)
    return partial(_step, checked_rate(lr), every, checked("gamma", gamma))


def exponential(lr: float, gamma: float) -> Schedule:
    """lr · gammaⁱ."""
    return step(lr, 1, gamma)


def _inverse_time(lr: float, decay: float, i: int) -> float:
    return lr / (1 + decay * i)


def inverse_time(lr: float, decay: float = 1.0) -> Schedule:
    """lr / (1 + decay · i)."""
    return partial(_inverse_time, checked_rate(lr), checked("decay", decay))


def _cosine(lr: float, steps: int, final: float, i: int) -> float:
    return final + (lr - final) * (1 + math.cos(math.pi * min(i / steps, 1))) / 2


def cosine(lr: float, steps: int, final: float = 0.0) -> Schedule:
    """final + (lr − final)(1 + cos(πi / steps)) / 2, and `final` from then on."""
    return partial(
        _cosine, checked_rate(lr), checked_count("steps", steps), checked("final", final)
    )


def _warmup(lr: Rate, steps: int, i: int) -> float:
    return min((i + 1) / steps, 1) * (lr(max(i - steps, 0)) if callable(lr) else lr)


def warmup(lr: Rate, steps: int) -> Schedule:
    """lr · (i + 1) / steps for the first `steps`, and then `lr`: a number, or a schedule from 0."""
    return partial(_warmup, lr if callable(lr) else checked_rate(lr), checked_count("steps", steps))
