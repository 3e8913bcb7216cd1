"""An autograd engine on NumPy, whose graph you can read, draw, compile and analyse."""

import importlib as _importlib
from typing import TYPE_CHECKING as _TYPE_CHECKING

from . import nn, optim
from .autodiff import (
    Op,
    Tensor,
    abs,
    arctan,
    argmax,
    argmin,
    broadcast_to,
    check_gradients,
    clip,
    concatenate,
    cos,
    cosh,
    cumsum,
    detect_anomaly,
    dot,
    einsum,
    erf,
    exp,
    expand_dims,
    expm1,
    grad,
    gradients,
    hessian,
    hvp,
    isfinite,
    isnan,
    jacobian,
    jvp,
    log,
    log1p,
    logsumexp,
    manual_seed,
    matmul,
    max,
    maximum,
    mean,
    min,
    minimum,
    no_grad,
    norm,
    outer,
    power,
    prod,
    relu,
    reshape,
    sigmoid,
    sign,
    sin,
    sinh,
    sqrt,
    square,
    squeeze,
    stack,
    std,
    sum,
    swapaxes,
    tan,
    tanh,
    transpose,
    value_and_grad,
    var,
    vjp,
    where,
)

__version__ = "0.1.0"

# These load on first use, so that importing the package costs little more than importing NumPy.
_LAZY = {
    "NotCompiledWarning": "compiler",
    "jit": "compiler",
    "History": "training",
    "fit": "training",
    "load": "training",
    "save": "training",
    "draw": "viz",
    "draw_backward": "viz",
    "plot": "viz",
    "export_onnx": "interop",
}

if _TYPE_CHECKING:
    import tinygrad_math.analysis as analysis

    from .compiler import NotCompiledWarning, jit
    from .interop import export_onnx
    from .training import History, fit, load, save
    from .viz import draw, draw_backward, plot
else:

    def __getattr__(name: str) -> object:
        if name == "analysis":
            return _importlib.import_module(".analysis", __name__)
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(_importlib.import_module(f".{_LAZY[name]}", __name__), name)
        return globals()[name]


def __dir__() -> list[str]:
    return __all__


__all__ = [
    "History",
    "NotCompiledWarning",
    "Op",
    "Tensor",
    "abs",
    "analysis",
    "arctan",
    "argmax",
    "argmin",
    "broadcast_to",
    "check_gradients",
    "clip",
    "concatenate",
    "cos",
    "cosh",
    "cumsum",
    "detect_anomaly",
    "dot",
    "draw",
    "draw_backward",
    "einsum",
    "erf",
    "exp",
    "expand_dims",
    "expm1",
    "export_onnx",
    "fit",
    "grad",
    "gradients",
    "hessian",
    "hvp",
    "isfinite",
    "isnan",
    "jacobian",
    "jit",
    "jvp",
    "load",
    "log",
    "log1p",
    "logsumexp",
    "manual_seed",
    "matmul",
    "max",
    "maximum",
    "mean",
    "min",
    "minimum",
    "nn",
    "no_grad",
    "norm",
    "optim",
    "outer",
    "plot",
    "power",
    "prod",
    "relu",
    "reshape",
    "save",
    "sigmoid",
    "sign",
    "sin",
    "sinh",
    "sqrt",
    "square",
    "squeeze",
    "stack",
    "std",
    "sum",
    "swapaxes",
    "tan",
    "tanh",
    "transpose",
    "value_and_grad",
    "var",
    "vjp",
    "where",
]
