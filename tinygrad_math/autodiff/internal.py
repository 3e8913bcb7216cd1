"""What the other packages use of this one, beyond its public names. None of it is for users.

They never touch a tensor's underscored fields. These functions do, unseen by any tape.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from .backward import ancestors, unbroadcast
from .checks import evaluate
from .inference import infer
from .interface.arrays import Array, Shape, masked, to_array
from .interface.conversions import conformed
from .interface.operands import as_float
from .interface.stand_ins import (
    A_FRAMES_OWN,
    AS_A_LIST,
    IN_PLACE,
    Copied,
    Labelled,
    as_input,
    as_plain_tensor,
)
from .interface.tree import (
    PLAIN,
    flatten,
    is_data,
    is_plain,
    is_plain_type,
    leaves_of,
    mapped,
    same,
    unflatten,
)
from .interface.weak import Weak, as_number, is_number, set_number, unwrapped
from .mode import (
    MODE,
    PACKAGE,
    SCOPE,
    Observer,
    Scope,
    Stateful,
    Unguarded,
    collector_paused,
    observing,
    setting,
    user_frame,
    user_line,
    using,
)
from .ops.effects import check, drawing_from, generator, require, uniform
from .ops.registry import composite, compute, primitive
from .printing import in_ascii, printable
from .recipe import Recipe
from .sparse import dense
from .tensor import LOST, Tensor, TensorLike, as_tensor, tick, wrap
from .transforms.batch_rules import batch_as_loss, batch_on_leading_axis
from .transforms.blocks import Block, keeping_blocks
from .transforms.derivatives import local_derivatives, pull_back
from .trials import try_form

array_of: Callable[[Tensor], Any] = attrgetter("_value")
"""The tensor's own array, or NumPy scalar."""


def set_array(x: Tensor, array: Any) -> None:
    """Hand the tensor another array. If that changes its value, call `mark_changed` too."""
    x._value = array


def mark_changed(tensors: Iterable[Tensor]) -> None:
    """Make graphs that used the tensors' earlier values refuse a backward pass."""
    stamp = tick()
    for x in tensors:
        x._stamp = stamp


def changed_inputs(nodes: Iterable[Tensor]) -> set[Tensor]:
    """The leaves that have been assigned to since one of the nodes used them."""
    return {x for node in nodes for x in node.inputs if x._stamp > node._stamp}


def grad_array(x: Tensor) -> Any:
    """The array of `x.grad` without a copy, or None."""
    return x._grad._value if isinstance(x._grad, Tensor) else x._grad


def clear_grads(tensors: Iterable[Tensor], to_none: bool = True) -> None:
    """Set each `.grad` to None or zeros. Unlike the other functions here, this tells any tape."""
    if not to_none:
        for x in tensors:
            x.grad = None if x.grad is None else np.zeros(x.shape, x.dtype)
        return
    observed = MODE.get().observers
    for x in tensors:
        if observed:
            x.grad = None
        x._grad = None


def needs_grad(x: Tensor) -> bool | None:
    """`requires_grad`, or None for a result of `jit` that would have required one."""
    return x._needs_grad


def without_graph(array: Any, needed_one: bool) -> Tensor:
    """A result of `jit`, which raises when it is differentiated if it `needed_one`."""
    result = wrap(array)
    result._needs_grad = LOST if needed_one else False
    return result


def cut_graph(x: Tensor) -> None:
    """Make an inner node what `without_graph` gives."""
    x.op, x.inputs, x.args, x._needs_grad = None, (), {}, LOST


def scope_of(x: Any) -> Scope | None:
    """The module call that made an inner node, of a tensor's graph or of a program."""
    return None if x.op is None else x._scope if isinstance(x, Tensor) else x.scope


def line_of(x: Tensor) -> str | None:
    """The user's line that made it, as `file:number`, if an observer noted that."""
    return getattr(x, "_line", None)


def set_line(x: Tensor, line: str) -> None:
    x._line = line


def relinked(node: Tensor, inputs: Iterable[Tensor]) -> Tensor:
    """A twin of an inner node on other inputs, which have the same values. No op runs."""
    twin = wrap(node._value)
    twin.op, twin.inputs, twin.args, twin.name = node.op, tuple(inputs), node.args, node.name
    twin._needs_grad, twin._scope, twin._line = node._needs_grad, node._scope, line_of(node) or ""
    return twin


def set_aside(x: Tensor) -> Callable[[], None]:
    """Let the tensor work on a copy of its array. Returns the function that undoes all since."""
    saved = x._value, x._grad, x._needs_grad, x._stamp
    x._value = x._value.copy()

    def restore() -> None:
        x._value, x._grad, x._needs_grad, x._stamp = saved

    return restore


class Fields(NamedTuple):
    """Source text for a tensor's fields, for generated code that cannot afford a call for each."""

    array: str
    grad: str
    needs_grad: str
    stamp: str

    @classmethod
    def of(cls, name: str) -> Fields:
        return cls(f"{name}._value", f"{name}._grad", f"{name}._needs_grad", f"{name}._stamp")
