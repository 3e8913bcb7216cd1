"""Finds the random streams near a traced function. A draw from one would stand for every step."""

from __future__ import annotations

import random
from types import FrameType
from typing import Any

import numpy as np

STREAMS = (random.Random, np.random.RandomState, np.random.Generator, np.random.BitGenerator)

GLOBAL_STREAMS = (np.random.rand.__self__, random.random.__self__)  # type: ignore[attr-defined]


def stream_state(stream: Any) -> Any:
    if isinstance(stream, random.Random):
        return None if isinstance(stream, random.SystemRandom) else stream.getstate()
    if isinstance(stream, np.random.RandomState):
        return stream.get_state(legacy=False)
    bits = getattr(stream, "bit_generator", stream)
    return bits.state, getattr(bits.seed_seq, "n_children_spawned", 0)


def streams_in(frame: FrameType) -> list[Any]:
    """Those among a function's variables and their attributes, and its module's globals."""
    variables = list(frame.f_locals.values())
    attributes = [x for v in variables if type(v).__dictoffset__ for x in vars(v).values()]
    values = [*variables, *attributes, *frame.f_globals.values()]
    return [x for x in values if issubclass(type(x), STREAMS)]
