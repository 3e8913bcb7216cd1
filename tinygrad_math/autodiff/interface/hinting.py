"""Raising the errors of hints.py, at no cost to the names that exist."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from .hints import HINTS


def missing(owner: str, what: str, name: str) -> AttributeError:
    """Python's own error for an attribute that `what` lacks, and the hint if there is one."""
    hint = HINTS.get((owner, name))
    return AttributeError(f"{what} has no attribute {name!r}" + (f". {hint}" if hint else ""))


class Hint:
    """Stands in a class for an attribute that its objects lack, unless they set it themselves.

    A `__getattr__` would slow down every attribute, and hide the errors of a subclass's properties.
    """

    def __init__(self, owner: str, name: str) -> None:
        self.owner, self.name = owner, name

    def _missing(self, x: object) -> AttributeError:
        return missing(self.owner, f"{type(x).__name__!r} object", self.name)

    def __get__(self, x: object, kind: type | None = None) -> Any:
        if x is None:
            return self
        if self.name not in getattr(x, "__dict__", ()):
            raise self._missing(x)
        return vars(x)[self.name]

    def __set__(self, x: object, value: Any) -> None:
        if not hasattr(x, "__dict__"):
            raise self._missing(x)
        vars(x)[self.name] = value

    def __delete__(self, x: object) -> None:
        self.__get__(x)
        del vars(x)[self.name]


def hint_attributes(owner: str, kind: type) -> None:
    """Give a class the owner's hints, and keep them out of `dir` of its objects."""
    for name in [name for key, name in HINTS if key == owner and not hasattr(kind, name)]:
        setattr(kind, name, Hint(owner, name))
    kind.__dir__ = _names  # type: ignore[method-assign, assignment]


def _names(x: object) -> list[str]:
    hinted = {name for name in dir(type(x)) if isinstance(getattr(type(x), name, None), Hint)}
    return [name for name in object.__dir__(x) if name not in hinted or hasattr(x, name)]


def hint_keywords(owner: str, kind: type, method: str) -> None:
    """Make a method refuse the owner's keywords with their hints."""
    function: Callable[..., Any] = getattr(kind, method)

    @functools.wraps(function)
    def hinted(*args: Any, **kwargs: Any) -> Any:
        for name in kwargs:
            if hint := HINTS.get((owner, name)):
                raise TypeError(f"{owner} takes no {name}=. {hint}")
        return function(*args, **kwargs)

    setattr(kind, method, hinted)


def hint_modules(top: str, **modules: ModuleType) -> None:
    """Give each Python module its owner's hints, and imports from the package `top` too."""
    for owner, module in modules.items():
        vars(module)["__getattr__"] = functools.partial(_refuse, owner, module.__name__)
    owners = {top: "tm"} | {module.__name__: owner for owner, module in modules.items()}
    sys.meta_path.append(_ImportHints(owners))


def _refuse(owner: str, module: str, name: str) -> None:
    raise missing(owner, f"module {module!r}", name)


class _ImportHints:
    """The last finder to be asked for a module. An import drops an AttributeError's message."""

    def __init__(self, owners: dict[str, str]) -> None:
        self.owners = owners  # by the name of their package

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> None:
        package, _, name = fullname.rpartition(".")
        if hint := HINTS.get((self.owners.get(package, ""), name)):
            raise ImportError(f"{package} has no {name!r}. {hint}", name=fullname)
