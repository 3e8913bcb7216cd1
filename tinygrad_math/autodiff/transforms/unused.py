"""The warning for a gradient that is zero only because no graph leads to the variable.

A derivative may truly not depend on a variable, as that of 3x does not, and then has no graph to it
either. So those made with `create_graph` are remembered, for as long as they live.
"""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from weakref import WeakValueDictionary

from ..mode import MODE, user_frame
from ..tensor import Tensor

_derivatives: WeakValueDictionary[int, Tensor] = WeakValueDictionary()
"""By id, the derivatives that have a graph."""

_exhausted: WeakValueDictionary[int, Tensor] = WeakValueDictionary()
"""By id, the variables of a function that had a constant derivative, which leaves no trace."""


def remember(derivatives: Sequence[Tensor], xs: Sequence[Tensor], nodes: Sequence[Tensor]) -> None:
    """Note the results of a pass with `create_graph`, which went over the nodes to xs."""
    _derivatives.update((id(g), g) for g in derivatives if g.op)
    if not all(g.op for g in derivatives):
        inner = set(nodes)
        leaves = [x for node in nodes for x in node.inputs if x._needs_grad and x not in inner]
        _exhausted.update((id(x), x) for x in (*xs, *leaves))


def warn_if_unused(
    y: Tensor, xs: Sequence[Tensor], nodes: Sequence[Tensor], leaves: set[Tensor]
) -> None:
    """Warn of the first x that is not in y's graph, unless y is made from a derivative."""
    unused = set(xs).difference(leaves, nodes)
    if not unused or any(id(node) in _derivatives for node in (*nodes, *leaves)):
        return
    for position, x in enumerate(xs):
        if x in unused and id(x) not in _exhausted:
            warnings.warn(
                f"gradients: no graph leads from y to xs[{position}], so its gradient is 0. "
                f"{_likely_cause(y, x)} If 0 is right, pass allow_unused=True.",
                stacklevel=user_frame()[1],
            )
            return


def _likely_cause(y: Tensor, x: Tensor) -> str:
    if x._stamp > y._stamp:
        return "It was made, changed or set to require a gradient after y. Compute y again from it."
    if y._needs_grad:
        return (
            "y may come from an older tensor of that name, or by way of detach(), no_grad or a "
            "gradient taken without create_graph=True."
        )
    if not MODE.get().grad:
        return "This runs under no_grad, where y gets no graph. Compute y outside it."
    return (
        "y has no graph. If it comes from a gradient, take that one with create_graph=True. "
        "Otherwise compute it outside no_grad, and without detach()."
    )
