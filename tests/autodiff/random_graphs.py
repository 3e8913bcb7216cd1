"""A hypothesis strategy for graphs with shared nodes, broadcasting, indexing and mixed dtypes."""

from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st

import tinygrad_math as tm
from tinygrad_math.nn import functional as F

# Every value has a shape that broadcasts to (2, 3), and stays of moderate size.
SHAPES = [(), (3,), (2, 1), (1, 3), (2, 3)]
CHECKERED = np.array([[True, False, True], [False, True, False]])


def full(a):
    return tm.broadcast_to(a, (2, 3))


STEPS = {
    "add": lambda a, b: a + b,
    "subtract": lambda a, b: a - 0.5 * b,
    "multiply": lambda a, b: a * tm.tanh(b),
    "divide": lambda a, b: a / (1 + b * b),
    "power": lambda a, b: (1.5 + tm.sin(a)) ** tm.cos(b),
    "log": lambda a, b: tm.log1p(a**2) + tm.erf(b),
    "exp": lambda a, b: tm.exp(-(a**2)) - tm.sigmoid(b),
    "integers": lambda a, b: a * np.array([1, -1, 2], np.int8) + (b > 100),
    "widen": lambda a, b: a * np.array([[0.5], [-1.0]]),
    "where": lambda a, b: tm.where(CHECKERED, a, tm.arctan(b)),
    "discarded": lambda a, b: tm.where(a > -1e3, a, tm.sqrt(-1 - b * b)),
    "maximum": lambda a, b: tm.maximum(tm.tanh(a) + 5 * CHECKERED, tm.tanh(b) + 2.5) - 3,
    "sum": lambda a, b: full(a).sum(0) / 2,
    "mean": lambda a, b: full(a * b).mean(1, keepdims=True).tanh(),
    "max": lambda a, b: (tm.sin(a) + np.array([[0.0, 3.0, -3.0]], np.float32)).max() - 3,
    "prod": lambda a, b: full(tm.cos(a)).prod(0),
    "norm": lambda a, b: tm.stack([full(a), full(2 + tm.sin(b))]).norm(axis=0),
    "var": lambda a, b: tm.sin(full(a + b)).var(),
    "cumsum": lambda a, b: full(a).cumsum(1) / 3,
    "softmax": lambda a, b: F.softmax(full(a), 0) + F.log_softmax(full(b)),
    "logsumexp": lambda a, b: tm.concatenate([full(a), full(b)]).logsumexp(0),
    "matmul": lambda a, b: tm.tanh(full(a) @ full(b).T @ full(a) / 6),
    "einsum": lambda a, b: tm.einsum("ij,ij->j", full(a), tm.sin(full(b))),
    "element": lambda a, b: a.reshape(-1)[-1] + b.reshape(-1)[0],
    "slice": lambda a, b: full(a)[::-1, 1:2],
    "gather": lambda a, b: full(a)[[1, 0, 1], [2, 0, 2]],
    "reshape": lambda a, b: full(a).T.reshape(2, 3),
}


@dataclass
class Graph:
    """Each step makes a new value from two earlier ones, and all values reach the output."""

    types: list
    steps: list
    seed: int

    def inputs(self, call=0):
        rng = np.random.default_rng([self.seed, call])
        return [rng.uniform(-1, 1, shape).astype(dtype) for shape, dtype in self.types]

    def __call__(self, *xs):
        values = list(xs)
        for name, i, j in self.steps:
            values.append(STEPS[name](values[-1 - i % len(values)], values[j % len(values)]))
        return sum(tm.sin(value + k).sum() for k, value in enumerate(values))

    def derivatives(self, *xs):
        """The value, the gradients, and the Hessian's product with a vector."""
        value, firsts = tm.value_and_grad(lambda xs: self(*xs))(xs)
        return [value, *firsts, *tm.hvp(lambda xs: self(*xs), xs, tuple(map(tm.cos, xs)))]


graphs = st.builds(
    Graph,
    st.lists(st.tuples(st.sampled_from(SHAPES), st.sampled_from("fd")), min_size=1, max_size=3),
    st.lists(
        st.tuples(st.sampled_from(list(STEPS)), st.integers(0, 2), st.integers(0, 9)),
        min_size=2,
        max_size=8,
    ),
    st.integers(0, 2**16),
)
