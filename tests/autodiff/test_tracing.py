"""What a traced body may do, and the errors for what it may not."""

import math
import warnings

import numpy as np
import pytest

import tinygrad_math as tm

pytestmark = pytest.mark.filterwarnings("error")


def test_python_may_read_what_is_the_same_on_every_step():
    k = tm.Tensor(2.0)
    assert tm.scan(lambda c, _: (c * (k + 1).item(), None), 1.0, length=2)[0].item() == 9
    step = tm.jit(lambda: tm.scan(lambda c, _: (c * k.item(), None), 1.0, length=2)[0])
    with pytest.warns(tm.NotCompiledWarning, match="item"):
        step()


def assigning(c, _):
    COUNT.data = COUNT + 1
    return c, None


COUNT, NOISE = tm.Tensor(0.0), tm.Op("noise", lambda: np.random.rand(), None, pure=False)


@pytest.mark.parametrize(
    ("f", "init", "message"),
    [
        (lambda c, _: ({"h": c["h"][1:]}, None), {"h": np.ones(3)}, r"carry\['h'\].*\[3\].*\[2\]"),
        (lambda c, _: ((c[0], c[1] / 2), None), (0.0, np.arange(2)), r"carry\[1\].*int64.*float64"),
        (lambda c, _: ((c, c), None), np.ones(2), "nesting of carry"),
        (lambda c, _: (c if c > 0 else -c, None), 1.0, "hands Python a value.*tm.cond"),
        (lambda c, _: (c + np.random.rand(), None), 1.0, "did different things.*tm.random"),
        (assigning, 1.0, "changes a tensor from outside"),
    ],
)
def test_a_body_that_cannot_be_repeated_is_refused(f, init, message):
    with pytest.raises(ValueError, match=message):
        tm.scan(f, init, length=2)
    assert COUNT.item() == 0


def test_what_a_body_keeps_of_its_stand_ins_is_nan():
    log = []
    tm.scan(lambda c, x: (log.append(c * x) or c, None), np.array(1.0), np.ones(3))
    assert log and all(math.isnan(x.item()) for x in log)


def test_other_mistakes():
    with pytest.raises(TypeError, match="return carry, y"):
        tm.scan(lambda c, x: c + x, 0.0, np.ones(3))
    for xs in (None, (np.ones(2), np.ones(3)), 1.0):
        with pytest.raises(ValueError, match="one length"):
            tm.scan(lambda c, x: (c, x), 0.0, xs)
    with pytest.raises(ValueError, match="one truth value"):
        tm.cond(np.ones(2) > 0, abs, abs, 1.0)
    with pytest.raises(ValueError, match=r"result\[0\] has the shape \(2,\) in if_true"):
        tm.cond(True, lambda x: (x,), lambda x: (x[0],), np.ones(2))
    with pytest.raises(ValueError, match="impure op"):
        tm.grad(lambda x: tm.scan(lambda c, _: (c * NOISE(), None), x, length=2)[0])(1.0)
    with pytest.raises(ValueError, match="limit is 2"):
        tm.scan(lambda c, _: (c, c), np.ones(1000), length=10**6)


def test_a_long_python_loop_is_told_of_scan_once(monkeypatch):
    monkeypatch.setattr("tinygrad_math.compiler.obstacles._LONG", 50)
    step = tm.jit(lambda x: sum(x * i for i in range(60)), "numpy")
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert [step(np.array(1)).item() for _ in range(4)] == [1770] * 4
    assert len(caught) == 1 and "tm.scan" in str(caught[0].message)


def test_each_branch_gets_its_own_containers():
    def count(state):
        state["n"] += 1
        return state

    def step(state, x):
        return tm.cond(x > 0, count, lambda same: same, state), None

    assert tm.scan(step, {"n": 0.0}, np.array([1, 1, 1, -1]))[0]["n"].item() == 3


def test_what_a_checkpoint_stores_is_real_or_nan():
    kept = {}

    def f(x):
        kept["sorted"], kept["sum"] = tm.sort(x), tm.scan(lambda c, v: (c + v, None), 0.0, x)[0]
        return x

    tm.checkpoint(f)(tm.Tensor([3.0, 1.0, 2.0]))
    assert kept["sorted"].tolist() == [1, 2, 3] and math.isnan(kept["sum"].item())


def test_other_random_streams_are_refused_at_any_depth_even_if_two_draws_agree():
    rng = np.random.default_rng(0)
    for draw in (lambda c: c + (np.random.rand() < 2), lambda c: c + (rng.random() < 2)):
        with pytest.raises(ValueError, match=r"Draw with tm\.random"):
            tm.checkpoint(tm.scan)(lambda c, _, draw=draw: (draw(c), None), 0.0, length=3)


def test_numbers_widen_no_float32():
    x = np.ones(2, "f")
    step = tm.jit(lambda x, a: x * tm.checkpoint(lambda u: 2 * u)(a), "numpy")
    assert {step(x, 0.5).dtype.name for _ in range(3)} == {"float32"}
    last, _ = tm.scan(lambda c, r: (c * tm.cond(r > 0, lambda: 0.5, lambda: 1), None), x[0], x)
    assert (last.item(), last.dtype) == (0.25, np.float32)
    assert tm.cond(False, lambda a: 1 / a, lambda a: a, 0.0).item() == 0


@pytest.mark.parametrize("backend", ["eager", "c"])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_elements_of_a_result_that_are_not_used_give_no_nan(backend):
    def f(x):
        _, roots = tm.scan(lambda _, row: (None, tm.sqrt(row)), None, x)
        return tm.where(x > 0, roots + tm.checkpoint(tm.sqrt)(x), 0).sum()

    step = tm.jit(tm.grad(f), backend)
    for x, slope in (([-1.0, 4.0], [0, 0.5]), ([1.0, 0.0], [1, 0])) * 2:
        assert step(np.array(x)).tolist() == slope
