"""How each stored object was made, so that the tests can make it afresh and compare.

The pickles name this module, and the functions and classes in it that play a user's code. Add to
it freely, but do not move, rename or alter what a release has stored. Weights are set by formula,
so that nothing depends on how a layer draws its first ones.
"""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

import tinygrad_math as tm
from tinygrad_math import nn, optim
from tinygrad_math.interop.sklearn import MLPClassifier, MLPRegressor
from tinygrad_math.nn import functional as F
from tinygrad_math.optim import schedules

X = 2 * np.sin(np.arange(1.0, 25.0) ** 2).reshape(8, 3)
Y = np.cos(X[:, :2] + X[:, 1:])
LABELS = np.array(["a", "b", "c", "a", "b", "c", "a", "b"])
FRAME = pd.DataFrame(X, columns=["p", "q", "r"])
POINT = np.array([[0.3, 0.9, 0.55], [0.7, 0.2, 1.1]])


# A user's code


def cube(x, scale=1.0):
    return scale * x**3


def cube_rule(g, out, x, scale=1.0):
    return g * 3 * scale * x**2


def product_rules(g, out, a, b):
    return [g * b, g * a]


CUBE = tm.Op("cube", cube, [cube_rule], elementwise=True)
PRODUCT = tm.Op("add", np.multiply, product_rules, pure=False)  # a built-in op's name, on purpose


def ripple(z):
    return z + tm.sin(z) ** 2


@tm.jit
def decorated(z):
    return z * tm.tanh(z)


def distance(x, w, b):
    return tm.norm(x - w, axis=-1) + b


def halving(i):
    return 0.1 / 2**i


class Tagged(tm.Tensor):
    pass


class Residual(nn.Module):
    """With a shared layer, a frozen parameter, state, and a tensor that `forward` leaves."""

    def __init__(self):
        self.blocks = [nn.Linear(3, 3)] * 2
        self.extras = {"gain": nn.Parameter(0.5, requires_grad=False), "shift": tm.Tensor(0.25)}

    def forward(self, x):
        for block in self.blocks:
            x = x + self.extras["gain"] * F.relu(block(x))
        self.last = x.detach()
        return x + self.extras["shift"]


class Jitted(nn.Module):
    def __init__(self):
        self.layer = nn.Linear(3, 2)
        self.functions = [tm.jit(ripple), tm.jit(tm.tanh, backend="numpy", check=True), decorated]

    def forward(self, x):
        z = self.layer(x)
        return z + sum(f(z.detach()) for f in self.functions).detach()


# Tensors


def through_every_op(x):
    """A scalar whose graph holds every differentiable built-in op."""
    a, b = x[0], x[1]
    layer = nn.Linear(3, 2).astype("float64")
    unary = [
        *(tm.square, tm.sqrt, tm.abs, tm.sign, tm.exp, tm.expm1, tm.log, tm.log1p, tm.sin, tm.cos),
        *(tm.tan, tm.arctan, tm.sinh, tm.cosh, tm.tanh, tm.erf, tm.sigmoid, F.softplus, F.step),
    ]
    parts = [
        *(f(a) for f in unary),
        *(a - b, a / b, -a, a**3, a**b, a.copy(), tm.relu(a - b), tm.clip(a, 0.4, b + 0.1)),
        *(tm.maximum(a, b), tm.minimum(a, b), tm.where(a > b, a, 2 * b)),
        tm.Tensor(np.float32([1, 2, 3]), requires_grad=True).astype("float64") * a,
        *(tm.broadcast_to(a, (2, 3)).T, x[[1, 1, 0], ::-1], x[x > 0.6], x[None, ..., 1]),
        *(x.max(axis=1), x.min(axis=0, keepdims=True), x.mean(axis=0), x.cumsum(axis=1)),
        *(tm.norm(x, axis=1), F.softmax(x, axis=0), F.log_softmax(x), tm.logsumexp(x, axis=1)),
        *(x @ x.T, weighted(layer)(x)),
        F.mse_loss(a, b),
        F.binary_cross_entropy_with_logits(a, [0.0, 1.0, 1.0], reduction="sum"),
        F.cross_entropy(x, [2, 0]),
        F.cross_entropy(x, [1, 2], reduction="none", label_smoothing=0.1),
        tm.gradients(tm.norm(x[[0, 0], 1:]), [x], create_graph=True)[0],  # direction and scatter
    ]
    flat = tm.concatenate([part.reshape(-1) for part in parts])
    return (flat * np.cos(np.arange(flat.size))).sum()


