"""A shortcut through the guards: C tests that each place holds the very object that it did.

That takes a few nanoseconds, where a line of Python takes some tens. If anything differs, even
for an equal object, the guards' own lines decide. So an identity need only imply its guard, and a
guard that has none is always tested in Python.

Most identities have a witness: a word of memory that changes whenever the place may have. While
it is as it was at the last test, that test stands, which takes under a nanosecond.
"""

from __future__ import annotations

import ctypes
import functools
import gc
import itertools
import sys
import sysconfig
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

ABSENT = object()
"""What a place holds when its attribute, key or variable does not exist."""

_FIELD, _ITEM, _MEMBER, _ATTRIBUTES, _LENGTH, _NAMES, _DICT, _LIST, _ARRAY, _LAYOUT = range(10)

_INTERFACE = (
    *("PyBool_FromLong", "PyDict_Next", "PyDict_GetItem", "PyList_GetItem"),
    *("PyTuple_GetItem", "_PyType_Lookup", "PyObject_GenericGetDict", "PyObject_Size"),
    *("Py_DecRef", "PyCFunction_NewEx"),
)
"""The functions of Python that identities.c calls, in its order."""

_WORD = ctypes.sizeof(ctypes.c_void_p)

_IS_USABLE = not sysconfig.get_config_var("Py_GIL_DISABLED") and object.__basicsize__ == 2 * _WORD
"""The C counts on the interpreter's lock, and on the usual start of an object."""

# Whether each change to a dict, or to a class, gives it a new number. Later Pythons drop the first,
# which is PEP 509's, and are untried for the second. Then the C looks at every item.
_DICTS_HAVE_VERSIONS = _WORD == 8 and sys.version_info < (3, 13)
_CLASSES_HAVE_VERSIONS = _WORD == 8 and sys.version_info < (3, 15)

# Counted in words from the start of an object. With the flag, it points to its dict from before it.
_DICT_VERSION, _CLASS_VERSION, _MANAGED_DICT = 3, 48, -3
_HAS_MANAGED_DICT = 1 << 4

_ZERO = ctypes.c_size_t(0)
"""The witness of those that have none. A word of 0 vouches for nothing."""


class Identity(ctypes.Structure):
    """One test. It keeps its objects alive, so no other can come to have their addresses."""

    _fields_ = (
        *((name, ctypes.c_ssize_t) for name in ("kind", "number")),
        *((name, ctypes.py_object) for name in ("owner", "key", "expected")),
    )

    def witness(self) -> int:
        """The address of a word that changes whenever this test's answer may."""
        kind, owner, word = self.kind, self.owner, 0
        if kind == _FIELD:
            word = self.number
        elif kind in (_MEMBER, _NAMES) and isinstance(owner, type):
            word = _CLASS_VERSION if _CLASSES_HAVE_VERSIONS else 0
        elif kind == _ATTRIBUTES and _DICTS_HAVE_VERSIONS:
            is_managed = type(owner).__flags__ & _HAS_MANAGED_DICT
            word = _MANAGED_DICT if is_managed else max(type(owner).__dictoffset__, 0) // _WORD
        elif type(owner) is dict and _DICTS_HAVE_VERSIONS:
            word = _DICT_VERSION
        return id(owner) + word * _WORD if word else ctypes.addressof(_ZERO)


def _one(kind: int, number: int, owner: Any, key: Any, expected: Any) -> list[Identity]:
    objects = (owner, key) if expected is ABSENT else (owner, key, expected)  # else it is NULL
    return [Identity(kind, number, *objects)] if _IS_USABLE else []


