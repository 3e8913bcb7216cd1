"""Each activation function as a module, and finding one by name."""

from __future__ import annotations

import inspect
import itertools
import warnings
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from ..autodiff.internal import SCOPE, Tensor, TensorLike, as_tensor, user_frame
from ..autodiff.ops import elementwise
from . import functional as F
from .activations import check_options
from .arguments import as_input, count, flag
from .class_axis import from_the_end, warn_of_layout
from .layer import Container, Layer, zeros
from .module import Module, Parameter, children_of

ActivationLike: TypeAlias = str | Module | Callable[..., Any]


class Activation(Module):
    """Any function of a tensor as a module. Keyword options become attributes."""

    _in_place = False
    """Whether a built-in one was made with inplace=True. Its input is never changed."""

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
        if self._in_place:
            _warn_if_input_is_held(self)
        return self.function(z, **self._settings()) if self._options else self.function(z)

    def _settings(self) -> dict[str, Any]:
        return {option: getattr(self, option) for option in self._options}


ACTIVATIONS: dict[str, Callable[..., Activation]] = {}
"""The built-in activation modules, by their function's name."""


_SYNONYMS = {"negative_slope": "slope", "dim": "axis"}
"""PyTorch's names for options."""


def _synonym(option: str) -> property:
    return property(
        lambda self: getattr(self, option),
        lambda self, x: setattr(self, option, x),
        doc=f"PyTorch's name for `{option}`.",
    )


class _BuiltIn(Activation):
    """Its constructor takes the options of its function, in the same order."""

    _function: Callable[..., Tensor]
    _defaults: Mapping[str, Any]

    def __init_subclass__(cls, of: Callable[..., Tensor] | None = None) -> None:
        if of is None:
            return
        cls._function = staticmethod(of)
        cls.__doc__ = of.__doc__
        ACTIVATIONS[of.__name__] = cls
        options = list(inspect.signature(of).parameters.values())[1:]
        cls._defaults = {
            x.name: x.default for x in options if x.name not in (*_SYNONYMS, "inplace")
        }
        for synonym, name in _SYNONYMS.items():
            if name in cls._defaults:
                setattr(cls, synonym, _synonym(name))

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        signature = inspect.signature(self._function)
        for synonym, name in _SYNONYMS.items():
            if synonym in kwargs and name in self._defaults:
                if name in kwargs or kwargs[synonym] is None:
                    raise TypeError(
                        f"{type(self).__name__}: give one number as {name} or {synonym}."
                    )
                kwargs[name] = kwargs.pop(synonym)
        try:
            given = signature.bind(None, *args, **kwargs).arguments
            options = {name: given.get(name, x) for name, x in self._defaults.items()}
            if flag("inplace", given.get("inplace")):
                self._in_place = True
            check_options(**options)
        except TypeError as error:
            names = ", ".join(list(signature.parameters)[1:]) or "no options"
            raise TypeError(
                f"{type(self).__name__}: {str(error).rstrip('.')}. It takes {names}, and the "
                "module that it makes is called on the data."
            ) from None
        super().__init__(self._function, **options)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle that is older than the function's options gets their defaults."""
        vars(self).update(state)
        if state.get("function") is self._function and not self._options:
            Activation.__init__(self, self._function, **self._defaults)


def _warn_if_input_is_held(module: Activation) -> None:
    """Warn of inplace=True, unless no code of the user's can look at the input again."""
    scope, level = SCOPE.get(), user_frame()[1]
    caller = scope and scope.parent and scope.parent.module
    if isinstance(caller, Container) and level > 4:
        earlier = itertools.takewhile(lambda x: x is not module, children_of(caller).values())
        is_held = not any(layer.parameters() for layer in earlier)  # others may pass it through
    else:
        is_held = level == 4  # this function, `forward`, `__call__`, and then the user
    if is_held:
        warnings.warn(
            f"{type(module).__name__}(inplace=True) leaves its input unchanged here. The numbers "
            "are PyTorch's if you go on with the result alone, as in x = layer(x). If you do, "
            "leave out inplace=True.",
            stacklevel=level,
        )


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
    """z if z > 0, else a · z, with a learned leak a: one for all features, or one for each.

    The features lie along `axis`, by default the last. PyTorch's are along axis 1.
    """

    name = "prelu"
    axis: int | None = None

    def __init__(
        self, num_parameters: int = 1, init: float = 0.25, *, axis: int | None = None
    ) -> None:
        self.weight = Parameter(zeros(count("num_parameters", num_parameters)) + np.float32(init))
        self.axis = axis

    def forward(self, z: TensorLike) -> Tensor:
        """The leaky ReLU of z."""
        leak, z = self.weight, as_tensor(z)
        if leak.size == 1:
            return F.leaky_relu(z.astype(leak.dtype, copy=False), leak.reshape(()))
        axis = self._feature_axis(z.shape)
        if axis == -1:
            return F.leaky_relu(as_input(self, z, leak), leak)
        return F.leaky_relu(z.astype(leak.dtype, copy=False), leak.reshape(-1, *[1] * (-1 - axis)))

    def _feature_axis(self, shape: tuple[int, ...]) -> int:
        """Counted from the end."""
        name, n = type(self).__name__, self.weight.size
        axis = -1 if self.axis is None else from_the_end(name, self.axis, shape)
        fits_pytorch = len(shape) > 2 and shape[1] == n
        if (fits_pytorch or axis != -1) and shape[axis] != n:
            other = 1 if fits_pytorch else -1 if shape[-1] == n else None
            raise ValueError(
                f"{name} takes {n} features along axis {axis % len(shape)}, but "
                f"the input has shape {shape}. "
                + (
                    f"If they lie along axis {other}, pass axis={other}."
                    if other
                    else "Build the layer to match."
                )
            )
        if fits_pytorch and self.axis is None:
            warn_of_layout(name, shape, "features", -1)
        return axis

    def _settings(self) -> dict[str, Any]:
        given = {} if self.axis is None else {"axis": self.axis}
        return {"num_parameters": self.weight.size, **given}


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
