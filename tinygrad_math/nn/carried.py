"""State that starts as an array or a number, and that `forward` replaces with a tensor.

In `self.mean = 0.9 * self.mean + 0.1 * x`, a new model has an array where a used one has a tensor.
So a saved state may have the name or lack it, and either must load into both models.

A registered buffer that `forward` has replaced with a node of a graph is carried too, since only a
leaf can be loaded into.
"""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..autodiff import Tensor

if TYPE_CHECKING:
    from .module import Module


class Place(NamedTuple):
    """An attribute that carries such state, or may come to."""

    module: Module
    name: str

    @property
    def value(self) -> Any:
        return vars(self.module)[self.name]

    def keep_initial(self) -> None:
        """The attribute is about to hold a tensor."""
        if self.name not in self.module._initial:
            self.module._initial = {**self.module._initial, self.name: self.value}

    def load(self, value: Tensor | None) -> None:
        """Take a saved value. With none, go back to the one from before `forward` ran."""
        if self.name in self.module._is_saved:
            if value is None:
                warnings.warn(f"The state lacks the buffer {self.name!r}.", stacklevel=4)
            new = self.value if value is None else value.astype(self.value.dtype)
            vars(self.module)[self.name] = new.detach()
        elif value is not None:
            self.keep_initial()
            self.module._notes |= {self.name}
            vars(self.module)[self.name] = value
        elif isinstance(self.value, Tensor):
            vars(self.module)[self.name] = self.module._initial[self.name]


def is_plain(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.number | int | float) and not isinstance(value, bool)


def in_graphs(module: Module) -> list[str]:
    """Its registered buffers that now require a gradient, and yet are no parameters."""
    held = {name: vars(module).get(name) for name in module._is_saved}
    return [name for name, x in held.items() if type(x) is Tensor and x.requires_grad]


def places_in(model: Module, *, transient: bool = False) -> dict[str, Place]:
    """Each such attribute, by its dotted path."""
    return {
        f"{path}.{name}" if path else name: Place(module, name)
        for path, module in model.named_modules()
        for name, value in vars(module).items()
        if is_plain(value)
        or (name in module._initial and name in module._notes)
        or ((transient or module._is_saved.get(name)) and name in in_graphs(module))
    }


def carried_by(model: Module, *, transient: bool = False) -> dict[str, Tensor]:
    """The tensors that have replaced an array or a number, by path."""
    places = places_in(model, transient=transient)
    return {path: x.value for path, x in places.items() if isinstance(x.value, Tensor)}
