"""The checks around ops, which name what went wrong.

A user's op is not trusted: it gets read-only arrays, what it returns is copied, and its shapes are
checked.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from . import ops
from .interface.arrays import Shape, to_array
from .mode import using
from .peeking import followed, on_arrays
from .recipe import at_hand
from .sparse import dense
from .tensor import LOST, Tensor, as_tensor

if TYPE_CHECKING:
    from .op import Op

_KINDS = {"float", "int", "bool"}
_FIELDS: dict[str, tuple[Any, str]] = {
    "outputs": (int, "a count"),
    "shape": (Callable | None, "a function"),
    "expansion": (Callable | None, "a function"),
    "c": (str | None, "text, or a dict of it under 'float', 'int' and 'bool'"),
    "onnx": (str | None, "text"),
}


def check_record(op: Op, **given: Any) -> None:
    if not isinstance(op.name, str) or not callable(op.forward):
        raise TypeError("Op takes a name and then a function: Op('cube', forward, gradients).")
    for key, (kind, wanted) in _FIELDS.items():
        value = given[key]
        by_kind = key == "c" and isinstance(value, Mapping) and value.keys() <= _KINDS
        if not all(isinstance(x, kind) for x in (value.values() if by_kind else [value])):
            raise TypeError(f"{op.name}: {key}= takes {wanted}, not {value!r:.60}.")
    if op.output_count < 1 or (op.output_count > 1 and op.elementwise):
        raise ValueError(f"{op.name}: outputs= must be 1 or more, and 1 for an elementwise op.")
    replaced = op.c_expression or op.onnx_name or op.expansion_rule
    if (op.c_expression and not op.elementwise) or (replaced and not op.pure):
        raise ValueError(
            f"{op.name}: c= gives one element, so it needs elementwise=True. It, onnx= and "
            "expansion= replace the forward, so they need pure=True."
        )


def checked_call(op: Op, inputs: Sequence[Tensor], args: Mapping[str, Any]) -> dict[str, Any]:
    """Refuse a call with the wrong number of inputs. Returns a snapshot of its static arguments."""
    if op.numpy_ufunc:  # it would take one input too many for its output
        raise TypeError(f"{op.name} takes {op.numpy_ufunc.nin} input(s), by position, and no more.")
    if isinstance(op.gradients, tuple) and len(op.gradients) != len(inputs):
        raise TypeError(
            f"{op.name} has {len(op.gradients)} gradient rule(s) but was given "
            f"{len(inputs)} input(s). Give a rule for each input, and pass settings by keyword."
        )
    return {key: _static(op, key, value) for key, value in args.items()}


def _static(op: Op, key: str, value: Any) -> Any:
    if hasattr(type(value), "_check_static"):  # a Program, which is built on this file
        value._check_static(op)
    if not isinstance(value, Tensor):
        return value.copy() if isinstance(value, np.ndarray) else value
    if value.requires_grad:
        raise TypeError(
            f"{op.name}: the keyword argument {key} is static and would get no gradient. Pass the "
            "tensor by position, or detach() it."
        )
    return value.item() if value._weak and not value.ndim else value.numpy()


def evaluate(op: Op, values: Sequence[Any], args: Mapping[str, Any]) -> Any:
    """The forward, with no graph, no warnings, and no observer seeing what it does inside.

    Several outputs are packed into one value, for one node.
    """
    count = op.output_count
    with using(grad=False, observers=()), np.errstate(all="ignore"):
        values = list(map(at_hand, values))
        if op.built_in:
            result = op.forward(*values, **args)
            return result if count == 1 else ops.bundles.pack(result)
        wanted = op.shape_rule and op.shape_rule(*(x.shape for x in values), **args)
        result = op.forward(*map(_read_only, values), **args)
        if count > 1 and not (isinstance(result, tuple | list) and len(result) == count):
            raise TypeError(f"{op.name}: the forward must return a tuple of {count} arrays.")
        arrays = [to_array(x) for x in (result if count > 1 else [result])]
    shapes = [x.shape for x in arrays] if count > 1 else arrays[0].shape
    if op.shape_rule and _as_tuple(shapes) != _as_tuple(wanted):
        raise ValueError(
            f"{op.name}: the forward gave the shape {shapes}, but the shape rule {wanted}. "
            "Correct one of them."
        )
    return ops.bundles.pack(arrays) if count > 1 else arrays[0]


def _as_tuple(shape: Any) -> Any:
    return tuple(map(_as_tuple, shape)) if isinstance(shape, list | tuple) else shape


def _read_only(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_read_only, value))
    view = np.asarray(value, order="C").view()  # a forward may hand its memory to C
    view.flags.writeable = False
    return view


def explained(op: Op, values: Sequence[Any], args: Any, error: ValueError) -> ValueError:
    """NumPy's complaint about a built-in op, in the words of its shape rule if that objects too."""
    if not (op.built_in and op.pure):
        return error
    shapes = [x.shape for x in values]
    try:
        if op.shape_rule:
            op.shape_rule(*shapes, **args)
    except ValueError as misfit:
        return ValueError(f"{op.name}: the shapes {_listed(shapes)} {misfit}")
    return ValueError(f"{op.name} of shape {_listed(shapes)}: {error}")


