"""A call's arguments: which are run-time inputs, and which select a variant."""

from __future__ import annotations

import copy
import operator
from collections.abc import Callable, Collection, Iterable, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from ...autodiff import Tensor
from ...autodiff.internal import (
    Copied,
    Fields,
    Labelled,
    as_input,
    flatten,
    is_data,
    is_number,
    leaves_of,
    needs_grad,
    same,
    to_array,
    unwrapped,
)
from . import identities
from .identities import Identity
from .places import items_of
from .reach import Reach
from .source import Guards


def _identical(these: Sequence[Any], those: Sequence[Any]) -> bool:
    return len(these) == len(those) and all(map(operator.is_, these, those))


def _fill(container: Any, keys: list[Any], values: list[Any]) -> None:
    if isinstance(container, list):
        container[:] = values
        return
    container.clear()
    for key, value in zip(keys, values, strict=True):
        container[key] = value


def _with_values(container: Any, values: list[Any]) -> Any:
    if isinstance(container, tuple):
        return getattr(container, "_make", type(container))(values)
    twin = copy.copy(container)
    if hasattr(container, "__dict__") and vars(container) is container:  # items as attributes
        twin.__dict__ = twin
    _fill(twin, list(container), values)
    return twin


class _Substitution:
    """Puts other leaves into the caller's containers, for the function to be called on."""

    def __init__(self, leaves: list[Any]) -> None:
        self.leaves = iter(leaves)
        self.containers: list[tuple[Any, Any, tuple[Any, ...]]] = []
        self.originals: dict[int, Any] = {}

    def apply(self, value: Any, structure: Any) -> Any:
        """The value itself, or a copy of its own type if something inside is replaced."""
        if structure is None:
            given = next(self.leaves)
        else:
            old = list(value.values() if isinstance(value, dict) else value)
            new = list(map(self.apply, old, structure[2]))
            given = value if _identical(old, new) else _with_values(value, new)
            if not isinstance(value, tuple):
                self.containers.append((value, given, items_of(given)))
        self.originals[id(given)] = value
        return given

    def write_back(self, convert: Callable[[Any], Any]) -> bool:
        """Pass the function's changes on to the caller. Returns whether there were any."""
        changed = [x for x in self.containers if not _identical(items_of(x[1]), x[2])]
        for value, given, _ in changed:
            now = given.values() if isinstance(given, dict) else given
            _fill(value, list(given), [self.originals.get(id(x), convert(x)) for x in now])
        return bool(changed)


def _subclasses(tree: Any) -> list[Any]:
    """The containers in a tree that are not plain tuples, lists or dicts."""
    if not isinstance(tree, tuple | list | dict):
        return []
    found = [] if type(tree) in (tuple, list, dict) else [tree]
    if type(tree) is list and is_data(tree):
        return found
    return found + [x for item in items_of(tree) for x in _subclasses(item)]


def _outline(tree: Any) -> list[Any]:
    """Their types, and any attributes that they have beside their items."""
    pairs = [(x, getattr(x, "__dict__", x)) for x in _subclasses(tree)]
    return [(type(x), None if fields is x else dict(fields)) for x, fields in pairs]


def require_layout(
    guards: Guards, array: str, like: Any, shortcut: Sequence[Identity] = ()
) -> None:
    dtype = guards.name(like.dtype)
    guards.require(f"{array}.shape == {like.shape}", shortcut)
    guards.require(f"{array}.dtype is {dtype} or {array}.dtype == {dtype}", shortcut)


def require_distinct(guards: Guards, positions: Collection[int]) -> None:
    if len(positions) == 2:
        guards.require(" is not ".join(f"a{i}" for i in positions))
    elif len(positions) > 2:
        guards.require(f"len({{{', '.join(f'id(a{i})' for i in positions)}}}) == {len(positions)}")


def call_eagerly(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], lists: bool = False
) -> Any:
    """Call the function with tensors for its data, or with `lists`, for all data but lists."""
    if kwargs or not _SIMPLE.issuperset(map(type, args)):
        return Arguments(args, kwargs, lists).call(function, recording=False)
    given = [Tensor(x) if type(x) is np.ndarray else x for x in args]
    return _call_lending(function, given, {}, zip(given, args, strict=True))


def _call_lending(
    function: Callable[..., Any], args: Any, kwargs: Any, pairs: Iterable[tuple[Any, Any]]
) -> Any:
    """Each pair is a leaf of the arguments, and what the caller gave in its place."""
    copies = [(x, array) for x, array in pairs if type(array) is np.ndarray]
    try:
        for x, array in copies:
            Copied.lend(x, array)
        return function(*args, **kwargs)
    finally:
        for x, _ in copies:
            Copied.take_back(x)


