"""What a small convolutional network and a small transformer have learned, in eight plots.

The digits are scikit-learn's copy of Alpaydin and Kaynak's. The transformer reverses a sequence.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits

import tinygrad_math as tm
from tinygrad_math import analysis, nn, optim
from tinygrad_math.nn import functional as F

LETTERS = "abcdefgh"


class Reverser(nn.Module):
    def __init__(self, width=16):
        self.letters, self.places = nn.Embedding(len(LETTERS), width), nn.Embedding(6, width)
        self.block = nn.TransformerEncoderLayer(width, 2, 32, dropout=0.0, batch_first=True)
        self.head = nn.Linear(width, len(LETTERS))

    def forward(self, tokens):
        h = self.block(self.letters(tokens) + self.places(np.arange(6)))
        return self.head(h)


def train(model, x, y, steps):
    """Returns the ratio of update to weight at each step."""
    adam, ratios = optim.Adam(model.parameters(), 0.01), analysis.UpdateRatios(model)
    for rows in np.random.default_rng(0).integers(len(x), size=(steps, 32)):
        adam.zero_grad()
        F.cross_entropy(model(x[rows]), y[rows]).backward()
        adam.step()
        ratios()
    return ratios


def main(quick=False, out=Path("out")):
    tm.manual_seed(0)
    digits, steps = load_digits(), 15 if quick else 300
    x, y = (digits.images[:, None] / 16).astype("float32"), digits.target
    cnn = nn.Sequential(
        *(nn.Conv2d(1, 8, 3, padding=1), nn.ReLU(), nn.Conv2d(8, 8, 3), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(288, 32), nn.Tanh(), nn.Linear(32, 10)),
    )
    ratios = train(cnn, x[:1400], y[:1400], steps)
    x, y = x[1400:], y[1400:]
    words = np.random.default_rng(0).integers(len(LETTERS), size=(2000, 6))
    reverser = Reverser()
    train(reverser, words, words[:, ::-1], steps)

    figure = plt.figure(figsize=(13, 9.2), layout="constrained")
    rows = figure.subfigures(3, hspace=0.04, height_ratios=[3, 2.1, 3])
    top, middle = rows[0].subplots(1, 2, width_ratios=[2, 1]), rows[1].subplots(1, 3)
    bottom = rows[2].subplots(1, 3, width_ratios=[1.5, 1.35, 1])
    tm.plot.histograms(cnn, x, y, F.cross_entropy, ax=top[0])
    tm.plot.updates(ratios, ax=top[1])
    tm.plot.images(x[:8], y[:8], columns=4, ax=middle[0])
    tm.plot.filters(cnn, columns=4, ax=middle[1])
    tm.plot.feature_maps(cnn, x, "1", columns=4, ax=middle[2])
    tm.plot.saliency(cnn, x, ax=bottom[0])
    tm.plot.attention(reverser, words[:1], [LETTERS[i] for i in words[0]], ax=bottom[1])
    tm.plot.confusion_matrix(y, cnn.predict(x), ax=bottom[2])
    out.mkdir(parents=True, exist_ok=True)
    picture = out / "looking-inside.png"
    figure.savefig(picture, dpi=90)
    plt.close(figure)
    flow = analysis.gradient_flow(cnn, x, y, F.cross_entropy)
    print(flow, f"Picture: {picture}", sep="\n\n")
    return {"flow": flow, "picture": picture}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a shorter run")
    parser.add_argument("--out", type=Path, default=Path("out"))
    main(**vars(parser.parse_args()))
