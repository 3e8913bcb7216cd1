"""NumPy's own spelling: `np.sin(t)` and `np.sum(t)` record the same ops as ours."""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import ops, tensor
from ..mode import MODE, PACKAGE, SCOPE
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


def _keeps_to_numpy(function: Any, arguments: Any) -> bool:
    """Whether to give an array, as version 0.1 did for every function that it had no op for.

    Programs, and libraries such as SciPy, rely on that wherever no graph is at stake.
    """
    if function in ops.FIRST_SPELLINGS or sys._getframe(2).f_code.co_filename.startswith(PACKAGE):
        return False
    mode = MODE.get()
    if mode.observers or mode.transform or SCOPE.get():
        return False
    return not (mode.grad and any(_is_tensor(x) and x._needs_grad for x in leaves_of(arguments)))


def array_ufunc(_: Any, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
    """A ufunc's call on tensors."""
    ours = method == "__call__" and not kwargs and ops.registry.ours_for(ufunc)
    if ours and not _keeps_to_numpy(ufunc, inputs):
        return ours(*inputs)
    how = f"np.{ufunc.__name__}" + ("" if method == "__call__" else f".{method}")
    how += f" with {', '.join(kwargs)}=" if kwargs else ""
    _refuse_as_output(inputs[0] if method == "at" else kwargs.get("out"), how)
    return _on_arrays(getattr(ufunc, method), how, inputs, kwargs)


class UfuncHook:
    """Tensor.__array_ufunc__. NumPy reads it from the class, and a masked array from the tensor.

    `masked_array * t` reads t's bare values unless it finds None here, and then leaves it to t.
    """

    def __get__(self, x: Any, owner: type | None = None) -> Any:
        if x is None:
            return array_ufunc
        return None if x._needs_grad and MODE.get().grad else functools.partial(array_ufunc, x)


def array_function(_: Any, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
    """Tensor.__array_function__."""
    how = f"np.{function.__name__}"
    if function in _SHAPE_ONLY:
        args, kwargs = mapped(lambda x: x._value if _is_tensor(x) else x, (args, kwargs))
        return function(*args, **kwargs)
    ours = ops.registry.SPELLINGS.get(function)
    if ours and not _keeps_to_numpy(function, (args, kwargs)):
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
