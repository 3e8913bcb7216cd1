"""Loops and branches that stay loops and branches under `jit`. All are the op in loop.py."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ..interface.tree import flatten, is_data, leaves_of, mapped, unflatten
from ..interface.weak import Weak
from ..mode import MODE
from ..ops import effects
from ..ops.elementwise import where
from ..program import type_of
from ..program.tracing import Traced, run, stand_in, trace
from ..tensor import Tensor, TensorLike, as_tensor
from .loop import Form, apply, repeat, stand_ins

Function = Callable[..., Any]


def scan(
    f: Function, init: Any, xs: Any = None, length: int | None = None, reverse: bool = False
) -> tuple[Any, Any]:
    """Run `carry, y = f(carry, x)` for each row x of xs. Returns the last carry and the ys stacked.

    Each of init, xs and y may be nested in tuples, lists and dicts, and xs or y may be None.

    A Python number in init takes the dtype that a step gives it. `carry.at[i].set(v)` copies the
    carry on each step, so to fill an array, return its rows as ys.

    f is traced: its Python effects happen only in up to three runs on stand-in values, and a float
    that it stores from one becomes NaN. `tm.random` and dropout follow the seed, but give other
    numbers than a Python loop would.

    A gradient keeps each step's carry, at most 2 GB in all, and runs the step again. Under `jit` it
    also keeps deep matrix products, up to 8 times the carry's size.
    """
    leaves, structure = flatten(xs)
    scanned = [as_tensor(x) for x in leaves if x is not None]
    length = _length(scanned, length)

    def step(carry: Any, rows: list[Tensor]) -> tuple[Any, Any]:
        given = iter(rows)
        result = f(carry, unflatten(structure, [x if x is None else next(given) for x in leaves]))
        if not (isinstance(result, tuple | list) and len(result) == 2):
            raise TypeError(
                "scan: f must return a pair. Write `return carry, y`, with None for no y."
            )
        return result[0], result[1]

    return _iterate("scan", step, Form(0, len(scanned), length, bool(reverse)), init, scanned)


def while_loop(cond: Function, body: Function, init: Any, max_steps: int = 10_000) -> Any:
    """Run `value = body(value)` while `cond(value)` holds, and return the last value.

    It is an error if that takes more than `max_steps`. A gradient keeps room for so many values.
    """

    def step(carry: tuple[Any, Any], _: Any) -> tuple[Any, None]:
        value = body(carry[1])
        return (None, value), None

    def goes_on(value: Any) -> Tensor:
        return _truth("while_loop: cond must return", cond(value))

    form = Form(0, 0, _count("while_loop: max_steps", max_steps), stops=True)
    (unfinished, value), _ = _iterate("while_loop", step, form, (None, init), [], goes_on)
    effects.require(~unfinished, _too_many_steps, max_steps=form.length)
    return value


def _too_many_steps(max_steps: int) -> str:
    return (
        f"while_loop reached max_steps={max_steps}, and cond still holds. Raise max_steps, or see "
        "why the loop does not end."
    )


def cond(pred: TensorLike, if_true: Function, if_false: Function, *operands: Any) -> Any:
    """`if_true(*operands)` if the scalar pred holds, and else `if_false(*operands)`.

    Both are traced, as the body of `scan` is. The one not taken can make no NaN and fail no check.
    """
    truth = _truth("cond: pred must be", pred)

    def branch(f: Function, is_taken: Tensor) -> Any:
        """A loop of one step or of none. It gets containers of its own, which it may change."""
        return _once(
            "cond", functools.partial(f, *mapped(_operand, operands)), is_taken.astype(np.int64)
        )

    first, second = branch(if_true, truth), branch(if_false, ~truth)
    chosen = []
    for path, a, b in _paired("cond: the branches differ in nesting at result", first, second):
        if np.shape(a) != np.shape(b):
            raise ValueError(
                f"cond: result{path} has the shape {np.shape(a)} in if_true, and {np.shape(b)} in "
                "if_false. Make the two agree."
            )
        is_number = (
            effects.TRACING.get() and _is_number(a) and _is_number(b)
        )  # so it widens no carry
        chosen.append(Weak(where(truth, a, b)) if is_number else where(truth, a, b))
    return _filled(first, chosen)


def _operand(x: Any) -> Any:
    return Weak(x) if type(x) is float else as_tensor(x) if is_data(x) else x


def checkpoint(f: Function) -> Function:
    """f, but the backward pass runs it again, so that its inner values need not be kept.

    f is traced, as the body of `scan` is.
    """

    @functools.wraps(f, updated=())
    def lean(*args: Any, **kwargs: Any) -> Any:
        call = functools.partial(f, *args, **kwargs)
        return _once("checkpoint", call, 1) if MODE.get().grad else call()

    return lean


def _once(who: str, f: Callable[[], Any], count: Any) -> Any:
    """f's result if the count is 1, and zeros in its tensors if it is 0."""
    traced = trace(who, f, [])
    draws = [effects.uniform(x.shape, x.dtype) for x in traced.draws]
    _, *outputs = apply(traced.body, Form(0, 0, 1), count, [*traced.captured, *draws])
    rows = [y.reshape(y.shape[1:]) for y in outputs]
    return traced.result(
        [Weak(y) if weak else y for y, weak in zip(rows, traced.weak, strict=True)]
    )


