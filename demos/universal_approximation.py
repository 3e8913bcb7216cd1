"""One hidden layer can approximate any continuous function, unless its activation is a polynomial.

With tanh or ReLU the error falls as the layer widens, until training and not width is the limit.
With z² every width gives a parabola, so the error stalls at that of the best parabola.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import tinygrad_math as tm
from tinygrad_math import analysis, nn, optim
from tinygrad_math.nn import functional as F

ACTIVATIONS = {"tanh": "tanh", "ReLU": "relu", "z²": tm.square}
X = np.linspace(-1, 1, 128).reshape(-1, 1)
Y = np.sin(7 * X) + X**2


def trained(activation, width, epochs):
    model = nn.MLP([1, width, 1], activation)
    # Spread the units' turning points over the data. With biases of 0 they would all start at 0.
    slopes = 4.0 * (-1) ** np.arange(width)
    model[0].weight.data = slopes.reshape(-1, 1)
    model[0].bias.data = -slopes * (2 * (np.arange(width) + 0.5) / width - 1)
    adam = optim.Adam(model.parameters(), lr=optim.schedules.cosine(0.1 / width**0.5, 4 * epochs))
    tm.fit(model, X, Y, loss=F.mse_loss, optimizer=adam, epochs=epochs, progress=False)
    return model


def main(quick=False, out=Path("out")):
    tm.manual_seed(0)
    widths, epochs = ([2, 32], 200) if quick else ([1, 2, 4, 8, 16, 32], 2000)
    figure, (falling, fits) = plt.subplots(1, 2, figsize=(11, 4.4), layout="constrained")
    errors = {}
    for name, activation in ACTIVATIONS.items():
        outputs = [trained(activation, width, epochs).predict(X) for width in widths]
        errors[name] = [F.rmse_loss(output, Y).item() for output in outputs]
        verdict = "universal" if analysis.analyze(activation).universal else "not universal"
        falling.loglog(widths, errors[name], "o-", markersize=3, label=f"{name}: proved {verdict}")
        fits.plot(X, outputs[-1], label=name)
        print(
            f"{name} is {verdict}. Errors by width: {', '.join(f'{e:.3f}' for e in errors[name])}"
        )
    floor = np.std(Y.ravel() - np.polynomial.Polynomial.fit(X.ravel(), Y.ravel(), 2)(X.ravel()))
    falling.axhline(floor, color="black", linestyle=":", label="the best parabola")
    falling.set(
        title="Error after training", xlabel="hidden units", ylabel="root mean square error"
    )
    falling.set_xticks(widths, labels=widths)
    falling.minorticks_off()
    falling.legend(fontsize="small")
    fits.plot(X[::3], Y[::3], "k.", markersize=4, label="sin 7x + x²")
    fits.set(title=f"The fits with {widths[-1]} units", xlabel="x")
    fits.legend(fontsize="small")
    out.mkdir(parents=True, exist_ok=True)
    picture = out / "universal_approximation.png"
    figure.savefig(picture)
    plt.close(figure)
    print(f"Picture: {picture}")
    return {"errors": errors, "floor": floor, "picture": picture}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a shorter run")
    main(parser.parse_args().quick)
