"""Finds the Python state that a function reads, by watching the calls that it makes."""

from __future__ import annotations

import argparse
import dis
import functools
import gc
import operator
import os
import random
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from types import (
    BuiltinMethodType,
    CellType,
    CodeType,
    FrameType,
    FunctionType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, NamedTuple

import numpy as np

from ...autodiff import Tensor
from ...autodiff.internal import MODE, PACKAGE, PLAIN, Stateful, evaluate, generator, same
from .arguments import Arguments, items_of
from .inspection import (
    CONTAINERS,
    FEW,
    Slots,
    from_library,
    has_items,
    holds_state,
    is_library,
    names_in,
    only_logged,
    starts_with_state,
    stream_state,
    unchanged,
)
from .source import Guards

_ENGINE = (PACKAGE + "autodiff" + os.sep, PACKAGE + "compiler" + os.sep)
_ABSENT = object()


class Change(NamedTuple):
    """A name, attribute or container that the function itself changed."""

    name: str
    holder: Any
    before: Any
    after: Any

    def is_switch(self) -> bool:
        """Whether it sets a flag, as `model.train()` does. A replay can do that too."""
        flags = type(self.before) is type(self.after) is bool
        return flags and type(self.holder) in (dict, CellType)


class Watcher:
    """Notes each piece of state as it is when the function first comes near it.

    That is every attribute of a module or optimizer, the closure and global names of the user's
    functions, the attributes that those functions name on other objects, and the items of
    containers that hold more than data. Containers of data and small arrays are not guarded, but
    the function is seen to change them.
    """

    def __init__(self) -> None:
        self.entries: dict[tuple[int, Any], tuple[Mapping[Any, Any], Any, Any]] = {}
        self.sizes: list[tuple[Mapping[str, Any], tuple[str, ...]]] = []
        self.containers: list[tuple[str, Any, list[Any]]] = []
        self.data: list[tuple[str, Any, list[Any]]] = []
        self.arrays: list[tuple[str, Any, bytes]] = []
        self.iterator: str | None = None
        self.cells: dict[int, tuple[str, CellType, Any]] = {}
        self.streams: list[tuple[str, Any, Any]] = []
        self.drew_from: str | None = None
        """A random stream or iterator that the function drew from, unseen by the tape."""
        self.inside_effect: FrameType | None = None
        self.codes: dict[CodeType, None] = {}
        self.attributes: set[str] = set()
        self.methods: set[str] = set()
        self.namespaces: list[Mapping[str, Any]] = []
        self.seen: dict[int, Any] = {}
        self.frames: list[tuple[FrameType, dict[str, Any]]] = []
        for stream in (np.random.rand.__self__, random.random.__self__):  # type: ignore[attr-defined]
            self.follow(stream, "random")
        self.library_stream = generator()
        self.follow(self.library_stream, "the library's random stream")

    @contextmanager
    def watching(self) -> Iterator[None]:
        previous = sys.getprofile()
        sys.setprofile(self._event)
        try:
            yield
        finally:
            sys.setprofile(previous if callable(previous) else None)
            if hasattr(previous, "enable"):  # cProfile, which is not a Python function
                previous.enable()  # type: ignore[union-attr]
        self._check_streams()
        self._find_cells()
        self.seen = {}  # the watcher outlives the call, and its graph must not
        if generator() is not self.library_stream:
            self.drew_from = "manual_seed"
        if any("next" in names_in(code)[0] for code in self.codes):
            self.drew_from = self.drew_from or self.iterator

    def _event(self, frame: FrameType, event: str, _: Any) -> None:
        if event != "call" and not self.inside_effect:
            return
        code = frame.f_code
        if frame is self.inside_effect and event == "return":
            self.inside_effect = None
            self._check_streams(count=False)
        elif event != "call" or self.inside_effect:
            return
        elif code is evaluate.__code__ and not frame.f_locals["op"].pure:
            self.inside_effect = frame  # it runs on every replay, so it may draw freely
            self._check_streams()
        elif not code.co_filename.startswith(_ENGINE):
            self._enter(frame, code)

    def _enter(self, frame: FrameType, code: CodeType) -> None:
        if not MODE.get().tapes:  # inside an op's forward, which runs on every replay
            return
        users = not from_library(frame.f_globals.get("__name__"), code.co_filename)
        if code.co_argcount and code.co_varnames[0] == "self":
            owner = frame.f_locals.get("self")
            if code.co_name == "__init__":  # it is made by this call, so it is no state
                self.seen.setdefault(id(owner), owner)
            elif isinstance(owner, random.SystemRandom):  # as an unseeded generator does
                self.drew_from = "random"
            elif users or isinstance(owner, Stateful):
                self.follow(owner, "self")
        if not users:
            return
        if code not in self.codes:
            self.codes[code] = None
            names, attributes, methods = names_in(code)
            attributes, methods = attributes - self.attributes, methods - self.methods
            self.attributes |= attributes
            self.methods |= methods
            for namespace in list(self.namespaces):
                self._watch_attributes(namespace, attributes, methods)
            self._watch_names(frame.f_globals, names)
            for name in sorted(names - frame.f_builtins.keys()):  # those that it may yet define
                self.entries.setdefault(
                    (id(frame.f_globals), name), (frame.f_globals, name, _ABSENT)
                )
        if code.co_freevars or code.co_cellvars:
            values = frame.f_locals
            self.frames.append((frame, {x: values.get(x, _ABSENT) for x in code.co_freevars}))
            if not any(code in outer.co_consts for outer in self._callers(frame)):
                for name, value in self.frames[-1][1].items():
                    self.follow(value, name)

    def _callers(self, frame: FrameType | None) -> Iterator[CodeType]:
        """The recorded calls around a frame. A function nested in one shares its closure."""
        while frame and (frame := frame.f_back) and frame.f_code is not Arguments.call.__code__:
            yield frame.f_code

    def _find_cells(self) -> None:
        """A finished frame shows the garbage collector its function and its cells."""
        made_here = set()
        for frame, values in self.frames:
            parts = gc.get_referents(frame)
            functions = [f for f in parts if type(f) is FunctionType and f.__code__ is frame.f_code]
            for function in functions[:1]:
                closure = function.__closure__ or ()
                made_here |= {id(x) for x in parts if type(x) is CellType} - set(map(id, closure))
                for (name, value), cell in zip(values.items(), closure, strict=True):
                    if id(cell) not in made_here and value is not _ABSENT and name != "__class__":
                        self.cells.setdefault(id(cell), (name, cell, value))
                        self.follow(value, name)
        self.frames.clear()

    def _watch_names(self, namespace: Mapping[str, Any], names: Iterable[str]) -> None:
        for name in sorted(names):
            if name in namespace and (id(namespace), name) not in self.entries:
                self.entries[id(namespace), name] = namespace, name, namespace[name]
                self.follow(namespace[name], name)

    def follow(self, start: Any, name: str) -> None:
        """Watch what is inside a value that the function can reach."""
        pending = [(start, name, False)]
        while pending:
            value, name, owned = pending.pop()
            if isinstance(value, (*PLAIN, Tensor)) or id(value) in self.seen:
                continue
            self.seen[id(value)] = value
            if isinstance(value, np.ndarray):
                if value.size <= FEW:
                    self.arrays.append((name, value, value.tobytes()))
            elif isinstance(value, CONTAINERS):
                guarded, items = owned or holds_state(value), items_of(value)
                if guarded or len(value) <= FEW:
                    pending += [(item, name, owned) for item in items]
                if not isinstance(value, tuple):
                    (self.containers if guarded else self.data).append((name, value, items))
            elif isinstance(value, random.Random | np.random.RandomState | np.random.Generator):
                if not isinstance(value, random.SystemRandom):
                    self.streams.append((name, value, stream_state(value)))
            elif isinstance(value, Stateful):
                self._watch_namespace(Slots(value))
                attributes = vars(value)
                self.sizes.append((attributes, tuple(attributes)))
                for key, item in attributes.items():
                    self.entries[id(attributes), key] = attributes, key, item
                    pending.append((item, key, True))
                pending.append((type(value), name, False))
            elif isinstance(value, ModuleType | type):
                if not is_library(value):
                    self._watch_namespace(vars(value))
                    pending += [(base, name, False) for base in getattr(value, "__bases__", ())]
            else:
                pending += [(part, name, False) for part in self._watch_object(value, name)]

    def _watch_object(self, value: Any, name: str) -> list[Any]:
        """Watch the attributes that the user's code names. Returns what else the object holds."""
        if isinstance(value, MethodType | BuiltinMethodType):
            return [value.__self__, getattr(value, "__func__", None)]
        if isinstance(value, functools.partial):
            return [value.func, *value.args, *value.keywords.values()]
        if isinstance(value, Iterator):
            self.iterator = name
        attributes = vars(value) if type(value).__dictoffset__ else {}
        self._watch_namespace(attributes)
        if isinstance(value, FunctionType):
            return [*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()]
        if is_library(type(value)) and not isinstance(value, SimpleNamespace | argparse.Namespace):
            return [attributes.get("__wrapped__")]
        self.sizes.append((attributes, tuple(attributes)))  # a new one could hide the class's
        self._watch_namespace(Slots(value))
        return [type(value)]

    def _watch_namespace(self, namespace: Mapping[str, Any]) -> None:
        if namespace:
            self.namespaces.append(namespace)
            self._watch_attributes(namespace, self.attributes, self.methods)

    def _watch_attributes(
        self, namespace: Mapping[str, Any], attributes: Iterable[str], methods: Iterable[str]
    ) -> None:
        """A call of `adam.step()` is no reason to watch a number that is named `step`."""
        if "__dict__" in attributes and not {"__name__", "__module__"} & namespace.keys():
            attributes = list(namespace)  # the code may read every attribute of an instance
        self._watch_names(
            namespace, [*attributes, *(x for x in methods if callable(namespace.get(x)))]
        )

    def _check_streams(self, count: bool = True) -> None:
        for i, (name, stream, before) in enumerate(self.streams):
            self.streams[i] = name, stream, (now := stream_state(stream))
            if count and not same(before, now):
                self.drew_from = self.drew_from or name

    def changes(self) -> list[Change]:
        """What is no longer as the function found it."""
        found = [Change(k, d, v, d.get(k, _ABSENT)) for d, k, v in self.entries.values()]
        found += [Change(k, cell, v, cell.cell_contents) for k, cell, v in self.cells.values()]
        found = [change for change in found if not unchanged(change.after, change.before)]
        for attributes, keys in self.sizes:
            found += [
                Change(k, attributes, _ABSENT, attributes[k]) for k in attributes.keys() - keys
            ]
        for name, container, items in self.containers:
            if not has_items(container, items):
                found.append(Change(name, container, len(items), len(container)))
        deep = [(name, x) for name, x, old in self.arrays if x.tobytes() != old]
        deep += [(name, x) for name, x, items in self.data if not only_logged(x, items)]
        # Data that is named only where it is written is a tally, and as harmless as a `print`.
        return found + [Change(k, x, None, None) for k, x in deep if len(self._uses(k)) != 1]

    def add_guards(self, guards: Guards) -> None:
        name = guards.name
        for _, cell, value in self.cells.values():
            guards.require_value(f"{name(cell)}.cell_contents", value)
        for namespace, key, value in self.entries.values():
            if value is _ABSENT:
                guards.require(f"{name(key)} not in {name(namespace)}")
            else:
                guards.require_value(f"{name(namespace)}[{name(key)}]", value)
        for attributes, keys in self.sizes:
            guards.require(f"len({name(attributes)}) == {len(keys)}")
        for _, container, items in self.containers:
            guards.require(f"{name(has_items)}({name(container)}, {name(items)})")
        for _, container, items in self.data:
            if not items:
                empty = name(container)
                guards.require(f"not {empty} or not {name(starts_with_state)}({empty})")

    def _uses(self, name: str) -> list[tuple[bool, str]]:
        """Each mention of a name or attribute in the user's code: if it reads, and its line."""
        return [
            (not step.opname.startswith("STORE"), f"{code.co_filename}:{step.positions.lineno}")
            for code in self.codes
            for step in dis.get_instructions(code)
            if step.argval == name and step.positions and step.positions.lineno
        ]

    def line_of(self, name: str) -> str | None:
        """The user's line that stores to a name or attribute, or else the first that uses it."""
        uses = self._uses(name)
        return min(uses, key=operator.itemgetter(0))[1] if uses else None
