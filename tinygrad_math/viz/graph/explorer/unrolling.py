"""A graph's twin in which `scan` and its kin, each a single op, are written out round by round."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ....autodiff import Tensor, ops
from ....autodiff.internal import (
    SCOPE,
    Scope,
    ancestors,
    array_of,
    line_of,
    pull_back,
    relinked,
    scope_of,
    set_line,
    setting,
    using,
)
from ....autodiff.program import Program, pruned
from ....autodiff.program.tracing import users_effects
from ....autodiff.transforms.loop import LOOPS


class Heading(NamedTuple):
    """Stands for a module in the scope of a loop, or of one of its rounds."""

    name: str
    kind: str = ""


def unrolled(root: Tensor, most: int) -> Tensor:
    """The root, with its loops written out as far as `most` ops in all, and the same gradients."""
    twin = root
    while (further := _one_level(twin, most)) is not twin:
        twin = further
    if twin is root or twin.op is None:
        return root
    leaves = [x for x in ancestors(root)[1] if x.requires_grad]
    # A loop may treat what is not finite in another way than its ops do, and the loop is the truth.
    pairs = zip(pull_back(twin, leaves), pull_back(root, leaves), strict=True)
    return twin if all(_agree(array_of(a), array_of(b)) for a, b in pairs) else root


def _agree(a: Any, b: Any) -> bool:
    rounding = np.finfo(b.dtype).eps ** 0.5 * np.abs(b).max(initial=0, where=np.isfinite(b))
    return bool(np.allclose(a, b, rtol=0, atol=rounding, equal_nan=True))


def _one_level(root: Tensor, most: int) -> Tensor:
    nodes, chosen = ancestors(root)[0], set()
    room = most - len(nodes)
    for node in nodes:
        if node.op in LOOPS and 0 < (cost := _cost(node)) <= room:
            chosen.add(node)
            room -= cost
    if not chosen:
        return root
    twins: dict[Tensor, Any] = {}
    for node in nodes:
        inputs: list[Any] = [twins.get(x, x) for x in node.inputs]
        if node in chosen:
            twins[node] = _written_out(node, inputs[1:])
        elif node.op is ops.bundles.output and node.inputs[0] in chosen:
            twins[node] = inputs[0][node.args["index"] - 1]
            if node.name:
                with setting(SCOPE, scope_of(node)):
                    twins[node] = _at(node, twins[node].copy())
                twins[node].name = node.name
        else:
            twins[node] = relinked(node, inputs)
    return twins[root]  # type: ignore[no-any-return]


def _rounds(loop: Tensor) -> range:
    rows: range = loop.args["form"].rows(array_of(loop.inputs[0]))
    return rows[: int(array_of(loop)["0"])]


def _cost(loop: Tensor) -> int:
    """The ops that it becomes at most, or 0 if it cannot be run again."""
    body, form, rounds = loop.args["body"], loop.args["form"], len(_rounds(loop))
    stacks = len(body.result) - form.carries
    if users_effects(body) or (stacks and rounds != form.length):
        return 0
    return int(rounds * (sum(bool(x.op) for x in body.nodes) + form.scanned + stacks))


def _written_out(loop: Tensor, inputs: list[Tensor]) -> list[Tensor]:
    """The last carry, and the stacked ys."""
    body, form, rounds = pruned(loop.args["body"], effects=False), loop.args["form"], _rounds(loop)
    carry, xs, constants = form.split(inputs)
    heading = Heading("while_loop" if form.stops else "scan", f"×{len(rounds)}")
    whole = Scope(heading if form.length > 1 else Heading("block"), scope_of(loop))
    rows = {}
    for count, t in enumerate(rounds, 1):
        scope = Scope(Heading(f"round {count}"), whole) if form.length > 1 else whole
        with setting(SCOPE, scope):
            row = [_at(loop, x[t]) for x in xs]
            outputs = _run(body, [*carry, *row, *constants], scope)
            carry, ys = outputs[: form.carries], outputs[form.carries :]
            rows[t] = [_at(loop, y.reshape((1, *y.shape))) for y in ys]
    with setting(SCOPE, scope_of(loop)):
        columns = zip(*(rows[t] for t in sorted(rows)), strict=True)
        return [*carry, *(_at(loop, ops.concatenate(ys)) if ys[1:] else ys[0] for ys in columns)]


def _run(body: Program, inputs: list[Tensor], scope: Scope) -> list[Tensor]:
    """One round. Its tensors get the names, lines and module calls that the body recorded."""
    values: dict[Any, Any] = dict(zip(body.arguments, inputs, strict=True))
    outside = sum(not isinstance(call.module, Heading) for call in scope.calls())
    calls: dict[Scope, Scope] = {}
    for node in body.nodes:
        if node.value is not None:
            values[node] = Tensor(node.value, name=node.name)
        elif node.op is ops.bundles.output:
            values[node] = values[node.inputs[0]][node.args["index"]]
        elif node.op:
            inner = scope
            for call in node.scope.calls()[outside:] if node.scope else ():
                inner = calls.setdefault(call, Scope(call.module, inner))
            with setting(SCOPE, inner), using(grad=not node.no_grad):
                values[node] = out = node.op(*[values[x] for x in node.inputs], **node.args)
            if isinstance(out, Tensor):
                out.name = node.name
                set_line(out, node.line)
    return [values[x] for x in body.result]


def _at(original: Tensor, x: Tensor) -> Tensor:
    set_line(x, line_of(original) or "")
    return x
