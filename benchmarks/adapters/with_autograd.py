import autograd.numpy as np
from autograd import elementwise_grad, value_and_grad
from autograd.scipy.special import erf, expit, logsumexp

from ..workloads import Workload
from .numpy_adam import Adam

ACTIVATIONS = {
    "relu": lambda z: z * (z > 0),
    "tanh": np.tanh,
    "sigmoid": expit,
    "gelu": lambda z: z * (1 + erf(z * 0.5**0.5)) / 2,
}


def make(workload: Workload):
    params = [array for w, b in workload.weights() for array in (w.T.copy(), b)]
    activation, adam = ACTIVATIONS[workload.activation], Adam(params)

    def forward(params, x):
        for i in range(0, len(params) - 2, 2):
            x = activation(np.dot(x, params[i]) + params[i + 1])
        return np.dot(x, params[-2]) + params[-1]

    @value_and_grad
    def loss_of(params, x, y):
        if workload.kind == "pinn":
            return np.mean((elementwise_grad(elementwise_grad(forward, 1), 1)(params, x) - y) ** 2)
        out = forward(params, x)
        if workload.kind == "cross_entropy":
            return np.mean(logsumexp(out, axis=1) - out[np.arange(len(y)), y])
        return np.mean((out - y) ** 2)

    def step(x, y):
        loss, grads = loss_of(params, x, y)
        adam.step(grads)
        return loss

    return step, workload.batches()
