"""`predict` compiles itself, and nothing but its speed shows that."""

import copy
import gc
import pickle
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tinygrad_math as tm
from tinygrad_math import nn
from tinygrad_math.compiler import budget, compiled
from tinygrad_math.nn import predicting

pytestmark = pytest.mark.filterwarnings("error")

X = np.array([[1.0, -2.0]])
SETTINGS = {"shift": 0.0}


@pytest.fixture(autouse=True, params=["numpy", "c"])
def soon(request, monkeypatch):
    monkeypatch.setattr(predicting, "OFTEN", 3)
    monkeypatch.setattr(budget, "BUILD_COST", 0 if request.param == "c" else 10**9)


@pytest.fixture
def plain_calls(monkeypatch):
    """Gets an item whenever `forward` is run for a prediction."""
    made, plainly, run = [], predicting._plainly, compiled.Recording.run
    monkeypatch.setattr(predicting, "_plainly", lambda *x: made.append(1) or plainly(*x))
    monkeypatch.setattr(compiled.Recording, "run", lambda *x: made.append(1) or run(*x))
    return made


class Net(nn.Module):
    def __init__(self):
        self.layers = nn.Sequential(nn.Linear(2, 2, bias=False), nn.Dropout(), nn.ReLU())
        self.layers[0].weight.data = [[3, 1], [1, 1]]
        self.scale = 1.0

    def forward(self, x):
        return self.layers(x) * self.scale + SETTINGS["shift"]


class Negated(Net):
    def forward(self, x):
        return -super().forward(x)


def hot(model, x=X):
    for _ in range(8):
        model.predict(x)
    return model


@pytest.mark.parametrize("x", [X, X.tolist(), X[0], X.astype(int)])
def test_it_stops_running_forward_and_returns_fresh_arrays(x, plain_calls):
    model = hot(Net(), x)
    plain_calls.clear()
    first, second = model.predict(x), model.predict(x)
    first[...] = 9
    assert not plain_calls and model.training
    np.testing.assert_array_equal(second, np.float32([1, 0]).reshape(np.shape(x)), strict=True)


