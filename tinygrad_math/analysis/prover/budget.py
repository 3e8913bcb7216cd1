"""A limit on work, counted in operations, so that no function keeps a user waiting for long."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any, TypeVar, cast

from ...autodiff.internal import setting

_F = TypeVar("_F", bound=Callable[..., Any])


class Exhausted(Exception):
    """The work allowed for this question has been done."""


class Budget:
    """An amount of work. Each question may use half of what is left, so the last gets some too."""

    def __init__(self, amount: float) -> None:
        self.left, self.reserved = amount, 0.0

    def question(self) -> AbstractContextManager[None]:
        self.reserved = self.left / 2
        return setting(_current, self)


_current: ContextVar[Budget | None] = ContextVar("budget", default=None)


def spend(amount: float) -> None:
    """Charge the question that is being worked on, if there is one."""
    if budget := _current.get():
        if budget.left - amount < budget.reserved:
            raise Exhausted
        budget.left -= amount


_memory: ContextVar[dict[Any, Any] | None] = ContextVar("memory", default=None)


def remembering(memory: dict[Any, Any]) -> AbstractContextManager[None]:
    """Keep the results of `remembered` functions in `memory`.

    A remembered result costs no work. So each analysis has a memory of its own, or else how far it
    got would depend on what had been analysed before it.
    """
    return setting(_memory, memory)


def remembered(f: _F) -> _F:
    """f, which inside `remembering` runs once for equal arguments."""

    @functools.wraps(f)
    def recall(*args: Any) -> Any:
        memory = _memory.get()
        if memory is None:
            return f(*args)
        if (result := memory.get(key := (f, args))) is None:
            result = memory[key] = f(*args)
        return result

    return cast(_F, recall)
