"""Work that uses each part of the C back end, and must give what the eager engine gives."""

import warnings

import numpy as np

import tinygrad_math as tm
from tinygrad_math import nn, optim
from tinygrad_math.nn import functional as F

rng = np.random.default_rng(0)


def trained(make, x, backend):
    tm.manual_seed(0)
    model, y = make(), np.arange(len(x)) % 10
    sgd = optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
    options = {"epochs": 6, "batch_size": 128, "backend": backend, "progress": False}
    return tm.fit(model, x, y, loss=F.cross_entropy, optimizer=sgd, **options)["loss"]


def convolutional():
    """Its products are large enough for threads to share."""
    features = [nn.Conv2d(1, 8, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Dropout(0.1)]
    return nn.Sequential(*features, nn.Linear(392, 256), nn.Tanh(), nn.Linear(256, 10))


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.gru = nn.Embedding(20, 8), nn.GRU(8, 10, batch_first=True)

    def forward(self, x):
        return self.gru(self.embed(x))[0][:, -1]


def science(small, large):
    waves = tm.sin(small) + tm.arctan(small) + tm.log1p(small**2) + (small**2) ** 0.3
    root = tm.linalg.cholesky(large @ large.T + np.eye(len(large)))
    return tm.linalg.solve(waves, small).sum() + (large[:1] @ root).sum()


def main():
    warnings.simplefilter("error", tm.NotCompiledWarning)
    images, words = rng.random((256, 1, 16, 16), np.float32), rng.integers(20, size=(256, 5))
    for make, x in ((convolutional, images), (Recurrent, words)):
        losses = trained(make, x, "c")
        np.testing.assert_allclose(losses, trained(make, x, "eager"), rtol=1e-4)
        print(f"{make.__name__}: the loss goes from {losses[0]:.4f} to {losses[-1]:.4f} in C")
    step = tm.jit(science, backend="c")
    for _ in range(4):
        matrices = tm.Tensor(rng.normal(size=(4, 4))), tm.Tensor(rng.normal(size=(40, 40)))
        np.testing.assert_allclose(step(*matrices).item(), science(*matrices).item(), rtol=1e-8)
    assert not step.profile().in_numpy, step.profile()


if __name__ == "__main__":
    main()
