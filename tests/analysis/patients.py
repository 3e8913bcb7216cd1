"""Models for the tests of diagnoses, each of which can be built healthy or sick."""

import numpy as np

import tinygrad_math as tm
from tinygrad_math import nn
from tinygrad_math.nn import functional as F

FORMS = ["layer", "loop", "scan"]


class Recurrent(nn.Module):
    """One recurrent network in any of the three forms, which have the same weights for a seed."""

    def __init__(self, kind, form, width=16, every_step=False, features=3):
        self.kind, self.form, self.every_step = kind, form, every_step
        self.core = getattr(nn, kind if form == "layer" else f"{kind}Cell")(features, width)
        self.head = nn.Linear(width, 1)

    def weight(self, name):
        return getattr(self.core, name + "_l0" * (self.form == "layer"))

    def step(self, state, x):
        state = self.core(x, state)
        return state, state[0] if self.kind == "LSTM" else state

    def forward(self, x):
        x = x.swapaxes(0, 1)
        state = tm.zeros(x.shape[1], self.core.hidden_size)
        state = (state, state) if self.kind == "LSTM" else state
        if self.form == "layer":
            hs = self.core(x)[0]
        elif self.form == "scan":
            hs = tm.scan(self.step, state, x)[1]
        else:
            hs = []
            for row in x:
                state, h = self.step(state, row)
                hs.append(h)
            hs = tm.stack(hs)
        return self.head(hs).swapaxes(0, 1) if self.every_step else self.head(hs[-1])


class Residual(nn.Module):
    """h + gate · branch(h), again and again."""

    def __init__(self, branches, width, gate=1.0):
        self.first, self.branches, self.last = nn.Linear(4, width), branches, nn.Linear(width, 1)
        self.gate = nn.Parameter(np.full(width, gate, "float32"))

    def forward(self, x):
        h = self.first(x)
        for branch in self.branches:
            h = h + self.gate * branch(h)
        return self.last(h)


class Transformer(nn.Module):
    def __init__(self, width=16, depth=2, words=12, norm_first=False, causal=False):
        self.words, self.places = nn.Embedding(words, width), nn.Embedding(64, width)
        self.blocks = [
            nn.TransformerEncoderLayer(
                width, 2, 2 * width, 0.0, batch_first=True, norm_first=norm_first
            )
            for _ in range(depth)
        ]
        self.norm, self.head, self.causal = nn.LayerNorm(width), nn.Linear(width, words), causal

    def forward(self, tokens):
        h = self.words(tokens) + self.places(np.arange(tokens.shape[1]))
        for block in self.blocks:
            h = block(h, is_causal=self.causal)
        return self.head(self.norm(h).mean(axis=1))


class OwnAttention(nn.Module):
    """One head written by hand, with a causal mask that adds `hidden` to the scores."""

    def __init__(self, width, scale=1.0, hidden=-1e9):
        self.q, self.k, self.v = (nn.Linear(width, width) for _ in "qkv")
        self.scale, self.hidden = scale / width**0.5, hidden

    def forward(self, x):
        scores = self.q(x) @ self.k(x).swapaxes(-1, -2) * self.scale
        mask = np.triu(np.full(scores.shape[-2:], self.hidden, "float32"), 1)
        return F.softmax(scores + mask, -1) @ self.v(x)


def cnn(depth=2, width=4, activation="relu", norm=False, classes=3):
    layers = []
    for i in range(depth):
        layers.append(nn.Conv2d(width if i else 1, width, 3, padding=1))
        layers += [nn.BatchNorm2d(width), activation] if norm else [activation]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, classes))


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype("float32")


class Model(nn.Module):
    """`f(self, x)`, with the given parts."""

    def __init__(self, f, **parts):
        vars(self).update(parts, f=f)

    def forward(self, x):
        return self.f(self, x)


def told(flow, words):
    return any(words in note for note in flow.notes)


def changed(model, f):
    for parameter in model.parameters():
        parameter.data = f(parameter)
    return model


def with_bias(model, layer, bias):
    model[layer].bias.data = np.full(model[layer].bias.shape, bias)
    return model
