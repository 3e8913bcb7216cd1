"""Whole matrices of derivatives: a pass over the function's graph for each unit vector.

The function runs once, on its real arguments. Only the pass is traced and batched.

Up to 16 passes run one by one, or up to 5 if they must build a graph. More are batched, in groups
whose values take at most 64 MB. They also run one by one under `detect_anomaly`, and if a gradient
rule needs arrays.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..interface.arrays import Shape
from ..mode import MODE
from ..ops.shapes import concatenate, shaped, stack
from ..program.tracing import Traced, stand_in, trace
from ..sparse import ALL, Mask, simplest
from ..tensor import Tensor
from .batching import batched_nodes, run_traced, spread
from .derivatives import Argnums, Call, Function, call_on, named_after
from .forward import push_forward
from .unused import remember

Pass = Callable[[Any, Mask], list[Tensor]]
"""From a unit vector, and the mask of its used elements, to a part of the matrix for each leaf."""

FEW_ON_ARRAYS, FEW_ON_TENSORS = 16, 5
"""So many passes are quicker one by one than traced and batched."""

BATCH_BYTES = 2**26
"""For all the values of one batch of passes together."""


def jacobian(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The function that gives ∂f/∂x, of shape f.shape + x.shape, by reverse passes.

    It is nested like f's result, and within that like the argument. With `has_aux`, f returns
    (y, aux), and this returns (∂y/∂x, aux).

    Unlike in JAX, a y that is a list of equal shapes is stacked into one tensor. Return a tuple to
    keep its parts apart.
    """
    return _matrix_of(f, argnums, has_aux, _by_rows)


def jacrev(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """`jacobian`, under JAX's name. It is the quicker way if f has fewer outputs than inputs."""
    return jacobian(f, argnums, has_aux)


def jacfwd(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """`jacobian`, by forward passes. It is the quicker way if f has fewer inputs than outputs."""
    return _matrix_of(f, argnums, has_aux, _by_columns)


def hessian(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The function that gives ∂²f/∂x², of shape f.shape + x.shape + x.shape.

    For a nested argument or several, `result[i][j]` is the block ∂²f/∂xᵢ∂xⱼ. With `has_aux`, f
    returns (y, aux), and this returns (∂²y/∂x², aux).
    """
    first = jacobian(f, argnums, has_aux)

    def slopes(*args: Any, **kwargs: Any) -> Any:
        result = first(*args, **kwargs)
        blocks, aux = result if has_aux else (result, None)
        return blocks if isinstance(blocks, Tensor) else (blocks,), aux  # no list gets stacked

    @named_after(f)
    def matrix(*args: Any, **kwargs: Any) -> Any:
        run = call_on(slopes, argnums, args, kwargs, has_aux=True)
        blocks = _nested(run, _by_rows(run), argnums)
        blocks = blocks if isinstance(run.result, Tensor) else blocks[0]
        return (blocks, run.aux) if has_aux else blocks

    return matrix


def _matrix_of(
    f: Function, argnums: Argnums, has_aux: bool, find: Callable[[Call], list[Tensor]]
) -> Function:
    @named_after(f)
    def matrix(*args: Any, **kwargs: Any) -> Any:
        run = call_on(f, argnums, args, kwargs, has_aux)
        blocks = _nested(run, find(run), argnums)
        return (blocks, run.aux) if has_aux else blocks

    return matrix


def _nested(run: Call, matrices: Sequence[Tensor], argnums: Argnums) -> Any:
    """∂y/∂x for each variable, cut into a block for each output."""
    if run.y._needs_grad and MODE.get().grad:
        remember(matrices, run.variables, run.nodes)
    blocks = list(map(run.split, matrices))
    rows = [[parts[i] for parts in blocks] for i in range(len(run.outputs))]
    return run.like_result([run.like_arguments(row, argnums) for row in rows])


def _by_rows(run: Call) -> list[Tensor]:
    return _for_units(run, run.y.shape, run.pull_back)


def _by_columns(run: Call) -> list[Tensor]:
    def matrix(x: Tensor) -> Tensor:
        [columns] = _for_units(run, x.shape, lambda v, used: [push_forward(run, {x: v}, used)])
        return columns.transpose([*range(x.ndim, columns.ndim), *range(x.ndim)])

    return list(map(matrix, run.variables))


def _for_units(run: Call, shape: Shape, one_pass: Pass) -> list[Tensor]:
    """The pass's results for each unit vector of the shape, stacked along axes of that shape."""
    mode = MODE.get()
    on_arrays = not (mode.tapes or (mode.grad and run.y._needs_grad is not False))
    is_few = math.prod(shape) <= (FEW_ON_ARRAYS if on_arrays else FEW_ON_TENSORS)
    stacked = partial(_stacked, run, shape, is_few or mode.observers != mode.tapes)
    # Masks can only remove a NaN, and take time, so plain numbers are first found without.
    if on_arrays and not mode.observers:
        blocks = stacked(lambda unit: one_pass(unit, ALL))
        if not any(np.isnan(block._value).any() for block in blocks):
            return blocks
    return stacked(lambda unit: one_pass(unit, simplest(unit)))


def _stacked(run: Call, shape: Shape, one_by_one: bool, f: Function) -> list[Tensor]:
    size = math.prod(shape)
    places = np.arange(size).reshape(shape)
    if not one_by_one and (traced := _traced(run, f, places == 0)):
        blocks = _in_batches(traced, places)
    else:
        rows = [f(places == i) for i in range(max(size, 1))]
        blocks = [stack(block) if size else stack(block)[:0] for block in zip(*rows, strict=True)]
    return [shaped(block, shape + block.shape[1:]) for block in blocks]


def _traced(run: Call, f: Function, unit: Any) -> Traced | None:
    """The pass as a program. None if a user's rule forbids that, as one that needs arrays does."""
    try:
        return trace("jacobian", lambda unit: tuple(f(unit)), [stand_in(unit)])
    except Exception:
        if all(x.op.built_in for x in run.nodes if x.op):
            raise
        return None  # a real fault comes up again in the first single pass


def _in_batches(traced: Traced, places: Any) -> list[Tensor]:
    body, batches = traced.body, []
    each = sum(x.size * x.dtype.itemsize for x in batched_nodes(body, body.arguments[:1]))
    count = max(BATCH_BYTES // each, 1)
    for start in range(0, places.size, count):
        chosen = places.reshape(-1, *[1] * places.ndim)[start : start + count]
        size = len(chosen)
        pairs = zip(run_traced(traced, [Tensor(chosen) == places], size), body.result, strict=True)
        batches.append([spread(y, y.ndim > row.ndim, size) for y, row in pairs])
    return [concatenate(block) for block in zip(*batches, strict=True)]
