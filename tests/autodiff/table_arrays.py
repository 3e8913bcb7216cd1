"""The table's rows for `at` and the rest of NumPy. Their reference is NumPy, not PyTorch."""

import operator

import numpy as np

from tests.autodiff.table import CASES, CUBE, add, applying, calling

FIRST = len(CASES)
VECTOR, MATRIX, PAIR = ((5,),), ((2, 3),), ((2, 1), (3,))


def updated(how, x, key, v):
    """`at` for a tensor, and NumPy's own assignment for an array."""
    if hasattr(x, "at"):
        return getattr(x.at[key], how)(v)
    x = x.copy()
    (operator.setitem if how == "set" else np.add.at)(x, key, v)
    return x


def joined(function):
    """For a function of several results. Each is weighted, so that their order counts."""
    return lambda m, *xs: m.concatenate([y * (i + 1) for i, y in enumerate(function(m, *xs))], None)


def holes(m, x):
    return m.where(np.array([[True, False, False], [False, False, True]]), np.nan, x)


for how in ["set", "add"]:
    for name, key, shape in [
        ("slice", lambda m, x: np.s_[:, 1:], (2,)),
        ("repeated", lambda m, x: ([1, 0, -1], [2, 2, -1]), (3,)),
        ("by_tensor", lambda m, x: m.argmax(x, 0), (3, 3)),
        ("mask", lambda m, x: x > 0, ()),
        ("mask_of_rows", lambda m, x: (slice(None), x[0] > m.min(x[0])), (2, 2)),
    ]:

        def update(m, x, v, how=how, key=key):
            return updated(how, x, key(m, x), v)

        add(f"at_{how}_{name}", update, ((2, 3), shape))

for name in ["arcsin", "arccos", "arctanh"]:
    add(name, lambda m, x, name=name: getattr(m, name)(x / 2), MATRIX)
add("arccosh", lambda m, x: m.arccosh(1 + x), MATRIX, positive=True)
for name in ["log2", "log10"]:
    add(name, calling(name), MATRIX, positive=True)
for name in ["exp2", "cbrt", "sinc", "fabs", "deg2rad", "floor", "ceil", "trunc"]:
    add(name, calling(name), MATRIX)
add("reciprocal", lambda m, x: m.reciprocal(x + 2), MATRIX)
add("rad2deg", lambda m, x: m.rad2deg(x / 64), MATRIX)
add("rint", lambda m, x: m.rint(x + 0.003), MATRIX)
add("round", lambda m, x: m.round(x + 0.003, 1), MATRIX)
for name in [
    "arctan2",
    "hypot",
    "logaddexp",
    "logaddexp2",
    "copysign",
    "fmax",
    "fmin",
    "heaviside",
]:
    add(name, calling(name), PAIR)
add("float_power", calling("float_power"), PAIR, positive=True)
for name in ["mod", "fmod", "floor_divide"]:
    add(name, lambda m, a, b, name=name: getattr(m, name)(a + 0.003, b), PAIR)
