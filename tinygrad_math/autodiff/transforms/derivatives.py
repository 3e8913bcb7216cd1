"""Derivatives that leave `.grad` alone: `gradients`, and the transforms built on it.

Each transform differentiates with respect to fresh nodes of its own, so nested ones cannot
confuse their variables. Forward mode is two reverse passes.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from ..backward import ancestors, backpropagate, chain_rule, seed_for
from ..checks import refuse_lost_graphs
from ..interface.operands import as_float
from ..interface.tree import flatten, leaves_of, unflatten
from ..mode import MODE, SCOPE, using
from ..ops.elementwise import copy
from ..ops.shapes import concatenate, stack
from ..sparse import dense
from ..tensor import LOST, Tensor, TensorLike, as_tensor, wrap

Function: TypeAlias = Callable[..., Any]
Argnums: TypeAlias = int | Sequence[int]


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
    nodes, leaves = ancestors(y, _earliest(xs))
    refuse_lost_graphs(leaves)
    return pull_back(y, xs, grad, create_graph, nodes)


def _earliest(xs: Sequence[Tensor]) -> int | None:
    """A stamp before which no node depends on xs. A leaf gives none: it may be stamped anew."""
    return min(x._stamp for x in xs) if xs and all(x.op for x in xs) else None


def pull_back(
    y: Tensor,
    xs: Sequence[Tensor],
    grad: TensorLike | None = None,
    create_graph: bool = False,
    nodes: Sequence[Tensor] | None = None,
) -> list[Tensor]:
    """`gradients`, for any nodes of the graph, by way of the inner `nodes` if those are known."""
    nodes = ancestors(y, _earliest(xs))[0] if nodes is None else nodes
    found = backpropagate(y, seed_for(y, grad), nodes, set(xs), create_graph=create_graph)
    results = []
    for x in xs:
        g = found[x] if x in found else np.zeros(x.shape, x.dtype)
        if isinstance(g, Tensor):  # it may be the seed, or serve two inputs
            with using(grad=create_graph):
                results.append(g.copy())
        else:  # a NumPy scalar cannot change, and so needs no copy
            results.append(wrap(g) if isinstance(g, np.generic) else Tensor(g))
    return results


def local_derivatives(node: Tensor) -> list[Any]:
    """∂node/∂input for each operand on its own, or None where it needs no gradient."""
    wanted = {x for x in node.inputs if x.requires_grad}
    parts = dict(chain_rule(node, seed_for(node, None), wanted, symbolic=False))
    return [dense(parts.get(i)) for i in range(len(node.inputs))]


def _variable(x: TensorLike) -> Tensor:
    """A fresh node that copies x and needs a gradient, whether or not x does."""
    source = as_float(x) if MODE.get().grad else as_float(x).detach()
    variable = copy(source)
    variable.op, variable.inputs, variable._scope = copy, (source,), SCOPE.get()
    variable._needs_grad = True
    return variable


def _release(y: Tensor, variables: Sequence[Tensor]) -> None:
    """Let y's graph need gradients only for the sake of what lies outside the transform."""
    for node in (*variables, *ancestors(y, _earliest(variables))[0]):
        needs = [x._needs_grad for x in node.inputs]
        node._needs_grad = True in needs or (LOST if LOST in needs else False)


def as_output(result: Any) -> Tensor:
    """What a differentiated function returned, as one float tensor."""
    if result is None or isinstance(result, tuple | dict):
        raise TypeError(
            f"The function must return one tensor, but returned {type(result).__name__}. "
            "Join several outputs with tm.stack or tm.concatenate."
        )
    if isinstance(result, list):
        return stack(map(as_output, result))
    return as_float(result)


def vjp(f: Function, *xs: Any) -> tuple[Tensor, Callable[..., tuple[Any, ...]]]:
    """y = f(*xs), and the function that takes v to vᵀ ∂y/∂x: a tuple, with an entry for each x."""
    leaves, structure = flatten(xs)
    variables = [_variable(x) for x in leaves]
    with using(grad=True, transform=True):
        y = as_output(f(*unflatten(structure, variables)))
    if variables:
        _release(y, variables)

    def pullback(v: TensorLike | None = None) -> tuple[Any, ...]:
        tied = y._needs_grad is not False or (isinstance(v, Tensor) and v._needs_grad is not False)
        parts = pull_back(y, variables, v, create_graph=tied and MODE.get().grad)
        return unflatten(structure, parts)  # type: ignore[no-any-return]

    return y if y.op and y._needs_grad and MODE.get().grad else copy(y), pullback


