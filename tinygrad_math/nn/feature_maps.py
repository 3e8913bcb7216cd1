"""Layers that take feature maps whole: merging their axes, splitting them, and dropping maps."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ..autodiff.internal import Tensor, TensorLike, as_float, as_tensor, uniform
from ..autodiff.ops.elementwise import piecewise
from .arguments import count, flag, number
from .layer import Layer
from .spatial import refuse

_MOST_AXES = 64  # of a NumPy array


def _axis(layer: Layer, name: str, x: Tensor) -> int:
    """The axis that the layer's setting of that name stands for, counted from the first."""
    axis: int = getattr(layer, name)
    if not -x.ndim <= axis < x.ndim:
        raise ValueError(
            f"{type(layer).__name__} with {name}={axis} takes {max(axis + 1, -axis)} or more axes, "
            f"but the input has shape {x.shape}. Give it a batch, or change {name}."
        )
    return axis % x.ndim


class Flatten(Layer):
    """The axes from `start_dim` to `end_dim` as one. By default, a row for each sample."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        self._keep(start_dim=count("start_dim", start_dim, -_MOST_AXES))
        self._keep(end_dim=count("end_dim", end_dim, -_MOST_AXES))

    def forward(self, input: TensorLike) -> Tensor:
        """The same elements in fewer axes."""
        x = as_tensor(input)
        start, stop = _axis(self, "start_dim", x), _axis(self, "end_dim", x) + 1
        if start >= stop:
            raise ValueError(
                f"{self!r} needs start_dim to come no later than end_dim, but in the shape "
                f"{x.shape} they are the axes {start} and {stop - 1}."
            )
        return x.reshape((*x.shape[:start], math.prod(x.shape[start:stop]), *x.shape[stop:]))


class Unflatten(Layer):
    """The axis `dim` split into several, one of whose lengths may be −1."""

    unflattened_size: tuple[int, ...]

    def __init__(self, dim: int, unflattened_size: Sequence[int]) -> None:
        given = unflattened_size if np.iterable(unflattened_size) else ()
        sizes = tuple(count("A length in unflattened_size", n, -1) for n in given)
        if not sizes or sizes.count(-1) > 1:
            raise ValueError(
                "Unflatten: unflattened_size takes lengths such as (8, 7, 7), with one −1 at most, "
                f"not {unflattened_size!r}."
            )
        self._keep(dim=count("dim", dim, -_MOST_AXES), unflattened_size=sizes)

    def forward(self, input: TensorLike) -> Tensor:
        """The same elements in more axes."""
        x = as_tensor(input)
        axis, known = _axis(self, "dim", x), abs(math.prod(self.unflattened_size))
        sizes = [x.shape[axis] // max(known, 1) if n < 0 else n for n in self.unflattened_size]
        if math.prod(sizes) != x.shape[axis]:
            raise ValueError(
                f"Unflatten cannot split axis {axis} of the shape {x.shape} into "
                f"{self.unflattened_size}. The product of those lengths must be {x.shape[axis]}."
            )
        return x.reshape((*x.shape[:axis], *sizes, *x.shape[axis + 1 :]))


def _probability(who: str, p: float, inplace: bool) -> float:
    refuse(who, "inplace", inplace, "Leave it out, and use the result.")
    return number(f"{who}: the probability p", p, 0, 1)


def _dropped(who: str, input: TensorLike, p: float, training: bool) -> Tensor:
    x = as_float(input)
    if x.ndim not in (3, 4):
        raise ValueError(
            f"{who} takes the shape (N, C, H, W) or (N, C, L), but the input has shape {x.shape}. "
            "To drop single features, use Dropout."
        )
    if not (training and p):
        return x
    dropped = uniform((*x.shape[:2], *[1] * (x.ndim - 2))) < p
    return piecewise(dropped, 0, x * (1 / (1 - p) if p < 1 else 1))


def dropout2d(
    input: TensorLike, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """Each channel of each sample becomes 0 with probability p. The rest grow by 1 / (1 − p)."""
    p = _probability("dropout2d", p, inplace)
    return _dropped("dropout2d", input, p, flag("training", training))


class Dropout2d(Layer):
    """In training, `Dropout` of whole channels: the first two axes choose what becomes 0.

    Three axes are read as (N, C, L).
    """

    p: float

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        self._keep(p=_probability("Dropout2d", p, inplace))

    def forward(self, input: TensorLike) -> Tensor:
        """The input with a fresh mask in training, and itself in evaluation."""
        return _dropped(type(self).__name__, input, self.p, self.training)
