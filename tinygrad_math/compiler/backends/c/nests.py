"""Writes one fused loop as C statements: only ops' expressions, numbers and generated names."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ....autodiff.interface.arrays import LONG_SUM
from ....autodiff.ops import elementwise
from ...expressions import C_TYPES, cost, expression, working_dtype
from ...groups import by_rows
from ...schedule import SHORT_ROW, Loop, Schedule, reads
from ...values import Value, View


class Axis(NamedTuple):
    length: int
    strides: tuple[int, ...]


def _axes(loop: Loop, views: list[View], rows: int) -> list[Axis]:
    """The axes within a row, with neighbours merged where every view runs straight through both."""
    strides = [by_rows(x, rows)[1] for x in views]
    axes: list[Axis] = []
    for i, length in enumerate(loop.shape[len(loop.shape) - len(strides[0]) :]):
        axis = Axis(length, tuple(x[i] for x in strides))
        if axes and axes[-1].strides == tuple(s * length for s in axis.strides):
            axis = Axis(axes.pop().length * length, axis.strides)
        axes.append(axis)
    return axes


def _farthest(dtype: np.dtype[Any], lowest: bool) -> str:
    if dtype.kind == "f":
        return "-INFINITY" if lowest else "INFINITY"
    return f"{np.iinfo(dtype).min + 1} - 1" if lowest else str(np.iinfo(dtype).max)


class Nest:
    """The `for` statements that do one of the loop's `rows`, which by default is all of it.

    `start` gives the array that a view is in, and the terms of the index at which its row starts.
    """

    def __init__(
        self,
        loop: Loop,
        schedule: Schedule,
        start: Callable[[View], tuple[str, list[str]]],
        rows: int = 1,
        unrolled: bool = False,
    ) -> None:
        self.loop, self.schedule, self.start, self.unrolled = loop, schedule, start, unrolled
        self.views = list(dict.fromkeys([*reads(loop), *loop.stores.values()]))
        self.axes = _axes(loop, self.views, rows)
        last = loop.members[-1]
        self.reduction = last if last.kind == "reduce" else None
        target = self.views.index(loop.stores[last])
        self.reduced = [last.kind == "reduce" and not axis.strides[target] for axis in self.axes]
        self.bounds = [("0", str(axis.length)) for axis in self.axes]
        self.names: dict[Value | View, str] = {}

    def lines(self) -> list[str]:
        before, body = list[str](), list[str]()
        for i, view in enumerate(dict.fromkeys(reads(self.loop))):
            self.names[view], column = f"x{i}", self.views.index(view)
            moves = any(axis.strides[column] for axis in self.axes)
            load = f"const {C_TYPES[view.dtype]} x{i} = {self._element(view)};"
            (body if moves else before).append(load)
        for i, value in enumerate(self.loop.members):
            if value is not self.reduction:
                body.append(f"const {C_TYPES[value.dtype]} t{i} = {self._computed(value)};")
                self.names[value] = f"t{i}"
        for value, view in self.loop.stores.items():
            if value is not self.reduction:
                body.append(f"{self._element(view)} = {self._stored(value)};")
        if self.reduction:
            return before + self._reduce(self.reduction, body)
        return before + self._each(range(len(self.axes)), body)

    def _each(self, axes: Sequence[int], body: list[str]) -> list[str]:
        """The body for each index of the axes, which end with the innermost. No two depend."""
        if self._overlaps():
            return self._over(axes[:-1], self._in_blocks(body), None)
        return self._over(axes, body, "")

    def _overlaps(self) -> bool:
        """Whether the ends of its rows are costly, and computing an element twice does no harm."""
        length = self.axes[-1].length if self.axes else 0
        is_ragged = 4 < length < 256 and length % 8 > 0 and self.bounds[-1][0] == "0"
        stored = {self.schedule.home(x.base) for x in self.loop.stores.values()}
        in_place = any(self.schedule.home(x.base) in stored for x in reads(self.loop))
        is_costly = length % 8 > 1 and sum(map(cost, self.loop.members)) >= 16
        is_short = length < 32 and math.prod(self.loop.shape) > 1000
        return is_ragged and not in_place and (is_costly or is_short)

    def _in_blocks(self, body: list[str]) -> list[str]:
        """The innermost axis in whole vectors, of which the last overlaps the one before."""
        i, length = f"i{len(self.axes) - 1}", self.axes[-1].length
        size = 16 if length % 16 > 8 and length > 16 else 8 if length > 8 else 4
        return [
            *["#pragma GCC unroll 2"] * (length < 8),
            f"for (word block = 0; block < {length}; block += {size}) {{",
            f"const word first = block < {length - size} ? block : {length - size};",
            "#pragma omp simd",
            f"for (word lane = 0; lane < {size}; lane++) {{",
            *(f"const word {i} = first + lane;", *body, "}", "}"),
        ]

    def _element(self, view: View) -> str:
        (array, terms), column = self.start(view), self.views.index(view)
        terms = terms + [
            f"i{i}" if stride == 1 else f"i{i} * {stride}"
            for i, axis in enumerate(self.axes)
            if (stride := axis.strides[column])
        ]
        return f"{array}[{' + '.join(terms) or 0}]"

    def _operand(self, view: View, dtype: np.dtype[Any]) -> str:
        name = self.names.get(view.base) or self.names[view]
        if view.dtype == dtype:
            return name
        if view.dtype == bool:  # gcc vectorises no cast from _Bool
            return f"({name} ? ({C_TYPES[dtype]})1 : 0)"
        return f"(({C_TYPES[dtype]}){name})"

    def _computed(self, value: Value) -> str:
        dtype = working_dtype(value)
        if value.op is elementwise.cast and dtype.kind == "b":
            return self._operand(value.inputs[0], value.dtype)
        operands = [self._operand(x, dtype) for x in value.inputs]
        if value.op is elementwise.select:
            operands[0] = self._operand(value.inputs[0], np.dtype(bool))
            if dtype.kind == "f":
                return f"chosen_{8 * dtype.itemsize}({', '.join(operands)})"
        return expression(value, operands)

    def _stored(self, value: Value) -> str:
        """Optimizers' moments decay into subnormal numbers, which are slow, so state holds none."""
        name, home = self.names[value], self.schedule.home(value)
        if home not in self.schedule.resident or value.dtype.kind != "f" or value.size == 1:
            return name
        f, smallest = ("f", "0x1p-126f") if value.dtype == np.float32 else ("", "0x1p-1022")
        return f"fabs{f}({name}) < {smallest} ? 0 : {name}"

    def _over(self, axes: Any, body: list[str], simd: str | None) -> list[str]:
        """The body in loops over the axes. Unless `simd` is None, the innermost is vectorised."""
        for i in reversed(axes):
            pragma = [f"#pragma omp simd{simd}"] if simd is not None and i == axes[-1] else []
            if self.unrolled and not (pragma and self.axes[i].length >= 8):
                pragma = [f"#pragma GCC unroll {self.axes[i].length}"]
            low, high = self.bounds[i]
            body = [*pragma, f"for (word i{i} = {low}; i{i} < {high}; i{i}++) {{", *body, "}"]
        return body

    def _written_out(self, body: list[str]) -> list[str]:
        """A copy of the body for each term of a reduction as short as pooling's, or else none."""
        taps = {i: axis for i, axis in enumerate(self.axes) if self.reduced[i]}
        lengths, lines = [axis.length for axis in taps.values()], list[str]()
        if not 1 < math.prod(lengths) <= min(9, 120 // len(body)):
            return []
        for index in np.ndindex(*lengths):
            used = [(i, at) for i, at in zip(taps, index, strict=True) if any(taps[i].strides)]
            lines += ["{", *(f"const word i{i} = {at};" for i, at in used), *body, "}"]
        return lines

    def _reduce(self, value: Value, body: list[str]) -> list[str]:
        assert value.op is not None
        name, axes = value.op.name, range(len(self.axes))
        out, x = self._element(self.loop.stores[value]), self._operand(value.inputs[0], value.dtype)
        start = "0" if name == "sum" else _farthest(value.dtype, lowest=name == "max")
        beats = ">" if name == "max" else "<"

        def combined(a: str, b: str) -> str:
            if name == "sum":
                return f"{a} + {b}"
            if value.dtype.kind != "f":
                return f"{a} {beats} {b} ? {a} : {b}"
            return f"chosen_{8 * value.dtype.itemsize}(({a} {beats} {b}) | ({a} != {a}), {a}, {b})"

        kept = [i for i in axes if not self.reduced[i]]
        outer, inner = (axes[: kept[-1] + 1], axes[kept[-1] + 1 :]) if kept else (axes[:0], axes)
        if not inner and (copies := self._written_out([*body, f"r = {combined('r', x)};"])):
            lines = [f"{C_TYPES[value.dtype]} r = {start};", *copies, f"{out} = r;"]
            return self._each(kept, lines)
        clear = self._over(kept, [f"{out} = {start};"], None)
        if not inner:
            return clear + self._over(axes, [*body, f"{out} = {combined(out, x)};"], "")
        terms = math.prod(self.axes[i].length for i in inner)
        wide = name == "sum" and value.dtype.kind == "f" and terms > LONG_SUM
        wide &= not value.args.get("narrow")
        lines = [f"{'double' if wide else C_TYPES[value.dtype]} r = {start};"]
        if self.axes[-1].length < SHORT_ROW or (name != "sum" and value.dtype.kind != "f"):
            lines += self._over(inner, [*body, f"r = {combined('r', x)};"], None)
        elif name == "sum":
            lines += self._over(inner, [*body, f"r += {x};"], " reduction(+:r)")
        else:
            body = [*body, f"r = {x} {beats} r ? {x} : r;", f"nan |= {x} != {x};"]
            lines += ["int nan = 0;"]
            lines += self._over(inner, body, f" reduction({name}:r) reduction(|:nan)")
            lines += ["if (nan) r = NAN;"]
        if len(kept) < len(outer):
            return clear + self._over(outer, [*lines, f"{out} = {combined(out, 'r')};"], None)
        return self._over(outer, [*lines, f"{out} = r;"], None)
