"""Op: a primitive, and the one point at which every op is applied."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from . import anomaly
from .arrays import to_array
from .mode import MODE, SCOPE, Mode, user_line, using
from .tensor import NO_ARGS, Tensor, TensorLike, as_tensor, tick, wrap

Rule: TypeAlias = Callable[..., Any]
Gradients: TypeAlias = Sequence[Rule | None] | Rule | None

BUILT_IN: dict[str, Op] = {}

_NUMBERS = (float, int)
_new = object.__new__


class Op:
    """A differentiable function: its NumPy `forward` and its gradient rules.

    A rule `(g, out, *inputs)` returns g · ∂out/∂input. `gradients` has one for each input (None
    where no gradient flows), or is a single function that returns them all as a list, or is None
    for an op that is not differentiable. Keyword arguments of a call are static, and reach the
    forward and the rules.

    A rule is given arrays in a first-order pass, and tensors when the pass must itself be a
    graph. Written in operators and NumPy's or this package's functions, it serves both.

    An `elementwise` op's rules may leave broadcasting to be undone. An op that is not `pure`
    draws random numbers or has an effect, so `jit` runs it on every call.
    """

    def __init__(
        self,
        name: str,
        forward: Callable[..., Any],
        gradients: Gradients,
        *,
        elementwise: bool = False,
        pure: bool = True,
    ) -> None:
        if not isinstance(name, str) or not callable(forward):
            raise TypeError("Op takes a name and then a function: Op('cube', forward, gradients).")
        self.name = name
        self.forward = forward
        self.gradients = gradients if gradients is None or callable(gradients) else (*gradients,)
        self.elementwise = elementwise
        self.pure = pure
        self._built_in = self._composite = False
        self._keeps: Sequence[Rule | None] | None = None
        self._arity = 0  # of a built-in ufunc, which would take one input too many for its output

    def __call__(self, /, *inputs: TensorLike, **args: Any) -> Tensor:
        values = []
        needs_grad: bool | None = False
        for x in inputs:
            if not isinstance(x, Tensor) or x._weak:
                return self.__call__(*as_operands(inputs), **args)
            values.append(x._data)
            if not needs_grad and x._needs_grad is not False:
                needs_grad = x._needs_grad
        if self._arity and (args or len(inputs) != self._arity):
            raise TypeError(f"{self.name} takes {self._arity} input(s), by position, and no more.")
        mode = MODE.get()
        if mode.plain and self._built_in:
            try:
                value = self.forward(*values, **args) if args else self.forward(*values)
            except ValueError as error:
                raise self._misfit(inputs, error) from None
            if needs_grad and mode.grad and self.gradients is not None:
                return _node(value, self, inputs, args or NO_ARGS)
            out = wrap(value)
        else:
            out = self._run_observed(mode, inputs, args)
        if needs_grad is False or not mode.grad or self.gradients is None or out.dtype.kind != "f":
            return out
        out._needs_grad = needs_grad
        if needs_grad:
            out.op, out.inputs, out.args, out._scope = self, inputs, args or NO_ARGS, SCOPE.get()
        return out

    def _on(self, /, *inputs: Any, **args: Any) -> Any:
        """Apply the op as a rule needs it: arrays give an array, and tensors a tensor."""
        for x in inputs:
            if isinstance(x, Tensor):
                return self(*inputs, **args)
        return self.forward(*inputs, **args)

    def _run_observed(self, mode: Mode, inputs: Sequence[Tensor], args: dict[str, Any]) -> Tensor:
        """The forward of a user's op, or of any op under a tape or `detect_anomaly`."""
        if not self._built_in:
            self._check_call(inputs, args)
        try:
            if mode.tape and self._composite:
                with using(grad=False, anomaly=False):
                    out: Tensor = self.forward(*inputs, **args)
            else:
                out = wrap(self._evaluate([x._data for x in inputs], args))
                if mode.tape:
                    mode.tape.applied(self, inputs, args, out)
        except ValueError as error:
            raise self._misfit(inputs, error) from None
        if mode.anomaly:
            out._line = user_line()
            anomaly.check_forward(self, inputs, out)
        return out

    def _evaluate(self, values: Sequence[Any], args: Mapping[str, Any]) -> Any:
        """The forward on bare values, unseen by any tape, as a value that a tensor can own."""
        with using(grad=False, tape=None, anomaly=False), np.errstate(all="ignore"):
            if self._built_in:
                return self.forward(*values, **args)
            return to_array(self.forward(*map(read_only, values), **args))

    def _check_call(self, inputs: Sequence[Tensor], args: dict[str, Any]) -> None:
        if isinstance(self.gradients, tuple) and len(self.gradients) != len(inputs):
            raise TypeError(
                f"{self.name} has {len(self.gradients)} gradient rule(s) but was given "
                f"{len(inputs)} input(s). Give a rule for each input, and pass settings by keyword."
            )
        for key, value in args.items():
            if isinstance(value, Tensor):
                if value._needs_grad:
                    raise TypeError(
                        f"{self.name}: the keyword argument {key} is static and would get no "
                        "gradient. Pass the tensor by position, or detach() it."
                    )
                args[key] = value.item() if value._weak and not value.ndim else value.numpy()
            elif isinstance(value, np.ndarray):
                args[key] = value.copy()

    def _misfit(self, inputs: Sequence[Tensor], error: ValueError) -> ValueError:
        """NumPy's complaint, with the op and the shapes that caused it."""
        if not (self._built_in and self.pure):
            return error
        shapes = " and ".join(str(x.shape) for x in inputs[:8])
        if self.elementwise and "broadcast" in str(error):
            return ValueError(
                f"{self.name}: the shapes {shapes} do not broadcast. Counted from the last axis, "
                "lengths must be equal or 1; reshape an operand so that they are."
            )
        if self.name == "matmul":
            return ValueError(
                f"matmul: the shapes {shapes} do not fit. (..., n, k) @ (..., k, m) needs the "
                "same k on both sides; transpose or reshape an operand, or use * for a scalar."
            )
        return ValueError(f"{self.name} of shape {shapes}: {error}")

    def __repr__(self) -> str:
        return f"Op({self.name!r})"

    def __deepcopy__(self, memo: object) -> Op:
        return self

    def __reduce_ex__(self, protocol: Any) -> Any:
        return (_built_in, (self.name,)) if self._built_in else super().__reduce_ex__(protocol)


