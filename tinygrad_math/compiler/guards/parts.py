"""One step of the walk along a path. Where Python's rules are not plain, the step is refused."""

from __future__ import annotations

import inspect
from collections import defaultdict
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from ...autodiff.internal import Stateful
from .identities import ABSENT
from .kinds import CONTAINERS, DICTS, is_descriptor, is_library
from .paths import APPEND, IDENTITY, WHOLE, Path, Step
from .places import Attribute, Item, Log, Member, Probe, Slot, class_member

if TYPE_CHECKING:
    from .reach import Reach


def follow(reach: Reach, value: Any, path: Path, name: str) -> bool:
    """Guard the first step, and push the rest. False means that all of it must be guarded."""
    (kind, key), rest = path[0], path[1:]
    if kind == "get" and type(value) not in DICTS:
        kind, key = "attribute", "get"
    if type(value) is list and path[:1] == APPEND:
        reach.logs.setdefault(id(value), Log(name, value, len(value)))
    elif type(value) is np.ndarray and not value.dtype.hasobject:
        return _of_array(reach, value, path[0], name)
    elif kind == "attribute":
        return _attribute(reach, value, key, rest, name)
    elif type(value) in (list, *DICTS) and kind in ("item", "get"):
        if type(value) is list:  # [0] and [-1] may be one item
            reach.note(Probe, name, value, len)
        elif type(value) is defaultdict:
            reach.push(value.default_factory, name)
        name = f"{name}[{key!r}]"
        reach.push(reach.note(Item, name, value, key), name, [rest])
    elif type(value) in CONTAINERS and kind == "length":
        reach.note(Probe, name, value, len)
    else:
        return False
    return True


def _layout(array: Any) -> tuple[Any, ...]:
    return array.shape, array.dtype


def _of_array(reach: Reach, array: Any, step: Step, name: str) -> bool:
    reach.note(Probe, name, array, _layout)
    if step.kind == "slice" and array.ndim and all(type(x) in (int, type(None)) for x in step.key):
        reach.push(array[slice(*step.key)], name)
    elif step.kind == "item" and array.ndim and type(step.key) is int:
        reach.push(array[step.key :][:1], name)
    elif step.kind != "length":
        return step.kind == "attribute" and step.key in ("shape", "ndim", "size", "dtype")
    return True


def _attribute(reach: Reach, value: Any, key: str, rest: Path, name: str) -> bool:
    kind = type(value)
    if kind is ModuleType:
        found = reach.note(Item, key, vars(value), key)
        reach.push(found, key, [rest])
        return found is not ABSENT or (key != "__dict__" and "__getattr__" not in vars(value))
    if isinstance(value, type):
        found = reach.note(Member, key, value, key)
        reach.push(found, key, [WHOLE if is_descriptor(found) else rest])
        return found is not ABSENT and not is_descriptor(found)
    hooks = [class_member(kind, f"__{x}__") for x in ("getattribute", "getattr", "setattr")]
    if any(type(x) is FunctionType and not is_library(x) for x in hooks):
        return False
    member = class_member(kind, key)
    if not is_library(kind):
        reach.note(Probe, name, value, type)
        reach.note(Member, key, kind, key)
        reach.note(Member, key, kind, "__getattribute__")
    if inspect.ismemberdescriptor(member) and "__slots__" in vars(member.__objclass__):
        reach.push(reach.note(Slot, key, value, key), key, [rest])
        return True
    if type(member) is property and rest != IDENTITY:
        return _method(reach, member.fget, value, name)
    if hasattr(type(member), "__set__") or not kind.__dictoffset__:
        return False
    if isinstance(value, Stateful) and type(member) is FunctionType and is_library(member):
        return False
    if (own := reach.note(Attribute, key, value, key)) is not ABSENT:
        reach.push(own, key, [rest])
        return True
    if is_descriptor(member):
        return rest == WHOLE and _method(reach, member, value, name)
    reach.push(reach.note(Member, key, kind, key), key, [rest])
    return member is not ABSENT or hooks[1] is ABSENT


def _method(reach: Reach, function: Any, receiver: Any, name: str) -> bool:
    reach.push(function, name)
    reach.push_argument(function, 0, receiver, name)
    return True
