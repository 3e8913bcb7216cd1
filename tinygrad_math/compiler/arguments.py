"""A call's arguments: which are run-time inputs, and which select a variant."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..autodiff.arrays import to_array
from ..autodiff.tensor import Tensor
from ..autodiff.tree import flatten, is_data, unflatten
from ..autodiff.weak import Weak
from .guards import Guards


def _is_number(value: Any) -> bool:
    return isinstance(value, float | np.floating)


def _as_input(value: Any) -> Tensor | None:
    if isinstance(value, Tensor):
        return value
    if _is_number(value) or (isinstance(value, list) and value):
        return Weak(value)
    static = isinstance(value, np.generic | list | type) or not is_data(value)
    return None if static else Tensor(value)


class Arguments:
    """The leaves of `(args, kwargs)`, and for each the tensor that stands for it, if any."""

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.leaves, self.structure = flatten((args, kwargs))
        self.tensors = [_as_input(leaf) for leaf in self.leaves]
        self.flat = not kwargs and not any(isinstance(x, list | tuple | dict) for x in args)

    def call(self, function: Callable[..., Any], *, recording: bool) -> Any:
        """Call the function on tensors. Floats stay floats unless a tape is to follow them."""
        leaves = [
            leaf if tensor is None or (_is_number(leaf) and not recording) else tensor
            for leaf, tensor in zip(self.leaves, self.tensors, strict=True)
        ]
        args, kwargs = unflatten(self.structure, leaves)
        return function(*args, **kwargs)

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
                guards.require(f"{a}._needs_grad is {tensor._needs_grad}")
                guards.require(f"({a}.op is None) is {tensor.op is None}")
                a += "._data"
            elif _is_number(leaf):
                continue
            elif type(leaf) is not np.ndarray or leaf.dtype != tensor.dtype:
                guards.lines.append(f"{a} = {name(to_array)}({a})")
            guards.require(f"{a}.shape == {tensor.shape} and {a}.dtype == {name(tensor.dtype)}")
        if len(first) > 1:
            guards.require(
                f"len({{{', '.join(f'id({a})' for a in first.values())}}}) == {len(first)}"
            )
        return guards
