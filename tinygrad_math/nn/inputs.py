"""How one `x` becomes the arguments of a model, for all that runs a model on a user's behalf.

A tuple holds positional arguments and a dict keyword arguments, unless `forward` takes only one
argument, which then gets it whole. Anything else is one array, as is a tuple of numbers or rows.

Tuples and dicts may be nested, as in `(x, (h0, c0))`. None, a string or a single number is passed
as it is. Arrays of one shape and dtype could be rows or inputs. The length of `y` decides, where
there is one, and otherwise they are inputs if `forward` requires that many. A tuple of outputs of
one shape comes back from `predict` stacked, which unpacks the same.
"""

from __future__ import annotations

import inspect
import numbers
import warnings
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..autodiff.internal import (
    Shape,
    Stateful,
    TensorLike,
    as_plain_tensor,
    as_tensor,
    infer,
    is_data,
    leaves_of,
    user_frame,
)

InputsLike: TypeAlias = TensorLike | tuple[Any, ...] | Mapping[str, Any]

_ANYTHING = inspect.signature(lambda *args, **kwargs: None)


class Inputs(NamedTuple):
    """The arguments of one call. Their *arrays* are all but None, strings and single numbers."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    several: bool = False
    """Whether x was a tuple or dict of inputs, and not one array."""
    whole: bool = False
    """Whether that tuple or dict is the only argument."""

    def named_map(self, f: Callable[[str, Any], Any]) -> Inputs:
        """The same call with `f(name, array)` for each array, whose name is such as "x[0]"."""
        if not self.several:
            return Inputs((f("x", self.args[0]),), {})
        if self.whole:
            return Inputs((_mapped(f, self.args[0], "x"),), {}, True, True)
        args = tuple([_mapped(f, x, f"x[{i}]") for i, x in enumerate(self.args)])
        return Inputs(args, _mapped(f, self.kwargs, "x"), True)

    def map(self, f: Callable[[Any], Any]) -> Inputs:
        """The same call with `f(array)` for each array."""
        return self.named_map(lambda _, x: f(x))

    def arrays(self) -> dict[str, Any]:
        """The arrays, by name."""
        found: dict[str, Any] = {}
        self.named_map(found.__setitem__)
        return found

    def holding(self, arrays: Iterable[Any]) -> Inputs:
        """The same call on other arrays."""
        others = iter(arrays)
        return self.map(lambda _: next(others))

    def feed(self, model: Callable[..., Any]) -> Any:
        """The model's output. Several inputs reach it as tensors, however deep they lie."""
        given = self.map(_as_argument) if self.several else self
        return model(*given.args, **given.kwargs)


def _mapped(f: Callable[[str, Any], Any], value: Any, name: str) -> Any:
    if isinstance(value, Mapping):
        return {key: _mapped(f, x, f"{name}[{key!r}]") for key, x in value.items()}
    if isinstance(value, tuple) and not _only_numbers(value):
        items = [_mapped(f, x, f"{name}[{i}]") for i, x in enumerate(value)]
        return getattr(value, "_make", tuple)(items)
    return value if value is None or isinstance(value, str) or _is_single(value) else f(name, value)


def _is_single(value: Any) -> bool:
    return isinstance(value, numbers.Number | np.bool_)


def _only_numbers(value: Any) -> bool:
    if isinstance(value, tuple):
        return bool(value) and all(map(_only_numbers, value))
    return _is_single(value)


def _as_argument(value: Any) -> Any:
    is_array = is_data(value) or (isinstance(value, list) and shape_of(value) is not None)
    return as_plain_tensor(value) if is_array else value


def shape_of(data: Any) -> Shape | None:
    """The shape that the data has as one array, or None if it is none."""
    if not isinstance(data, list | tuple | range):
        return tuple(data.shape) if hasattr(data, "shape") else () if _is_single(data) else None
    shapes = set(map(shape_of, data)) or {()}
    shape = shapes.pop()
    return None if shapes or shape is None else (len(data), *shape)


def signature_of(function: Any) -> inspect.Signature:
    """That of a function, or of a module's `forward`."""
    forward = getattr(function, "forward", None) if isinstance(function, Stateful) else None
    is_written = getattr(forward, "__qualname__", "") != "Module.forward"
    with suppress(ValueError):  # a function in C may have no signature
        return inspect.signature(forward if forward and is_written else function)
    return _ANYTHING


def binds(signature: inspect.Signature, /, *args: Any, **kwargs: Any) -> bool:
    with suppress(TypeError):
        return bool(signature.bind(*args, **kwargs))
    return False


