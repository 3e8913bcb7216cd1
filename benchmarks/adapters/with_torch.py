import torch
from torch import nn
from torch.nn import functional as F

from ..workloads import LEARNING_RATE, Workload

ACTIVATIONS = {"relu": nn.ReLU, "tanh": nn.Tanh, "sigmoid": nn.Sigmoid, "gelu": nn.GELU}


def make(workload: Workload, compiled: bool = False):
    layers = []
    for w, b in workload.weights():
        linear = nn.Linear(*w.shape[::-1])
        linear.weight, linear.bias = nn.Parameter(torch.tensor(w)), nn.Parameter(torch.tensor(b))
        layers += [linear, ACTIVATIONS[workload.activation]()]
    model = nn.Sequential(*layers[:-1])
    adam = torch.optim.Adam(model.parameters(), lr=LEARNING_RATE, fused=True)

    def curvature(x):
        if compiled:  # torch.compile cannot differentiate its own backward pass
            return torch.func.grad(lambda x: torch.func.grad(lambda x: model(x).sum())(x).sum())(x)
        x = x.detach().requires_grad_()
        (slope,) = torch.autograd.grad(model(x).sum(), x, create_graph=True)
        return torch.autograd.grad(slope.sum(), x, create_graph=True)[0]

    predict = curvature if workload.kind == "pinn" else model
    criterion = F.cross_entropy if workload.kind == "cross_entropy" else F.mse_loss

    def loss_of(x, y):
        return criterion(predict(x), y)

    if compiled:
        loss_of = torch.compile(loss_of, fullgraph=True, dynamic=False)

    def step(x, y):
        adam.zero_grad()
        loss = loss_of(x, y)
        loss.backward()
        adam.step()
        return loss.detach()

    return step, [(torch.tensor(x), torch.tensor(y)) for x, y in workload.batches()]
