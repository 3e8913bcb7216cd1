"""Memory that is free again serves values of other sizes."""

import numpy as np

import tinygrad_math as tm
from tinygrad_math.compiler.memory import lay_out
from tinygrad_math.compiler.schedule import schedule


def test_a_chain_of_shrinking_values_needs_room_for_its_first_few():
    def chain(x):
        for _ in range(20):
            x = x[16:] + x[:-16]
        return x

    x = np.ones(4096)
    assert lay_out(schedule(tm.record(chain, x), ()), {})[1] <= 3 * x.nbytes
