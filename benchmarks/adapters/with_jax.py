import functools

import jax
import jax.numpy as jnp
import optax
from jax import lax

from .. import formulas
from ..workloads import LEARNING_RATE, Workload

ACTIVATIONS = {
    "relu": jax.nn.relu,
    "tanh": jnp.tanh,
    "sigmoid": jax.nn.sigmoid,
    "gelu": functools.partial(jax.nn.gelu, approximate=False),
}


def make(workload: Workload, asynchronous: bool = True):
    jax.config.update("jax_cpu_enable_async_dispatch", asynchronous)  # tiny steps do better without
    jax.config.update("jax_enable_x64", workload.dtype == "float64")
    params = [_laid_out(workload, layer) for layer in workload.weights()]
    batches = workload.batches()
    if workload.kind == "convnet":
        batches = [(x.transpose(0, 2, 3, 1), y) for x, y in batches]
    params, batches = jax.tree.map(jnp.array, (params, batches))
    loss_of = functools.partial(LOSSES[workload.kind], workload)
    if workload.kind == "per-sample":
        return _per_sample(loss_of, params, batches[0]), batches

    adam = optax.adam(LEARNING_RATE)
    # A flat list spares each call the walk through optax's nested state.
    state, structure = jax.tree.flatten((params, adam.init(params)))

    @functools.partial(jax.jit, donate_argnums=0)
    def update(state, *batch):
        params, moments = jax.tree.unflatten(structure, state)
        loss, grads = jax.value_and_grad(loss_of)(params, *batch)
        changes, moments = adam.update(grads, moments)
        return jax.tree.leaves((optax.apply_updates(params, changes), moments)), loss

    def step(*batch):
        nonlocal state
        state, loss = update(state, *batch)
        return loss

    return step, batches


def _per_sample(loss_of, params, batch):
    """Each result is written over the last, since fresh pages would take most of the time."""

    @functools.partial(jax.jit, donate_argnums=0, keep_unused=True)
    def gradients(spent, *arguments):
        return jax.tree.leaves(jax.vmap(jax.grad(loss_of), (None, 0, 0))(*arguments))

    last = gradients([], params, *batch)

    def step(*batch):
        nonlocal last
        return (last := gradients(last, params, *batch))

    return step


def _laid_out(workload: Workload, layer: tuple) -> tuple:
    """Matrices as (in, out), and kernels as (height, width, in, out)."""
    if len(layer) == 1 or workload.kind == "kalman":
        return layer
    if workload.kind == "ensemble":
        return layer[0].mT, layer[1]
    return tuple(x.transpose(2, 3, 1, 0) if x.ndim == 4 else x.T for x in layer)


def affine(layer, x):
    return x @ layer[0] + layer[1]


def mlp(activation: str, params, x):
    for layer in params[:-1]:
        x = ACTIVATIONS[activation](affine(layer, x))
    return affine(params[-1], x)


def cross_entropy(logits, y):
    return optax.softmax_cross_entropy_with_integer_labels(logits, y).mean()


def mse(w, params, x, y):
    return jnp.mean((mlp(w.activation, params, x) - y) ** 2)


def classifier(w, params, x, y):
    return cross_entropy(mlp(w.activation, params, x), y)


def pinn(w, params, x, y):
    def slope(x):
        return jax.jvp(lambda x: mlp(w.activation, params, x), (x,), (jnp.ones_like(x),))[1]

    return jnp.mean((jax.jvp(slope, (x,), (jnp.ones_like(x),))[1] - y) ** 2)


def names(w, params, x, y):
    return cross_entropy(mlp("tanh", params[1:], params[0][0][x].reshape(len(x), -1)), y)


def convnet(w, params, x, y):
    layers, padding, layout = iter(params), [(w.padding,) * 2] * 2, ("NHWC", "HWIO", "NHWC")
    for stage in w.stages:
        for _ in stage:
            kernel, b = next(layers)
            x = lax.conv_general_dilated(x, kernel, (1, 1), padding, dimension_numbers=layout)
            x = jax.nn.relu(x + b)
        rows, columns = x.shape[1] // 2, x.shape[2] // 2
        x = x[:, : 2 * rows, : 2 * columns].reshape(len(x), rows, 2, columns, 2, -1).max((2, 4))
    x = x.transpose(0, 3, 1, 2).reshape(len(x), -1)
    return cross_entropy(mlp("relu", list(layers), x), y)


def lstm(w, params, x, y):
    (table,), (w_in, w_state, b_in, b_state), head = params

    def cell(state, drive):
        i, f, g, o = jnp.split(drive + state[0] @ w_state, 4, axis=1)
        c = jax.nn.sigmoid(f) * state[1] + jax.nn.sigmoid(i) * jnp.tanh(g)
        h = jax.nn.sigmoid(o) * jnp.tanh(c)
        return (h, c), h

    zeros = jnp.zeros((len(x), w.hidden))
    states = lax.scan(cell, (zeros, zeros), table[x.T] @ w_in + (b_in + b_state))[1]
    return cross_entropy(affine(head, states), y.reshape(x.shape).T)


def gpt(w, params, x, y):
    def norm(layer, x):
        return jax.nn.standardize(x, epsilon=1e-5) * layer[0] + layer[1]

    (table,), (places,), *blocks, last_norm, head = params
    x = (table[x] + places).reshape(-1, w.width)
    for i in range(0, len(blocks), 6):
        packed, out, up, down, norm1, norm2 = blocks[i : i + 6]
        qkv = affine(packed, norm(norm1, x)).reshape(w.batch, w.length, 3, w.heads, -1)
        mixed = jax.nn.dot_product_attention(*jnp.unstack(qkv, axis=2), is_causal=True)
        x = x + affine(out, mixed.reshape(x.shape))
        x = x + mlp("gelu", [up, down], norm(norm2, x))
    return cross_entropy(affine(head, norm(last_norm, x)), y)


def neural_ode(w, params, start, path):
    return formulas.path_error(lax.scan, lambda y: mlp(w.activation, params, y), start, path, 1)


def gaussian_process(w, params, x, y):
    solve = functools.partial(jax.scipy.linalg.solve_triangular, lower=True)
    return formulas.gaussian_process(jnp, solve, jnp.eye(len(x)), *params[0], x, y)


LOSSES = {
    "mse": mse,
    "cross_entropy": classifier,
    "per-sample": classifier,
    "pinn": pinn,
    "names": names,
    "convnet": convnet,
    "lstm": lstm,
    "gpt": gpt,
    "ode": lambda w, params, x, y: formulas.lotka_volterra(jnp, lax.scan, *params[0], x, y),
    "neural-ode": neural_ode,
    "kalman": lambda w, params, ys: formulas.kalman(jnp, lax.scan, *params[0], ys),
    "gp": gaussian_process,
    "ensemble": lambda w, params, x, y: jax.vmap(lambda p: mse(w, p, x, y))(params).mean(),
}
