"""What goes into a compiled function, and what comes out."""

import collections
import copy
import math
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_math as tm
from tinygrad_math.compiler import compiled


def test_a_float_is_a_run_time_input(builds, recordings):
    scale = tm.jit(lambda a, k: a * k, backend="c")
    a = tm.Tensor(10.0, dtype="float32")
    results = [scale(a, float(k)) for k in range(1, 9)]
    assert [x.item() for x in results] == [10, 20, 30, 40, 50, 60, 70, 80]
    assert {x.dtype.name for x in results} == {"float32"}
    assert (len(builds), len(recordings)) == (1, 2)


def test_arithmetic_among_floats_gives_floats(backend):
    f = tm.jit(lambda a, k: (a * (1 - k / 2) ** 2, 2 * k), backend)
    for k in (0.5, 1.0, 3.0, 5.0):
        y, doubled = f(np.float32([4]), k)
        assert (y.dtype, y.item(), doubled) == (np.float32, (2 - k) ** 2, 2 * k)
        assert type(doubled) is float


@pytest.mark.parametrize("use", [math.exp, round, math.trunc, lambda k: 2 if k > 1 else 3])
def test_a_float_that_python_reads_runs_eagerly(use):
    f = tm.jit(lambda a, k: a * use(k))
    with pytest.warns(tm.NotCompiledWarning):
        assert [f(np.ones(1), k).item() for k in (0.5, 0.5, 2.5, 7.0)] == [
            use(k) for k in (0.5, 0.5, 2.5, 7.0)
        ]


def test_ints_bools_strings_and_none_select_variants(recordings):
    def f(x, how):
        return x * len(repr(how))

    step, choices = tm.jit(f, "numpy"), [1, True, 100, "abcd", None, np.int64(1), (1, 2)]
    for _ in range(4):
        assert [step(np.ones(1), x).item() for x in choices] == [len(repr(x)) for x in choices]
    assert len(recordings) == 2 * len(choices)


def test_shapes_and_dtypes_select_variants(backend):
    step = tm.jit(lambda x: x.mean(), backend)
    for i in range(4):
        for x in (np.arange(3.0) + i, np.arange(5.0) * i, np.arange(3, dtype="f") - i):
            assert (step(x).item(), step(x).dtype) == (x.mean(), x.dtype)


def test_data_in_every_form(backend):
    step = tm.jit(lambda x: tm.sum(x * x, axis=0), backend)
    for i in range(4):
        x = np.arange(6.0).reshape(3, 2) + i
        frozen = x.copy()
        frozen.flags.writeable = False
        forms = [
            x.tolist(),
            x.astype(int),
            x.astype(">f8"),
            np.asfortranarray(x),
            np.repeat(x, 2, axis=1)[:, ::2],
            x[::-1],
            frozen,
            pd.DataFrame(x).astype({0: int}),
            tm.Tensor(x),
        ]
        for form in forms:
            assert_array_equal(step(form).numpy(), (x * x).sum(axis=0))


def test_nested_and_keyword_arguments_and_results(backend):
    Pair = collections.namedtuple("Pair", "a b")

    def f(batch, *, shift):
        return {"sum": Pair(batch["x"][0] + batch["x"][1], None), "more": [shift * 2, "text", 3]}

    step = tm.jit(f, backend)
    for i in range(5):
        out = step({"x": [np.full(2, i), np.ones(2)]}, shift=np.array(i))
        assert out["sum"].a.tolist() == [i + 1, i + 1] and out["sum"].b is None
        assert [out["more"][0].item(), *out["more"][1:]] == [2 * i, "text", 3]


def test_results_are_fresh(backend):
    w = tm.Tensor([1.0, 2.0])
    step = tm.jit(lambda x: (x, w, x * w, x * w), backend)
    kept = [step(np.full(2, float(i))) for i in range(5)]
    assert [[y.tolist() for y in ys] for ys in kept] == [
        [[i, i], [1, 2], [i, 2 * i], [i, 2 * i]] for i in range(5)
    ]
    arrays = [w.data, *(y.data for ys in kept for y in ys)]
    assert not any(np.shares_memory(a, b) for i, a in enumerate(arrays) for b in arrays[:i])


