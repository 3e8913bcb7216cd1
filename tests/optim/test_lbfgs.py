import copy
import functools
import pickle

import numpy as np
import pytest

import tinygrad_math as tm
from tinygrad_math import nn, optim
from tinygrad_math.nn import functional as F

pytestmark = pytest.mark.filterwarnings("error")

EXACT = {"tolerance_grad": 1e-12, "tolerance_change": 0}
X = np.random.default_rng(0).normal(size=(30, 3))
Y = np.sin(X[:, :1]) + X[:, 1:2] * X[:, 2:]


def rosenbrock(w):
    return (100 * (w[1:] - w[:-1] ** 2) ** 2 + (1 - w[:-1]) ** 2).sum()


def bowl(w):
    return ((w - 1) ** 4).sum() + (w[1:] * w[:-1]).sum() / 4 + (w**2).sum()


def closure_of(optimizer, loss):
    def closure():
        optimizer.zero_grad()
        value = loss()
        value.backward()
        return value

    return closure


def problem(f, start, dtype=None, **options):
    w = nn.Parameter(start, dtype=dtype)
    lbfgs = optim.LBFGS([w], **options)
    return w, lbfgs, closure_of(lbfgs, lambda: f(w))


def network(**options):
    tm.manual_seed(0)
    model = nn.MLP([3, 5, 1], activation="tanh").astype("float64")
    lbfgs = optim.LBFGS(model.parameters(), **{"max_iter": 4, "history_size": 6} | options)
    return model, lbfgs


def train(model, lbfgs, steps, wrap=lambda f: f):
    closure = wrap(closure_of(lbfgs, lambda: F.mse_loss(model(X), Y)))
    for _ in range(steps):
        lbfgs.step(closure)
    return np.concatenate([p.numpy() for p in model.parameters()], axis=None)


@pytest.mark.parametrize(
    ("f", "options"),
    [
        (rosenbrock, {}),
        (rosenbrock, {"history_size": 2}),
        (rosenbrock, {"lr": 0.01}),
        (rosenbrock, {"lr": 30}),
        (bowl, {"lr": 0.3, "line_search_fn": None}),
        (bowl, {"lr": 0.3, "line_search_fn": None, "max_eval": 3}),
        (bowl, {"tolerance_grad": 0.1}),
        (bowl, {"tolerance_change": 0.01}),
    ],
)
def test_the_trajectory_is_pytorchs(f, options):
    torch = pytest.importorskip("torch")
    options = {"max_iter": 5, "max_eval": 200, "line_search_fn": "strong_wolfe"} | options
    start = [-1.2, 1.0, 0.5, -0.3]
    w, ours, closure = problem(f, start, **options)
    v = torch.tensor(start, dtype=torch.float64, requires_grad=True)
    theirs = torch.optim.LBFGS([v], **options)
    for _ in range(4):
        expected = theirs.step(closure_of(theirs, lambda: f(v))).item()
        assert ours.step(closure).item() == pytest.approx(expected, rel=1e-7)
        np.testing.assert_allclose(w.numpy(), v.detach().numpy(), atol=1e-7)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-10), ("float32", 1e-4)])
def test_it_finds_rosenbrocks_minimum(dtype, tolerance):
    w, lbfgs, closure = problem(rosenbrock, [-1.2, 1.0], dtype, max_iter=200, **EXACT)
    with tm.no_grad():
        lbfgs.step(closure)
    assert w.dtype == dtype
    np.testing.assert_allclose(w.numpy(), 1, atol=tolerance)


def test_a_tiny_loss_is_minimised_like_any_other():
    options = {"max_iter": 200, "tolerance_grad": 0, "tolerance_change": 0}
    w, lbfgs, closure = problem(lambda w: 1e-14 * rosenbrock(w), [-1.2, 1.0], **options)
    lbfgs.step(closure)
    np.testing.assert_allclose(w.numpy(), 1, atol=1e-8)


def test_logistic_regression_agrees_with_scipy():
    minimize = pytest.importorskip("scipy.optimize").minimize
    signed = X * np.sign(Y)
    found = minimize(lambda w: np.logaddexp(0, -signed @ w).sum() + w @ w, np.zeros(3), tol=1e-12)
    w, lbfgs, closure = problem(
        lambda w: F.softplus(-signed @ w).sum() + w @ w, np.zeros(3), **EXACT
    )
    lbfgs.step(closure)
    np.testing.assert_allclose(w.numpy(), found.x, atol=1e-6)


@pytest.mark.parametrize("search", ["strong_wolfe", None])
@pytest.mark.parametrize("outside", [np.nan, np.inf, -np.inf])
def test_it_backs_off_from_a_loss_that_is_not_finite(search, outside):
    visited = []

    def f(w):  # 100 w − ln w is least at 1 / 100
        visited.append(w.item())
        return tm.where(w > 0, 100 * w - tm.log(w), outside)

    w, lbfgs, closure = problem(f, 0.5, max_iter=100, line_search_fn=search, **EXACT)
    lbfgs.step(closure)
    assert min(visited) < 0
    assert w.item() == pytest.approx(0.01)


