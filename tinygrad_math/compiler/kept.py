"""The products that leave the loop of a gradient, at the price of rows kept from each step.

That loop repeats each step from its carry, and adds up the gradient of each weight.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence

from ..autodiff.ops.elementwise import COPIES, add
from ..autodiff.ops.products import matmul
from ..autodiff.ops.shapes import transposed
from ..autodiff.program import Node, Program
from ..autodiff.transforms.loop import Form
from .values import FLOATS, View

MIN_DEPTH = 32
"""Multiply-adds for each element, from which storing it is quicker than computing it again."""

MAX_GROWTH = 8
"""What is kept of a step is at most so many times its carry."""


def repeated_products(body: Program, form: Form, inputs: Sequence[View]) -> dict[Node, Node]:
    """The body's products that an earlier loop has computed, each with that loop's node for it.

    Where a product is added to something, the sum stands for it. The earlier loop is
    the one whose count of steps is this loop's first input.
    """
    count = inputs[0].base
    if count.kind != "result" or count.args["which"] != 0:
        return {}
    earlier = count.inputs[0].base
    first, first_form = earlier.args["body"], earlier.args["form"]
    if not 1 < form.length == first_form.length:
        return {}
    carry, *given = first_form.split(list(zip(first.arguments, earlier.inputs[1:], strict=True)))
    known: dict[Hashable, Node] = {}
    same: dict[Node, Node] = {}  # the first node that has the value of each
    for x in filter(_is_fixed, first.nodes):
        sources = [same.get(i, i) for i in x.inputs]
        same[x] = sources[0] if _is_copy(x) else known.setdefault(_formula(x, sources), x)
    twins: dict[Node, Node | None] = {}
    _, *own = form.split(list(zip(body.arguments, inputs[1:], strict=True)))
    for theirs, ours in zip(given, own, strict=True):  # first the xs, and then the constants
        by_view = {view: x for x, view in theirs}
        twins |= {x: by_view.get(view) for x, view in ours}
    for x, view in own[0]:
        is_history = view.base.kind == "result" and view.base.inputs[0].base is earlier
        if is_history and view == view.base.whole() and isinstance(view.base.args["which"], Node):
            twins[x] = view.base.args["which"]
    for x in filter(_is_fixed, body.nodes):
        inputs_there = [twins.get(i) for i in x.inputs]
        twins[x] = inputs_there[0] if _is_copy(x) else known.get(_formula(x, inputs_there))

    found, live = {}, set(body.result)
    room = MAX_GROWTH * sum(x.size for x, _ in carry)
    for x in (x for x in reversed(body.nodes) if x in live):
        terms = [i for i in x.inputs if i.shape == x.shape] if x.op is add else [x]
        if any(map(_is_deep, terms)) and (twin := twins.get(x)) and x.size <= room:
            found[x], room = twin, room - x.size
        else:
            live.update(x.inputs)
    return found


def summed_products(body: Program, form: Form) -> dict[int, tuple[Node, Node]]:
    """By its position, each carry that only adds up aᵀ b, with the nodes a and b.

    One product of all their rows, after the loop, passes over that carry once and not every step.
    """
    if form.stops or form.length < 2:
        return {}
    carry, xs, _ = form.split(body.arguments)
    readers = Counter(x for node in body.nodes for x in node.inputs)
    readers.update(body.result[: form.carries])
    found, room = {}, MAX_GROWTH * sum(x.size for x in xs)
    for i, (old, new) in enumerate(zip(carry, body.result, strict=False)):
        if new.op is not add or new.inputs[0] is not old or readers[old] + readers[new] > 2:
            continue
        product = new.inputs[1]
        if product.op is not matmul or not _is_transpose(product.inputs[0]):
            continue
        a, b = product.inputs[0].inputs[0], product.inputs[1]
        is_plain = a.dtype == b.dtype == old.dtype in FLOATS and product.shape == old.shape
        if is_plain and len(b.shape) == 2 and 0 < a.size + b.size <= min(room, old.size):
            found[i], room = (a, b), room - a.size - b.size
    return found


def _is_transpose(node: Node) -> bool:
    return node.op is transposed and node.args["axes"] == (1, 0)


def _is_deep(node: Node) -> bool:
    return bool(node.op and node.op.is_product and node.inputs[0].shape[-1:] >= (MIN_DEPTH,))


def _is_fixed(node: Node) -> bool:
    """Whether its formula and its inputs settle its value."""
    if node.op is None:
        return node.value is not None
    return node.op.pure and node.op.built_in and "body" not in node.args


def _is_copy(node: Node) -> bool:
    return node.op in COPIES and node.inputs[0].dtype == node.dtype


def _formula(node: Node, inputs: Sequence[Node | None]) -> Hashable:
    value = None if node.value is None else node.value.tobytes()
    return node.op, node.shape, node.dtype, repr(node.args), value, *inputs