_SIMPLE = {np.ndarray, Tensor, bool, int, float, str}


class Arguments:
    """The leaves of `(args, kwargs)`, and for each the tensor that stands for it, if any."""

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any], lists: bool = False) -> None:
        self.tree = args, kwargs
        self.leaves, self.structure = flatten(self.tree)
        self.tensors = [None if lists and type(x) is list else as_input(x) for x in self.leaves]
        self.flat = not kwargs and not any(isinstance(x, list | tuple | dict) for x in args)
        self.changed = False
        """Whether the function has changed a list or dict among them."""

    def call(self, function: Callable[..., Any], *, recording: bool) -> Any:
        """Call the function on tensors. Floats stay floats unless a tape is to follow them."""
        leaves = [
            leaf if tensor is None or (is_number(leaf) and not recording) else tensor
            for leaf, tensor in zip(self.leaves, self.tensors, strict=True)
        ]
        lists = [(x, copy.deepcopy(x)) for x in self.leaves if recording and type(x) is list]
        substitution = _Substitution(leaves)
        args, kwargs = substitution.apply(self.tree, self.structure)
        try:
            return _call_lending(function, args, kwargs, zip(leaves, self.leaves, strict=True))
        finally:
            self.changed = substitution.write_back(unwrapped if recording else lambda x: x)
            self.changed |= not all(same(now, before) for now, before in lists)

    def push(self, reach: Reach, function: Callable[..., Any]) -> None:
        """Start the walk from the function, and from those arguments that are not data."""
        if type(function) is FunctionType:
            reach.enter(function)
        else:
            reach.push(function, "self")
        given: list[tuple[int | str, Any]] = [*enumerate(self.tree[0]), *self.tree[1].items()]
        for position, argument in given:
            for leaf in leaves_of(argument):
                if isinstance(leaf, Tensor) or not (is_number(leaf) or is_data(leaf)):
                    known = function if leaf is argument else None
                    reach.push_argument(known, position, leaf, "an argument")
        for kind, fields in _outline(self.tree):
            reach.push((kind, *(fields or {}).values()), "an argument")

    def guards(self, mode: Any) -> Guards:
        """Conditions for a call like this one. They leave leaf i in `a{i}`, as a tensor or data."""
        guards = Guards()
        name, targets = guards.name, "".join(f"a{i}, " for i in range(len(self.leaves)))
        guards.leaves = targets
        fixed = None if mode.training is not None or mode.inference else mode
        guards.require(f"mode is {name(fixed)} or mode.switches == {name(mode.switches)}")
        if self.flat:
            guards.require("not kwargs")
            guards.lines.append(f"({targets}) = args")
        else:
            guards.lines.append(f"leaves, structure = {name(flatten)}((args, kwargs))")
            guards.require(f"structure == {name(self.structure)}")
            guards.require(f"same({name(_outline)}((args, kwargs)), {name(_outline(self.tree))})")
            guards.lines.append(f"({targets}) = leaves")
        first: dict[Tensor, int] = {}
        for i, (leaf, tensor) in enumerate(zip(self.leaves, self.tensors, strict=True)):
            a = f"a{i}"
            if tensor is None:
                is_empty = type(leaf) is list  # any other list is data, or is taken apart
                guards.require(f"same({a}, [])") if is_empty else guards.require_value(a, leaf)
                continue
            is_ready = type(leaf) is np.ndarray and leaf.dtype == tensor.dtype
            shortcut = identities.layout(i, leaf) if is_ready else []
            guards.require(f"type({a}) is {name(type(leaf))}", shortcut)
            if tensor is leaf:
                if first.setdefault(tensor, i) != i:
                    guards.require(f"{a} is a{first[tensor]}")
                guards.require(f"{Fields.of(a).needs_grad} is {needs_grad(tensor)}")
                guards.require(f"({a}.op is None) is {tensor.op is None}")
                a = Fields.of(a).array
            elif is_number(leaf):
                continue
            elif not is_ready:
                if isinstance(tensor, Labelled) and leaf.ndim == 2:
                    guards.require(f"{a}.columns.tolist() == {name(leaf.columns.tolist())}")
                guards.lines.append(f"{a} = {name(to_array)}({a})")
            require_layout(guards, a, tensor, shortcut)
        require_distinct(guards, first.values())
        return guards
