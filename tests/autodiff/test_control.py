"""`scan`, `while_loop`, `cond` and `checkpoint`, against Python's own loops and branches."""

import math
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_math as tm
from tinygrad_math import nn
from tinygrad_math.autodiff.internal import leaves_of, mapped

pytestmark = pytest.mark.filterwarnings("error")


class Python:
    """What each of them means."""

    @staticmethod
    def scan(f, init, xs=None, length=None, reverse=False):
        rows = range(length if xs is None else len(leaves_of(xs)[0]))
        carry, ys = mapped(lambda x: tm.stack([x])[0], init), {}
        for t in rows[::-1] if reverse else rows:
            carry, ys[t] = f(carry, mapped(lambda x, t=t: x if x is None else tm.stack(x)[t], xs))
        return carry, None if ys[0] is None else tm.stack([ys[t] for t in rows])

    @staticmethod
    def while_loop(cond, body, value, max_steps=None):
        while cond(value):
            value = body(value)
        return value

    @staticmethod
    def cond(pred, if_true, if_false, *operands):
        return (if_true if pred else if_false)(*operands)

    @staticmethod
    def checkpoint(f):
        return f


def recurrent(lib, w, x):
    def step(h, row):
        h = tm.tanh(w @ h + row)
        return h, h[0] * h

    h, ys = lib.scan(step, np.zeros(3), x)
    return h.sum() + (ys * x).sum()


def backwards_over_a_dict(lib, w, x):
    def step(carry, row):
        a, (b, count) = carry["a"], carry["rest"]
        return {"rest": (a, count + 1), "a": b * row["u"] + count * w[0, row["i"]]}, a.sum()

    init = {"a": x[0], "rest": (w[1], 0)}
    carry, ys = lib.scan(step, init, {"u": x, "i": np.array([2, 0, -1, 1])}, reverse=True)
    return (carry["a"] ** 2).sum() + ys @ np.arange(4.0)


def nested(lib, w, x):
    def outer(c, row):
        inner, _ = lib.scan(lambda d, v: (tm.sin(d * v + c), None), c, w @ row)
        return inner, inner

    return (lib.scan(outer, 0.5, x)[1] ** 2).sum()


def branching(lib, w, x):
    def step(c, row):
        a, b = lib.cond(row[0] > 0, lambda r: (tm.sqrt(r[0]), w @ r), lambda r: (1.0, r * r), row)
        return c * a + b.sum(), None

    return lib.scan(step, 1.0, x)[0]


def newton(lib, w, x):
    def root(c, a):
        y = lib.while_loop(lambda y: abs(y * y - a) > 1e-13, lambda y: (y + a / y) / 2, a)
        return c + y * w[0, 0], y

    return lib.scan(root, 0.0, 1 + (x * x).sum(1))[0]


def with_a_derivative_inside(lib, w, x):
    force = tm.grad(lambda q: -tm.cos(w @ q).sum())
    return (lib.scan(lambda q, _: (q + 0.1 * force(q), q), x[0], length=5)[1] ** 2).sum()


def stopping_a_gradient(lib, w, x):
    def step(c, row):
        with tm.no_grad():
            scale = 1 + (row * row).sum()
        return c * c.detach() / scale + w[0] * row, None

    return lib.scan(step, w[2], x)[0].sum()


def indexing(lib, w, x):
    def step(c, i):
        c = c.at[i].add(w[i, 1] * x[:, (i + 1) % 3].sum()).at[0].set(c[i] * w[i, i])
        return c, c[tm.stack([i, i, 0 * i])]

    return (lib.scan(step, x[0], np.array([1, 2, 0, 2]))[1] ** 2).sum()


def filtering(lib, w, x):
    def step(p, row):
        s = p + w @ w.T + np.eye(3)
        return p - p @ tm.linalg.solve(s, p), row @ tm.linalg.solve(s, row) + tm.linalg.slogdet(s)[
            1
        ]

    return lib.scan(step, np.eye(3), x)[1].sum()


def passing_through(lib, w, x):
    def step(c, row):
        return lib.cond(row[1] > 0, lambda: c, lambda: c * row[0]), w

    c, ws = lib.scan(step, w[0], x)
    return c.sum() * (ws[2] * lib.checkpoint(lambda v: v)(w)).sum()


def along_rows(lib, w, x):
    def step(c, row):
        m = c * row
        picked = m[m.argmax(0), np.arange(3)] + m.ravel()[m.argmin()] + tm.sort(m, 1)[:, 0]
        return tm.sin(m.cumsum(0) + m.cumsum(1)), picked

    return (lib.scan(step, w, x)[1] ** 2).sum()


def saving_memory(lib, w, x):
    block = lib.checkpoint(lambda h, scale: {"h": tm.tanh(h @ w) * scale, "n": 3})
    first = block(x, scale=2.0)
    return (block(first["h"], first["n"])["h"] * x).sum()


