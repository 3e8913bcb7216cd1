"""Conditions under which a recording holds, kept as Python source so that testing them is cheap."""

from __future__ import annotations

from collections.abc import Iterable
from types import MethodType
from typing import Any

from ...autodiff.internal import PACKAGE, is_plain, same

MISS = object()
"""What a guarded function returns, having changed nothing, when a condition fails."""

_FILE = PACKAGE + "<guards>"  # inside the package, so that warnings point past it to the user


class Guards:
    """The opening lines of a function `(args, kwargs, mode)`.

    Users' objects and text enter the source only as escaped literals, or as generated names
    that are bound in `names`.
    """

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.names: dict[str, Any] = {"MISS": MISS, "same": same}
        self._variables: set[str] = set()

    def copy(self) -> Guards:
        other = Guards()
        other.lines, other.names = list(self.lines), dict(self.names)
        other._variables = set(self._variables)
        return other

    def name(self, value: Any) -> str:
        name = f"v{len(self.names)}"
        self.names[name] = value
        return name

    def key(self, key: Any) -> str:
        """Source for a key. A literal is quicker than a name."""
        return ascii(key) if type(key) is str else self.name(key)

    def attributes(self, owner: Any) -> str:
        """The name of a variable that holds the object's `__dict__`."""
        variable = f"d{id(owner)}"
        if variable not in self._variables:
            self._variables.add(variable)
            self.lines.append(f"{variable} = {self.name(owner)}.__dict__")
        return variable

    def require(self, condition: str) -> None:
        self.lines.append(f"if not ({condition}): return MISS")

    def require_value(self, expression: str, value: Any) -> None:
        if value is None or type(value) is bool:
            return self.require(f"{expression} is {value}")
        name = self.name(value)
        equal = f" or same({expression}, {name})" if is_plain(value) else ""
        if type(value) is MethodType:  # `a.f` is a new object each time
            equal = f" or type({expression}) is type({name}) and {expression} == {name}"
        self.require(f"{expression} is {name}{equal}")

    def function(self, body: Iterable[str] = ("return True",)) -> Any:
        """The function that runs `body` if every condition holds. Its globals are `names`."""
        source = [
            "def guarded(args, kwargs, mode):",
            "  try:",
            *(f"    {line}" for line in self.lines),
            "  except Exception: return MISS",  # a place is gone, or an argument is of another kind
            *(f"  {line}" for line in body),
        ]
        exec(compile("\n".join(source), _FILE, "exec"), self.names)
        return self.names.pop("guarded")
