"""Every layer, loss and optimizer is replayed by jit, and then follows the eager run."""

from functools import partial

import numpy as np
import pytest

import tinygrad_math as tm
from tinygrad_math import nn, optim
from tinygrad_math.nn import functional as F

pytestmark = pytest.mark.filterwarnings("error")

X = np.random.default_rng(0).normal(size=(8, 6, 3))
LABELS = X.argmax(axis=-1)
ONE_HOT = np.eye(3)[LABELS]


def run(make, compile_):
    """The results of a step on each batch, the state that they leave, and the calls of Python."""
    tm.manual_seed(0)
    model, step = make()
    compiled = compile_(step)
    results = [compiled(*batch).numpy() for batch in zip(X, LABELS, ONE_HOT, strict=True)]
    return [*results, *(x.numpy() for x in model.state_dict().values())], compiled


def assert_replays(make, backend):
    expected, _ = run(make, lambda step: lambda *batch: step(*map(tm.Tensor, batch)))
    found, compiled = run(make, partial(tm.jit, backend=backend))
    assert compiled._budget.eager_calls <= 3
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-8, atol=1e-10, strict=True)


def training(model, objective, method=optim.SGD, **options):
    optimizer = method(model.astype("float64").parameters(), **{"lr": 0.05, **options})

    def step(x, labels, one_hot):
        optimizer.zero_grad()
        values = objective(model(x), labels, one_hot)
        values.sum().backward()
        optim.clip_grad_norm(optimizer.params, 0.5)
        optimizer.step()
        return values

    return model, step


def squared(z, labels, one_hot):
    return F.mse_loss(z, one_hot)


@pytest.fixture(params=["numpy", "c"])
def backend(request):
    return request.param


def test_layers(backend):
    def make():
        layers = [nn.Standardize.fit(X), nn.Linear(3, 5), nn.BatchNorm1d(5), nn.PReLU(5)]
        layers += [nn.Dropout(0.3), nn.LayerNorm(5), nn.PReLU(), nn.RBF(5, 3)]
        return training(nn.Sequential(*layers), squared)

    assert_replays(make, backend)


def test_activations(backend):
    activations = [getattr(F, name) for name in nn.activation_modules.ACTIVATIONS]

    def every(z, labels, one_hot):
        return tm.stack([(phi(4 * z) * one_hot).mean() for phi in activations])

    assert_replays(lambda: training(nn.Linear(3, 3), every), backend)


def test_losses_and_metrics(backend):
    def every(z, labels, one_hot):
        regression = (F.mse_loss, F.squared_error, F.l1_loss, F.rmse_loss, F.huber_loss)
        values = [loss(z, one_hot) for loss in (*regression, F.mean_bias_error)]
        values += [F.hinge_loss(z, 2 * one_hot - 1), F.binary_cross_entropy_with_logits(z, one_hot)]
        values += [F.binary_cross_entropy(F.sigmoid(z), one_hot)]
        values += [F.accuracy(F.sigmoid(z[:, 0]), one_hot[:, 0])]
        for y in (labels, one_hot):
            values += [F.cross_entropy(z, y), F.cross_entropy(z, y, label_smoothing=0.1)]
            values += [F.cross_entropy(z, y, reduction="none")[0], F.accuracy(z, y)]
            values += [F.nll_loss(F.log_softmax(z), y), F.log_probability_loss(F.softmax(z), y)]
        return tm.stack(values)

    assert_replays(lambda: training(nn.Linear(3, 3), every), backend)


def test_a_neuron_graph(backend):
    def make():
        net = nn.NeuronGraph.from_mlp(nn.MLP([3, 2, 3], "tanh"))
        net.add("z", {"x0": 1, "y0": 2}, transfer=lambda x, w, b: tm.norm(x - w, axis=-1) + b)
        return training(net, squared, optim.Adam)

    assert_replays(make, backend)


@pytest.mark.parametrize(
    ("method", "options"),
    [
        (optim.SGD, {"momentum": 0.9, "nesterov": True, "weight_decay": 0.1}),
        (optim.SGD, {"momentum": 0.9, "dampening": 0.5, "maximize": True}),
        (optim.Adagrad, {"lr_decay": 0.1, "initial_accumulator_value": 0.2}),
        (optim.RMSprop, {"momentum": 0.5, "centered": True}),
        (optim.Adam, {"amsgrad": True, "betas": (0.8, 0.5)}),
        (optim.AdamW, {"lr": optim.schedules.warmup(optim.schedules.cosine(0.1, 5), 3)}),
    ],
)
def test_optimizers(method, options, backend):
    def make():
        model = nn.Linear(3, 3)
        model.unused = nn.Parameter(1.0)
        return training(model, squared, method, **options)

    assert_replays(make, backend)


def test_compiled_and_eager_steps_take_turns_through_changes_of_state(backend):
    def weights(compile_):
        tm.manual_seed(0)
        model = nn.Sequential(nn.Linear(3, 3), nn.Dropout(0.5)).astype("float64")
        adam = optim.Adam(model.parameters(), 0.1)

        def step(x, labels):
            adam.zero_grad()
            F.cross_entropy(model(x), labels).backward()
            adam.step()

        compiled, saved = compile_(step), (model.state_dict(), adam.state_dict())
        for change in (
            lambda: None,
            lambda: model.load_state_dict(saved[0]),
            lambda: setattr(adam, "lr", 0.02),
            lambda: adam.load_state_dict(saved[1]),
            lambda: setattr(adam, "weight_decay", 0.1),
            model.eval,
        ):
            change()
            for f in (compiled, compiled, compiled, step, compiled, step, step, compiled):
                f(X[0], LABELS[0])
        return model[0].weight.numpy()

    np.testing.assert_allclose(weights(partial(tm.jit, backend=backend)), weights(lambda f: f))


def test_a_bad_label_stops_a_replay_before_any_change(backend):
    model, step = training(nn.Linear(3, 3), lambda z, labels, _: F.cross_entropy(z, labels))
    step = tm.jit(step, backend)
    for batch in zip(X, LABELS, ONE_HOT, strict=True):
        step(*batch)
    before = model.weight.tolist()
    with pytest.raises(ValueError, match=r"label 3 .* 0 to 2"):
        step(X[0], LABELS[0] * 0 + 3, ONE_HOT[0])
    assert model.weight.tolist() == before


def test_a_neuron_added_after_compiling_is_seen():
    net = nn.gate("nand")
    compiled = tm.jit(net)
    assert [compiled([1, 1]).item() for _ in range(4)] == [0] * 4
    net.add("not", {"nand": -2}, 1, "step")
    assert compiled([1, 1]).item() == 1
