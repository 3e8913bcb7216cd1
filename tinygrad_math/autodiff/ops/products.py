"""Matrix products, and the contractions made of them."""

from __future__ import annotations

import math
import string
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..interface.arrays import Shape, add_up
from ..interface.operands import as_operands
from ..sparse import Mask, any_to
from ..tensor import Tensor, TensorLike
from .elementwise import broadcast_shape, multiply
from .registry import composite, primitive, spelled
from .shapes import broadcast_to, shaped, sum_to

__all__ = ["dot", "einsum", "matmul", "outer"]


def as_matrices(out: Any, a: Any, b: Any) -> tuple[Any, Any, Any]:
    """out = a @ b, with a vector on the left as a row and one on the right as a column."""
    if b.ndim == 1:
        out, b = out.reshape((*out.shape, 1)), b.reshape((*b.shape, 1))
    if a.ndim == 1:
        out, a = out.reshape((*out.shape[:-1], 1, out.shape[-1])), a.reshape((1, *a.shape))
    return out, a, b


def _product(a: Any, b: Any) -> Any:
    """a @ b. `dot` is quicker for matrices, but takes a 1 × 1 for a scalar and may lose a NaN."""
    if type(a) is type(b) is np.ndarray and a.ndim == b.ndim == 2 and 1 not in (a.size, b.size):
        return a.dot(b)
    return a @ b


def _left_rule(g: Any, out: Any, a: Any, b: Any) -> Any:
    if a.ndim == b.ndim == 2:
        return _product(g, b.T)
    g, left, right = as_matrices(g, a, b)
    return shaped(sum_to(_product(g, right.swapaxes(-1, -2)), left.shape), a.shape)


def _right_rule(g: Any, out: Any, a: Any, b: Any) -> Any:
    if a.ndim == b.ndim == 2:
        return _product(a.T, g)
    g, left, right = as_matrices(g, a, b)
    if right.ndim == 2:  # one product in place of a sum of many
        g, left = _rows(g), _rows(left)
    return shaped(sum_to(_product(left.swapaxes(-1, -2), g), right.shape), b.shape)


def _rows(x: Any) -> Any:
    return x if x.ndim == 2 else x.reshape((math.prod(x.shape[:-1]), x.shape[-1]))


def _affine(x: Any, weight: Any, *bias: Any) -> Any:
    out = _product(x, weight.T)
    if bias and bias[0].dtype is not out.dtype:
        return out + bias[0]
    if bias:
        out += bias[0]
    return out


def _bias_rule(g: Any, out: Any, x: Any, weight: Any, bias: Any) -> Any:
    return _rows(g).sum(0) if isinstance(g, Tensor) else add_up(_rows(g), (0,))


def _matmul_usage(used: Mask, a: Tensor, b: Tensor) -> list[Mask]:
    """The rows of a and the columns of b."""
    if b.ndim == 1:
        used = used.reshape((*used.shape, 1))
    if a.ndim == 1:
        used = used.reshape((*used.shape[:-1], 1, used.shape[-1]))
    rows = (*a.shape[:-1], 1)
    columns = (*b.shape[:-2], 1, b.shape[-1]) if b.ndim > 1 else ()
    return [any_to(used, rows), any_to(used, columns)]


def _linear_usage(used: Mask, x: Tensor, weight: Tensor, *bias: Tensor) -> list[Mask]:
    units = any_to(used, weight.shape[:1])
    return [any_to(used, (*x.shape[:-1], 1)), units.reshape((units.size, 1)), units]


def _matmul_shape(a: Shape, b: Shape) -> Shape:
    if not (a and b and a[-1] == b[-2:][0]):
        raise ValueError(
            "do not fit. (..., n, k) @ (..., k, m) needs the same k on both sides; transpose or "
            "reshape an operand, or use * for a scalar."
        )
    return (*broadcast_shape(a[:-2], b[:-2]), *a[-2:-1], *b[1:][-1:])


matmul = primitive(
    "matmul",
    np.matmul,
    [_left_rule, _right_rule],
    shape=_matmul_shape,
    onnx="MatMul",
    product=True,
    usage=_matmul_usage,
)

linear = composite(
    "linear",
    _affine,
    [
        lambda g, out, x, weight, *bias: _product(g, weight),
        lambda g, out, x, weight, *bias: _product(_rows(g).T, _rows(x)),
        _bias_rule,
    ],
    product=True,
    usage=_linear_usage,
)
"""x Wᵀ + b as one node, for a matrix W and an optional vector b."""


def _factors(*operands: TensorLike) -> tuple[Tensor, ...]:
    """To NumPy's products a Python int is an int64, which widens a smaller integer."""
    return as_operands(tuple(np.array(x)[()] if type(x) is int else x for x in operands))


@spelled(np.dot)
def dot(a: TensorLike, b: TensorLike) -> Tensor:
    """The sum over the last axis of `a` and the last but one of `b`, as `np.dot`."""
    a, b = _factors(a, b)
    if not a.ndim or not b.ndim:
        return multiply(a, b)
    if b.ndim <= 2:
        return matmul(a, b)
    return matmul(a.reshape((*a.shape[:-1], *[1] * (b.ndim - 1), a.shape[-1])), b).squeeze(-2)


