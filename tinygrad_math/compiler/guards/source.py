"""Conditions under which a recording holds, kept as Python source so that testing them is cheap."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ...autodiff.internal import PACKAGE, is_plain, same

MISS = object()
"""What a guarded function returns, having changed nothing, when a condition fails."""

_FILE = PACKAGE + "<guards>"  # inside the package, so that warnings point past it to the user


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
