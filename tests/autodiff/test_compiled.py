"""The table of ops, the special points and the discarded branches, compiled against eager."""

import numpy as np
import pytest

import tinygrad_math as tm
from tests.autodiff.helpers import close, leaf, slopes
from tests.autodiff.table import CASES
from tests.autodiff.test_branches import BRANCHES
from tests.autodiff.test_numerics import SPECIAL_POINTS

pytestmark = [
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),  # NumPy's, of discarded branches
    pytest.mark.filterwarnings("error::tinygrad_math.NotCompiledWarning"),
]
every_back_end = pytest.mark.parametrize("backend", ["numpy", "c"])
both_floats = pytest.mark.parametrize("dtype", [np.float32, np.float64])
BATCHES = 6  # a C build is slow, so each takes many cases


def value_and_gradients(case, xs):
    y, pullback = tm.vjp(case, *xs)
    return [case(*xs), *pullback(y)]


def third_call(function, backend, arguments):
    """What a replay gives for values that the two recordings did not see."""
    compiled = tm.jit(function, backend=backend)
    for call in range(3):
        result = compiled(arguments(call))
    assert compiled._budget.eager_calls == 2
    return result


@every_back_end
@both_floats
@pytest.mark.parametrize("batch", range(BATCHES))
def test_the_table(batch, dtype, backend):
    cases = CASES[batch::BATCHES]

    def run(inputs):
        return [value_and_gradients(case, xs) for case, xs in zip(cases, inputs, strict=True)]

    def inputs(call):
        return [[tm.Tensor(x) for x in case.inputs(dtype, call)] for case in cases]

    results = third_call(run, backend, inputs)
    for case, found, expected in zip(cases, results, run(inputs(2)), strict=True):
        for a, b in zip(found, expected, strict=True):
            atol = 50 * np.finfo(dtype).eps * (1 + np.abs(b.numpy()).max(initial=0))
            np.testing.assert_allclose(
                a.numpy(), b.numpy(), 0, atol, False, err_msg=str(case), strict=True
            )


def ordinary_then(points, dtype):
    """The points for the replay, and harmless ones of the same shapes for the recordings."""
    return lambda call: [
        tm.Tensor(x if call == 2 else np.full(np.shape(x), 1.5 + call), dtype=dtype) for x in points
    ]


@every_back_end
@both_floats
def test_special_points(dtype, backend):
    functions, points, gradients = zip(*SPECIAL_POINTS.values(), strict=True)

    def run(xs):
        return [slopes(f)(x) for f, x in zip(functions, xs, strict=True)]

    results = third_call(run, backend, ordinary_then(points, dtype))
    for name, found, expected in zip(SPECIAL_POINTS, results, gradients, strict=True):
        tolerance = 16 * np.finfo(dtype).eps
        np.testing.assert_allclose(found.numpy(), expected, tolerance, 1e-30, err_msg=name)


@every_back_end
def test_discarded_branches(backend):
    functions, points, derivatives = zip(*BRANCHES.values(), strict=True)

    def run(xs):
        return [(slopes(f)(x), slopes(slopes(f))(x)) for f, x in zip(functions, xs, strict=True)]

    results = third_call(run, backend, ordinary_then(points, np.float64))
    for name, found, expected in zip(BRANCHES, results, derivatives, strict=True):
        np.testing.assert_allclose([x.numpy() for x in found], expected[:2], 1e-12, err_msg=name)


@every_back_end
def test_norms_stay_in_range(backend):
    points = [[3e37, 4e37], [3e-37, 4e-37]]
    norms = third_call(lambda xs: list(map(tm.norm, xs)), backend, ordinary_then(points, "f4"))
    close(tm.stack(norms), [5e37, 5e-37], 1e-6)


def test_a_compiled_result_is_a_constant_to_a_transform_but_backward_refuses_it():
    w = leaf(2.0)
    square = third_call(lambda x: w * w * x, "numpy", lambda call: np.ones(()))
    for slope in (tm.grad(lambda x: x * square)(1.0), tm.grad(lambda x: x * x / 2)(square)):
        close(slope, 4)
        with pytest.raises(RuntimeError, match="compiled function"):
            (slope * w).backward()
