"""Nested lists, tuples and dicts of tensors."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from typing import Any

import numpy as np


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
