"""What the built-in layers share: remembering their arguments, and making their parameters."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any

import numpy as np

from ..autodiff.internal import Shape, Tensor, setting, uniform
from .module import Module, Parameter

_UNCLAIMED: ContextVar[Counter[Shape] | None] = ContextVar("unclaimed", default=None)


class Layer(Module):
    """A module that its constructor's arguments describe, so that `tm.load` can build it again."""

    _arguments: tuple[str, ...] = ()

    def _keep(self, **arguments: Any) -> None:
        """Store each of the constructor's arguments in the attribute of its name."""
        self._arguments += tuple(arguments)
        vars(self).update(arguments)

    def _settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._arguments}


class Container(Module):
    """A module with no tensor of its own, so that `tm.load` builds it around its sub-modules."""

    def _hold(self, children: Mapping[str, Module]) -> None:
        """Take the sub-modules by name, in place of the constructor. A file chooses the names.

        A container that has `_settings` gets those too, as keywords.
        """
        vars(self).update({key: child for key, child in children.items() if key.isdigit()})


def holding(kind: type[Container], children: Mapping[str, Module], /, **settings: Any) -> Container:
    """A container of that kind around the sub-modules."""
    container = object.__new__(kind)
    container._hold(children, **settings)
    return container


def allocating_only(shapes: Iterable[Shape]) -> AbstractContextManager[None]:
    """Run a block whose layers may make only these tensors, so no small file can fill memory."""
    return setting(_UNCLAIMED, Counter(shapes))


def zeros(*shape: int) -> np.ndarray[Any, np.dtype[np.float32]]:
    """The memory for one tensor of a layer's state."""
    if (unclaimed := _UNCLAIMED.get()) is not None:
        if not unclaimed[shape]:
            raise ValueError(f"it has no tensor of shape {shape} for a layer that needs one.")
        unclaimed[shape] -= 1
    return np.zeros(shape, np.float32)


def is_rebuilding() -> bool:
    """Whether a file is about to fill the layer, so that drawing its weights would waste memory."""
    return _UNCLAIMED.get() is not None


def within(shape: Shape, bound: float) -> Tensor:
    """Draws that are uniform within ±bound."""
    return (2 * uniform(shape) - 1) * bound


def drawn(*shape: int, bound: float) -> Parameter:
    """A parameter that is uniform within ±bound."""
    memory = zeros(*shape)
    return Parameter(memory if is_rebuilding() else within(shape, bound))
