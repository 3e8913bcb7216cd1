"""The backward pass: one walk over the graph, from an output to what it was made of."""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from . import anomaly
from .indexing import Piece, assemble
from .mode import MODE, using
from .op import read_only
from .shapes import broadcast, sum_to
from .tensor import Tensor, TensorLike, as_tensor, wrap


def ancestors(root: Tensor) -> tuple[list[Tensor], set[Tensor]]:
    """The graph of `root`: its inner nodes, each after its inputs, and its leaves."""
    if root.op is None:
        return [], {root}
    inner, seen, leaves = [root], {root}, set()
    for node in inner:
        for x in node.inputs:
            if x.op is None:
                leaves.add(x)
            elif x not in seen:
                seen.add(x)
                inner.append(x)
    inner.sort(key=attrgetter("_stamp"))
    return inner, leaves


def backward(y: Tensor, grad: TensorLike | None = None) -> None:
    """Add ∂y/∂leaf to each leaf's `.grad`, and leave on each inner node its own gradient.

    A non-scalar needs `grad`, the gradient of some scalar with respect to it.
    """
    seed = _seed(y, grad)
    if y._needs_grad is False:
        raise RuntimeError(
            "backward: this tensor depends on nothing that requires a gradient. Make a leaf with "
            "requires_grad=True, and compute from it outside no_grad."
        )
    inner, leaves = ancestors(y)
    recording = MODE.get().tape is not None
    for x, g in _propagate(y, seed, inner, leaves, None, create_graph=False).items():
        if x.op is not None:
            x._grad = g
        elif recording:
            x.grad = g if x.grad is None else x.grad + g
        elif x._grad is None:
            x._grad = g
        else:
            x._grad = g + (x._grad._data if isinstance(x._grad, Tensor) else x._grad)


def gradients(
    y: TensorLike,
    xs: Tensor | Iterable[Tensor],
    grad: TensorLike | None = None,
    create_graph: bool = False,
) -> list[Tensor]:
    """∂y/∂x for each x, zeros where y does not depend on it. No `.grad` changes.

    With `create_graph` the results have graphs of their own, and can be differentiated again.
    """
    xs = [xs] if isinstance(xs, Tensor) else list(xs)
    for position, x in enumerate(xs):
        if not (isinstance(x, Tensor) and x._needs_grad):
            raise ValueError(
                f"gradients: xs[{position}] does not require a gradient, so no graph leads to it. "
                "Make it with tm.Tensor(data, requires_grad=True) before computing y."
            )
    return pull_back(as_tensor(y), xs, grad, create_graph)


def pull_back(
    y: Tensor, xs: Sequence[Tensor], grad: TensorLike | None, create_graph: bool
) -> list[Tensor]:
    """`gradients`, for any nodes of the graph."""
    seed = _seed(y, grad)
    inner, leaves = ancestors(y)
    wanted = set(xs)
    for node in inner:
        if not wanted.isdisjoint(node.inputs):
            wanted.add(node)
    found = _propagate(y, seed, inner, leaves, wanted, create_graph)
    results = []
    for x in xs:
        g = found[x] if x in found else np.zeros(x.shape, x.dtype)
        if isinstance(g, Tensor):  # it may be the seed, or serve two inputs
            with using(grad=create_graph):
                results.append(g.copy())
        else:
            results.append(Tensor(g))
    return results


def _seed(y: Tensor, grad: TensorLike | None) -> Any:
    if grad is None:
        if y.size != 1:
            raise ValueError(
                f"Only a scalar has a gradient of its own, and this tensor has shape {y.shape}. "
                "Reduce it with .sum() or .mean(), or pass grad= of the same shape."
            )
        return np.ones(y.shape, y.dtype)[()] if y.ndim else y.dtype.type(1)
    seed = as_tensor(grad).astype(y.dtype)
    if seed.shape != y.shape:
        raise ValueError(f"grad has shape {seed.shape}, but must have the output's, {y.shape}.")
    return seed


def _propagate(
    root: Tensor,
    seed: Any,
    inner: list[Tensor],
    leaves: set[Tensor],
    wanted: Container[Tensor] | None,
    create_graph: bool,
) -> dict[Tensor, Any]:
    """The gradient of every wanted node that the seed reaches; None wants all that need one."""
    mode = MODE.get()
    if any(x._needs_grad is None for x in leaves):
        raise RuntimeError(
            "Cannot differentiate through the result of a compiled function, which keeps no graph. "
            "Call backward inside the function, use tm.grad on it, or detach() the result."
        )
    if mode.tape:
        mode.tape.differentiating(inner)
    symbolic = create_graph or mode.tape is not None
    if symbolic:
        seed = as_tensor(seed)
    elif isinstance(seed, Tensor):
        seed = seed._data.copy()
    walk = _Walk(root, seed, symbolic, mode.anomaly)
    with using(grad=create_graph, anomaly=False), np.errstate(all="ignore"):
        walk.run(inner, wanted)
    return walk.found