def field(owner: Any, now: Any, expected: Any) -> list[Identity]:
    """For a slot, a cell's contents or a type, which the owner must store as a pointer to `now`.

    Then, if just one word of the owner points there, that is the field.
    """
    words = (ctypes.c_size_t * (type(owner).__basicsize__ // _WORD)).from_address(id(owner))[:]
    if words.count(id(now)) != 1:
        return []
    return _one(_FIELD, words.index(id(now)), owner, None, expected)


def item(owner: Any, key: Any, expected: Any) -> list[Identity]:
    if type(owner) is not dict:
        return []
    hint = next((i for i, x in enumerate(itertools.islice(owner, 300)) if x is key), 0)
    return _one(_ITEM, hint, owner, key, expected)


def member(kind: type, name: str, expected: Any) -> list[Identity]:
    return _one(_MEMBER, 0, kind, name, expected) if type(name) is str else []


def length(owner: Any, expected: int) -> list[Identity]:
    return _one(_LENGTH, expected, owner, None, None)


def contents(owner: Any, items: tuple[Any, ...]) -> list[Identity]:
    if type(owner) is dict:
        return _one(_DICT, len(items) // 2, owner, None, items)
    return _one(_LIST, len(items), owner, None, items) if type(owner) is list else []


def _dict_of(owner: Any) -> Any:
    """Its own dict, whatever its class gives for `__dict__`."""
    get = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object, ctypes.c_void_p)
    return get(("PyObject_GenericGetDict", ctypes.pythonapi))(owner, None)


def of_attributes(owner: Any, identities: list[Identity]) -> list[Identity]:
    """Identities on `vars(owner)`, and the test that the owner still has that dict."""
    if isinstance(owner, type):  # whose dict cannot be replaced
        return identities
    if not identities or isinstance(owner, threading.local) or _dict_of(owner) is not vars(owner):
        return []
    return _one(_ATTRIBUTES, 0, owner, None, vars(owner)) + identities


def names(owner: Any, expected: tuple[Any, ...]) -> list[Identity]:
    """That `vars(owner)` has these keys. For a class, that is a proxy of the real dict."""
    if isinstance(owner, type):
        return _one(_NAMES, len(expected), owner, gc.get_referents(vars(owner))[0], expected)
    if type(own := vars(owner)) is not dict:
        return []
    return of_attributes(owner, _one(_NAMES, len(expected), own, own, expected))


@functools.lru_cache(maxsize=64)
def _empty(shape: tuple[int, ...], dtype: np.dtype[Any], _: int) -> Any:
    """The last argument is the dtype's `id`, since C tells equal dtypes apart."""
    return np.broadcast_to(np.zeros((), dtype), shape)


def array(tensor: Any, now: Any, like: Any) -> list[Identity]:
    """That a tensor has the array that is put in `expected`, still with that shape and dtype."""
    empty = _empty(like.shape, like.dtype, id(like.dtype))
    return [Identity(_ARRAY, x.number, tensor, empty, None) for x in field(tensor, now, None)]


def layout(position: int, like: Any) -> list[Identity]:
    """That the argument at this position is an array of that shape and dtype."""
    return _one(_LAYOUT, position, None, None, _empty(like.shape, like.dtype, id(like.dtype)))


def _words(addresses: Sequence[Any]) -> ctypes.Array[ctypes.c_void_p]:
    return (ctypes.c_void_p * len(addresses))(*addresses)


def tester(library: ctypes.CDLL, identities: Sequence[Identity]) -> Callable[..., bool]:
    """The function of a call's arguments that says whether all hold. It needs identities.c."""
    groups: dict[int, list[int]] = {}
    for x in sorted({bytes(x): x for x in identities}.values(), key=lambda x: x.kind):
        groups.setdefault(x.witness(), []).append(ctypes.addressof(x))
    lists = {witness: _words([*group, 0]) for witness, group in groups.items()}
    rows = [(witness, 0, ctypes.addressof(x)) for witness, x in lists.items()]
    table = np.array([*itertools.chain(*rows), 0], np.uintp)
    functions = [ctypes.cast(getattr(ctypes.pythonapi, x), ctypes.c_void_p) for x in _INTERFACE]
    make = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.py_object)
    return make(("tester", library))(  # type: ignore[no-any-return]
        _words(functions), table, (lists, identities)
    )
