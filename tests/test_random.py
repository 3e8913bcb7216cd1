"""tm.random against the distributions. Each test is seeded, and fails 1 in 1,000 seeds at most."""

import itertools

import numpy as np
import pytest
from scipy import special, stats

import tinygrad_math as tm
from tests.autodiff.helpers import close, leaf
from tinygrad_math.autodiff.ops.effects import drawing_from

pytestmark = pytest.mark.filterwarnings("error")
N = 50_000


@pytest.fixture(autouse=True)
def seeded():
    tm.manual_seed(0)


def follows(draws, probabilities):
    counts = np.bincount(np.asarray(draws), minlength=len(probabilities))
    return stats.chisquare(counts, counts.sum() * np.asarray(probabilities)).pvalue > 1e-4


def test_continuous_draws_follow_their_distributions():
    z = tm.random.normal([1, -2], [3, 0.5], (N, 2)).numpy()
    assert stats.kstest(z[:, 0], stats.norm(1, 3).cdf).pvalue > 1e-4
    assert stats.kstest(z[:, 1], stats.norm(-2, 0.5).cdf).pvalue > 1e-4
    assert stats.pearsonr(*z.T).pvalue > 1e-4
    assert stats.kstest(tm.random.uniform(-1, 3, N).numpy(), stats.uniform(-1, 4).cdf).pvalue > 1e-4


def test_discrete_draws_follow_their_distributions():
    assert follows(tm.random.integers(-2, 3, N) + 2, [0.2] * 5)
    assert follows(tm.random.integers(3, size=N, endpoint=True), [0.25] * 4)
    wide = tm.random.integers(3 * 2**46, size=N)
    assert follows(wide % 4, [0.25] * 4) and follows(wide // 2**46, [1 / 3] * 3)
    assert follows(tm.random.bernoulli(0.2, N), [0.8, 0.2])
    logits = np.array([[0.0, 1e15], [1, 1e15], [-1, 1e15], [-np.inf, -np.inf]])
    draws = tm.random.categorical(logits, 0, (N, 2))
    assert follows(draws[:, 0], special.softmax([0, 1, -1])) and follows(draws[:, 1], [1 / 3] * 3)


def test_every_permutation_is_as_likely():
    orders = list(itertools.permutations(range(3)))
    draws = [orders.index(tuple(tm.random.permutation(3).tolist())) for _ in range(600)]
    assert follows(draws, [1 / 6] * 6)


def test_a_shuffle_moves_whole_slices_and_their_gradients():
    x = leaf([np.arange(9.0), -np.arange(9.0)])
    y = tm.random.permutation(x, axis=1)
    (y**2).sum().backward()
    assert y[0].tolist() != x[0].tolist() == sorted(y[0].tolist()) and not y.sum(0).any()
    close(x.grad, 2 * x.numpy())


def test_gradients_reach_the_parameters():
    a, b = leaf(1.0), leaf(3.0)
    y = tm.random.normal(a, b, 5)
    close(tm.stack(tm.gradients(y.sum(), [a, b])), [5, (y.numpy() - 1).sum() / 3])
    y = tm.random.uniform(a, b, 5)
    u = (y.numpy() - 1).sum() / 2
    close(tm.stack(tm.gradients(y.sum(), [a, b])), [5 - u, u])


class Stuck:
    """A stream that gives one number."""

    def __init__(self, number):
        self.random = lambda shape, dtype: np.full(shape, number, dtype)


def test_the_ends_of_the_stream_give_the_tails_and_stay_in_range():
    zero = np.zeros((), np.float32)
    with drawing_from(Stuck(1 - 2.0**-53)):
        z, u = tm.random.normal(zero), tm.random.uniform(zero)
        assert z.dtype == u.dtype == np.float32 and u < 1
        close(z, np.sqrt(2 * 53 * np.log(2)), 1e-6)
        assert tm.random.bernoulli(1) and tm.random.integers(8) == 7
    with drawing_from(Stuck(0.0)):
        assert tm.random.normal() == 0 and not tm.random.bernoulli(0)
        assert tm.random.categorical([-np.inf, 0]) == 1


@pytest.mark.parametrize("backend", ["numpy", "c"])
def test_compiled_calls_draw_afresh_and_as_eager_calls_do(backend):
    def draws(p):
        r = tm.random
        parts = [r.normal(p, p, 3), r.uniform(-p, p), r.integers(99, size=2), r.bernoulli(p, 4)]
        return tm.concatenate([*parts, r.categorical([p, 0.0]), r.permutation(5)], None)

    def run(f):
        tm.manual_seed(1)
        return np.array([f(p).numpy() for p in (0.1, 0.2, 0.3, 0.3, 0.3)])

    compiled = tm.jit(draws, backend=backend)
    found = run(compiled)
    np.testing.assert_allclose(found, run(draws), 1e-12)
    assert len(set(found[:, 0])) == 5
    with pytest.raises(ValueError, match="scale must be 0 or more"):
        compiled(-1.0)


@pytest.mark.parametrize(
    ("name", "args", "message"),
    [
        ("normal", ([0, 1], 1, 3), "do not broadcast"),
        ("normal", ([[0], [1]], 1, 3), "do not broadcast"),
        ("uniform", (2, 1), "low ≤ high"),
        ("uniform", (0, np.inf), "finite"),
        ("integers", (0,), "span"),
        ("integers", ([2**63 - 1], -(2**63)), "span"),
        ("integers", (2**49,), "span"),
        ("integers", (2.5,), "integer bounds"),
        ("bernoulli", (1.5,), "from 0 to 1"),
        ("bernoulli", (np.nan,), "from 0 to 1"),
        ("categorical", ([0, np.nan],), "finite"),
        ("categorical", ([-np.inf, -np.inf],), "finite"),
        ("permutation", (-1,), "0 or more"),
    ],
)
def test_mistakes_are_named(name, args, message):
    with pytest.raises((ValueError, TypeError), match=message):
        getattr(tm.random, name)(*args)


def test_a_star_import_leaves_pythons_own_random_and_round():
    names = {}
    exec("import random\nfrom tinygrad_math import *\nx = round(2.5), random.__name__", names)
    assert type(names["x"][0]) is int and names["x"][1] == "random"
