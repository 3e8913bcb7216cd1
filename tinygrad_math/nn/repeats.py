"""Finding the calls that recur, so that they can be shown once.

Copies are alike in every op and shape, and in how they are wired to each other and to the rest.
Unless they are calls of the very same modules, they are alike in every setting and constant too.
"""

from __future__ import annotations

import hashlib
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import numpy as np

from ..autodiff.internal import Tensor
from ..autodiff.program import Node, Program
from .module import settings_of
from .parts import Anatomy, Part

_LONGEST = 64  # calls in one copy
_SEVERAL = 4  # fewer copies are clearer one by one, unless they are a chain of layers


def folded(anatomy: Anatomy) -> Anatomy:
    """The anatomy, changed so that each run of like calls is one part, with `copies`."""
    _Likeness(anatomy).fold(anatomy.root)
    for part in (*anatomy.inputs, anatomy.root, *anatomy.outputs):
        _pair(part, part, ())
    return anatomy


def _pair(part: Part, first: Part, place: tuple[tuple[Part, int], ...]) -> None:
    first.twins.append(part)
    part.place = place
    for k, copy in enumerate(part.copies or [part.children]):
        for child, twin in zip(copy, first.children, strict=True):
            _pair(child, twin, (*place, (part, k)) if part.copies else place)


class _Likeness:
    """Gives parts numbers, which are equal where the parts are alike."""

    def __init__(self, anatomy: Anatomy) -> None:
        self.operands = anatomy.operands
        self.moving = {*self.operands, *(x for part in anatomy.inputs for x in part.nodes)}
        self.readers: dict[Node, list[Node | None]] = {
            x: [None] for part in anatomy.outputs for x in part.reads
        }
        for node, operands in self.operands.items():
            for x in operands:
                self.readers.setdefault(x, []).append(node)
        self.numbers: dict[object, int] = {}
        self.form: dict[Part, int] = {}  # ops, shapes and wiring
        self.detail: dict[Part, int] = {}  # settings and constants
        self.keys: dict[Node, int] = {}

    def fold(self, part: Part) -> None:
        for child in part.children:
            self.fold(child)
        if len(part.children) > 1:
            part.children = list(_Row(self, part.children).folded())
        self.describe(part)

    def describe(self, part: Part) -> None:
        index = {node: i for i, node in enumerate(part.nodes)}
        ops = tuple(
            (node.op, node.shape, tuple(index.get(x, x.shape) for x in self.operands[node]))
            for node in part.nodes
        )
        inside = tuple(self.form[child] for child in part.children)
        outline = part.kind, type(part.module), part.size, part.steps, part.chained, part.shared
        self.form[part] = self._number((outline, len(part.copies), ops, inside))
        settings = {} if part.module is None else settings_of(part.module)
        sliced = part.kind == "index"  # copies may each take their own slice of one tensor
        constants = () if sliced else tuple(map(self._node, part.nodes))
        inside = tuple(self.detail[child] for child in part.children)
        self.detail[part] = self._number((self._key(settings), constants, inside))

    def _number(self, key: object) -> int:
        return self.numbers.setdefault(key, len(self.numbers))

    def _node(self, end: Node) -> int:
        """An op's options and the constants behind it. Parameters and other state may differ."""
        pending = [end]
        while pending:
            node = pending[-1]
            fixed = [x for x in self.operands.get(node, node.inputs) if x not in self.moving]
            if missing := [x for x in fixed if x not in self.keys]:
                pending += missing
            elif pending.pop() not in self.keys:
                behind = tuple(self.keys[x] for x in fixed)
                own = node.op, self._key(node.args), self._key(node.value)
                self.keys[node] = self._number((own, behind))
        return self.keys[end]

    def _key(self, value: Any) -> Hashable:
        if isinstance(value, np.ndarray):  # a model's first block may be given float64
            numbers = value.astype(np.float32) if value.dtype.kind == "f" else value
            return value.shape, hashlib.sha256(numbers.tobytes()).digest()
        if isinstance(value, Program):
            index = {node: i for i, node in enumerate(value.nodes)}
            rows = [(x.op, x.args, x.value, [index[i] for i in x.inputs]) for x in value.nodes]
            return self._key(rows)
        if isinstance(value, tuple | list | Mapping):
            return tuple(map(self._key, value.items() if isinstance(value, Mapping) else value))
        return value.shape if isinstance(value, Tensor) else repr(value)


