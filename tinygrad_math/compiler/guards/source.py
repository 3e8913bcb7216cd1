"""Conditions under which a recording holds, kept as Python source so that testing them is cheap."""

from __future__ import annotations

import ctypes
import itertools
from collections.abc import Iterable, Sequence
from types import MethodType
from typing import Any

from ...autodiff.internal import PACKAGE, is_plain, same
from .identities import Identity, tester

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
        self.leaves = ""  # the source for the leaves of the call's arguments
        self._identities: dict[str, Sequence[Identity]] = {}  # those that imply each line

    def copy(self) -> Guards:
        other = Guards()
        other.lines, other.names = list(self.lines), dict(self.names)
        other.leaves, other._identities = self.leaves, dict(self._identities)
        return other

    def name(self, value: Any) -> str:
        name = f"v{len(self.names)}"
        self.names[name] = value
        return name

    def key(self, key: Any) -> str:
        """Source for a key. A literal is quicker than a name."""
        return ascii(key) if type(key) is str else self.name(key)

    def require(self, condition: str, identities: Sequence[Identity] = ()) -> None:
        self.lines.append(f"if not ({condition}): return MISS")
        if identities:
            self._identities[self.lines[-1]] = identities

    def require_value(
        self, expression: str, value: Any, identities: Sequence[Identity] = ()
    ) -> None:
        if value is None or type(value) is bool:
            return self.require(f"{expression} is {value}", identities)
        name = self.name(value)
        equal = f" or same({expression}, {name})" if is_plain(value) else ""
        if type(value) is MethodType:  # `a.f` is a new object each time
            equal = f" or type({expression}) is type({name}) and {expression} == {name}"
        self.require(f"{expression} is {name}{equal}", identities)

    def function(
        self, body: Iterable[str] = ("return True",), library: ctypes.CDLL | None = None
    ) -> Any:
        """The function that runs `body` if every condition holds. Its globals are `names`.

        Given the library of identities.c, it skips the lines that their identities imply.
        """
        source = [
            "def guarded(args, kwargs, mode):",
            "  try:",
            *(f"    {line}" for line in (self._with_shortcut(library) if library else self.lines)),
            "  except Exception: return MISS",  # a place is gone, or an argument is of another kind
            *(f"  {line}" for line in body),
        ]
        exec(compile("\n".join(source), _FILE, "exec"), self.names)
        return self.names.pop("guarded")

    def _with_shortcut(self, library: ctypes.CDLL) -> list[str]:
        all_hold = tester(library, [*itertools.chain(*self._identities.values())])
        lines, test = [], [f"identical = {self.name(all_hold)}({self.leaves})"]
        for is_implied, run in itertools.groupby(self.lines, self._identities.__contains__):
            if is_implied:
                lines += [*test, "if not identical:", *(f"  {line}" for line in run)]
                test = []
            else:
                lines += run
        return lines
