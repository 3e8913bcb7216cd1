"""Every kind of picture that the library draws.

`python demos/gallery.py --out docs/pictures` remakes those of the README and the gallery page.
"""

import argparse
import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from runpy import run_path

import matplotlib.pyplot as plt
import numpy as np
from PIL import Image
from sklearn.datasets import load_digits, make_moons

import tinygrad_math as tm
from tinygrad_math import nn, optim
from tinygrad_math.nn import functional as F


def demo(name):
    return run_path(str(Path(__file__).with_name(f"{name}.py")))


def named(tensor, name):
    tensor.name = name
    return tensor


def variable(value, name):
    return tm.Tensor(value, requires_grad=True, name=name)


def one_neuron(decay=0.0):
    w, b, x = variable(-0.4, "w"), variable(1.3, "b"), tm.Tensor(2.0, name="x")
    a = named(tm.tanh(named(w * x + b, "z")), "a")
    error = (a - 1) ** 2
    return named(error + decay * w**2 if decay else error, "loss")


def small_network():
    model = nn.MLP([2, 3, 1], activation="tanh")
    model.load_state_dict(
        {
            "0.weight": [[0.8, -0.3], [-1.2, 0.5], [0.4, 1.5]],
            "0.bias": [0.1, 0.7, -0.2],
            "2.weight": [[1.1, -0.6, 1.8]],
            "2.bias": [0.3],
        }
    )
    return model


class Residual(nn.Module):
    def __init__(self):
        self.embed = nn.Linear(64, 32)
        self.norm = nn.LayerNorm(32)
        self.block = nn.MLP([32, 64, 32], activation="tanh")
        self.head = nn.Linear(32, 10)

    def forward(self, x):
        h = F.relu(self.embed(x))
        return self.head(h + self.block(self.norm(h)))


def lenet():
    return nn.Sequential(
        *(nn.Conv2d(1, 6, 5, padding=2), nn.Tanh(), nn.AvgPool2d(2)),
        *(nn.Conv2d(6, 16, 5), nn.Tanh(), nn.AvgPool2d(2), nn.Flatten()),
        *(nn.Linear(400, 120), nn.Tanh(), nn.Linear(120, 84), nn.Tanh(), nn.Linear(84, 10)),
    )


class Sentiment(nn.Module):
    def __init__(self):
        self.embed = nn.Embedding(5000, 64)
        self.lstm = nn.LSTM(64, 128, num_layers=2, batch_first=True)
        self.head = nn.Linear(128, 2)

    def forward(self, words):
        states, _ = self.lstm(self.embed(words))
        return self.head(states[:, -1])


class Answerer(nn.Module):
    def __init__(self):
        self.see = nn.Sequential(nn.Conv2d(3, 16, 3, 2), nn.ReLU(), nn.AdaptiveAvgPool2d(1))
        self.embed, self.read = nn.Embedding(1000, 32), nn.GRU(32, 48, batch_first=True)
        self.head = nn.MLP([16 + 48, 32, 10])

    def forward(self, image, question):
        seen, (_, heard) = self.see(image).reshape(len(image), -1), self.read(self.embed(question))
        return self.head(tm.concatenate([seen, heard[0]], axis=1))


def architectures(quick):
    """Each model's name, the model, and its batch with any loss. None needs trained weights."""
    resnet, gpt, vae = map(demo, ("resnet18", "distilgpt2", "vae"))
    digits = np.random.default_rng(0).random((16, 1, 28, 28), np.float32)
    yield "lenet", lenet(), {"x": digits}
    yield "lstm", Sentiment(), {"x": np.zeros((16, 40), int)}
    yield "two-inputs", Answerer(), {"x": (np.zeros((16, 3, 32, 32)), np.zeros((16, 12), int))}
    yield "vae", vae["VAE"](), {"x": digits, "y": digits, "loss": vae["negative_elbo"]}
    width = 4 if quick else 64
    yield "resnet18", resnet["ResNet18"](width).eval(), {"x": np.zeros((1, 3, 224, 224))}
    yield "distilgpt2", gpt["GPT2"](width=12 * width), {"x": np.arange(10)}


