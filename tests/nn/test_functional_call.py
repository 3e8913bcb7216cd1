import collections
import threading

import numpy as np
import pytest

import tinygrad_math as tm
from tinygrad_math import nn

pytestmark = pytest.mark.filterwarnings("error")

X, Y = np.random.default_rng(0).normal(size=(2, 6, 2))


class Scale(nn.Module):
    def __init__(self, w=2.0):
        self.w = nn.Parameter(w)

    def forward(self, x, shift=0.0):
        return self.w * x + shift


def maml(call, grad, params, x, y):
    """The loss on new data, after two steps of descent on the old."""
    for _ in range(2):
        slopes = grad(lambda p: ((call(p, x) - y) ** 2).mean())(params)
        params = {name: w - 0.3 * slopes[name] for name, w in params.items()}
    return ((call(params, x + 1) - y) ** 2).mean()


@pytest.mark.parametrize("backend", ["eager", "numpy", "auto"])
def test_maml_gradients_are_pytorchs(backend):
    torch = pytest.importorskip("torch")
    model = nn.MLP([2, 4, 2], activation="tanh").astype("float64")
    theirs = torch.nn.Sequential(torch.nn.Linear(2, 4), torch.nn.Tanh(), torch.nn.Linear(4, 2))

    def our_loss(p, x, y):
        return maml(lambda p, x: nn.functional_call(model, p, x), tm.grad, p, x, y)

    def their_loss(p, x, y):
        return maml(lambda p, x: torch.func.functional_call(theirs, p, x), torch.func.grad, p, x, y)

    ours, rng = tm.jit(tm.grad(our_loss), backend=backend), np.random.default_rng(1)
    for _ in range(5):
        params = {name: rng.normal(size=p.shape) for name, p in model.named_parameters()}
        tensors = {name: torch.tensor(w) for name, w in params.items()}
        expected = torch.func.grad(their_loss)(tensors, torch.tensor(X), torch.tensor(Y))
        for name, g in ours(params, X, Y).items():
            np.testing.assert_allclose(g.numpy(), expected[name].numpy(), rtol=1e-9, atol=1e-12)
    assert backend != "auto" or ours.source


def test_tied_weights_to_the_third_derivative():
    model = nn.Sequential(Scale(), Scale(), Scale())
    model[2].w = model[1].w = model[0].w

    def f(w):  # 5 w³
        return nn.functional_call(model, {"1.w": w}, tm.Tensor(5.0))

    assert f(3.0).item() == 135
    assert tm.grad(tm.grad(tm.grad(f)))(3.0).item() == 30
    w = tm.Tensor(1.0)
    assert nn.functional_call(model, {"0.w": w, "2.w": w}, 5.0).item() == 5
    with pytest.raises(ValueError, match=r"'0\.w' and '2\.w' are one tied"):
        nn.functional_call(model, {"0.w": w, "2.w": w + 1}, 5.0)


def test_parameters_that_are_not_given_are_the_models_own():
    model, w = nn.Sequential(Scale(2.0), Scale(3.0)), nn.Parameter(7.0)
    nn.functional_call(model, {"0.w": w}, (5.0,)).backward()
    assert (w.grad.item(), model[0].w.grad, model[1].w.grad.item()) == (15, None, 35)


def test_arguments_and_whole_numbers():
    model = Scale()
    assert nn.functional_call(model, {"w": 3.0}, (model.w,), {"shift": 1}).item() == 7
    layer = nn.Linear(1, 1)
    assert nn.functional_call(layer, {"weight": [[3]]}, [[0.5]]).item() == 1.5


def test_every_way_from_self_leads_to_the_given_tensor():
    class Model(nn.Module):
        def __init__(self):
            self.inner = inner = Scale()
            inner.parent = self
            self.pair = collections.namedtuple("Pair", "w other")(inner.w, None)
            self.table = collections.OrderedDict(a=[inner.w])
            self.layer = nn.Activation(self.method)

        def method(self, x):
            return self.inner.parent.inner(x)

        def forward(self, x):
            (w,) = self.parameters()
            nested = nn.functional_call(self.inner, {"w": w * w}, x)
            return self.layer(x) * self.pair.w * self.table["a"][0] * w * nested  # w⁶

    def f(v):
        return nn.functional_call(Model(), {"inner.w": v + 2}, tm.Tensor(1.0))

    assert tm.grad(f)(1.0).item() == 6 * 3**5


def test_a_forward_that_gets_past_self_is_refused():
    model = Scale()
    model.forward = lambda x: model.w * x
    with pytest.raises(RuntimeError, match="own 'w' through a closure"):
        nn.functional_call(model, {"w": 3.0}, 1.0)
    model.forward = lambda x: setattr(model.w, "data", x)
    with pytest.raises(RuntimeError, match="assigns to 'w'"):
        nn.functional_call(model, {}, 1.0)
    assert model.w.item() == 2


@pytest.mark.parametrize("backend", ["eager", "numpy"])
def test_running_statistics_learn_only_if_given(backend):
    model, mean = nn.BatchNorm1d(2, momentum=0.5), tm.Tensor(np.zeros(2, np.float32))
    call = tm.jit(lambda x: nn.functional_call(model, {"running_mean": mean}, x), backend=backend)
    for _ in range(4):
        call(X)
    np.testing.assert_allclose(mean.numpy(), X.mean(axis=0) * 15 / 16, rtol=1e-5)
    assert model.running_mean.tolist() == [0, 0] and model.running_var.tolist() == [1, 1]


def test_a_replay_follows_the_model():
    model = nn.Sequential(Scale(2.0), Scale(3.0), nn.Dropout(1.0)).eval()
    call = tm.jit(lambda w: nn.functional_call(model, {"0.w": w}, 1.0), backend="numpy")
    changes = [
        (lambda: None, 3),
        (lambda: setattr(model[1].w, "data", 4.0), 4),
        (lambda: model.__setitem__(1, Scale(5.0)), 5),
        (model.train, 0),
    ]
    for change, factor in changes:
        change()
        assert [call(float(w)).item() for w in range(4)] == [factor * w for w in range(4)]


def test_predict_reaches_the_called_model():
    class Outer(nn.Module):
        def __init__(self):
            self.inner = nn.Sequential(Scale(), nn.Dropout(1.0))

        def forward(self, x):
            return nn.functional_call(self.inner, {"0.w": 3.0}, x)

    assert Outer().predict([1.0]).tolist() == [3] and Outer()([1.0]).tolist() == [0]


def test_another_thread_and_an_error_see_the_model_unchanged():
    seen = []

    class Failing(Scale):
        def forward(self, x):
            self.last = x
            thread = threading.Thread(target=lambda: seen.append(Scale.forward(model, 1).item()))
            thread.start()
            thread.join()
            raise ZeroDivisionError(self.w.item())

    model = Failing()
    w = model.w
    with pytest.raises(ZeroDivisionError, match="9"):
        nn.functional_call(model, {"w": 9.0}, 1.0)
    assert seen == [2] and list(vars(model)) == ["w"] and model.w is w


def test_mistakes_are_named():
    model = nn.MLP([2, 3, 1])
    with pytest.raises(ValueError, match=r"'0\.wieght'.*nearest are \['0\.weight'"):
        nn.functional_call(model, {"0.wieght": np.ones((3, 2))}, X)
    with pytest.raises(ValueError, match=r"'0\.bias' has the shape \(3,\).*\(1,\)"):
        nn.functional_call(model, {"0.bias": [1.0]}, X)
    with pytest.raises(TypeError, match="named_parameters"):
        nn.functional_call(model, model.parameters(), X)
