"""The walk over all that a function can reach, which notes each place as it first finds it.

It goes along the paths that the code uses (parts.py), and through the whole of what lies at their
ends (objects.py). It enters a function only once that runs, so one that is never called
costs nothing.
"""

from __future__ import annotations

import importlib.util
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from types import CodeType, FunctionType
from typing import Any

from ...autodiff import Tensor
from ...autodiff.internal import array_of, is_plain_type, needs_grad
from . import objects, parts
from .identities import ABSENT
from .kinds import DICTS, is_library
from .paths import APPEND, IDENTITY, WHOLE, Path, names_in, uses_of
from .places import Attribute, Contents, Item, Log, Member, Place, Probe, Slot, Variable

MAX_COST = 50_000
"""The walk stops where the guards would take this many microseconds: 500 MB, or 7 million items."""

MAX_OBJECTS = 200_000

_FEW_ITEMS = 1000


class Reach:
    def __init__(self) -> None:
        self.places: dict[tuple[type, int, Any], Place] = {}
        self.objects: dict[int, Any] = {}  # all that were reached, by id
        self.classes: set[int] = set()
        self.entered: set[int] = set()  # the code of each function whose closure is guarded
        self.tensors: dict[Tensor, tuple[bool | None, Any]] = {}  # with needs_grad and dtype
        self.logs: dict[int, Log] = {}
        self.streams: dict[int, tuple[str, Any, Any]] = {}  # name, stream and state
        self.opaque: str | None = None  # the name of something whose state cannot be seen
        self.too_large: str | None = None  # the name at which the walk stopped
        self.cost = 0.0
        self._seen: set[tuple[int, Path]] = set()
        self._pending: list[tuple[Any, Path, str]] = []
        self._ran: dict[int, CodeType] = {}
        self._waiting: dict[int, list[Callable[[], Any]]] = defaultdict(list)  # by a code's id
        self._named: dict[str, set[Path]] = defaultdict(set)  # attributes, in the code that ran
        self._owners: dict[str, list[Any]] = defaultdict(list)  # see `by_name`
        self._unread: dict[str, list[CodeType]] = defaultdict(list)  # by each name in the code
        self._names_any = False

    def walk(self) -> None:
        """Go on from all that has been pushed."""
        while self._pending and not self.too_large:
            value, path, name = self._pending.pop()
            if is_plain_type(type(value)) or value is ABSENT or (id(value), path) in self._seen:
                continue
            self._seen.add((id(value), path))
            self.objects[id(value)] = value
            if isinstance(value, Tensor):
                self.tensors.setdefault(value, (needs_grad(value), array_of(value).dtype))
            if path == WHOLE:
                objects.follow(self, value, name)
            elif path != IDENTITY and not parts.follow(self, value, path, name):
                self.push(value, name)
            if self.cost > MAX_COST or len(self.objects) > MAX_OBJECTS:
                self.too_large = name

    def push(self, value: Any, name: str, paths: Iterable[Path] = (WHOLE,)) -> None:
        self._pending += [(value, path, name) for path in paths]

    def push_argument(self, function: Any, position: int | str, value: Any, name: str) -> None:
        """Push an argument along the paths of its parameter, given its position or keyword."""
        paths = [WHOLE]
        if type(function) is FunctionType and not is_library(function):
            code = function.__code__
            names = code.co_varnames[: code.co_argcount]
            if position in names or position in range(len(names)):
                name = position if isinstance(position, str) else names[position]
                paths = [IDENTITY, *uses_of(code).locals.get(name, [])]
        self.push(value, name, paths)

    def note(self, kind: type[Place], name: str, owner: Any, key: Any = None) -> Any:
        """Guard a place. Returns what it held when it was first reached."""
        if (place := self.places.get((kind, id(owner), key))) is None:
            place = self.places[kind, id(owner), key] = kind(name, owner, key)
            self.cost += place.cost
        return place.before

    def when_it_runs(self, function: FunctionType, action: Callable[..., Any], *args: Any) -> None:
        if id(function.__code__) in self._ran:
            action(*args)
        else:
            self._waiting[id(function.__code__)].append(partial(action, *args))

    def runs(self, code: CodeType, users_globals: dict[str, Any] | None, *, engine: bool) -> None:
        """Some code has started, which is the user's, or the library's, or else the engine's."""
        self._ran[id(code)] = code
        for action in self._waiting.pop(id(code), []):
            action()
        if users_globals is not None:
            self._globals(code, users_globals)
            if uses_of(code).computes_names:
                self.name_everything()
        if not engine:
            self._read_if_needed(code)
        self.walk()

    def _read_if_needed(self, code: CodeType) -> None:
        """Reading bytecode is slow, so it waits until some owner has an attribute that it names."""
        names = names_in(code)
        if self._owners.keys().isdisjoint(names):
            for key in names:
                self._unread[key].append(code)
        else:
            self._read(code)

    def _read(self, code: CodeType) -> None:
        for key, paths in uses_of(code).attributes.items():
            self._name(key, paths)

    def enter(self, function: FunctionType) -> None:
        """Push what a function that has run can reach."""
        code, name = function.__code__, function.__name__
        self.entered.add(id(code))
        for variable, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            value = self.note(Slot, variable, cell, "cell_contents")
            self.push(value, variable, uses_of(code).locals.get(variable, []))
        if not is_library(function):
            self._globals(code, function.__globals__)
            for field in ("__code__", "__defaults__", "__kwdefaults__"):  # autoreload sets them
                if getattr(function, field):
                    self.push(self.note(Slot, name, function, field), name)

    def _globals(self, code: CodeType, namespace: dict[str, Any]) -> None:
        uses = uses_of(code)
        for name, paths in uses.globals.items():
            self.push(self.note(Item, name, namespace, name), name, paths)
        for name, path in uses.imports:
            if package := namespace.get("__package__"):
                name = importlib.util.resolve_name(name, package)
            self.push(self.note(Item, name, sys.modules, name), name, [path])
        if "globals" in uses.globals:
            objects.follow_namespace(self, namespace, "globals()")

    def by_name(self, owner: Any, key: str) -> None:
        """Follow an attribute as far as any code that runs uses that name, on whatever object."""
        for code in self._unread.pop(key, ()):
            self._read(code)
        self._owners[key].append(owner)
        if paths := {WHOLE} if self._names_any else self._named.get(key):
            self._push_attribute(owner, key, paths)

    def name_everything(self) -> None:
        """Code has run that may work out the name of an attribute."""
        self._names_any = True
        for key in self._owners:
            self._name(key, [WHOLE])

    def name_all_of(self, owner: Any) -> None:
        """Code has run that may read any attribute of this one object."""
        for key in vars(owner):
            self._name(key, [WHOLE])

    def _name(self, key: str, paths: Iterable[Path]) -> None:
        if new := set(paths) - self._named[key]:
            self._named[key] |= new
            for owner in self._owners.get(key, ()):
                self._push_attribute(owner, key, new)

    def _push_attribute(self, owner: Any, key: str, paths: Iterable[Path]) -> None:
        kind = Member if isinstance(owner, type) else Attribute
        self.push(self.note(kind, key, owner, key), key, paths)

    # After the run

    def changes(self) -> list[Place]:
        """The places that no longer hold what they held. Items that were replaced become places."""
        for key, place in list(self.places.items()):
            if type(place) is Contents and (items := _replaced_items(place)):
                del self.places[key]
                owner, name = place.owner, place.name
                if type(owner) is list:
                    self.note(Probe, name, owner, len)
                else:
                    self.note(Contents, name, owner.keys())
                for index, before in items:
                    self.note(Item, name, owner, index)
                    self.places[Item, id(owner), index].before = before
        return [place for place in self.places.values() if not place.holds()]

    def only_holder(self, log: Log) -> Variable | None:
        """The place that holds the list, if there is just one, and nothing reads the list."""
        paths = {path for key, path in self._seen if key == id(log.items)}
        holders = [x for x in self.places.values() if x.before is log.items and x.holds()]
        if len(holders) == 1 and paths <= {APPEND, IDENTITY} and isinstance(holders[0], Variable):
            return holders[0]
        return None


def _replaced_items(place: Contents) -> list[tuple[Any, Any]]:
    """Each key with its old value, if a small list or dict has changed only by assignment."""
    owner, before = place.owner, place.before
    if type(owner) not in (list, *DICTS) or len(owner) > _FEW_ITEMS or place.holds():
        return []
    if type(owner) is list:
        return list(enumerate(before)) if len(owner) == len(before) else []
    keys, values = before[: len(before) // 2], before[len(before) // 2 :]
    has_same_keys = list(map(id, owner)) == list(map(id, keys))
    return list(zip(keys, values, strict=True)) if has_same_keys else []
