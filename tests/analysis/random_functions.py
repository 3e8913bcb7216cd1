"""Random expressions that both the engine and mpmath can evaluate."""

import functools
import operator

import mpmath
from mpmath import mpf

import tinygrad_math as tm
from tinygrad_math.nn import functional as F

DIGITS = 300
CONSTANTS = [0, 1, -1, 2, -2, 0.5, -0.5, 3, 0.1, -0.3, 1.7, 0.01]


class Undefined(Exception):
    """The expression has no real value at this point."""


class Doubtful(Exception):
    """mpmath's precision cannot be trusted to settle this point."""


def sign(x):
    if 0 < abs(x) < mpf(10) ** (50 - DIGITS):
        raise Doubtful
    return mpmath.sign(x)


def within(reach, f):
    def guarded(x):
        if abs(x) > reach:
            raise Doubtful
        return f(x)

    return guarded


def given(defined, f):
    def guarded(*xs):
        if not defined(*xs):
            raise Undefined
        return f(*xs)

    return guarded


def power(a, b):
    if abs(b) > 1e4 or (sign(a) < 0 and b == mpmath.floor(b)):
        raise Doubtful
    return given(lambda a, b: sign(a) > 0 or (a == 0 and sign(b) >= 0), operator.pow)(a, b)


SMOOTH = {
    "tanh": (tm.tanh, within(100, mpmath.tanh)),
    "sigmoid": (tm.sigmoid, within(200, lambda x: 1 / (1 + mpmath.exp(-x)))),
    "softplus": (F.softplus, within(200, lambda x: mpmath.log1p(mpmath.exp(x)))),
    "erf": (tm.erf, within(14, mpmath.erf)),
    "exp": (tm.exp, within(200, mpmath.exp)),
    "expm1": (tm.expm1, within(200, mpmath.expm1)),
    "sin": (tm.sin, within(1e20, mpmath.sin)),
    "cos": (tm.cos, within(1e20, mpmath.cos)),
    "arctan": (tm.arctan, mpmath.atan),
    "sinh": (tm.sinh, within(200, mpmath.sinh)),
    "cosh": (tm.cosh, within(200, mpmath.cosh)),
    "neg": (operator.neg, operator.neg),
    "square": (tm.square, lambda x: x**2),
    "cube": (lambda x: x**3, lambda x: x**3),
}
ROUGH = {
    "relu": (tm.relu, lambda x: max(x, mpf(0))),
    "abs": (abs, abs),
    "step": (F.step, lambda x: mpf(sign(x) >= 0)),
    "sign": (tm.sign, sign),
    "log": (tm.log, given(lambda x: sign(x) > 0, mpmath.log)),
    "log1p": (tm.log1p, given(lambda x: sign(1 + x) > 0, mpmath.log1p)),
    "sqrt": (tm.sqrt, given(lambda x: sign(x) >= 0, mpmath.sqrt)),
    "tan": (tm.tan, within(1e20, mpmath.tan)),
    "abs^0.3": (lambda x: abs(x) ** 0.3, lambda x: abs(x * sign(x)) ** mpf(0.3)),
    "log(1+x²)": (lambda x: tm.log(1 + x * x), lambda x: mpmath.log1p(x * x)),
    "1/(1+x²)": (lambda x: (1 + x * x) ** -1, lambda x: 1 / (1 + x * x)),
}
ARITHMETIC = {name: (getattr(operator, name),) * 2 for name in ("add", "sub", "mul")}
BINARY = {
    "div": (operator.truediv, given(lambda a, b: sign(b), operator.truediv)),
    "max": (tm.maximum, max),
    "min": (tm.minimum, min),
    "pow": (tm.power, power),
}
COMPARISONS = {name: getattr(operator, name) for name in ("lt", "le", "gt", "ge", "eq")}
OPS = SMOOTH | ROUGH | ARITHMETIC | BINARY


def random_tree(rng, depth):
    """A nested tuple (op, operands...), whose leaves are "z" or numbers."""
    if not depth:
        return "z"

    def child(constant=0.0):
        if rng.random() < constant:
            return rng.choice(CONSTANTS)
        return random_tree(rng, rng.choice([depth - 1, depth - 1, 0]))

    table = rng.choices([SMOOTH, ROUGH, ARITHMETIC, BINARY, COMPARISONS], [6, 3, 7, 2, 1])[0]
    name = rng.choice(list(table))
    if table is COMPARISONS:
        return name, child(), child(0.8), child(0.2), child(0.2)
    if table is SMOOTH or table is ROUGH:
        return name, child()
    return name, *rng.sample([child(), child(0.4)], 2)


def as_function(tree):
    def evaluate(node, z):
        if not isinstance(node, tuple):
            return z if node == "z" else tm.Tensor(float(node))
        name, *operands = node[0], *(evaluate(child, z) for child in node[1:])
        if name in COMPARISONS:
            return tm.where(COMPARISONS[name](*operands[:2]), *operands[2:])
        return OPS[name][0](*operands)

    return functools.partial(evaluate, tree)


def exactly(node, z):
    """The tree's value at z, at mpmath's present precision."""
    if not isinstance(node, tuple):
        return mpf(z if node == "z" else node)
    if node[0] in COMPARISONS:
        side = sign(exactly(node[1], z) - exactly(node[2], z))
        return exactly(node[3 if COMPARISONS[node[0]](side, 0) else 4], z)
    return OPS[node[0]][1](*(exactly(child, z) for child in node[1:]))
