"""One step of the walk into a whole object: all that it holds is guarded, or it is opaque."""

from __future__ import annotations

import copyreg
import enum
import functools
import gc
import inspect
import io
import logging
import operator
import random
import threading
import weakref
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator
from contextvars import ContextVar
from types import (
    BuiltinFunctionType,
    CellType,
    FunctionType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import TYPE_CHECKING, Any

import numpy as np

from ...autodiff import Op, Tensor
from ...autodiff.internal import Stateful, Unguarded, is_plain_type
from ...autodiff.program.streams import STREAMS, stream_state
from . import kinds
from .identities import ABSENT
from .kinds import is_descriptor, is_library
from .paths import Step
from .places import (
    Attribute,
    Contents,
    Item,
    Member,
    Names,
    Numbers,
    Pickle,
    Probe,
    Slot,
    class_member,
)

if TYPE_CHECKING:
    from .reach import Reach

MAX_BYTES = 500_000_000


def follow(reach: Reach, value: Any, name: str) -> None:
    kind = type(value)
    if kind is FunctionType:
        reach.when_it_runs(value, reach.enter, value)
        if not is_library(value):
            reach.when_it_runs(value, _attributes, reach, value, name)
            if vars(value):  # another function may read them
                _attributes(reach, value, name)
    elif kind is MethodType:
        reach.push(value.__func__, name)
        reach.push_argument(value.__func__, 0, value.__self__, name)
    elif issubclass(kind, ModuleType):
        if not is_library(value):
            follow_namespace(reach, vars(value), name)
    elif issubclass(kind, type):
        _class(reach, value)
    elif issubclass(kind, Unguarded):
        reach.push(getattr(value, "__wrapped__", None), name)
    elif not (_is_inert(value) or _special(reach, value, name)):
        _items(reach, value, name)
        _attributes(reach, value, name)
        _class(reach, kind)


def follow_namespace(reach: Reach, namespace: dict[str, Any], name: str) -> None:
    reach.note(Probe, name, namespace, len)
    for key in [key for key in namespace if not key.startswith("__")]:
        reach.push(reach.note(Item, key, namespace, key), key)


def _is_inert(value: Any) -> bool:
    """Whether it has no state, or only what the tape or the watcher sees being used."""
    if isinstance(value, io.IOBase):
        return value.closed or (value.writable() and not isinstance(value, io.StringIO))
    if isinstance(value, Tensor):
        return is_library(type(value))
    if isinstance(value, Op):
        return value.built_in
    is_link = type(value).__name__ == "_lru_list_elem"  # its cache shows what it holds
    return is_link or isinstance(value, (*kinds.STATELESS, random.SystemRandom))


def _special(reach: Reach, value: Any, name: str) -> bool:
    """Deal with an object whose state is not just its items and attributes, if it is one."""
    if isinstance(value, STREAMS):
        reach.streams.setdefault(id(value), (name, value, stream_state(value)))
    elif isinstance(value, logging.Logger):
        reach.note(Probe, name, value, _levels)
    elif isinstance(value, enum.Enum):
        reach.push(value.value, name)
        _class(reach, type(value))
    elif isinstance(value, ContextVar | weakref.ref):
        reach.push(reach.note(Probe, name, value, _target), name)
    elif isinstance(value, CellType):
        reach.push(reach.note(Slot, name, value, "cell_contents"), name)
    elif isinstance(value, kinds.SHELLS):
        _shell(reach, value, name)
    elif kinds.package_of(type(value).__module__) == "pandas":  # whose caches come and go
        _pickled(reach, value, name)
    elif not kinds.hides_state(type(value)):
        return False
    elif inspect.isroutine(value):
        method = Step("attribute", getattr(value, "__name__", ""))
        reach.push(getattr(value, "__self__", None), name, [(method,)])
    elif isinstance(value, Iterator):
        reach.opaque = reach.opaque or name
    else:
        _pickled(reach, value, name)
    return True


def _levels(logger: logging.Logger) -> tuple[Any, ...]:
    return logger.getEffectiveLevel(), logger.disabled, logger.manager.disable


def _target(holder: ContextVar[Any] | weakref.ref[Any]) -> Any:
    try:
        return holder() if isinstance(holder, weakref.ref) else holder.get()
    except LookupError:
        return ABSENT


def _shell(reach: Reach, value: Any, name: str) -> None:
    function = value.func if isinstance(value, functools.partial) else None
    if type(function) is BuiltinFunctionType and kinds.builtin_reaches_outside(function):
        reach.opaque = reach.opaque or name  # the watcher does not see a call from C
    if isinstance(value, operator.attrgetter) or function is getattr:
        reach.name_everything()
    for part in gc.get_referents(value):
        reach.push(part, name)


def _pickled(reach: Reach, value: Any, name: str) -> None:
    try:
        reach.note(Pickle, name, value)
    except Exception:  # pickle lets through whatever the object raises
        reach.opaque = reach.opaque or name


def _items(reach: Reach, value: Any, name: str) -> None:
    is_array = isinstance(value, np.ndarray)
    if is_array and value.nbytes > MAX_BYTES:
        reach.too_large = name
    elif is_array and not value.dtype.hasobject:
        reach.note(Numbers, name, value)
    elif is_array or isinstance(value, kinds.CONTAINERS):
        immutable = isinstance(value, tuple | frozenset)
        items = value if immutable else reach.note(Contents, name, value)
        if not all(map(is_plain_type, set(map(type, items)))):
            for item in items:
                reach.push(item, name)
        if isinstance(value, defaultdict):
            reach.push(value.default_factory, name)


def _attributes(reach: Reach, value: Any, name: str) -> None:
    kind = type(value)
    if isinstance(value, Stateful) or not is_library(kind):
        reach.note(Probe, name, value, type)
    for base in kind.__mro__:
        if "__slots__" in vars(base) and not issubclass(Tensor, base):
            for key, member in vars(base).items():
                if inspect.ismemberdescriptor(member):
                    reach.push(reach.note(Slot, key, value, key), key)
    if not (kind.__dictoffset__ or isinstance(value, threading.local)):
        return
    reach.note(Names, name, value)
    is_record = isinstance(value, Stateful | SimpleNamespace | Namespace) or not is_library(kind)
    for key, item in list(vars(value).items()):
        if _is_never_used(value, key):
            reach.note(Attribute, key, value, key)
        elif is_record and not _is_read_unnamed(value, key, item):
            reach.by_name(value, key)  # so a model or a config may keep a count, a history or data
        else:
            reach.push(reach.note(Attribute, str(key), value, key), str(key))


def _is_never_used(value: Any, key: str) -> bool:
    """A replay runs an op's forward. A decorator from `contextmanager` makes a new generator."""
    is_decorator = type(value).__module__ == "contextlib"
    return (isinstance(value, Op) and key == "forward") or (is_decorator and key == "gen")


def _is_read_unnamed(value: Any, key: Any, item: Any) -> bool:
    """Whether NumPy or this package may read the attribute, in code that the watcher skips."""
    if isinstance(value, Stateful):
        return item is None or _has_parameters(item)
    is_engines = isinstance(value, Op | Tensor)
    return is_engines or not isinstance(key, str) or key.startswith("__")


def _has_parameters(value: Any, depth: int = 8) -> bool:
    """Whether `Module.parameters`, which reads attributes without naming them, may look inside."""
    if isinstance(value, list | tuple | dict):
        items = value.values() if isinstance(value, dict) else value
        return not depth or any(_has_parameters(x, depth - 1) for x in items)
    trained = isinstance(value, Tensor) and value.op is None and value.requires_grad
    return trained or isinstance(value, Stateful)


def _class(reach: Reach, kind: type) -> None:
    """Guard a class's data and each method that runs, but for our private ones."""
    if id(kind) in reach.classes:
        return
    reach.classes.add(id(kind))
    reach.objects[id(kind)] = kind
    _class(reach, type(kind))  # a class has the attributes of its metaclass too
    for base in kind.__mro__:
        if users := not is_library(base):
            reach.note(Slot, base.__name__, base, "__bases__")
        elif not issubclass(base, Stateful):
            continue
        # The first copy or pickle of an instance would add the attribute that this adds.
        copyreg._slotnames(base)  # type: ignore[attr-defined]
        reach.note(Names, base.__name__, base)
        for key, member in list(vars(base).items()):
            owner = kind if class_member(kind, key) is member else base
            if type(member) is FunctionType:
                if key == "__call__" or not (key.startswith("_") and is_library(member)):
                    reach.when_it_runs(member, reach.note, Member, key, owner, key)
                    reach.push(member, key)
            elif _is_bookkeeping(key, member) if users else _is_ours(key, member):
                continue
            elif issubclass(kind, type) and not is_descriptor(member):
                reach.by_name(owner, key)  # so a metaclass may keep a count or a registry
            else:
                reach.push(reach.note(Member, key, owner, key), key)


def _is_ours(key: str, member: Any) -> bool:
    """Whether it is anything but public data, which a user may have set on one of our classes."""
    return key.startswith("_") or is_descriptor(member)


def _is_bookkeeping(key: str, member: Any) -> bool:
    """Whether Python put it in the class, as it does `__doc__` and `__annotations__`."""
    is_method = callable(member) or isinstance(member, classmethod | property)
    is_dunder = key.startswith("__") and key.endswith("__")
    return key == "_abc_impl" or (is_dunder and not is_method)
