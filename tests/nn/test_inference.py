"""Models that take a derivative in `forward`, wherever the library runs them for their values."""

import tracemalloc
import warnings

import numpy as np
import pytest

import tinygrad_math as tm
from tinygrad_math import nn, optim
from tinygrad_math.nn import functional as F
from tinygrad_math.nn.probe import measured
from tinygrad_math.nn.run import running

pytestmark = pytest.mark.filterwarnings("error")

X = np.array([[1.0], [2.0], [-0.5]])
FORCE = 6 * X**2


def in_place(w, x):
    x.requires_grad = True
    return tm.gradients((w * x**3).sum(), [x], create_graph=True)[0]


def on_a_copy(w, x):
    return in_place(w, x.detach())


def second_order(w, x):
    x = tm.Tensor(x, requires_grad=True)
    (slope,) = tm.gradients((w * x**4 / 4).sum(), [x], create_graph=True)
    return tm.gradients(slope.sum(), [x], create_graph=True)[0]


def made_under_no_grad(w, x):
    with tm.no_grad():
        x = tm.Tensor(x, requires_grad=True)
    return tm.gradients((w * x**3).sum(), [x], create_graph=True)[0]


def of_a_parameter(w, x):
    return tm.gradients(w**3 / 2, [w], create_graph=True)[0] * x**2


def of_a_parameter_used_before_the_graph_woke(w, x):
    early, one = w**2, tm.Tensor(1.0, requires_grad=True)
    return tm.gradients(early * w * one / 2, [w], create_graph=True)[0] * x**2


def of_a_hidden_value(w, x):
    h = w * x
    return tm.gradients((h**3 / 2).sum(), [h], create_graph=True)[0]


def by_backward(w, x):
    x = tm.Tensor(x, requires_grad=True)
    (w * x**3).sum().backward()
    return x.grad * (w / 2)


def by_transform(w, x):
    return tm.grad(lambda x: (w * x**3).sum())(x)


class Force(nn.Module):
    """At w = 2, each of the functions above gives 6x²."""

    def __init__(self, function=on_a_copy):
        self.w, self.function = nn.Parameter(2.0), function

    def forward(self, x):
        return self.function(self.w, x)


each_way = pytest.mark.parametrize(
    "function",
    [
        *(in_place, on_a_copy, second_order, made_under_no_grad, of_a_parameter),
        *(of_a_parameter_used_before_the_graph_woke, of_a_hidden_value, by_backward, by_transform),
    ],
)


def fit(model, y=FORCE + 1, **options):
    defaults = {"loss": F.mse_loss, "epochs": 3, "batch_size": 2, "progress": False}
    sgd = optim.SGD(model.parameters(), 0)
    return tm.fit(model, X, y, optimizer=sgd, validation=(X, y), **defaults | options)


@each_way
def test_predict_gives_the_derivative_and_leaves_the_grads(function):
    model = Force(function)
    model.w.grad = 5.0
    np.testing.assert_allclose(model.predict(X), FORCE)
    with tm.no_grad():
        np.testing.assert_allclose(model.predict(X), FORCE)
        assert not (2 * model.w).requires_grad
    assert model.w.grad.item() == 5


@each_way
def test_predict_through_a_compiled_function(function):
    warnings.filterwarnings("ignore", "by_backward runs eagerly")  # it sets a parameter's .grad
    model = Force(tm.jit(function, backend="numpy"))
    for k in range(1, 6):
        np.testing.assert_allclose(model.predict(k * X), k * k * FORCE)


@each_way
@pytest.mark.parametrize("backend", ["auto", "numpy"])
def test_validation_and_metrics(function, backend):
    history = fit(model := Force(function), metrics=[F.l1_loss], backend=backend)
    assert history == {key: [1, 1, 1] for key in ["loss", "l1_loss", "val_loss", "val_l1_loss"]}
    assert model.w.grad is None


