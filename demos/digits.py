"""A network learns handwritten digits on compiled kernels, and its loss's graph is drawn."""

import argparse
import time
from functools import partial
from itertools import product
from pathlib import Path

from sklearn.datasets import load_digits
from sklearn.model_selection import StratifiedKFold, train_test_split

import tinygrad_math as tm
from tinygrad_math import nn, optim
from tinygrad_math.nn import functional as F

GRID = list(product([64, 128], [0.0, 0.05, 0.1, 0.2], [2e-3, 5e-3, 1e-2]))
# The winner of GRID in 5-fold cross-validation on the training part alone: see --tune.
HIDDEN, SMOOTHING, LR = 128, 0.1, 5e-3


def split():
    images, labels = load_digits(return_X_y=True)
    return train_test_split(images / 16, labels, test_size=0.2, stratify=labels, random_state=0)


def train(x, y, hidden, smoothing, lr, epochs, progress=True):
    tm.manual_seed(0)
    model = nn.MLP([64, hidden, 10], activation="relu")
    adam = optim.Adam(model.parameters(), lr=lr)
    loss = partial(F.cross_entropy, label_smoothing=smoothing)
    tm.fit(model, x, y, loss=loss, optimizer=adam, epochs=epochs, backend="c", progress=progress)
    return model


def tune(quick=False):
    """The setting with the fewest validation errors, or the first in the grid of those that tie."""
    x, _, y, _ = split()
    folds = list(StratifiedKFold(5, shuffle=True, random_state=0).split(x, y))
    grid, epochs = (GRID[:2], 1) if quick else (GRID, 40)
    errors = dict.fromkeys(grid, 0)
    print(f"hidden  smoothing     lr  errors of {len(y)}  validation accuracy")
    for setting in grid:
        for kept, held in folds:
            model = train(x[kept], y[kept], *setting, epochs, progress=False)
            errors[setting] += (model.predict(x[held]).argmax(axis=1) != y[held]).sum()
        wrong = errors[setting]
        print("{:6} {:10} {:6} {:15} {:20.4f}".format(*setting, wrong, 1 - wrong / len(y)))
    winner = min(errors, key=errors.get)
    print("Winner: hidden {}, smoothing {}, lr {}".format(*winner))
    return winner


def main(quick=False, out=Path("out")):
    x, x_test, y, y_test = split()

    epochs = 5 if quick else 40
    start = time.perf_counter()
    model = train(x, y, HIDDEN, SMOOTHING, LR, epochs)
    seconds = time.perf_counter() - start
    accuracy = F.accuracy(model.predict(x_test), y_test).item()
    print(f"Test accuracy: {accuracy:.3f} on {len(y_test)} unseen digits")
    print(f"Time: {seconds:.2f} s for {epochs} epochs, with any building of C")

    batch = tm.Tensor(x_test[:32], dtype="float32", name="images")
    labels = tm.Tensor(y_test[:32], name="labels")
    loss = F.cross_entropy(model(batch), labels, label_smoothing=SMOOTHING)
    loss.name = "loss"
    loss.backward()
    out.mkdir(parents=True, exist_ok=True)
    picture = out / "digits.svg"
    tm.draw(loss, picture)
    print(f"The loss's graph: {picture}")
    return {"accuracy": accuracy, "seconds": seconds, "picture": picture}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a shorter run")
    parser.add_argument("--tune", action="store_true", help="cross-validate the grid of settings")
    args = parser.parse_args()
    (tune if args.tune else main)(args.quick)
