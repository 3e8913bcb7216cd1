"""Hamiltonian Monte Carlo for a line through twelve points, with noise of unknown precision τ.

The chain is one compiled `scan`, with the leapfrog steps, their gradients and the random draws
inside. Under a prior that is flat in the intercept, the slope and ln τ, the posterior is known:
Student's t for the first two, and a gamma distribution for τ. Its moments check the chain's.
"""

import argparse
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

import tinygrad_math as tm

X = np.linspace(-1, 2, 12)
Y = 1 + 2 * X + np.random.default_rng(0).normal(0, 1, len(X))
STEP, LEAPS, WARM_UP, BATCHES = 0.1, 10, 1000, 100


def energy(q):
    """−ln of the posterior's density, but for a constant. q is the intercept, slope and ln τ."""
    return (tm.exp(q[2]) * (Y - q[0] - q[1] * X) ** 2 - q[2]).sum() / 2


def transition(q, _):
    h = STEP * tm.random.uniform(0.5, 1.5)  # a fixed step could fall in with an orbit's period

    def leapfrog(state, _):
        q, p = state
        q = q + h / 2 * p
        p = p - h * tm.grad(energy)(q)
        return (q + h / 2 * p, p), None

    p = tm.random.normal(np.zeros(3), 1)
    (new_q, new_p), _ = tm.scan(leapfrog, (q, p), length=LEAPS)
    drop = energy(q) + p @ p / 2 - energy(new_q) - new_p @ new_p / 2
    accepted = tm.log(tm.random.uniform()) < drop
    q = tm.where(accepted, new_q, q)
    return q, (q, accepted)


@tm.jit
def chain(length):
    return tm.scan(transition, np.zeros(3), length=length)[1]


def exact_marginals():
    line, covariance = np.polyfit(X, Y, 1, cov=True)
    freedom, squares = len(X) - 2, ((Y - np.polyval(line, X)) ** 2).sum()
    return {
        "intercept": stats.t(freedom, line[1], covariance[1, 1] ** 0.5),
        "slope": stats.t(freedom, line[0], covariance[0, 0] ** 0.5),
        "precision τ": stats.gamma(freedom / 2, scale=2 / squares),
    }


def main(quick=False, out=Path("out")):
    tm.manual_seed(0)
    length = WARM_UP + (20_000 if quick else 200_000)
    draws, accepted = (x.numpy()[WARM_UP:] for x in chain(length))
    draws[:, 2] = np.exp(draws[:, 2])
    print(f"{len(draws):,} draws, of which {accepted.mean():.1%} are moves")

    figure, panels = plt.subplots(1, 3, figsize=(11, 3.4), layout="constrained")
    scores = []
    for (name, exact), x, panel in zip(exact_marginals().items(), draws.T, panels, strict=True):
        moments = {"mean": (x, exact.mean()), "variance": ((x - x.mean()) ** 2, exact.var())}
        for moment, (terms, expected) in moments.items():
            # Neighbouring draws are correlated, but the means of long batches hardly are.
            found, error = terms.mean(), stats.sem(terms.reshape(BATCHES, -1).mean(1))
            scores.append((found - expected) / error)
            print(f"{name:12} {moment:9} {found:.4f} ± {error:.4f}, exactly {expected:.4f}")
        grid = np.linspace(*exact.interval(0.9995), 200)
        panel.hist(x, grid[::3], density=True, alpha=0.5, label="draws")
        panel.plot(grid, exact.pdf(grid), "k", label="exact")
        panel.set(xlabel=name)
    print(f"Largest distance: {np.abs(scores).max():.1f} standard errors")
    figure.suptitle("The posterior of a line, by Hamiltonian Monte Carlo")
    panels[0].set(ylabel="density")
    panels[-1].legend()
    out.mkdir(parents=True, exist_ok=True)
    picture = out / "hmc.png"
    figure.savefig(picture)
    plt.close(figure)
    print(f"Picture: {picture}")
    return {"scores": np.array(scores), "acceptance": accepted.mean(), "picture": picture}


if __name__ == "__main__":
    sys.stdout.reconfigure(errors="backslashreplace")  # a pipe on Windows lacks most symbols
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a shorter run")
    main(parser.parse_args().quick)
