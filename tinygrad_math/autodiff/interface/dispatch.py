"""NumPy's own spelling: `np.sin(t)` and `np.sum(t)` record the same ops as ours."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import ops, tensor
from ..mode import MODE
from .arrays import Array
from .tree import leaves_of, mapped

_SHAPE_ONLY = {np.shape, np.ndim, np.size, np.result_type, np.zeros_like, np.ones_like}
_WRITING = {np.copyto, np.put, np.place, np.putmask, np.fill_diagonal, np.put_along_axis}


def _is_tensor(x: Any) -> bool:
    return isinstance(x, tensor.Tensor)


def _plain(x: Any, how: str) -> Array:
    if x._needs_grad and MODE.get().grad:
        raise TypeError(
            f"{how} would drop the gradient of a tensor that requires one. To keep it, use tm's "
            "functions (tm.stack for a list of tensors, tm.matmul for `frame @ t`) or define a "
            "tm.Op. For the bare values, use t.detach() or t.numpy(), or work under tm.no_grad()."
        )
    return np.asarray(x._read(how))


def _on_arrays(function: Callable[..., Any], how: str, args: Any, kwargs: Any) -> Any:
    """Let NumPy run a function that has no op, on values that it cannot write into."""
    args, kwargs = mapped(lambda x: _plain(x, how).copy() if _is_tensor(x) else x, (args, kwargs))
    return function(*args, **kwargs)


def _refuse_as_output(outputs: Any, how: str) -> None:
    if any(map(_is_tensor, leaves_of(outputs))):
        raise TypeError(f"{how} cannot write into a tensor. Use the result, or assign to t.data.")


def array(x: Any, dtype: Any = None, copy: bool | None = None) -> Array:
    """Tensor.__array__: a snapshot, unless NumPy is told not to copy."""
    return np.array(_plain(x, "Converting to a NumPy array"), dtype, copy=copy is not False)


def array_ufunc(_: Any, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
    """Tensor.__array_ufunc__."""
    if method == "__call__" and not kwargs and (ours := ops.registry.SPELLINGS.get(ufunc)):
        return ours(*inputs)
    how = f"np.{ufunc.__name__}" + ("" if method == "__call__" else f".{method}")
    how += f" with {', '.join(kwargs)}=" if kwargs else ""
    _refuse_as_output(inputs[0] if method == "at" else kwargs.get("out"), how)
    return _on_arrays(getattr(ufunc, method), how, inputs, kwargs)


def array_function(_: Any, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
    """Tensor.__array_function__."""
    how = f"np.{function.__name__}"
    if function in _SHAPE_ONLY:
        args, kwargs = mapped(lambda x: x._data if _is_tensor(x) else x, (args, kwargs))
        return function(*args, **kwargs)
    if ours := ops.registry.SPELLINGS.get(function):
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
