"""Nested lists, tuples and dicts: taking them apart, building them again, and comparing them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import repeat
from typing import Any

import numpy as np

PLAIN = (bool, int, float, complex, str, bytes, type(None), np.generic, np.dtype, range)


def is_data(value: Any) -> bool:
    """Whether the value is array-like, or a list that is a rectangle of numbers."""
    if not isinstance(value, list):
        return hasattr(value, "__array__")
    level = [value]
    while all(type(x) is list and len(x) == len(level[0]) > 0 for x in level):
        level = [item for x in level for item in x]
    return all(isinstance(x, int | float | np.number | np.bool_) for x in level)


def flatten(tree: Any) -> tuple[list[Any], Hashable]:
    """The leaves in order, and a description of the nesting for `unflatten`."""
    leaves: list[Any] = []
    return leaves, _describe(tree, leaves)


def _describe(value: Any, leaves: list[Any]) -> Hashable:
    if isinstance(value, dict):
        return dict, tuple(value), tuple([_describe(x, leaves) for x in value.values()])
    if isinstance(value, tuple) or (isinstance(value, list) and not is_data(value)):
        return type(value), None, tuple([_describe(x, leaves) for x in value])
    leaves.append(value)
    return None


def unflatten(structure: Any, leaves: Iterable[Any]) -> Any:
    """The nesting that `flatten` described, around other leaves."""
    return _build(structure, iter(leaves))


def _build(structure: Any, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    kind, keys, children = structure
    items = [_build(child, leaves) for child in children]
    if kind is dict:
        return dict(zip(keys, items, strict=True))
    return kind(*items) if hasattr(kind, "_fields") else kind(items)


def leaves_of(tree: Any) -> list[Any]:
    return flatten(tree)[0]


def mapped(function: Callable[[Any], Any], tree: Any) -> Any:
    """The same nesting around the function of each leaf."""
    leaves, structure = flatten(tree)
    return unflatten(structure, list(map(function, leaves)))


def is_plain(value: Any) -> bool:
    """Whether the value is immutable throughout, so that an equal one can take its place."""
    if type(value) is frozenset:
        return all(type(x) is str for x in value)
    return all(map(is_plain, value)) if type(value) is tuple else is_plain_type(type(value))


def is_plain_type(kind: type) -> bool:
    """A subclass of `int`, say, is not, if its objects can have attributes."""
    return issubclass(kind, PLAIN) and not kind.__dictoffset__


def same(a: Any, b: Any, objects: Callable[[Any, Any], bool] | None = None) -> bool:
    """Whether two static values are interchangeable. 1, 1.0 and True are not, nor are ±0.

    Other objects are so only if they are one object, or if the test `objects` says so.
    """
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, np.ndarray | np.generic):
        return (a.shape, a.dtype, a.tobytes()) == (b.shape, b.dtype, b.tobytes())
    if isinstance(a, tuple | list):
        return len(a) == len(b) and all(map(same, a, b, repeat(objects)))
    if isinstance(a, dict):
        return same(list(a.items()), list(b.items()), objects)
    if isinstance(a, float):
        return repr(a) == repr(b)
    return bool(a == b if is_plain(a) or type(a) is slice else objects and objects(a, b))
