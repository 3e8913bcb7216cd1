"""PyTorch's keywords, such as `dim=`. A call that has one gives PyTorch's result, or raises.

Most are other names for NumPy's. Where the result differs too, a function here gives PyTorch's.
"""

from __future__ import annotations

import functools
import inspect
import itertools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict, TypeVar, cast

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from .. import ops, tensor
from .hints import HINTS
from .lookalikes import DIFFERS, warn_if_alike

if TYPE_CHECKING:
    from ..tensor import Tensor, TensorLike

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Dim(TypedDict, total=False):
    dim: int | Sequence[int] | None


class KeepDim(Dim, total=False):
    keepdim: bool


class Spread(KeepDim, total=False):
    correction: float
    unbiased: bool


class Norm(KeepDim, total=False):
    p: float | str


class Order(Dim, total=False):
    descending: bool


class Picked(NamedTuple):
    """Elements along an axis, and where each was."""

    values: Tensor
    indices: Tensor


class _Unsaid(int):
    """A default that can be told from the same number given."""


NO_DDOF = _Unsaid(0)


def _extreme(name: str, a: TensorLike, axis: Any = None, keepdims: bool = False) -> Picked:
    if not isinstance(axis, int | np.integer):
        raise TypeError(f"{name}: dim= is one axis, not {axis!r}. For values alone, use axis=.")
    indices = getattr(ops, f"arg{name}")(a, axis, keepdims=True)
    pair = ops.take_along_axis(a, indices, int(axis)), indices
    return Picked(*(x if keepdims else ops.squeeze(x, int(axis)) for x in pair))


def _spread(name: str, a: TensorLike, ddof: float = NO_DDOF, **rest: Any) -> Any:
    said = [rest.pop(key) for key in ("correction", "unbiased") if key in rest]
    said = [x for x in (*said, ddof) if x is not None and x is not NO_DDOF]
    if isinstance(rest.get("dtype"), bool):  # PyTorch has `unbiased` in that place
        said.append(rest.pop("dtype"))
    if len(said) > 1:
        raise TypeError(f"{name}: ddof, correction and unbiased say one thing. Give one of them.")
    return getattr(ops, name)(a, ddof=said[0] if said else 1, **rest)


def _norm(x: TensorLike, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Tensor:
    if ord in (None, "fro", 2, "nuc"):
        return ops.norm(x, "nuc" if ord == "nuc" else None, axis, keepdims)
    x = tensor.as_tensor(x)
    axes = normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)
    norms = ops.norm(ops.moveaxis(x, axes, range(len(axes))).flatten(0, len(axes) - 1), ord, 0)
    return norms.reshape(ops.reductions.kept_shape(x.shape, axes)) if keepdims else norms


def _squeeze(a: TensorLike, axis: Any) -> Tensor:
    shape = np.shape(a)
    return ops.squeeze(a, [i for i in normalize_axis_tuple(axis, len(shape)) if shape[i] == 1])


def _argsort(a: TensorLike, axis: int = -1, descending: bool = False, **rest: Any) -> Tensor:
    if not descending:
        return ops.argsort(a, axis, **rest)
    backwards = ops.flip(
        ops.argsort(ops.flip(a, axis), axis, **rest), axis
    )  # ties keep their order
    return tensor.as_tensor(np.shape(a)[axis] - 1 - backwards)


def _sort(a: TensorLike, axis: int = -1, **rest: Any) -> Picked:
    indices = _argsort(a, axis, **rest)
    return Picked(ops.take_along_axis(a, indices, axis), indices)


def split_by_size(ary: TensorLike, indices_or_sections: Any, axis: int) -> tuple[Tensor, ...]:
    """PyTorch's `split`, which takes one size for all parts, or a size for each."""
    x, axis = ops.sorting.with_axis(ary, axis)
    n, sizes = x.shape[axis], indices_or_sections
    if not np.ndim(sizes) and (size := operator.index(sizes)) > 0:
        return tuple(ops.array_split(x, list(range(size, n, size)), axis))
    if not np.ndim(sizes) or sum(sizes) != n or min(sizes) < 0:
        raise ValueError(f"split takes a size above 0, or sizes that add up to {n}, not {sizes}.")
    return tuple(ops.array_split(x, list(itertools.accumulate(sizes[:-1])), axis))


def _linspace(
    dtype: Any = None, device: Any = None, requires_grad: bool = False, **rest: Any
) -> Any:
    check_device(device)
    points = ops.linspace(**rest).astype(np.float32 if dtype is None else dtype)
    return points.requires_grad_() if requires_grad else points


