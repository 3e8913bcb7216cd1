"""Adam in place on NumPy arrays, for the libraries that have no optimizer to speak of."""

import numpy as np

from ..workloads import LEARNING_RATE


class Adam:
    def __init__(self, arrays: list[np.ndarray]) -> None:
        self.state = [(w, np.zeros_like(w), np.zeros_like(w)) for w in arrays]
        self.t = 0

    def step(self, grads: list[np.ndarray]) -> None:
        self.t += 1
        root = (1 - 0.999**self.t) ** 0.5
        for (w, m, v), g in zip(self.state, grads, strict=True):
            m *= 0.9
            m += 0.1 * g
            v *= 0.999
            v += 0.001 * g * g
            w -= LEARNING_RATE * root / (1 - 0.9**self.t) * m / (np.sqrt(v) + 1e-8 * root)
