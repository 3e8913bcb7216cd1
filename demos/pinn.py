"""A physics-informed network solves u″ = −π² sin πx, u(0) = u(1) = 0, without seeing the solution.

The loss is the equation itself. It holds the network's second derivative in x, so its gradient in
the weights is a third derivative, and the whole step is compiled.
"""

import argparse
import time
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import tinygrad_math as tm
from tinygrad_math import nn, optim

ENDS = np.array([[0.0], [1.0]])


def derivative(f):
    """Each row of f(x) depends on its own row of x alone, so the sum's gradient has every slope."""
    return tm.grad(lambda x: f(x).sum())


def main(quick=False, out=Path("out")):
    tm.manual_seed(0)
    steps = 600 if quick else 4000
    u = nn.MLP([1, 32, 32, 32, 1], activation="tanh")
    adam = optim.Adam(u.parameters(), lr=optim.schedules.cosine(5e-3, steps))

    @tm.jit
    def step(x):
        adam.zero_grad()
        residual = derivative(derivative(u))(x) + np.pi**2 * tm.sin(np.pi * x)
        loss = (residual**2).mean() + 10 * (u(ENDS) ** 2).sum()
        loss.backward()
        adam.step()
        return loss

    points = np.linspace(0, 1, 128, dtype=np.float32)[:, None]
    start = time.perf_counter()
    losses = [step(points).item() for _ in range(steps)]
    seconds = time.perf_counter() - start

    x = np.linspace(0, 1, 1001)
    found, exact = u.predict(x[:, None])[:, 0], np.sin(np.pi * x)
    error = float(np.abs(found - exact).max())
    print(f"{steps} steps in {seconds:.1f} s. Largest distance from sin πx: {error:.1e}")

    figure, (curves, errors, learning) = plt.subplots(1, 3, figsize=(12, 3.6), layout="constrained")
    curves.plot(x, exact, color="0.8", linewidth=6, label="sin πx")
    curves.plot(x, found, label="the network")
    curves.set(title="The solution", xlabel="x", ylabel="u(x)")
    curves.legend()
    errors.plot(x, found - exact)
    errors.set(title="Its error", xlabel="x", ylabel="u(x) − sin πx")
    learning.semilogy(losses)
    learning.set(title="How far the equation is from holding", xlabel="step", ylabel="loss")
    out.mkdir(parents=True, exist_ok=True)
    picture = out / "pinn.png"
    figure.savefig(picture)
    plt.close(figure)
    print(f"Picture: {picture}")
    return {"error": error, "loss": losses[-1], "picture": picture}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a shorter run")
    main(parser.parse_args().quick)