class _Walk:
    """One backward pass, on arrays or, if `symbolic`, on tensors."""

    def __init__(self, root: Tensor, seed: Any, symbolic: bool, anomaly: bool) -> None:
        self.symbolic = symbolic
        self.anomaly = anomaly
        self.found: dict[Tensor, Any] = {root: seed}
        self.pieces: dict[Tensor, list[Piece]] = {}
        # The elements of a node that reach the root, where a choice discarded the others.
        self.live: dict[Tensor, Any] = {}

    def run(self, inner: list[Tensor], wanted: Container[Tensor] | None) -> None:
        found, pieces, live = self.found, self.pieces, self.live
        for node in reversed(inner):
            inputs, op, stamp = node.inputs, node.op, node._stamp
            assert op is not None
            for x in inputs:
                if x._stamp > stamp:
                    raise _changed_since(node, x)
            if pieces and node in pieces:
                self.add_pieces(node)
            g = found.get(node)
            if g is None:
                continue
            mask = live.pop(node, None) if live else None
            values = (node, *inputs) if self.symbolic else [node._data, *[x._data for x in inputs]]
            if not (op._built_in or self.symbolic):
                g, values = read_only(g), [read_only(value) for value in values]
            rules, joint = op.gradients, None
            for i, x in enumerate(inputs):
                if not (x._needs_grad if wanted is None else x in wanted):
                    continue
                if isinstance(rules, tuple):
                    if (rule := rules[i]) is None:
                        continue
                    part = rule(g, *values, **node.args)
                else:
                    joint = joint or _joint_rule(node, g, values)
                    if (part := joint[i]) is None:
                        continue
                self.add(node, i, g, values, part, mask)
        for leaf in list(pieces):
            self.add_pieces(leaf)

    def add(self, node: Tensor, i: int, g: Any, values: Any, part: Any, mask: Any) -> None:
        """Give input i of the node its part of the gradient, in its own shape and dtype."""
        op, x = node.op, node.inputs[i]
        assert op is not None
        if type(part) is Piece:
            self.pieces.setdefault(x, []).append(part)
            return
        if not op._built_in:
            part = _checked(node, i, part, self.symbolic)
            mask = mask if part.shape == node.shape else None
        elif self.symbolic:
            part = as_tensor(part)
        if op._keeps and (keeps := op._keeps[i]):
            kept = keeps(*values, **node.args)
            mask = kept if mask is None else mask & kept
            part = np.where(mask, part, 0)
        elif mask is not None and part is not g:
            part = np.where(mask, part, 0)
        unreduced = part
        if part.shape != x._data.shape:
            part = sum_to(part, x.shape)
        if part.dtype != x._data.dtype:
            part = part.astype(x.dtype)
        if self.anomaly:
            for made in (unreduced, part):
                anomaly.check_backward(node, i, g, made)
        if mask is not None and x.op is not None and x.op.elementwise:
            if unreduced.shape != x.shape:
                mask = sum_to(broadcast._on(mask, shape=unreduced.shape), x.shape) != 0
            self.accumulate(x, part, mask)
        else:
            self.accumulate(x, part, None)

    def accumulate(self, x: Tensor, part: Any, mask: Any) -> None:
        earlier = self.found.get(x)
        self.found[x] = part if earlier is None else earlier + part
        earlier_mask = self.live.pop(x, None)
        if mask is not None and (earlier is None or earlier_mask is not None):
            self.live[x] = mask if earlier is None else mask | earlier_mask

    def add_pieces(self, x: Tensor) -> None:
        self.accumulate(x, assemble(self.pieces.pop(x), x.shape), None)


def _changed_since(node: Tensor, x: Tensor) -> RuntimeError:
    assert node.op is not None
    label = f"The tensor {x.name!r}" if x.name else f"A tensor of shape {x.shape}"
    return RuntimeError(
        f"{label} was changed after {node.op.name} used it, so this graph's gradient can no longer "
        "be computed. Call backward before the update, or compute the output again."
    )


def _joint_rule(node: Tensor, g: Any, values: Sequence[Any]) -> Sequence[Any]:
    assert node.op is not None and callable(node.op.gradients)
    parts = node.op.gradients(g, *values, **node.args)
    if not isinstance(parts, list | tuple) or len(parts) != len(node.inputs):
        raise TypeError(
            f"{node.op.name}: a single gradient function must return a list with an entry for each "
            f"of the {len(node.inputs)} input(s). For a rule per input, pass a list of rules."
        )
    return parts


def _checked(node: Tensor, i: int, part: Any, symbolic: bool) -> Any:
    """What a user's rule returned, in a shape that the walk can take."""
    assert node.op is not None
    if part is None:
        raise TypeError(f"{node.op.name}: the gradient rule for input {i} returned None.")
    tensor, shape = as_tensor(part), node.inputs[i].shape
    if tensor.shape != shape and not (node.op.elementwise and tensor.shape == node.shape):
        raise ValueError(
            f"{node.op.name}: the gradient rule for input {i} returned shape {tensor.shape}, but "
            f"the input has {shape}. Only the rules of an op made with elementwise=True may "
            "return the output's shape instead."
        )
    return tensor if symbolic else tensor._data.copy()


def local_derivatives(node: Tensor) -> list[Tensor | None]:
    """∂(Σ node)/∂input for each operand on its own, or None where it needs no gradient."""
    assert node.op is not None
    for x in node.inputs:
        if x._stamp > node._stamp:
            raise _changed_since(node, x)
    operands = [wrap(x._data) for x in node.inputs]
    alone = wrap(node._data)
    alone.op, alone.inputs, alone.args = node.op, tuple(operands), node.args
    needed = [new for new, x in zip(operands, node.inputs, strict=True) if x._needs_grad]
    found = dict(zip(needed, pull_back(alone, needed, np.ones(node.shape), False), strict=True))
    return [found.get(x) for x in operands]