class _Row:
    """The calls that one module makes. A copy is a range of them."""

    def __init__(self, likeness: _Likeness, calls: list[Part]) -> None:
        self.likeness, self.calls = likeness, calls
        self.forms = [likeness.form[call] for call in calls]
        self.at = {x: (i, j) for i, call in enumerate(calls) for j, x in enumerate(call.nodes)}
        self.first: dict[int, int] = {}  # for a call that has been folded, its twin in copy 0

    def folded(self) -> Iterator[Part]:
        start = 0
        while start < len(self.calls):
            count, length = self._longest(start)
            late = not self.calls[start].weights and count and self._count(start + 1, length)
            if not count or late == count:  # (Linear, relu) reads better than (relu, Linear)
                yield self.calls[start]
                start += 1
                continue
            yield self._repeat(start, length, count)
            self.first |= {start + i: start + i % length for i in range(count * length)}
            start += count * length

    def _longest(self, start: int) -> tuple[int, int]:
        """The number and the length of the copies that cover most calls from here."""
        best, left = (0, 0), len(self.calls) - start
        for length in range(1, min(_LONGEST, left // 2) + 1):
            if left // length * length > best[0] * best[1]:
                count = self._count(start, length)
                best = max(best, (count, length), key=lambda x: x[0] * x[1])
        return best

    def _count(self, start: int, length: int) -> int:
        """How many copies there are of the calls from here, or 0 if too few to fold."""
        forms = self.forms[start : start + length]
        if forms != self.forms[start + length : start + 2 * length]:
            return 0
        first, second = range(start, start + length), range(start + length, start + 2 * length)
        wiring, taps = self._wiring(second, start), self._taps(first, second.stop)
        if not self._starts(first, wiring):
            return 0
        shared, seen = self._owners(first) == self._owners(second), set(self._weights(first))
        common, count, before = seen & self._weights(second), 1, first
        while self.forms[before.stop : before.stop + length] == forms:
            copy = range(before.stop, before.stop + length)
            if shared:
                alike = self._owners(copy) == self._owners(first)
            else:
                same = self._details(copy) == self._details(first)
                alike = same and seen & self._weights(copy) == common
            tapped = self._taps(before, copy.stop) == taps and taps <= self._taps(copy, copy.stop)
            if not (alike and tapped and self._wiring(copy, start) == wiring):
                break
            seen |= self._weights(copy)
            count, before = count + 1, copy
        is_chain = seen and any(origin == "before" for origin, _ in wiring)
        return count if count >= (2 if is_chain else _SEVERAL) else 0

    def _reads(self, copy: range) -> list[Node]:
        return [x for i in copy for x in self.calls[i].reads]

    def _wiring(self, copy: range, start: int) -> list[tuple[str, Hashable]]:
        """Where each operand of a copy comes from, in terms that hold for every copy."""
        wiring: list[tuple[str, Hashable]] = []
        for x in self._reads(copy):
            i, j = self.at.get(x, (-1, 0))
            if x not in self.likeness.moving:
                wiring.append(("fixed", None))
            elif i >= max(start, copy.start - len(copy)):
                wiring.append(("own" if i in copy else "before", (i - copy.start, j)))
            elif i in self.first:
                wiring.append(("outside", (self.first[i], j)))
            else:  # the rows that one function call gave count as one source
                is_function = 0 <= i < start and self.calls[i].module is None
                wiring.append(("outside", i if is_function else x))
        return wiring

    def _starts(self, first: range, wiring: list[tuple[str, Hashable]]) -> bool:
        """Whether the first copy is so wired, with one tensor for each that is handed on."""
        given: dict[Hashable, Node | None] = {}
        own = self._wiring(first, first.start)
        for x, actual, (origin, key) in zip(self._reads(first), own, wiring, strict=True):
            source = None if actual[0] == "fixed" else x
            if origin != "before":
                if actual != (origin, key):
                    return False
            elif actual[0] == "own" or given.setdefault(key, source) is not source:
                return False
        return True

    def _taps(self, copy: range, beyond: int) -> set[Hashable]:
        """Which of its results are read from that call on, and by what sort of call."""
        taps: set[Hashable] = set()
        for i in copy:
            for x in self.calls[i].results:
                for reader in self.likeness.readers.get(x, ()) if x in self.at else ():
                    k = self.at[reader][0] if reader in self.at else None
                    if k is None or k >= beyond:
                        taps.add((i - copy.start, self.at[x][1], k and self.forms[k]))
        return taps

    def _weights(self, copy: range) -> frozenset[Tensor]:
        return frozenset[Tensor]().union(*(self.calls[i].weights for i in copy))

    def _owners(self, copy: range) -> list[Hashable]:
        return [(id(self.calls[i].module), self.calls[i].weights) for i in copy]

    def _details(self, copy: range) -> list[int]:
        return [self.likeness.detail[self.calls[i]] for i in copy]

    def _repeat(self, start: int, length: int, count: int) -> Part:
        ranges = [range(start + k * length, start + (k + 1) * length) for k in range(count)]
        copies = [[self.calls[i] for i in copy] for copy in ranges]
        whole = range(start, ranges[-1].stop)
        repeat = Part("repeat", children=copies[0], copies=copies, weights=self._weights(whole))
        repeat.nodes = [x for i in whole for x in self.calls[i].nodes]
        repeat.reads = [x for x in self._reads(whole) if self.at.get(x, (-1,))[0] < start]
        repeat.results = copies[-1][-1].results
        repeat.chained = any(origin == "before" for origin, _ in self._wiring(ranges[1], start))
        repeat.shared = self._owners(ranges[0]) == self._owners(ranges[1])
        self.likeness.describe(repeat)
        return repeat
