"""The rest of NumPy beyond the table: other arguments, dtypes, special values and refusals."""

import itertools

import numpy as np
import pytest

import tinygrad_math as tm
from tests.autodiff.helpers import close, leaf, slopes
from tests.autodiff.test_compiled import every_back_end, third_call

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::DeprecationWarning")

NAN, INF = np.nan, np.inf
V = np.array([3, 1, 4, 1, 5, 9])
W = np.array([1, 2, 4, 7, 8, 11])
M = np.array([[2, 7, 1, 8], [2, 8, 1, 9], [4, 5, 9, 0]])
C = np.arange(24).reshape(2, 3, 4) * 7 % 11
S, EMPTY = np.array(3), np.zeros((0, 2), int)


def call(name, *args, **options):
    return pytest.param(name, args, options, id=name)


CALLS = [
    *(call(name, V) for name in ["floor", "ceil", "trunc", "rint", "reciprocal", "exp2", "sinc"]),
    *(call(name, V, 2) for name in ["mod", "floor_divide", "hypot", "logaddexp2", "heaviside"]),
    *(call(name, x) for name in ["flip", "cumprod", "argsort", "median"] for x in (S, M, EMPTY)),
    *(call(f"atleast_{n}d", S, V, M, C) for n in (1, 2, 3)),
    *(call("rot90", M, k) for k in range(-1, 4)),
    *(call("pad", M, [[1, 5], [2, 0]], mode) for mode in ["edge", "wrap", "symmetric", "reflect"]),
    *(call(name, M, k) for name in ["diag", "tril", "triu", "trace"] for k in (-4, -1, 2, 5)),
    *(
        call(name, V[:n], W[:m], mode)
        for name in ["convolve", "correlate"]
        for n, m in [(5, 2), (2, 5), (4, 6), (4, 4), (1, 3)]
        for mode in ["full", "same", "valid"]
    ),
    *(call(f"nan{name}", M, 0) for name in ["sum", "mean", "max", "min", "var", "std", "cumprod"]),
    call("round", V * 5, -1),
    call("round", V, 1),
    call("float_power", V, -1),
    call("nan_to_num", V),
    call("roll", M, 5),
    call("roll", M, 1, (0, 1)),
    call("roll", M, [1, 2], 1),
    call("roll", EMPTY, 1, 0),
    call("tile", V, (2, 1, 2)),
    call("tile", M, 0),
    call("tile", S, 2),
    call("repeat", M, 2),
    call("repeat", S, 2),
    call("resize", EMPTY, 3),
    call("pad", M, 1, constant_values=((1, 2), (3, 4))),
    call("pad", V, (0, 2)),
    call("pad", V, 0),
    call("take", M, [13, -14], mode="wrap"),
    call("take", M, [13, -14], 1, mode="clip"),
    call("take", V, [True, False]),
    call("take", M, 1, -1),
    call("take", V, []),
    call("delete", M, slice(1, 3)),
    call("insert", M, [1, 1, 3], 5, 1),
    call("sort", C, 0),
    call("sort", C, None),
    call("argsort", C, 1, stable=True),
    call("searchsorted", W, M),
    call("searchsorted", W, M, "right"),
    call("searchsorted", V, S, sorter=[1, 3, 0, 2, 4, 5]),
    call("searchsorted", V[:0], M),
    call("split", V, [4, 2, 9]),
    call("array_split", V, 8),
    call("hstack", [S, V]),
    call("hstack", [M, M]),
    call("column_stack", [M, V[:3]]),
    call("block", [[M, M], [V, V[:2]]]),
    call("append", M, M, 0),
    call("meshgrid", V, W[:2], V[:3], indexing="ij"),
    call("meshgrid", V, M, sparse=True),
    call("tril", V),
    call("diag", V, 2),
    call("diagonal", C, 1, 2, 0),
    call("tensordot", C, M),
    call("tensordot", V, M, 0),
    call("tensordot", C, M, (1, 0)),
    call("inner", C, M),
    call("inner", S, M),
    call("kron", M, C),
    call("kron", S, S),
    call("cross", M, M[::-1], axis=0),
    call("cross", M, V[:3], 0, 0, 0),
    call("cross", V[:2], W[:2]),
    call("vecdot", M, V[:3], axis=0),
    call("average", M),
    call("average", M, 0, returned=True),
    call("average", C, (2, 1), M.T, True, keepdims=True),
    call("average", V, weights=W),
    call("cov", V),
    call("cov", V, W, bias=True),
    call("cov", M, rowvar=False, ddof=2),
    call("cov", M[:1], rowvar=False, bias=True),
    call("cov", M, fweights=[1, 2, 0, 3], aweights=[0.5, 1, 2, 1]),
    call("corrcoef", M, rowvar=False),
    call("corrcoef", V),
    call("median", C, 1, keepdims=True),
    call("quantile", C, np.array([[0, 1], [0.5, 0.25]]), (0, 2), keepdims=True),
    call("quantile", C, 0.37, 1),
    call("nanpercentile", M, 100.0, 0),
    call("cumprod", C, -1, float),
    call("diff", M, 1, 0, S, M),
    call("diff", V, 7),
    call("ediff1d", M, V[:2], S),
    call("gradient", M, 2.0, W[:4]),
    call("gradient", C, 0.5, axis=(1, 2), edge_order=2),
    call("gradient", V[:2]),
    call("trapezoid", M, dx=0.5, axis=0),
    call("trapezoid", M, W[:3], axis=0),
    call("trapezoid", C, M),
    call("interp", M, W[1:4], V[:3], -1.0, 20.0),
    call("interp", V, W[1:2], V[:1]),
    call("interp", V, [1, 3, 3, 5, 5], W[:5]),
    call("interp", M, V[:3], W[:3], period=5.0),
    call("linspace", S, V, 4, False, True, axis=1),
    call("linspace", S, -2, 4, dtype=int),
    call("linspace", S, 5, 1),
    call("linspace", S, 5, 0),
    call("logspace", S, 1, 3, base=V[:2], axis=-1),
    call("geomspace", -S, -V, 3, False),
    call("unwrap", M, axis=0, period=4),
    call("unwrap", V),
    call("polyval", V, M),
    call("polyder", V, 2),
    call("vander", V, 3, True),
    call("vander", V, 0),
]


