"""The random stream, and checks on values."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tinygrad_math as tm
from tinygrad_math.autodiff.ops import effects


def draw():
    return effects.uniform((), np.float64).item()


def test_a_borrowed_stream_serves_one_thread_and_leaves_the_library_s_alone():
    tm.manual_seed(1)
    with effects.drawing_from(np.random.default_rng(2)), ThreadPoolExecutor() as pool:
        borrowed, elsewhere = draw(), pool.submit(draw).result()
    assert borrowed == np.random.default_rng(2).random()
    assert [elsewhere, draw()] == np.random.default_rng(1).random(2).tolist()


@pytest.mark.parametrize("seed", [-1, 0.5, None])
def test_a_bad_seed_is_refused(seed):
    with pytest.raises(ValueError, match="whole number"):
        tm.manual_seed(seed)


def test_require_explains_with_the_values():
    x = tm.Tensor([1, -2])
    effects.require(x != 0, str, x)
    with pytest.raises(ValueError, match="-2 is negative"):
        effects.require(
            x >= 0, lambda values, what: f"{values.min()} is {what}", x, what="negative"
        )
