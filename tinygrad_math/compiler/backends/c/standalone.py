"""Writes a schedule as plain C99 that needs no driver: one function, and constant arrays.

Every element is reached by name, as `arena->f32[96 + i0]` or `w2[i0]`. The arena has an array for
each dtype, so no memory is ever read as another type than its own.
"""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ....autodiff.ops import elementwise, reductions
from ...expressions import C_TYPES
from ...memory import lay_out
from ...schedule import Body, Loop, Schedule, Step, all_steps, reads, writes
from ...values import Value, View
from . import indexing, linalg
from .loops import indented
from .nests import Nest
from .sources import text

INDEX_OUT_OF_RANGE, CHECK_FAILED = 1, 2

Place: TypeAlias = tuple[str, list[str]]
"""An array's name, and the terms of the index at which a value starts in it."""


class Unwritable(Exception):
    """Its argument is a value that only NumPy can compute."""


class Code(NamedTuple):
    helpers: str  # constants and functions, all static
    statements: list[str]  # of the function, in which `arena` points to the arena
    arena: dict[np.dtype[Any], int]  # its length in each dtype, the widest first
    weight_bytes: int


def stored_type(dtype: np.dtype[Any]) -> str:
    return C_TYPES[dtype] if dtype.kind == "f" else "uint8_t" if dtype.kind == "b" else f"{dtype}_t"


def member(dtype: np.dtype[Any]) -> str:
    """The name of the arena's array of that dtype."""
    return f"{dtype.kind}{8 * dtype.itemsize}"


def write(schedule: Schedule, inputs: Mapping[Value, str], outputs: Mapping[str, Value]) -> Code:
    """The inputs are read where they lie. The outputs are written last, and only on success."""
    schedule.resident = set(inputs)
    values = [x for step in all_steps(schedule) for x in (*writes(step), *_bases(step))]
    for value in values:
        if value.dtype not in C_TYPES:
            raise Unwritable(value)
    dtypes = sorted({x.dtype for x in values}, key=lambda x: (-x.itemsize, x.kind))
    writer = _Writer(dtypes)
    writer.places |= {value: (name, []) for value, name in inputs.items()}
    writer.allocate(schedule, dict.fromkeys(dtypes, 0))
    lines = writer.steps(schedule)
    for name, value in outputs.items():
        lines += _copy((name, []), writer.places[value], value.size)
    arena = {x: n for x in dtypes if (n := _layout(schedule, x)[1])}
    arrays = [_array(name, x) for x, name in writer.constants.items()]
    helpers = [*_functions("\n".join(lines), writer.files, writer.side), *arrays]
    lines[:0] = [f"(void){x};" for x in _entries(writer.files)]  # so that none counts as unused
    size = sum(x.size * x.dtype.itemsize for x in writer.constants)
    return Code("\n".join(helpers), indented(lines), arena, size)


def _bases(step: Step) -> list[Value]:
    return [x.base for x in reads(step)]


def _layout(schedule: Schedule, dtype: np.dtype[Any]) -> tuple[dict[Value, int], int]:
    def room(value: Value) -> int:
        if value.body:
            return _layout(value.body.schedule, dtype)[1]
        return value.size if value.dtype == dtype else 0

    return lay_out(schedule, room)


