"""What is timed, and at which sizes."""

import dataclasses

import numpy as np

from .families import (
    GPT,
    LSTM,
    MLP,
    ConvNet,
    Ensemble,
    GaussianProcess,
    Kalman,
    LotkaVolterra,
    Names,
    NeuralODE,
    Workload,
)
from .pretrained import DistilGPT2, ResNet18

LEARNING_RATE = 1e-3
SCALAR_WEIGHTS = np.linspace(-0.9, 0.9, 100).tolist()
SCALAR_INPUTS = [(0.5,), (-0.3,), (1.5,), (0.9,)]

MAIN = {
    "xor": MLP((2, 8, 1), batch=4, activation="tanh"),
    "moons": MLP((2, 16, 16, 1), batch=100),
    "digits": MLP((64, 64, 10), batch=32),
    "deep": MLP((32,) * 21 + (1,), batch=64, activation="tanh"),
    "pinn": MLP((1, 32, 32, 32, 1), "pinn", batch=128, activation="tanh"),
    "mnist": MLP((784, 256, 128, 10), batch=128),
    "wide": MLP((1024, 1024, 1024, 10), batch=512),
    "names": Names(27, 10, 200, length=3, batch=32),
    "lenet": ConvNet((1, 28, 28), ((6,), (16,)), 5, 0, (120, 84, 10), batch=64),
    "convnet": ConvNet((3, 32, 32), ((32, 32), (64, 64)), 3, 1, (10,), batch=32),
    "lstm": LSTM(65, 32, 128, length=64, batch=32),
    "gpt": GPT(65, 128, layers=4, heads=4, length=64, batch=12),
    "ode": LotkaVolterra(length=1000),
    "neural-ode": NeuralODE((2, 32, 2), length=100, batch=16, activation="tanh"),
    "kalman": Kalman(3, 2, length=100),
    "gp": GaussianProcess(batch=300),
    "per-sample": MLP((64, 64, 10), "per-sample", batch=128),
    "ensemble": Ensemble(32, (4, 16, 16, 1), batch=64),
    "predict": MLP((64, 64, 10), "predict"),
    "distilgpt2": DistilGPT2(length=32),
    "resnet18": ResNet18((224, 224)),
}

SIBLINGS = {
    "odd-small": MLP((13, 37, 21, 3), batch=50, activation="sigmoid"),
    "odd-deep": MLP((27,) * 17 + (2,), batch=57, activation="tanh"),
    "odd-pinn": MLP((1, 27, 41, 27, 1), "pinn", batch=111, activation="tanh"),
    "odd-mnist": MLP((693, 301, 99, 13), batch=117),
    "odd-wide": MLP((901, 1100, 999, 7), batch=450),
    "odd-names": Names(31, 7, 171, length=5, batch=27),
    "odd-lenet": ConvNet((1, 29, 33), ((7,), (13,)), 6, 0, (97, 59, 9), batch=47),
    "odd-convnet": ConvNet((3, 30, 22), ((19, 29), (41, 59)), 5, 2, (11,), batch=27),
    "odd-lstm": LSTM(71, 27, 111, length=75, batch=29),
    "odd-gpt": GPT(71, 105, layers=3, heads=5, length=75, batch=11),
    "odd-ode": LotkaVolterra(length=777),
    "odd-neural-ode": NeuralODE((3, 27, 3), length=123, batch=13, activation="tanh"),
    "odd-kalman": Kalman(5, 3, length=77),
    "odd-gp": GaussianProcess(batch=257),
    "odd-per-sample": MLP((51, 75, 7), "per-sample", batch=111),
    "odd-ensemble": Ensemble(27, (5, 19, 13, 1), batch=57),
    "odd-predict": MLP((13, 37, 21, 3), "predict", activation="tanh"),
    "odd-distilgpt2": DistilGPT2(length=111),
    "odd-resnet18": ResNet18((187, 251)),
}
"""Sizes that nothing is tuned on. They show whether the gains hold away from the main ones."""

OTHERS = {
    "digits-labels": MLP((64, 64, 10), "cross_entropy", batch=32),
    "digits-float64": MLP((64, 64, 10), batch=32, dtype="float64"),
    "gelu": MLP((100, 200, 200, 7), "cross_entropy", batch=96, activation="gelu"),
    "deep-x10": MLP((32,) * 201 + (1,), batch=64, activation="tanh"),
    "scalar": Workload(dtype="float64"),
}

WORKLOADS = MAIN | SIBLINGS | OTHERS


def find(name: str) -> Workload:
    """A workload, or one that is larger: "lstm:length:10" has ten times the length of "lstm"."""
    if ":" not in name:
        return WORKLOADS[name]
    name, axis, factor = name.split(":")
    size = getattr(WORKLOADS[name], axis) * int(factor)
    return dataclasses.replace(WORKLOADS[name], **{axis: size})
