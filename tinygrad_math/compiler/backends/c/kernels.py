"""A schedule in C: its kernels' source, and the instructions that driver.c follows."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ....autodiff.internal import Array
from ....autodiff.ops import effects
from ....autodiff.transforms.loop import Form
from ...groups import grouped
from ...schedule import Loop, Schedule, Step
from ...values import Value, View
from . import build, indexing, linalg, products, threads
from .loops import LoopWriter
from .sources import Instruction, driver_source, library, text

MAX_LINES = 2500
"""Of distinct kernels, which build at about 1,000 lines a second. Past it, ops are not fused, so
that equal ones share a kernel. If that is still too long, "auto" stays on NumPy."""


class Kernels:
    """An instruction for each step of a schedule that runs in C."""

    def __init__(self, schedule: Schedule, body_of: Form | None = None) -> None:
        self.repeats = bool(body_of and body_of.length > 1)  # with its resident values unchanged
        self.stream = np.zeros(1, np.int64)  # the address of the bit generator that it draws from
        for fused in (True, False):
            self.schedule = grouped(schedule, is_body=self.repeats) if fused else schedule.unfused()
            loops = {
                x: LoopWriter(x, self.schedule) for x in self.schedule.steps if isinstance(x, Loop)
            }
            distinct = {w.text: w for w in loops.values()}
            self.oversized = sum(code.count("\n") - 1 for code in distinct) > MAX_LINES
            if not self.oversized:
                break
        names = {code: f"k{i}" for i, code in enumerate(distinct)}
        self.source = _with_headers("\n".join(map(_kernel, names.values(), distinct.values())))
        self.threads = threads.count()
        self.products = products.Products(self.threads)
        self.instructions: dict[Step, Instruction] = {}
        self.bodies: dict[Value, Kernels] = {}  # each has a library of its own
        for step in self.schedule.steps:
            if isinstance(step, Loop):
                w = loops[step]
                self.instructions[step] = Instruction(
                    (self.source, names[w.text]), w.extent, [*w.pointers], w.work
                )
            elif step.kind == "check":
                arguments = [self.pointer(step.inputs[0]), step.inputs[0].size]
                self.instructions[step] = Instruction((driver_source(), "check"), 1, arguments)
            elif step.kind == "product":
                self.instructions[step] = self._product(step)
            elif step.kind in ("gather", "scatter", "along"):
                files, name, arguments = indexing.call(step, self.pointer)
                self.instructions[step] = Instruction((library(*files), name), 1, arguments)
            elif step.kind == "loop":
                body = self.bodies[step] = Kernels(step.body.schedule, step.body.form)
                self.oversized |= body.oversized
                if all(x in body for x in body.schedule.steps):  # its plan has the arguments
                    self.instructions[step] = Instruction((driver_source(), "loop"), 1, [])
            elif step.op is effects.draw and not body_of:
                arguments = [
                    self.pointer(step.whole()),
                    step.dtype.itemsize,
                    step.size,
                    self.stream,
                ]
                self.instructions[step] = Instruction((driver_source(), "uniform"), 1, arguments)
            elif instruction := linalg.instruction(step, self.pointer, self.threads):
                self.instructions[step] = instruction

    def __contains__(self, step: Step) -> bool:
        return step in self.instructions

    def pointer(self, view: View) -> tuple[Value, int]:
        return self.schedule.home(view.base), view.offset

    def _product(self, value: Value) -> Instruction:
        is_fixed = self.repeats and value.inputs[1].base in self.schedule.resident
        return self.products.instruction(value, self.pointer, is_fixed)

    def with_bodies(self) -> list[Kernels]:
        return [self, *(x for body in self.bodies.values() for x in body.with_bodies())]

    @functools.cached_property
    def libraries(self) -> dict[str, ctypes.CDLL]:
        used = [x.kernel[0] for each in self.with_bodies() for x in each.instructions.values()]
        return build.load(list(dict.fromkeys([driver_source(), *used])))

    @property
    def driver(self) -> ctypes.CDLL:
        return self.libraries[driver_source()]


def _kernel(name: str, loop: LoopWriter) -> str:
    pointers = "".join(f", (void *)arguments[{i}]" for i in range(len(loop.pointers)))
    call = f"  {name}_loop(lo, hi{pointers});\n  return 0;"
    return f"INLINE void {name}_loop{loop.text}\n\nKERNEL({name}) {{\n{call}\n}}\n"


def _with_headers(code: str) -> str:
    """The kernels, after the functions that they call."""
    turns = bool(re.search(r"(sin|cos|tan)_\d", code))
    headers = [text("elementary.h", 32)] * (turns or "_32(" in code)
    headers += [text("trigonometric.h")] * turns
    headers += [text("elementary.h", 64)] * ("_64(" in code)
    headers += [text("special.h")] * ("special_" in code)
    return "\n".join(["#include <math.h>", text("kernel.h"), *headers, code])


def _address(built: ctypes.CDLL, name: str) -> int:
    return (name and ctypes.cast(getattr(built, name), ctypes.c_void_p).value) or 0


def _drawing(driver: Callable[[Any], int], stream: Array, start: Any) -> int:
    """Run the driver with the library's random stream, through NumPy's C interface to it."""
    bits = effects.generator().bit_generator
    with bits.lock:
        stream[0] = bits.ctypes.bit_generator.value
        return driver(start)


class Segment:
    """Consecutive steps that run in one call of the driver. `fail` raises for one that failed."""

    def __init__(
        self,
        kernels: Kernels,
        steps: list[Step],
        arguments_of: Callable[[Step], list[Any]],
        fail: Callable[[Step], None],
    ) -> None:
        self.steps, program = steps, [len(steps), kernels.threads, 0]
        self.pointers: dict[Value, list[tuple[int, int]]] = defaultdict(list)
        self.arrays: dict[Value, Array] = {}  # so that no pointer outlives its memory
        for step in steps:
            (source, name), extent, _, work, prepare = kernels.instructions[step]
            arguments = arguments_of(step)
            program += [_address(kernels.libraries[source], x) for x in (name, prepare)]
            chunks = min(int(work / threads.SHARED_FROM), -(-extent // kernels.threads), 8)
            program += [extent, chunks * (min(extent, kernels.threads) > 1), len(arguments)]
            for argument in arguments:
                if isinstance(argument, np.ndarray):  # which the instruction keeps alive
                    argument = argument.ctypes.data
                elif not isinstance(argument, int):
                    value, offset = argument
                    self.pointers[value].append((len(program), offset * value.dtype.itemsize))
                program.append(argument if isinstance(argument, int) else 0)
        self.program = (ctypes.c_longlong * len(program))(*program)
        self.address = ctypes.addressof(self.program)
        ours, start = kernels.driver, ctypes.byref(self.program)
        entries: list[Callable[[Any], int]] = [ours.run, ours.series]
        self.draws = [x for x in steps if isinstance(x, Value) and x.op is effects.draw]
        if self.draws:
            entries = [functools.partial(_drawing, entry, kernels.stream) for entry in entries]
        driver, self.series = entries

        def run() -> None:
            if failed := driver(start):
                fail(steps[failed - 1])

        checks = any(isinstance(step, Value) and step.kind != "product" for step in steps)
        self.run = run if checks else functools.partial(driver, start)

    @contextlib.contextmanager
    def timing(self) -> Iterator[Array]:
        """Run a block, in which each step adds its nanoseconds to its place in the array."""
        times = np.zeros(len(self.steps), np.int64)
        try:
            self.program[2] = times.ctypes.data
            yield times
        finally:
            self.program[2] = 0

    def bind(self, value: Value, array: Array) -> None:
        if value in self.pointers:
            self.arrays[value], address = array, array.ctypes.data
            for position, offset in self.pointers[value]:
                self.program[position] = address + offset