class _Writer:
    def __init__(self, dtypes: Sequence[np.dtype[Any]]) -> None:
        self.dtypes = dtypes
        self.places: dict[Value, Place] = {}
        self.constants: dict[Value, str] = {}
        self.files: dict[str, None] = {}  # those of the kernels that it calls, in order
        self.side = 0  # of the largest matrix that is factorised
        self.depth = 0  # of the loop that is being written

    def allocate(self, schedule: Schedule, starts: Mapping[np.dtype[Any], int]) -> None:
        offsets = {x: _layout(schedule, x)[0] for x in self.dtypes}
        for value in offsets[self.dtypes[0]] if self.dtypes else ():
            at = {x: starts[x] + offsets[x][value] for x in self.dtypes}
            if value.body:
                self.allocate(value.body.schedule, at)
            elif value.dtype in at:
                self.places[value] = _after((f"arena->{member(value.dtype)}", []), at[value.dtype])
        self.places |= {value: self.places[home] for value, home in schedule.homes.items()}

    def start(self, view: View) -> Place:
        if view.base.constant is not None:
            name = self.constants.setdefault(view.base, f"w{len(self.constants)}")
            return _after((name, []), view.offset)
        return _after(self.places[view.base], view.offset)

    def address(self, view: View) -> str:
        return f"(word)&{_element(self.start(view))}"

    def steps(self, schedule: Schedule) -> list[str]:
        lines = []
        for step in schedule.steps:
            if isinstance(step, Loop):
                lines += ["{", *self.nest(step, schedule), "}"]
            elif step.size:
                lines += ["{", *self.step(step, schedule), "}"]
        return lines

    def nest(self, loop: Loop, schedule: Schedule) -> list[str]:
        return [x for x in Nest(loop, schedule, self.start).lines() if not x.startswith("#pragma")]

    def step(self, value: Value, schedule: Schedule) -> list[str]:
        if value.body:
            return self.repeat(value.inputs[0], value.body)
        if value.kind == "product":
            return self.nest(_as_loop(value), schedule)
        if value.kind == "check":
            ok, is_index = value.inputs[0], issubclass(value.args.get("error", object), IndexError)
            code = INDEX_OUT_OF_RANGE if is_index else CHECK_FAILED
            failure = f"if (!{_element(self.start(ok), 'i')}) return {code};"
            return [f"for (word i = 0; i < {ok.size}; i++) {failure}"]
        if value.kind in ("gather", "scatter", "along"):
            files, name, arguments = indexing.call(value, self.address)
            self.files |= dict.fromkeys(files)
        elif value.op and (side := linalg.side(value)) and side <= linalg.SIDE:
            name, arguments = value.op.name, linalg.words(value, self.address)
            self.side = max(self.side, side, 2)  # at 1, gcc warns of code that never runs
            self.files |= dict.fromkeys(["matrices.h", "linalg.c"])
        else:
            raise Unwritable(value)
        words = f"const word arguments[] = {{{', '.join(map(str, arguments))}}};"
        return [words, f"if ({name}(arguments)) return {INDEX_OUT_OF_RANGE};"]

    def repeat(self, count: View, body: Body) -> list[str]:
        """As in repeat.py, but each row of xs is read where it lies."""
        self.depth += 1
        taken, steps, place = f"taken{self.depth}", f"count{self.depth}", self.places
        t = f"({steps} - 1 - {taken})" if body.form.reverse else taken

        def row(start: Place, like: Value) -> Place:
            return _after(start, f"{t} * {like.size}")

        def stored(pairs: list[tuple[Value, Value]]) -> list[str]:
            return [line for y, x in pairs for line in _copy(row(place[y], x), place[x], x.size)]

        place |= {x: self.start(view) for x, view in body.constants}
        place |= {x: row(self.start(view), x) for x, view in body.xs}
        lines = [f"const word {steps} = (word){_element(self.start(count))};", f"word {taken};"]
        for x, view in zip(body.carry, body.starts, strict=True):
            lines += _copy(place[x], self.start(view), x.size)
        for y, _ in body.history + body.ys:  # for the rows of steps that are not taken
            lines += [f"for (word i = 0; i < {y.size}; i++) {_element(place[y], 'i')} = 0;"]
        goes_on = f" && {_element(place[body.carry[0]])}" if body.form.stops else ""
        lines += [f"for ({taken} = 0; {taken} < {steps}{goes_on}; {taken}++) {{"]
        lines += [*stored(body.history), *self.steps(body.schedule), *stored(body.ys), "}"]
        for y, x in body.ends:
            lines += _copy(place[y], place[x], x.size)
        self.depth -= 1
        return lines + ([f"{_element(place[body.taken])} = {taken};"] if body.taken else [])


def _after(place: Place, term: object) -> Place:
    return place[0], [*place[1], str(term)] if term else place[1]


def _element(place: Place, index: str = "") -> str:
    array, terms = _after(place, index)
    return f"{array}[{' + '.join(terms) or 0}]"


def _copy(target: Place, source: Place, size: int) -> list[str]:
    assignment = f"{_element(target, 'i')} = {_element(source, 'i')};"
    return [f"for (word i = 0; i < {size}; i++) {assignment}"] if size else []


