"""A saturated sigmoid neuron barely learns from the quadratic cost, and at once from cross-entropy.

With a = σ(z), the quadratic cost's slope in z is (a − y) σ′(z), which vanishes where the neuron is
most wrong. Cross-entropy's is a − y.
"""

import argparse
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import tinygrad_math as tm
from tinygrad_math import optim
from tinygrad_math.nn import functional as F

COSTS = {"quadratic cost": F.squared_error, "cross-entropy": F.binary_cross_entropy}
START = [-3.0, -3.0]  # the weight and the bias. The input is 1, and the target is 1.


def main(quick=False, out=Path("out")):
    figure, (slopes, learning) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
    steps_needed = {}
    for name, cost in COSTS.items():
        z = tm.Tensor(np.linspace(-10, 10, 201), requires_grad=True)
        cost(tm.sigmoid(z), np.ones(z.shape), reduction="sum").backward()
        slopes.plot(z.numpy(), -z.grad.numpy(), label=name)

        def error(w, cost=cost):
            return cost(tm.sigmoid(w[0] + w[1]), 1.0)

        run = optim.gradient_descent(error, START, lr=0.5, steps=520 if quick else 700)
        outputs = tm.sigmoid(run.path.sum(axis=1)).numpy()
        learning.plot(outputs, label=name)
        steps_needed[name] = int((outputs < 0.9).sum())
        print(
            f"{name}: slope {z.grad[0]:.5g} at z = -10; "
            f"the output passes 0.9 after {steps_needed[name]} steps"
        )
    slopes.set(title="The push towards the target 1", xlabel="z", ylabel="−∂cost/∂z")
    learning.set(title="Descent from z = −6, at one rate", xlabel="step", ylabel="output σ(z)")
    slopes.legend()
    learning.legend()
    out.mkdir(parents=True, exist_ok=True)
    picture = out / "saturation.png"
    figure.savefig(picture)
    plt.close(figure)
    print(f"Picture: {picture}")
    return {"steps": steps_needed, "picture": picture}


if __name__ == "__main__":
    sys.stdout.reconfigure(errors="backslashreplace")  # a pipe on Windows lacks most symbols
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a shorter run")
    main(parser.parse_args().quick)
