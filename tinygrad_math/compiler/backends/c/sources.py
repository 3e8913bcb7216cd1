"""The C files that are written by hand, and an instruction to run one of their kernels."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any, NamedTuple


class Instruction(NamedTuple):
    kernel: tuple[str, str]  # a library's source, and a function in it
    extent: int
    arguments: list[Any]  # numbers, arrays, and pointers as (value, offset)
    work: float = 0  # about how many microseconds it takes, if threads can share it
    prepare: str = ""  # a function of the same arguments, which a loop calls only once


@functools.cache
def text(name: str, bits: int | None = None) -> str:
    code = (Path(__file__).parent / name).read_text(encoding="utf-8")
    return f"#undef BITS\n#define BITS {bits}\n{code}" if bits else code


def library(*names: str, bits: int | None = None) -> str:
    """The source of one library. With `bits`, it works on vectors of floats of that size."""
    return "".join([text("kernel.h"), text("vectors.h", bits) if bits else "", *map(text, names)])


def driver_source() -> str:
    return library("copy.h", "system.h", "threads.h", "driver.c", "identities.c")