@pytest.mark.parametrize("search", ["strong_wolfe", None])
def test_it_warns_and_stays_where_every_move_meets_nan(search):
    w, lbfgs, closure = problem(lambda w: w + w**1.5, 0.0, line_search_fn=search)
    with pytest.warns(RuntimeWarning, match="could not move") as caught:
        lbfgs.step(closure)
    assert (w.item(), w.grad.item()) == (0, 1) and caught[0].filename == __file__


def test_an_error_in_the_closure_leaves_no_trial_weights():
    def f(w):
        if w.item() != 3:
            raise KeyboardInterrupt
        return w**2

    w, lbfgs, closure = problem(f, 3.0)
    with pytest.raises(KeyboardInterrupt):
        lbfgs.step(closure)
    assert w.item() == 3


def test_a_parameter_frozen_between_steps_stays():
    a, b = nn.Parameter(3.0), nn.Parameter(-2.0)
    lbfgs = optim.LBFGS([a, b], max_iter=2, **EXACT)
    closure = closure_of(lbfgs, lambda: (a - b) ** 2 + b**4)
    lbfgs.step(closure)
    b.requires_grad, frozen = False, b.item()
    for _ in range(10):
        lbfgs.step(closure)
    assert b.item() == frozen and a.item() == pytest.approx(frozen)


def test_a_schedule_gives_each_steps_rate():
    options = {"max_iter": 1, "line_search_fn": None}
    w, lbfgs, closure = problem(lambda w: w**2 / 2, 1.0, lr=[0.5, 0.1].__getitem__, **options)
    lbfgs.step(closure), lbfgs.step(closure)
    assert w.item() == pytest.approx(0.5 * 0.9)


@pytest.mark.parametrize("backend", ["numpy", "auto"])
def test_a_compiled_closure_is_replayed(backend):
    compiled = functools.partial(tm.jit, backend=backend)  # a warning would say that it is not
    np.testing.assert_allclose(train(*network(), 20, compiled), train(*network(), 20), atol=1e-5)


def test_a_compiled_step_runs_eagerly_and_says_why():
    w, lbfgs, closure = problem(rosenbrock, [-1.2, 1.0], **EXACT)
    step = tm.jit(lambda: lbfgs.step(closure))
    with pytest.warns(tm.NotCompiledWarning, match="only the closure"):
        for _ in range(5):
            step()
    np.testing.assert_allclose(w.numpy(), 1, atol=1e-8)


@pytest.mark.parametrize("before", [0, 3])
@pytest.mark.parametrize("way", ["state_dict", "pickle", "deepcopy", "checkpoint"])
def test_a_resumed_run_is_the_unbroken_one(way, before, tmp_path):
    model, lbfgs = network()
    train(model, lbfgs, before)
    other = network(max_iter=1, line_search_fn=None)
    if way == "state_dict":
        other[0].load_state_dict(model.state_dict())
        other[1].load_state_dict(lbfgs.state_dict())
    elif way == "checkpoint":
        tm.save(model, tmp_path / "run", lbfgs)
        tm.load(tmp_path / "run", *other)
    else:
        pair = model, lbfgs
        other = pickle.loads(pickle.dumps(pair)) if way == "pickle" else copy.deepcopy(pair)
    np.testing.assert_allclose(train(*other, 2), train(model, lbfgs, 2), atol=1e-12)


def test_a_state_that_does_not_fit_changes_nothing():
    _, saved, closure = problem(rosenbrock, [-1.2, 1.0], max_iter=3)
    saved.step(closure)
    _, lbfgs, _ = problem(rosenbrock, [0.0, 0.0, 0.0])
    with pytest.raises(ValueError, match="Build the optimizer"):
        lbfgs.load_state_dict(saved.state_dict())
    assert lbfgs.max_iter == 20


def test_mistakes_are_named():
    w, lbfgs, closure = problem(tm.log, -1.0)
    with pytest.raises(ValueError, match="cannot start"):
        lbfgs.step(closure)
    with pytest.raises(RuntimeError, match="no gradient"):
        lbfgs.step(lambda: w**2)
    with pytest.raises(TypeError, match="returned None"):
        lbfgs.step(lambda: (w**2).backward())
    with pytest.raises(TypeError, match="takes a function"):
        lbfgs.step(w**2)
    for name in ("line_search_fn", "max_iter", "history_size", "max_eval", "tolerance_grad"):
        with pytest.raises(ValueError, match=name):
            optim.LBFGS([w], **{name: -1})
    model, lbfgs = network()
    with pytest.raises(TypeError, match=r"step\(closure\)"):
        tm.fit(model, X, Y, loss=F.mse_loss, optimizer=lbfgs, epochs=1)
