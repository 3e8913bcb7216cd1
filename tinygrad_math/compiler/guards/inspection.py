"""Questions that the watcher asks of code, containers and objects."""

from __future__ import annotations

import collections
import dis
import functools
import itertools
import operator
import os
import random
import sys
from collections.abc import Iterator, Mapping
from types import CodeType, MemberDescriptorType, ModuleType
from typing import Any

import numpy as np

from ...autodiff.internal import PLAIN, Stateful, Tensor, is_plain, same
from .arguments import items_of

CONTAINERS = (list, tuple, dict, set, collections.deque)

FEW = 256
"""A longer container is taken for a data set, unless it holds tensors or modules."""

_STANDARD = os.path.dirname(os.__file__) + os.sep


def is_library(thing: type | ModuleType) -> bool:
    module = thing.__module__ if isinstance(thing, type) else thing.__name__
    return from_library(module, getattr(sys.modules.get(module), "__file__", None))


def from_library(module: str | None, file: str | None) -> bool:
    top = str(module).partition(".")[0]
    if top in ("tinygrad_math", "numpy", "pandas", "scipy"):
        return True
    return top in sys.stdlib_module_names and (not file or file.startswith((_STANDARD, "<")))


@functools.lru_cache(maxsize=1024)
def names_in(code: CodeType) -> tuple[frozenset[str], frozenset[str], frozenset[str]]:
    """The global names, the attributes and the methods that the code uses."""
    names, attributes, methods = set(), set(), set()
    for step in dis.get_instructions(code):
        flagged = sys.version_info >= (3, 12) and step.opname == "LOAD_ATTR" and (step.arg or 0) & 1
        if step.opname.endswith("_GLOBAL"):
            names.add(step.argval)
        elif step.opname == "LOAD_METHOD" or flagged:
            methods.add(step.argval)
        elif step.opname.endswith("_ATTR"):
            attributes.add(step.argval)
    if names & {"getattr", "hasattr"}:
        attributes |= {x for x in code.co_consts if type(x) is str}
    if (names | attributes | methods) & {"vars", "asdict", "astuple"}:
        attributes.add("__dict__")
    return frozenset(names), frozenset(attributes), frozenset(methods)


class Slots(Mapping[str, Any]):
    """A live view of the attributes that an object keeps in `__slots__`."""

    def __init__(self, owner: object) -> None:
        self.owner = owner
        self.members = {
            name: member
            for kind in type(owner).__mro__
            if "__slots__" in vars(kind)
            for name, member in vars(kind).items()
            if type(member) is MemberDescriptorType
        }

    def __getitem__(self, name: str) -> Any:
        try:
            return self.members[name].__get__(self.owner)
        except AttributeError:
            raise KeyError(name) from None

    def __iter__(self) -> Iterator[str]:
        return (name for name in self.members if name in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)


def unchanged(now: Any, before: Any) -> bool:
    return now is before or (is_plain(before) and same(now, before))


def has_items(container: Any, items: list[Any]) -> bool:
    now = items_of(container) if isinstance(container, dict) else container
    return len(now) == len(items) and (
        all(map(operator.is_, now, items)) or all(map(unchanged, now, items))
    )


def only_logged(container: Any, items: list[Any]) -> bool:
    """Whether at most data has been added at the end, which is as harmless as a `print`."""
    now = items_of(container)
    return has_items(now[: len(items)], items) and not holds_state(now[len(items) :])


def holds_state(container: Any, depth: int = 4) -> bool:
    """Whether a container has tensors, modules or other objects in it, rather than just data."""
    items = container.values() if isinstance(container, dict) else container
    kinds = {kind for kind in set(map(type, items)) if not issubclass(kind, (*PLAIN, np.ndarray))}
    if any(issubclass(kind, Tensor | Stateful) for kind in kinds):
        return True
    if len(container) <= FEW and not all(issubclass(kind, CONTAINERS) for kind in kinds):
        return True
    if not depth or not any(issubclass(kind, CONTAINERS) for kind in kinds):
        return False
    return any(holds_state(x, depth - 1) for x in items if isinstance(x, CONTAINERS))


def starts_with_state(container: Any) -> bool:
    items = container.values() if isinstance(container, dict) else container
    return holds_state(list(itertools.islice(items, 1)))


def stream_state(stream: Any) -> Any:
    if isinstance(stream, random.Random):
        return stream.getstate()
    if isinstance(stream, np.random.RandomState):
        return stream.get_state(legacy=False)
    return stream.bit_generator.state
