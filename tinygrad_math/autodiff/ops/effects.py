"""Impure ops: the library's random stream, and checks on values. `jit` runs them on every call."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..interface.arrays import Shape
from ..mode import setting
from ..tensor import Tensor
from .registry import primitive

__all__ = ["manual_seed"]

_stream: np.random.Generator | None = None
_borrowed: ContextVar[np.random.Generator | None] = ContextVar("stream", default=None)


def manual_seed(seed: int) -> None:
    """Seed initialisation, dropout and shuffling."""
    global _stream
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise ValueError(f"manual_seed takes a whole number, 0 or more, not {seed!r}.")
    _stream = np.random.default_rng(seed)


def generator() -> np.random.Generator:
    """The library's random stream. Code that `jit` may record draws through `uniform` instead."""
    global _stream
    if borrowed := _borrowed.get():
        return borrowed
    if _stream is None:
        _stream = np.random.default_rng()
    return _stream


def drawing_from(stream: np.random.Generator) -> AbstractContextManager[None]:
    """Run a block, in this thread, on another random stream. The library's own is untouched."""
    return setting(_borrowed, stream)


_uniform = primitive(
    "uniform", lambda shape, dtype: generator().random(shape, dtype), None, pure=False
)


def uniform(shape: Shape, dtype: DTypeLike = np.float32) -> Tensor:
    """Draws from [0, 1), in float32 or float64."""
    return _uniform(shape=shape, dtype=np.dtype(dtype))


def _check(ok: Any, *values: Any, explain: Callable[..., str], **details: Any) -> Any:
    if not ok.all():
        raise ValueError(explain(*values, **details))
    return np.True_


check = primitive("check", _check, None, pure=False)


def require(ok: Tensor, explain: Callable[..., str], *values: Tensor, **details: Any) -> None:
    """Raise ValueError(explain(*arrays, **details)) unless the boolean tensor is true throughout.

    Unlike an `if`, this compiles, and a compiled step that fails it has changed no state.
    `explain` must be the same object on every call, so a module-level function.
    """
    check(ok, *values, explain=explain, **details)