CHANGES = {
    "values": (lambda m, _: setattr(m.layers[0].weight, "data", [[5, 1], [4, 1]]), [3, 2]),
    "in place": (lambda m, _: m.layers[0].weight.data.fill(-1), [1, 1]),
    "parameter": (lambda m, _: setattr(m.layers[0], "bias", nn.Parameter([1.0, 2.0])), [2, 1]),
    "attribute": (lambda m, _: setattr(m, "scale", 2.0), [2, 0]),
    "global": (lambda _, patch: patch.setitem(SETTINGS, "shift", 1.0), [2, 1]),
    "layer": (lambda m, _: m.layers.__setitem__(2, tm.square), [1, 1]),
    "new layer": (lambda m, _: m.layers.append(lambda x: x + 2), [3, 2]),
    "class": (lambda m, _: setattr(m, "__class__", Negated), [-1, 0]),
    "method": (lambda _, patch: patch.setattr(nn.Dropout, "forward", lambda _, x: -x), [0, 1]),
    "own method": (lambda m, _: setattr(m, "forward", lambda x: x), [1, -2]),
    "mode": (lambda m, _: m.eval().train(), [1, 0]),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_is_seen_at_once(name, monkeypatch):
    (change, expected), model = CHANGES[name], hot(Net())
    change(model, monkeypatch)
    assert [model.predict(X).tolist() for _ in range(4)] == [[expected]] * 4


def test_another_class_of_the_librarys_is_seen():
    model = hot(nn.Sequential(nn.Linear(2, 2)))
    model[0].p, model[0].inplace = 0.5, False
    hot(model)[0].__class__ = nn.Dropout
    assert model.predict(X).tolist() == X.tolist()


def test_a_cast_is_seen():
    assert hot(Net()).astype("float64").predict(X).dtype == np.float64


def test_what_cannot_be_replayed_runs_every_time_without_a_word(capsys):
    log = []
    positive = tm.Op("positive", lambda x: x[x > 0], None)
    printing = nn.Sequential(lambda x: print(end="!") or x)
    logging = nn.Sequential(lambda x: log.append(x * 2) or x)
    for model in map(hot, (printing, logging)):
        assert model.predict(-X).tolist() == [[-1, 2]]
    assert capsys.readouterr().out == "!" * 9 and len(log) == 9
    assert hot(nn.Sequential(lambda x: x if x.sum() > 0 else -x)).predict(-X).tolist() == [[-1, 2]]
    assert hot(nn.Sequential(positive)).predict(abs(X)).tolist() == [1, 2]


def test_a_forward_that_calls_backward_leaves_no_grad():
    class Slope(nn.Module):
        def __init__(self):
            self.k = nn.Parameter(3.0)

        def forward(self, x):
            x = tm.Tensor(x, requires_grad=True)
            (self.k * x * x).sum().backward()
            return x.grad

    model = hot(Slope())
    assert model.predict(X).tolist() == [[6, -12]] and model.k.grad is None


def test_a_forward_that_takes_a_derivative_compiles(plain_calls):
    def force(x):
        x = tm.Tensor(x, requires_grad=True)
        return -tm.gradients((x**3).sum(), [x], create_graph=True)[0]

    model = hot(nn.Sequential(force))
    plain_calls.clear()
    assert model.predict(2 * X).tolist() == [[-12, -48]] and not plain_calls


def test_an_override_of_train_is_called_every_time():
    modes = []

    class Noting(Net):
        def train(self, mode=True):
            modes.append(mode)
            return super().train(mode)

    hot(Noting())
    assert modes == [False, True] * 8


def test_several_outputs_keep_their_structure():
    model = hot(nn.Sequential(lambda x: {"sum": x.sum(), "both": (x, -x[0])}))
    found = model.predict(2 * X)
    assert found["sum"] == -2 and [x.tolist() for x in found["both"]] == [[[2, -4]], [-2, 4]]


def test_bad_input_raises_as_it_did_and_costs_nothing_later(plain_calls):
    model = hot(nn.Embedding(3, 2), np.array([1]))
    with pytest.raises(Exception) as plain:
        copy.deepcopy(model).predict(np.array([7]))
    with pytest.raises(plain.type) as caught:
        model.predict(np.array([7]))
    assert str(caught.value) == str(plain.value)
    plain_calls.clear()
    assert model.predict(np.array([2])).tolist() == [model.weight.tolist()[2]] and not plain_calls


def test_a_missing_compiler_gives_no_warning(monkeypatch):
    monkeypatch.setenv("CC", "no-compiler-for-predict")
    assert hot(Net()).predict(X).tolist() == [[1, 0]]
    assert "no-compiler-for-predict" not in compiled._reported


@pytest.mark.parametrize(
    "twin", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_a_copy_is_its_own_model(twin):
    other = twin(model := hot(Net()))
    other.scale = 2.0
    assert other.predict(X).tolist() == hot(other).predict(X).tolist() == [[2, 0]]
    assert model.predict(X).tolist() == [[1, 0]]
    assert list(other.state_dict()) == list(Net().state_dict())


def test_the_model_is_collected():
    weight = weakref.ref(hot(Net()).layers[0].weight)
    gc.collect()
    assert weight() is None


def test_no_attribute_is_added_while_they_are_iterated_over():
    names = iter(vars(model := Net()))
    hot(model)
    assert list(names) == ["layers", "scale"]


def test_threads_get_their_own_results():
    model, interval = Net(), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            found = list(pool.map(lambda k: model.predict(k * X)[0, 0], range(600)))
    finally:
        sys.setswitchinterval(interval)
    assert found == list(range(600))


def test_threads_need_not_take_turns():
    meeting = threading.Barrier(1)
    model = hot(nn.Sequential(lambda x: (meeting.wait(20), x)[1]))
    meeting = threading.Barrier(2)
    with ThreadPoolExecutor(2) as pool:
        assert [x.tolist() for x in pool.map(model.predict, [X, -X])] == [[[1, -2]], [[-1, 2]]]
