"""Pickles name modules, and must go on opening. Those that have moved get a stand-in here."""

import pkgutil
import sys
from types import ModuleType
from typing import Any

from .autodiff import detect_anomaly, mode, transforms
from .autodiff.transforms import derivatives

_OPS = ("effects", "elementwise", "indexing", "products", "reductions", "shapes")
_MOVED = {
    **{f"autodiff.{name}": [f"autodiff.ops.{name}"] for name in _OPS},
    **{
        f"autodiff.{name}": [f"autodiff.interface.{name}"]
        for name in ("arrays", "copying", "dispatch", "tree", "weak")
    },
    "autodiff.checking": ["autodiff"],
    "autodiff.methods": ["autodiff:Tensor"],
    "autodiff.walk": ["autodiff:Tensor", "autodiff"],
    "interop._onnx": [],
    "interop._onnx.export": ["interop"],
    "viz._backward": ["viz"],
    "viz._draw": ["viz"],
}


class _StandIn(ModuleType):
    def __getattr__(self, name: str) -> object:
        for place in [] if name.startswith("__") else _MOVED[self.__name__.partition(".")[2]]:
            home = pkgutil.resolve_name(f"{__package__}.{place}")
            if found := getattr(home, name, None) or getattr(home, name.lstrip("_"), None):
                return found
        raise AttributeError(name)


sys.modules.update({f"{__package__}.{old}": _StandIn(f"{__package__}.{old}") for old in _MOVED})


def _vjp_of(f: Any, argnums: Any, args: Any, kwargs: Any) -> Any:
    run = derivatives.call_on(f, argnums, args, kwargs, False, derivatives.as_output)
    return run.result, lambda v: run.like_arguments(run.pull_back(v), argnums)


# Names that have left a module that stayed. A derivative that cloudpickle saved uses the last two.
vars(mode)["detect_anomaly"] = detect_anomaly
vars(transforms).update(_positions=derivatives.positions, _vjp_of=_vjp_of)
