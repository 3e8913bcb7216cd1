"""Each optimizer against PyTorch's: live where it is installed, and always against its record."""

import copy
import pickle

import numpy as np
import pytest

import tinygrad_math as tm
from tinygrad_math import optim

START = [[0.5, -1.0, 2.0], 0.3]

# Each case ends with w[0] and b after 100 steps of `path` in PyTorch 2.13.
CASES = [
    ("SGD", {}, (0.496505093853, 0.471100234338)),
    ("SGD", {"lr": 0.01, "momentum": 0.9, "weight_decay": 0.1}, (0.583447536052, 0.580624044788)),
    ("SGD", {"lr": 0.01, "momentum": 0.9, "nesterov": True}, (0.846330581344, 0.840891073655)),
    (
        "SGD",
        {"lr": 0.001, "momentum": 0.5, "dampening": 0.3, "maximize": True},
        (0.572698165276, -0.136263091935),
    ),
    ("Adagrad", {}, (0.48814003437, 0.456083841588)),
    (
        "Adagrad",
        {"lr_decay": 0.1, "weight_decay": 0.1, "initial_accumulator_value": 0.5},
        (0.483195325758, 0.365381574958),
    ),
    ("RMSprop", {}, (0.804530745564, 0.776281688587)),
    (
        "RMSprop",
        {"lr": 0.001, "alpha": 0.9, "momentum": 0.5, "centered": True, "eps": 0.01},
        (0.591820240078, 0.699353132419),
    ),
    ("Adam", {}, (0.475751688676, 0.381971039757)),
    (
        "Adam",
        {"lr": 0.05, "betas": (0.8, 0.9), "eps": 0.001, "weight_decay": 0.1, "amsgrad": True},
        (0.694979744432, 0.685944430847),
    ),
    ("AdamW", {}, (0.475303618095, 0.381666681851)),
    ("AdamW", {"lr": 0.05, "weight_decay": 0.3}, (0.517801916016, 0.479409078475)),
]


def path(w, b, optimizer, steps=range(100)):
    """The points visited on a curved surface. At times b has no gradient, and so sits out."""
    points = []
    for i in steps:
        optimizer.zero_grad()
        ((w - (b if i % 7 else 1)) ** 2 * (2 + w.sin())).mean().backward()
        optimizer.step()
        points.append([*w.tolist(), b.item()])
    return np.array(points)


def ours(name, options):
    w, b = (tm.Tensor(x, requires_grad=True) for x in START)
    return w, b, getattr(optim, name)([w, b], **options)


def theirs(name, options):
    torch = pytest.importorskip("torch")
    w, b = (torch.tensor(x, dtype=torch.float64, requires_grad=True) for x in START)
    return w, b, getattr(torch.optim, name)([w, b], **options)


