"""Each activation function as a module, and finding one by name."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from ..autodiff.internal import Tensor, TensorLike, as_tensor
from ..autodiff.ops import elementwise
from . import functional as F
from .arguments import as_input, count
from .layer import Layer, zeros
from .module import Module, Parameter

ActivationLike: TypeAlias = str | Module | Callable[..., Any]


class Activation(Module):
    """Any function of a tensor as a module. Keyword options become attributes."""

    def __init__(self, function: Callable[..., Tensor], **options: Any) -> None:
        self.function = function
        self._options = tuple(options)
        vars(self).update(options)

    @property
    def name(self) -> str:
        """The function's name."""
        return str(getattr(self.function, "__name__", getattr(self.function, "name", "custom")))

    def forward(self, z: TensorLike) -> Tensor:
        """The function at z, with the module's options."""
        return self.function(z, **self._settings()) if self._options else self.function(z)

    def _settings(self) -> dict[str, Any]:
        return {option: getattr(self, option) for option in self._options}


ACTIVATIONS: dict[str, Callable[..., Activation]] = {}
"""The built-in activation modules, by their function's name."""


class _BuiltIn(Activation):
    """Its constructor takes the options of its function, in the same order."""

    _function: Callable[..., Tensor]

    def __init_subclass__(cls, of: Callable[..., Tensor] | None = None) -> None:
        if of is not None:
            cls._function = staticmethod(of)
            cls.__doc__ = of.__doc__
            ACTIVATIONS[of.__name__] = cls

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        signature = inspect.signature(self._function)
        try:
            bound = signature.bind(None, *args, **kwargs)
        except TypeError as error:
            options = ", ".join(list(signature.parameters)[1:]) or "no options"
            raise TypeError(
                f"{type(self).__name__}: {error}. It takes {options}, and the module that it makes "
                "is called on the data."
            ) from None
        bound.apply_defaults()
        super().__init__(self._function, **dict(list(bound.arguments.items())[1:]))


# fmt: off
class Identity(_BuiltIn, of=F.identity): ...
class Step(_BuiltIn, of=F.step): ...
class BipolarStep(_BuiltIn, of=F.bipolar_step): ...
class ReLU(_BuiltIn, of=F.relu): ...
class LeakyReLU(_BuiltIn, of=F.leaky_relu): ...
class BoundedReLU(_BuiltIn, of=F.bounded_relu): ...
class BoundedLeakyReLU(_BuiltIn, of=F.bounded_leaky_relu): ...
class Sigmoid(_BuiltIn, of=F.sigmoid): ...
class Tanh(_BuiltIn, of=F.tanh): ...
class Softplus(_BuiltIn, of=F.softplus): ...
class Softsign(_BuiltIn, of=F.softsign): ...
class ELU(_BuiltIn, of=F.elu): ...
class SELU(_BuiltIn, of=F.selu): ...
class GELU(_BuiltIn, of=F.gelu): ...
class SiLU(_BuiltIn, of=F.silu): ...
class Mish(_BuiltIn, of=F.mish): ...
class Softmax(_BuiltIn, of=F.softmax): ...
class LogSoftmax(_BuiltIn, of=F.log_softmax): ...
# fmt: on


class PReLU(Layer):
    """z if z > 0, else a · z, with a learned leak a: one for all features, or one for each."""

    name = "prelu"

    def __init__(self, num_parameters: int = 1, init: float = 0.25) -> None:
        self.weight = Parameter(zeros(count("num_parameters", num_parameters)) + np.float32(init))

    def forward(self, z: TensorLike) -> Tensor:
        """The leaky ReLU of z, whose features lie along the last axis."""
        leak = self.weight
        if leak.size == 1:
            return F.leaky_relu(as_tensor(z).astype(leak.dtype, copy=False), leak.reshape(()))
        return F.leaky_relu(as_input(self, z, leak), leak)

    def _settings(self) -> dict[str, Any]:
        return {"num_parameters": self.weight.size}


def as_activation(activation: ActivationLike) -> Module:
    """The module for a name, a module, a module's class or any function."""
    if isinstance(activation, str):
        named: dict[str, Callable[[], Module]] = {**ACTIVATIONS, PReLU.name: PReLU}
        if activation not in named:
            raise ValueError(
                f"Unknown activation {activation!r}. Pass a function, or one of the names "
                f"{', '.join(named)}."
            )
        return named[activation]()
    if isinstance(activation, Module):
        return activation
    if isinstance(activation, type) and issubclass(activation, Module):
        return activation()
    if not callable(activation):
        raise TypeError(f"An activation is a name, a module or a function, not {activation!r}.")
    for name, module in ACTIVATIONS.items():
        if activation is getattr(F, name) or activation is getattr(elementwise, name, None):
            return module()
    function: Callable[..., Any] = activation
    return Activation(function)