@spelled(np.outer)
def outer(a: TensorLike, b: TensorLike) -> Tensor:
    """The matrix aᵢ bⱼ of the flattened operands."""
    left, right = _factors(a, b)
    return left.reshape((left.size, 1)) * right.reshape((1, right.size))


@spelled(np.einsum)
def einsum(subscripts: str, *operands: TensorLike, optimize: object = False) -> Tensor:
    """Einstein summation, as `np.einsum`, by matrix products from left to right.

    `optimize` is accepted for NumPy's sake, and changes nothing.
    """
    tensors = _factors(*operands)
    labels, result = _parse(subscripts, tensors)
    sizes: dict[str, int] = {}
    for names, x in zip(labels, tensors, strict=True):
        for name, n in zip(names, x.shape, strict=True):
            if len({sizes.get(name, n), n} - {1}) > 1:  # a length of 1 broadcasts
                raise ValueError(
                    f"einsum: {subscripts!r} gives one axis the lengths {sizes[name]} and {n}, "
                    f"for the shapes {[x.shape for x in tensors]}."
                )
            sizes[name] = sizes.get(name, n) if n == 1 else n
    dtype = np.result_type(*(x.dtype for x in tensors))
    terms = [
        _distinct(x.astype(dtype, copy=False), names, sizes)
        for x, names in zip(tensors, labels, strict=True)
    ]
    x, names = terms[0]
    for i, (y, y_names) in enumerate(terms[1:], 2):
        x, names = _contract(x, names, y, y_names, result + "".join(labels[i:]), sizes)
    x, names = _keep(x, names, result)
    return x.transpose([names.index(name) for name in result])


def _parse(subscripts: str, tensors: Sequence[Tensor]) -> tuple[list[str], str]:
    """Each operand's labels and the result's, with `...` spelled out in labels of its own."""
    if not isinstance(subscripts, str):
        raise NotImplementedError("einsum takes its subscripts as one string, such as 'ij,jk->ik'.")
    left, arrow, result = subscripts.replace(" ", "").partition("->")
    terms = left.split(",")
    named = [term.replace("...", "", 1) for term in terms]
    unnamed = [x.ndim - len(names) for names, x in zip(named, tensors, strict=False)]
    if (
        len(terms) != len(tensors)
        or not set("".join(named)) <= set(string.ascii_letters)
        or any(n < 0 or (n and "..." not in term) for n, term in zip(unnamed, terms, strict=True))
    ):
        raise ValueError(
            f"einsum: {subscripts!r} must give a letter to each axis of the shapes "
            f"{[x.shape for x in tensors]}."
        )
    spare = "".join(chr(0x100 + i) for i in range(max(unnamed)))
    labels = [
        t.replace("...", spare[len(spare) - n :]) for t, n in zip(terms, unnamed, strict=True)
    ]
    if not arrow:
        result = "..." + "".join(sorted(c for c in set("".join(named)) if left.count(c) == 1))
    result = result.replace("...", spare, 1)
    if len(set(result)) != len(result) or not set(spare) <= set(result) <= set("".join(labels)):
        raise ValueError(
            f"einsum: the output of {subscripts!r} must use the inputs' letters, each at most "
            "once, and keep their '...'."
        )
    return labels, result


def _distinct(x: Tensor, names: str, sizes: dict[str, int]) -> tuple[Tensor, str]:
    """x at full size, with only the diagonal of the axes that share a label."""
    shape = tuple(sizes[name] for name in names)
    x = x if x.shape == shape else broadcast_to(x, shape)
    unique = "".join(dict.fromkeys(names))
    if unique != names:
        grids = np.indices([sizes[name] for name in unique], sparse=True)
        x = x[tuple(grids[unique.index(name)] for name in names)]
    return x, unique


def _keep(x: Tensor, names: str, wanted: str) -> tuple[Tensor, str]:
    """x summed over the labels that are not wanted."""
    dropped = [i for i, name in enumerate(names) if name not in wanted]
    kept = "".join(name for name in names if name in wanted)
    return (x.sum(dropped, x.dtype) if dropped else x), kept


def _contract(
    a: Tensor, a_names: str, b: Tensor, b_names: str, wanted: str, sizes: dict[str, int]
) -> tuple[Tensor, str]:
    a, a_names = _keep(a, a_names, wanted + b_names)
    b, b_names = _keep(b, b_names, wanted + a_names)
    batch = [c for c in a_names if c in b_names and c in wanted]
    inner = [c for c in a_names if c in b_names and c not in wanted]
    rows = [c for c in a_names if c not in b_names]
    columns = [c for c in b_names if c not in a_names]

    def grouped(x: Tensor, names: str, *groups: list[str]) -> Tensor:
        x = x.transpose([names.index(c) for group in groups for c in group])
        return x.reshape([math.prod(sizes[c] for c in group) for group in groups])

    product = grouped(a, a_names, batch, rows, inner) @ grouped(b, b_names, batch, inner, columns)
    names = "".join(batch + rows + columns)
    return product.reshape([sizes[c] for c in names]), names
