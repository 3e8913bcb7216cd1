"""An autograd engine on NumPy, whose graph you can read, draw, compile and analyse."""

import importlib as _importlib
from typing import TYPE_CHECKING

import numpy as _np

from . import autodiff as autodiff
from . import creation as _creation
from . import linalg as linalg
from . import moved as _moved
from . import nn as nn
from . import optim as optim
from . import random as random
from . import special as special
from .autodiff import *
from .autodiff.interface import hinting as _hinting
from .creation import *

__version__ = "0.1.0"

# PyTorch's names. Like those of creation.py, they are kept from `import *`.
cat, pow, all, any = autodiff.concatenate, autodiff.power, autodiff.all, autodiff.any
softmax, log_softmax = autodiff.softmax, autodiff.log_softmax
half = float16 = _np.dtype("float16")
float = float32 = _np.dtype("float32")
double = float64 = _np.dtype("float64")
int = int32 = _np.dtype("int32")
long = int64 = _np.dtype("int64")
int8, int16, uint8, bool = map(_np.dtype, ["int8", "int16", "uint8", "bool"])
pi, inf, nan = _np.pi, _np.inf, _np.nan

# Its other names raise an error that gives our spelling, from autodiff/interface/hints.py.
_hinting.hint_attributes("Tensor", autodiff.Tensor)
_hinting.hint_attributes("Module", nn.module_methods.ModuleMethods)
_hinting.hint_attributes("Linear", nn.Linear)
_hinting.hint_attributes("Optimizer", optim.Optimizer)
_hinting.hint_keywords("Linear()", nn.Linear, "__init__")
_hinting.hint_keywords("backward()", autodiff.Tensor, "backward")
_hinting.hint_modules(__name__, nn=nn, F=nn.functional, init=nn.init, optim=optim)

if TYPE_CHECKING:
    from . import analysis as analysis
    from .analysis.summary import summary as summary
    from .compiler import *
    from .interop import *
    from .training import *
    from .viz import *
else:
    # These load on first use, so that importing the package costs little more than NumPy does.
    _LAZY = {
        **dict.fromkeys(["NotCompiledWarning", "jit"], "compiler"),
        **dict.fromkeys(["History", "fit", "load", "save"], "training"),
        **dict.fromkeys(["draw", "draw_backward", "plot"], "viz"),
        **dict.fromkeys(["export_c", "export_onnx"], "interop"),
        "summary": "analysis.summary",
    }
    __all__ = sorted([*autodiff.__all__, *_LAZY, "analysis", "linalg", "nn", "optim", "special"])
    __all__.remove("round")  # with "random", it is kept from `import *`, to leave Python's own

    def __getattr__(name: str) -> object:
        if name == "analysis":
            return _importlib.import_module(".analysis", __name__)
        if name not in _LAZY:
            raise _hinting.missing("tm", f"module {__name__!r}", name)
        globals()[name] = getattr(_importlib.import_module(f".{_LAZY[name]}", __name__), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return list({*__all__, *(x for x in globals() if x[0] != "_")} - {"TYPE_CHECKING"})
