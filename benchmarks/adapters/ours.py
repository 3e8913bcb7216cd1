import tinygrad_math as tm
from tinygrad_math import nn, optim
from tinygrad_math.nn import functional as F

from ..workloads import LEARNING_RATE, SCALAR_INPUTS, SCALAR_WEIGHTS, Workload, scalar_graph


def make(workload: Workload, compiled: bool = False):
    if workload.kind == "scalar":
        step, batches = _scalar(), SCALAR_INPUTS
    else:
        step, batches = _network(workload), workload.batches()
        batches = batches if compiled else [tuple(map(tm.Tensor, batch)) for batch in batches]
    return (tm.jit(step, backend="c") if compiled else step), batches


def _scalar():
    weights = [tm.Tensor(w, requires_grad=True) for w in SCALAR_WEIGHTS]

    def step(x):
        for w in weights:
            w.grad = None
        loss = scalar_graph(weights, x)
        loss.backward()
        return loss + weights[-1].grad

    return step


def _network(workload: Workload):
    model = nn.MLP(workload.sizes, workload.activation).astype(workload.dtype)
    values = [array for layer in workload.weights() for array in layer]
    model.load_state_dict(dict(zip(model.state_dict(), values, strict=True)))
    adam = optim.Adam(model.parameters(), lr=LEARNING_RATE)
    loss_of = F.cross_entropy if workload.kind == "cross_entropy" else F.mse_loss

    def curvature(x):
        x = tm.Tensor(x, requires_grad=True)
        (slope,) = tm.gradients(model(x).sum(), [x], create_graph=True)
        return tm.gradients(slope.sum(), [x], create_graph=True)[0]

    predict = curvature if workload.kind == "pinn" else model

    def step(x, y):
        adam.zero_grad()
        loss = loss_of(predict(x), y)
        loss.backward()
        adam.step()
        return loss

    return step
