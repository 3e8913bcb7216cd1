"""What sort of thing an object or a piece of code is, to the walk and to the watcher."""

from __future__ import annotations

import collections
import functools
import operator
import os
import sys
import threading
import types
from typing import Any

import numpy as np

from ...autodiff.internal import PLAIN

CONTAINERS = (list, tuple, dict, set, frozenset, collections.deque)

DICTS = (dict, collections.defaultdict, collections.OrderedDict)

SHELLS: tuple[type, ...] = (
    *(functools.partial, property, staticmethod, classmethod, slice, types.MappingProxyType),
    *(type({}.keys()), type({}.values()), type({}.items()), type(functools.cache(abs))),
    *(operator.attrgetter, operator.itemgetter, operator.methodcaller),
)
"""These only hold other objects, which they show to the garbage collector."""

STATELESS = (
    *(types.CodeType, types.GenericAlias, types.UnionType, types.EllipsisType, np.ufunc),
    *(types.GetSetDescriptorType, types.MemberDescriptorType),
    *(type(threading.Lock()), type(threading.RLock())),
)

_UNDERSTOOD = (object, types.SimpleNamespace, threading.local, np.ndarray, *CONTAINERS, *PLAIN)
_STANDARD = os.path.dirname(os.__file__) + os.sep
_IMMUTABLE_TYPE, _HEAP_TYPE = 1 << 8, 1 << 9

_OUTSIDE_MODULES = {
    *("_io", "_socket", "asyncio", "concurrent", "io", "multiprocessing", "nt"),
    *("posix", "select", "subprocess", "time"),
}
_OUTSIDE_FUNCTIONS = {
    *("__import__", "breakpoint", "input", "print", "fromfile", "import_module"),
    *("current_thread", "start_joinable_thread", "start_new_thread"),
    *("date.today", "datetime.now", "datetime.today", "datetime.utcnow"),
}


def package_of(module: str | None) -> str:
    return str(module).partition(".")[0]


def from_library(module: str | None, file: str | None) -> bool:
    """Whether code is that of Python, of this package or of its dependencies, and not the user's.

    The globals of such code are not guarded.
    """
    if package_of(module) in ("tinygrad_math", "numpy", "pandas", "scipy"):
        return True
    if str(module).startswith("namedtuple_"):  # the code that `namedtuple` writes
        return True
    is_standard = not file or file.startswith((_STANDARD, "<"))
    return package_of(module) in sys.stdlib_module_names and is_standard


def is_library(thing: type | types.ModuleType | types.FunctionType) -> bool:
    if isinstance(thing, types.FunctionType):
        return from_library(thing.__globals__.get("__name__"), thing.__code__.co_filename)
    module = thing.__module__ if isinstance(thing, type) else vars(thing).get("__name__")
    if module in ("abc", "types") and isinstance(thing, type):  # which make classes for others too
        return vars(sys.modules[module]).get(thing.__name__) is thing
    return from_library(module, getattr(sys.modules.get(str(module)), "__file__", None))


def is_descriptor(member: Any) -> bool:
    return hasattr(type(member), "__get__")


def reaches_outside(module: str | None, name: str) -> bool:
    """Whether a library function deals with files, the clock, other threads or the like."""
    return package_of(module) in _OUTSIDE_MODULES or name in _OUTSIDE_FUNCTIONS


def builtin_reaches_outside(function: Any) -> bool:
    """An extension's own function is taken to, since it may have state, as `torch.rand` has."""
    module = function.__module__ or type(function.__self__).__module__
    is_unknown = function.__module__ and not from_library(module, None)
    return bool(is_unknown) or reaches_outside(module, function.__qualname__)


def hides_state(kind: type) -> bool:
    """Whether its objects have fields that are written in C, and that the walk cannot list."""
    for base in kind.__mro__:
        is_mutable = base.__flags__ & (_IMMUTABLE_TYPE | _HEAP_TYPE) == _HEAP_TYPE
        adds_fields = base.__base__ is None or base.__basicsize__ > base.__base__.__basicsize__
        in_python = is_mutable and {"__dict__", "__slots__", "__weakref__"} & vars(base).keys()
        if adds_fields and not in_python:
            return base not in _UNDERSTOOD and not issubclass(base, dict)
    return False
