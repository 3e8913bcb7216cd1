"""The affine layer, stacks of layers, radial units and dropout."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Any, Self, overload

import numpy as np

from ..autodiff import Tensor, exp, relu, square
from ..autodiff.internal import TensorLike
from ..autodiff.ops.products import linear
from .activation_modules import ActivationLike, as_activation
from .arguments import as_input, count, flag, number
from .dense import dropout
from .init import Initialiser, suited_to, xavier
from .layer import Container, Layer, drawn, is_rebuilding, zeros
from .module import Module, Parameter


class Linear(Layer):
    """x Wᵀ + b, with `weight` W of shape (n_out, n_in) drawn by `init`, and b at first 0."""

    def __init__(
        self, n_in: int, n_out: int, bias: bool = True, *, init: Initialiser = xavier
    ) -> None:
        shape = count("n_out", n_out), count("n_in", n_in)
        if not callable(init):
            raise TypeError(f"init is a function of the shape, such as nn.init.he, not {init!r}.")
        self.weight = Parameter(zeros(*shape))
        if not is_rebuilding():
            self.weight.data = init(shape)
        self.bias = Parameter(zeros(shape[0])) if flag("bias", bias) else None

    def forward(self, x: TensorLike) -> Tensor:
        """From the shape (..., n_in) to (..., n_out)."""
        weight, bias = self.weight, self.bias
        x = as_input(self, x, weight)
        return linear(x, weight) if bias is None else linear(x, weight, bias)

    def _settings(self) -> dict[str, Any]:
        n_out, n_in = self.weight.shape
        return {"n_in": n_in, "n_out": n_out, "bias": self.bias is not None}


class Sequential(Container):
    """Layers applied in turn. They are its attributes "0", "1" and so on.

    A layer is a module, a function, or the name of an activation.
    The layers can be indexed, sliced and assigned, as in a list.
    """

    def __init__(self, *layers: ActivationLike) -> None:
        if any(isinstance(layer, list | tuple | dict) for layer in layers):
            raise TypeError(
                "Sequential takes its layers one by one. Write Sequential(*layers), or subclass "
                "nn.Module to give them names."
            )
        vars(self).update({str(i): as_activation(layer) for i, layer in enumerate(layers)})

    def _layers(self) -> list[Module]:
        return [layer for key, layer in vars(self).items() if key.isdigit()]

    def _check_columns(self, x: Any) -> None:
        super()._check_columns(x)
        for first in self._layers()[:1]:
            first._check_columns(x)

    def __iter__(self) -> Iterator[Module]:
        return iter(self._layers())

    def __len__(self) -> int:
        return len(self._layers())

    @overload
    def __getitem__(self, index: int) -> Module: ...
    @overload
    def __getitem__(self, index: slice) -> Sequential: ...
    def __getitem__(self, index: int | slice) -> Module:
        """One layer, or for a slice a Sequential that shares those layers."""
        layers = self._layers()
        return Sequential(*layers[index]) if isinstance(index, slice) else layers[index]

    def __setitem__(self, index: int, layer: ActivationLike) -> None:
        setattr(self, str(range(len(self))[index]), as_activation(layer))

    def append(self, layer: ActivationLike) -> Self:
        """Add a layer at the end."""
        setattr(self, str(len(self)), as_activation(layer))
        return self

    def forward(self, x: TensorLike) -> Any:
        """The last layer's output."""
        for layer in self._layers():
            x = layer(x)
        return x


class MLP(Sequential):
    """Linear layers of the given sizes, `activation` between them and `output` after the last.

    An activation is a name, a function or a module. A module is shared by all layers, where a name
    or a class makes one for each. The weights are He's for ReLU and its kin, LeCun's for SELU, and
    Xavier's for all else, unless `init` is given.
    """

    def __init__(
        self,
        sizes: Iterable[int],
        activation: ActivationLike = "relu",
        output: ActivationLike | None = None,
        *,
        init: Initialiser | None = None,
    ) -> None:
        widths = [count("A size", n) for n in sizes] if isinstance(sizes, Iterable) else []
        if len(widths) < 2:
            raise ValueError(
                "MLP takes a list of sizes that starts with the input's and ends with the "
                f"output's, such as [64, 32, 10], not {sizes!r}."
            )
        suited = suited_to(getattr(as_activation(activation), "name", ""))
        layers: list[ActivationLike] = []
        for n_in, n_out in itertools.pairwise(widths):
            layers += [Linear(n_in, n_out, init=init or suited), activation]
        super().__init__(*layers[:-1], *([] if output is None else [output]))


class RBF(Layer):
    """exp(−z² / width²), where the transfer z = ‖x − c‖ is the distance to a learned centre c.

    The `centres` start with mean 0 and variance 1, and each `log_width` at ln √n_in, which suits
    standardised inputs.
    """

    def __init__(self, n_in: int, n_out: int) -> None:
        shape = count("n_out", n_out), count("n_in", n_in)
        self.centres = drawn(*shape, bound=math.sqrt(3))
        self.log_width = Parameter(np.full(n_out, math.log(n_in) / 2, np.float32))

    def forward(self, x: TensorLike) -> Tensor:
        """From the shape (..., n_in) to (..., n_out)."""
        # ‖x‖² − 2x·c + ‖c‖² needs no array of all differences. It cancels, hence float64.
        x, c = as_input(self, x, self.centres).astype(np.float64), self.centres.astype(np.float64)
        squared = square(x).sum(axis=-1, keepdims=True) + linear(x, -2 * c, square(c).sum(axis=-1))
        floored = squared + relu(-squared).detach()  # rounding must not make it negative
        return exp(-floored.astype(self.centres.dtype) * exp(-2 * self.log_width))

    def _settings(self) -> dict[str, Any]:
        n_out, n_in = self.centres.shape
        return {"n_in": n_in, "n_out": n_out}


class Dropout(Layer):
    """In training, each element becomes 0 with probability p, and the rest grow by 1 / (1 − p)."""

    inplace = False

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        self.p, self.inplace = number("The probability p", p, 0, 1), flag("inplace", inplace)

    def forward(self, x: TensorLike) -> Tensor:
        """x with a fresh mask in training, and x itself in evaluation."""
        return dropout(x, self.p, self.training, self.inplace)

    def _settings(self) -> dict[str, Any]:
        return {"p": self.p}