def test_the_same_tensor_twice_is_not_two_tensors():
    step = tm.jit(lambda a, b: a - 2 * b, "numpy")
    for i in range(4):
        x, y = tm.Tensor(float(i)), tm.Tensor(10.0)
        assert (step(x, x).item(), step(x, y).item()) == (-i, i - 20)


def test_an_argument_that_the_function_also_knows_by_name():
    w = tm.Tensor(3.0)
    step = tm.jit(lambda a: a * 10 + w, "numpy")
    assert [step(w).item() for _ in range(3)] == [33] * 3
    assert [step(tm.Tensor(float(i))).item() for i in range(4)] == [3, 13, 23, 33]
    assert step(w).item() == 33


def test_arguments_are_updated_and_get_gradients(backend):
    def descend(w):
        (w * w).sum().backward()
        with tm.no_grad():
            w -= 0.25 * w.grad

    step = tm.jit(descend, backend)
    for i in range(5):
        w = tm.Tensor([4.0 * i, 8.0], requires_grad=True)
        step(w)
        assert (w.tolist(), w.grad.tolist()) == ([2 * i, 4], [8 * i, 16])


def test_differentiating_through_a_result_raises():
    w = tm.Tensor(3.0, requires_grad=True)
    step = tm.jit(lambda: w * w, "numpy")
    for _ in range(4):
        y = step()
        assert y.op is None
        with pytest.raises(RuntimeError, match="compiled function"):
            (y + w).backward()


def test_it_runs_inline_in_a_transform_and_in_another_jit(backend):
    square = tm.jit(lambda x: x * x, backend)
    outer = tm.jit(lambda x: tm.grad(square)(x) + square(x), backend)
    for x in (3.0, 4.0, 5.0, 6.0):
        assert square(np.array(x)).item() == x * x
        assert tm.grad(square)(x).item() == 2 * x
        assert outer(np.array(x)).item() == 2 * x + x * x


def test_no_grad_and_detect_anomaly_apply():
    w = tm.Tensor(3.0, requires_grad=True)
    step = tm.jit(lambda x: tm.log(w * x).backward(), "numpy")
    for _ in range(3):
        step(np.array(1.0))
    with tm.no_grad(), pytest.raises(RuntimeError, match="no_grad"):
        step(np.array(1.0))
    with tm.detect_anomaly(), pytest.raises(FloatingPointError, match="log"):
        step(np.array(-1.0))


def test_variants_and_recordings_are_bounded(recordings, monkeypatch):
    monkeypatch.setattr(compiled, "MAX_VARIANTS", 8)
    step = tm.jit(lambda x, n: x * n, "numpy")
    with pytest.warns(tm.NotCompiledWarning, match="seldom runs twice") as caught:
        assert [step(np.ones(1), n).item() for n in range(3000)] == list(range(3000))
    assert len(caught) == 1 and len(step._variants) == 8 and len(recordings) < 30


@tm.jit
def halve(x):
    return x / 2


class Scaler:
    def __init__(self, k):
        self.k = k

    @tm.jit(backend="numpy")
    def apply(self, x):
        return x * self.k


def test_decorators_methods_and_copies():
    a, b = Scaler(2), Scaler(3)
    for _ in range(4):
        assert (a.apply(np.ones(1)).item(), b.apply(np.ones(1)).item()) == (2, 3)
    a.k = 5
    assert a.apply(np.ones(1)).item() == 5
    assert pickle.loads(pickle.dumps(halve)) is halve
    assert_allclose(copy.deepcopy(tm.jit(tm.tanh))(np.ones(1)).numpy(), math.tanh(1))


def test_bad_arguments_to_jit():
    with pytest.raises(ValueError, match="'auto', 'c' or 'numpy'"):
        tm.jit(abs, backend="gpu")
    with pytest.raises(TypeError, match="takes a function"):
        tm.jit(tm.Tensor(1.0))
