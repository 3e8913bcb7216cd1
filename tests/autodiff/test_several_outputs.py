"""An op with several outputs, under every reader of the graph."""

import pickle

import numpy as np
import pytest

import tinygrad_math as tm
from tests.autodiff.helpers import close, leaf

X = np.array([0.3, -1.2, 2.0])


def _forward(x):
    return np.sin(x), (x * x).sum(), np.argmax(x)


def _rule(g, out, x):
    return g[0] * np.cos(x) + 2 * g[1] * x


several = tm.Op("several", _forward, [_rule], outputs=3)


def mixed(x):
    sines, squares, _ = several(x)
    return sines.sum() * squares


def slope_of_mixed(x):
    return np.cos(x) * (x @ x) + np.sin(x).sum() * 2 * x


def test_each_output_has_its_own_shape_and_dtype():
    sines, squares, top = several(leaf(X))
    close(sines, np.sin(X))
    close(squares, X @ X)
    assert (top.item(), top.requires_grad, sines.requires_grad) == (2, False, True)


def test_the_rule_runs_once_with_zeros_for_unused_outputs():
    calls = []
    counted = tm.Op("counted", _forward, [lambda *a: calls.append(1) or _rule(*a)], outputs=3)
    sines, squares, _ = counted(x := leaf(X))
    (sines.sum() + sines[0] + squares).backward()
    close(x.grad, np.cos(X) * [2, 1, 1] + 2 * X)
    assert calls == [1]
    close(tm.grad(lambda x: several(x)[1])(X), 2 * X)


def test_higher_derivatives():
    close(tm.grad(mixed)(X), slope_of_mixed(X))
    tm.check_gradients(mixed, X, order=3)


@pytest.mark.parametrize("backend", ["numpy", "c"])
@pytest.mark.filterwarnings("error::tinygrad_math.NotCompiledWarning")
def test_it_compiles(backend):
    compiled = tm.jit(tm.grad(mixed), backend=backend)
    for k in range(1, 6):
        close(compiled(k * X), slope_of_mixed(k * X))


def test_it_records_as_one_op():
    program = tm.record(mixed, X)
    assert str(program).count("(float64[3], float64, int64) = several(v0)") == 1
    close(tm.grad(program)(2 * X), slope_of_mixed(2 * X))


def test_its_graph_pickles():
    x, y = pickle.loads(pickle.dumps((x := leaf(X), mixed(x))))
    y.backward()
    close(x.grad, slope_of_mixed(X))


def test_a_nan_in_any_output_is_found():
    roots = tm.Op("roots", lambda x: (x, np.sqrt(x)), None, outputs=2)
    with pytest.raises(FloatingPointError, match="roots made nan"), tm.detect_anomaly():
        roots(X)
    with tm.detect_anomaly():
        close(tm.grad(mixed)(X), slope_of_mixed(X))


def test_it_is_drawn(tmp_path):
    y = mixed(leaf(X, name="x"))
    y.backward()
    assert "several" in tm.draw(y).source and "several" in tm.draw(tm.record(mixed, X)).source
    assert "several(x)" in tm.draw_backward(y, tmp_path / "steps.html").read_text("utf-8")


def test_a_forward_that_returns_another_count_is_refused():
    with pytest.raises(TypeError, match="must return a tuple of 2 arrays"):
        tm.Op("short", _forward, None, outputs=2)(X)
