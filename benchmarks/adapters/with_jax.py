import functools

import jax
import jax.numpy as jnp
import optax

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
    activation = ACTIVATIONS[workload.activation]

    def forward(params, x):
        for w, b in params[:-1]:
            x = activation(x @ w + b)
        return x @ params[-1][0] + params[-1][1]

    def loss_of(params, x, y):
        if workload.kind == "cross_entropy":
            return optax.softmax_cross_entropy_with_integer_labels(forward(params, x), y).mean()
        if workload.kind == "mse":
            return jnp.mean((forward(params, x) - y) ** 2)

        def slope(x):
            return jax.jvp(lambda x: forward(params, x), (x,), (jnp.ones_like(x),))[1]

        return jnp.mean((jax.jvp(slope, (x,), (jnp.ones_like(x),))[1] - y) ** 2)

    adam = optax.adam(LEARNING_RATE)
    params = [(jnp.array(w.T), jnp.array(b)) for w, b in workload.weights()]
    # A flat list spares each call the walk through optax's nested state.
    state, structure = jax.tree.flatten((params, adam.init(params)))

    @functools.partial(jax.jit, donate_argnums=0)
    def update(state, x, y):
        params, moments = jax.tree.unflatten(structure, state)
        loss, grads = jax.value_and_grad(loss_of)(params, x, y)
        changes, moments = adam.update(grads, moments)
        return jax.tree.leaves((optax.apply_updates(params, changes), moments)), loss

    def step(x, y):
        nonlocal state
        state, loss = update(state, x, y)
        return loss

    return step, [(jnp.array(x), jnp.array(y)) for x, y in workload.batches()]
