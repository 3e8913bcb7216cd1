"""Convolutions and pooling in C, which read their windows in place, against sums over taps."""

import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tinygrad_math as tm
from tinygrad_math.compiler import plan, products
from tinygrad_math.nn import functional as F

from .test_kernels import replayed


def by_definition(x, w, g, stride, padding, dilation, groups):
    """A convolution, and the gradients of its product with g, a tap at a time."""
    padded = np.pad(x, [(0, 0), (0, 0), *((p, p) for p in padding)])
    y, of_x, of_w = np.zeros_like(g), np.zeros_like(padded), np.zeros_like(w)
    for out, channel, *tap in np.ndindex(w.shape):
        axes = zip(tap, dilation, stride, g.shape[2:], strict=True)
        key = [slice(i * d, i * d + (n - 1) * s + 1, s) for i, d, s, n in axes]
        key = (slice(None), out // (len(w) // groups) * w.shape[1] + channel, *key)
        y[:, out] += w[out, channel, *tap] * padded[key]
        of_x[key] += w[out, channel, *tap] * g[:, out]
        of_w[out, channel, *tap] = (padded[key] * g[:, out]).sum()
    return y, of_x[:, :, *(slice(p, -p or None) for p in padding)], of_w


def random_case(seed, narrow=False):
    pick, rng = random.Random(seed), np.random.default_rng(seed)
    rank = pick.choice([1, 2, 2])
    size, stride, dilation = (tuple(pick.choices([1, 2, 3], k=rank)) for _ in range(3))
    padding, more = (tuple(pick.choices([0, 1, 4], k=rank)) for _ in range(2))
    groups, n_in, n_out = pick.choice([(1, 1, 6), (1, 5, 19), (2, 3, 2), (9, 1, 1), (8, 1, 2)])
    if narrow:  # so that the input's gradient is made of runs of pixels
        size, stride, dilation = (*size[1:], 3 + seed % 4), (*stride[1:], 1), (*dilation[1:], 1)
        groups, n_in, more = 1, pick.randint(1, 7), (*more[1:], pick.choice([0, 2, 11]))
    lengths = [(k - 1) * d + 1 + n for k, d, n in zip(size, dilation, more, strict=True)]
    counts = [(n + 2 * p) // s + 1 for n, p, s in zip(more, padding, stride, strict=True)]
    batch = pick.choice([1, 3, 8])
    shapes = [(batch, groups * n_in, *lengths), (groups * n_out, n_in, *size)]
    arrays = [
        rng.integers(-4, 5, x).astype("f") for x in (*shapes, (batch, groups * n_out, *counts))
    ]
    return arrays, {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}


def convolved(x, w, g, **how):
    y, pull_back = tm.vjp(lambda x, w: getattr(F, f"conv{x.ndim - 2}d")(x, w, **how), x, w)
    return [y, *pull_back(g)]


def test_convolutions_and_their_gradients_at_the_edges(monkeypatch):
    cases = [random_case(seed, narrow=seed >= 24) for seed in range(34)]
    monkeypatch.setattr(products, "THIN_PRODUCT", 0)
    rng = np.random.default_rng(0)  # and one whose kernel's gradient is split in depth
    deep = [
        rng.integers(-4, 5, x).astype("f") for x in [(4, 2, 30, 30), (3, 2, 3, 3), (4, 3, 30, 30)]
    ]
    cases.append((deep, {"stride": (1, 1), "padding": (1, 1), "dilation": (1, 1), "groups": 1}))
    for channels in (9, 32):  # and unpadded ones, whose gradients are in runs despite many channels
        shapes = (2, channels, 7, 11), (3, channels, 3, 5), (2, 3, 5, 7)
        arrays = [rng.integers(-4, 5, x).astype("f") for x in shapes]
        cases.append((arrays, cases[-1][1] | {"padding": (0, 0)}))

    def f(*arrays):
        triples = [arrays[i : i + 3] for i in range(0, len(arrays), 3)]
        return [y for x, (_, how) in zip(triples, cases, strict=True) for y in convolved(*x, **how)]

    monkeypatch.delattr(plan, "numpy_call")
    found = replayed(f, *(x for arrays, _ in cases for x in arrays))
    expected = [y for arrays, how in cases for y in by_definition(*arrays, **how)]
    for i, (y, right) in enumerate(zip(found, expected, strict=True)):
        assert_array_equal(y, right, strict=True, err_msg=str(cases[i // 3][1]))


@pytest.mark.parametrize("channels_last", [False, True])
def test_pooling_gives_the_gradient_to_the_first_largest_or_nan(channels_last):
    x = np.random.default_rng(0).integers(0, 3, (2, 9, 5, 7)).astype("f")
    x[0, 0, 1, 1] = x[1, 8, 2, 3] = np.nan
    expected = np.zeros_like(x)
    for n, c, i, j in np.ndindex(2, 9, 2, 3):
        down, across = divmod(x[n, c, 2 * i : 2 * i + 2, 2 * j : 2 * j + 2].argmax(), 2)
        expected[n, c, 2 * i + down, 2 * j + across] = 1

    def f(x):
        x = x.transpose(0, 3, 1, 2) if channels_last else x
        return [tm.grad(lambda x: F.max_pool2d(x, 2).sum())(x)]

    given = x.transpose(0, 2, 3, 1).copy() if channels_last else x
    assert_array_equal(replayed(f, given)[0], expected)


@pytest.mark.parametrize("shape", [(9, 31, 29, 5), (2, 700, 3, 11), (3, 5, 7, 11, 37)])
def test_a_sum_for_each_channel_of_large_images(shape):
    x = np.random.default_rng(0).integers(-4, 5, shape).astype("f")
    axes = tuple(range(len(shape) - 1))
    found = replayed(lambda x: [(2 * x).sum(axes), (x > 0).sum(axes)], x)
    assert_array_equal(found[0], 2 * x.sum(axes), strict=True)
    assert_array_equal(found[1], (x > 0).sum(axes), strict=True)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int16"])
def test_short_reductions_over_a_few_channels(dtype):
    rng = np.random.default_rng(0)
    xs = [rng.integers(-9, 9, (30, 2, 4, 3, n)).astype(dtype) for n in (3, 5, 7, 9, 19, 31)]
    for x in xs if dtype != "int16" else ():
        x[rng.random(x.shape) < 0.02] = np.nan

    def f(*xs):
        return [y for x in xs for y in (x.max((1, 3)), (x + x).min(3), (x * x).sum((1, 3)))]

    for found, expected in zip(replayed(f, *xs), f(*xs), strict=True):
        assert_array_equal(found, expected, strict=True)