add("%_and_//", applying(lambda x: x % 0.333 + 2.003 // x), MATRIX)

for name, *args in [
    ("flip", (0, -1)),
    ("fliplr",),
    ("flipud",),
    ("rot90", 3, (2, 1)),
    ("moveaxis", (0, 1), (-1, 0)),
    ("matrix_transpose",),
    ("roll", (1, -4), (0, 1)),
    ("tile", (2, 1)),
    ("repeat", [2, 0, 1], 1),
    ("resize", (2, 7)),
    ("delete", [0, 2], 1),
    ("take", [[2, -1], [0, 0]], 1),
    ("sort", 1),
    ("argsort", 1),
    ("diagonal", -1, 1, 2),
    ("trace", 1),
    ("tril", -1),
    ("triu",),
    ("cumprod", 1),
    ("diff", 2, 1),
    ("median", (0, 2)),
    ("quantile", 0.3, 1),
    ("percentile", 85.0),
    ("ptp", 1),
]:
    add(name, calling(name, *args), CUBE)
for name in ["atleast_1d", "atleast_2d", "atleast_3d", "diagflat", "ediff1d", "vander", "polyder"]:
    add(name, calling(name), ((3,),))
add("diag", calling("diag", -1), ((2,),), MATRIX)
add("pad", lambda m, x, c: m.pad(x, ((1, 0), (2, 1)), constant_values=c), ((2, 3), ()))
add("pad_reflect", calling("pad", (1, 4), "reflect"), ((3,),))
add("roll_by_tensor", lambda m, x: m.roll(x, m.argmax(x)), VECTOR)
add("insert", lambda m, x, v: m.insert(x, 1, v, 1), ((2, 3), (2,)))
add("take_along_axis", lambda m, x: m.take_along_axis(x, m.argsort(x[:1]), 1), MATRIX)
add("searchsorted", lambda m, a, v: m.searchsorted(m.sort(a), v), ((5,), (2, 2)))
add("select", lambda m, a, b: m.select([a > 0, b > 0], [a, b * b], 2.0), PAIR)
add("choose", lambda m, a, b: m.choose(m.argsort(b) % 2, [a, b]), PAIR)

add("append", calling("append"), PAIR)
for name in ["hstack", "vstack", "dstack", "column_stack"]:
    add(name, lambda m, *xs, name=name: getattr(m, name)(xs), ((2,), (2,)))
add("block", lambda m, a, b: m.block([[a, a], [b]]), ((2, 1), (2,)))
for name, *args in [("split", [1]), ("array_split", 2, 1), ("hsplit", 3), ("vsplit", 2)]:
    add(name, joined(calling(name, *args)), MATRIX)
add("dsplit", joined(calling("dsplit", 2)), ((1, 2, 2),))
add("unstack", joined(calling("unstack", axis=1)), MATRIX)
for name in ["meshgrid", "broadcast_arrays"]:
    add(name, joined(calling(name)), PAIR)

add("tensordot", calling("tensordot", ([0, 1], [1, 0])), ((2, 3, 2), (3, 2)))
add("kron", calling("kron"), ((2, 2), (3,)))
add("vdot", calling("vdot"), ((2, 2), (4,)))
add("vecmat", calling("vecmat"), ((2,), (2, 3)))
for name in ["inner", "cross", "vecdot", "matvec"]:
    add(name, calling(name), ((2, 3), (3,)))

add("average", lambda m, x, w: m.average(x, 1, w), ((2, 3), (3,)), positive=True)
add("cov", lambda m, x, w: m.cov(x, aweights=w), ((2, 3), (3,)), positive=True)
add("corrcoef", calling("corrcoef"), ((4,), (4,)))
for name in ["sum", "prod", "cumsum", "cumprod", "max", "min", "mean", "var", "std", "median"]:
    add(f"nan{name}", lambda m, x, name=name: getattr(m, f"nan{name}")(holes(m, x), 1), MATRIX)
add("nanquantile", lambda m, x: m.nanquantile(holes(m, x), 0.3, 0), MATRIX)
add("nanpercentile", lambda m, x: m.nanpercentile(holes(m, x), 30.0), MATRIX)
add("nan_to_num", lambda m, x: m.nan_to_num(holes(m, x), nan=0.5), MATRIX)

add("linspace", calling("linspace", 4), ((), (2,)))
add("logspace", lambda m, a, b: m.logspace(a, b, 3, base=2.0), ((), (2,)))
add("geomspace", calling("geomspace", 4), ((), ()), positive=True)
add("gradient", joined(calling("gradient", 0.5)), MATRIX)
add("gradient_uneven", lambda m, f, h: m.gradient(f, m.cumsum(h + 2), edge_order=2), ((4,), (4,)))
add("trapezoid", calling("trapezoid"), ((2, 3), (3,)))
add("interp", lambda m, x, xp, fp: m.interp(x, m.sort(xp), fp), ((4,), (3,), (3,)))
add("unwrap", calling("unwrap", period=1.003), VECTOR)
add("convolve", calling("convolve"), ((4,), (3,)))
add("correlate", calling("correlate", "same"), ((2,), (5,)))
for name in ["polyval", "polyadd", "polysub"]:
    add(name, calling(name), ((3,), (2,)))

LINE = {"size": (3,), "stride": (2,), "dilation": (1,)}
GRID = {"size": (2, 2), "stride": (1, 2), "dilation": (2, 1)}
add("windows", calling("windows", **LINE), ((2, 6),), ((0, 3),))
add("windows_2d", calling("windows", **GRID), ((4, 5),))
add("overlap_add", calling("overlap_add", shape=(6,), **LINE), ((2, 3, 2),))
add("overlap_add_2d", calling("overlap_add", shape=(4, 5), **GRID), ((2, 2, 2, 2),))
add("window_max", calling("window_max", rank=1), CUBE)

NAMES = tuple(case.name for case in CASES[FIRST:])