def _iterate(
    who: str, f: Function, form: Form, init: Any, xs: list[Tensor], goes_on: Function | None = None
) -> tuple[Any, Any]:
    """`scan`. With `goes_on`, the carry is a pair, whose first is what that says of its second."""
    init = _settled(who, f, init, xs)
    if goes_on:
        init = goes_on(init[1]), init[1]
    carry = _tensors_in(init)
    form = form._replace(carries=len(carry))

    def step(*inputs: Tensor) -> tuple[list[Tensor], Any]:
        before, rows, _ = form.split(inputs)
        after, y = f(_filled(init, before), rows)
        if goes_on:
            kept = _conformed(who, init[1], after[1])
            return [goes_on(_filled(init[1], kept)), *kept], None
        return _conformed(who, init, after), _as_tensors(y)

    traced = trace(who, step, stand_ins(carry, xs), twice=True)
    if traced.draws:
        _, *outputs = _drawing(who, traced, form, carry, xs)
    else:
        _, *outputs = apply(traced.body, form, form.length, [*carry, *xs, *traced.captured])
    return _filled(init, outputs[: form.carries]), traced.result(outputs)[1]


def _drawing(
    who: str, traced: Traced, form: Form, carry: list[Tensor], xs: list[Tensor]
) -> list[Tensor]:
    """The loop, with draws that follow from a seed and a count, so a gradient can repeat them."""
    seed = effects.uniform((), np.float64)

    def step(state: list[Tensor], rows: list[Tensor]) -> list[Tensor]:
        *before, drawn = state
        draws = []
        for node in traced.draws:
            draws.append(effects.hashed(seed, drawn, node.shape, node.dtype))
            drawn = drawn + node.size
        outputs = run(traced.body, [*before, *rows, *traced.captured, *draws])
        return [*outputs[: form.carries], drawn, *outputs[form.carries :]]

    outputs = repeat(who, step, form, form.length, [*carry, Tensor(0.0)], xs)
    del outputs[1 + form.carries]
    return outputs


# The carry


def _is_number(x: Any) -> bool:
    return isinstance(x, Weak | int | float | list)


def _settled(who: str, f: Function, init: Any, xs: list[Tensor]) -> Any:
    """The carry as tensors. A Python number takes the dtype that a step gives it.

    A list of numbers is an array, unless a step returns a list in its place.
    """
    if not any(map(_is_number, leaves_of(init))):
        return _as_tensors(init)
    given = [Weak(x) if _is_number(x) else as_tensor(x) for x in _tensors_in(init)]
    results = []

    def step(*inputs: Tensor) -> None:
        results.append(f(_filled(init, inputs[: len(given)]), list(inputs[len(given) :]))[0])

    examples = [stand_in(x, needs_grad=False) for x in given]
    for example, x in zip(examples, given, strict=True):
        example.__class__ = Weak if x._weak else Tensor
    trace(who, step, [*examples, *stand_ins([], xs)])

    def settled(before: Any, after: Any) -> Any:
        is_list = isinstance(before, list | Weak) and np.ndim(before) > 0
        is_taken_apart = is_list and isinstance(after, list | tuple) and not is_data(after)
        if is_taken_apart and len(before) == len(after):
            return list(map(settled, before, after))
        dtype = after.dtype if isinstance(after, Tensor) and _is_number(before) else None
        fits = dtype is not None and np.can_cast(as_tensor(before).dtype, dtype, "same_kind")
        return (
            Tensor(before, dtype=dtype if fits else None)
            if _is_number(before)
            else as_tensor(before)
        )

    pairs = _paired(f"{who}: a step changes the nesting of carry", init, results[0])
    return _filled(init, [settled(before, after) for _, before, after in pairs])


