"""Inference with random weights of published shapes, under the names of the published files."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .families import Layer, Rng, Workload

Shapes = Iterator[tuple[str, tuple[int, ...]]]


class Pretrained(Workload):
    def state(self) -> dict[str, np.ndarray]:
        rng, state = np.random.default_rng(0), {}
        for name, shape in self._shapes():
            state[name] = x = rng.standard_normal(shape, np.float32)
            x *= math.prod(shape[1:]) ** -0.5 if x.ndim > 1 else 0.1
            if x.ndim == 1 and name.endswith(("weight", "running_var")):
                x += 1
        return state


@dataclass(frozen=True)
class DistilGPT2(Pretrained):
    """A token at a time. The cache grows from `length` tokens to twice that, and starts again."""

    kind = "distilgpt2"
    layers, heads, width, tokens = 6, 12, 768, 50257

    def cache(self) -> np.ndarray:
        """The keys and the values of each layer."""
        shape = self.layers, 2, self.heads, self.length, self.width // self.heads
        return np.random.default_rng(2).standard_normal(shape, np.float32)

    def _shapes(self) -> Shapes:
        n = self.width
        yield from {"wte.weight": (self.tokens, n), "wpe.weight": (1024, n)}.items()
        block = {"ln_1": (n,), "attn.c_attn": (n, 3 * n), "attn.c_proj": (n, n)}
        block |= {"ln_2": (n,), "mlp.c_fc": (n, 4 * n), "mlp.c_proj": (4 * n, n)}
        layers = {f"h.{i}.{name}": x for i in range(self.layers) for name, x in block.items()}
        for name, shape in (layers | {"ln_f": (n,)}).items():
            yield from {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}.items()

    def _batch(self, rng: Rng) -> Layer:
        return (rng.integers(0, self.tokens, 1),)


@dataclass(frozen=True)
class ResNet18(Pretrained):
    image: tuple[int, int]
    kind = "resnet18"

    def units(self) -> Iterator[tuple[str, str, tuple[int, ...]]]:
        """The name of each convolution, that of its BatchNorm, and its kernel's shape."""
        yield "conv1", "bn1", (64, 3, 7, 7)
        n = 64
        for at, m in ((f"layer{i}.{j}.", 32 * 2**i) for i in (1, 2, 3, 4) for j in (0, 1)):
            yield at + "conv1", at + "bn1", (m, n, 3, 3)
            yield at + "conv2", at + "bn2", (m, m, 3, 3)
            if m != n:
                yield at + "downsample.0", at + "downsample.1", (m, n, 1, 1)
            n = m

    def state(self) -> dict[str, np.ndarray]:
        counts = {f"{norm}.num_batches_tracked": np.array(0) for _, norm, _ in self.units()}
        return super().state() | counts

    def _shapes(self) -> Shapes:
        for conv, norm, shape in self.units():
            yield f"{conv}.weight", shape
            for part in ("running_mean", "running_var", "weight", "bias"):
                yield f"{norm}.{part}", shape[:1]
        yield from {"fc.weight": (1000, 512), "fc.bias": (1000,)}.items()

    def _batch(self, rng: Rng) -> Layer:
        return (rng.normal(size=(self.batch, 3, *self.image)),)
