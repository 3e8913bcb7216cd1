"""A user's rule that takes tensors' bare values, as in `3 * g * x.data ** 2`.

To the graph such a value is a constant, so the rule's own derivative would silently be 0.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from .interface.conversions import READS
from .interface.tree import leaves_of, mapped
from .mode import MODE, setting
from .tensor import Tensor, tick


class _Opaque(Tensor):
    """A tensor that gives itself when asked for its bare value, so that the graph goes on."""

    __slots__ = ()

    def numpy(self) -> Any:
        return self

    item = numpy
    data = property(numpy)


def on_arrays(rule: Callable[..., Any], arrays: tuple[Any, ...]) -> Any:
    """The rule's result in a first-order pass. If it only takes tensors, it is given those."""
    try:
        return rule(*arrays)
    except (AttributeError, TypeError):
        with suppress(Exception):
            return rule(*mapped(Tensor, arrays))
        raise


def followed(rule: Callable[..., Any], values: tuple[Any, ...]) -> tuple[Any, list[Tensor]]:
    """The rule's result on tensors, and those on which it depends in a way that its graph lacks."""
    result, reads = _watched(rule, values)
    if not (reads and MODE.get().grad):
        return result, []
    copies = mapped(Tensor.copy, values)
    for x in leaves_of(copies):
        x.__class__ = _Opaque
    with suppress(Exception):  # the rule needs real arrays, perhaps for another library
        result, reads = _watched(rule, copies)
    for x in leaves_of(copies):
        x.__class__ = Tensor
    return result, reads


def _watched(rule: Callable[..., Any], values: tuple[Any, ...]) -> tuple[Any, list[Tensor]]:
    """An older tensor that is none of the values is a constant of the op, and does not count."""
    reads: list[Tensor] = []
    start = tick()
    with setting(READS, reads):
        result = rule(*values)
    given = set(leaves_of(values)) if reads else ()
    return result, [x for x in dict.fromkeys(reads) if x in given or x._stamp > start]
