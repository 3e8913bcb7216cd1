"""The backward pass: one walk over the graph, from an output to what it was made of."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from .anomaly import Blame
from .arrays import masked
from .indexing import Piece, assemble
from .mode import MODE, using
from .op import read_only
from .shapes import broadcast, sum_to
from .tensor import Tensor, TensorLike, as_tensor, wrap


def ancestors(root: Tensor, since: int | None = None) -> tuple[list[Tensor], set[Tensor]]:
    """The graph of `root`: its inner nodes, each after its inputs, and its leaves.

    A node stamped before `since` counts as a leaf.
    """
    inner, seen, leaves, pending = [], set(), set(), [root]
    while pending:
        x = pending.pop()
        if x.op is None or (since is not None and x._stamp < since):
            leaves.add(x)
        elif x not in seen:
            seen.add(x)
            inner.append(x)
            pending += x.inputs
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
    _refuse_compiled(leaves)
    found = _Walk(y, seed, False).run(inner, None, leaves)
    for node in inner:
        node._grad = found.pop(node, None)
    recording = MODE.get().tape is not None
    for x, g in found.items():
        if recording:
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
    y = as_tensor(y)
    _refuse_compiled(ancestors(y, earliest(xs))[1])
    return pull_back(y, xs, grad, create_graph)


def earliest(xs: Sequence[Tensor]) -> int | None:
    """A stamp before which no node depends on xs. A leaf gives none: it may be stamped anew."""
    return min(x._stamp for x in xs) if xs and all(x.op for x in xs) else None


def pull_back(
    y: Tensor, xs: Sequence[Tensor], grad: TensorLike | None, create_graph: bool
) -> list[Tensor]:
    """`gradients`, for any nodes of the graph."""
    targets, wanted, between = set(xs), set(xs), []
    for node in ancestors(y, earliest(xs))[0]:
        if not wanted.isdisjoint(node.inputs):
            wanted.add(node)
            between.append(node)
    found = _Walk(y, _seed(y, grad), create_graph).run(between, wanted, targets)
    results = []
    for x in xs:
        g = found[x] if x in found else np.zeros(x.shape, x.dtype)
        if isinstance(g, Tensor):  # it may be the seed, or serve two inputs
            with using(grad=create_graph):
                results.append(g.copy())
        else:  # a NumPy scalar cannot change, and so needs no copy
            results.append(wrap(g) if isinstance(g, np.generic) else Tensor(g))
    return results


def _seed(y: Tensor, grad: TensorLike | None) -> Any:
    if grad is None:
        if y.size != 1:
            raise ValueError(
                f"Only a scalar has a gradient of its own, and this tensor has shape {y.shape}. "
                "Reduce it with .sum() or .mean(), or pass grad= of the same shape."
            )
        return np.ones(y.shape, y.dtype)[()] if y.ndim else y.dtype.type(1)
    seed = as_tensor(grad).astype(y.dtype, copy=False)
    if seed.shape != y.shape:
        raise ValueError(f"grad has shape {seed.shape}, but must have the output's, {y.shape}.")
    return seed


def _refuse_compiled(leaves: Iterable[Tensor]) -> None:
    for x in leaves:
        if x._needs_grad is None:
            raise RuntimeError(
                "Cannot differentiate through the result of a compiled function, which keeps no "
                "graph. Call backward inside the function, use tm.grad on it, or detach() the "
                "result."
            )


class _Walk:
    """One backward pass: on arrays, or on tensors if a graph or a tape must follow it."""

    def __init__(self, root: Tensor, seed: Any, create_graph: bool) -> None:
        mode = MODE.get()
        self.create_graph = create_graph
        self.symbolic = create_graph or mode.tape is not None
        self.blame = Blame() if mode.anomaly else None
        self.plain = not (self.symbolic or self.blame)
        if self.symbolic:
            seed = as_tensor(seed)
        elif isinstance(seed, Tensor):
            seed = seed._data.copy()
        self.found: dict[Tensor, Any] = {root: seed}
        self.pieces: dict[Tensor, list[Piece]] = {}
        # The elements of a node that reach the root, where a choice discarded the others.
        self.live: dict[Tensor, Any] = {}

    def run(
        self, inner: list[Tensor], wanted: Collection[Tensor] | None, targets: Collection[Tensor]
    ) -> dict[Tensor, Any]:
        """The targets' gradients, by way of the wanted nodes. None wants, and keeps, them all."""
        if tape := MODE.get().tape:
            tape.differentiating(inner)
        found, pieces = self.found, self.pieces
        with using(grad=self.create_graph, anomaly=False), np.errstate(all="ignore"):
            for node in reversed(inner):
                if pieces and node in pieces:
                    self.add_pieces(node)
                g = found.get(node) if wanted is None or node in targets else found.pop(node, None)
                if g is not None:
                    self.visit(node, g, wanted)
            for x in list(pieces):
                self.add_pieces(x)
        if self.blame:
            self.blame.check(targets)
        return found

    def visit(self, node: Tensor, g: Any, wanted: Collection[Tensor] | None) -> None:
        """Run the node's rules, and give each wanted input its part of the gradient g."""
        op, inputs, args, found, live = node.op, node.inputs, node.args, self.found, self.live
        assert op is not None
        values = [g, node._data]
        for x in inputs:
            if x._stamp > node._stamp:
                raise _changed_since(node, x)
            values.append(x._data)
        if self.symbolic:
            values = [g, node, *inputs]
        elif not op._built_in:
            values = [read_only(value) for value in values]
        rules, joint = op.gradients, None
        mask = live.pop(node, None) if live else None
        usual = self.plain and mask is None and op._built_in and op._keeps is None
        i = -1
        for x in inputs:
            i += 1
            if not (x._needs_grad if wanted is None else x in wanted):
                continue
            if type(rules) is tuple:
                if (rule := rules[i]) is None:
                    continue
                part = rule(*values, **args) if args else rule(*values)
            else:
                joint = joint or _joint_rule(node, values)
                if (part := joint[i]) is None:
                    continue
            if usual and type(part) is type(x._data) is not np.ndarray and not (live and x in live):
                found[x] = found[x] + part if x in found else part  # `route`, for scalars
            else:
                self.route(node, i, values, part, mask)

    def route(self, node: Tensor, i: int, values: list[Any], part: Any, mask: Any) -> None:
        """Take what a rule returned to input i, less what a choice discarded here or after."""
        op, x, g = node.op, node.inputs[i], values[0]
        assert op is not None
        if type(part) is Piece:
            self.pieces.setdefault(x, []).append(part)
            if self.blame:
                self.blame.passing(node, i, g, g)
            return
        if not op._built_in:
            part = _checked(node, i, part, self.symbolic)
            mask = mask if part.shape == node.shape else None
        elif self.symbolic:
            part = as_tensor(part)
        if op._keeps and (keeps := op._keeps[i]):
            kept = keeps(*values[1:], **node.args)
            mask = kept if mask is None else mask & kept
            part = masked(part, mask)
        elif mask is not None and part is not g:
            part = masked(part, mask)
        if self.blame:
            self.blame.passing(node, i, g, part)
        self.add(x, part, mask)

    def add(self, x: Tensor, part: Any, mask: Any) -> None:
        """Add to x's gradient, in x's own shape and dtype. Outside `mask` the part is zero."""
        if mask is not None and (mask is np.True_ or x.op is None or not x.op.elementwise):
            mask = None
        total, earlier = part, self.found.get(x)
        if part.shape != x._data.shape:
            total = sum_to(part, x.shape)
            if mask is not None:
                mask = sum_to(broadcast._on(mask, shape=part.shape), x.shape) != 0
        if total.dtype != x._data.dtype:
            total = total.astype(x.dtype)
        self.found[x] = total = total if earlier is None else earlier + total
        if self.blame:
            self.blame.adding(x, [part] if earlier is None else [earlier, part], total)
        if earlier is None:
            if mask is not None:
                self.live[x] = mask
        elif self.live and (before := self.live.pop(x, None)) is not None and mask is not None:
            self.live[x] = mask | before

    def add_pieces(self, x: Tensor) -> None:
        pieces = self.pieces.pop(x)
        total = assemble(pieces, x.shape)
        if self.blame:
            self.blame.adding(x, [piece.gradient for piece in pieces], total)
        self.add(x, total, None)


def _changed_since(node: Tensor, x: Tensor) -> RuntimeError:
    assert node.op is not None
    label = f"The tensor {x.name!r}" if x.name else f"A tensor of shape {x.shape}"
    return RuntimeError(
        f"{label} was changed (or made to require a gradient) after {node.op.name} used it, so "
        "this graph's gradient can no longer be computed. Call backward before the change, or "
        "compute the output again."
    )


def _joint_rule(node: Tensor, values: Sequence[Any]) -> Sequence[Any]:
    assert node.op is not None and callable(node.op.gradients)
    parts = node.op.gradients(*values, **node.args)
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