PROGRAMS = pytest.mark.parametrize(
    "program",
    [
        *(recurrent, backwards_over_a_dict, nested, branching, newton, with_a_derivative_inside),
        *(stopping_a_gradient, indexing, filtering, passing_through, along_rows, saving_memory),
    ],
)


def point(seed):
    rng = np.random.default_rng(seed)
    return tm.Tensor(rng.normal(0, 0.5, (3, 3))), tm.Tensor(rng.normal(size=(4, 3)))


def to_second_order(lib, program):
    first = tm.value_and_grad(lambda w, x: program(lib, w, x), (0, 1))

    def size(w, x):
        return sum((g * g).sum() for g in first(w, x)[1])

    return lambda w, x: leaves_of((first(w, x), tm.grad(size, (0, 1))(w, x)))


def assert_same(found, expected):
    for a, b in zip(found, expected, strict=True):
        assert_allclose(a.numpy(), b.numpy(), 1e-9, 1e-11, strict=True)


@PROGRAMS
def test_values_and_two_derivatives(program):
    found, expected = (to_second_order(lib, program)(*point(0)) for lib in (tm, Python))
    assert_same(found, expected)


@PROGRAMS
@pytest.mark.parametrize("backend", ["numpy", "c"])
def test_compiled_on_values_that_it_was_not_recorded_on(program, backend):
    def of(lib):
        return lambda w, x: leaves_of(tm.value_and_grad(lambda *a: program(lib, *a), (0, 1))(w, x))

    step = tm.jit(of(tm), backend)
    for seed in (0, 0, 1, 2):
        assert_same(step(*point(seed)), of(Python)(*point(seed)))
    assert step._budget.eager_calls == 2


@PROGRAMS
def test_no_step_of_a_compiled_loop_goes_through_python(program, monkeypatch):
    step = tm.jit(tm.grad(lambda w, x: program(tm, w, x)), "c")
    monkeypatch.setattr("tinygrad_math.compiler.repeat.in_python", None)
    assert len({step(*point(0)).numpy().round(9).tobytes() for _ in range(3)}) == 1


def test_a_module_in_the_body_is_trained():
    def history(lib, wrap):
        tm.manual_seed(0)
        cell = nn.Linear(3, 3).astype("float64")
        adam = tm.optim.Adam(cell.parameters(), 0.1)

        @wrap
        def step(x):
            adam.zero_grad()
            loss = (lib.scan(lambda h, row: (tm.tanh(cell(h + row)), None), x[0], x)[0] ** 2).sum()
            loss.backward()
            adam.step()
            return loss

        return [step(point(seed)[1]) for seed in range(6)]

    for wrap in (lambda f: f, lambda f: tm.jit(f, "c")):
        assert_same(history(tm, wrap), history(Python, lambda f: f))


def test_a_long_loop_has_the_program_and_the_c_of_a_short_one():
    def decay(k, n):
        return tm.scan(lambda y, _: (y - k * y / n, None), 1.0, length=n)[0]

    short, long = (tm.jit(tm.grad(lambda k, n=n: decay(k, n)), "c") for n in (10, 100_000))
    for step, n in ((short, 10), (long, 100_000)):
        for k in (1.0, 2.0, 3.0):
            assert_allclose(step(k).item(), -((1 - k / n) ** (n - 1)), 1e-9)
    assert short.source == long.source


def test_a_long_while_loop_under_jit():
    step = tm.jit(lambda top: tm.while_loop(lambda i: i < top, lambda i: i + 1, 0, 10**6), "c")
    assert [step(top).item() for top in (1e5, 3.0, 2e5, 0.0)] == [1e5, 3, 2e5, 0]


def test_numbers_take_the_dtype_that_a_step_gives_them():
    xs = np.float32([2, 3])
    (total, product), ys = tm.scan(lambda c, x: ([c[0] + x, c[1] * x], (7, None)), [0.0, 1], xs)
    assert (total.item(), product.item(), ys[0].tolist(), ys[1]) == (5, 6, [7, 7], None)
    assert total.dtype == product.dtype == np.float32
    assert tm.scan(lambda c, x: (c + x, None), [1, 2], [[1, 1], [2, 3]])[0].tolist() == [4, 6]


def test_no_steps():
    def f(w):
        carry, ys = tm.scan(lambda c, x: (c * x, c), w, np.zeros((0, 2)))
        assert ys.shape == (0, 2)
        return (carry * tm.while_loop(lambda y: y[0] < 0, tm.log, w)).sum()

    step = tm.jit(tm.grad(f), "c")
    assert [step(np.array([0.0, k])).tolist() for k in range(4)] == [[0, 2 * k] for k in range(4)]


def test_an_output_that_is_not_used_gives_no_nan():
    def f(x):
        return tm.scan(lambda c, _: ((2 * c[0], tm.sqrt(c[0])), tm.log(c[0])), (x, x), length=2)

    assert tm.grad(lambda x: f(x)[0][0])(0.0).item() == 4