def converted(x, convert):
    if isinstance(x, list):
        return [converted(item, convert) for item in x]
    return convert(x) if isinstance(x, np.ndarray) else x


def assert_same(found, expected, rtol=2e-6):
    if isinstance(expected, tuple | list):
        assert type(found) is type(expected)
        for a, b in zip(found, expected, strict=True):
            assert_same(a, b, rtol)
    else:
        np.testing.assert_allclose(found.numpy(), expected, rtol, rtol / 10, strict=True)


@pytest.mark.parametrize(("name", "args", "options"), CALLS)
def test_arguments_and_dtypes_are_numpy_s(name, args, options):
    for dtype in (np.int64, np.int32, np.float32, np.float64):
        arrays = converted(list(args), lambda x, to=dtype: x.astype(to) if x.dtype == int else x)
        expected = getattr(np, name)(*arrays, **options)
        assert_same(getattr(tm, name)(*converted(arrays, tm.Tensor), **options), expected)
        if dtype in (np.int64, np.float64) and name != "block" and args[0] is not EMPTY:
            lists = converted(arrays, np.ndarray.tolist)
            assert_same(getattr(tm, name)(*lists, **options), expected)


SPECIAL = [NAN, -INF, -1e30, -7.5, -1, -0.5, -1e-30, -0.0, 0, 0.1, 1, 1 + 1e-6, 2.5, 1000, INF]
UNARY = "arcsin arccos arccosh arctanh log2 log10 exp2 cbrt floor ceil trunc rint nan_to_num"
BINARY = "arctan2 hypot logaddexp mod fmod floor_divide copysign fmax fmin heaviside"