def _listed(shapes: Sequence[Shape]) -> str:
    return " and ".join(map(str, shapes[:8]))


def checked_rules(node: Tensor, wanted: Container[Tensor]) -> Any:
    """The `gradients` of the user's op that made the node, with checks around each rule."""
    op, inputs = node.op, node.inputs
    assert op is not None

    def checked(i: int, part: Any, symbolic: bool, reads: list[Tensor]) -> Any:
        if part is None:
            raise TypeError(f"{op.name}: the gradient rule for input {i} returned None.")
        part = as_tensor(dense(part))
        if part.shape != inputs[i].shape and not (op.elementwise and part.shape == node.shape):
            raise ValueError(
                f"{op.name}: the gradient rule for input {i} returned shape {part.shape}, but the "
                f"input has {inputs[i].shape}. Only the rules of an op made with elementwise=True "
                "may return the output's shape instead."
            )
        for x in reads:
            part = ops.effects.hidden_dependence(part, x, rule_of=op.name)
        return part if symbolic else part._value.copy()

    def run(rule: Any, position: int | None, /, *values: Any, **args: Any) -> Any:
        symbolic = isinstance(values[-1], Tensor)
        if symbolic:
            result, reads = followed(partial(rule, **args), values)
        else:
            result, reads = on_arrays(partial(rule, **args), _read_only(values)), []
        if position is not None:
            return checked(position, result, symbolic, reads)
        if not isinstance(result, list | tuple) or len(result) != len(inputs):
            raise TypeError(
                f"{op.name}: a single gradient function must return a list with an entry for each "
                f"of the {len(inputs)} input(s). For a rule per input, pass a list of rules."
            )
        return [
            checked(i, part, symbolic, reads) if part is not None and inputs[i] in wanted else None
            for i, part in enumerate(result)
        ]

    if callable(op.gradients):
        return partial(run, op.gradients, None)
    return [rule and partial(run, rule, i) for i, rule in enumerate(op.gradients or ())]


def refuse_lost_graphs(leaves: Iterable[Tensor]) -> None:
    for x in leaves:
        if x._needs_grad is LOST:
            raise RuntimeError(
                "Cannot differentiate through the result of a compiled function or of this "
                "program, which keeps no graph. Call backward inside the function, use tm.grad on "
                "the function, or detach() the result."
            )


def changed_since(op: Op, x: Tensor) -> RuntimeError:
    label = f"The tensor {x.name!r}" if x.name else f"A tensor of shape {x.shape}"
    return RuntimeError(
        f"{label} was changed (or made to require a gradient) after {op.name} used it, so this "
        "graph's gradient can no longer be computed. Call backward before the change, or compute "
        "the output again."
    )
