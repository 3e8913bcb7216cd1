"""On a convex, k-smooth E, r steps of size t ≤ 1/k leave a gap of at most ‖w₀ − w*‖² / (2tr).

E is a quadratic whose curvatures span four decades, so its gap falls like 1/r, as the bound does.
The theorem says nothing of longer steps, and past t = 2/k descent diverges.
"""

import argparse
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from tinygrad_math import analysis, optim

CURVATURES = np.geomspace(4e-4, 4, 9)
BEST, START = np.ones(9), np.zeros(9)


def error(w):
    return (CURVATURES * (w - BEST) ** 2).sum() / 2


def main(quick=False, out=Path("out")):
    steps = np.arange(1, 101 if quick else 10_001)
    k = analysis.smoothness(error, START)
    print(f"Hessian-vector products give k = {k:.6g}")
    figure, ax = plt.subplots(figsize=(7, 4.6), layout="constrained")
    closest = {}
    for share in (1, 0.1):
        gaps = optim.gradient_descent(error, START, share / k, len(steps)).values[1:]
        bound = analysis.convergence_bound(START, BEST, share / k, steps)
        [line] = ax.loglog(steps, gaps, label=f"descent, t = {share}/k")
        ax.loglog(steps, bound, "--", color=line.get_color(), label="its bound")
        closest[share] = (gaps / bound).max()
        print(f"t = {share}/k: the gap is never more than {closest[share]:.1%} of the bound")
    too_long = optim.gradient_descent(error, START, 2.1 / k, 30).values[1:]
    ax.loglog(steps[:30], too_long, label="descent, t = 2.1/k: no bound")
    ax.set(title="Gradient descent under its bound", xlabel="steps r", ylabel="E(wᵣ) − E(w*)")
    ax.legend(fontsize="small")
    out.mkdir(parents=True, exist_ok=True)
    picture = out / "convergence_bound.png"
    figure.savefig(picture)
    plt.close(figure)
    print(f"Picture: {picture}")
    return {"k": k, "closest": closest, "diverged": too_long[-1], "picture": picture}


if __name__ == "__main__":
    sys.stdout.reconfigure(errors="backslashreplace")  # a pipe on Windows lacks most symbols
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a shorter run")
    main(parser.parse_args().quick)
