"""A function's graph read as a formula over the real numbers.

A branch asks an oracle for the sign of what it switches on, so one reading gives one smooth
formula. So does every op that is not defined everywhere: its sign decides whether it is.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Protocol, TypeAlias

import numpy as np

from ...autodiff import Op, Tensor
from ...autodiff.internal import Array, array_of, as_tensor
from ...autodiff.ops import effects
from ...autodiff.ops import elementwise as ops
from ...autodiff.program import (
    Impure,
    Node,
    Program,
    first_difference,
    pruned,
    record_pure,
    simplified,
)
from .expressions import ONE, ZERO, Expr, OutOfReach, call, exact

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
    ops.abs: lambda sign, x: x if sign(x) >= 0 else -x,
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


def _folds(node: Node) -> bool:
    """Whether an op on constants, such as softmax(a)[0], becomes one. exp(1) would be rounded."""
    assert node.op is not None
    if node.op is ops.cast:
        return node.inputs[0].value is not None
    readable = node.op in RULES or node.op.expansion_rule
    return not node.op.elementwise or (node.op.built_in and not readable)


def _record(function: Callable[..., Any], z: Array) -> Program:
    """The function's program, with its parameters as constants and without its checks."""

    def applied(z: Tensor) -> Tensor:
        result = function(z)
        if result is None or isinstance(result, tuple | dict | str):
            raise TypeError(f"An activation returns one tensor, not {type(result).__name__}.")
        return as_tensor(result)

    try:
        with warnings.catch_warnings(action="ignore"):
            program = record_pure(applied, z)
    except Impure as error:
        raise OutOfReach(
            "It changes a tensor as it runs. Analyse a module after eval()."
            if error.assigns
            else f"Python reads its value, so one graph does not describe it. {error.where}. "
            "Use tm.where in place of `if`, and tm's functions in place of math's."
        ) from None
    for state in program.state:
        state.value.value = np.array(array_of(state.tensor))
    nodes = [node for node in program.nodes if node.op is not effects.check]
    program = simplified(replace(program, nodes=nodes, state=[]), lambda x: x.op in RULES, _folds)
    for node in program.nodes:
        if node.op in _NEUTRAL:  # a bound that `clip` was not given is left out
            others = tuple(x for x in node.inputs if not np.all(x.value == _NEUTRAL[node.op]))
            if len(others) == 1:
                node.op, node.inputs, node.args = ops.cast, others, {"dtype": node.dtype}
    return pruned(program)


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
        raise OutOfReach(f"The op {name!r} has no interval rule. Write the function in other ops.")
    bitwise = node.op in (ops.bitwise_and, ops.bitwise_or, ops.invert)
    if node.dtype.kind in "iu" and (bitwise or "f" in kinds or node.dtype != np.int64):
        raise OutOfReach(
            f"The op {name!r} has no interval rule for a result of {node.dtype}, which may be cut "
            "off or wrap round. Compute in floats."
        )


def _checked(function: Callable[..., Any], shape: tuple[int, ...], at: float) -> Program:
    program = _record(function, np.full(shape, at))
    nodes, [end] = program.nodes, program.outputs
    for node in sorted(nodes, key=lambda node: bool(node.op and node.op.elementwise)):
        if node.op:
            _check(node)
    if end.shape not in (shape, ()):
        raise OutOfReach(f"It is not elementwise: the shape {shape} comes out as {end.shape}.")
    if len(nodes) > MAX_OPS:
        raise OutOfReach(f"It has {len(nodes)} ops and constants, and the limit is {MAX_OPS}.")
    return program


def _evaluate(
    program: Program, constants: Mapping[Node, Expr], z: Expr, sign: Oracle
) -> Expr | None:
    known: dict[Node, Expr | None] = {**constants, program.inputs[0]: z}

    def value(node: Node) -> Expr | None:
        if node not in known:
            known[node] = apply(node)
        return known[node]

    def apply(node: Node) -> Expr | None:
        assert node.op is not None
        if node.op is ops.select:  # the branch not taken is never read
            condition = value(node.inputs[0])
            return condition and value(node.inputs[1 if condition is ONE else 2])
        operands = list(map(value, node.inputs))
        if node.op in _DECISIVE and _DECISIVE[node.op] in operands:
            return _DECISIVE[node.op]
        if None in operands:
            return None
        result = RULES[node.op](sign, *operands, **node.args)
        return result and _truth(sign(result, True) != 0) if node.dtype == bool else result

    return value(program.outputs[0])


def read(function: Callable[..., Any]) -> Formula:
    """The function's formula, which must be the same for inputs of two shapes and values."""
    try:
        first, second = _checked(function, (1, 1), 0.5), _checked(function, (2, 3, 5), 0.75)
    except (ValueError, IndexError) as error:
        raise OutOfReach(f"It cannot be applied to each number on its own: {error}") from None
    constants = {x: _constant(x.value) for x in first.nodes + second.nodes if x.value is not None}
    if first_difference(first, second, lambda x: (constants.get(x), x.args, x.dtype)) is not None:
        raise OutOfReach(
            "It differs from one call to the next, so it depends on its input's shape, a counter, "
            "a random draw or work done in another thread."
        )
    return partial(_evaluate, first, constants)
