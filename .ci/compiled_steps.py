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
    root = tm.linalg.cholesky(large @ large.T + np.eye(len(large)))
    return tm.linalg.solve(small, small.cumsum(0)).sum() + (large[0] @ root).sum()


def functions(x, y):
    """Most of these call the C library, which differs from one system to the next."""
    of_one = "sin cos tan arcsin arccos arctan sinh cosh arcsinh arccosh arctanh exp expm1 log"
    of_one += " log2 log10 log1p sqrt cbrt rint floor ceil"
    of_two = "arctan2 hypot copysign power remainder logaddexp"
    return (
        {name: getattr(np, name)(x) for name in of_one.split()}
        | {name: getattr(np, name)(x, y) for name in of_two.split()}
        | {name: getattr(tm.special, name)(x) for name in ("gammaln", "gamma", "digamma", "erfc")}
    )


def check_functions(dtype):
    sizes = np.array([0, 1e-30, 1e-8, 0.3, 0.5, 0.999, 1, 1.001, 2.5, 3, 20, 80, 1e7, 1e30, np.inf])
    x, y = map(tm.Tensor, np.meshgrid(*[np.array([*sizes, *-sizes, np.nan], dtype)] * 2))
    step, tolerance = tm.jit(functions, backend="c"), 100 * np.finfo(dtype).eps
    with np.errstate(all="ignore"):
        expected, (*_, found) = functions(x, y), [step(x, y) for _ in range(4)]
    for name in expected:
        pair = np.asarray(found[name]), np.asarray(expected[name])
        np.testing.assert_allclose(*pair, tolerance, 1e-37, err_msg=name)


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
    check_functions(np.float32)
    check_functions(np.float64)


if __name__ == "__main__":
    main()
