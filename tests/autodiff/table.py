"""One table of ops, which the generic tests are crossed with.

A case's function takes a namespace and then its inputs. Given `ours` it is what we test, and given
`numpy` (below) or a namespace of PyTorch it is the reference.
"""

import operator
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
from scipy import special

import tinygrad_math as tm
from tinygrad_math.autodiff.ops.products import linear
from tinygrad_math.autodiff.ops.windows import overlap_add, window_max, windows
from tinygrad_math.nn import functional as F


@dataclass
class Case:
    name: str
    function: Callable
    shapes: tuple
    positive: bool = False

    def inputs(self, dtype, seed=0):
        """Values at least 0.01 from each other, from 0 and from ±1, where the kinks are."""
        rng = np.random.default_rng([zlib.crc32(self.name.encode()), seed])
        sizes = [int(np.prod(shape)) for shape in self.shapes]
        pool = rng.permutation(np.r_[15:99, 102:140])[: sum(sizes)] / 100
        pool = pool if self.positive else pool * rng.choice([-1, 1], pool.shape)
        parts = np.split(pool.astype(dtype), np.cumsum(sizes)[:-1])
        return [part.reshape(shape) for part, shape in zip(parts, self.shapes, strict=True)]

    def __call__(self, *xs):
        return self.function(ours, *xs)

    def __str__(self):
        return f"{self.name}{list(self.shapes)}".replace(" ", "")


ours = SimpleNamespace(
    **{name: getattr(tm.autodiff, name) for name in tm.autodiff.__all__},
    softplus=F.softplus,
    step=F.step,
    softmax=F.softmax,
    log_softmax=F.log_softmax,
    linear=linear,
    windows=windows,
    overlap_add=overlap_add,
    window_max=window_max,
    astype=lambda x, dtype: x.astype(dtype),
    copy=lambda x: x.copy(),
)


def _log_sum_exp(x, axis=None, keepdims=False):
    return np.log(np.sum(np.exp(x), axis, keepdims=keepdims))


def _windows(x, size, stride, dilation):
    rank = len(size)
    spans = [(k - 1) * gap + 1 for k, gap in zip(size, dilation, strict=True)]
    every = np.lib.stride_tricks.sliding_window_view(x, spans, range(-rank, 0))
    chosen = every[..., *(slice(None, None, step) for step in stride + dilation)]
    return np.moveaxis(chosen, range(-rank, 0), range(-2 * rank, -rank))


def _overlap_add(x, shape, **geometry):
    """By the matrix of `_windows`, whose rows are the windows of the unit vectors."""
    units = np.eye(np.prod(shape), dtype=x.dtype).reshape(-1, *shape)
    axes = list(range(-2 * len(shape), 0))
    flat = np.tensordot(x, _windows(units, **geometry), (axes, axes))
    return flat.reshape(*flat.shape[:-1], *shape)


NOT_IN_NUMPY = {
    "windows": _windows,
    "overlap_add": _overlap_add,
    "window_max": lambda x, rank: x.max(tuple(range(-2 * rank, -rank))),
    "erf": special.erf,
    "sigmoid": special.expit,
    "relu": lambda x: np.where(x > 0, x, 0),
    "softplus": lambda x: np.logaddexp(x, 0),
    "step": lambda x: np.heaviside(x, 1),
    "logsumexp": _log_sum_exp,
    "softmax": lambda x, axis: np.exp(x - _log_sum_exp(x, axis, True)),
    "log_softmax": lambda x, axis: x - _log_sum_exp(x, axis, True),
    "linear": lambda x, weight, bias=0: x @ weight.T + bias,
    "astype": lambda x, dtype: x.astype(dtype),
    "copy": lambda x: x.copy(),
}
numpy = SimpleNamespace(**{**vars(np), "norm": np.linalg.norm, **NOT_IN_NUMPY})

CASES: list[Case] = []


def add(name, function, *shape_sets, positive=False):
    CASES.extend(Case(name, function, shapes, positive) for shapes in shape_sets)


def calling(name, *args, **options):
    return lambda m, *xs: getattr(m, name)(*xs, *args, **options)


def applying(function):
    return lambda m, *xs: function(*xs)


ONE = [((2, 3),), ((),), ((0, 2),)]
TWO = [((2, 3), (2, 3)), ((2, 1), (3,)), ((), (3,)), ((), ()), ((0, 2), (1, 2))]
CUBE = ((2, 3, 2),)

for name in "exp expm1 square abs sign sin cos tan arctan sinh cosh tanh".split():  # noqa: SIM905
    add(name, calling(name), *ONE)
for name in ["erf", "sigmoid", "relu", "softplus", "step", "copy", "isnan", "isfinite"]:
    add(name, calling(name), *ONE)
for name in ["log", "log1p", "sqrt"]:
    add(name, calling(name), *ONE, positive=True)
add("arcsinh", calling("arcsinh"), *ONE)
add("negative", applying(operator.neg), *ONE)
add("astype", calling("astype", "float64"), *ONE)
add("numbers", lambda m, x: (1 - 0.1 * x) / 3 + 2 / x, *ONE)
for exponent in [0, 1, 2, 3, -1]:
    add(f"pow{exponent}", lambda m, x, n=exponent: x**n, ONE[0])
add("pow1.5", lambda m, x: x**1.5, *ONE, positive=True)
add("rpow", lambda m, x: 2**x, *ONE)
add("power", applying(operator.pow), *TWO, positive=True)
for name in ["add", "sub", "mul", "truediv"]:
    add(name, applying(getattr(operator, name)), *TWO)
