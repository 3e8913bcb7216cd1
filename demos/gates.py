"""One neuron learns AND but not XOR, which needs an activation between two layers."""

import argparse
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import tinygrad_math as tm
from tinygrad_math import nn, optim
from tinygrad_math.nn import functional as F

X = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
AND, XOR = np.array([0, 0, 0, 1]), np.array([0, 1, 1, 0])


def trained(activation, epochs):
    tm.manual_seed(0)
    model = nn.MLP([2, 8, 1], activation, output="sigmoid")
    adam = optim.Adam(model.parameters(), lr=0.05)
    tm.fit(
        model, X, XOR, loss=F.binary_cross_entropy, optimizer=adam, epochs=epochs, progress=False
    )
    return model


def main(quick=False, out=Path("out")):
    for name in ("nand", "and", "or", "xor"):
        gate = nn.gate(name)
        table = gate.predict(X).ravel().astype(int)
        print(f"{name.upper():4} from {len(gate.neurons)} NAND neuron(s): {table}")

    epochs = 100 if quick else 300
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # it will not settle
        stuck = nn.Perceptron(max_epochs=epochs).fit(X, XOR)
    cases = {
        "Perceptron on AND": (nn.Perceptron().fit(X, AND), AND),
        "Perceptron on XOR": (stuck, XOR),
        "Activation only at the end, on XOR": (trained("identity", epochs), XOR),
        "MLP with tanh, on XOR": (trained("tanh", epochs), XOR),
    }
    figure, axes = plt.subplots(2, 2, figsize=(9, 8), layout="constrained")
    right = {}
    for ax, (title, (model, labels)) in zip(axes.flat, cases.items(), strict=True):

        def output(x, model=model):
            """Rounded, since the network that cannot learn XOR says 0.5 everywhere."""
            return model.predict(x).ravel().round(2)

        right[title] = int(((output(X) >= 0.5) == labels).sum())
        print(f"{title}: {right[title]} of 4 right, with the outputs {output(X)}")
        tm.plot.decision_boundary(output, X, labels, threshold=0.5, ax=ax)
        ax.set_title(f"{title}: {right[title]} of 4")
        ax.get_legend().remove()
        for point, value in zip(X, output(X), strict=True):
            ax.annotate(f"says {value:g}", point, (0, -18), textcoords="offset points", ha="center")
    figure.supxlabel("The target is 0 at a circle and 1 at a square.")
    out.mkdir(parents=True, exist_ok=True)
    picture = out / "gates.png"
    figure.savefig(picture)
    plt.close(figure)
    print(f"Picture: {picture}")
    return {"right": right, "picture": picture}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a shorter run")
    main(parser.parse_args().quick)
