"""Compiling that nobody asked for, and which must therefore go unnoticed but for its speed."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from .backends.c import build
from .compiled import Compiled
from .recording import Recording

_MAX_ELEMENTS = 2**22
"""Of all the values in a run. With more, Python's share of the time is too small to matter."""

_PATIENCE = 0.001
"""The seconds for which a thread waits its turn."""

_DECLINED = object()


class Unasked(Compiled):
    """It replays only a function of built-in ops that changes nothing, and never warns."""

    def __init__(self, function: Callable[..., Any], backend: str = "auto") -> None:
        super().__init__(function, backend, check=False)
        self._told_of_scan = True

    def attempt(self, otherwise: Any, *args: Any) -> Any:
        """The result, or `otherwise` if the caller is to run the plain function itself."""
        if not self._lock.acquire(True, _PATIENCE):
            return otherwise
        try:
            result = self(*args)
            return otherwise if result is _DECLINED else result
        finally:
            self._lock.release()

    def _eagerly(self, *_: Any) -> Any:
        self._budget.eager_calls += 1
        return _DECLINED

    def _obstacle(self, recording: Recording, last: Recording | None) -> str | None:
        program = recording.program
        if recording.effects.stores or any(x.new_value or x.sets_grad for x in program.state):
            return "it changes state"
        if any(x.op and not x.op.built_in for x in program.nodes):
            return "its own ops may not keep the rules of jit"
        if self._backend == "auto" and sum(x.size for x in program.nodes) > _MAX_ELEMENTS:
            return "it is large"
        return super()._obstacle(recording, last)

    def _warn(self, reason: str) -> None:
        pass

    def _unless_it_fails(self, building: Callable[[], Any]) -> Any:
        with suppress(build.BuildError):
            return building()
