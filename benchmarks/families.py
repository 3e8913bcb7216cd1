"""The kinds of problem. Each states its weights and batches once, for every library.

`weights()` gives a tuple of arrays for each layer, in the order and the layout of PyTorch.
"""

import itertools
import math
from dataclasses import dataclass

import numpy as np

Layer = tuple[np.ndarray, ...]
Rng = np.random.Generator


def linear(rng: Rng, out: int, *inputs: int) -> Layer:
    return rng.normal(0, math.prod(inputs) ** -0.5, (out, *inputs)), np.zeros(out)


def dense(rng: Rng, *sizes: int) -> list[Layer]:
    return [linear(rng, m, n) for n, m in itertools.pairwise(sizes)]


@dataclass(frozen=True, kw_only=True)
class Workload:
    kind = "scalar"
    batch: int = 1
    length: int = 1
    activation: str = "relu"
    dtype: str = "float32"

    def weights(self) -> list[Layer]:
        return [self._cast(layer) for layer in self._weights(np.random.default_rng(0))]

    def arrays(self) -> list[np.ndarray]:
        return [array for layer in self.weights() for array in layer]

    def batches(self) -> list[Layer]:
        rng = np.random.default_rng(1)
        return [self._cast(self._batch(rng)) for _ in range(4)]

    def flops(self) -> int | None:
        """Of the matrix products in a step, where they are most of the work."""
        return None

    def _cast(self, arrays: Layer) -> Layer:
        return tuple(x.astype(self.dtype) if x.dtype.kind == "f" else x for x in arrays)


@dataclass(frozen=True)
class MLP(Workload):
    """Its kind is "mse", "cross_entropy", "pinn", "per-sample" or "predict"."""

    sizes: tuple[int, ...]
    kind: str = "mse"

    def _weights(self, rng: Rng) -> list[Layer]:
        return dense(rng, *self.sizes)

    def _batch(self, rng: Rng) -> Layer:
        if self.kind == "pinn":  # the loss is the mean of (u''(x) - y)²
            x = rng.random((self.batch, 1))
            return x, -(np.pi**2) * np.sin(np.pi * x)
        x = rng.normal(size=(self.batch, self.sizes[0]))
        if self.kind == "predict":
            return (x,)
        if self.kind == "mse":
            return x, rng.normal(size=(self.batch, self.sizes[-1]))
        return x, rng.integers(0, self.sizes[-1], self.batch)

    def flops(self) -> int | None:
        if self.kind not in ("mse", "cross_entropy"):
            return None
        products = [2 * self.batch * n * m for n, m in itertools.pairwise(self.sizes)]
        return 3 * sum(products) - products[0]  # the input needs no gradient


@dataclass(frozen=True)
class Ensemble(Workload):
    """MLPs that see the same batch. Every weight has a first axis of members."""

    members: int
    sizes: tuple[int, ...]
    kind = "ensemble"

    def _weights(self, rng: Rng) -> list[Layer]:
        members = [dense(rng, *self.sizes) for _ in range(self.members)]
        layers = zip(*members, strict=True)
        return [tuple(map(np.stack, zip(*layer, strict=True))) for layer in layers]

    def _batch(self, rng: Rng) -> Layer:
        return tuple(rng.normal(size=(self.batch, self.sizes[i])) for i in (0, -1))


