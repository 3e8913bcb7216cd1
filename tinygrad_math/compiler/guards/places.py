"""The places where Python keeps state. Each notes what it holds, and writes a guard for that."""

from __future__ import annotations

import ctypes
import keyword
import pickle
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...autodiff.internal import is_plain, same
from . import identities
from .identities import ABSENT, Identity
from .kinds import is_library
from .source import Guards


def items_of(container: Any) -> tuple[Any, ...]:
    """What a container holds. For a dict, that is its keys and then its values."""
    if isinstance(container, dict):
        return tuple(container) + tuple(dict.values(container))
    return tuple(container.flat if isinstance(container, np.ndarray) else container)


def class_member(kind: type, name: str) -> Any:
    """An attribute of a class as it is stored, before any descriptor has its say."""
    return next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), ABSENT)


def unchanged(now: Any, before: Any) -> bool:
    return now is before or (is_plain(before) and same(now, before))


class Place:
    """`name` is what the user calls it, and `before` is what it held when it was first reached."""

    cost = 0.02
    """Roughly the microseconds that its guard takes."""

    def __init__(self, name: str, owner: Any, key: Any = None) -> None:
        self.name, self.owner, self.key = name, owner, key
        self.before = self.read()

    def read(self) -> Any:
        raise NotImplementedError

    def holds(self) -> bool:
        return unchanged(self.read(), self.before)

    def expression(self, guards: Guards) -> str:
        """Source for what it holds. A subclass has a quicker form, which raises if it is absent."""
        return f"{guards.name(self.read)}()"

    def identities(self, expected: Any) -> list[Identity]:
        """How C can tell that it holds that very object, if it can."""
        return []

    @cached_property
    def shortcut(self) -> list[Identity]:
        now = self.read()  # the run may have left an equal value, which later calls will find
        return self.identities(now if unchanged(now, self.before) else self.before)

    def guard(self, guards: Guards) -> None:
        if self.before is ABSENT:
            guards.require(self.absence(guards), self.shortcut)
        else:
            guards.require_value(self.expression(guards), self.before, self.shortcut)

    def absence(self, guards: Guards) -> str:
        return f"{guards.name(self.read)}() is {guards.name(ABSENT)}"

    def _dotted(self, guards: Guards) -> str:
        if self.key.isidentifier() and self.key.isascii() and not keyword.iskeyword(self.key):
            return f"{guards.name(self.owner)}.{self.key}"
        return f"getattr({guards.name(self.owner)}, {guards.name(self.key)})"


class Variable(Place):
    """A place that a replay can assign to."""

    def write(self, value: Any) -> None:
        raise NotImplementedError


class Item(Variable):
    """One item of a dict or a list. A global is an item of its module's dict."""

    def read(self) -> Any:
        try:
            is_dict = isinstance(self.owner, dict)  # whose [] may make the item
            return self.owner.get(self.key, ABSENT) if is_dict else self.owner[self.key]
        except (LookupError, TypeError):
            return ABSENT

    def write(self, value: Any) -> None:
        self.owner[self.key] = value

    def expression(self, guards: Guards) -> str:
        if type(self.owner) not in (dict, list):
            return super().expression(guards)
        return f"{guards.name(self.owner)}[{guards.key(self.key)}]"

    def absence(self, guards: Guards) -> str:
        quick = f"{guards.key(self.key)} not in {guards.name(self.owner)}"
        return quick if type(self.owner) is dict else super().absence(guards)

    def identities(self, expected: Any) -> list[Identity]:
        return identities.item(self.owner, self.key, expected)


class Attribute(Variable):
    """One entry of an object's `__dict__`."""

    def read(self) -> Any:
        return vars(self.owner).get(self.key, ABSENT)

    def write(self, value: Any) -> None:
        vars(self.owner)[self.key] = value

    def expression(self, guards: Guards) -> str:
        return f"{guards.name(self.owner)}.__dict__[{guards.key(self.key)}]"

    def absence(self, guards: Guards) -> str:
        return f"{guards.key(self.key)} not in {guards.name(self.owner)}.__dict__"

    def identities(self, expected: Any) -> list[Identity]:
        item = identities.item(vars(self.owner), self.key, expected)
        return identities.of_attributes(self.owner, item)


