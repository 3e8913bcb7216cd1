"""Op: all that is known about one primitive, and the one place where a node is made.

This is the second of the three core files. The built-in ops are in ops/, and amount to this:

    Op("multiply", operator.mul, [lambda g, out, a, b: g * b, lambda g, out, a, b: g * a])
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from . import checks, ops
from .interface.operands import as_operands
from .mode import MODE, SCOPE
from .tensor import LOST, Tensor, TensorLike, wrap

Rule: TypeAlias = Callable[..., Any]

_WHOLE = "biu"  # NumPy's kinds of booleans and integers, which have no gradient


class Op:
    """A differentiable function: its NumPy `forward` and its gradient rules.

    A rule `(g, out, *inputs)` returns g · ∂out/∂input, where g is the gradient of the result.
    `gradients` has one for each input (None where no gradient flows), or is one function that
    returns a list of all their results, or is None if the op is not differentiable. Keyword
    arguments of a call are static, and reach the forward and the rules.

    A rule is given arrays in a first-order pass, and tensors when the pass must itself be a
    graph. Written in operators and NumPy's or this package's functions, it serves both.

    A rule that takes only arrays raises where a graph is needed. Its `x.data`, `x.numpy()` or
    `x.item()` stays in the graph where a tensor can serve instead, and otherwise the higher
    derivative in x raises. `x.detach()` makes x a constant on purpose. Only the rules of an
    `elementwise` op may return the output's shape, and leave broadcasting to be undone.

    With several `outputs`, the rule runs once, with tuples as g and out, and zeros for an output
    that was not used. `shape` gives the result's shape from the inputs' shapes, or raises
    ValueError, and the forward is held to it.

    `c` is one element of an `elementwise` op in C, `onnx` is an operator's name, and `expansion` is
    the same function in other ops. Before its first use, each is compared with the forward on
    random inputs within ±50, which catches slips but is no proof. A ValueError shows where they
    differ, and a warning says if the forward takes none of those inputs.
    """

    elementwise = False
    """Each element of the result comes from the same element of each broadcast input."""
    pure = True
    """False if it draws random numbers or has an effect, so that `jit` runs it on every call."""
    output_count = 1
    """With more than one, the forward and a call return a tuple, and `g` and `out` are tuples."""

    # Differentiation uses none of the next four. Long names leave short ones to subclasses.
    shape_rule: Callable[..., Any] | None = None
    """The result's shape from the inputs' shapes. It raises ValueError if they do not fit."""
    expansion_rule: Callable[..., Any] | None = None
    """The same function in other ops, for a reader of programs that does not know this one."""
    c_expression: str | Mapping[str, str] | None = None
    """One element of the result in C, such as "{0} * {1}", so that `jit` can fuse it."""
    onnx_name: str | None = None
    """The ONNX operator that computes it, such as "Mul"."""

    # These are set for the package's own ops. A user's op is run with checks around it.
    built_in = False
    numpy_ufunc: np.ufunc | None = None  # the function of NumPy that spells it
    is_selective = False  # its rule is told which inputs are `wanted`, and skips the rest

    # Most ops need neither of these, since their kind says enough. See vmap and jvp.
    batch_rule: Callable[..., Any] | None = None  # (rows, which inputs have them, *inputs) -> out
    tangent_rule: Callable[..., Any] | None = None  # (tangents, out, *inputs) -> out's tangent

    # These keep what is not used out of a gradient. See usage.py.
    is_linear = False  # its rules only move, add and scale the elements of g
    is_product = False  # it sums products of its first two inputs
    is_steep = True  # its slope can be infinite or NaN at finite inputs
    usage_rule: Callable[..., Any] | None = None  # (result's mask, *inputs) -> the inputs' masks

    def __init__(
        self,
        name: str,
        forward: Callable[..., Any],
        gradients: Sequence[Rule | None] | Rule | None,
        *,
        elementwise: bool = False,
        pure: bool = True,
        outputs: int = 1,
        shape: Callable[..., Any] | None = None,
        expansion: Callable[..., Any] | None = None,
        c: str | Mapping[str, str] | None = None,
        onnx: str | None = None,
    ) -> None:
        self.name, self.forward = name, forward
        self.gradients = gradients if gradients is None or callable(gradients) else tuple(gradients)
        self.elementwise, self.pure, self.output_count = elementwise, pure, outputs
        self.shape_rule, self.expansion_rule = shape, expansion
        self.c_expression, self.onnx_name = c, onnx
        self.built_in, self.numpy_ufunc = False, None
        checks.check_record(self, outputs=outputs, shape=shape, expansion=expansion, c=c, onnx=onnx)

    def __call__(self, /, *inputs: TensorLike, **args: Any) -> Tensor:
        """Compute the result, and link it to its inputs if a gradient must flow back to them."""
        values = []
        needs_grad: bool | None = False  # True if any input does, and else LOST if any is
        for x in inputs:
            # Numbers, lists and arrays become tensors first. A weak tensor stands in for a number.
            if not isinstance(x, Tensor) or x._weak:
                return self(*as_operands(inputs), **args)
            values.append(x._value)
            if x._needs_grad or (x._needs_grad is LOST and not needs_grad):
                needs_grad = x._needs_grad
        ufunc = self.numpy_ufunc
        if not self.built_in or (ufunc and (args or len(inputs) != ufunc.nin)):
            args = checks.checked_call(self, inputs, args)  # it refuses a wrong number of inputs

        mode = MODE.get()
        try:
            if self.built_in and self.output_count == 1 and not mode.observers:  # the usual case
                out = wrap(self.forward(*values, **args))
            else:
                out = wrap(checks.evaluate(self, values, args))  # the forward too, with checks
        except ValueError as error:
            raise checks.explained(self, values, args, error) from None

        differentiable = mode.grad and self.gradients is not None
        if differentiable and needs_grad is not False and out._value.dtype.kind not in _WHOLE:
            out._needs_grad = needs_grad
            if needs_grad:
                out.op, out.inputs, out.args, out._scope = self, inputs, args, SCOPE.get()
        for observer in mode.observers:
            observer.applied(self, inputs, args, out)
        return out if self.output_count == 1 else ops.bundles.unpack(out)

    def __repr__(self) -> str:
        return f"Op({self.name!r})"

    def __deepcopy__(self, memo: object) -> Op:
        return self

    def __reduce_ex__(self, protocol: Any) -> Any:
        return (_built_in, (self.name,)) if self.built_in else super().__reduce_ex__(protocol)


def _built_in(name: str) -> Op:
    """What a pickle calls to get one of the package's own ops."""
    return ops.registry.BUILT_IN[name]
