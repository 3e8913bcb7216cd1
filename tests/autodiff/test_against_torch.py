"""Values, gradients and second derivatives against PyTorch's, kinks included."""

from types import SimpleNamespace

import numpy as np
import pytest

import tinygrad_math as tm
from tests.autodiff.helpers import leaf
from tests.autodiff.table import CASES, ours, table_arrays

torch = pytest.importorskip("torch")


def dims(x, axis):
    return tuple(range(x.ndim)) if axis is None else axis


def reduction(function, **fixed):
    return lambda x, axis=None, keepdims=False: function(
        x, dims(x, axis), keepdim=keepdims, **fixed
    )


def spread(function):
    return lambda x, axis=None, keepdims=False, ddof=0: function(
        x, axis, correction=ddof, keepdim=keepdims
    )


def prod(x, axis=None, keepdims=False):
    for dim in sorted(np.atleast_1d(dims(x, axis)).tolist(), reverse=True):
        x = x.prod(dim, keepdims)
    return x


def dot(a, b):
    return torch.tensordot(a, b, ([-1], [max(b.ndim - 2, 0)])) if a.ndim and b.ndim else a * b


SPELLED_OTHERWISE = {
    "softplus": torch.nn.functional.softplus,
    "linear": torch.nn.functional.linear,
    "step": lambda x: (x >= 0) + 0 * x,
    "copy": torch.clone,
    "astype": lambda x, dtype: x.to(getattr(torch, dtype)),
    "sum": reduction(torch.sum),
    "mean": reduction(torch.mean),
    "max": reduction(torch.amax),
    "min": reduction(torch.amin),
    "logsumexp": lambda x, **options: reduction(torch.logsumexp)(x, **options) if x.ndim else x + 0,
    "var": spread(torch.var),
    "std": spread(torch.std),
    "prod": prod,
    "norm": lambda x, ord=None, axis=None, keepdims=False: torch.linalg.norm(
        x, ord, axis, keepdims
    ),
    "cumsum": lambda x, axis=None: x.flatten().cumsum(0) if axis is None else x.cumsum(axis),
    "dot": dot,
    "outer": lambda a, b: torch.outer(a.flatten(), b.flatten()),
    "transpose": lambda x, axes=None: x.permute(axes or tuple(reversed(range(x.ndim)))),
    "expand_dims": torch.unsqueeze,
}
theirs = SimpleNamespace(
    **{name: getattr(torch, name, None) for name in vars(ours)} | SPELLED_OTHERWISE
)


# PyTorch has no negative step, and orders the axes of x[1, :, [0, 0]] otherwise.
NUMPY_ONLY = ("index_reversed", "index_mixed", *table_arrays.NAMES)


def torch_gradients(y, xs):
    if not y.requires_grad:
        return [torch.zeros_like(x) for x in xs]
    return torch.autograd.grad(y, xs, create_graph=True, materialize_grads=True)


def our_gradients(y, xs):
    return tm.gradients(y, xs, create_graph=True)


def value_and_derivatives(function, m, xs, gradients):
    y = function(m, *xs)
    if not y.requires_grad:
        return [y]
    firsts = gradients(m.sin(y).sum(), xs)
    seconds = gradients(sum((g * m.cos(x)).sum() for g, x in zip(firsts, xs, strict=True)), xs)
    return [y, *firsts, *seconds]


def compare(function, arrays, tolerance):
    found = value_and_derivatives(function, ours, [leaf(x) for x in arrays], our_gradients)
    tensors = [torch.tensor(x, requires_grad=True) for x in arrays]
    expected = value_and_derivatives(function, theirs, tensors, torch_gradients)
    for a, b in zip(found, expected, strict=False):  # PyTorch keeps no graph for a count
        b = b.detach().numpy()
        atol = tolerance * (1 + np.abs(b).max(initial=0))
        np.testing.assert_allclose(a.numpy(), b, 0, atol, equal_nan=False, strict=True)
    assert len(found) >= len(expected)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 5e-5), (np.float64, 1e-12)])
@pytest.mark.parametrize("case", [case for case in CASES if case.name not in NUMPY_ONLY], ids=str)
@pytest.mark.filterwarnings("ignore:.*degrees of freedom")
def test_the_table(case, dtype, tolerance):
    compare(case.function, case.inputs(dtype), tolerance)


@pytest.mark.parametrize(
    "function",
    [
        lambda m, a, b: m.relu(a) + m.abs(b) + m.sign(a),
        lambda m, a, b: m.maximum(a, b) + 2 * m.minimum(b, a),
        lambda m, a, b: m.clip(a, -1.0, 1.0) * b,
        lambda m, a, b: m.max(a) + m.min(b) * m.max(b),
        lambda m, a, b: m.prod(a) + m.prod(b),
        lambda m, a, b: m.where(a > 0, a, 0.01 * a) * b,
        lambda m, a, b: m.norm(a, 1) + m.norm(b, np.inf),
    ],
)
def test_kinks_and_ties(function):
    compare(function, [np.array([-1.0, -0.0, 0, 1, 1]), np.array([-1.0, 0, 2, 2, 1])], 1e-12)
