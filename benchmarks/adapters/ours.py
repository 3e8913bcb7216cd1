import tempfile
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

import tinygrad_math as tm
from demos import distilgpt2, resnet18
from tinygrad_math import jit, nn, optim  # jit now, so that its import is not measured
from tinygrad_math.nn import functional as F

from .. import formulas
from ..workloads import LEARNING_RATE, SCALAR_INPUTS, SCALAR_WEIGHTS, Workload


def make(workload: Workload, compiled: bool = False):
    if workload.kind == "predict":
        return network(workload).predict, workload.batches()
    if workload.kind == "scalar":
        step, batches = _scalar(), SCALAR_INPUTS
    else:
        builds = {"per-sample": _per_sample, "resnet18": _resnet18, "distilgpt2": _distilgpt2}
        step, batches = builds.get(workload.kind, _training)(workload), workload.batches()
        batches = batches if compiled else [tuple(map(tm.Tensor, batch)) for batch in batches]
    return (jit(step, backend="c") if compiled else step), batches


class LSTM(nn.Module):
    def __init__(self, w: Workload) -> None:
        super().__init__()
        self.embed = nn.Embedding(w.tokens, w.width)
        self.lstm = nn.LSTM(w.width, w.hidden, batch_first=True)
        self.head = nn.Linear(w.hidden, w.tokens)

    def forward(self, x):
        return self.head(self.lstm(self.embed(x))[0]).reshape(x.shape[0] * x.shape[1], -1)


class GPT(nn.Module):
    def __init__(self, w: Workload) -> None:
        super().__init__()
        self.embed, self.places = nn.Embedding(w.tokens, w.width), nn.Embedding(w.length, w.width)
        options = {"dropout": 0, "activation": "gelu", "batch_first": True, "norm_first": True}
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(w.width, w.heads, 4 * w.width, **options)
            for _ in range(w.layers)
        )
        self.norm, self.head = nn.LayerNorm(w.width), nn.Linear(w.width, w.tokens)

    def forward(self, x):
        x = self.embed(x) + self.places.weight
        for block in self.blocks:
            x = block(x, is_causal=True)
        return self.head(self.norm(x)).reshape(x.shape[0] * x.shape[1], -1)


def _convnet(w: Workload) -> nn.Module:
    layers, shapes = [], (weight.shape for weight, _ in w.weights())
    for stage in w.stages:
        for out in stage:
            layers += [nn.Conv2d(next(shapes)[1], out, w.kernel, padding=w.padding), nn.ReLU()]
        layers.append(nn.MaxPool2d(2))
    return nn.Sequential(*layers, nn.Flatten(), nn.MLP([next(shapes)[1], *w.head]))


def _names(w: Workload) -> nn.Module:
    mlp = nn.MLP([w.length * w.width, w.hidden, w.tokens], "tanh")
    return nn.Sequential(nn.Embedding(w.tokens, w.width), nn.Flatten(), mlp)


def _mlp(w: Workload) -> nn.Module:
    return nn.MLP(w.sizes, w.activation)


def network(w: Workload) -> nn.Module:
    build = {"names": _names, "convnet": _convnet, "lstm": LSTM, "gpt": GPT}.get(w.kind, _mlp)
    model = build(w).astype(w.dtype)
    model.load_state_dict(dict(zip(model.state_dict(), w.arrays(), strict=True)))
    return model


def _network_loss(w: Workload):
    model = network(w)

    def pinn(x, y):
        x = tm.Tensor(x, requires_grad=True)
        (slope,) = tm.gradients(model(x).sum(), [x], create_graph=True)
        return F.mse_loss(tm.gradients(slope.sum(), [x], create_graph=True)[0], y)

    losses = {
        "pinn": pinn,
        "mse": lambda x, y: F.mse_loss(model(x), y),
        "neural-ode": lambda x, y: formulas.path_error(tm.scan, model, x, y, 1),
    }
    return model.parameters(), losses.get(w.kind, lambda x, y: F.cross_entropy(model(x), y))


def _loss(w: Workload):
    """The parameters, and the loss as a function of a batch."""
    if w.kind not in ("ode", "kalman", "gp", "ensemble"):
        return _network_loss(w)
    params = [nn.Parameter(array) for array in w.arrays()]
    if w.kind == "ode":
        return params, lambda x, y: formulas.lotka_volterra(tm, tm.scan, *params, x, y)
    if w.kind == "kalman":
        return params, lambda ys: formulas.kalman(tm, tm.scan, *params, ys)
    if w.kind == "gp":
        eye = np.eye(w.batch, dtype=w.dtype)
        return params, lambda x, y: formulas.gaussian_process(tm, _solve_lower, eye, *params, x, y)
    model = _mlp(w)
    named = dict(zip(model.state_dict(), params, strict=True))
    losses = tm.vmap(
        lambda p, x, y: F.mse_loss(nn.functional_call(model, p, x), y), (0, None, None)
    )
    return params, lambda x, y: losses(named, x, y).mean()


def _solve_lower(a, b):
    return tm.linalg.solve_triangular(a, b, lower=True)


def _training(workload: Workload):
    params, loss_of = _loss(workload)
    adam = optim.Adam(params, lr=LEARNING_RATE)

    def step(*batch):
        adam.zero_grad()
        loss = loss_of(*batch)
        loss.backward()
        adam.step()
        return loss

    return step


def _per_sample(workload: Workload):
    model = network(workload)
    params = {name: p.detach() for name, p in model.named_parameters()}

    def loss_of(params, x, y):
        return F.cross_entropy(nn.functional_call(model, params, x[None]), y[None])

    gradients = tm.vmap(tm.grad(loss_of), (None, 0, 0))
    return lambda x, y: list(gradients(params, x, y).values())


def _loaded(workload: Workload, build) -> nn.Module:
    """From a safetensors file, which is how users get such weights."""
    with tempfile.TemporaryDirectory() as folder:
        save_file(workload.state(), path := Path(folder, "model.safetensors"))
        return tm.load(path, build()).eval()


def _resnet18(workload: Workload):
    model = _loaded(workload, resnet18.ResNet18)
    return tm.no_grad()(lambda x: model(x))


def _distilgpt2(workload: Workload):
    """The demo's cache grows. This one has all its slots from the start, so that it compiles."""
    model, length = _loaded(workload, distilgpt2.GPT2), workload.length
    cache = [tm.Tensor(np.concatenate([x, 0 * x], axis=2)) for x in workload.cache()]
    seen, slots = tm.Tensor(0, dtype=int), tm.Tensor(np.arange(2 * length))

    @tm.no_grad()
    def step(token):
        at, seen.data = length + seen % length, seen + 1
        x = model.wte(token) + model.wpe(at)
        for block, past in zip(model.h, cache, strict=True):
            qkv = block.attn["c_attn"](block.ln_1(x)).reshape(3, workload.heads, 1, -1)
            past.data = tm.where((slots == at)[:, None], qkv[1:], past)
            mixed = F.scaled_dot_product_attention(qkv[0], *past, (slots <= at)[None])
            x = x + block.attn["c_proj"](mixed.reshape(1, -1))
            hidden = F.gelu(block.mlp["c_fc"](block.ln_2(x)), approximate="tanh")
            x = x + block.mlp["c_proj"](hidden)
        return F.linear(model.ln_f(x), model.wte.weight)

    return step


def _scalar():
    weights = [tm.Tensor(w, requires_grad=True) for w in SCALAR_WEIGHTS]

    def step(x):
        for w in weights:
            w.grad = None
        loss = formulas.scalar_graph(weights, x)
        loss.backward()
        return loss + weights[-1].grad

    return step
