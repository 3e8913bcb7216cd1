import copy
import pickle
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tinygrad_math as tm
from tinygrad_math import nn


class Parts(nn.Module):
    def __init__(self):
        self.parts = [nn.Linear(2, 3)]
        self.out = nn.Linear(3, 1)

    def forward(self, x):
        return self.out(self.parts[0](x))


def test_parameters_are_found_in_lists_and_dicts_and_counted_once():
    model = Parts()
    assert sum(p.size for p in model.parameters()) == 13
    model.more = {"again": model.out, "own": (nn.Parameter(1.0),)}
    model.out.parent = model
    assert [name for name, _ in model.named_parameters()] == [
        *("parts.0.weight", "parts.0.bias", "out.weight", "out.bias", "more.own.0")
    ]
    assert "out: Linear(n_in=3, n_out=1, bias=True" in repr(model)


def test_state_dict_is_a_snapshot_with_pytorchs_keys():
    model = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3), nn.ReLU(), nn.Linear(3, 1, False))
    state = model.state_dict()
    assert list(state) == [
        *("0.weight", "0.bias", "1.weight", "1.bias"),
        *("1.running_mean", "1.running_var", "1.num_batches_tracked", "3.weight"),
    ]
    model[0].bias.data += 1
    assert state["0.bias"].tolist() == [0, 0, 0]
    model.load_state_dict(state)
    assert model[0].bias.tolist() == [0, 0, 0]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"out.bias": [1.0, 2.0]}, r"\(2,\).*'out.bias'.*\(1,\)"),
        ({"other": 1.0}, r"unexpected \['other'\]"),
        ({"twin.bias": [5.0]}, "shares 'twin.bias'"),
    ],
)
def test_a_state_that_does_not_fit_changes_nothing(change, words):
    model = Parts()
    model.twin = model.out
    state = model.state_dict() | {"parts.0.bias": [1.0, 1.0, 1.0]} | change
    with pytest.raises(ValueError, match=words):
        model.load_state_dict(state)
    assert model.parts[0].bias.tolist() == [0, 0, 0]


def test_predict_evaluates_and_gives_each_mode_back():
    model = nn.Sequential(nn.Dropout(0.9), nn.Dropout(0.9).eval())
    prediction = model.predict([1.0, 2.0])
    assert type(prediction) is np.ndarray and prediction.tolist() == [1, 2]
    assert [layer.training for layer in model] == [True, False]


def test_threads_that_predict_at_once_all_evaluate():
    def pause(x):
        time.sleep(0.001)
        return x

    model = nn.Sequential(pause, nn.Dropout(1))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(model.predict, [1.0] * 40)) == [1] * 40
    assert model[1].training


def test_astype_casts_in_place_and_inputs_follow():
    model = Parts()
    weight = model.out.weight
    assert model(np.ones(2)).dtype == np.float32
    assert model.astype("float64")(np.ones(2, "float32")).dtype == np.float64
    assert model.out.weight is weight
    with pytest.raises(TypeError, match="floats"):
        model.astype(int)


def test_zero_grad():
    model = Parts()
    model([1, 2]).backward()
    assert model.out.bias.grad.item() == 1
    model.zero_grad()
    assert all(p.grad is None for p in model.parameters())


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
@pytest.mark.parametrize("make", [lambda: nn.MLP([2, 3, 1], "gelu"), lambda: nn.gate("or")])
def test_copies_are_equal_and_independent(clone, make):
    model = make()
    twin, before = clone(model), model.predict([1, 0])
    for p in model.parameters():
        p.data = p.data * 0 - 1
    assert twin.predict([1, 0]) == before != model.predict([1, 0])


def test_a_module_without_forward_says_so():
    with pytest.raises(NotImplementedError, match="forward"):
        nn.Module()(tm.Tensor(1.0))


class Remembering(nn.Module):
    def __init__(self):
        self.layer, self.total, self.last = nn.Linear(2, 2), tm.Tensor([0.0, 0.0]), None

    def forward(self, x):
        self.last = self.layer(x)
        self.all = [x, self.last]
        self.total = self.total + x
        if not hasattr(self, "late"):
            self.late = [nn.Parameter(1.0), nn.Standardize([0], [1])]
        return self.last


def test_what_forward_leaves_behind_is_not_state():
    model = Remembering()
    for _ in range(2):
        model.predict([1, 2])
    state = model.state_dict()
    late = {"late.0", "late.1.mean", "late.1.std"}
    assert set(state) == {"layer.weight", "layer.bias", "total", *late}
    assert state["total"].tolist() == [2, 4]
    model.last = tm.Tensor(1.0)
    assert "last" in model.state_dict()


@pytest.mark.parametrize("plain", [np.ones(1), tm.Tensor([1.0]), 1.0])
def test_a_parameter_is_not_lost_to_a_plain_value(plain):
    layer = nn.Linear(2, 1)
    with pytest.raises(TypeError, match=r"bias\.data = value"):
        layer.bias = plain
    assert len(layer.parameters()) == 2
    layer.bias = None
    assert len(layer.parameters()) == 1


def test_a_cast_keeps_the_digits_of_a_mean_far_from_zero():
    x = 1e9 + np.array([[1.0], [3.0]])
    model = nn.Sequential(nn.Standardize.fit(x)).astype("float32")
    assert model.predict(x).tolist() == [[-1], [1]]


@pytest.mark.parametrize(
    ("attempt", "words"),
    [
        (lambda: nn.Linear(2, 3, "relu"), "bias must be True or False"),
        (lambda: nn.Linear(2, 3).train("eval"), "mode must be True or False"),
        (lambda: nn.Linear(2, 3).load_state_dict(nn.Linear(2, 3)), "state_dict"),
        (lambda: nn.LeakyReLU(alpha=0.2), "LeakyReLU.*takes slope"),
        (lambda: nn.Sequential({"a": nn.ReLU()}), "one by one"),
    ],
)
def test_a_misplaced_argument_is_named(attempt, words):
    with pytest.raises(TypeError, match=words):
        attempt()


def test_requires_grad_freezes_and_thaws_a_module():
    model = Parts()
    model.gain, model.total = tm.Tensor(2.0, requires_grad=True), tm.Tensor(0.0)
    model.count = nn.Parameter(0, requires_grad=False)
    model.out.requires_grad = False
    model([1.0, 2.0]).backward()
    assert model.out.weight.grad is None and model.parts[0].weight.grad is not None
    assert model.requires_grad and not model.out.requires_grad

    model.requires_grad = False
    assert [p.requires_grad for p in model.parameters()] == [False] * 6
    assert not model.parts[0].requires_grad
    model.requires_grad = True
    assert [p.requires_grad for p in model.parameters()] == [True] * 5 + [False]
    assert model.out.requires_grad and not model.total.requires_grad


@pytest.mark.parametrize("setting", [False, None, ["bias"]])
def test_a_subclass_reads_back_its_own_requires_grad(setting):
    class Own(nn.Module):
        def __init__(self):
            self.requires_grad = setting
            self.layer = nn.Linear(1, 1)

    assert Own().requires_grad is setting
