"""The affine layer, and stacks of layers."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..autodiff.products import linear
from ..autodiff.tensor import Tensor, TensorLike, as_tensor
from . import init
from .activation_modules import ActivationLike, as_activation
from .module import Module, Parameter


class Linear(Module):
    """x Wᵀ + b, with `weight` W of shape (n_out, n_in)."""

    def __init__(self, n_in: int, n_out: int, bias: bool = True) -> None:
        self.weight = Parameter(init.xavier((n_out, n_in)))
        self.bias = Parameter(np.zeros(n_out, np.float32)) if bias else None

    def forward(self, x: TensorLike) -> Tensor:
        weight = self.weight
        x = as_tensor(x).astype(weight.dtype)
        if x.shape[-1:] != weight.shape[1:]:
            raise ValueError(
                f"Linear takes {weight.shape[1]} features along the last axis, but the input has "
                f"shape {x.shape}. Give it a row per sample and a column per feature."
            )
        return linear(x, weight) if self.bias is None else linear(x, weight, self.bias)

    def _settings(self) -> dict[str, Any]:
        n_out, n_in = self.weight.shape
        return {"n_in": n_in, "n_out": n_out, "bias": self.bias is not None}


class Sequential(Module):
    """Layers applied in turn. They are its attributes "0", "1" and so on."""

    def __init__(self, *layers: ActivationLike) -> None:
        vars(self).update({str(i): as_activation(layer) for i, layer in enumerate(layers)})

    def __iter__(self) -> Iterator[Module]:
        return iter([layer for key, layer in vars(self).items() if key.isdigit()])

    def __len__(self) -> int:
        return len(list(iter(self)))

    def __getitem__(self, index: int) -> Module:
        return list(self)[index]

    def forward(self, x: TensorLike) -> Any:
        for layer in self:
            x = layer(x)
        return x


class MLP(Sequential):
    """Linear layers of the given sizes, `activation` between them and `output` after the last."""

    def __init__(
        self,
        sizes: Sequence[int],
        activation: ActivationLike = "relu",
        output: ActivationLike | None = None,
    ) -> None:
        layers: list[ActivationLike] = []
        for n_in, n_out in itertools.pairwise(sizes):
            layers += [Linear(n_in, n_out), activation]
        super().__init__(*layers[:-1], *([] if output is None else [output]))
