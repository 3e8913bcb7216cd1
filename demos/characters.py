"""A small GPT and an LSTM learn to write, a character at a time, from Python's own manual.

The text is the language reference that ships with Python, by the Python Software Foundation.
"""

import argparse
from pathlib import Path
from pydoc_data.topics import topics

import matplotlib.pyplot as plt
import numpy as np

import tinygrad_math as tm
from tinygrad_math import nn, optim
from tinygrad_math.nn import functional as F

LENGTH, BATCH, EPOCHS, STEPS = 64, 16, 15, 100


def head(width, letters):
    """The last layer starts small, so that the first guesses are nearly even."""
    layer = nn.Linear(width, letters)
    nn.init.normal_(layer.weight, std=0.02)
    nn.init.zeros_(layer.bias)
    return layer


class GPT(nn.Module):
    def __init__(self, letters, width=96, heads=4, layers=3):
        super().__init__()
        self.letter, self.place = nn.Embedding(letters, width), nn.Embedding(LENGTH, width)
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(
                width, heads, 4 * width, 0.0, "gelu", batch_first=True, norm_first=True
            )
            for _ in range(layers)
        )
        self.norm, self.head = nn.LayerNorm(width), head(width, letters)

    def forward(self, text):
        length = text.shape[1]
        future = nn.Transformer.generate_square_subsequent_mask(length)
        x = self.letter(text) + self.place.weight[:length]
        for block in self.blocks:
            x = block(x, future)
        return self.head(self.norm(x))


class LSTM(nn.Module):
    def __init__(self, letters, width=192):
        super().__init__()
        self.letter = nn.Embedding(letters, 32)
        self.lstm, self.head = nn.LSTM(32, width, batch_first=True), head(width, letters)

    def forward(self, text):
        states, _ = self.lstm(self.letter(text))
        return self.head(states)


RATES = {GPT: 5e-3, LSTM: 1e-2}


def corpus():
    """The alphabet, and the training and validation text as positions in it."""
    paragraphs = list(dict.fromkeys("\n\n".join(topics.values()).split("\n\n")))  # topics overlap
    np.random.default_rng(0).shuffle(paragraphs)
    alphabet, text = np.unique(list("\n\n".join(paragraphs)), return_inverse=True)
    return alphabet, *np.split(text, [len(text) * 9 // 10])


def passages(text, starts):
    """Inputs, and as their targets the characters that come next."""
    rows = text[starts[:, None] + np.arange(LENGTH + 1)]
    return rows[:, :-1], rows[:, 1:]


def random_batches(text, count, rng):
    for _ in range(count):
        yield passages(text, rng.integers(len(text) - LENGTH, size=BATCH))


def whole(text):
    return passages(text, np.arange(0, len(text) - LENGTH, LENGTH))


def train(kind, seed, epochs, steps):
    """The model, and its validation loss after each epoch of so many steps."""
    alphabet, training, validation = corpus()
    tm.manual_seed(seed)
    model, rng = kind(len(alphabet)), np.random.default_rng(seed)
    adam = optim.AdamW(model.parameters(), optim.schedules.cosine(RATES[kind], epochs * steps))
    history = tm.fit(
        model,
        lambda: random_batches(training, steps, rng),
        loss=F.cross_entropy,
        optimizer=adam,
        epochs=epochs,
        validation=whole(validation),
    )
    return model, history["val_loss"]


def sample(model, alphabet, count, prompt="The statement ", temperature=0.7):
    text = np.searchsorted(alphabet, list(prompt)).tolist()
    for _ in range(count):
        logits = model.predict([text[-LENGTH:]])[0, -1]
        text.append(tm.random.categorical(logits / temperature).item())
    return "".join(alphabet[text])


def main(quick=False, out=Path("out")):
    (epochs, steps), (alphabet, training, _) = (2, 20) if quick else (EPOCHS, STEPS), corpus()
    shares = np.unique(training, return_counts=True)[1] / len(training)
    losses = {"letter frequencies": float(-shares @ np.log(shares))}
    figure, ax = plt.subplots(figsize=(6.4, 4), layout="constrained")
    ax.axhline(losses["letter frequencies"], color="gray", ls="--", label="letter frequencies")
    for kind in RATES:
        model, curve = train(kind, 0, epochs, steps)
        losses[kind.__name__] = curve[-1]
        print(f"{kind.__name__}: validation loss {curve[-1]:.3f}")
        print(ascii(sample(model, alphabet, 10 if quick else 400))[1:-1].replace("\\n", "\n"), "\n")
        ax.plot(steps * np.arange(1, epochs + 1), curve, marker=".", label=kind.__name__)
    ax.set(xlabel="steps", ylabel="validation loss, in nats a character")
    ax.legend()
    out.mkdir(parents=True, exist_ok=True)
    figure.savefig(picture := out / "characters.png")
    plt.close(figure)
    print(f"Picture: {picture}")
    return {"losses": losses, "picture": picture}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a shorter run")
    main(parser.parse_args().quick)
