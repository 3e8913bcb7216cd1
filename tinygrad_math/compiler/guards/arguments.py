"""A call's arguments: which are run-time inputs, and which select a variant."""

from __future__ import annotations

import copy
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ...autodiff import Tensor
from ...autodiff.internal import (
    Fields,
    Weak,
    array_of,
    as_input,
    flatten,
    is_number,
    needs_grad,
    to_array,
)
from .source import Guards


def items_of(container: Any) -> list[Any]:
    """What a container holds. For a dict, that is its keys and then its values."""
    return [*container, *container.values()] if isinstance(container, dict) else list(container)


def _identical(these: list[Any], those: list[Any]) -> bool:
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


def _unwrapped(value: Any) -> Any:
    return array_of(value).item() if type(value) is Weak and not value.ndim else value


class _Substitution:
    """Puts other leaves into the caller's containers, for the function to be called on."""

    def __init__(self, leaves: list[Any]) -> None:
        self.leaves = iter(leaves)
        self.containers: list[tuple[Any, Any, list[Any]]] = []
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


class Arguments:
    """The leaves of `(args, kwargs)`, and for each the tensor that stands for it, if any."""

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.tree = args, kwargs
        self.leaves, self.structure = flatten(self.tree)
        self.tensors = [as_input(leaf) for leaf in self.leaves]
        self.flat = not kwargs and not any(isinstance(x, list | tuple | dict) for x in args)
        self.changed = False
        """Whether the function has changed a list or dict among them."""

    def call(self, function: Callable[..., Any], *, recording: bool) -> Any:
        """Call the function on tensors. Floats stay floats unless a tape is to follow them."""
        leaves = [
            leaf if tensor is None or (is_number(leaf) and not recording) else tensor
            for leaf, tensor in zip(self.leaves, self.tensors, strict=True)
        ]
        substitution = _Substitution(leaves)
        args, kwargs = substitution.apply(self.tree, self.structure)
        try:
            return function(*args, **kwargs)
        finally:
            self.changed = substitution.write_back(_unwrapped if recording else lambda x: x)

    def guards(self, grad: bool) -> Guards:
        """Conditions for a call like this one. They leave leaf i in `a{i}`, as a tensor or data."""
        guards = Guards()
        name, targets = guards.name, "".join(f"a{i}, " for i in range(len(self.leaves)))
        guards.require(f"grad is {bool(grad)}")
        if self.flat:
            guards.require(f"len(args) == {len(self.leaves)} and not kwargs")
            guards.lines.append(f"({targets}) = args")
        else:
            guards.lines.append(f"leaves, structure = {name(flatten)}((args, kwargs))")
            guards.require(f"structure == {name(self.structure)}")
            guards.lines.append(f"({targets}) = leaves")
        first: dict[Tensor, str] = {}
        for i, (leaf, tensor) in enumerate(zip(self.leaves, self.tensors, strict=True)):
            a = f"a{i}"
            if tensor is None:
                guards.require_value(a, leaf)
                continue
            guards.require(f"type({a}) is {name(type(leaf))}")
            if tensor is leaf:
                if first.setdefault(tensor, a) != a:
                    guards.require(f"{a} is {first[tensor]}")
                guards.require(f"{Fields.of(a).needs_grad} is {needs_grad(tensor)}")
                guards.require(f"({a}.op is None) is {tensor.op is None}")
                a = Fields.of(a).array
            elif is_number(leaf):
                continue
            elif type(leaf) is not np.ndarray or leaf.dtype != tensor.dtype:
                guards.lines.append(f"{a} = {name(to_array)}({a})")
            dtype = name(tensor.dtype)
            guards.require(f"{a}.shape == {tensor.shape}")
            guards.require(f"{a}.dtype is {dtype} or {a}.dtype == {dtype}")
        if len(first) == 2:
            guards.require(" is not ".join(first.values()))
        elif len(first) > 2:
            guards.require(
                f"len({{{', '.join(f'id({a})' for a in first.values())}}}) == {len(first)}"
            )
        return guards
