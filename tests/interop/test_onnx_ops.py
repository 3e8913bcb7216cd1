"""Each op's translation, computed by onnxruntime and compared with NumPy and SciPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from onnxruntime import InferenceSession
from scipy import special

import tinygrad_math as tm
from tests.autodiff.table import CASES, numpy
from tinygrad_math.autodiff.ops import matrices, transcendental
from tinygrad_math.autodiff.ops.registry import BUILT_IN
from tinygrad_math.interop.onnx.rules import RULES
from tinygrad_math.nn import functional as F

pytestmark = pytest.mark.filterwarnings("error:export_onnx")
floats = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def tolerance(dtype):
    return 20 * np.finfo(dtype).eps


def test_every_op_that_a_recording_can_hold_has_a_rule():
    recorded = {name for name, op in BUILT_IN.items() if op.pure and not op.expansion_rule}
    written = {name for name in recorded if BUILT_IN[name] in RULES or BUILT_IN[name].onnx_name}
    science = [*matrices.OVER_MATRICES, *vars(transcendental).values()]  # ONNX has none of these
    refused = {op.name for op in science if isinstance(op, tm.Op)}
    assert recorded - {"copy", "detach", "loop", "hash"} - refused == written


def test_an_op_that_onnx_lacks_is_refused_by_name(exported):
    with pytest.raises(NotImplementedError, match=r"'solve'.*ONNX has no such operator"):
        exported(tm.linalg.inv, np.eye(2), free_batch=False)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_the_table_of_ops_in_both_precisions(exported, case):
    single, double = case.inputs(np.float32), case.inputs(np.float64)
    n = len(single)
    run = exported(lambda *xs: (case(*xs[:n]), case(*xs[n:])), (*single, *double), free_batch=False)
    single, double = case.inputs(np.float32, seed=1), case.inputs(np.float64, seed=1)
    for got, inputs in zip(run(*single, *double), (single, double), strict=True):
        wanted, ours = case.function(numpy, *inputs), case(*map(tm.Tensor, inputs))
        assert (got.shape, got.dtype) == (ours.shape, ours.dtype)
        error = max(tolerance(x.dtype) for x in (*inputs, got) if x.dtype.kind == "f")
        np.testing.assert_allclose(got, wanted, rtol=error, atol=error)


FUNCTIONS = {
    **{name: getattr(np, name) for name in ["exp", "expm1", "log", "log1p", "sqrt", "sign", "abs"]},
    **{name: getattr(np, name) for name in ["sinh", "cosh", "tanh", "arctan", "isnan", "isfinite"]},
    **{name: getattr(np, name) for name in ["arcsin", "arccos", "arccosh", "arctanh", "cbrt"]},
    **{name: getattr(np, name) for name in ["log2", "log10", "floor", "rint"]},
    "erf": special.erf,
    "sigmoid": special.expit,
    "softplus": lambda x: np.logaddexp(x, 0),
    "relu": lambda x: np.maximum(x, 0),
    "step": lambda x: np.heaviside(x, 1),
}


@floats
@pytest.mark.parametrize("name", FUNCTIONS)
@np.errstate(all="ignore")
def test_functions_keep_their_relative_accuracy_everywhere(exported, name, dtype):
    sizes = np.r_[np.geomspace(1e-30, 1e30, 601), np.linspace(0, 80, 2001), 1, np.inf]
    x = np.r_[sizes, -sizes, np.nan].astype(dtype)
    run = exported(getattr(tm, name, None) or getattr(F, name), x[:2])
    wanted = FUNCTIONS[name](x.astype(np.float64)).astype(dtype)
    np.testing.assert_allclose(run(x), wanted, tolerance(dtype), 10 * np.finfo(dtype).tiny)


@floats
@pytest.mark.parametrize("name", ["sin", "cos", "tan"])
def test_periodic_functions(exported, name, dtype):
    x = np.linspace(-100, 100, 2001, dtype=dtype)
    got = exported(getattr(tm, name), x[:2])(x)
    wanted = getattr(np, name)(x)
    assert np.all(abs(got - wanted) <= tolerance(dtype) * (1 + wanted**2))  # tan′ = 1 + tan²


@floats
@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.max(x, 1),
        lambda x: np.min(x, 0),
        lambda x: np.argmax(x, 1),
        lambda x: np.argmin(x, -1),
        lambda x: np.argmax(x),
        lambda x: np.maximum(x, x[:, ::-1]),
        lambda x: np.minimum(x, 1.5),
        lambda x: np.clip(x, 0, 1.5),
        lambda x: np.argsort(x, 0, kind="stable"),
    ],
)
def test_no_nan_or_infinity_is_hidden(exported, function, dtype):
    x = np.array([[np.nan, 1, 2], [2, np.nan, 1], [3, 3, 1], [-np.inf] * 3, [np.inf] * 3], dtype)
    np.testing.assert_array_equal(exported(function, np.ones_like(x))(x), function(x))


@floats
@pytest.mark.parametrize(
    "name", ["arctan2", "hypot", "logaddexp", "copysign", "mod", "floor_divide"]
)
@np.errstate(all="ignore")
def test_functions_of_two_at_their_special_points(exported, name, dtype):
    points = np.array([-np.inf, -1e30, -7.5, -1, -0.0, 0, 1e-30, 0.1, 1, 2.5, np.inf], dtype)
    a, b = (x.ravel() for x in np.meshgrid(points, points))
    got = exported(getattr(tm, name), (a[:2], b[:2]))(a, b)
    np.testing.assert_allclose(got, getattr(np, name)(a, b), tolerance(dtype))


def test_integer_division_rounds_down_and_keeps_every_digit(exported):
    a, b = np.array([[7, -7, 7, -7, 6, 2**62 + 1, 5], [2, 2, -2, -2, -3, 3, 0]])
    with np.errstate(divide="ignore"):
        np.testing.assert_array_equal(
            exported(lambda a, b: (a // b, a % b), (a, b))(a, b), divmod(a, b)
        )


def test_a_constant_too_small_for_float32_is_kept(exported):
    run = exported(lambda x: tm.log(abs(x) + 1e-300) + tm.log(abs(abs(x) - 1e-200)), np.ones(2))
    assert run(np.zeros(1)) == pytest.approx(-500 * np.log(10))


@pytest.mark.parametrize("dtype", [bool, np.int8, np.int16, np.int32, np.int64, np.float16])
def test_other_dtypes(exported, dtype):
    def function(x):
        flags = x > 0
        parts = [x + x, x * x, x / 2, x.sum(0), x.max(1), np.cumsum(x, 1), x.T @ x, abs(x), x[:, 0]]
        parts += [np.where(flags, x, x[:, ::-1]), flags & ~flags[:, ::-1] | (x != 1), x.argmax(1)]
        return parts if dtype == np.float16 else [*parts, x & x[:, ::-1], ~x, x | x[:1]]

    x = np.array([[0, 3, 1], [100, 0, 7]]).astype(dtype)
    for got, wanted in zip(exported(function, x[:1])(x), function(x), strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)


SHAPE = (3, 2, 4, 3)
PART = st.one_of(
    st.integers(-2, 1),
    st.none(),
    st.builds(slice, *[st.none() | st.integers(-6, 6)] * 2, st.sampled_from([None, 2, -1, -2])),
    arrays.arrays(int, st.sampled_from([(2,), (3, 1), (1, 2)]), elements=st.integers(-2, 1)),
)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.lists(PART, max_size=4), st.none() | st.integers(0, 4))
def test_any_index_and_its_gradient(tmp_path_factory, parts, ellipsis):
    key = tuple(parts if ellipsis is None else [*parts[:ellipsis], ..., *parts[ellipsis:]])
    x, path = np.arange(72.0).reshape(SHAPE), tmp_path_factory.getbasetemp() / "index.onnx"
    slope = tm.grad(lambda t: (t[key] ** 2).sum())
    tm.export_onnx(lambda t: (t[key], slope(t)), x, path, free_batch=False)
    taken, gradient = InferenceSession(path).run(None, {"input": x})
    wanted = np.zeros(SHAPE)
    np.add.at(wanted, key, 2 * x[key])
    np.testing.assert_array_equal(taken, x[key], strict=True)
    np.testing.assert_array_equal(gradient, wanted)
