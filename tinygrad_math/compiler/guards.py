"""Conditions under which a recording holds, kept as Python source so that testing them is cheap."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from ..autodiff.mode import PACKAGE

MISS = object()
"""What a guarded function returns, having changed nothing, when a condition fails."""

_FILE = PACKAGE + "<guards>"  # inside the package, so that warnings point past it to the user

PLAIN = (bool, int, float, complex, str, bytes, type(None), np.generic, np.dtype, range)


def same(a: Any, b: Any) -> bool:
    """Whether two static values are interchangeable. 1, 1.0 and True are not, nor are ±0."""
    if a is b:
        return True
    if type(a) is not type(b):
        return False
    if isinstance(a, np.ndarray | np.generic):
        return (a.shape, a.dtype, a.tobytes()) == (b.shape, b.dtype, b.tobytes())
    if isinstance(a, tuple | list):
        return len(a) == len(b) and all(map(same, a, b))
    if isinstance(a, dict):
        return same(list(a.items()), list(b.items()))
    if isinstance(a, float):
        return repr(a) == repr(b)
    return isinstance(a, (*PLAIN, slice)) and bool(a == b)


def is_plain(value: Any) -> bool:
    """Whether the value is immutable throughout, so that an equal one can take its place."""
    return all(map(is_plain, value)) if type(value) is tuple else isinstance(value, PLAIN)


class Guards:
    """The opening lines of a function `(args, kwargs, grad)`.

    Users' objects and text enter the source only as generated names, bound in `names`.
    """

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.names: dict[str, Any] = {"MISS": MISS, "same": same}

    def copy(self) -> Guards:
        other = Guards()
        other.lines, other.names = list(self.lines), dict(self.names)
        return other

    def name(self, value: Any) -> str:
        name = f"v{len(self.names)}"
        self.names[name] = value
        return name

    def require(self, condition: str) -> None:
        self.lines.append(f"if not ({condition}): return MISS")

    def require_value(self, expression: str, value: Any) -> None:
        name = self.name(value)
        equal = f" or same({expression}, {name})" if is_plain(value) else ""
        self.require(f"{expression} is {name}{equal}")

    def function(self, body: Iterable[str] = ("return True",)) -> Any:
        """The function that runs `body` if every condition holds. Its globals are `names`."""
        source = [
            "def guarded(args, kwargs, grad):",
            "  try:",
            *(f"    {line}" for line in self.lines),
            "  except (KeyError, ValueError): return MISS",  # a name or a cell was deleted
            *(f"  {line}" for line in body),
        ]
        exec(compile("\n".join(source), _FILE, "exec"), self.names)
        return self.names.pop("guarded")
