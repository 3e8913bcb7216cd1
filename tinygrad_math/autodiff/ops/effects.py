"""Ops that draw or raise: the random stream, and checks. `jit` runs the impure ones every call."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..interface.arrays import Shape
from ..mode import setting
from ..sparse import ALL
from ..tensor import Tensor
from .registry import composite, primitive

__all__ = ["manual_seed"]

_stream: np.random.Generator | None = None
_borrowed: ContextVar[np.random.Generator | None] = ContextVar("stream", default=None)

TRACING = ContextVar("tracing", default=False)
"""Whether ops are running on stand-in values, whose faults mean nothing. See program/tracing.py."""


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


draw = primitive("uniform", lambda shape, dtype: generator().random(shape, dtype), None, pure=False)


def uniform(shape: Shape, dtype: DTypeLike = np.float32) -> Tensor:
    """Draws from [0, 1), in float32 or float64."""
    return draw(shape=shape, dtype=np.dtype(dtype))


def _hash(seed: Any, position: Any) -> Any:
    """SplitMix64, which can start at any position of its stream."""
    z = np.asarray(position).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    z = z + np.asarray(seed * 2.0**53).astype(np.uint64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        z = (z ^ (z >> np.uint64(shift))) * np.uint64(factor)
    return ((z ^ (z >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


_hashed = primitive("hash", _hash, None, elementwise=True, c={"float": "hash_{bits}({0}, {1})"})


def hashed(seed: Tensor, start: Tensor, shape: Shape, dtype: np.dtype[Any]) -> Tensor:
    """Like `uniform`, but a pure function: a stretch of the stream of a seed in [0, 1)."""
    draws = _hashed(seed, start + np.arange(float(math.prod(shape))).reshape(shape))
    return draws if dtype == np.float64 else (draws * (1 - 2.0**-24)).astype(dtype)  # never 1


def _check(ok: Any, *values: Any, explain: Any, error: Any = ValueError, **details: Any) -> Any:
    if not (ok.all() or TRACING.get()):
        raise error(explain(*values, **details))
    return np.True_


check = primitive("check", _check, None, pure=False)


def require(ok: Tensor, explain: Callable[..., str], *values: Tensor, **details: Any) -> None:
    """Raise ValueError(explain(*arrays, **details)) unless the boolean tensor is true throughout.

    Unlike an `if`, this compiles, and a compiled step that fails it has changed no state.
    `explain` must be the same object on every call, so a module-level function. `error=` names a
    subclass of ValueError to raise instead.
    """
    check(ok, *values, explain=explain, **details)


def _refuse_hidden(g: Any, out: Any, part: Any, x: Any, rule_of: str) -> Any:
    raise RuntimeError(
        f"{rule_of}: its gradient rule cannot be differentiated, since it computes with a tensor's "
        "bare value (.data, .numpy() or .item()). For higher derivatives, write the rule in "
        "operators and tm's functions, or make its slope an Op of its own."
    )


hidden_dependence = composite(
    "hidden_dependence",
    lambda part, x, rule_of: part.copy(),
    [lambda g, *_, rule_of: g, _refuse_hidden],
    usage=lambda used, part, x, rule_of: [used, ALL],
)
"""What a user's rule made of the bare value of x. Its slope in x is unknown, and raises."""
