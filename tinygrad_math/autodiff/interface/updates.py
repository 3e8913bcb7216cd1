"""Tells `p.data -= 0.1 * p.grad`, which a tape can follow, from other reads of `.data`."""

from __future__ import annotations

import dis
import functools
from types import CodeType, FrameType

_ARITHMETIC = {"+", "-", "*", "/", "**", "@"}
_MOVES = {"COPY", "NOP", "SWAP", "UNARY_NEGATIVE"}


def is_update(frame: FrameType) -> bool:
    """Whether the `.data` that the frame is reading only goes, by arithmetic, into a `.data`.

    Where the frame is assigning to one, whether it does so in place, as `-=` does.
    """
    return frame.f_lasti in _updating_reads(frame.f_code)


@functools.lru_cache(maxsize=256)
def _updating_reads(code: CodeType) -> set[int]:
    steps = [x for x in dis.get_instructions(code) if x.opname != "EXTENDED_ARG"]
    reads = [i for i, x in enumerate(steps) if (x.opname, x.argval) == ("LOAD_ATTR", "data")]
    updates = [i for i in reads if _feeds_assignment(steps, i)]
    stores = [i for i, x in enumerate(steps) if (x.opname, x.argval) == ("STORE_ATTR", "data")]
    updates += [i for i in stores if steps[i - 1].opname == "SWAP" and _is_arithmetic(steps[i - 2])]
    return {offset for i in updates for offset in range(steps[i].offset, steps[i + 1].offset)}


def _feeds_assignment(steps: list[dis.Instruction], read: int) -> bool:
    end = next((i for i in range(read, len(steps)) if steps[i].opname.startswith("STORE")), read)
    if (steps[end].opname, steps[end].argval) != ("STORE_ATTR", "data"):
        return False
    if steps[read - 1].opname == "COPY":  # `p.data -= ...`, whose right side never sees the array
        return _is_arithmetic(steps[end - 2])
    asks_the_array = steps[read + 1].opname in ("LOAD_ATTR", "LOAD_METHOD")
    return not asks_the_array and all(
        _is_arithmetic(x) or "LOAD" in x.opname or x.opname in _MOVES for x in steps[read:end]
    )


def _is_arithmetic(step: dis.Instruction) -> bool:
    return step.opname == "BINARY_OP" and step.argrepr.rstrip("=") in _ARITHMETIC
