from micrograd.engine import Value

from ..formulas import scalar_graph
from ..workloads import SCALAR_INPUTS, SCALAR_WEIGHTS, Workload


def make(workload: Workload):
    weights = [Value(w) for w in SCALAR_WEIGHTS]

    def step(x):
        for w in weights:
            w.grad = 0
        loss = scalar_graph(weights, x)
        loss.backward()
        return loss.data + weights[-1].grad

    return step, SCALAR_INPUTS