class Slot(Variable):
    """A field that is in no dict: one of `__slots__`, a cell's contents, a function's code."""

    def read(self) -> Any:
        try:
            return class_member(type(self.owner), self.key).__get__(self.owner)
        except (AttributeError, ValueError):
            return ABSENT

    def write(self, value: Any) -> None:
        class_member(type(self.owner), self.key).__set__(self.owner, value)

    expression = Place._dotted

    def identities(self, expected: Any) -> list[Identity]:
        return identities.field(self.owner, self.read(), expected)


class Member(Place):
    """An attribute of a class, which may be inherited."""

    def read(self) -> Any:
        return class_member(self.owner, self.key)

    def expression(self, guards: Guards) -> str:
        is_direct = getattr(self.owner, self.key, ABSENT) is self.before
        return self._dotted(guards) if is_direct else super().expression(guards)

    def identities(self, expected: Any) -> list[Identity]:
        has_plain_lookup = is_library(type(self.owner))  # a user's metaclass may have its say
        return identities.member(self.owner, self.key, expected) if has_plain_lookup else []


class Names(Place):
    """Which attributes an object or a class has of its own, and so which it lacks."""

    def read(self) -> Any:
        return tuple(vars(self.owner))

    def holds(self) -> bool:
        return bool(self.read() == self.before)

    def guard(self, guards: Guards) -> None:
        condition = f"(*{guards.name(self.owner)}.__dict__,) == {guards.name(self.before)}"
        guards.require(condition, identities.names(self.owner, self.before))


class Probe(Place):
    """What the function `key` says of an object, such as its length."""

    def read(self) -> Any:
        return self.key(self.owner)

    def expression(self, guards: Guards) -> str:
        return f"{guards.name(self.key)}({guards.name(self.owner)})"

    def identities(self, expected: Any) -> list[Identity]:
        if self.key is type:
            return identities.field(self.owner, self.read(), expected)
        return identities.length(self.owner, expected) if self.key is len else []


def _addresses(items: tuple[Any, ...]) -> bytes:
    """The `id` of each item, read from the tuple's memory at a fraction of the cost of asking."""
    return ctypes.string_at(id(items) + tuple.__basicsize__, tuple.__itemsize__ * len(items))


class Contents(Place):
    """All the items of a container."""

    def read(self) -> Any:
        items = items_of(self.owner)
        self.cost, self.addresses = 0.5 + len(items) / 150, _addresses(items)
        return items

    def holds(self) -> bool:
        now = items_of(self.owner)
        if _addresses(now) == self.addresses:
            return True
        return len(now) == len(self.before) and all(map(unchanged, now, self.before))

    def guard(self, guards: Guards) -> None:
        guards.require(f"{guards.name(self.holds)}()", identities.contents(self.owner, self.before))


class Numbers(Place):
    """The bytes of an array."""

    def read(self) -> Any:
        array = np.asarray(self.owner)
        self.cost = 0.5 + array.nbytes / 10_000
        return (array.shape, array.strides, array.dtype), array.ravel("K").tobytes()

    def holds(self) -> bool:
        array, (layout, data) = np.asarray(self.owner), self.before
        if (array.shape, array.strides, array.dtype) != layout:
            return False
        return bool(data.startswith(array.ravel("K")))  # which, unlike `tobytes`, makes no copy

    def guard(self, guards: Guards) -> None:
        guards.require(f"{guards.name(self.holds)}()")


class Pickle(Place):
    """All that an object writes into a pickle, for one whose fields cannot be listed."""

    def read(self) -> Any:
        data = pickle.dumps(self.owner, pickle.HIGHEST_PROTOCOL)
        self.cost = 20 + len(data) / 2000
        return data

    def guard(self, guards: Guards) -> None:
        guards.require_value(self.expression(guards), self.before)  # a shortcut would pickle again


class Log(NamedTuple):
    """A list that the function appends to, and the length that it had. It needs no guard."""

    name: str
    items: list[Any]
    start: int