@each_way
def test_the_onnx_file(function, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    tm.export_onnx(model := Force(function), X[:2], tmp_path / "model.onnx")
    (found,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"input": X})
    np.testing.assert_allclose(found, FORCE)
    assert model.w.grad is None


@each_way
def test_the_layer_probe(function):
    model = Force(function)
    with tm.no_grad(), running(model, X, loss=lambda force: force.sum()) as run:
        found = measured(run)
    assert found.loss == pytest.approx(FORCE.sum()) and model.w.grad is None


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_an_estimator(solver):
    pytest.importorskip("sklearn")
    from tinygrad_math.interop.sklearn import MLPRegressor

    def tanh(z):  # as the slope of ln cosh z
        shift = tm.Tensor(np.zeros(z.shape), requires_grad=True)
        return tm.gradients(tm.log(tm.cosh(z + shift)).sum(), [shift], create_graph=True)[0]

    with pytest.warns(UserWarning, match="not converged"):
        fitted = MLPRegressor(3, tanh, solver=solver, max_iter=5, random_state=0).fit(X, X[:, 0])
    (w, v), (a, b) = fitted.coefs_, fitted.intercepts_
    np.testing.assert_allclose(fitted.predict(X), (np.tanh(X @ w + a) @ v + b).ravel())


def test_a_loss_and_a_metric_that_differentiate_the_prediction(monkeypatch):
    class Cube(Force):
        def forward(self, x):
            self.x = tm.Tensor(x, requires_grad=True)
            return self.w * self.x**3

    def residual(u, y):
        return F.mse_loss(tm.gradients(u.sum(), [model.x], create_graph=True)[0], y)

    model = Cube()
    monkeypatch.setattr(tm.training.evaluation, "_ROWS", 2)
    history = fit(model, loss=residual, metrics=[residual])
    assert history == {key: [1, 1, 1] for key in ["loss", "residual", "val_loss", "val_residual"]}


def test_a_derivative_in_a_new_variable_takes_one_run():
    runs = []
    Force(lambda w, x: runs.append(x) or second_order(w, x)).predict(X)
    assert len(runs) == 1


def test_a_run_that_starts_again_changes_state_once():
    class Counting(Force):
        def forward(self, x):
            self.calls = getattr(self, "calls", 0) + 1
            self.total.data = self.total + 1
            self.total.data = self.total * 2
            try:
                return of_a_parameter(self.w, x)
            except Exception:
                return x

    model = Counting()
    model.total = tm.Tensor(0.0)
    np.testing.assert_allclose(model.predict(X), FORCE)
    assert (model.calls, model.total.item()) == (1, 2)


def test_a_change_that_cannot_be_undone_is_named():
    total = tm.Tensor(0.0)

    def counting(w, x):
        total.data += 1
        return of_a_parameter(w, x)

    with pytest.raises(RuntimeError, match=r"in place at .*test_inference.*t.data = t \+ step"):
        Force(counting).predict(X)


def test_no_grad_inside_the_model_keeps_its_meaning():
    def partly_constant(w, x):
        with tm.no_grad():
            x = tm.Tensor(x, requires_grad=True)
            constant = x**2
        return tm.gradients((3 * w * constant * x).sum(), [x])[0]

    np.testing.assert_allclose(Force(partly_constant).predict(X), FORCE)


def test_an_ordinary_model_keeps_no_graph():
    model, x = nn.MLP([64] * 40), np.ones((1000, 64), "float32")
    tracemalloc.start()
    model.predict(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * x.nbytes


def test_a_line_search_sees_the_function_that_it_descends():
    def f(w):  # 6w², through a derivative
        one = tm.Tensor(1.0, requires_grad=True)
        return tm.gradients(6 * w**2 * one, [one], create_graph=True)[0]

    # Armijo's condition holds for rates up to 1 / 12.
    assert optim.gradient_descent(f, 1.0, "backtracking", 1).rates.tolist() == [1 / 16]
