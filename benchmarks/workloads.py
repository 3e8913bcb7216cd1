"""What is timed. Every library gets the same weights and batches from here."""

import itertools
from dataclasses import dataclass

import numpy as np

LEARNING_RATE = 1e-3


@dataclass(frozen=True)
class Workload:
    sizes: tuple[int, ...]
    batch: int
    activation: str = "relu"
    kind: str = "mse"
    dtype: str = "float32"

    def weights(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """(W, b) for each layer, with W of shape (out, in)."""
        rng = np.random.default_rng(0)
        return [
            (rng.normal(0, n**-0.5, (m, n)).astype(self.dtype), np.zeros(m, self.dtype))
            for n, m in itertools.pairwise(self.sizes)
        ]

    def batches(self) -> list[tuple[np.ndarray, np.ndarray]]:
        rng = np.random.default_rng(1)
        return [self._batch(rng) for _ in range(4)]

    def _batch(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        if self.kind == "pinn":  # the loss is the mean of (u''(x) - y)²
            x = rng.random((self.batch, 1)).astype(self.dtype)
            return x, -(np.pi**2) * np.sin(np.pi * x)
        x = rng.normal(size=(self.batch, self.sizes[0])).astype(self.dtype)
        if self.kind == "cross_entropy":
            return x, rng.integers(0, self.sizes[-1], self.batch)
        return x, rng.normal(size=(self.batch, self.sizes[-1])).astype(self.dtype)

    def flops(self) -> int | None:
        """Of the matrix products in a first-order step. The input needs no gradient."""
        if self.kind in ("pinn", "scalar"):
            return None
        products = [2 * self.batch * n * m for n, m in itertools.pairwise(self.sizes)]
        return 3 * sum(products) - products[0]


def scalar_graph(weights: list, x: float):
    """10,000 scalar ops on 100 weights, in the operators that every engine has."""
    total = 0.0
    for w in weights:
        h = w * x
        for _ in range(24):
            h = (h * w + 0.1).relu() + w
        total = total + h * h * 0.5
    return total


SCALAR_WEIGHTS = np.linspace(-0.9, 0.9, 100).tolist()
SCALAR_INPUTS = [(0.5,), (-0.3,), (1.5,), (0.9,)]

MAIN = {
    "xor": Workload((2, 8, 1), 4, "tanh"),
    "moons": Workload((2, 16, 16, 1), 100),
    "digits": Workload((64, 64, 10), 32),
    "deep": Workload((32,) * 21 + (1,), 64, "tanh"),
    "pinn": Workload((1, 32, 32, 32, 1), 128, "tanh", "pinn"),
    "mnist": Workload((784, 256, 128, 10), 128),
    "wide": Workload((1024, 1024, 1024, 10), 512),
    "scalar": Workload((), 1, kind="scalar", dtype="float64"),
}

OTHERS = {
    "odd-sizes": Workload((13, 37, 21, 3), 50, "sigmoid"),
    "digits-labels": Workload((64, 64, 10), 32, "relu", "cross_entropy"),
    "digits-float64": Workload((64, 64, 10), 32, dtype="float64"),
    "gelu": Workload((100, 200, 200, 7), 96, "gelu", "cross_entropy"),
    "deep-x10": Workload((32,) * 201 + (1,), 64, "tanh"),
}
"""They show whether the gains hold away from the main workloads."""

WORKLOADS = MAIN | OTHERS
