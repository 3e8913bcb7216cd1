"""Derivatives as functions of functions.

Each call differentiates with respect to fresh nodes of its own, so nested transforms cannot
confuse their variables. Forward mode is two reverse passes.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from .mode import MODE, using
from .shapes import concatenate, stack
from .tensor import Tensor, TensorLike, as_float, as_tensor
from .tree import flatten, unflatten
from .walk import ancestors, pull_back

Function: TypeAlias = Callable[..., Any]
Argnums: TypeAlias = int | Sequence[int]


def _variable(x: TensorLike) -> Tensor:
    """A fresh node with x's value, through which an outer derivative can still reach x."""
    variable = as_float(x).copy()
    if variable.op is None:
        variable.requires_grad = True
    return variable


def _is_tied(y: Tensor) -> bool:
    """Whether y depends on something that an outer derivative may be taken for."""
    return MODE.get().grad and any(x._needs_grad for x in ancestors(y)[1])


def _released(y: Tensor) -> Tensor:
    return y if _is_tied(y) else y.detach()


def _as_output(result: Any) -> Tensor:
    if result is None or isinstance(result, tuple | dict):
        raise TypeError(
            f"The function must return one tensor, but returned {type(result).__name__}. "
            "Join several outputs with tm.stack or tm.concatenate."
        )
    if isinstance(result, list):
        return stack(map(_as_output, result))
    return as_float(result)


def vjp(f: Function, *xs: Any) -> tuple[Tensor, Callable[..., tuple[Any, ...]]]:
    """y = f(*xs), and the function that takes v to vᵀ ∂y/∂x: a tuple, with an entry for each x."""
    leaves, structure = flatten(xs)
    variables = [_variable(x) for x in leaves]
    with using(grad=True, transform=True):
        y = _as_output(f(*unflatten(structure, variables)))
    for variable in variables:
        if variable.op is None:
            variable.requires_grad = False
    tied = _is_tied(y)

    def pullback(v: TensorLike | None = None) -> tuple[Any, ...]:
        graph = MODE.get().grad and (tied or (isinstance(v, Tensor) and v.requires_grad))
        parts = pull_back(y, variables, v, create_graph=graph)
        return unflatten(structure, map(_released, parts) if graph else parts)  # type: ignore[no-any-return]

    return y if tied else y.detach(), pullback


def jvp(f: Function, xs: Any, vs: Any) -> tuple[Tensor, Tensor]:
    """y = f(*xs), and its derivative in the direction vs. One argument needs no tuple."""
    xs, vs = (_as_arguments(x) for x in (xs, vs))
    y, pullback = vjp(f, *xs)
    tangents = _matching(vs, xs)

    def pairing(u: Tensor) -> Tensor:
        """⟨Jᵀu, v⟩, which is linear in u with the gradient Jv."""
        return _inner(flatten(pullback(u))[0], tangents)

    return y, grad(pairing)(np.ones(y.shape, y.dtype))


def _as_arguments(xs: Any) -> tuple[Any, ...]:
    return tuple(xs) if isinstance(xs, tuple | list) else (xs,)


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


def _vjp_of(
    f: Function, argnums: Argnums, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Tensor, Function]:
    """`vjp` for the chosen arguments. For an int, the pullback returns no tuple."""
    single = isinstance(argnums, int | np.integer)
    chosen: list[int] = np.atleast_1d(argnums).tolist()
    valid = {i % len(args) for i in chosen if -len(args) <= i < len(args)}
    if len(valid) != len(chosen):
        raise ValueError(
            f"argnums={argnums} must name distinct positional arguments, and the call has "
            f"{len(args)}."
        )

    def partial(*xs: Any) -> Any:
        merged = list(args)
        for i, x in zip(chosen, xs, strict=True):
            merged[i] = x
        return f(*merged, **kwargs)

    y, pullback = vjp(partial, *(args[i] for i in chosen))
    return y, (lambda v: pullback(v)[0]) if single else pullback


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
    return grad(lambda at: _inner(flatten(grad(f)(at))[0], directions))(x)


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
        chosen = args[argnums] if isinstance(argnums, int) else tuple(args[i] for i in argnums)
        leaves, structure = flatten(chosen)
        rows = [
            jacobian(lambda *a, i=i, **k: flatten(first(*a, **k))[0][i], argnums)(*args, **kwargs)
            for i in range(len(leaves))
        ]
        return unflatten(structure, rows)

    return matrix
