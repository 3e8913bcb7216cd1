"""An autograd engine on NumPy, whose graph you can read, draw, compile and analyse."""

import importlib as _importlib
from typing import TYPE_CHECKING

from . import autodiff as autodiff
from . import linalg as linalg
from . import moved as _moved
from . import nn as nn
from . import optim as optim
from . import random as random
from . import special as special
from .autodiff import *

__version__ = "0.1.0"

if TYPE_CHECKING:
    from . import analysis as analysis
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
        "export_onnx": "interop",
    }
    __all__ = sorted([*autodiff.__all__, *_LAZY, "analysis", "linalg", "nn", "optim", "special"])
    __all__.remove("round")  # with "random", it is kept from `import *`, to leave Python's own

    def __getattr__(name: str) -> object:
        if name == "analysis":
            return _importlib.import_module(".analysis", __name__)
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(_importlib.import_module(f".{_LAZY[name]}", __name__), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return [*__all__, "random", "round"]