def graph(function):
    x = tm.Tensor(POINT, requires_grad=True, name="x")
    y = function(x)
    y.name = "y"
    y.backward()
    return x, y


def stale():
    x, y = graph(tm.sum)
    x.data = 2 * POINT
    return y


def jit_result():
    f = tm.jit(ripple, backend="numpy")
    return [f(tm.Tensor(POINT, requires_grad=True)) for _ in range(3)][-1]


def leaves():
    tagged = Tagged([1.0, 2.0], requires_grad=True)
    tagged.unit, tagged.grad = "metres", [3.0, 4.0]
    return [
        tagged,
        nn.Parameter([1, 2], dtype="float32", name="w"),
        nn.Parameter(0.5, requires_grad=False),
        *(tm.Tensor(POINT, dtype=dtype) for dtype in ("float16", "int64", "uint8", "bool")),
        tm.Tensor(np.zeros((0, 2))),
    ]


TENSORS = {
    "every_op": partial(graph, through_every_op),
    "user_op": partial(graph, lambda x: PRODUCT(CUBE(x, scale=2.0), x).sum()),
    "stale": stale,
    "jit_result": jit_result,
    "leaves": leaves,
}


# Modules. Each takes X.


def weighted(model):
    for i, p in enumerate(model.parameters()):
        p.data = np.sin(i + 1.7 * np.arange(1, p.size + 1)).reshape(p.shape) / 2
    return model


def used(make, *args, **options):
    """A module that has run, and holds gradients."""
    model = weighted(make(*args, **options))
    for _ in range(3):
        y = model(tm.Tensor(X, requires_grad=True))
    if not isinstance(model, nn.Dropout):
        (y * y).sum().backward()
    return model


def neurons(transfer=None):
    net = nn.NeuronGraph(["p", "q", "r"])
    shared = nn.Parameter(1.0, name="p→h")
    net.add("h", {"p": shared, "q": shared}, bias=None, activation="tanh")
    net.add("u", {"h": 1, "r": 1}, activation=nn.LeakyReLU(0.2), transfer=transfer)
    net.add("v", {"h": 1, "p": 1})
    return net


def fitted(model, x, optimizer=None, **options):
    optimizer = optimizer or optim.SGD(model.parameters(), lr=0.1)
    options = {"epochs": 4, "shuffle": False, "progress": False, "backend": "numpy"} | options
    return tm.fit(model, x, Y, loss=F.mse_loss, optimizer=optimizer, **options)


def fitted_to_frame():
    model = weighted(nn.MLP([3, 2, 2], "tanh"))
    fitted(model, FRAME)
    return model


ACTIVATIONS = {
    **dict.fromkeys(["Identity", "Step", "BipolarStep", "ReLU", "Sigmoid", "Tanh", "Softplus"], ()),
    **dict.fromkeys(["Softsign", "SELU", "GELU", "SiLU", "Mish"], ()),
    "LeakyReLU": (0.2,),
    "BoundedReLU": (1.5,),
    "BoundedLeakyReLU": (1.5, 0.2),
    "ELU": (0.7,),
    "Softmax": (0,),
    "LogSoftmax": (0,),
}

MODULES = {
    **{name: partial(used, getattr(nn, name), *args) for name, args in ACTIVATIONS.items()},
    "Activation": partial(used, nn.Activation, tm.clip, min=-0.5, max=1.0),
    "Activation_of_an_op": partial(used, nn.Activation, tm.sin),
    "Activation_of_a_reduction": partial(used, nn.Activation, tm.logsumexp, axis=1),
    "Activation_of_a_method": partial(used, nn.Activation, tm.Tensor.flatten),
    "Activation_of_a_user_op": partial(used, nn.Activation, CUBE, scale=0.5),
    "BatchNorm1d": partial(used, nn.BatchNorm1d, 3, eps=0.01, momentum=0.3),
    "BatchNorm1d_evaluating": lambda: used(nn.BatchNorm1d, 3, affine=False).eval(),
    "Dropout": partial(used, nn.Dropout, 0.25),
    "LayerNorm": partial(used, nn.LayerNorm, 3, eps=0.01),
    "Linear": partial(used, nn.Linear, 3, 2, bias=False),
    "MLP": partial(used, nn.MLP, [3, 4, 2], "tanh", "softmax"),
    "Module": partial(used, Residual),
    "NeuronGraph": partial(used, neurons, distance),
    "PReLU": partial(used, nn.PReLU, 3),
    "RBF": partial(used, nn.RBF, 3, 2),
    "Sequential": partial(used, lambda: nn.Sequential(nn.Linear(3, 2), ripple, tm.exp, "elu")),
    "Standardize": partial(used, nn.Standardize.fit, FRAME),
    "fitted_to_frame": fitted_to_frame,
    "holding_jit": partial(used, Jitted),
}


