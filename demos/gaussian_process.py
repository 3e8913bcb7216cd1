"""A Gaussian process learns its length scale, amplitude and noise from the marginal likelihood.

The gradient passes through a Cholesky factorisation. scikit-learn, which has that gradient written
out by hand, checks the likelihood, its maximum and the posterior.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, WhiteKernel

import tinygrad_math as tm
from tinygrad_math import linalg, optim


def truth(x):
    return np.sin(x) + np.sin(2.3 * x) / 2


def kernel(a, b, logs):
    """`logs` is ln of: the variance of the signal, its length scale, the variance of the noise."""
    return tm.exp(logs[0] - ((a[:, None] - b) / tm.exp(logs[1])) ** 2 / 2)


def factor(x, logs):
    return linalg.cholesky(kernel(x, x, logs) + tm.exp(logs[2]) * np.eye(len(x)))


def log_likelihood(x, y, logs):
    lower = factor(x, logs)
    white = linalg.solve_triangular(lower, y, lower=True)
    return -(white @ white + len(x) * np.log(2 * np.pi)) / 2 - tm.einsum("ii->i", lower).log().sum()


@tm.no_grad()
def posterior(x, y, logs, grid):
    """The mean and the standard deviation of a new observation at each point of the grid."""
    between = kernel(x, grid, logs)
    weights = linalg.cho_solve((factor(x, logs), True), between)
    variance = tm.exp(logs[0]) + tm.exp(logs[2]) - (between * weights).sum(0)
    return (y @ weights).numpy(), variance.sqrt().numpy()


def main(quick=False, out=Path("out")):
    rng = np.random.default_rng(0)
    x = np.r_[rng.uniform(0, 4.5, 18), rng.uniform(7, 10, 12)]
    y = truth(x) + rng.normal(0, 0.15, len(x))
    logs = tm.Tensor(np.zeros(3), requires_grad=True)
    adam = optim.Adam([logs], lr=0.1)

    @tm.jit
    def step():
        adam.zero_grad()
        loss = -log_likelihood(x, y, logs)
        loss.backward()
        adam.step()
        return loss

    climb = [-step().item() for _ in range(150 if quick else 400)]
    likelihood, grid = log_likelihood(x, y, logs).item(), np.linspace(-1, 11, 400)
    mean, deviation = posterior(x, y, logs, grid)

    theirs = GaussianProcessRegressor(1.0 * RBF() + WhiteKernel(), alpha=0).fit(x[:, None], y)
    best, fitted = theirs.log_marginal_likelihood(), theirs.kernel.clone_with_theta(logs.numpy())
    theirs.set_params(kernel=fitted, optimizer=None).fit(x[:, None], y)
    there = theirs.log_marginal_likelihood()
    error = np.abs(np.subtract(theirs.predict(grid[:, None], True), (mean, deviation))).max()
    print(f"Kernel: {fitted}")
    print(f"Log marginal likelihood: {likelihood:.10f}")
    print(f"scikit-learn's: {there:.10f} for that kernel, and {best:.10f} for its own best")
    print(f"Largest distance from its posterior: {error:.1e}")

    figure, (fit, learning) = plt.subplots(
        1, 2, figsize=(11, 3.8), width_ratios=[2, 1], layout="constrained"
    )
    fit.fill_between(grid, mean - 2 * deviation, mean + 2 * deviation, alpha=0.2, label="± 2 sd")
    fit.plot(grid, mean, label="mean")
    fit.plot(grid, truth(grid), "--", color="0.4", label="truth")
    fit.plot(x, y, "k.", label="data")
    fit.set(title="The posterior, for a new observation", xlabel="x", ylabel="y", ylim=(-2.5, 1.7))
    fit.legend(ncols=4, loc="lower left", borderaxespad=0.2)
    learning.plot(climb, label="Adam")
    learning.axhline(best, linestyle="--", color="0.4", label="scikit-learn's best")
    learning.set(title="Log marginal likelihood", xlabel="step")
    learning.legend()
    out.mkdir(parents=True, exist_ok=True)
    picture = out / "gaussian_process.png"
    figure.savefig(picture)
    plt.close(figure)
    print(f"Picture: {picture}")
    return {
        "likelihood": likelihood,
        "sklearn_there": there,
        "sklearn_best": best,
        "posterior_error": error,
        "picture": picture,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a shorter run")
    main(parser.parse_args().quick)
