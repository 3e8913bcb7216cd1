"""Writes a fused loop, or a group of them, as a C function whose work threads can share."""

from __future__ import annotations

import math

from ...expressions import C_TYPES, cost
from ...groups import Group, by_rows
from ...schedule import Loop, Schedule, reads
from ...values import Value, View
from .nests import Nest
from .threads import SHARED_FROM

_CHUNK = 64  # threads split an innermost axis at multiples of this, and so at cache lines


def _stored_as(value: Value) -> str:
    return "unsigned char" if value.dtype == bool else C_TYPES[value.dtype]


class LoopWriter:
    """`text` is a function of lo, hi and the `pointers`, from after its name.

    It does the part from lo to hi of `extent` equal parts, which do not depend on each other.
    The pointers are parameters because clang heeds `restrict` nowhere else.
    """

    def __init__(self, loop: Loop, schedule: Schedule) -> None:
        self.schedule, self.extent = schedule, 1
        parts, self.local = (loop.parts, loop.local) if isinstance(loop, Group) else ([loop], [])
        self.rows = loop.shape[0] if isinstance(loop, Group) else 1
        self.is_group = isinstance(loop, Group)
        views = [x for part in parts for x in (*reads(part), *part.stores.values())]
        self.pointers = list(
            dict.fromkeys(self._place(x) for x in views if x.base not in self.local)
        )
        self.work = sum(map(_work, parts))
        written = {self._place(x) for x in loop.stores.values()}
        self.is_straight = self.is_group and self.rows == 1
        restrict = "" if self.is_straight else "restrict "  # or gcc vectorises it, to its cost
        parameters = ["word lo, word hi"]
        for i, place in enumerate(self.pointers):
            kind, const = _stored_as(place[0]), "" if place in written else "const "
            parameters.append(f"{const}{kind} *{restrict}p{i}")
        lines = self._group(parts) if self.is_group else self._alone(loop)
        self.text = "\n".join(["(" + ",\n    ".join(parameters) + ") {", *indented(lines), "}"])

    def _place(self, view: View) -> tuple[Value, int]:
        """A group has one pointer into each value, since it may both read and write it."""
        return self.schedule.home(view.base), 0 if self.is_group else view.offset

    def _start(self, view: View) -> tuple[str, list[str]]:
        terms = [str(view.offset)] * bool(self.is_group and view.offset)
        if view.base in self.local:
            return f"v{self.local.index(view.base)}", terms
        return f"p{self.pointers.index(self._place(view))}", self._row_terms(view) + terms

    def _row_terms(self, view: View) -> list[str]:
        if flat := view.reshaped((self.rows, view.size // self.rows)):
            return [f"row * {flat.strides[0]}"] * bool(flat.strides[0])
        terms, inside = [], self.rows
        for length, stride in by_rows(view, self.rows)[0]:
            inside //= length
            terms += [f"row / {inside} % {length} * {stride}"] * bool(stride)
        return terms

    def _group(self, parts: list[Loop]) -> list[str]:
        lines = [f"{_stored_as(x)} v{i}[{x.size // self.rows}];" for i, x in enumerate(self.local)]
        for part in parts:
            nest = Nest(part, self.schedule, self._start, self.rows, unrolled=self.is_straight)
            lines += ["{", *nest.lines(), "}"]
        self.extent = self.rows
        if self.is_straight:
            return lines
        return ["for (word row = lo; row < hi; row++) {", *lines, "}"]

    def _alone(self, loop: Loop) -> list[str]:
        """Threads split the outermost axis that is not reduced, so no two add to one element."""
        nest = Nest(loop, self.schedule, self._start)
        if self.work < SHARED_FROM or all(nest.reduced):
            return nest.lines()
        i = nest.reduced.index(False)
        self.extent = length = nest.axes[i].length
        nest.bounds[i] = "lo", "hi"
        if i < len(nest.axes) - 1:
            return nest.lines()
        self.extent = -(-length // _CHUNK)
        if self.extent == 1:
            nest.bounds[i] = "0", str(length)
            return nest.lines()
        nest.bounds[i] = f"lo * {_CHUNK}", "end"
        return [f"const word end = hi < {self.extent} ? hi * {_CHUNK} : {length};", *nest.lines()]


def _work(loop: Loop) -> float:
    """About how many microseconds it takes."""
    arrays = len({*reads(loop), *loop.stores.values()})
    return math.prod(loop.shape) * (sum(map(cost, loop.members)) + arrays) / 25_000


def indented(lines: list[str]) -> list[str]:
    depth, out = 1, []
    for line in lines:
        depth -= line == "}"
        out.append("  " * depth + line)
        depth += line.endswith("{")
    return out