def _median(**_: Any) -> None:
    raise TypeError(f"Here median takes no dim= or keepdim=. It {HINTS['alike', 'median']}")


def check_device(device: Any) -> None:
    if device is not None and str(device).partition(":")[0] != "cpu":
        raise ValueError(f"Cannot use the device {device!r}. {HINTS['Tensor', 'device']}")


_RENAMED = {"dim": "axis", "dims": "axis", "keepdim": "keepdims"}
_RENAMED |= {"p": "ord", "shifts": "shift", "diagonal": "k", "steps": "num"}

_MEANINGS: dict[str, tuple[Callable[..., Any], str]] = {
    **{name: (functools.partial(_extreme, name), "") for name in ("max", "min")},
    **{name: (functools.partial(_spread, name), "correction unbiased") for name in ("std", "var")},
    **dict.fromkeys(["median", "nanmedian"], (_median, "")),
    "norm": (_norm, ""),
    "squeeze": (_squeeze, ""),
    "argsort": (_argsort, "descending"),
    "sort": (_sort, "descending"),
    "split": (split_by_size, ""),
    "linspace": (_linspace, "device requires_grad"),
}
"""What to call in place of our function, and the further keywords that it takes."""

SHARED = [
    *_MEANINGS,
    *("sum", "mean", "prod", "logsumexp", "argmax", "argmin", "cumsum", "cumprod", "diff"),
    *("nansum", "nanmean", "quantile", "nanquantile", "concatenate", "stack", "flip", "roll"),
    *("tril", "triu", "cross", "trapezoid", "meshgrid"),
]
"""The functions of `ops` that take PyTorch's keywords where users reach them."""


@functools.cache
def _defaults(function: Callable[..., Any]) -> dict[str, Any]:
    return {name: p.default for name, p in inspect.signature(function).parameters.items()}


def _call(
    function: Any, differs: bool, torch: Mapping[str, Any], /, *args: Any, **kwargs: Any
) -> Any:
    name, defaults = function.__name__, _defaults(function)
    meaning, further = _MEANINGS[name] if differs and name in _MEANINGS else (function, "")
    given = dict(zip(defaults, args, strict=False))
    if len(given) < len(args) or given.keys() & kwargs.keys():
        raise TypeError(f"{name}() got too many arguments. Give all but the first by keyword.")
    given |= kwargs
    for key, value in torch.items():
        ours = _RENAMED.get(key, key)
        if ours not in defaults and key not in further.split():
            raise TypeError(f"{name}() got an unexpected keyword argument {key!r}")
        if ours in given and given[ours] is not defaults[ours]:
            raise TypeError(f"{name}: {key} is PyTorch's name for {ours}. Give one of the two.")
        if ours == "axis" and _is_no_axis(value, defaults[ours], name):
            raise ValueError(f"{name}: {key}={value!r} names no axis. Name one, or leave it out.")
        given[ours] = value
    return meaning(**given)


def _is_no_axis(dim: Any, default: Any, name: str) -> bool:
    """PyTorch reads () as every axis, where NumPy reads none. None may mean a guessed axis."""
    is_empty = isinstance(dim, tuple | list) and not dim
    return is_empty or (dim is None and (default is not None or name == "squeeze"))


def given(function: _Function, torch: Mapping[str, Any]) -> _Function:
    """For a method: the function, with PyTorch's keywords if there are any."""
    return cast(_Function, functools.partial(_call, function, True, torch)) if torch else function


def taking_keywords(function: _Function, module: str, differs: bool = True) -> _Function:
    """The function as `module` offers it to users, taking PyTorch's keywords too.

    Unless it `differs`, PyTorch's namesake in that module has NumPy's meaning.
    """
    name, ours = function.__name__, frozenset(_defaults(function))
    is_alike = differs and name in DIFFERS

    @functools.wraps(function)
    def offered(*args: Any, **kwargs: Any) -> Any:
        if not kwargs:
            result = function(*args)
            if is_alike:
                warn_if_alike(name, *args)
            return result
        if ours.issuperset(kwargs):
            return function(*args, **kwargs)
        torch = {key: kwargs.pop(key) for key in kwargs.keys() - ours}
        return _call(function, differs, torch, *args, **kwargs)

    offered.__module__ = module  # where a pickle finds it
    return cast(_Function, offered)
