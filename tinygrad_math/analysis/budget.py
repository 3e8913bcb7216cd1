"""A limit on work, counted in operations, so that no function keeps a user waiting for long."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class Exhausted(Exception):
    """The work allowed for this question has been done."""


class Budget:
    """An amount of work. Each question may use half of what is left, so the last gets some too."""

    def __init__(self, amount: float) -> None:
        self.left, self.reserved = amount, 0.0

    @contextmanager
    def question(self) -> Iterator[None]:
        self.reserved = self.left / 2
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)


_current: ContextVar[Budget | None] = ContextVar("budget", default=None)


def spend(amount: float) -> None:
    """Charge the question that is being worked on, if there is one."""
    if budget := _current.get():
        if budget.left - amount < budget.reserved:
            raise Exhausted
        budget.left -= amount
