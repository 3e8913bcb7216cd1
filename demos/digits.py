"""A network learns handwritten digits on compiled kernels, and its loss's graph is drawn."""

import argparse
import time
from pathlib import Path

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import tinygrad_math as tm
from tinygrad_math import nn, optim
from tinygrad_math.nn import functional as F


def smoothed(logits, labels):
    """Aiming at 91% sure and not 100% keeps the network from learning the samples by heart."""
    return F.cross_entropy(logits, labels, label_smoothing=0.1)


def main(quick=False, out=Path("out")):
    images, labels = load_digits(return_X_y=True)
    x, x_test, y, y_test = train_test_split(
        images / 16, labels, test_size=0.2, stratify=labels, random_state=0
    )

    tm.manual_seed(0)
    model = nn.MLP([64, 64, 10], activation="relu")
    adam = optim.Adam(model.parameters(), lr=5e-3)
    epochs = 5 if quick else 40
    start = time.perf_counter()
    tm.fit(model, x, y, loss=smoothed, optimizer=adam, epochs=epochs, backend="c")
    seconds = time.perf_counter() - start
    accuracy = F.accuracy(model.predict(x_test), y_test).item()
    print(f"Test accuracy: {accuracy:.3f} on {len(y_test)} unseen digits")
    print(f"Time: {seconds:.2f} s for {epochs} epochs, with any building of C")

    batch = tm.Tensor(x_test[:32], dtype="float32", name="images")
    loss = smoothed(model(batch), tm.Tensor(y_test[:32], name="labels"))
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
    main(parser.parse_args().quick)
