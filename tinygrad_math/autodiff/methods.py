"""Attaches operators and methods to Tensor. They are made of ops, and ops are made of Tensor."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from . import copying, dispatch, indexing, products, reductions, shapes, walk
from . import elementwise as e
from .mode import MODE
from .op import Op, as_operator
from .tensor import Method, Tensor, TensorLike


def _binary(function: Method, *, reflected: bool = False) -> Method:
    if isinstance(function, Op) and function.gradients:
        return as_operator(function, reflected=reflected)
    if reflected:
        return lambda self, other: function(other, self)
    return lambda self, other: function(self, other)


def _unary(op: Op) -> Method:
    call = op.__call__  # Python calls a bound method much faster than it calls an object
    return lambda self: call(self)


def _comparison(function: Method) -> Callable[..., Any]:
    """`t == None` and `t != "auto"` are answered by Python, as for any two unrelated objects."""
    return lambda self, other: (
        NotImplemented if other is None or isinstance(other, str) else function(self, other)
    )


def _augmented(symbol: str, function: Method) -> Method:
    def method(self: Tensor, other: TensorLike) -> Tensor:
        if self.op is not None or not self._needs_grad:
            return function(self, other)
        if MODE.get().grad:
            raise RuntimeError(
                f"{symbol}= would overwrite a leaf that requires a gradient. To update it, do so "
                f"under `with tm.no_grad():`. For a new node, write t = t {symbol} value."
            )
        self.data = function(self, other)
        return self

    return method


def _copy(self: Tensor) -> Tensor:
    """A new node with the same value, through which gradients flow."""
    return e.copy(self)


def _detach(self: Tensor) -> Tensor:
    """A snapshot of the value, with no graph."""
    return e.detach(self)


def _reshape(self: Tensor, *lengths: Any, shape: Any = None) -> Tensor:
    """The same elements in another shape, given as a tuple or as separate lengths."""
    if shape is None:
        shape = lengths[0] if len(lengths) == 1 else lengths
    return shapes.reshape(self, shape)


def _transpose(self: Tensor, *axes: Any) -> Tensor:
    """The axes in the order given, as a tuple or separately, or else reversed."""
    if len(axes) == 1 and not isinstance(axes[0], int):
        return shapes.transpose(self, axes[0])
    return shapes.transpose(self, axes or None)


_ARITHMETIC: dict[str, tuple[str, Method]] = {
    "add": ("+", e.add),
    "sub": ("-", e.subtract),
    "mul": ("*", e.multiply),
    "truediv": ("/", e.divide),
    "pow": ("**", e.power),
    "matmul": ("@", products.matmul),
    "and": ("&", e.bitwise_and),
    "or": ("|", e.bitwise_or),
}

OPERATORS: dict[str, Callable[..., Any]] = {
    **{f"__{name}__": _binary(f) for name, (_, f) in _ARITHMETIC.items()},
    **{f"__r{name}__": _binary(f, reflected=True) for name, (_, f) in _ARITHMETIC.items()},
    **{f"__i{name}__": _augmented(symbol, f) for name, (symbol, f) in _ARITHMETIC.items()},
    "__lt__": _binary(e.less),
    "__le__": _binary(e.less_equal),
    "__gt__": _binary(e.greater),
    "__ge__": _binary(e.greater_equal),
    "__eq__": _comparison(e.equal),
    "__ne__": _comparison(e.not_equal),
    "__neg__": _unary(e.negative),
    "__pos__": _unary(e.copy),
    "__abs__": _unary(e.absolute),
    "__invert__": _unary(e.invert),
    "__getitem__": indexing.getitem,
    "__array_ufunc__": dispatch.array_ufunc,
}

_UNARY = "exp expm1 log log1p sqrt square sign sin cos tan arctan sinh cosh tanh erf sigmoid relu"
_REDUCING = "sum mean prod max min argmax argmin var std cumsum logsumexp norm any all"

_METHODS: dict[str, Any] = {
    **{name: _unary(getattr(e, name)) for name in _UNARY.split()},
    **{name: getattr(reductions, name) for name in _REDUCING.split()},
    "copy": _copy,
    "detach": _detach,
    "abs": _unary(e.absolute),
    "maximum": _binary(e.maximum),
    "minimum": _binary(e.minimum),
    "where": lambda self, condition, other: e.where(condition, self, other),
    "clip": e.clip,
    "astype": e.astype,
    "softmax": reductions.softmax,
    "log_softmax": reductions.log_softmax,
    "matmul": _binary(products.matmul),
    "dot": products.dot,
    "outer": products.outer,
    "reshape": _reshape,
    "transpose": _transpose,
    "T": property(shapes.transpose, doc="The tensor with its axes reversed."),
    "ravel": shapes.ravel,
    "flatten": shapes.ravel,
    "swapaxes": shapes.swapaxes,
    "squeeze": shapes.squeeze,
    "expand_dims": shapes.expand_dims,
    "broadcast_to": shapes.broadcast_to,
    "backward": walk.backward,
    "__array__": dispatch.array,
    "__array_function__": dispatch.array_function,
    "__reduce__": copying.reduce,
    "__setstate__": copying.set_state,
    "__copy__": copying.shallow_copy,
}

for _name, _method in (OPERATORS | _METHODS).items():
    setattr(Tensor, _name, _method)