@every_back_end
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8, np.int64, np.uint32])
def test_special_values_compiled(dtype, backend):
    unary, binary, values = UNARY.split(), BINARY.split(), SPECIAL
    if np.dtype(dtype).kind != "f":
        unary, binary, limits = ["floor"], ["mod", "fmod", "floor_divide"], np.iinfo(dtype)
        values = [n for n in (limits.min, -7, -2, -1, 0, 1, 3, limits.max) if n >= limits.min]
    pairs = np.array(list(itertools.product(values, values)), dtype).T

    def run(pairs, m=tm):
        return [getattr(m, f)(pairs[0]) for f in unary] + [getattr(m, f)(*pairs) for f in binary]

    found = third_call(run, backend, lambda call: pairs if call == 2 else np.ones_like(pairs))
    for name, a, b in zip(unary + binary, found, run(pairs, np), strict=True):
        rtol = 8 * np.finfo(dtype).eps if b.dtype.kind == "f" else 0
        np.testing.assert_allclose(a.numpy(), b, rtol, err_msg=name, strict=True)


SKIPPING = "sum prod cumsum cumprod max min mean var std median"
HOLES = np.array([[NAN, 2, -1, 5], [NAN] * 4, [INF, 0, 1, 3], [4, NAN, NAN, NAN], [-INF, 1, 1, 2]])


@pytest.mark.parametrize(
    "name",
    ["sort", "median", "cumprod", "ptp", *(f"nan{name}" for name in SKIPPING.split())],
)
def test_nans_and_infinities_along_an_axis(name):
    assert_same(getattr(tm, name)(HOLES, 1), getattr(np, name)(HOLES, 1))


def test_nans_in_searches_and_interpolation():
    for side in ("left", "right"):
        a = [1, 2, INF, NAN, NAN]
        assert_same(tm.searchsorted(a, HOLES, side), np.searchsorted(a, HOLES, side))
    line = [0, 1, 2, 4], [5, NAN, 7, 3]
    assert_same(tm.interp(HOLES, *line), np.interp(HOLES, *line))
    assert_same(tm.nanquantile(HOLES[:2], 0.4, 1), np.nanquantile(HOLES[:2], 0.4, 1))


@pytest.mark.parametrize(
    ("f", "x", "first", "second"),
    [
        (tm.sinc, [0, 1e-9], [0, -(np.pi**2) / 3e9], [-(np.pi**2) / 3] * 2),
        (tm.cumprod, [2.0, 0, 3], [1, 8, 0], [4, 6, 2]),  # x + xy + xyz
        (lambda x: tm.logaddexp(x, 800.0), [800, -INF], [0.5, 0], [0.25, 0]),
        (lambda x: tm.logaddexp(tm.logaddexp(x[0], x[1]), x[2]), [-INF, -INF, 0], [0, 0, 1], None),
        (lambda x: tm.hypot(x, 0), [0, -1e200], [0, -1], None),
        (lambda x: tm.arctan2(x, 1e200), [1e200], [0.5e-200], None),
        (lambda x: tm.floor(x.sqrt()), [0.0], [0], [0]),
        (lambda x: tm.nansum(x.log()), [-1.0, 2], [0, 0.5], [0, -0.25]),
        (lambda x: tm.nanmean(x * [NAN, 1, 3]), [1.0, 1, 1], [0, 0.5, 1.5], [0, 0, 0]),
        (tm.nanstd, [NAN, 2, 2], [0, 0, 0], None),
        (lambda x: tm.nanmedian(x**2), [3, NAN, 1], [3, 0, 1], [1, 0, 1]),
        (lambda x: tm.nanmean(x.reshape(2, 2) ** 2, 1)[0], [1, 2, NAN, NAN], [1, 2, 0, 0], None),
        (lambda x: tm.interp(x, [0, 1, 2], [0, 2, 8]), [-INF, 0, 1, 2, 3], [0, 2, 6, 6, 0], None),
        (lambda x: tm.triu(x.sqrt().reshape(2, 2)), [1.0, 1, 0, 1], [0.5, 0.5, 0, 0.5], None),
    ],
)
def test_derivatives_at_special_points(f, x, first, second):
    close(slopes(f)(np.array(x, float)), first)
    if second is not None:
        close(slopes(slopes(f))(np.array(x, float)), second)


def test_a_long_convolution_is_summed_in_parts():
    a, v = np.sin(np.arange(3000.0)), np.cos(np.arange(1500.0) ** 2)
    close(tm.convolve(a, v), np.convolve(a, v), 0, 1e-10)


