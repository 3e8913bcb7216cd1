"""NumPy's own spelling: `np.sin(t)` and `np.sum(t)` record the same ops as ours."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from . import elementwise as e
from . import products, reductions, shapes
from .arrays import Array
from .mode import MODE
from .tensor import Tensor
from .tree import flatten, unflatten


def _by_name(module: object, names: str) -> dict[Any, Callable[..., Any]]:
    return {getattr(np, name): getattr(module, name) for name in names.split()}


_RECORDED: dict[Any, Callable[..., Any]] = {
    **_by_name(e, "add subtract multiply divide power negative square sqrt absolute sign"),
    **_by_name(e, "exp expm1 log log1p sin cos tan arctan sinh cosh tanh"),
    **_by_name(e, "less less_equal greater greater_equal equal not_equal isnan isfinite"),
    **_by_name(e, "bitwise_and bitwise_or invert maximum minimum where clip"),
    **_by_name(reductions, "sum mean prod max min argmax argmin var std cumsum any all"),
    **_by_name(shapes, "reshape ravel transpose swapaxes squeeze expand_dims broadcast_to"),
    **_by_name(shapes, "concatenate stack"),
    **_by_name(products, "matmul dot outer einsum"),
    np.positive: e.copy,
    np.amax: reductions.max,
    np.amin: reductions.min,
    np.linalg.norm: reductions.norm,
    np.logical_and: lambda a, b: e.astype(a, bool) & e.astype(b, bool),
    np.logical_or: lambda a, b: e.astype(a, bool) | e.astype(b, bool),
    np.logical_not: lambda a: ~e.astype(a, bool),
}

_SHAPE_ONLY = {np.shape, np.ndim, np.size, np.result_type, np.zeros_like, np.ones_like}
_WRITING = {np.copyto, np.put, np.place, np.putmask, np.fill_diagonal, np.put_along_axis}


def _plain(tensor: Tensor, how: str) -> Array:
    if tensor._needs_grad and MODE.get().grad:
        raise TypeError(
            f"{how} would drop the gradient of a tensor that requires one. To keep it, use tm's "
            "functions (tm.stack for a list of tensors, tm.matmul for `frame @ t`) or define a "
            "tm.Op. For the bare values, use t.detach() or t.numpy(), or work under tm.no_grad()."
        )
    return np.asarray(tensor._read(how))


def _on_arrays(function: Callable[..., Any], how: str, args: Any, kwargs: Any) -> Any:
    """Let NumPy run a function that has no op, on values that it cannot write into."""
    leaves, structure = flatten((args, kwargs))
    for i, leaf in enumerate(leaves):
        if isinstance(leaf, Tensor):
            leaves[i] = _plain(leaf, how).copy()
    args, kwargs = unflatten(structure, leaves)
    return function(*args, **kwargs)


def _refuse_as_output(outputs: Any, how: str) -> None:
    if any(isinstance(x, Tensor) for x in flatten(outputs)[0]):
        raise TypeError(f"{how} cannot write into a tensor. Use the result, or assign to t.data.")


def array(tensor: Tensor, dtype: Any = None, copy: bool | None = None) -> Array:
    """Tensor.__array__: a snapshot, unless NumPy is told not to copy."""
    return np.array(_plain(tensor, "Converting to a NumPy array"), dtype, copy=copy is not False)


def array_ufunc(_: Tensor, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
    """Tensor.__array_ufunc__."""
    if method == "__call__" and not kwargs and ufunc in _RECORDED:
        return _RECORDED[ufunc](*inputs)
    how = f"np.{ufunc.__name__}" + ("" if method == "__call__" else f".{method}")
    how += f" with {', '.join(kwargs)}=" if kwargs else ""
    _refuse_as_output(inputs[0] if method == "at" else kwargs.get("out"), how)
    return _on_arrays(getattr(ufunc, method), how, inputs, kwargs)


def array_function(_: Tensor, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
    """Tensor.__array_function__."""
    how = f"np.{function.__name__}"
    if function in _SHAPE_ONLY:
        leaves, structure = flatten((args, kwargs))
        args, kwargs = unflatten(
            structure, (x._data if isinstance(x, Tensor) else x for x in leaves)
        )
        return function(*args, **kwargs)
    if ours := _RECORDED.get(function):
        if _accepts(ours, len(args), tuple(kwargs)):
            with contextlib.suppress(NotImplementedError):
                return ours(*args, **kwargs)
        how += " with these arguments"
    _refuse_as_output(args[:1] if function in _WRITING else kwargs.get("out"), how)
    return _on_arrays(function, how, args, kwargs)


@functools.cache
def _accepts(function: Callable[..., Any], positional: int, keywords: tuple[str, ...]) -> bool:
    try:
        inspect.signature(function).bind(*range(positional), **dict.fromkeys(keywords))
    except TypeError:
        return False
    return True