def perceptron():
    corners = pd.DataFrame([[0, 0], [0, 1], [1, 0], [1, 1]], columns=["p", "q"])
    return nn.Perceptron(lr=0.5, max_epochs=50).fit(corners, ["no", "no", "no", "yes"])


def history():
    model = weighted(nn.Linear(3, 2))
    return fitted(model, X, epochs=50, validation=(X, -Y), metrics=[F.l1_loss], patience=2)


# Optimizers


def train(model, optimizer, steps):
    """The bias sits out every third step."""
    for i in steps:
        optimizer.zero_grad()
        F.mse_loss(model(X), Y).backward()
        if i % 3 == 1:
            model.bias.grad = None
        optimizer.step()
    return model, optimizer


def mid_run(kind, lr, steps=(0, 1, 2), **settings):
    model = weighted(nn.Linear(3, 2).astype("float64"))
    return train(model, kind(model.parameters(), lr, **settings), steps)


def after_compiled_steps():
    model = weighted(nn.Linear(3, 2))
    optimizer = optim.Adam(model.parameters(), schedules.cosine(0.1, 30))
    fitted(model, X, optimizer, batch_size=4)
    return model, optimizer


ALL_TAKE_PART = (0, 2, 3)

OPTIMIZERS = {
    **{
        name: partial(mid_run, getattr(optim, name), 0.05, ALL_TAKE_PART)
        for name in ("SGD", "Adagrad", "RMSprop", "Adam", "AdamW")
    },
    "SGD_step": partial(
        mid_run, optim.SGD, schedules.step(0.1, 2, 0.5), momentum=0.8, nesterov=True
    ),
    "SGD_own_schedule": partial(mid_run, optim.SGD, halving, momentum=0.5, dampening=0.2),
    "Adagrad_inverse_time": partial(
        mid_run, optim.Adagrad, schedules.inverse_time(0.1, 0.5), lr_decay=0.1, maximize=True
    ),
    "RMSprop_exponential": partial(
        mid_run, optim.RMSprop, schedules.exponential(0.02, 0.9), momentum=0.5, centered=True
    ),
    "Adam_cosine": partial(
        mid_run, optim.Adam, schedules.cosine(0.1, 9, 0.01), amsgrad=True, weight_decay=0.1
    ),
    "AdamW_warmup": partial(
        mid_run, optim.AdamW, schedules.warmup(schedules.cosine(0.1, 9), 4), betas=(0.8, 0.9)
    ),
    "Adam_compiled": after_compiled_steps,
}


# Estimators


def estimator(kind, x, y, **options):
    options = {"max_iter": 4, "batch_size": 3, "learning_rate_init": 0.02} | options
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return kind((3,), random_state=0, **options).fit(x, y)


ESTIMATOR_DATA = {
    "classifier": (X, LABELS),
    "multilabel_classifier": (FRAME, (Y > 0.5).astype(int)),
    "regressor": (X, Y),
    "poisson_regressor": (X, Y[:, 0] + 1),
}
ESTIMATORS = {
    name: partial(estimator, kind, *ESTIMATOR_DATA[name], **options)
    for name, kind, options in [
        ("classifier", MLPClassifier, {"activation": "tanh"}),
        ("multilabel_classifier", MLPClassifier, {"activation": ripple, "solver": "sgd"}),
        ("regressor", MLPRegressor, {"activation": "tanh", "solver": "sgd"}),
        ("poisson_regressor", MLPRegressor, {"activation": tm.sin, "loss": "poisson"}),
    ]
}

PICKLED = {
    "tensors": TENSORS,
    "modules": MODULES,
    "optimizers": OPTIMIZERS,
    "estimators": ESTIMATORS,
    "others": {"Perceptron": perceptron, "History": history},
}


def every_layer():
    """The Sequential only holds the layers. The tests run them one by one."""
    names = [*ACTIVATIONS, "BatchNorm1d", "BatchNorm1d_evaluating", "Dropout", "LayerNorm"]
    names += ["Linear", "MLP", "PReLU", "RBF", "Standardize", "fitted_to_frame"]
    return nn.Sequential(*(MODULES[name]() for name in names), used(neurons)), None


CHECKPOINTS = {
    "every_layer": every_layer,
    **{
        name: OPTIMIZERS[name]
        for name in ("SGD_step", "Adagrad", "RMSprop_exponential", "Adam_cosine", "AdamW")
    },
}
