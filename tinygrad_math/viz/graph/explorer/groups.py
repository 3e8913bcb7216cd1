"""The groups that open and close: module calls, loops, and stretches of a long run of ops.

Each holds ops that ran one after another, so closing any of them leaves a graph with no cycle.
"""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from ....autodiff.internal import Scope
from ...labels import shown
from ..outline import Box, Fold
from ..scene import Scene, calls_of
from .unrolling import Heading

_FEW = 12  # the most ops and groups in a row that are left alone, even if they repeat
_MANY = 24  # the most that are left alone if they do not
_ROUNDS = 10  # the most rounds of a loop that stand side by side
_SHORTEST = 10  # the fewest ops and groups that are taken for a loop


@dataclass(eq=False)
class Group:
    name: str
    """The page calls one that has none by the numbers of its ops."""
    kind: str
    items: list[Item]
    module: object = None


Item: TypeAlias = Box | Group


def grouped(scene: Scene, boxes: Sequence[Box]) -> Group:
    """The tree of the boxes."""
    ops = [box for box in boxes if (box.ops if isinstance(box, Fold) else box.op)]
    calls = {box: calls_of(box) for box in ops}
    tree = Group("", "", _by_call(scene, ops, calls, 0))
    _add_leaves(scene, tree, [box for box in boxes if box not in calls])
    return tree


def _by_call(
    scene: Scene, ops: list[Box], calls: dict[Box, list[Scope]], depth: int, loops: bool = True
) -> list[Item]:
    items: list[Item] = []
    for call, run in itertools.groupby(ops, lambda box: next(iter(calls[box][depth:]), None)):
        inside = list(run)
        if call is None or not (inside[1:] or _has_parameters(scene, inside[0])):
            items += inside
        elif isinstance(heading := call.module, Heading):
            members = _by_call(scene, inside, calls, depth + 1, loops=not heading.kind)
            items.append(Group(heading.name, heading.kind, members))
        else:
            name, kind = scene.name_of_call(call), type(call.module).__name__
            members = _by_call(scene, inside, calls, depth + 1)
            items.append(Group(shown(name or kind), shown(kind) if name else "", members, heading))
    return _tidied(items) if loops else _in_stretches(items, "rounds", _ROUNDS)


def _has_parameters(scene: Scene, op: Box) -> bool:
    return not isinstance(op, Fold) and any(map(scene.is_parameter, op.inputs))


def _tidied(items: list[Item]) -> list[Item]:
    return _in_stretches(_with_loops(items) if len(items) > _FEW else items, "", _MANY)


def _in_stretches(items: list[Item], noun: str, most: int, first: int = 1) -> list[Item]:
    """At most so many items: these, or else groups of a round number of them."""
    if len(items) <= most:
        return items
    size = next(n for n in (5, 10, 25, 50, 100, 250, 500, len(items) // 2) if 8 * n >= len(items))
    stretches: list[Item] = []
    for start in range(0, len(items), size):
        some = items[start : start + size]
        name = noun and f"{noun} {first + start}–{first + start + len(some) - 1}"
        members = _in_stretches(some, noun, most, first + start)
        stretches.append(Group(name, "", members) if some[1:] else some[0])
    return stretches


# A Python loop leaves no mark on a graph, so it is known by its ops, which repeat.


def _with_loops(items: list[Item]) -> list[Item]:
    start, end, period = _longest_repeat(items)
    if end - start < _SHORTEST:
        return items
    cuts = _cuts(items, start, end, period)
    rounds: list[Item] = [
        Group(f"round {count}", "", _tidied(items[a:b])) if b - a > 1 else items[a]
        for count, (a, b) in enumerate(itertools.pairwise(cuts), 1)
    ]
    loop = Group("loop", f"×{len(rounds)}", _in_stretches(rounds, "rounds", _ROUNDS))
    return [*_with_loops(items[: cuts[0]]), loop, *_with_loops(items[cuts[-1] :])]


def _likeness(item: Item) -> Hashable:
    if isinstance(item, Group):
        return item.name if item.module is None else id(item.module)
    return item if isinstance(item, Fold) else (item.op, *(id(c.module) for c in calls_of(item)))


def _longest_repeat(items: list[Item]) -> tuple[int, int, int]:
    """The start, end and period of the longest stretch that says one thing three times or more."""
    codes: dict[Hashable, int] = {}
    word = np.array([codes.setdefault(_likeness(item), len(codes)) for item in items])
    best = 0, 0, 1
    for period in range(1, len(items) // 3 + 1):
        breaks = np.flatnonzero(np.r_[True, word[period:] != word[:-period], True])
        i = np.diff(breaks).argmax()
        start, end = int(breaks[i]), int(breaks[i + 1]) - 1 + period
        if end - start >= 3 * period and end - start > best[1] - best[0]:
            best = start, end, period
    return best


def _cuts(items: list[Item], start: int, end: int, period: int) -> list[int]:
    """Where rounds begin: where the fewest tensors are handed on, and best after a named one."""
    window = items[start : start + 3 * period]
    place = {box: i for i, item in enumerate(window) for box in boxes_in(item)}
    last_read = {x: i for box, i in place.items() for x in getattr(box, "inputs", ()) if x in place}

    def merit(cut: int) -> tuple[int, bool, bool]:
        handed_on = sum(place[x] < cut <= i for x, i in last_read.items())
        is_named = not isinstance(last := window[cut - 1], Group | Fold) and bool(last.name)
        return -handed_on, is_named, (end - start - cut) % period == 0

    cuts = list(range(start + max(range(period, 2 * period), key=merit) % period, end + 1, period))
    # A first round may lack the ops on a state that needs no gradient yet.
    return [start, *cuts] if 2 * (cuts[0] - start) > period else cuts


def boxes_in(item: Item) -> Iterator[Box]:
    if isinstance(item, Group):
        for member in item.items:
            yield from boxes_in(member)
    else:
        yield item


def _add_leaves(scene: Scene, tree: Group, leaves: list[Box]) -> None:
    """Put each leaf in the smallest group that holds its readers, and data outside the modules."""
    nests: dict[Box, list[Group]] = {}
    pending = [[tree]]
    for nest in pending:
        pending += [[*nest, item] for item in nest[-1].items if isinstance(item, Group)]
        nests |= {item: nest for item in nest[-1].items if not isinstance(item, Group)}
    homes: dict[Box, list[Group]] = {}
    for edge in scene.outline.edges:
        nest = nests[edge.target]
        homes[edge.source] = [group for group in homes.get(edge.source, nest) if group in nest]
    for x in reversed(leaves):
        nest = homes[x]
        is_data = not isinstance(x, Fold) and (x.name or x is scene.inner[0].inputs[0])
        if is_data and not isinstance(x, Fold) and not scene.is_parameter(x):
            nest = list(itertools.takewhile(lambda group: group.module is None, nest))
        nest[-1].items.insert(0, x)
