"""Parameter groups: against PyTorch's, under `jit`, and through every way of storing them."""

import copy
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import safetensors
from numpy.testing import assert_allclose

import tinygrad_math as tm
from tinygrad_math import nn, optim
from tinygrad_math.compiler import recording
from tinygrad_math.nn import functional as F

pytestmark = pytest.mark.filterwarnings("error::tinygrad_math.NotCompiledWarning")

START = {"w": [0.5, -1.0, 2.0], "b": 0.3, "c": [0.2], "idle": [1.0]}

# The method, its arguments, and those of the first group.
CASES = [
    ("SGD", {"lr": 0.01}, {"lr": 0.02, "momentum": 0.9, "nesterov": True, "weight_decay": 0.1}),
    ("SGD", {"momentum": 0.9}, {"momentum": 0.5, "dampening": 0.3, "maximize": True}),
    ("Adagrad", {"initial_accumulator_value": 0.5}, {"lr": 0.1, "lr_decay": 0.1, "eps": 0.01}),
    ("RMSprop", {}, {"lr": 0.001, "alpha": 0.9, "momentum": 0.5, "centered": True}),
    ("Adam", {"lr": 0.01}, {"betas": (0.8, 0.9), "amsgrad": True, "weight_decay": 0.1}),
    ("AdamW", {"lr": 0.05, "weight_decay": 0.3}, {"weight_decay": 0.1, "lr": 0.02}),
]
each_case = pytest.mark.parametrize(("name", "shared", "own"), CASES)


class Surface(nn.Module):
    def __init__(self):
        vars(self).update({key: nn.Parameter(x) for key, x in START.items()})


def grouped(methods, params, name, shared, own):
    w, b, c, idle = params
    groups = [{"params": iter([c, idle, b]), **own}, {"params": w}, {"params": []}]
    return getattr(methods, name)(groups, **shared)


def stepper(params, optimizer):
    w, b, c, _ = params

    def step():
        optimizer.zero_grad()
        ((w - b) ** 2 * (2 + (w * c).sin())).mean().backward()
        optimizer.step()

    return step


def path(params, optimizer, steps, step=None):
    """The points visited, while the rates fall in the way that tutorials make them."""
    step, points = step or stepper(params, optimizer), []
    for _ in range(steps):
        step()
        for group in optimizer.param_groups:
            group["lr"] *= 0.99
        points.append(np.hstack([p.tolist() for p in params]))
    return points


@pytest.fixture
def recordings(monkeypatch):
    made, run = [], recording.Recording.run
    monkeypatch.setattr(recording.Recording, "run", lambda *args: made.append(1) or run(*args))
    return made


@each_case
@pytest.mark.parametrize("backend", [None, "numpy", "c"])
def test_every_step_follows_pytorch(name, shared, own, backend, recordings):
    torch = pytest.importorskip("torch")
    theirs = [torch.tensor(x, dtype=torch.float64, requires_grad=True) for x in START.values()]
    expected = path(theirs, grouped(torch.optim, theirs, name, shared, own), 100)
    optimizer = grouped(optim, ours := Surface().parameters(), name, shared, own)
    step = backend and tm.jit(stepper(ours, optimizer), backend)
    assert_allclose(path(ours, optimizer, 100, step), expected, rtol=0, atol=1e-9)
    assert len(recordings) <= 3


@each_case
@pytest.mark.parametrize("route", ["state_dict", "file", "pickle", "deepcopy"])
def test_a_stored_run_goes_on_as_one_that_never_stopped(name, shared, own, route, tmp_path):
    model = Surface()
    optimizer = grouped(optim, model.parameters(), name, shared, own)
    path(model.parameters(), optimizer, 5)
    twin = Surface()
    second = grouped(optim, twin.parameters(), name, {}, {})
    if route == "state_dict":
        twin.load_state_dict(model.state_dict())
        second.load_state_dict(optimizer.state_dict())
    elif route == "file":
        groups = [{"params": reversed(group["params"])} for group in second.param_groups]
        tm.save(model, tmp_path / "run", optimizer)
        tm.load(tmp_path / "run", twin, second := type(second)(groups))
    else:
        clone = copy.deepcopy if route == "deepcopy" else lambda x: pickle.loads(pickle.dumps(x))
        twin, second = clone((model, optimizer))
    assert_allclose(path(twin.parameters(), second, 5), path(model.parameters(), optimizer, 5))


def pair(first=(), second=(), method=optim.SGD, **shared):
    a, b = nn.Parameter(0.0), nn.Parameter(0.0)
    return method([{"params": [a], **dict(first)}, {"params": [b], **dict(second)}], **shared)


