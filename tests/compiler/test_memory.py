"""Memory that is free again serves values of other sizes."""

import tracemalloc

import numpy as np

import tinygrad_math as tm
from tinygrad_math.compiler.memory import in_lines, lay_out
from tinygrad_math.compiler.schedule import schedule


def test_a_chain_of_shrinking_values_needs_room_for_its_first_few():
    def chain(x):
        for _ in range(20):
            x = x[16:] + x[:-16]
        return x

    x = np.ones(4096)
    assert lay_out(schedule(tm.record(chain, x), ()), in_lines)[1] <= 3 * x.nbytes


def test_recordings_keep_none_of_the_memory_in_which_long_loops_ran():
    xs = np.ones((20_000, 200), "f")
    step = tm.jit(lambda xs: tm.scan(lambda h, x: (h + x, h), xs[0], xs)[1][-1, 0], "c")
    tracemalloc.start()
    try:
        assert [step(xs).item() for _ in range(2)] == [20_000] * 2
        assert tracemalloc.get_traced_memory()[0] < 2 * xs.nbytes
    finally:
        tracemalloc.stop()
