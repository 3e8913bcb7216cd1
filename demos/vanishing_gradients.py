"""Why a deep sigmoid network does not train: its gradient shrinks at every layer on the way back.

A layer multiplies the gradient by at most Lip(φ) · ‖W‖₂, and `analyze` proves that the sigmoid's
Lipschitz constant is 1/4. For tanh and ReLU it is 1.
"""

import argparse
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import tinygrad_math as tm
from tinygrad_math import analysis, nn
from tinygrad_math.nn import functional as F

WIDTH = 64


def main(quick=False, out=Path("out")):
    tm.manual_seed(0)
    x, y = np.random.default_rng(0).normal(size=(2, 128, WIDTH))
    depths = [2, 10, 20] if quick else range(2, 21, 2)
    figure, (by_depth, by_layer) = plt.subplots(1, 2, figsize=(11, 4.4), layout="constrained")
    deepest = {}
    for name in ("sigmoid", "tanh", "relu"):
        models = [nn.MLP([WIDTH] * (depth + 1), name) for depth in depths]
        flows = [analysis.gradient_flow(model, x, y, F.mse_loss) for model in models]
        first = [flow.layers[0].weight_gradient for flow in flows]
        k = analysis.analyze(name).lipschitz.value[1]
        by_depth.semilogy(
            depths, first, "o-", markersize=3, label=f"{name}, whose slope is ≤ {k:g}"
        )
        flows[-1].plot(by_layer, label=name)
        deepest[name] = flows[-1]
        print(f"{name}: at depth 20 the first |dL/dW| is {first[-1]:.1e}, {flows[-1].verdict}")
    by_depth.set(
        title="The first layer's gradient", xlabel="depth of the network", ylabel="‖∂L/∂W‖"
    )
    by_depth.set_xticks(depths)
    by_depth.legend(fontsize="small")
    by_layer.set_title("Layer by layer, at depth 20")
    out.mkdir(parents=True, exist_ok=True)
    picture = out / "vanishing_gradients.png"
    figure.savefig(picture)
    plt.close(figure)
    print(f"Picture: {picture}")
    return {"flows": deepest, "picture": picture}


if __name__ == "__main__":
    sys.stdout.reconfigure(errors="backslashreplace")  # a pipe on Windows lacks most symbols
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a shorter run")
    main(parser.parse_args().quick)
