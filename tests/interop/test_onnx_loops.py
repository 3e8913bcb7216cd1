"""`scan` as ONNX's Scan, against NumPy."""

import numpy as np
import onnx
import onnxruntime
import pytest

import tinygrad_math as tm

pytestmark = pytest.mark.filterwarnings("error")

X = np.random.default_rng(0).normal(size=(6, 4, 3))


def rows(x, reverse=False):
    return tm.scan(lambda total, row: (total + row,) * 2, x[0] * 0, x, reverse=reverse)[1]


def nested(x):
    return tm.scan(lambda _, row: (None, rows(row)), None, x)[1]


def shared_mean(x):
    """The body has lengths and a divisor that follow the batch, and so has what comes after it."""
    last, _ = tm.scan(lambda h, _: (h + h.mean(0) + np.ones(h.shape, h.dtype), None), x, length=2)
    return last / len(x)


def by_steps(x):
    for _ in range(2):
        x = x + x.mean(0) + 1
    return x / len(x)


@pytest.mark.parametrize(
    "f, expected",
    [
        (rows, lambda x: x.cumsum(0)),
        (
            lambda x: rows(x.swapaxes(0, 1), True),
            lambda x: x[:, ::-1].cumsum(1).swapaxes(0, 1)[::-1],
        ),
        (nested, lambda x: x.cumsum(1)),
        (shared_mean, by_steps),
        (lambda x: tm.scan(lambda n, row: (n + 1, row * n), 0, x)[1], lambda x: (x.T * range(6)).T),
    ],
)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_scan_exports_with_a_free_first_axis(f, expected, dtype, tmp_path):
    path, x = tmp_path / "f.onnx", X.astype(dtype)
    tm.export_onnx(f, x[:2], path)
    onnx.checker.check_model(path, full_check=True)
    (found,) = onnxruntime.InferenceSession(path).run(None, {"input": x})
    np.testing.assert_allclose(found, expected(x), atol=100 * np.finfo(dtype).eps)


def in_a_loop(f):
    return lambda x: tm.scan(lambda _, row: (None, f(row)), None, x)[1]


UNTRIED = tm.Op("untried", np.sin, None, onnx="Cos")


@pytest.mark.parametrize(
    "f, error, words",
    [
        (lambda x: tm.while_loop(lambda v: v.sum() < 9, tm.exp, x), NotImplementedError, "'loop'"),
        (lambda x: tm.cond(x.sum() > 0, tm.exp, tm.sin, x), NotImplementedError, "'loop'"),
        (in_a_loop(lambda row: row + tm.random.uniform()), NotImplementedError, "random numbers"),
        (in_a_loop(UNTRIED), NotImplementedError, "'untried' .* inside a loop"),
        (lambda x: in_a_loop(tm.exp if len(x) < 9 else tm.sin)(x), ValueError, "other operations"),
    ],
)
def test_refusals(f, error, words, tmp_path):
    with pytest.raises(error, match=words):
        tm.export_onnx(f, X.astype(np.float32), tmp_path / "f.onnx")
