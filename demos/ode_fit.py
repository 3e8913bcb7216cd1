"""Predators and their prey: four rates and two first populations, fitted to noisy counts.

The solver chooses its own steps in a `while_loop`, inside a `scan` over the times of the counts,
and the gradient passes back through both. SciPy's solver and its least squares check the fit.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy.integrate import solve_ivp
from scipy.optimize import least_squares

import tinygrad_math as tm
from tinygrad_math import optim

TRUTH = np.array([1.1, 0.4, 0.1, 0.4, 10.0, 1.0])  # the rates, then the populations at t = 0
GUESS = np.array([1.0, 0.5, 0.12, 0.5, 8.0, 1.5])
TOLERANCE = 1e-8  # for the error of one step, relative to the populations


def slope(y, p):
    """The Lotka–Volterra equations."""
    prey, predators = y[0], y[1]
    return y * np.stack([p[0] - p[1] * predators, p[2] * prey - p[3]])


def rk4(y, h, p):
    a = slope(y, p)
    b = slope(y + h / 2 * a, p)
    c = slope(y + h / 2 * b, p)
    d = slope(y + h * c, p)
    return y + h / 6 * (a + 2 * b + 2 * c + d)


def solve(p, times):
    """The populations at the times, and the number of steps tried on the way to each."""

    def attempt(state):
        """One step against two of half the size. Their difference estimates the error."""
        y, wish, left, tries = state
        h = tm.minimum(wish, left)
        coarse, fine = rk4(y, h, p), rk4(rk4(y, h / 2, p), h / 2, p)
        error = abs(coarse / fine - 1).max().detach() / 15 / TOLERANCE
        y, left = tm.where(error <= 1, fine, y), tm.where(error <= 1, left - h, left)
        return y, h * tm.clip(0.9 * error**-0.2, 0.2, 5), left, tries + 1

    def cross(carry, gap):
        start = (*carry, gap, 0)
        y, wish, _, tries = tm.while_loop(lambda state: state[2] > 0, attempt, start, max_steps=500)
        return (y, wish), (y, tries)

    return tm.scan(cross, (p[4:], 0.1), np.diff(times, prepend=0))[1]


def solve_by_scipy(p, times):
    options = {"method": "DOP853", "t_eval": times, "rtol": 1e-12, "atol": 1e-12}
    return solve_ivp(lambda _, y: slope(y, p), (0, times[-1]), p[4:], **options).y.T


def main(quick=False, out=Path("out")):
    times = np.linspace(0.5, 10, 20) if quick else np.linspace(0.5, 20, 40)
    noise = np.random.default_rng(0).normal(0, 0.1, (len(times), 2))
    counts = solve_by_scipy(TRUTH, times) * np.exp(noise)
    logs = tm.Tensor(np.log(GUESS), requires_grad=True)  # so that the parameters stay positive
    lbfgs = optim.LBFGS([logs], max_iter=200, tolerance_change=1e-14)

    @tm.jit(backend="c")
    def closure():
        lbfgs.zero_grad()
        loss = (tm.log(solve(logs.exp(), times)[0] / counts) ** 2).mean()
        loss.backward()
        return loss

    lbfgs.step(closure)
    fitted = np.exp(logs.numpy())
    path, tries = (x.numpy() for x in solve(tm.Tensor(fitted), times))

    def residuals(logs):
        return np.log(solve_by_scipy(np.exp(logs), times) / counts).ravel()

    theirs = np.exp(least_squares(residuals, np.log(GUESS), ftol=1e-14, xtol=1e-14).x)
    fit_error = np.abs(fitted / theirs - 1).max()
    path_error = np.abs(path / solve_by_scipy(fitted, times) - 1).max()
    print(f"Truth:   {TRUTH}\nFitted:  {fitted.round(6)}\nSciPy's: {theirs.round(6)}")
    print(f"Largest relative distance from SciPy's parameters: {fit_error:.1e}")
    print(f"From its solution: {path_error:.1e}, after {tries.sum()} steps")

    figure, (fit, effort) = plt.subplots(
        2, figsize=(9, 5), height_ratios=[3, 1], sharex=True, layout="constrained"
    )
    grid = np.linspace(0, times[-1], 200)
    curves, guesses = (solve(tm.Tensor(p), grid)[0].numpy() for p in (fitted, GUESS))
    for i, name in enumerate(["prey", "predators"]):
        fit.plot(times, counts[:, i], f"C{i}.", label=f"{name}, counted")
        fit.plot(grid, curves[:, i], f"C{i}", label="fitted")
        fit.plot(grid, guesses[:, i], f"C{i}:", alpha=0.6, label="first guess")
    fit.set(title="Lotka–Volterra, fitted through an adaptive solver", ylabel="population")
    figure.legend(loc="outside right upper")
    effort.stairs(tries, np.r_[0, times], fill=True, color="0.6")
    effort.set(xlabel="time", ylabel="steps tried")
    out.mkdir(parents=True, exist_ok=True)
    picture = out / "ode_fit.png"
    figure.savefig(picture)
    plt.close(figure)
    print(f"Picture: {picture}")
    return {"fit_error": fit_error, "path_error": path_error, "tries": tries, "picture": picture}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a shorter run")
    main(parser.parse_args().quick)
