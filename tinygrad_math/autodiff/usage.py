"""Which elements of an op's inputs are used, given which elements of its result are.

What is not used adds exactly zero to a gradient, even where its own slope is NaN or infinite.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from . import ops
from .interface.arrays import masked
from .mode import MODE
from .sparse import ALL, Mask, Masked, Sparse, any_to, dense, restricted, simplest
from .tensor import Tensor, as_tensor


def usage_of(node: Tensor, g: Sparse, arguments: list[Any]) -> Masked | _Crossing:
    """What gives the results of the node's rules the zeros that follow from those of g.

    A product's rule sums over rows, so its unused rows are set to 0 in the rules' `arguments`.
    """
    op: Any = node.op
    if op.elementwise:
        return g if isinstance(g, Masked) else Masked(g.dense(), *g.masks())
    mask, firm = g.masks()
    masks = _across(node, simplest(mask))
    if op.is_product:
        for i, used in enumerate(masks[:2], start=2):  # after g and the result
            arguments[i] = masked(arguments[i], used) if used.size > 1 else arguments[i]
    return _Crossing(masks, firm is not ALL)


class _Crossing(NamedTuple):
    """The masks of the inputs of an op that is not elementwise."""

    masks: list[Mask]
    is_firm: bool

    def carried_to(self, part: Any, node: Any, i: int) -> Any:
        mask = self.masks[i]
        return restricted(part, mask, mask if self.is_firm else ALL, node.op.is_linear)


def _across(node: Tensor, mask: Mask) -> list[Mask]:
    """The inputs' masks, from the result's."""
    op: Any = node.op
    if mask.ndim and op.usage_rule:
        mask = ops.shapes.shaped(mask, (1,) * (node.ndim - mask.ndim) + mask.shape)
        return list(map(simplest, op.usage_rule(mask, *node.inputs, **node.args)))
    if mask.ndim and op.is_linear:
        return [ALL if x is None else simplest(dense(x) != 0) for x in _counts(node, mask)]
    return [simplest(any_to(mask, ()))] * len(node.inputs)  # any element may use every input


def _counts(node: Tensor, mask: Mask) -> Any:
    """How often each element of each input is used: a linear op's own rules, run on the mask."""
    op: Any = node.op
    g, inputs = ops.shapes.counted(mask, node.shape), node.inputs
    if not MODE.get().tapes:
        inputs = tuple(x._value for x in inputs)
    elif any(x.dtype.kind != "f" for x in inputs):  # an index, which the tape must see being used
        g = as_tensor(g)
    if callable(op.gradients):
        return op.gradients(g, node, *inputs, **node.args)
    return [rule(g, node, *inputs, **node.args) for rule in op.gradients]


def steep_nodes(nodes: Sequence[Any]) -> list[Tensor]:
    """The nodes whose slope can be infinite or NaN though their inputs are finite."""
    return [x for x in nodes if x.op.is_steep and not _is_guarded(x)]


def _is_guarded(node: Any) -> bool:
    """Whether the node keeps away from where its op is steep, in one of the ways that layers do."""
    e, op, x = ops.elementwise, node.op, node.inputs[-1]
    if op is e.fixed_power:
        return node.args["exponent"] in range(9)
    if op is e.expm1:  # as in elu
        return x.op is e.piecewise
    if op is e.divide and x.op is e.sqrt:
        return _is_guarded(x)
    if op in (e.divide, e.sqrt) and x.op is e.add:  # mean(d²) + ε, or 1 + |z|
        term, number = sorted(x.inputs, key=_is_number)
        term = term.inputs[0] if term.op is ops.reductions.average else term
        return _is_number(number) and term.op in (e.square, e.abs)
    return op is e.divide and _is_number(x)


def _is_number(x: Tensor) -> bool:
    return not (x.ndim or x._needs_grad or x.op)  # in a transform, only `op` tells