def jvp(f: Function, xs: Any, vs: Any) -> tuple[Tensor, Tensor]:
    """y = f(*xs), and its derivative in the direction vs.

    A tuple or a list holds one entry for each argument. A lone array or number needs neither.
    """
    xs, vs = (tuple(x) if isinstance(x, tuple | list) else (x,) for x in (xs, vs))
    tangents = _matching(vs, xs)
    try:
        y, pullback = vjp(f, *xs)
    except TypeError as error:
        error.add_note(
            f"jvp called the function with {len(xs)} argument(s), one for each entry of xs. "
            "Write a single vector as an array, or as ([1.0, 2.0],)."
        )
        raise

    def pairing(u: Tensor) -> Tensor:
        """⟨Jᵀu, v⟩, which is linear in u with the gradient Jv."""
        return _inner(leaves_of(pullback(u)), tangents)

    return y, grad(pairing)(np.ones(y.shape, y.dtype))


def _matching(directions: Any, points: Any) -> list[Tensor]:
    """The directions' leaves, if they are nested and shaped like the points."""
    (vs, v_structure), (xs, x_structure) = flatten(directions), flatten(points)
    vs = [as_tensor(v) for v in vs]
    v_shapes, x_shapes = [v.shape for v in vs], [np.shape(x) for x in xs]
    if v_structure != x_structure or v_shapes != x_shapes:
        raise ValueError(
            f"The direction must be nested and shaped like the point, but their shapes are "
            f"{v_shapes} and {x_shapes}."
        )
    return vs


def _inner(xs: Sequence[Tensor], vs: Sequence[Tensor]) -> Tensor:
    return concatenate([x * v for x, v in zip(xs, vs, strict=True)], axis=None).sum()


def _positions(argnums: Argnums, count: int) -> list[int]:
    chosen: list[int] = np.atleast_1d(argnums).tolist()
    if len({i % count for i in chosen if -count <= i < count}) != len(chosen):
        raise ValueError(
            f"argnums={argnums} must name distinct positional arguments, and the call has {count}."
        )
    return chosen


def _vjp_of(
    f: Function, argnums: Argnums, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Tensor, Function]:
    """`vjp` for the chosen arguments. For an int, the pullback returns no tuple."""
    chosen = _positions(argnums, len(args))

    def partial(*xs: Any) -> Any:
        merged = list(args)
        for i, x in zip(chosen, xs, strict=True):
            merged[i] = x
        return f(*merged, **kwargs)

    y, pullback = vjp(partial, *(args[i] for i in chosen))
    return y, pullback if np.ndim(argnums) else lambda v: pullback(v)[0]


def _named_after(f: Function) -> Callable[[Function], Function]:
    return functools.wraps(f, updated=())


def value_and_grad(f: Function, argnums: Argnums = 0) -> Function:
    """The function that gives a scalar f and its gradient, which is nested like the argument."""

    @_named_after(f)
    def both(*args: Any, **kwargs: Any) -> tuple[Tensor, Any]:
        y, pullback = _vjp_of(f, argnums, args, kwargs)
        if y.size != 1:
            raise ValueError(
                f"grad needs a scalar function, but this one returned shape {y.shape}. Sum the "
                "result, which for an elementwise function gives each slope, or use tm.jacobian."
            )
        return y, pullback(None)

    return both


def grad(f: Function, argnums: Argnums = 0) -> Function:
    """The function that gives the gradient of a scalar f, nested like the argument."""
    both = value_and_grad(f, argnums)
    return _named_after(f)(lambda *args, **kwargs: both(*args, **kwargs)[1])


def hvp(f: Function, x: Any, v: Any) -> Any:
    """H·v, for the Hessian H of a scalar f at x, without forming H."""
    directions = _matching(v, x)
    return grad(lambda at: _inner(leaves_of(grad(f)(at)), directions))(x)


def jacobian(f: Function, argnums: Argnums = 0) -> Function:
    """The function that gives ∂f/∂x, of shape f.shape + x.shape: a reverse pass per output."""

    @_named_after(f)
    def matrix(*args: Any, **kwargs: Any) -> Any:
        y, pullback = _vjp_of(f, argnums, args, kwargs)
        units = (np.arange(y.size).reshape(y.shape) == i for i in range(max(y.size, 1)))
        rows = [flatten(pullback(unit)) for unit in units]
        blocks = [
            stack(block)[: y.size].reshape(y.shape + block[0].shape)
            for block in zip(*(leaves for leaves, _ in rows), strict=True)
        ]
        return unflatten(rows[0][1], blocks)

    return matrix


def hessian(f: Function, argnums: Argnums = 0) -> Function:
    """The function that gives ∂²f/∂x², of shape f.shape + x.shape + x.shape.

    For a nested argument or several, `result[i][j]` is the block ∂²f/∂xᵢ∂xⱼ.
    """
    first = jacobian(f, argnums)

    @_named_after(f)
    def matrix(*args: Any, **kwargs: Any) -> Any:
        chosen = tuple(args[i] for i in _positions(argnums, len(args)))
        leaves, structure = flatten(chosen if np.ndim(argnums) else chosen[0])
        rows = [
            jacobian(lambda *a, i=i, **k: leaves_of(first(*a, **k))[i], argnums)(*args, **kwargs)
            for i in range(len(leaves))
        ]
        return unflatten(structure, rows)

    return matrix