def _as_loop(product: Value) -> Loop:
    """Over (*batch, *rows, *depth, n), or with n before the depth if that reads B in order."""
    (a, b), lead = product.inputs, len(product.shape) - 2 + product.args.get("rows", 1)
    batch, depth, n, last = b.shape[:-2], a.shape[lead:], b.shape[-1], len(a.shape)
    shape, ones = (*a.shape, n), (1,) * len(depth)
    factors = a.indexed((..., None)), b.reshaped((*batch, *[1] * (lead - len(batch)), *depth, n))
    target = product.whole().reshaped((*a.shape[:lead], *ones, n))
    is_narrow = b.shape[-2] <= 10_000  # else it adds in doubles, which a small chip does slowly
    in_order = b.strides[-1] == 1 and is_narrow
    order = range(last + 1) if in_order else (*range(lead), last, *range(lead, last))
    *inputs, target = (x.broadcast(shape).transposed(order) for x in (*factors, target) if x)
    terms = Value("map", target.shape, a.dtype, elementwise.multiply, tuple(inputs))
    total = Value("reduce", (), a.dtype, reductions.total, (terms.whole(),), {"narrow": is_narrow})
    return Loop(tuple(n for n in target.shape if n > 1), [terms, total], {total: target})


def _array(name: str, value: Value) -> str:
    assert value.constant is not None
    numbers = value.constant.reshape(-1)
    if value.dtype.kind == "f":
        form = "{:.8e}f" if value.dtype == np.float32 else "{:.16e}"
        words = [_NOT_FINITE.get(x, x) for x in map(form.format, numbers.tolist())]
    else:
        words = ["INT64_MIN" if x == -(2**63) else str(int(x)) for x in numbers.tolist()]
    rows = [", ".join(words[i : i + 6]) for i in range(0, len(words), 6)] or ["0"]
    start = f"static const {stored_type(value.dtype)} {name}[{len(words) or 1}] = {{"
    return start + (rows[0] if len(rows) == 1 else "\n  " + ",\n  ".join(rows)) + "};"


_NOT_FINITE = {
    word + suffix: macro
    for word, macro in [("inf", "INFINITY"), ("-inf", "-INFINITY"), ("nan", "NAN")]
    for suffix in ("", "f")
}

_FORMULAS = {
    "chosen": "(first, a, b) ((first) ? (a) : (b))",
    "sigmoid": "(x) (1 / (1 + exp{f}(-(x))))",
    "softplus": "(x) (((x) <= 0 ? 0 : (x)) + log1p{f}(exp{f}(-fabs{f}(x))))",
}
"""Those of elementary.h that the C library lacks."""

_CONSTANTS = {"M_PI": math.pi, "M_E": math.e, "M_SQRT2": 2**0.5, "M_SQRT1_2": 0.5**0.5}
_CONSTANTS |= {"M_LN2": math.log(2), "M_LN10": math.log(10), "M_PI_2": math.pi / 2}
"""A user's `c=` may have these, which are POSIX's and not C99's."""


def _functions(code: str, files: dict[str, None], side: int) -> list[str]:
    """The definitions that the code needs. This adds to the `files`."""
    lines = ["typedef intptr_t word;"] * ("word" in code)
    for name, bits in sorted(set(re.findall(r"\b([a-z0-9]+)_(32|64)\(", code))):
        meaning = _FORMULAS.get(name, f" {name}{{f}}").format(f="f" * (bits == "32"))
        lines.append(f"#define {name}_{bits}{meaning}")
    for name in sorted(_CONSTANTS.keys() & set(re.findall(r"\bM_\w+", code))):
        lines += [f"#undef {name}", f"#define {name} {_CONSTANTS[name]!r}"]
    files |= dict.fromkeys(["special.h"] * ("special_" in code))
    if files:
        lines += ["#define KERNEL(name) static int name(const word *arguments)"]
        lines += ["#define INLINE static", *[f"#define SIDE {side}"] * bool(side)]
    return [*lines, *map(text, files), ""]


def _entries(files: Mapping[str, None]) -> list[str]:
    pattern = r"^(?:KERNEL\(|PRIMITIVE\(|static double (?=special))(\w+)"
    return [name for file in files for name in re.findall(pattern, text(file), re.MULTILINE)]