for name in ["lt", "le", "gt", "ge", "eq", "ne"]:
    add(name, applying(getattr(operator, name)), *TWO[1::2])
add("logic", lambda m, a, b: ((a > 0) & (b > 0)) | ~(a > b), *TWO)
for name in ["maximum", "minimum"]:
    add(name, calling(name), *TWO)
add("where", lambda m, a, b: m.where(a > 0, a * a, m.sin(b)), *TWO)
add("clip", calling("clip", -0.555, 0.705), *ONE)
add("clip_above", calling("clip", None, 0.305), ONE[0])
add("clip_tensors", calling("clip"), ((2, 3), (3,), (2, 1)))

for name in ["sum", "mean", "prod", "max", "min", "var", "std", "logsumexp", "norm"]:
    add(name, calling(name), ((2, 3),), ((2,) if name == "std" else (),))  # std 0 is a kink
    add(f"{name}_axis", calling(name, axis=-1), ((2, 3),), ((0, 2),))
    add(f"{name}_axes", calling(name, axis=(0, 2), keepdims=True), CUBE)
for name in ["sum", "prod", "norm"]:
    add(f"{name}_of_none", calling(name, axis=0), ((0, 2),))
for name in ["var", "std"]:
    add(f"{name}_ddof", calling(name, axis=0, ddof=1), ((3, 2),))
for order in [1, 3, 0.5, -2, 0, np.inf, -np.inf]:
    add(f"norm{order}", calling("norm", order, 1), ((2, 3),))
for order in [1, -1, np.inf, -np.inf, "fro"]:
    add(f"matrix_norm{order}", calling("norm", order), ((2, 3),))
for name in ["argmax", "argmin", "cumsum"]:
    add(name, calling(name), ((2, 3),), ((),))
    add(f"{name}_axis", calling(name, 1), CUBE, ((0, 2),))
for name in ["softmax", "log_softmax"]:
    add(name, calling(name, 1), ((2, 3),), CUBE, ((0, 2),))

PRODUCTS = [((2, 3), (3, 2)), ((3,), (3,)), ((2, 3), (3,)), ((3,), (3, 2)), ((2, 0), (0, 3))]
add("matmul", applying(operator.matmul), *PRODUCTS, ((0, 3), (3, 2)), ((2, 2, 3), (3, 2)))
add("matmul", calling("matmul"), ((2, 1, 1, 2), (3, 2, 2)), ((2,), (3, 2, 2)), ((2, 2, 3), (3,)))
add("dot", calling("dot"), *PRODUCTS[:2], ((), (3,)), ((2, 2), (2, 2, 3)))
add("outer", calling("outer"), ((2,), (3,)), ((2, 2), ()), ((0,), (2,)))
add("linear", calling("linear"), ((2, 3), (2, 3), (2,)), ((3,), (2, 3), (2,)), ((2, 3), (2, 3)))
add("linear", calling("linear"), ((2, 2, 3), (1, 3), (1,)), ((0, 3), (2, 3), (2,)))
for subscripts, *shapes in [
    ("ij,jk->ik", (2, 3), (3, 2)),
    ("ji", (2, 3)),
    ("ii", (3, 3)),
    ("iji->ij", (2, 3, 2)),
    ("i,ij,j", (2,), (2, 3), (3,)),
    ("...i,...i->...", (2, 1, 2), (3, 2)),
    ("bij,bjk->kb", (2, 1, 2), (2, 2, 3)),
    (",i->i", (), (3,)),
    ("ij,j->i", (2, 0), (0,)),
]:
    add(f"einsum({subscripts})", lambda m, *xs, s=subscripts: m.einsum(s, *xs), tuple(shapes))

add("reshape", calling("reshape", (-1, 1)), *ONE)
add("transpose", calling("transpose"), *ONE)
add("transpose_axes", calling("transpose", (1, -1, 0)), CUBE)
add("swapaxes", calling("swapaxes", 0, -2), CUBE)
add("squeeze", calling("squeeze"), ((1, 3, 1),), ((),))
add("expand_dims", calling("expand_dims", -1), *ONE)
add("broadcast_to", calling("broadcast_to", (2, 2, 3)), ((2, 1),), ((),))
add("broadcast_to_none", calling("broadcast_to", (0, 3)), ((3,),))
add("concatenate", lambda m, a, b: m.concatenate([a, b, a], -1), ((2, 1), (2, 2)), ((0,), (2,)))
add("stack", lambda m, a, b: m.stack([a, b, a], -1), ((2, 2), (2, 2)), ((), ()), ((0,), (0,)))

for name, key in {
    "int": 1,
    "ints": (-1, 2, 0),
    "slices": np.s_[:, ::2, 1:],
    "reversed": np.s_[::-1, 2:0:-1],
    "nothing": np.s_[:, 3:],
    "new_axes": np.s_[None, ..., 0, None],
    "repeated": [1, 0, 1, -1],
    "pairs": ([0, 1, 0], [2, 2, 2]),
    "apart": np.s_[[[0], [1]], :, [1, 1, 0]],
    "mixed": np.s_[1, :, [0, 0]],
    "mask": np.s_[:, np.array([True, False, True])],
}.items():
    add(f"index_{name}", lambda m, x, key=key: x[key], CUBE)
add("index_scalar", lambda m, x: x[None], ((),))
add("index_by_tensor", lambda m, x: x[m.argmax(x, 0)], ((2, 3),))

from tests.autodiff import table_arrays  # noqa: E402, F401 (it adds its rows, so it comes last)
