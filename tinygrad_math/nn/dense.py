"""The affine map and dropout, as functions."""

from __future__ import annotations

from ..autodiff.internal import Tensor, TensorLike, as_float, uniform
from ..autodiff.ops import products
from ..autodiff.ops.elementwise import piecewise
from .arguments import flag, number


def linear(input: TensorLike, weight: TensorLike, bias: TensorLike | None = None) -> Tensor:
    """x Wᵀ + b in the dtype of W, which has the shape (out, in), or (in,) for a single output."""
    w = as_float(weight)
    x = as_float(input).astype(w.dtype, copy=False)
    if w.ndim not in (1, 2) or x.shape[-1:] != w.shape[-1:]:
        raise ValueError(
            f"linear takes an input of shape (..., in) and a weight of shape (out, in), not "
            f"{x.shape} and {w.shape}. Give a weight that is stored as (in, out) as weight.T."
        )
    if bias is None:
        return products.linear(x, w) if w.ndim == 2 else x @ w
    b = as_float(bias).astype(w.dtype, copy=False)
    if b.shape not in (w.shape[:-1], (), (1,) * (w.ndim - 1)):
        raise ValueError(
            f"linear takes a bias of shape {w.shape[:-1]} with a weight of shape {w.shape}, not "
            f"{b.shape}. Add any other to the result."
        )
    return products.linear(x, w, b) if b.ndim and b.size == len(w) else linear(x, w) + b


def dropout(
    input: TensorLike, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """In training, each element becomes 0 with probability p, and the rest grow by 1 / (1 − p)."""
    x, p = as_float(input), number("The probability p", p, 0, 1)
    if not (flag("training", training) and p):
        return x
    if inplace:
        raise ValueError(
            "Dropout never changes its input, so with inplace=True later uses of that input would "
            "differ from PyTorch's. Leave inplace out, and use the result: x = dropout(x)."
        )
    return piecewise(uniform(x.shape) < p, 0, x * (1 / (1 - p) if p < 1 else 1))
