import functools

import torch
import torch._dynamo  # an optimizer would import it later, and that would count as its memory
from torch import func, nn
from torch.nn import functional as F

from .. import formulas
from ..workloads import LEARNING_RATE, Workload
from . import torch_pretrained

ACTIVATIONS = {"relu": torch.relu, "tanh": torch.tanh, "sigmoid": torch.sigmoid, "gelu": F.gelu}


def make(workload: Workload, compiled: bool = False):
    batches = [tuple(map(_tensor, batch)) for batch in workload.batches()]
    fast = functools.partial(torch.compile, fullgraph=True, dynamic=False, disable=not compiled)
    if workload.kind == "distilgpt2":
        return torch.inference_mode()(torch_pretrained.distilgpt2(workload)), batches
    if workload.kind == "resnet18":
        model = fast(torch_pretrained.resnet18(workload), options={"freezing": True})
        return torch.inference_mode()(model), batches
    params = [tuple(map(_tensor, layer)) for layer in workload.weights()]
    if workload.kind == "predict":
        return torch.inference_mode()(lambda x: mlp(workload.activation, params, x)), batches
    if workload.kind == "per-sample":
        gradients = func.vmap(func.grad(functools.partial(classifier, workload)), (None, 0, 0))
        return fast(lambda x, y: [g for layer in gradients(params, x, y) for g in layer]), batches

    params = [tuple(map(nn.Parameter, layer)) for layer in params]
    adam = torch.optim.Adam([p for layer in params for p in layer], lr=LEARNING_RATE, fused=True)
    loss_of = fast(lambda *batch: LOSSES[workload.kind](workload, params, *batch))

    def step(*batch):
        adam.zero_grad()
        loss = loss_of(*batch)
        loss.backward()
        adam.step()
        return loss.detach()

    return step, batches


def _tensor(array) -> torch.Tensor:
    x = torch.tensor(array)
    return x.to(memory_format=torch.channels_last) if x.ndim == 4 else x


def scan(f, carry, xs=None, length=None):
    ys = []
    for x in range(length) if xs is None else xs:
        carry, y = f(carry, x)
        ys.append(y)
    return carry, torch.stack(ys)


def mlp(activation: str, params, x):
    for layer in params[:-1]:
        x = ACTIVATIONS[activation](F.linear(x, *layer))
    return F.linear(x, *params[-1])


def mse(w, params, x, y):
    return F.mse_loss(mlp(w.activation, params, x), y)


def classifier(w, params, x, y):
    return F.cross_entropy(mlp(w.activation, params, x), y)


def pinn(w, params, x, y):
    def total(x):
        return mlp(w.activation, params, x).sum()

    if torch.compiler.is_compiling():  # torch.compile cannot differentiate its own backward pass
        return F.mse_loss(func.grad(lambda x: func.grad(total)(x).sum())(x), y)
    x = x.detach().requires_grad_()
    (slope,) = torch.autograd.grad(total(x), x, create_graph=True)
    return F.mse_loss(torch.autograd.grad(slope.sum(), x, create_graph=True)[0], y)


def names(w, params, x, y):
    return F.cross_entropy(mlp("tanh", params[1:], F.embedding(x, *params[0]).flatten(1)), y)


def convnet(w, params, x, y):
    layers = iter(params)
    for stage in w.stages:
        for _ in stage:
            x = F.conv2d(x, *next(layers), padding=w.padding).relu_()
        x = F.max_pool2d(x, 2)
    return F.cross_entropy(mlp("relu", list(layers), x.flatten(1)), y)


def lstm(w, params, x, y):
    """`torch.lstm` is the fused kernel that nn.LSTM calls."""
    table, cell, head = params
    zeros = torch.zeros(1, len(x), w.hidden)
    options = {"num_layers": 1, "dropout": 0, "bidirectional": False, "batch_first": False}
    states = torch.lstm(F.embedding(x.T, *table), (zeros, zeros), cell, True, train=True, **options)
    return F.cross_entropy(F.linear(states[0].flatten(0, 1), *head), y.view_as(x).T.flatten())


def gpt(w, params, x, y):
    def norm(layer, x):
        return F.layer_norm(x, (w.width,), *layer)

    (table,), (places,), *blocks, last_norm, head = params
    x = (F.embedding(x, table) + places).flatten(0, 1)
    for i in range(0, len(blocks), 6):
        packed, out, up, down, norm1, norm2 = blocks[i : i + 6]
        qkv = F.linear(norm(norm1, x), *packed).view(w.batch, w.length, 3, w.heads, -1)
        q, k, v = (part.transpose(1, 2) for part in qkv.unbind(2))
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + F.linear(mixed.transpose(1, 2).reshape(x.shape), *out)
        x = x + mlp("gelu", [up, down], norm(norm2, x))
    return F.cross_entropy(F.linear(norm(last_norm, x), *head), y)


def neural_ode(w, params, start, path):
    return formulas.path_error(scan, lambda y: mlp(w.activation, params, y), start, path, 1)


def gaussian_process(w, params, x, y):
    def solve(a, b):
        return torch.linalg.solve_triangular(a, b[:, None], upper=False)[:, 0]

    return formulas.gaussian_process(torch, solve, torch.eye(len(x)), *params[0], x, y)


def ensemble(w, params, x, y):
    return ((func.vmap(lambda p: mlp(w.activation, p, x))(params) - y) ** 2).mean()


LOSSES = {
    "mse": mse,
    "cross_entropy": classifier,
    "pinn": pinn,
    "names": names,
    "convnet": convnet,
    "lstm": lstm,
    "gpt": gpt,
    "ode": lambda w, params, x, y: formulas.lotka_volterra(torch, scan, *params[0], x, y),
    "neural-ode": neural_ode,
    "kalman": lambda w, params, ys: formulas.kalman(torch, scan, *params[0], ys),
    "gp": gaussian_process,
    "ensemble": ensemble,
}