def inputs_of(model: Any, x: Any, rows: int | None = None, several: bool | None = None) -> Inputs:
    """The call that x stands for.

    A tuple may be the rows of one array. The number of samples, `rows`, helps to tell, and
    `several` says so outright.
    """
    if not isinstance(x, tuple | Mapping):
        return Inputs((x,), {})
    if isinstance(x, tuple) and (_is_one_array(model, x, rows) if several is None else not several):
        return Inputs((x,), {})
    signature = signature_of(model)
    if isinstance(x, tuple):
        if binds(signature, *x):
            return Inputs(tuple(x), {}, True)
    elif all(isinstance(key, str) for key in x) and binds(signature, **x):
        return Inputs((), dict(x), True)
    takes_one, layer = binds(signature, x), _built_in_start(model)
    is_for_one = not binds(signature, x, x) or (
        isinstance(x, Mapping) and signature.parameters.keys().isdisjoint(x)
    )
    if takes_one and is_for_one and layer is None:
        return Inputs((x,), {}, True, True)
    name = getattr(model, "__name__", type(model if layer is None else layer).__name__)
    given = f"a tuple of {len(x)} input(s)" if isinstance(x, tuple) else f"a dict of {list(x)}"
    if layer is not None:
        raise TypeError(
            f"x is {given}, but {name} takes one array. Join the inputs into one, or write a "
            "module whose forward has a parameter for each."
        )
    raise TypeError(
        f"x is {given}, but {name} takes ({', '.join(signature.parameters)}). A tuple holds "
        "positional arguments and a dict keyword arguments. To pass it as one argument, write (x,)."
    )


def _built_in_start(model: Any) -> Any:
    """The library's layer of one argument that x would go to first, if there is one."""
    home = getattr(getattr(model, "forward", None), "__module__", None) or ""
    if not home.startswith("tinygrad_math.") or binds(signature_of(model), None, None):
        return None
    if (function := vars(model).get("function")) is not None:  # an Activation
        return model if str(function.__module__).startswith("tinygrad_math.") else None
    return _built_in_start(vars(model)["0"]) if "0" in vars(model) else model


def _is_one_array(model: Any, x: tuple[Any, ...], rows: int | None) -> bool:
    """Whether a tuple is data, by the first of these signs that tells."""
    shape, signature = shape_of(x), signature_of(model)
    if shape is None or not binds(signature, x):
        return False
    if len(shape) == 1:
        return True
    if rows is not None and shape[:2] != (rows, rows) and rows in shape[:2]:
        return shape[0] == rows
    if _built_in_start(model) is not None:
        return True
    if hasattr(x, "_fields") or _is_mixed(x):
        return False
    is_tied, later = shape[:2] == (rows, rows), list(signature.parameters.values())[1 : len(x)]
    spreads = binds(signature, *x) and all(p.default is None or p.default is p.empty for p in later)
    if spreads and rows is not None and (len(shape) > 2 or not is_tied):
        return False
    if (len(x) > 1 or len(shape) > 2) and (is_tied or spreads):
        warnings.warn(
            f"x is a tuple of {len(x)} items of shape {shape[1:]}, which could be the rows of one "
            f"array or {len(x)} inputs. It is read as rows: pass np.array(x) to say so. For "
            "several inputs, pass a dict by the names of forward's parameters.",
            stacklevel=user_frame()[1],
        )
    return True


def _is_mixed(x: Any) -> bool:
    """Whether it holds arrays of several dtypes, or booleans beside numbers."""
    leaves = leaves_of(x)
    dtypes = {str(leaf.dtype) for leaf in leaves if hasattr(leaf, "dtype")}
    masks = {str(getattr(leaf, "dtype", type(leaf).__name__)) == "bool" for leaf in leaves}
    return len(dtypes) > 1 or len(masks) > 1


def output_of(model: Any, x: Any) -> Any:
    """The model's output on x, with no graph unless it needs one."""
    inputs = inputs_of(model, x)
    if inputs.several:
        inputs.map(model._check_columns)
    elif isinstance(x, tuple) and not _only_numbers(x) and _built_in_start(model) is None:
        inputs = Inputs((x,), {}, True, True)  # so that forward can take it either way
    return infer(inputs.feed, model)


def as_prediction(output: Any) -> Any:
    """What `predict` returns: one array if the output can be one, or else arrays nested alike."""
    return _as_arrays(output) if shape_of(output) is None else as_tensor(output).numpy()


def _as_arrays(output: Any) -> Any:
    if isinstance(output, Mapping):
        return {key: _as_arrays(x) for key, x in output.items()}
    if isinstance(output, tuple):
        return getattr(output, "_make", tuple)(map(_as_arrays, output))
    if isinstance(output, list):
        return list(map(_as_arrays, output))
    return output if output is None or isinstance(output, str) else as_tensor(output).numpy()