def _built_in(name: str) -> Op:
    return BUILT_IN[name]


def primitive(
    name: str,
    forward: Callable[..., Any],
    gradients: Gradients,
    *,
    elementwise: bool = False,
    pure: bool = True,
    composite: bool = False,
    keeps: Sequence[Rule | None] | None = None,
) -> Op:
    """One of the package's own ops. Its forward must return fresh memory, and is not checked.

    A `composite` forward is written in other ops, and a tape sees those in its place.
    `keeps[i](out, *inputs)` marks the elements of input i that reach the output. The rest get a
    gradient of exactly zero, and so does all elementwise work that led only to them.
    """
    op = BUILT_IN[name] = Op(name, forward, gradients, elementwise=elementwise, pure=pure)
    op._built_in, op._composite, op._keeps = True, composite, keeps
    op._arity = forward.nin if isinstance(forward, np.ufunc) else 0
    return op


def _node(value: Any, op: Op, inputs: tuple[Tensor, ...], args: Mapping[str, Any]) -> Tensor:
    node = _new(Tensor)
    node._data = value
    node.op = op
    node.inputs = inputs
    node.args = args
    node.name = node._grad = None
    node._needs_grad = True
    node._scope = SCOPE.get()
    node._stamp = tick()
    return node


def as_operator(op: Op, *, reflected: bool) -> Callable[[Tensor, TensorLike], Tensor]:
    """A built-in differentiable op of two inputs, as a method such as `__mul__` or `__rmul__`.

    A graph of scalars is nearly all overhead, so the usual case goes straight to its node.
    """
    forward, call = op.forward, op.__call__

    def method(self: Tensor, other: TensorLike) -> Tensor:
        mode = MODE.get()
        usual = self._needs_grad and mode.plain and mode.grad
        if usual and type(other) in _NUMBERS:
            other = _new(Tensor)._start(self._data.dtype.type(other))
        elif not (usual and isinstance(other, Tensor) and not other._weak):
            return call(other, self) if reflected else call(self, other)
        a, b = inputs = (other, self) if reflected else (self, other)
        try:
            return _node(forward(a._data, b._data), op, inputs, NO_ARGS)
        except ValueError as error:
            raise op._misfit(inputs, error) from None

    return method


def read_only(value: Any) -> Any:
    """A view for users' forwards and rules, which must not write into a tensor."""
    view = np.asarray(value).view()
    view.flags.writeable = False
    return view


def as_operands(operands: Sequence[TensorLike]) -> list[Tensor]:
    """Tensors for all operands. A number or a list takes the float dtype of the others."""
    if len(operands) == 2:  # by far the commonest case: a float tensor and a Python number
        a, b = operands
        number, x = (a, b) if type(a) in _NUMBERS else (b, a)
        if type(number) in _NUMBERS and type(x) is Tensor and x._data.dtype.kind == "f":
            constant = _constant(number, x._data.dtype)
            return [x, constant] if x is a else [constant, x]
    firm = [None if _is_weak(x) else as_tensor(x) for x in operands]
    dtypes = [x.dtype for x in firm if x is not None]
    common = np.result_type(*dtypes) if dtypes else np.dtype(bool)
    return [_adapt(x, common) if t is None else t for x, t in zip(operands, firm, strict=True)]


def _constant(number: float, dtype: np.dtype[Any]) -> Tensor:
    tensor = _new(Tensor)._start(dtype.type(number))
    if tape := MODE.get().tape:
        tape.created(tensor, None)
    return tensor


def _is_weak(x: TensorLike) -> bool:
    if isinstance(x, Tensor):
        return x._weak
    return isinstance(x, int | float | np.number | list | tuple | range)


def _adapt(x: TensorLike, common: np.dtype[Any]) -> Tensor:
    if common.kind == "f" and type(x) in _NUMBERS:
        return _constant(x, common)
    if common.kind in "iu" and type(x) is int and np.iinfo(common).min <= x <= np.iinfo(common).max:
        return _constant(x, common)
    tensor = Tensor(x)
    if common.kind == "f" and tensor.dtype.kind != "b":
        return tensor.astype(common, copy=False)
    return tensor
