"""Derivatives that leave `.grad` alone: `gradients`, and the transforms built on it.

Each transform differentiates with respect to fresh nodes of its own, so nested ones cannot
confuse their variables.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..backward import ancestors, backpropagate, chain_rule, seed_for
from ..checks import refuse_lost_graphs
from ..interface.operands import as_float
from ..interface.tree import flatten, leaves_of, mapped, unflatten
from ..mode import MODE, SCOPE, using
from ..ops.elementwise import copy
from ..ops.shapes import concatenate, stack
from ..sparse import ALL, Mask, dense
from ..tensor import LOST, Tensor, TensorLike, as_tensor, wrap
from .unused import remember, warn_if_unused

Function: TypeAlias = Callable[..., Any]
Argnums: TypeAlias = int | Sequence[int]


def gradients(
    y: TensorLike,
    xs: Tensor | Iterable[Tensor],
    grad: TensorLike | None = None,
    create_graph: bool = False,
    *,
    allow_unused: bool = False,
) -> list[Tensor]:
    """∂y/∂x for each x, zeros where y does not depend on it. No `.grad` changes.

    With `create_graph` the results have graphs of their own, and can be differentiated again. An x
    that is not in y's graph is usually a mistake, and warns unless `allow_unused` is true.

    That happens if y was made under `no_grad`, from an older x, or from a gradient taken without
    `create_graph`. A higher derivative that is truly zero, such as the second of 3x, is silent.
    """
    xs = [xs] if isinstance(xs, Tensor) else list(xs)
    if inference := MODE.get().inference:
        inference.before_gradients(xs)
    for position, x in enumerate(xs):
        if not (isinstance(x, Tensor) and x._needs_grad):
            raise ValueError(
                f"gradients: xs[{position}] does not require a gradient, so no graph leads to it. "
                "Make it with tm.Tensor(data, requires_grad=True) before computing y."
            )
    y = as_tensor(y)
    nodes, leaves = ancestors(y, _earliest(xs))
    refuse_lost_graphs(leaves)
    if not allow_unused:
        warn_if_unused(y, xs, nodes, leaves)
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
    used: Mask = ALL,
) -> list[Tensor]:
    """`gradients`, for any nodes of the graph, by way of the inner `nodes` if those are known."""
    nodes = ancestors(y, _earliest(xs))[0] if nodes is None else nodes
    seed = seed_for(y, grad)
    found = backpropagate(y, seed, nodes, set(xs), create_graph=create_graph, used=used)
    results = []
    for x in xs:
        g = found[x] if x in found else np.zeros(x.shape, x.dtype)
        if isinstance(g, Tensor):  # it may be the seed, or serve two inputs
            with using(grad=create_graph):
                results.append(g.copy())
        else:  # a NumPy scalar cannot change, and so needs no copy
            results.append(wrap(g) if isinstance(g, np.generic) else Tensor(g))
    if create_graph and y._needs_grad:
        remember(results, xs, nodes)
    return results


def local_derivatives(node: Tensor) -> list[Any]:
    """∂node/∂input for each operand on its own, or None where it needs no gradient."""
    wanted = {x for x in node.inputs if x.requires_grad}
    parts = dict(chain_rule(node, seed_for(node, None), wanted, symbolic=False))
    return [dense(parts.get(i)) for i in range(len(node.inputs))]


def variable(x: TensorLike) -> Tensor:
    """A fresh node that copies x and needs a gradient, whether or not x does."""
    source = as_float(x) if MODE.get().grad else as_float(x).detach()
    node = copy(source)
    node.op, node.inputs, node._scope = copy, (source,), SCOPE.get()
    node._needs_grad = True
    return node


def release(ys: Sequence[Tensor], variables: Sequence[Tensor]) -> list[Tensor]:
    """Let the ys' graph need gradients only for the sake of what lies outside the transform.

    Returns its nodes, from the variables on.
    """
    if not variables:
        return []
    root = wrap(ALL)
    root.op, root.inputs = copy, tuple(ys)
    nodes = ancestors(root, _earliest(variables))[0][:-1]
    for node in (*variables, *nodes):
        needs = [x._needs_grad for x in node.inputs]
        node._needs_grad = True in needs or (LOST if LOST in needs else False)
    return nodes


def as_output(result: Any) -> Tensor:
    """What a differentiated function returned, as one float tensor."""
    if result is None or isinstance(result, tuple | dict):
        raise TypeError(
            f"The function must return one tensor, but returned {type(result).__name__}. "
            "Join several outputs with tm.stack or tm.concatenate, or to return others beside it "
            "pass has_aux=True."
        )
    if isinstance(result, list):
        return stack(map(as_output, result))
    return as_float(result)


def _as_outputs(result: Any) -> Any:
    """`as_output`, or else the same nesting of float tensors. A list is stacked if it can be."""
    if result is None or _stacked_shape(result) is not None:
        return as_output(result)
    return mapped(lambda y: y if y is None else as_output(y), result)


def _stacked_shape(result: Any) -> tuple[int, ...] | None:
    if not isinstance(result, list):
        return None if result is None or isinstance(result, tuple | dict) else np.shape(result)
    shape, *others = set(map(_stacked_shape, result)) or [None]
    return None if shape is None or others else (len(result), *shape)


def _tensors_in(tree: Any) -> list[Tensor]:
    return [x for x in leaves_of(tree) if isinstance(x, Tensor)]


def _handed_back(y: Any) -> Any:
    """A result of the function, with no graph unless something outside needs that."""
    is_ready = not isinstance(y, Tensor) or (y.op and y._needs_grad and MODE.get().grad)
    return y if is_ready else copy(y)


class Call(NamedTuple):
    """One run of a function on fresh variables, and its graph."""

    variables: list[Tensor]
    structure: Any  # of the arguments, whose leaves those are
    y: Tensor  # the output, or if that is nested, all its elements in a row
    nodes: list[Tensor]  # of y's graph, from the variables on
    result: Any  # the output as the caller gets it
    aux: Any

    @property
    def outputs(self) -> list[Tensor]:
        return _tensors_in(self.result)

    def pull_back(self, v: TensorLike | None, used: Mask = ALL) -> list[Tensor]:
        """vᵀ ∂y/∂x for each variable, where only the `used` elements of y count."""
        y = self.y
        tied = y._needs_grad is not False or (isinstance(v, Tensor) and v._needs_grad is not False)
        return pull_back(y, self.variables, v, tied and MODE.get().grad, self.nodes, used)

    def split(self, z: Tensor) -> list[Tensor]:
        """A part for each output, from a tensor whose first axes are those of y."""
        if isinstance(self.result, Tensor):
            return [z]
        ends = itertools.accumulate(y.size for y in self.outputs)
        pairs = zip(self.outputs, ends, strict=True)
        return [z[end - y.size : end].reshape(y.shape + z.shape[1:]) for y, end in pairs]

    def like_arguments(self, parts: Iterable[Any], argnums: Argnums = ()) -> Any:
        """The arguments, with these in place of the variables. An int `argnums` gives no tuple."""
        arguments = unflatten(self.structure, parts)
        return arguments if np.ndim(argnums) else arguments[0]

    def like_result(self, parts: Iterable[Any]) -> Any:
        """The result, with these in place of its outputs."""
        given = iter(parts)
        return mapped(lambda y: y if y is None else next(given), self.result)


def call(f: Function, xs: Sequence[Any], has_aux: bool, outputs: Function = _as_outputs) -> Call:
    """Run f on fresh copies of xs. `outputs` makes float tensors of what it returns."""
    leaves, structure = flatten(xs)
    variables = [variable(x) for x in leaves]
    with using(grad=True, transform=True):
        result, aux = f(*unflatten(structure, variables)), None
        if has_aux:
            if not (isinstance(result, tuple | list) and len(result) == 2):
                raise TypeError(
                    "With has_aux=True the function must return a pair. Write `return y, aux`."
                )
            result, aux = result
        result = outputs(result)
        y = result if isinstance(result, Tensor) else _joined(_tensors_in(result))
    if has_aux:
        release(_tensors_in(aux), variables)
        aux = mapped(_handed_back, aux)
    nodes = release([y], variables)
    result = _handed_back(y) if result is y else mapped(_handed_back, result)
    return Call(variables, structure, y, nodes, result, aux)


def _joined(parts: Sequence[Tensor]) -> Tensor:
    return concatenate(parts or [np.zeros(0)], axis=None)


def positions(argnums: Argnums, count: int) -> list[int]:
    chosen: list[int] = np.atleast_1d(argnums).tolist()
    if len({i % count for i in chosen if -count <= i < count}) != len(chosen):
        raise ValueError(
            f"argnums={argnums} must name distinct positional arguments, and the call has {count}."
        )
    return chosen


def call_on(
    f: Function,
    argnums: Argnums,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    has_aux: bool,
    outputs: Function = _as_outputs,
) -> Call:
    """`call`, with only the chosen arguments as variables."""
    chosen = positions(argnums, len(args))

    def partial(*xs: Any) -> Any:
        merged = list(args)
        for i, x in zip(chosen, xs, strict=True):
            merged[i] = x
        return f(*merged, **kwargs)

    return call(partial, tuple(args[i] for i in chosen), has_aux, outputs)


def vjp(f: Function, *xs: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """y = f(*xs), and the function that takes v to vᵀ ∂y/∂x: a tuple, with an entry for each x.

    v is nested like y. With `has_aux`, f returns (y, aux), and aux comes third.
    """
    run = call(f, xs, has_aux)

    def pullback(v: Any = None) -> Any:
        seed = v if isinstance(run.result, Tensor) else _joined(matching(v, run.result, "output"))
        return run.like_arguments(run.pull_back(seed))

    return (run.result, pullback, run.aux)[: 3 if has_aux else 2]


def matching(directions: Any, points: Any, what: str = "point") -> list[Tensor]:
    """The directions' leaves, if they are nested and shaped like the points."""
    (vs, v_structure), (xs, x_structure) = flatten(directions), flatten(points)
    vs = [v if v is None else as_tensor(v) for v in vs]
    v_shapes, x_shapes = ([x if x is None else np.shape(x) for x in some] for some in (vs, xs))
    if v_structure != x_structure or v_shapes != x_shapes:
        raise ValueError(
            f"The direction must be nested and shaped like the {what}, but their shapes are "
            f"{v_shapes} and {x_shapes}."
        )
    return _tensors_in(tuple(vs))


