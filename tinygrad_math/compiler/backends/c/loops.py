"""Writes one fused loop as a C function: only ops' expressions, numbers and generated names."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from ....autodiff.interface.arrays import LONG_SUM
from ....autodiff.ops import elementwise
from ...expressions import C_TYPES, cost, expression, working_dtype
from ...schedule import SHORT_ROW, Loop, Schedule, reads
from ...values import Value, View

_CHUNK = 64  # threads split a flat loop at multiples of this, and so at cache lines


class Axis(NamedTuple):
    length: int
    strides: tuple[int, ...]


def _axes(loop: Loop, views: list[View]) -> list[Axis]:
    """The loop's axes, with neighbours merged where every view runs straight through both."""
    strides = [[s for s, n in zip(x.strides, x.shape, strict=True) if n != 1] for x in views]
    axes: list[Axis] = []
    for i, length in enumerate(loop.shape):
        axis = Axis(length, tuple(x[i] for x in strides))
        if axes and axes[-1].strides == tuple(s * length for s in axis.strides):
            axis = Axis(axes.pop().length * length, axis.strides)
        axes.append(axis)
    return axes


def _type(dtype: np.dtype[Any]) -> str:
    return C_TYPES[dtype]


class LoopWriter:
    """`text` is the body of `kernel(arguments, lo, hi)`, whose arguments are the `pointers`.

    It does the part from lo to hi of `extent` equal parts, which do not depend on each other.
    """

    def __init__(self, loop: Loop, schedule: Schedule) -> None:
        self.loop, self.schedule = loop, schedule
        self.views = list(dict.fromkeys([*reads(loop), *loop.stores.values()]))
        self.pointers = list(dict.fromkeys(map(self._place, self.views)))
        self.axes = _axes(loop, self.views)
        last = loop.members[-1]
        self.reduction = last if last.kind == "reduce" else None
        target = self.views.index(loop.stores[last])
        self.reduced = [last.kind == "reduce" and not axis.strides[target] for axis in self.axes]
        self.extent, self.bounds = 1, [("0", str(axis.length)) for axis in self.axes]
        each = sum(map(cost, loop.members)) + len(self.views)
        self.work = math.prod(loop.shape) * each / 20_000  # about so many microseconds
        self._share()
        self.names: dict[Value | View, str] = {}
        self.text = "\n".join(self._indented(self._lines()))

    def _place(self, view: View) -> tuple[Value, int]:
        return self.schedule.home(view.base), view.offset

    def _share(self) -> None:
        if self.work < 8 or self.reduced[0] or (any(self.reduced) and not self.reduced[-1]):
            return
        length = self.axes[0].length
        if len(self.axes) == 1:
            self.extent = -(-length // _CHUNK)
            self.bounds[0] = f"lo * {_CHUNK}", f"(hi < {self.extent} ? hi * {_CHUNK} : {length})"
        elif self.reduced == sorted(self.reduced):
            self.extent, self.bounds[0] = length, ("lo", "hi")

    def _element(self, view: View) -> str:
        column = self.views.index(view)
        terms = [
            f"i{i}" if stride == 1 else f"i{i} * {stride}"
            for i, axis in enumerate(self.axes)
            if (stride := axis.strides[column])
        ]
        return f"p{self.pointers.index(self._place(view))}[{' + '.join(terms) or 0}]"

    def _lines(self) -> list[str]:
        written = {self._place(view) for view in self.loop.stores.values()}
        lines = []
        for i, place in enumerate(self.pointers):
            kind = "unsigned char" if place[0].dtype == bool else _type(place[0].dtype)
            const = "" if place in written else "const "
            lines.append(f"{const}{kind} *restrict p{i} = ({kind} *)arguments[{i}];")
        body: list[str] = []
        for i, view in enumerate(dict.fromkeys(reads(self.loop))):
            self.names[view] = f"x{i}"
            load = f"const {_type(view.dtype)} x{i} = {self._element(view)};"
            (body if any(view.strides) else lines).append(load)
        for i, value in enumerate(self.loop.members):
            if value is not self.reduction:
                body.append(f"const {_type(value.dtype)} t{i} = {self._computed(value)};")
                self.names[value] = f"t{i}"
        for value, view in self.loop.stores.items():
            if value is not self.reduction:
                body.append(f"{self._element(view)} = {self._stored(value)};")
        if self.reduction:
            return lines + self._reduce(self.reduction, body)
        return lines + self._nest(0, len(self.axes), body, "")

    def _operand(self, view: View, dtype: np.dtype[Any]) -> str:
        name = self.names.get(view.base) or self.names[view]
        return name if view.dtype == dtype else f"(({_type(dtype)}){name})"

    def _computed(self, value: Value) -> str:
        dtype = working_dtype(value)
        operands = [self._operand(x, dtype) for x in value.inputs]
        if value.op is elementwise.select:
            operands[0] = self._operand(value.inputs[0], np.dtype(bool))
        return expression(value, operands)

    def _stored(self, value: Value) -> str:
        """Optimizers' moments decay into subnormal numbers, which are slow, so state holds none."""
        name = self.names[value]
        is_state = self.schedule.home(value) in self.schedule.resident
        if not is_state or value.dtype.kind != "f" or not self.axes:
            return name
        f, smallest = ("f", "0x1p-126f") if value.dtype == np.float32 else ("", "0x1p-1022")
        return f"__builtin_fabs{f}({name}) < {smallest} ? 0 : {name}"

    def _nest(self, start: int, stop: int, body: list[str], simd: str | None) -> list[str]:
        for i in reversed(range(start, stop)):
            pragma = [f"#pragma omp simd{simd}"] if simd is not None and i == stop - 1 else []
            low, high = self.bounds[i]
            end = high if high.isdigit() else f"n{i}"
            ends = [] if high.isdigit() else [f"const word {end} = {high};"]
            body = [*ends, *pragma, f"for (word i{i} = {low}; i{i} < {end}; i{i}++) {{", *body, "}"]
        return body

    def _reduce(self, value: Value, body: list[str]) -> list[str]:
        assert value.op is not None
        name, count = value.op.name, len(self.axes)
        out, x = self._element(self.loop.stores[value]), self._operand(value.inputs[0], value.dtype)
        start = {"sum": "0", "max": "-__builtin_inf()", "min": "__builtin_inf()"}[name]
        beats = ">" if name == "max" else "<"

        def combined(a: str, b: str) -> str:
            return (
                f"{a} + {b}" if name == "sum" else f"({a} {beats} {b}) | ({a} != {a}) ? {a} : {b}"
            )

        kept = max((i + 1 for i in range(count) if not self.reduced[i]), default=0)
        pointer = out.partition("[")[0]
        clear = [f"for (word i = 0; i < {value.size}; i++) {pointer}[i] = {start};"]
        if kept == count:
            return clear + self._nest(0, count, [*body, f"{out} = {combined(out, x)};"], "")
        terms = math.prod(axis.length for axis in self.axes[kept:])
        wide = name == "sum" and value.dtype.kind == "f" and terms > LONG_SUM
        lines = [f"{'double' if wide else _type(value.dtype)} r = {start};"]
        if self.axes[-1].length < SHORT_ROW:
            lines += self._nest(kept, count, [*body, f"r = {combined('r', x)};"], None)
        elif name == "sum":
            lines += self._nest(kept, count, [*body, f"r += {x};"], " reduction(+:r)")
        else:
            body = [*body, f"r = {x} {beats} r ? {x} : r;", f"nan |= {x} != {x};"]
            lines += [
                "int nan = 0;",
                *self._nest(kept, count, body, f" reduction({name}:r) reduction(|:nan)"),
            ]
            lines += ['if (nan) r = __builtin_nan("");']
        if any(self.reduced[:kept]):
            return clear + self._nest(0, kept, [*lines, f"{out} = {combined(out, 'r')};"], None)
        return self._nest(0, kept, [*lines, f"{out} = r;"], None)

    @staticmethod
    def _indented(lines: list[str]) -> list[str]:
        depth, out = 1, []
        for line in lines:
            depth -= line == "}"
            out.append("  " * depth + line)
            depth += line.endswith("{")
        return out