@pytest.mark.parametrize(("name", "options", "end"), CASES)
def test_every_step_follows_pytorch(name, options, end):
    expected = path(*theirs(name, options))
    np.testing.assert_allclose(path(*ours(name, options)), expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize(("name", "options", "end"), CASES)
def test_the_end_is_the_one_recorded_from_pytorch(name, options, end):
    np.testing.assert_allclose(path(*ours(name, options))[-1, [0, 3]], end, rtol=0, atol=1e-9)


@pytest.mark.parametrize(("name", "options", "end"), CASES)
def test_a_state_dict_continues_the_run_with_its_settings(name, options, end):
    w, b, first = ours(name, options)
    path(w, b, first, range(40))
    second = getattr(optim, name)([w, b], lr=123)
    second.load_state_dict(first.state_dict())
    np.testing.assert_allclose(path(w, b, second, range(40, 100))[-1, [0, 3]], end, atol=1e-9)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_goes_on_alone(clone):
    run = ours("Adam", {"lr": optim.schedules.cosine(0.1, 20)})
    path(*run, range(5))
    twin = clone(run)
    np.testing.assert_array_equal(path(*twin, range(5, 9)), path(*run, range(5, 9)))


def step(optimizer, gradient=1.0):
    for p in optimizer.params:
        p.grad = np.full(p.shape, gradient)
    optimizer.step()


def test_the_rate_and_the_settings_can_change_between_steps():
    w = tm.Tensor(0.0, requires_grad=True)
    sgd, seen = optim.SGD([w, w], lr=1), []
    for name, value in [("lr", 2), ("lr", lambda i: 10 * i), ("lr", 1), ("momentum", 0.5)] * 2:
        setattr(sgd, name, value)
        step(sgd)
        seen.append(w.item())
    assert seen[:5] == [-2, -12, -13, -14, -17]
    assert sgd.lr == 1


def test_parameters_that_are_assigned_or_cast_between_steps_are_followed():
    model = tm.nn.Linear(1, 1)
    sgd = optim.SGD(model.parameters(), lr=1, momentum=0.5)
    step(sgd)
    held, model.bias.data = model.bias.data, [10.0]
    step(sgd)
    assert model.bias.item() == 8.5 and held.item() == -1
    model.astype("float64")
    step(sgd, 1e-10)
    assert model.bias.item() == 8.5 - (0.75 + 1e-10)


def test_mixed_dtypes_and_large_and_empty_parameters():
    starts = [np.arange(100_000.0), np.ones((2, 3), "float32").T, np.zeros((0, 2)), np.ones(())]
    params = [tm.Tensor(x, requires_grad=True) for x in starts]
    sgd = optim.SGD(params, lr=0.25)
    for _ in range(2):
        sgd.zero_grad()
        sum((p * p).sum() for p in params).backward()
        sgd.step()
    for p, start in zip(params, starts, strict=True):
        np.testing.assert_array_equal(p.numpy(), start / 4, strict=True)


def test_snapshots_and_old_graphs_are_safe_from_a_step():
    w = tm.Tensor([3.0], requires_grad=True)
    sgd = optim.SGD([w], lr=1)
    step(sgd)
    y, snapshot, gradient = (w * w).sum(), w.detach(), w.grad
    step(sgd, 5)
    assert (snapshot.item(), gradient.item()) == (2, 1)
    with pytest.raises(RuntimeError, match="changed"):
        y.backward()


def test_moments_that_decay_reach_zero_and_do_not_stay_denormal():
    adam = optim.Adam([tm.Tensor([1.0], True, "float32")])
    for gradient in [1e-30] + [0] * 255:
        step(adam, gradient)
    assert adam.state_dict()["state"][0]["exp_avg"] == 0


def test_clipping():
    a, b, idle = (tm.Tensor(x, True, "float32") for x in ([0, 0], 0, 0))
    for scale in (1, 1e30):
        a.grad, b.grad = [3 * scale, 4 * scale], 12 * scale
        assert optim.clip_grad_norm([a, b, idle, a], 1.3).item() == pytest.approx(13 * scale)
        assert [*a.grad.tolist(), b.grad.item()] == pytest.approx([0.3, 0.4, 1.2])
    assert optim.clip_grad_norm(a, 10).item() == pytest.approx(0.5)
    assert a.grad.tolist() == pytest.approx([0.3, 0.4]) and idle.grad is None


@pytest.mark.parametrize(
    ("attempt", "error", "words"),
    [
        (lambda w: optim.SGD([]), ValueError, "no parameters"),
        (lambda w: optim.SGD(w), TypeError, "list of tensors"),
        (lambda w: optim.SGD(tm.nn.MLP([1, 1])), TypeError, r"model.parameters\(\)"),
        (lambda w: optim.SGD([w * 2]), TypeError, "leaves"),
        (lambda w: optim.SGD([w], lr=-1), ValueError, "learning rate"),
        (lambda w: optim.SGD([w], lr="0.1"), TypeError, "learning rate"),
        (lambda w: optim.SGD([w], nesterov=True), ValueError, "momentum"),
        (lambda w: optim.Adam([w], betas=(0.9, 1)), ValueError, r"betas\[1\].*below 1"),
        (lambda w: optim.Adam([w], betas=0.9), ValueError, "pair"),
        (lambda w: optim.RMSprop([w], eps=np.nan), ValueError, "eps"),
        (lambda w: step(optim.SGD([w], lr=lambda i: np.nan)), ValueError, "learning rate"),
        (lambda w: optim.clip_grad_norm([w], -1), ValueError, "max_norm"),
        (
            lambda w: optim.SGD([w]).load_state_dict(optim.Adam([w]).state_dict()),
            ValueError,
            "Adam.*SGD",
        ),
    ],
)
def test_bad_arguments_are_named(attempt, error, words):
    w = tm.Tensor([1.0], requires_grad=True)
    with pytest.raises(error, match=words):
        attempt(w)
    assert w.item() == 1
