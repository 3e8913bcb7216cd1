"""In a curved valley, plain descent crawls along the floor, and each variant has its own remedy."""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import tinygrad_math as tm
from tinygrad_math import optim

START = [-1.5, 1.5]
METHODS = {
    "SGD": lambda w: optim.SGD([w], lr=0.02),
    "SGD with momentum": lambda w: optim.SGD([w], lr=0.005, momentum=0.9),
    "Adagrad": lambda w: optim.Adagrad([w], lr=0.5),
    "RMSprop": lambda w: optim.RMSprop([w], lr=0.02),
    "Adam": lambda w: optim.Adam([w], lr=0.15),
}


def valley(w):
    """Rosenbrock's function with gentler walls. Its minimum is 0, at (1, 1)."""
    return (1 - w[0]) ** 2 + 5 * (w[1] - w[0] ** 2) ** 2


def follow(method, steps):
    w = tm.Tensor(START, requires_grad=True)
    optimizer, path = method(w), [w.numpy()]
    for _ in range(steps):
        optimizer.zero_grad()
        valley(w).backward()
        optimizer.step()
        path.append(w.numpy())
    return np.array(path)


def main(quick=False, out=Path("out")):
    steps = 40 if quick else 200
    paths = {name: follow(method, steps) for name, method in METHODS.items()}
    paths["Backtracking"] = optim.gradient_descent(valley, START, "backtracking", steps).path
    values = {name: valley(path[-1]) for name, path in paths.items()}

    figure, axes = plt.subplots(2, 3, figsize=(13, 8), layout="constrained")
    for ax, (name, path) in zip(axes.flat, paths.items(), strict=True):
        print(f"{name:18} f = {values[name]:.1e} after {steps} steps")
        tm.plot.descent(valley, path, bounds=((-2, 2), (-0.75, 2.5)), ax=ax)
        ax.plot(1, 1, "k+", markersize=12)
        ax.set_title(f"{name}: f = {values[name]:.1e}")
    figure.suptitle(f"{steps} steps towards the minimum (+)")
    out.mkdir(parents=True, exist_ok=True)
    picture = out / "descent_paths.png"
    figure.savefig(picture)
    plt.close(figure)
    print(f"Picture: {picture}")
    return {"start": valley(START), "values": values, "picture": picture}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a shorter run")
    main(parser.parse_args().quick)