def graphs(quick):
    """Each Graphviz picture, as its name, the thing to draw and the options."""
    yield "chain-rule", one_neuron(), {}

    digits = load_digits()
    x, y = (digits.data / 16).astype("float32"), digits.target
    model = nn.MLP([64, 64, 10])
    train(model, x, y, lr=5e-3, epochs=1 if quick else 10)
    yield "modules", F.cross_entropy(model(x[:32]), y[:32]), {}
    yield "wide", model, {"view": "neurons", "x": x[3]}

    z = variable(0.5, "z")
    (slope,) = tm.gradients(named(tm.tanh(z), "y"), z, create_graph=True)
    yield "second-derivative", named(slope, "slope"), {}

    w, h = variable(0.9, "w"), variable(0.5, "h0")
    for _ in range(600):
        h = tm.tanh(h * w)
    yield "unrolled", named(h, "h600"), {}

    u, v = variable(3.0, "u"), variable(3.0, "v")
    yield "not-finite", named(tm.sqrt((u - v) ** 2), "distance"), {}

    sample = {"view": "neurons", "x": [1.0, 0.5]}
    yield "neurons", small_network(), sample
    yield "neurons-gradients", small_network(), sample | {"y": [1.0], "loss": F.mse_loss}
    yield "xor", nn.gate("xor"), {"x": [1, 0]}

    batch = {"x": x[:128], "y": y[:128], "loss": F.cross_entropy}
    yield "layers", nn.MLP([64] * 12 + [10], activation="sigmoid"), batch
    residual = Residual()
    train(residual, x, y, lr=0.05, epochs=1 if quick else 3)
    yield "residual", residual, batch

    noisy = nn.Sequential(nn.Linear(3, 2), nn.Dropout(0.2))
    yield "program", tm.record(noisy, tm.Tensor(np.ones((8, 3), np.float32), name="x")), {}

    for name, model, options in architectures(quick):
        yield name, model, {"view": "architecture", **options}


def train(model, x, y, lr, epochs, **options):
    adam = optim.Adam(model.parameters(), lr=lr)
    return tm.fit(
        model, x, y, loss=F.cross_entropy, optimizer=adam, epochs=epochs, progress=False, **options
    )


def valley(w):
    return w[0] ** 2 + 10 * w[1] ** 2


def plots(quick):
    figure, axes = plt.subplots(2, 2, figsize=(11, 8), layout="constrained")
    tm.plot.activation("gelu", (-3, 2), ax=axes[0, 0]).set_title("activation")

    x, y = make_moons(400, noise=0.18, random_state=0)
    model = nn.MLP([2, 16, 16, 2], activation="tanh")
    watch = {"validation": (x[200:], y[200:]), "metrics": [F.accuracy]}
    history = train(model, x[:200], y[:200], lr=0.005, epochs=3 if quick else 90, **watch)
    tm.plot.decision_boundary(model, x[:200], y[:200], ax=axes[0, 1]).set_title("decision_boundary")

    paths = {
        f"lr = {lr}": optim.gradient_descent(valley, np.array([-4.0, 1.0]), lr, 30)
        for lr in (0.09, 0.02)
    }
    tm.plot.descent(valley, paths, ax=axes[1, 0]).set_title("descent")
    tm.plot.history(history, ax=axes[1, 1]).set_title("history")
    return figure


def photograph(page, step, path):
    """A screenshot of the page at one step."""
    flags = ["headless", "disable-gpu", "disable-quic", "disable-sync", "no-first-run"]
    flags += ["disable-background-networking", "disable-component-update", "hide-scrollbars"]
    flags += ["no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        flags += [f"user-data-dir={profile}", "window-size=1280,640", "virtual-time-budget=1000"]
        flags += ["force-device-scale-factor=1.25"]
        command = ["chromium", *(f"--{flag}" for flag in flags), f"--screenshot={path.resolve()}"]
        address = f"{page.resolve().as_uri()}#{step}"
        subprocess.run([*command, address], check=True, capture_output=True, timeout=50)


def main(quick=False, out=Path("out")):
    tm.manual_seed(0)
    paths = []
    for name, thing, options in graphs(quick):
        paths.append(out / f"{name}.png")
        tm.draw(thing, paths[-1], **options)
    figure = plots(quick)
    paths.append(out / "plots.png")
    figure.savefig(paths[-1], dpi=110)
    plt.close(figure)
    paths.append(demo("looking_inside")["main"](quick, out)["picture"])

    page = tm.draw_backward(lambda: one_neuron(decay=0.1), out / "backward.html")
    if quick or not shutil.which("chromium"):
        print("backward.png is left out: it takes a full run, with chromium on PATH")
    else:
        paths.append(out / "backward.png")
        photograph(page, 9, paths[-1])

    for path in paths:  # a palette makes the files a third of the size
        with Image.open(path) as image:
            small = image.convert("RGB").quantize(256, Image.Quantize.MEDIANCUT, dither=0)
        small.save(path)
    print(f"wrote {len(paths)} pictures and {page.name} to {out}")
    return {"pictures": paths, "page": page}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--out", type=Path, default=Path("out"))
    main(**vars(parser.parse_args()))
