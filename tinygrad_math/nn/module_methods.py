"""Module's methods that come from PyTorch.

A subclass may use any of these names for something else, so the package never calls them.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
from numpy.typing import DTypeLike

from ..autodiff.interface.torch_methods import dtype_wanted
from ..autodiff.internal import Stateful, Tensor, TensorLike, as_tensor
from . import module as base
from .carried import carried_by

if TYPE_CHECKING:
    from .module import Module


def _as_module(x: ModuleMethods) -> Module:
    return cast("Module", x)


def _named_children(parent: Module) -> list[tuple[str, Module]]:
    first: dict[int, tuple[str, Module]] = {}
    for name, child in base.children_of(parent).items():
        first.setdefault(id(child), (name, child))
    return list(first.values())


def _apply(module: Module, fn: Callable[[Module], object], above: tuple[int, ...]) -> None:
    if id(module) not in above:
        for _, child in _named_children(module):
            _apply(child, fn, (*above, id(module)))
        fn(module)


def _named_buffers(module: Module) -> list[tuple[str, Tensor]]:
    state = base.state_of(module, transient=True) | carried_by(module, transient=True)
    trained, first = set(module.parameters()), {x: name for name, x in reversed(state.items())}
    return [(name, x) for name, x in state.items() if first[x] == name and x not in trained]


class ModuleMethods(Stateful):
    """A base of Module."""

    _is_saved: Mapping[str, bool] = {}
    """For each attribute that is registered as a buffer, whether it is persistent."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        """A user's mixin keeps its own `to` or `apply`, even if it comes after Module."""
        super().__init_subclass__(**kwargs)
        later = cls.__mro__[cls.__mro__.index(ModuleMethods) + 1 : -1]
        for name, own in [item for mixin in later for item in vars(mixin).items()]:
            home = next(kind for kind in cls.__mro__ if name in vars(kind))
            if home is ModuleMethods and not name.startswith("_"):
                setattr(cls, name, own)

    def register_buffer(self, name: str, tensor: TensorLike, persistent: bool = True) -> None:
        """Keep state that is not trained in that attribute. It is saved if `persistent`."""
        if not name or "." in name or (hasattr(self, name) and name not in self._is_saved):
            raise ValueError(
                f"register_buffer: {name!r} must be a new attribute's name, with no dot. To give a "
                "buffer another value, assign to it."
            )
        value = None if tensor is None else as_tensor(tensor)
        if isinstance(value, base.Parameter):
            raise TypeError("register_buffer: a parameter would be trained. Pass p.detach().")
        self._is_saved = {**self._is_saved, name: bool(persistent)}
        setattr(self, name, value)

    def named_buffers(self) -> list[tuple[str, Tensor]]:
        """Each tensor of its state that is no parameter, once, whether it is registered or not."""
        return _named_buffers(_as_module(self))

    def buffers(self) -> list[Tensor]:
        """Those tensors, without their names."""
        return [x for _, x in _named_buffers(_as_module(self))]

    def named_children(self) -> list[tuple[str, Module]]:
        """Each module directly inside it, once."""
        return _named_children(_as_module(self))

    def children(self) -> list[Module]:
        """Those modules, without their names."""
        return [child for _, child in _named_children(_as_module(self))]

    def modules(self) -> list[Module]:
        """This module, and each module inside it once."""
        return [module for _, module in _as_module(self).named_modules()]

    def apply(self, fn: Callable[[Module], object]) -> Self:
        """Call `fn` on every module inside it, from the innermost out, and then on itself."""
        _apply(_as_module(self), fn, ())
        return self

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Freeze or thaw every parameter."""
        _as_module(self).requires_grad = requires_grad
        return self

    def to(
        self,
        *targets: Any,
        dtype: DTypeLike | None = None,
        device: Any = None,
        non_blocking: bool = False,
    ) -> Self:
        """As `astype`, if a dtype is given. The only device is "cpu"."""
        if (wanted := dtype_wanted(targets, dtype, device)) is not None:
            _as_module(self).astype(wanted)
        return self

    def cpu(self) -> Self:
        """The module itself, since every module is on the CPU."""
        return self

    def float(self) -> Self:
        """Cast it to float32."""
        return ModuleMethods.to(self, np.float32)

    def double(self) -> Self:
        """Cast it to float64."""
        return ModuleMethods.to(self, np.float64)
