"""How each op is written down: its title, its operands' marks and its local derivatives."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...autodiff.ops.indexing import ARRAY
from ..labels import number, shown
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
# Each operand's whole share of the gradient {g}, by the op and its first operands' dimensions.
_SHARES: dict[tuple[object, ...], tuple[str, ...]] = {
    ("matmul", 2, 2): ("{g} @ {1}ᵀ", "{0}ᵀ @ {g}"),
    ("matmul", 2, 1): ("outer({g}, {1})", "{0}ᵀ @ {g}"),
    ("matmul", 1, 2): ("{1} @ {g}", "outer({0}, {g})"),
    ("matmul", 1, 1): ("{g} × {1}", "{g} × {0}"),
    ("linear", 2, 2): ("{g} @ {1}", "({g})ᵀ @ {0}", "sum({g}, axis=0)"),
    ("linear", 1, 2): ("{g} @ {1}", "outer({g}, {0})", "{g}"),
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


def is_arithmetic(node: Vertex) -> bool:
    """Whether short numbers give the op a result that may be written exactly."""
    return _key(node) in ("add", "subtract", "multiply", "divide", "square", "negative", "relu")


def expression(node: Vertex, operands: Sequence[str]) -> str:
    """The op applied to operands of these names. It names the first six."""
    assert node.op is not None
    key = _key(node)
    if key == "multiply" and all(x.size > 1 for x in node.inputs):
        return " ⊙ ".join(operands)
    if key in _INFIX:
        return f" {_INFIX[key]} ".join(operands)
    if key == "linear":
        return " + ".join([f"{operands[0]} @ {operands[1]}ᵀ", *operands[2:]])
    if key in ("square", "pow"):
        return operands[0] + ("²" if key == "square" else f"^{_exponent(node)}")
    if key == "negative":
        return f"−{operands[0]}"
    if key == "output":
        return f"{operands[0]}[{node.args['index']}]"
    if key == "index":
        arrays = iter(operands[1:])
        parts = (next(arrays, "…") if k == ARRAY else _index(k) for k in node.args["key"])
        return f"{operands[0]}[{', '.join(parts)}]"
    settings = [
        f"{name}={_setting(value)}"
        for name, value in node.args.items()
        if value is not None and value is not False and (node.ndim or name != "axis")
    ]
    more = ["…"] * (len(node.inputs) > 6)
    return f"{node.op.name}({', '.join([*operands[:6], *more, *settings])})"


def _index(part: object) -> str:
    if isinstance(part, slice):
        ends = [part.start, part.stop, *[part.step] * (part.step is not None)]
        return ":".join("" if end is None else str(end) for end in ends)
    return "..." if part is Ellipsis else str(part)


def _setting(value: object) -> str:
    is_plain = isinstance(value, int | float | str | tuple | np.number | np.dtype)
    return shown(value) if is_plain and len(str(value)) <= 30 else "…"


def _exponent(node: Vertex) -> str:
    return factor(str(node.args["exponent"]).replace("-", "−"))


def factor(term: str) -> str:
    """The term, in brackets if it needs them inside a product."""
    return f"({term})" if term.startswith("−") or " " in term else term


def slope(node: Vertex, i: int, out: str, operands: Sequence[str]) -> str | None:
    """The formula of ∂node/∂operand i, for the ops that a first course meets."""
    if _key(node) == "pow":
        power = node.args["exponent"]
        lower = factor(number(power - 1)) if power in range(-99, 99) else f"({_exponent(node)} − 1)"
        return f"{_exponent(node)} · {operands[0]}^{lower}" if power else "0"
    return _SLOPES[_key(node)][i].format(*operands, out=out) if _key(node) in _SLOPES else None


def share(node: Vertex, i: int, g: str, operands: Sequence[str]) -> str | None:
    """The formula of operand i's share of the gradient `g`, for the usual ops on arrays."""
    key, x = _key(node), node.inputs[i]
    if key == "reshape":
        return f"reshape({g}, {x.shape})"
    if key in ("sum", "mean") and not node.ndim:
        return f"{g} × ones({x.shape})" + (f" / {x.size}" if key == "mean" else "")
    if key == "mse_loss" and not node.ndim and node.inputs[1 - i].shape == x.shape:
        each = f" / {x.size}" if node.args["reduction"] == "mean" else ""
        return f"{g} × 2 · ({operands[i]} − {operands[1 - i]}){each}"
    formulas = _SHARES.get((key, *(x.ndim for x in node.inputs[:2])))
    if key == "linear" and i == 0:  # whatever the batch's axes
        formulas = _SHARES["linear", 2, 2]
    return formulas[i].format(*operands, g=g) if formulas else None
