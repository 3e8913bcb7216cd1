"""The first six derivatives of tanh, all from the one rule tanh′ = 1 − tanh².

A backward pass is itself a graph, so it can be differentiated again.
"""

import argparse
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import tinygrad_math as tm


def main(quick=False, out=Path("out")):
    x = tm.Tensor(np.linspace(-4, 4, 81 if quick else 801), requires_grad=True)
    y = tm.tanh(x)
    figure, panels = plt.subplots(2, 3, figsize=(11, 5.5), sharex=True, layout="constrained")
    derivatives = []
    for order, panel in enumerate(panels.flat, 1):
        (y,) = tm.gradients(y.sum(), [x], create_graph=True)
        derivatives.append(y.numpy())
        print(f"Derivative {order} at 0: {y[len(x) // 2] + 0:g}")
        panel.plot(x.numpy(), np.tanh(x.numpy()), color="0.7", linestyle="--", label="tanh")
        panel.plot(x.numpy(), y.numpy(), label="the derivative")
        panel.set(title=f"Derivative {order}", xlabel="x" if order > 3 else "")
    panels[0, 0].legend(loc="lower right")
    out.mkdir(parents=True, exist_ok=True)
    picture = out / "tanh_derivatives.png"
    figure.savefig(picture)
    plt.close(figure)
    print(f"Picture: {picture}")
    return {"x": x.numpy(), "derivatives": derivatives, "picture": picture}


if __name__ == "__main__":
    sys.stdout.reconfigure(errors="backslashreplace")  # a pipe on Windows lacks most symbols
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="fewer points")
    main(parser.parse_args().quick)
