"""Random mixes of views, reductions, products and writes to state: fusion and memory reuse."""

import random

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_math as tm
from tinygrad_math.compiler import groups, kept

LENGTHS = (1, 2, 3, 5, 16, 19, 40)


def fitted(x, shape):
    """Any tensor brought to a shape, by cutting and repeating."""
    x = x.reshape((1,) * (len(shape) - x.ndim) + x.shape)
    while x.ndim > len(shape):
        x = x.mean(axis=0)
    x = x[tuple(slice(n if m >= n else 1) for m, n in zip(x.shape, shape, strict=True))]
    return tm.broadcast_to(x, shape)


def next_value(pick, x, y):
    axis = pick.randrange(x.ndim) if x.ndim else None
    axes = tuple(i for i in range(x.ndim) if pick.random() < 0.5)
    keep, other = pick.random() < 0.5, fitted(y, x.shape)
    choices = [
        lambda: tm.tanh(x) * 2,
        lambda: x * other / (1 + other**2),
        lambda: x - fitted(y, x.shape[1:]),
        lambda: tm.where(x > other + 0.01, x, 0.5 * other),
        lambda: x.transpose(pick.sample(range(x.ndim), x.ndim)),
        lambda: x.reshape(x.shape[::-1]),
        lambda: x.mean(axes, keepdims=keep),
        lambda: x.max(axes, keepdims=keep),
        lambda: x - x.min(axes, keepdims=True),
        lambda: x[..., None] * fitted(y, (pick.choice(LENGTHS),)) if x.ndim < 3 else x,
    ]
    choices += [
        lambda: x.swapaxes(0, axis)[:: pick.choice([-1, 2, -3])],
        lambda: x[..., -1],
        lambda: x[np.array([0, -1, 0])],
        lambda: tm.concatenate([x, other], axis)[:40, ..., :40] if x.ndim > 1 else x,
        lambda: x.softmax(axis),
        lambda: tm.tanh(x @ fitted(y, (x.shape[-1], pick.choice(LENGTHS))) / 8),
        lambda: tm.tanh(x @ x.swapaxes(-1, -2) / 8) if x.ndim > 1 else x @ other / 8,
    ] * bool(x.ndim)
    return pick.choice(choices)()


def history(seed, wrap):
    rng, pick = np.random.default_rng(seed), random.Random(seed)
    shapes = [tuple(pick.choices(LENGTHS, k=pick.randrange(4))) for _ in range(4)]
    state = [tm.Tensor(rng.normal(size=shape), requires_grad=True) for shape in shapes[1:]]

    @wrap
    def step(x):
        pick, values = random.Random(seed), [x, *state]
        for _ in range(25):
            values.append(next_value(pick, pick.choice(values[-6:]), pick.choice(values)))
        loss = sum(tm.tanh(value).mean() for value in values[1:])
        results = [loss, *(value.detach() for value in pick.choices(values, k=3))]
        loss.backward()
        with tm.no_grad():
            for w in state:
                w.data = pick.choice([w * 0.9 + 0.1, fitted(pick.choice(values), w.shape)])
        return results

    seen = []
    for _ in range(4):
        seen += [y.numpy() for y in step(tm.Tensor(rng.normal(size=shapes[0])))]
        seen += [w.numpy() for w in state] + [w.grad.numpy() for w in state]
        for w in state:  # no ties, at which rounding would move a gradient
            w.data += rng.normal(size=w.shape)
    return seen


@pytest.mark.parametrize("seed", range(5))
def test_compiled_follows_eager(seed, backend, monkeypatch):
    if seed % 2:  # so that small loops are joined by rows too
        monkeypatch.setattr(groups, "FITS_CACHE", 0)
        monkeypatch.setattr(groups, "ROW_LENGTHS", range(2, 99))
    compiled, eager = history(seed, lambda f: tm.jit(f, backend)), history(seed, lambda f: f)
    for a, b in zip(compiled, eager, strict=True):
        assert_allclose(a, b, rtol=1e-8, atol=1e-9, strict=True)


@pytest.mark.parametrize("seed", range(3))
def test_a_compiled_scan_follows_the_python_loop(seed, monkeypatch):
    monkeypatch.setattr(kept, "MIN_DEPTH", 2)
    rng, pick = np.random.default_rng(seed), random.Random(seed)
    shapes = [tuple(pick.choices(LENGTHS[:5], k=pick.randrange(3))) for _ in range(5)]

    def unrolled(body, carry, xs):
        rows = []
        for x in xs:
            carry, row = body(carry, x)
            rows.append(row)
        return carry, tm.stack(rows)

    def loss(scan, xs, w, *start):
        def body(carry, x):
            pick, values = random.Random(seed), [x, w, *carry]
            for _ in range(10):
                values.append(next_value(pick, pick.choice(values[-6:]), pick.choice(values)))
            return tuple(fitted(pick.choice(values), x.shape) for x in carry), values[-1]

        last, ys = scan(body, start, xs)
        return sum(tm.tanh(x).mean() for x in (*last, ys))

    both = tm.value_and_grad(lambda arrays, scan: loss(scan, *arrays))
    step = tm.jit(lambda *arrays: both(arrays, tm.scan), "c")
    for _ in range(4):
        arrays = [rng.normal(size=shape) for shape in [(3, *shapes[0]), *shapes[1:]]]
        (a, slopes), (b, expected) = step(*arrays), both(tuple(arrays), unrolled)
        for x, y in zip([a, *slopes], [b, *expected], strict=True):
            assert_allclose(x.numpy(), y.numpy(), rtol=1e-8, atol=1e-9, strict=True)