def moves(optimizer, step=None):
    """How far a gradient of 1 takes each parameter."""
    before = [p.item() for p in optimizer.params]
    for p in optimizer.params:
        p.grad = 1.0
    (step or optimizer.step)()
    return [x - p.item() for x, p in zip(before, optimizer.params, strict=True)]


@pytest.mark.parametrize("compiled", [False, True])
def test_settings_change_for_one_group_or_for_all(compiled):
    sgd = pair({"lr": lambda i: i + 1}, lr=8)
    step, (first, second) = tm.jit(sgd.step, "numpy") if compiled else None, sgd.param_groups
    assert [moves(sgd, step) for _ in range(4)] == [[i + 1, 8] for i in range(4)]
    sgd.load_state_dict(sgd.state_dict())
    first["lr"], second["maximize"] = 3, True
    assert (sgd.lr, sgd.maximize) == ((3, 8), (False, True))
    assert [moves(sgd, step) for _ in range(4)] == [[3, -8]] * 4
    sgd.lr, sgd.maximize = 2, False
    assert [moves(sgd, step) for _ in range(4)] == [[2, 2]] * 4
    assert repr(sgd).startswith("SGD(lr=(2.0, 2.0), momentum=(0.0, 0.0)")


def test_what_is_read_from_the_optimizer_can_be_assigned_back():
    adam = pair({"betas": (0.5, 0.6), "lr": abs}, method=optim.Adam, lr=1)
    before = {name: getattr(adam, name) for name in ("lr", "betas", "maximize")}
    adam.lr, adam.betas = [2, 3], (0.1, 0.2)
    assert (adam.lr, adam.betas) == ((2, 3), ((0.1, 0.2),) * 2)
    for name, value in before.items():
        setattr(adam, name, value)
    found = [(g["lr"], g["betas"], g["maximize"]) for g in adam.param_groups]
    assert found == [(abs, (0.5, 0.6), False), (1, (0.9, 0.999), False)]
    with pytest.raises(ValueError, match="each of the 2 groups"):
        adam.lr *= 2


@pytest.mark.parametrize("by_group", [True, False])
def test_a_compiled_step_may_set_the_rates_from_its_argument(by_group, recordings):
    sgd = pair()

    @tm.jit
    def step(lr):
        sgd.lr = lr
        if by_group:
            sgd.param_groups[1]["lr"] *= 2
        else:
            sgd.lr = lr, 2 * lr
        sgd.step()

    for lr in map(float, range(1, 9)):
        assert moves(sgd, lambda lr=lr: step(lr)) == [lr, 2 * lr]
    assert len(recordings) <= 3


@pytest.mark.parametrize("key", ["lr", "weight_decay"])
def test_a_compiled_function_sees_the_setting_that_it_reads(key):
    group = pair().param_groups[1]
    scaled = tm.jit(lambda x: x * group[key], "numpy")
    for value in [1, 1, 1, 1, 2, 3]:
        group[key] = value
        assert scaled(tm.Tensor(5.0)).item() == 5 * value


def test_a_compiled_function_sets_a_setting_on_every_call():
    sgd = pair()

    @tm.jit
    def decay(x):
        sgd.param_groups[1]["weight_decay"] = 0.5
        return x + 1

    for _ in range(5):
        sgd.weight_decay = 0.0
        decay(tm.Tensor(1.0))
        assert sgd.weight_decay == (0, 0.5)


def test_a_schedule_that_raises_moves_no_group():
    sgd = pair((), {"lr": lambda i: -1})
    with pytest.raises(ValueError, match="learning rate"):
        moves(sgd)
    assert [p.item() for p in sgd.params] == [0, 0]


def test_each_group_starts_its_own_accumulator():
    adagrad = pair({"initial_accumulator_value": 3}, method=optim.Adagrad, lr=1, eps=0)
    assert moves(adagrad) == [0.5, 1]


@pytest.mark.parametrize("method", [optim.AdamW, optim.LBFGS])
def test_one_group_is_a_plain_optimizer(method, tmp_path):
    model = nn.Linear(1, 1)
    optimizer = method([{"params": model.parameters(), "lr": 0.5}])
    (group,) = optimizer.param_groups
    assert optimizer.lr == 0.5 and list(group)[:2] == ["params", "lr"]
    group["lr"] = 0.25
    np.testing.assert_equal(optimizer.state_dict(), method(model.parameters(), 0.25).state_dict())
    tm.save(model, tmp_path / "run", optimizer)
    assert version(tmp_path / "run") == 1


