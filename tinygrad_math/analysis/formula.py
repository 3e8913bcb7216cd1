"""A function's graph read as a formula over the real numbers.

A branch asks an oracle for the sign of what it switches on, so one reading gives one smooth
formula. So does every op that is not defined everywhere: its sign decides whether it is.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import numpy as np

from ..autodiff import effects
from ..autodiff import elementwise as ops
from ..autodiff.mode import using
from ..autodiff.op import Op
from ..autodiff.tensor import Tensor, as_tensor
from ..autodiff.trace import Node, Tracer, needed
from .expressions import ONE, ZERO, Expr, OutOfReach, Z, call, exact

MAX_OPS = 200


class Oracle(Protocol):
    def __call__(self, e: Expr, abrupt: bool = False) -> int:
        """The sign of e: −1, 0 or 1. `abrupt` says that the result may jump where e is 0."""


Formula: TypeAlias = Callable[[Expr, Oracle], "Expr | None"]
"""Gives φ at a formula, or None where φ is not defined."""

Rule: TypeAlias = Callable[..., "Expr | None"]


class Unsettled(Exception):
    """No single formula describes the function here."""


def _truth(holds: bool) -> Expr:
    return ONE if holds else ZERO


def _power(sign: Oracle, base: Expr, exponent: Expr) -> Expr | None:
    if exponent.is_number:
        p = exponent.constant
        if p.denominator == 1:
            return base**p if p >= 0 or sign(base) else None
        return base**p if sign(base) > 0 else ZERO if sign(base) == 0 and p > 0 else None
    if sign(base, True) > 0:
        return call("exp", exponent * call("log", base))
    if sign(base, True) < 0:
        raise Unsettled  # it is defined only where the exponent is whole
    return {1: ZERO, 0: ONE, -1: None}[sign(exponent, True)]


def _comparison(*signs: int) -> Rule:
    return lambda sign, a, b: _truth(sign(a - b, True) in signs)


def _smooth(name: str) -> Rule:
    return lambda sign, x: call(name, x)


_EVERYWHERE = ("exp", "expm1", "sin", "cos", "arctan", "sinh", "cosh", "tanh", "erf", "sigmoid")

RULES: dict[Op, Rule] = {
    **{getattr(ops, name): _smooth(name) for name in (*_EVERYWHERE, "softplus")},
    ops.add: lambda sign, a, b: a + b,
    ops.subtract: lambda sign, a, b: a - b,
    ops.multiply: lambda sign, a, b: a * b,
    ops.divide: lambda sign, a, b: a / b if sign(b) else None,
    ops.negative: lambda sign, x: -x,
    ops.square: lambda sign, x: x**2,
    ops.sqrt: lambda sign, x: _power(sign, x, exact(0.5)),
    ops.fixed_power: lambda sign, x, exponent: _power(sign, x, _constant(exponent)),
    ops.variable_power: _power,
    ops.log: lambda sign, x: call("log", x) if sign(x) > 0 else None,
    ops.log1p: lambda sign, x: call("log1p", x) if sign(1 + x) > 0 else None,
    ops.tan: lambda sign, x: call("sin", x) / call("cos", x) if sign(call("cos", x)) else None,
    ops.absolute: lambda sign, x: x if sign(x) >= 0 else -x,
    ops.relu: lambda sign, x: x if sign(x) > 0 else ZERO,
    ops.maximum: lambda sign, a, b: a if sign(a - b) >= 0 else b,
    ops.minimum: lambda sign, a, b: a if sign(a - b) <= 0 else b,
    ops.sign: lambda sign, x: exact(sign(x, True)),
    ops.step: lambda sign, x: _truth(sign(x, True) >= 0),
    ops.less: _comparison(-1),
    ops.less_equal: _comparison(-1, 0),
    ops.greater: _comparison(1),
    ops.greater_equal: _comparison(0, 1),
    ops.equal: _comparison(0),
    ops.not_equal: _comparison(-1, 1),
    ops.bitwise_and: lambda sign, a, b: a * b,
    ops.bitwise_or: lambda sign, a, b: a + b,
    ops.invert: lambda sign, x: 1 - x,
    ops.cast: lambda sign, x, dtype: x,
    ops.select: lambda sign, condition, a, b: a if condition is ONE else b,
}

# The operand that settles an op alone, even if the other is not defined; and the one it ignores.
_DECISIVE = {ops.bitwise_and: ZERO, ops.bitwise_or: ONE}
_NEUTRAL = {ops.maximum: -math.inf, ops.minimum: math.inf}


def _constant(value: Any) -> Expr:
    distinct = np.unique(value)
    if distinct.size != 1:
        raise OutOfReach(
            f"It holds a constant of shape {np.shape(value)} whose entries differ, so it is "
            "several functions. Analyse each with a single number in that place."
        )
    if not np.isfinite(distinct[0]):
        raise OutOfReach(f"It holds the constant {distinct[0]}, which is not a real number.")
    return exact(distinct[0].item())


class _Reader(Tracer):
    """A tracer that takes parameters as constants, and leaves exp(1) as it is: folding rounds."""

    def __init__(self) -> None:
        super().__init__()
        self.fixed: set[Node] = set()
        """The results of ops that depend on constants alone."""

    def node(self, tensor: Tensor) -> Node:
        if tensor not in self.current:
            self.add(tensor, value=np.array(tensor._data))
        return self.current[tensor]

    def applied(
        self, op: Op, inputs: Sequence[Tensor], args: Mapping[str, Any], out: Tensor
    ) -> None:
        nodes = tuple(map(self.node, inputs))
        ignored = [op in _NEUTRAL and bool(np.all(x.value == _NEUTRAL[op])) for x in nodes]
        fixed = op.pure and all(x.value is not None or x in self.fixed for x in nodes)
        if any(ignored):  # a bound that `clip` was not given
            self.add(
                out,
                op=ops.cast,
                inputs=(nodes[1 - ignored.index(True)],),
                args={"dtype": out.dtype},
            )
        elif op in RULES and op is not ops.cast:
            self.add(out, op=op, inputs=nodes, args=args)
        elif fixed and not op.elementwise:  # such as softmax(a)[0], a weight in a mixture
            self.created(out, None)
        else:
            super().applied(op, inputs, args, out)
        if fixed:
            self.fixed.add(self.current[out])

    def assigning(self, tensor: Tensor, value: Tensor) -> None:
        raise OutOfReach("It changes a tensor as it runs. Analyse a module after eval().")


def _check(node: Node) -> None:
    """Refuse an op that has no meaning as a function of real numbers."""
    assert node.op is not None
    name, kinds = node.op.name, {x.dtype.kind for x in node.inputs}
    if not node.op.pure:
        raise OutOfReach(f"It is random or has an effect ({name}). Analyse a module after eval().")
    if not node.op.elementwise:
        raise OutOfReach(
            f"It is not elementwise: {name} lets an output depend on other inputs than its own. "
            "For a network, see lipschitz_bound and is_injective."
        )
    if node.op not in RULES:
        raise OutOfReach(
            f"The op {name!r} has no interval rule. Write the function in the built-in ops."
        )
    bitwise = node.op in (ops.bitwise_and, ops.bitwise_or, ops.invert)
    if node.dtype.kind in "iu" and (bitwise or "f" in kinds or node.dtype != np.int64):
        raise OutOfReach(
            f"The op {name!r} has no interval rule for a result of {node.dtype}, which may be cut "
            "off or wrap round. Compute in floats."
        )


@dataclass(frozen=True)
class Graph:
    """A traced function, as a Formula. Step 0 is z; a step is a constant, or an op on steps."""

    steps: tuple[Expr | tuple[Op, tuple[int, ...], tuple[tuple[str, Any], ...], bool], ...]

    def __call__(self, z: Expr, sign: Oracle) -> Expr | None:
        known: dict[int, Expr | None] = {0: z}

        def value(index: int) -> Expr | None:
            if index not in known:
                step = self.steps[index]
                known[index] = step if isinstance(step, Expr) else apply(*step)
            return known[index]

        def apply(op: Op, inputs: tuple[int, ...], args: Any, boolean: bool) -> Expr | None:
            if op is ops.select:  # the branch not taken is never read
                condition = value(inputs[0])
                return condition and value(inputs[1 if condition is ONE else 2])
            operands = list(map(value, inputs))
            if op in _DECISIVE and _DECISIVE[op] in operands:
                return _DECISIVE[op]
            if None in operands:
                return None
            result = RULES[op](sign, *operands, **dict(args))
            return result and _truth(sign(result, True) != 0) if boolean else result

        return value(len(self.steps) - 1)


def _trace(function: Callable[..., Any], shape: tuple[int, ...], at: float) -> Graph:
    reader, z = _Reader(), Tensor(np.full(shape, at))
    start = reader.add(z)
    with using(tape=reader, anomaly=False), warnings.catch_warnings(action="ignore"):
        result = function(z)
        if result is None or isinstance(result, tuple | dict | str):
            raise TypeError(f"An activation returns one tensor, not {type(result).__name__}.")
        end = reader.node(as_tensor(result))
    if reader.escapes:
        raise OutOfReach(
            f"Python reads its value, so one graph does not describe it. {reader.escapes[0]}. "
            "Use tm.where in place of `if`, and tm's functions in place of math's."
        )
    nodes = [node for node in needed(reader.nodes, [start, end]) if node.op is not effects.check]
    nodes = needed(nodes, [start, end])
    for node in sorted(nodes, key=lambda node: bool(node.op and node.op.elementwise)):
        if node.op:
            _check(node)
    if end.shape not in (shape, ()):
        raise OutOfReach(f"It is not elementwise: the shape {shape} comes out as {end.shape}.")
    if len(nodes) > MAX_OPS:
        raise OutOfReach(f"It has {len(nodes)} ops and constants, and the limit is {MAX_OPS}.")
    index = {node: i for i, node in enumerate(nodes)}

    def step(node: Node) -> Any:
        if node.op is None:
            return Z if node is start else _constant(node.value)
        inputs = tuple(index[x] for x in node.inputs)
        return node.op, inputs, tuple(node.args.items()), node.dtype.kind == "b"

    return Graph(tuple(map(step, nodes)))


def read(function: Callable[..., Any]) -> Graph:
    """The function's graph, which must be the same for inputs of two shapes and values."""
    try:
        first, second = _trace(function, (1, 1), 0.5), _trace(function, (2, 3, 5), 0.75)
    except (ValueError, IndexError) as error:
        raise OutOfReach(f"It cannot be applied to each number on its own: {error}") from None
    if first != second:
        raise OutOfReach(
            "It differs from one call to the next, so it depends on its input's shape, a counter, "
            "a random draw or work done in another thread."
        )
    return first