def inner_product(xs: Sequence[Tensor], vs: Sequence[Tensor]) -> Tensor:
    return _joined([x * v for x, v in zip(xs, vs, strict=True)]).sum()


def named_after(f: Function) -> Callable[[Function], Function]:
    return functools.wraps(f, updated=())


def value_and_grad(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The function that gives a scalar f and its gradient, which is nested like the argument.

    With `has_aux`, f returns (y, aux), and this returns ((y, aux), gradient).
    """

    @named_after(f)
    def both(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        run = call_on(f, argnums, args, kwargs, has_aux, as_output)
        if run.y.size != 1:
            raise ValueError(
                f"grad needs a scalar function, but this one returned shape {run.y.shape}. Sum the "
                "result, which for an elementwise function gives each slope, or use tm.jacobian."
            )
        value = (run.result, run.aux) if has_aux else run.result
        return value, run.like_arguments(run.pull_back(None), argnums)

    return both


def grad(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The function that gives the gradient of a scalar f, nested like the argument.

    With `has_aux`, f returns (y, aux), and this returns (gradient, aux).

    The argument may be nested in lists, tuples and dicts. To differentiate by a layer's weight,
    write `layer.weight = w` in f. `layer.weight.data = w`, `load_state_dict` and `nn.Parameter(w)`
    copy the value alone, and warn.
    """
    both = value_and_grad(f, argnums, has_aux)

    @named_after(f)
    def gradient(*args: Any, **kwargs: Any) -> Any:
        value, slopes = both(*args, **kwargs)
        return (slopes, value[1]) if has_aux else slopes

    return gradient


def hvp(f: Function, x: Any, v: Any) -> Any:
    """H·v, for the Hessian H of a scalar f at x, without forming H."""
    directions = matching(v, x)
    return grad(lambda at: inner_product(leaves_of(grad(f)(at)), directions))(x)
