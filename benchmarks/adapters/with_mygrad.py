import mygrad as mg
from mygrad.nnet import activations, losses

from ..workloads import Workload
from .numpy_adam import Adam

ACTIVATIONS = {"relu": activations.relu, "tanh": mg.tanh, "sigmoid": activations.sigmoid}


def make(workload: Workload):
    if workload.activation not in ACTIVATIONS:
        raise NotImplementedError(f"it has no {workload.activation}")
    mg.turn_memory_guarding_off()  # as its guide to performance advises
    params = [mg.tensor(array) for w, b in workload.weights() for array in (w.T.copy(), b)]
    activation, adam = ACTIVATIONS[workload.activation], Adam([p.data for p in params])

    def step(x, y):
        for i in range(0, len(params) - 2, 2):
            x = activation(mg.matmul(x, params[i]) + params[i + 1])
        out = mg.matmul(x, params[-2]) + params[-1]
        if workload.kind == "cross_entropy":
            loss = losses.softmax_crossentropy(out, y)
        else:
            loss = mg.mean(mg.square(out - y))
        loss.backward()
        adam.step([p.grad for p in params])
        return loss.data

    return step, workload.batches()
