"""The package's own ops by name, and the functions of NumPy that stand for ours."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from ..op import Op
from ..tensor import Tensor

_Function = TypeVar("_Function", bound=Callable[..., Any])

BUILT_IN: dict[str, Op] = {}
SPELLINGS: dict[Any, Callable[..., Any]] = {}
SCIPY_SPELLINGS: dict[str, Callable[..., Any]] = {}  # by name, so that SciPy need not be loaded


def primitive(
    name: str,
    forward: Any,
    gradients: Any,
    *,
    linear: bool = False,
    product: bool = False,
    steep: bool = False,
    usage: Callable[..., Any] | None = None,
    **fields: Any,
) -> Op:
    """One of the package's own ops. Its forward must return fresh memory, and is not checked.

    NumPy's ufunc of the same name, or the one given as `ufunc=`, becomes a spelling of it.
    """
    ufunc = fields.pop("ufunc", getattr(np, name, None))
    op = BUILT_IN[name] = Op(name, forward, gradients, **fields)
    op.built_in = True
    op.is_linear, op.is_product, op.is_steep, op.usage_rule = linear, product, steep, usage
    if isinstance(ufunc, np.ufunc):
        op.numpy_ufunc, SPELLINGS[ufunc] = ufunc, op
    return op


def composite(name: str, forward: Any, gradients: Any, **fields: Any) -> Op:
    """A primitive whose forward takes tensors as well as arrays, and so is its own expansion."""
    return primitive(name, forward, gradients, expansion=forward, **fields)


def spelled(*functions: Any) -> Callable[[_Function], _Function]:
    """A decorator: given tensors, these functions of NumPy call the decorated one."""

    def register(ours: _Function) -> _Function:
        SPELLINGS.update(dict.fromkeys(functions, ours))
        return ours

    return register


def ours_for(ufunc: np.ufunc) -> Callable[..., Any] | None:
    """The function that a ufunc of NumPy or of scipy.special stands for."""
    if ours := SPELLINGS.get(ufunc):
        return ours
    is_scipy_s = getattr(sys.modules.get("scipy.special"), ufunc.__name__, None) is ufunc
    return SCIPY_SPELLINGS.get(ufunc.__name__) if is_scipy_s else None


def compute(op: Op, /, *inputs: Any, **args: Any) -> Any:
    """For rules and forwards that take both: the op on tensors, or its forward on arrays."""
    for x in inputs:
        if isinstance(x, Tensor):
            return op(*inputs, **args)
    return op.forward(*inputs, **args)
