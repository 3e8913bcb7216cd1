"""How each op is written down: its title, its operands' marks and its local derivatives."""

from __future__ import annotations

from collections.abc import Sequence

from ..labels import number
from .outline import Vertex

_TITLES = {
    "add": "+",
    "multiply": "×",
    "subtract": "① − ②",
    "divide": "① / ②",
    "power": "① ^ ②",
    "matmul": "① @ ②",
    "negative": "negate",
}
_ROLES = {
    "linear": ("", "W", "b"),
    "where": ("if", "then", "else"),
    "clip": ("x", "low", "high"),
}
_SYMMETRIC = {"add", "multiply", "maximum", "minimum"}

# ∂out/∂operand of an elementwise op, in its operands {0} and {1} and its result {out}.
_SLOPES = {
    "add": ("1", "1"),
    "subtract": ("1", "−1"),
    "multiply": ("{1}", "{0}"),
    "divide": ("1 / {1}", "−{out} / {1}"),
    "power": ("{1} · {0}^({1} − 1)", "{out} · ln({0})"),
    "negative": ("−1",),
    "square": ("2 · {0}",),
    "sqrt": ("1 / (2 · {out})",),
    "abs": ("sign({0})",),
    "exp": ("{out}",),
    "log": ("1 / {0}",),
    "sin": ("cos({0})",),
    "cos": ("−sin({0})",),
    "tanh": ("1 − {out}²",),
    "sigmoid": ("{out} · (1 − {out})",),
    "softplus": ("sigmoid({0})",),
    "relu": ("1 if {0} > 0 else 0",),
}
# The operand's whole share of the gradient {g}, for products of matrices.
_PRODUCTS = {
    "matmul": ("{g} @ {1}ᵀ", "{0}ᵀ @ {g}"),
    "linear": ("{g} @ {1}", "({g})ᵀ @ {0}", "the sum of the rows of {g}"),
}
_INFIX = {"add": "+", "subtract": "−", "multiply": "·", "divide": "/", "power": "^", "matmul": "@"}


def _key(node: Vertex) -> str:
    """The op's name in the tables, which know nothing of a user's op that has the same one."""
    assert node.op is not None
    return node.op.name if node.op.built_in else ""


def is_loss(node: Vertex) -> bool:
    """Whether the node is one of the losses that are a single op of (prediction, target)."""
    return bool(node.op) and (_key(node).endswith("_loss") or "cross_entropy" in _key(node))


def title(node: Vertex) -> str:
    assert node.op is not None
    if _key(node) == "pow":
        return f"^ {number(node.args['exponent'])}"
    if _key(node) == "linear":
        return "x Wᵀ + b" if len(node.inputs) == 3 else "x Wᵀ"
    axis = node.args.get("axis") if node.ndim else None
    if isinstance(axis, tuple) and len(axis) == 1:
        axis = axis[0]
    suffix = f", axis {axis}" if isinstance(axis, int | tuple) else ""
    return _TITLES.get(_key(node), node.op.name) + suffix


def operand_mark(node: Vertex, i: int) -> str:
    """What tells operand i from the others, or "" where their order does not matter."""
    if _key(node) in _ROLES:
        return _ROLES[_key(node)][i]
    if is_loss(node):
        return "target" if i else ""
    if len(node.inputs) == 1 or _key(node) in _SYMMETRIC:
        return ""
    return chr(ord("①") + i) if i < 10 else f"({i + 1})"


def expression(node: Vertex, operands: Sequence[str]) -> str:
    """The op applied to operands of these names."""
    assert node.op is not None
    key = _key(node)
    if key in _INFIX:
        return f" {_INFIX[key]} ".join(operands)
    if key == "linear":
        return " + ".join([f"{operands[0]} @ {operands[1]}ᵀ", *operands[2:]])
    if key in ("square", "pow"):
        return operands[0] + ("²" if key == "square" else f" {title(node)}")
    return f"{node.op.name}({', '.join([*operands[:6], *['…'] * (len(operands) > 6)])})"


def slope(node: Vertex, i: int, out: str, operands: Sequence[str]) -> str | None:
    """The formula of ∂node/∂operand i, for the ops that a first course meets."""
    if _key(node) == "pow":
        power = node.args["exponent"]
        return f"{number(power)} · {operands[0]}^({number(power - 1)})"
    return _SLOPES[_key(node)][i].format(*operands, out=out) if _key(node) in _SLOPES else None


def product(node: Vertex, i: int, g: str, operands: Sequence[str]) -> str | None:
    """The formula of operand i's share of the gradient `g`, if the op multiplies matrices."""
    if _key(node) in _PRODUCTS and all(x.ndim == 2 for x in node.inputs[:2]):
        return _PRODUCTS[_key(node)][i].format(*operands, g=g)
    return None
