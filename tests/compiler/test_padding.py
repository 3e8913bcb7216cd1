"""Convolutions in C leave out their padding, which changes no result."""

import random
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tinygrad_math as tm
from tinygrad_math.compiler.backends.c import padding, products, threads
from tinygrad_math.compiler.products import Slide
from tinygrad_math.nn import functional as F

from .test_kernels import replayed
from .test_windows import by_definition, convolved

SAME = {"stride": (1, 1), "padding": (2, 2), "dilation": (1, 1), "groups": 1}


@pytest.fixture
def layouts(monkeypatch):
    """Gets the layout of each product in which something is left out."""
    found = []

    def noting(*args):
        layout = padding.layout(*args)
        found.extend([layout] * any(x.is_zero for x in layout.regions))
        return layout

    monkeypatch.setattr(products, "layout", noting)
    return found


def integers(seed, dtype, *shapes):
    rng = np.random.default_rng(seed)
    return [rng.integers(-3, 4, shape).astype(dtype) for shape in shapes]


def random_case(seed):
    pick = random.Random(seed)
    rank = pick.choice([1, 2, 2, 2])
    size, pads = (tuple(pick.choices(x, k=rank)) for x in ([2, 3, 5], [0, 1, 2, 5]))
    stride, dilation = (tuple(pick.choices([1, 1, 2], k=rank)) for _ in range(2))
    groups, n_in, n_out = pick.choice(
        [(1, 16, 9), (1, 17, 18), (2, 19, 10), (1, 19, 1), (1, 8, 27)]
    )
    reach = [(k - 1) * d + 1 - 2 * p for k, d, p in zip(size, dilation, pads, strict=True)]
    lengths = [max(n, 1) + pick.choice([0, 2, 5]) for n in reach]
    counts = [(n - r) // s + 1 for n, r, s in zip(lengths, reach, stride, strict=True)]
    batch = pick.choice([61, 96, 127])
    shapes = [(batch, groups * n_in, *lengths), (groups * n_out, n_in, *size)]
    arrays = integers(seed, pick.choice("ffd"), *shapes, (batch, groups * n_out, *counts))
    return arrays, {"stride": stride, "padding": pads, "dilation": dilation, "groups": groups}


def test_padding_at_the_edges_of_every_shape(layouts):
    cases = list(map(random_case, range(16)))

    def f(*arrays):
        triples = [arrays[i : i + 3] for i in range(0, len(arrays), 3)]
        return [y for x, (_, how) in zip(triples, cases, strict=True) for y in convolved(*x, **how)]

    found = replayed(f, *(x for arrays, _ in cases for x in arrays))
    expected = [y for arrays, how in cases for y in by_definition(*arrays, **how)]
    for i, (y, right) in enumerate(zip(found, expected, strict=True)):
        assert_array_equal(y, right, strict=True, err_msg=str(cases[i // 3][1]))
    assert sum(x.rows is not None for x in layouts) > 8 < sum(x.rows is None for x in layouts)


def test_the_regions_hold_just_the_products_that_are_needed(layouts):
    """Along an axis of 6, the five taps meet the image 4 + 5 + 6 + 5 + 4 times."""
    x, w = integers(0, "f", (64, 8, 6, 6), (9, 8, 5, 5))
    replayed(lambda x, w: [F.conv2d(x, w, **SAME)], x, w)
    areas = [(x.bottom - x.top) * (x.end - x.start) for x in layouts[0].regions if not x.is_zero]
    assert sum(areas) == 64 * 8 * 24**2


@np.errstate(all="ignore")
@pytest.mark.parametrize("bad", [np.inf, np.nan])
def test_what_is_not_finite_still_meets_the_padding(bad, layouts):
    x, w, g = integers(1, "f", (64, 32, 6, 6), (40, 32, 5, 5), (64, 40, 6, 6))
    w[3, 2, 0, 0] = w[39, 7, 4, 4] = g[5, 1, 0, 0] = g[15, 38, 5, 2] = bad
    y, _, of_w = replayed(lambda *arrays: convolved(*arrays, **SAME), x, w, g)
    expected = by_definition(x, w, g, **SAME)
    assert len(layouts) == 3
    assert_array_equal(y, expected[0])
    assert_array_equal(of_w, expected[2])


def test_the_number_of_threads_changes_no_bit(monkeypatch, layouts):
    rng, results = np.random.default_rng(0), []
    for batch in (3, 5, 9, 33):
        shapes = (batch, 19, 9, 11), (21, 19, 5, 5), (batch, 21, 9, 11)
        arrays = [rng.normal(size=x).astype("f") for x in shapes]
        for count in (1, 2, 5):
            monkeypatch.setattr(threads, "count", lambda count=count: count)
            found = replayed(lambda *arrays: convolved(*arrays, **SAME), *arrays)
            results.append([x.tobytes() for x in found])
        assert results[-1] == results[-2] == results[-3]
    assert layouts


def test_in_a_loop_whose_steps_share_a_factor(layouts):
    xs, w, g = integers(2, "f", (3, 96, 16, 6, 6), (9, 16, 5, 5), (96, 9, 6, 6))

    def step(xs, w, g):
        return tm.scan(lambda carry, x: (carry, convolved(x, w, g, **SAME)), 0.0, xs)[1]

    expected = zip(*(by_definition(x, w, g, **SAME) for x in xs), strict=True)
    for found, right in zip(replayed(step, xs, w, g), expected, strict=True):
        assert_array_equal(found, np.stack(right))
    assert layouts


@pytest.mark.parametrize("taps", [4, 5])
def test_a_deep_convolution_whose_taps_are_split(taps):
    how = SAME | {"stride": (1,), "padding": (2,), "dilation": (1,)}
    arrays = integers(3, "f", (24, 256, 4), (3, 256, taps), (24, 3, 9 - taps))
    found = replayed(lambda *arrays: convolved(*arrays, **how), *arrays)
    for y, right in zip(found, by_definition(*arrays, **how), strict=True):
        assert_array_equal(y, right)


@pytest.mark.parametrize("before", [0, 3, 2000])
def test_planning_a_long_filter_takes_memory_only_for_its_length(before):
    windows, taps = 50_000, 4001
    slide = Slide(-3, -2, 1, range(-before, taps - before), windows + taps - 1 - 2 * before)
    tracemalloc.start()
    padding.layout((1, 1, windows, taps, 8), [slide], windows, taps * 8, 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200 * windows