def test_lists_of_tensors_keep_their_gradients():
    a, b = leaf(2.0), leaf(3.0)
    y = tm.polyval([a, 1, b], 10) + tm.trace([[a, b], [b, a]]) + tm.median([a, b, 7])
    close(tm.stack(tm.gradients(y, [a, b])), [102, 2])


@pytest.mark.filterwarnings("error::tinygrad_math.NotCompiledWarning")
def test_float_arguments_are_compiled_as_inputs():
    def run(arguments):
        x, h = arguments
        return [
            *(np.quantile(x, h), np.percentile(x, h), np.gradient(x, h), np.trapezoid(x, dx=h)),
            *(np.pad(x, 1, constant_values=h), np.nan_to_num(np.log(x - 2), nan=h), x % h, h // x),
            *(np.linspace(0, h, 3), np.geomspace(h, 2, 3), np.logspace(0, 1, 3, base=h)),
            *(np.interp(h, [0, 1], x[:2], left=h, period=h + 1), np.unwrap(x, period=h)),
            *(np.polyval([h, 1], x), np.append(x, h), np.insert(x, 1, h), np.diff(x, prepend=h)),
            *(np.hypot(x, h), np.round(h, 1) * x, np.floor(h) * x, h % 0.3 * x, np.sinc(h) * x),
            *(np.exp2(h) * x, np.deg2rad(h) * x, np.kron(h, x[:1]).astype(x.dtype)),
        ]

    def arguments(call):
        return V.astype(np.float32) + call, 0.23 * (call + 1)

    for found, expected in zip(third_call(run, "numpy", arguments), run(arguments(2)), strict=True):
        np.testing.assert_allclose(found.numpy(), expected, 1e-5, 1e-6)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.pad(x, 1, "mean"),
        lambda x: np.pad(x, 1, "reflect", reflect_type="odd"),
        lambda x: np.quantile(x, 0.3, method="nearest"),
        lambda x: np.unwrap(x, 5),
        lambda x: np.nanmax(x, initial=20),
        lambda x: np.cross(x[:2], x[:3]),
    ],
)
def test_an_argument_that_we_lack_is_left_to_numpy_which_keeps_no_gradient(f):
    np.testing.assert_array_equal(f(tm.Tensor(V * 1.0)), f(V * 1.0))
    with pytest.raises(TypeError, match="with these arguments would drop the gradient"):
        f(leaf(V))


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda: tm.interp(1, V, W), "must ascend"),
        (lambda: tm.interp(1, W, V[:2]), "one length"),
        (lambda: tm.quantile(V, 50), "from 0 to 1"),
        (lambda: tm.average(V, weights=0 * W), "sum to 0"),
        (lambda: tm.average(M, weights=V[:4]), "must have the shape"),
        (lambda: tm.cov(V, fweights=W / 2), "whole numbers"),
        (lambda: tm.cov(V, aweights=[1]), "one for each"),
        (lambda: tm.geomspace(-1, 1), "one sign"),
        (lambda: tm.split(V, 4), "array_split"),
        (lambda: tm.pad(V, -1), "0 or more"),
        (lambda: tm.pad(V, 1, "edge", constant_values=1), "constant_values"),
        (lambda: tm.gradient(leaf(1.0), [leaf(1.0)]), r"tm\.gradients"),
        (lambda: tm.gradient(V, W[:2]), "a coordinate for each"),
        (lambda: tm.trapezoid(V, W[:2]), "as many points"),
        (lambda: tm.tensordot(M, M.T), "differ in length"),
        (lambda: tm.take_along_axis(M, V, 0), "as many axes"),
        (lambda: tm.take(V, 0, mode="fill"), "'wrap'"),
        (lambda: tm.sort(V, kind="bogus"), "kind"),
        (lambda: tm.convolve(V, W, "middle"), "'valid'"),
        (lambda: tm.diag(C), "use diagonal"),
        (lambda: tm.block([[V], V]), "same depth"),
    ],
)
def test_mistakes_are_named(f, message):
    with pytest.raises(ValueError, match=message):
        f()
