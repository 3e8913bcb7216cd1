"""A physics-informed network solves u″ = −π² sin πx, u(0) = u(1) = 0, without seeing the solution.

The loss is the equation itself. It holds the network's second derivative in x, so its gradient in
the weights is a third derivative. Adam gets near, L-BFGS finishes, and both run compiled.
"""

import argparse
import sys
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
    steps, rounds = (200, 10) if quick else (500, 50)
    u = nn.MLP([1, 32, 32, 32, 1], activation="tanh").astype("float64")
    points = tm.Tensor(np.linspace(0, 1, 128)[:, None])
    adam = optim.Adam(u.parameters(), lr=optim.schedules.cosine(5e-3, steps))
    lbfgs = optim.LBFGS(u.parameters(), tolerance_grad=0, tolerance_change=0)

    @tm.jit
    def closure():
        u.zero_grad()
        residual = derivative(derivative(u))(points) + np.pi**2 * tm.sin(np.pi * points)
        loss = (residual**2).mean() + 10 * (u(ENDS) ** 2).sum()
        loss.backward()
        return loss

    def logged():
        losses.append((loss := closure()).item())
        return loss

    x, losses, start = np.linspace(0, 1, 1001), [], time.perf_counter()
    exact = np.sin(np.pi * x)
    for _ in range(steps):
        logged()
        adam.step()
    rough = float(np.abs(u.predict(x[:, None])[:, 0] - exact).max())
    for _ in range(rounds):
        lbfgs.step(logged)
    found = u.predict(x[:, None])[:, 0]
    error = float(np.abs(found - exact).max())
    print(f"{len(losses)} gradients in {time.perf_counter() - start:.1f} s.")
    print(f"Largest distance from sin(pi x): {rough:.1e} after Adam, {error:.1e} after L-BFGS.")

    figure, (curves, errors, learning) = plt.subplots(1, 3, figsize=(12, 3.6), layout="constrained")
    curves.plot(x, exact, color="0.8", linewidth=6, label="sin πx")
    curves.plot(x, found, label="the network")
    curves.set(title="The solution", xlabel="x", ylabel="u(x)")
    curves.legend()
    errors.plot(x, found - exact)
    errors.set(title="Its error", xlabel="x", ylabel="u(x) − sin πx")
    learning.semilogy(losses[:steps], label="Adam")
    learning.semilogy(range(steps, len(losses)), losses[steps:], label="L-BFGS")
    learning.set(title="How far the equation is from holding", xlabel="gradients", ylabel="loss")
    learning.legend()
    out.mkdir(parents=True, exist_ok=True)
    picture = out / "pinn.png"
    figure.savefig(picture)
    plt.close(figure)
    print(f"Picture: {picture}")
    return {"error": error, "adam_error": rough, "loss": losses[-1], "picture": picture}


if __name__ == "__main__":
    sys.stdout.reconfigure(errors="backslashreplace")  # a pipe on Windows lacks most symbols
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a shorter run")
    main(parser.parse_args().quick)