def _conformed(who: str, init: Any, after: Any) -> list[Tensor]:
    """The tensors of the next carry, if they are like those of the first."""
    carry = []
    for path, old, new in _paired(f"{who}: a step changes the nesting of carry", init, after):
        is_weak = _is_number(new) and np.can_cast(as_tensor(new).dtype, old.dtype, "same_kind")
        x = Tensor(new, dtype=old.dtype) if is_weak else as_tensor(new)
        if (x.shape, x.dtype) != (old.shape, old.dtype):
            raise ValueError(
                f"{who}: carry{path} goes in as {type_of(old.shape, old.dtype)} and comes out as "
                f"{type_of(x.shape, x.dtype)}. Start it with the shape and dtype that it will keep."
            )
        carry.append(x)
    return carry


def _paired(problem: str, a: Any, b: Any, path: str = "") -> Iterator[tuple[str, Any, Any]]:
    """Each leaf of a but None, with its path, and what b has there. Keys may be in any order."""
    if isinstance(a, dict):
        fits, keys = isinstance(b, dict) and a.keys() == b.keys(), list(a)
    elif flatten(a)[1] is not None:
        fits, keys = isinstance(b, tuple | list) and len(a) == len(b), list(range(len(a)))
    else:
        opens = isinstance(a, list | Weak) and isinstance(b, list | tuple)
        fits, keys = (a is None) == (b is None) and (opens or flatten(b)[1] is None), []
        if fits and a is not None:
            yield path, a, b
    if not fits:
        raise ValueError(
            f"{problem}{path}, from {_outline(a)} to {_outline(b)}. Nest the two in the same way."
        )
    for key in keys:
        yield from _paired(problem, a[key], b[key], f"{path}[{key!r}]")


def _outline(tree: Any) -> str:
    return str(mapped(lambda x: x if x is None else ..., tree)).replace("Ellipsis", "tensor")


def _filled(tree: Any, values: Sequence[Any]) -> Any:
    """The tree with the values in place of its leaves, but for those that are None."""
    given = iter(values)
    return mapped(lambda x: x if x is None else next(given), tree)


def _tensors_in(tree: Any) -> list[Tensor]:
    return [x for x in leaves_of(tree) if x is not None]


def _as_tensors(tree: Any) -> Any:
    return mapped(lambda x: x if x is None else Tensor(x) if _is_number(x) else as_tensor(x), tree)


# Arguments


def _truth(what: str, value: Any) -> Tensor:
    x: Tensor = _as_tensors(value)
    if not isinstance(x, Tensor) or x.size != 1:
        raise ValueError(
            f"{what} one truth value, not shape {np.shape(x)}. Reduce it with .any() or .all(), or "
            "choose for each element with tm.where."
        )
    x = x.reshape(()) if x.ndim else x
    return x if x.dtype == bool else x != 0


def _count(what: str, value: Any) -> int:
    if not hasattr(value, "__index__") or operator.index(value) < 0:
        raise ValueError(f"{what} must be a whole number, 0 or more, not {value!r}.")
    return operator.index(value)


def _length(xs: list[Tensor], length: int | None) -> int:
    lengths = {x.shape[0] if x.ndim else None for x in xs}
    lengths |= set() if length is None else {_count("scan: length", length)}
    if len(lengths) != 1 or (only := lengths.pop()) is None:
        raise ValueError(
            f"scan needs one length, and was given xs of shapes {[x.shape for x in xs]} and "
            f"length={length}. Give each of xs the same first axis, or with no xs give length=."
        )
    return only