def test_fit_stops_early_after_a_callback_has_replaced_a_groups_schedule():
    model, x = nn.Linear(1, 1), np.ones((4, 1))
    start = model.weight.item()
    sgd = optim.SGD([{"params": model.bias, "lr": lambda i: 0.25}, {"params": model.weight}], 0)

    def diverge(_):
        sgd.param_groups[0]["lr"] = 2

    options = {"loss": F.mse_loss, "epochs": 9, "patience": 2, "progress": False}
    history = tm.fit(model, x, x, optimizer=sgd, validation=(x, x), callback=diverge, **options)
    assert (history.best_epoch, sgd.lr, model.weight.item()) == (0, (2, 0), start)
    assert model.bias.item() == pytest.approx((1 - start) / 2)


def version(path):
    with safetensors.safe_open(path, "numpy") as file:
        return json.loads(file.metadata()["tinygrad_math"])["version"]


FORMAT_2 = Path(__file__).parents[1] / "training" / "format_2.safetensors"


def test_the_file_of_format_2_opens_for_good(tmp_path):
    """Never write this file again: it stands for those that users already hold.

    It is weight [1, 2] and bias 3 after one step of SGD on a gradient of 1. The bias has the rate
    2ⁱ and momentum 0.25, and the weight has the rate 0.5 and momentum 0.5.
    """
    model = tm.load(FORMAT_2)
    sgd = optim.SGD([{"params": model.bias, "lr": lambda i: 2.0**i}, {"params": model.weight}])
    tm.load(FORMAT_2, model, sgd)
    model.weight.grad, model.bias.grad = [[0, 0]], [0]
    sgd.step()
    assert (model.weight.tolist(), model.bias.tolist()) == ([[0.25, 1.25]], [1.5])
    tm.save(model, tmp_path / "run", sgd)
    assert version(FORMAT_2) == version(tmp_path / "run") == 2


@pytest.mark.parametrize(
    ("groups", "words"),
    [
        (lambda w, b: [b, w], r"groups of \[1, 1\], and this optimizer of \[2\]"),
        (lambda w, b: [{"params": w, "lr": abs}, {"params": b}], "same parameters in each group"),
        (lambda w, b: [{"params": b}, {"params": w}], "same schedule"),
    ],
)
def test_a_file_with_other_groups_changes_nothing(groups, words):
    model = nn.Linear(2, 1)
    sgd = optim.SGD(groups(*model.parameters()))
    before = sgd.state_dict()
    with pytest.raises(ValueError, match=words):
        tm.load(FORMAT_2, model, sgd)
    assert sgd.state_dict() == before and model.bias.item() == 0


def test_a_state_whose_last_group_does_not_fit_changes_nothing():
    sgd = pair(lr=1)
    with pytest.raises(ValueError, match="same schedule"):
        sgd.load_state_dict(pair({"lr": 5}, {"lr": abs}).state_dict())
    with pytest.raises(ValueError, match=r"groups of \[2\]"):
        sgd.load_state_dict(optim.SGD(sgd.params).state_dict())
    assert sgd.lr == (1, 1)


@pytest.mark.parametrize(
    ("attempt", "error", "words"),
    [
        (lambda w: pair({"betas": (0, 0)}), ValueError, "cannot set 'betas'.*'momentum'"),
        (lambda w: pair((), {"lr": -1}), ValueError, "In group 1: The learning rate"),
        (lambda w: pair({"nesterov": True}), ValueError, "In group 0: nesterov"),
        (lambda w: pair(method=optim.LBFGS), ValueError, "only one group"),
        (lambda w: optim.SGD([{"params": [w]}, {"params": w}]), ValueError, "groups 0 and 1"),
        (lambda w: optim.SGD([{"params": []}, {"params": []}]), ValueError, "no parameters"),
        (lambda w: optim.SGD([{"params": [w]}, w]), TypeError, "group 1 is"),
        (lambda w: optim.SGD([{"lr": 1}]), TypeError, 'with "params"'),
        (lambda w: optim.SGD({"params": [w]}), TypeError, "list of groups"),
        (lambda w: optim.SGD([{"params": nn.Linear(1, 1)}]), TypeError, r"parameters\(\)"),
        (lambda w: pair().param_groups[0].update(rate=1), ValueError, "cannot set 'rate'"),
        (lambda w: pair().param_groups[0].update(params=[w]), ValueError, "cannot set 'params'"),
        (lambda w: pair().param_groups[0].update(momentum=-1), ValueError, "momentum"),
        (lambda w: pair().param_groups[0].pop("lr"), TypeError, "keeps all its keys"),
    ],
)
def test_bad_groups_are_named(attempt, error, words):
    with pytest.raises(error, match=words):
        attempt(nn.Parameter(1.0))
