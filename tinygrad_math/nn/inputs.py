"""Calling a model on a batch."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..autodiff.internal import Array, as_tensor, infer


def output_of(model: Callable[..., Any], x: Any) -> Array:
    """What `predict` returns."""
    return as_tensor(infer(model, x)).numpy()
