"""State that starts as an array or a number, and that `forward` replaces with a tensor.

In `self.mean = 0.9 * self.mean + 0.1 * x`, a new model has an array where a used one has a tensor.
So a saved state may have the name or lack it, and either must load into both models.
"""

from __future__ import annotations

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
        if value is not None:
            self.keep_initial()
            self.module._notes |= {self.name}
            vars(self.module)[self.name] = value
        elif isinstance(self.value, Tensor):
            vars(self.module)[self.name] = self.module._initial[self.name]


def is_plain(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.number | int | float) and not isinstance(value, bool)


def places_in(model: Module) -> dict[str, Place]:
    """Each such attribute, by its dotted path."""
    return {
        f"{path}.{name}" if path else name: Place(module, name)
        for path, module in model.named_modules()
        for name, value in vars(module).items()
        if is_plain(value) or (name in module._initial and name in module._notes)
    }


def carried_by(model: Module) -> dict[str, Tensor]:
    """The tensors that have replaced an array or a number, by path."""
    return {path: x.value for path, x in places_in(model).items() if isinstance(x.value, Tensor)}