@pytest.mark.parametrize("backend", ["eager", "numpy", "c"])
def test_the_branch_not_taken_neither_fails_nor_spoils_the_gradient(backend):
    def f(x, i):
        y = tm.cond(i < 2, lambda: x[i] * tm.linalg.cholesky(x[:1, None])[0, 0], lambda: -x[0])
        return y + tm.cond(x[1] > 0, tm.log, lambda v: v, x[1])

    step = tm.jit(tm.grad(f), backend)
    for _ in range(2):
        assert step(np.array([-1.0, 0.0]), np.array(5)).tolist() == [-1, 1]
    assert step(np.array([4.0, 2.0]), np.array(1)).tolist() == [0.5, 2.5]
    with pytest.raises(np.linalg.LinAlgError):
        step(np.array([-4.0, 2.0]), np.array(1))
    with pytest.raises(IndexError, match="-3 is out of bounds"):
        step(np.array([4.0, 2.0]), np.array(-3))


@pytest.mark.parametrize("backend", ["eager", "numpy", "c"])
def test_reaching_max_steps_is_an_error(backend):
    halve = tm.jit(lambda x: tm.while_loop(lambda y: y > 1, lambda y: y / 2, x, 3), backend)
    assert [halve(x).item() for x in (8.0, 3.0, 8.0)] == [1, 0.75, 1]
    with pytest.raises(ValueError, match="reached max_steps=3"):
        halve(9.0)


@pytest.mark.parametrize("backend", ["eager", "numpy", "c"])
def test_each_step_draws_afresh_and_the_gradient_sees_the_same_draws(backend):
    def walk(scale):
        def outer(c, _):
            c, steps = tm.scan(
                lambda d, _: (d + (z := tm.random.normal(0, scale)), z), c, length=40
            )
            return c, steps

        return tm.scan(outer, 0.0, length=50)

    step = tm.jit(lambda s: (tm.value_and_grad(lambda s: walk(s)[0])(s), walk(s)[1]), backend)
    tm.manual_seed(0)
    results = [step(2.0) for _ in range(3)]
    draws = np.array([steps.numpy() for _, steps in results])
    assert len(np.unique(draws)) == draws.size == 6000
    assert abs(draws.mean()) < 0.1 and abs(draws.std() - 2) < 0.1
    assert abs(np.corrcoef(draws.ravel()[1:], draws.ravel()[:-1])[0, 1]) < 0.05
    assert all(math.isclose(end.item(), 2 * slope.item()) for (end, slope), _ in results)
    tm.manual_seed(0)
    assert_allclose(step(2.0)[1].numpy(), draws[0], 1e-12)


def test_a_checkpoint_drops_out_what_the_function_would():
    model, x = nn.Sequential(nn.Linear(3, 8), nn.Dropout(0.5)).astype("float64"), point(0)[1]
    found = []
    for f in (model, tm.checkpoint(model)):
        tm.manual_seed(1)
        found.append(tm.gradients((f(x) ** 2).sum(), model.parameters()))
    assert_same(*found)


def test_a_checkpoint_keeps_less():
    def block(h):
        for _ in range(20):
            h = tm.sin(h)
        return h

    def peak(f):
        h = x = tm.Tensor(np.ones(20_000), requires_grad=True)
        tracemalloc.start()
        for _ in range(20):
            h = f(h)
        tm.gradients(h.sum(), [x])
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert peak(tm.checkpoint(block)) < peak(block) / 2


@pytest.mark.parametrize("backend", ["eager", "c"])
def test_both_branches_decide_the_dtype(backend):
    step = tm.jit(
        lambda x: 2 * tm.cond(x > 0, lambda: tm.Tensor(np.int8(100)), lambda: 2.5), backend
    )
    assert [step(x).item() for x in (1.0, -1.0, 1.0)] == [200, 5, 200]


def test_rows_with_ties_and_nan_in_c():
    def step(_, row):
        return None, (row.argmax(), row.argmin(), row.argsort(), row.cumsum())

    f = tm.jit(lambda x: tm.scan(step, None, x)[1], "c")
    x = np.random.default_rng(0).choice([np.nan, -np.inf, 0.1, 0.1, 2.0, 3.0], (60, 5)).astype("f")
    with np.errstate(all="ignore"):
        expected = x.argmax(1), x.argmin(1), x.argsort(1, kind="stable"), x.cumsum(1)
    for a, b in zip([f(x) for _ in range(3)][-1], expected, strict=True):
        np.testing.assert_array_equal(a.numpy(), b, strict=True)


def test_a_users_op_in_a_loop_gets_its_input_in_order():
    flat = tm.Op("flat", np.frombuffer, None)
    rows = tm.scan(lambda _, row: (None, flat(row.T)), None, np.arange(4.0).reshape(1, 2, 2))[1]
    assert rows.numpy().tolist() == [[0, 2, 1, 3]]