@dataclass(frozen=True)
class ConvNet(Workload):
    """Each stage has convolutions to so many channels and ends in a 2 × 2 max pool."""

    image: tuple[int, int, int]
    stages: tuple[tuple[int, ...], ...]
    kernel: int
    padding: int
    head: tuple[int, ...]
    kind = "convnet"

    def _weights(self, rng: Rng) -> list[Layer]:
        layers, (channels, *sides) = [], self.image
        for stage in self.stages:
            for out in stage:
                layers.append(linear(rng, out, channels, self.kernel, self.kernel))
                channels = out
            sides = [(n + len(stage) * (2 * self.padding - self.kernel + 1)) // 2 for n in sides]
        return layers + dense(rng, channels * math.prod(sides), *self.head)

    def _batch(self, rng: Rng) -> Layer:
        images = rng.normal(size=(self.batch, *self.image))
        return images, rng.integers(0, self.head[-1], self.batch)


@dataclass(frozen=True)
class Names(Workload):
    """The next token from the embeddings of `length` tokens, side by side, through tanh units."""

    tokens: int
    width: int
    hidden: int
    kind = "names"

    def _weights(self, rng: Rng) -> list[Layer]:
        table = rng.normal(size=(self.tokens, self.width))
        return [(table,), *dense(rng, self.length * self.width, self.hidden, self.tokens)]

    def _batch(self, rng: Rng) -> Layer:
        text = rng.integers(0, self.tokens, (self.batch, self.length + 1))
        return text[:, :-1].copy(), text[:, -1].copy()


@dataclass(frozen=True)
class Text(Workload):
    """The next token at every position. The labels of a batch are flat."""

    tokens: int
    width: int

    def _batch(self, rng: Rng) -> Layer:
        text = rng.integers(0, self.tokens, (self.batch, self.length + 1))
        return text[:, :-1].copy(), text[:, 1:].flatten()


@dataclass(frozen=True)
class LSTM(Text):
    hidden: int
    kind = "lstm"

    def _weights(self, rng: Rng) -> list[Layer]:
        table = rng.normal(size=(self.tokens, self.width))
        (w, b), (u, c) = (linear(rng, 4 * self.hidden, n) for n in (self.width, self.hidden))
        return [(table,), (w, u, b, c), linear(rng, self.tokens, self.hidden)]


@dataclass(frozen=True)
class GPT(Text):
    """Blocks of causal attention and of GELU units, each after a LayerNorm."""

    layers: int
    heads: int
    kind = "gpt"

    def _weights(self, rng: Rng) -> list[Layer]:
        n = self.width
        norm = np.ones(n), np.zeros(n)
        layers = [(rng.normal(size=(self.tokens, n)),), (rng.normal(size=(self.length, n)),)]
        for _ in range(self.layers):
            attention = [linear(rng, 3 * n, n), linear(rng, n, n)]
            layers += [*attention, *dense(rng, n, 4 * n, n), norm, norm]
        return [*layers, norm, linear(rng, self.tokens, n)]


@dataclass(frozen=True)
class LotkaVolterra(Workload):
    """Four rates, from a start and a path of `length` RK4 steps."""

    kind = "ode"

    def _weights(self, rng: Rng) -> list[Layer]:
        return [(np.array([1.1, 0.4, 0.1, 0.4]),)]

    def _batch(self, rng: Rng) -> Layer:
        return rng.uniform(1, 5, 2), rng.uniform(1, 5, (self.length, 2))


@dataclass(frozen=True)
class NeuralODE(Workload):
    """An MLP as the slope, from starts and paths of `length` RK4 steps."""

    sizes: tuple[int, ...]
    kind = "neural-ode"

    def _weights(self, rng: Rng) -> list[Layer]:
        return dense(rng, *self.sizes)

    def _batch(self, rng: Rng) -> Layer:
        path = rng.normal(size=(self.length + 1, self.batch, self.sizes[0]))
        return path[0], path[1:]


@dataclass(frozen=True)
class Kalman(Workload):
    """The matrices of transition and observation, and the logarithms of the noises' variances."""

    states: int
    observed: int
    kind = "kalman"

    def _weights(self, rng: Rng) -> list[Layer]:
        n, m = self.states, self.observed
        a = 0.8 * np.eye(n) + rng.normal(0, 0.05, (n, n))
        return [(a, rng.normal(size=(m, n)), np.full(n, -1.0), np.full(m, -1.0))]

    def _batch(self, rng: Rng) -> Layer:
        return (rng.normal(size=(self.length, self.observed)),)


@dataclass(frozen=True)
class GaussianProcess(Workload):
    """The logarithms of an RBF kernel's length, its variance and the noise's variance."""

    kind = "gp"

    def _weights(self, rng: Rng) -> list[Layer]:
        return [(np.array([0.0, 0.0, -2.0]),)]

    def _batch(self, rng: Rng) -> Layer:
        x = rng.uniform(-5, 5, self.batch)
        return x, np.sin(x) + rng.normal(0, 0.7, self.batch)
