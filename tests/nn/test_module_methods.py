"""Buffers, containers and the rest of Module's methods that come from PyTorch."""

import copy

import numpy as np
import pytest

import tinygrad_math as tm
from tinygrad_math import nn, optim

pytestmark = pytest.mark.filterwarnings("error")

X = np.random.default_rng(0).normal(size=(5, 2)).astype(np.float32)


def tracker(torch=tm, detach=True):
    nn = torch.nn

    class Tracker(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("mean", torch.zeros(3))
            self.register_buffer("calls", torch.tensor(0))
            self.register_buffer("scale", torch.ones(3), persistent=False)
            self.register_buffer("last", None)
            self.parts = nn.ModuleDict({"z": nn.Linear(2, 3), "a": nn.ModuleList([nn.Tanh()])})
            nn.init.constant_(self.parts.z.weight, 0.5)
            nn.init.zeros_(self.parts["z"].bias)

        def forward(self, x):
            h = self.parts.a[0](self.parts.z(x))
            mean = h.mean(dim=0)
            self.mean = 0.5 * self.mean.detach() + 0.5 * (mean.detach() if detach else mean)
            self.scale = self.scale.detach() * 0.9 + (0 if detach else mean)
            self.calls += 1
            self.last = h.detach().sum()
            return (h - self.mean) * self.scale

    return Tracker()


def train(torch, model, wrap=lambda step: step):
    sgd = torch.optim.SGD(model.parameters(), lr=0.1)

    @wrap
    def step(x):
        model.zero_grad(set_to_none=True)
        model(x).pow(2).mean().backward()
        sgd.step()

    for _ in range(5):
        step(torch.tensor(X))
    return model


def assert_same_state(ours, theirs):
    assert sorted(ours.state_dict()) == sorted(theirs.state_dict())
    for name, x in ours.state_dict().items():
        expected = theirs.state_dict()[name].numpy()
        np.testing.assert_allclose(x.numpy(), expected, atol=1e-5, strict=True)


@pytest.mark.parametrize("detach", [True, False])
@pytest.mark.parametrize("wrap", [lambda f: f, tm.jit(backend="numpy")], ids=["eager", "jit"])
def test_buffers_follow_pytorchs(detach, wrap):
    torch = pytest.importorskip("torch")
    ours, theirs = train(tm, tracker(tm, detach), wrap), train(torch, tracker(torch, detach))
    assert_same_state(ours, theirs)
    for method in ("named_parameters", "named_buffers", "named_children", "named_modules"):
        assert dict(getattr(ours, method)()).keys() == dict(getattr(theirs, method)()).keys()
    assert_same_state(ours.double(), theirs.double())
    assert {x.dtype.name for x in ours.buffers()} == {"float64", "int64"}


@pytest.mark.parametrize("detach", [True, False])
def test_a_buffer_is_saved_and_loaded_whatever_made_it(detach, tmp_path):
    saved, other = train(tm, tracker(detach=detach)), tracker(detach=detach)
    other(X)
    scale = other.scale.numpy()
    tm.save(saved, tmp_path / "model")
    assert_same_state(tm.load(tmp_path / "model", other), saved)
    assert other.calls.item() == 5 and (other.scale.numpy() == scale).all()
    assert_same_state(copy.deepcopy(saved), saved)


def test_a_state_without_a_buffer_that_has_a_graph_is_noticed():
    model = train(tm, tracker(detach=False))
    with pytest.warns(UserWarning, match="lacks the buffer 'mean'"):
        model.load_state_dict({k: x for k, x in model.state_dict().items() if k != "mean"})


def test_functional_call_takes_an_unsaved_buffer_and_leaves_the_model():
    model = tracker()
    assert not nn.functional_call(model, {"scale": np.zeros(3)}, X).any()
    assert model.calls.item() == 0 and model.scale.tolist() == [1, 1, 1]


def test_what_register_buffer_takes():
    model = nn.Linear(1, 1)
    model.register_buffer("table", np.arange(3))
    model.table = [4, 5, 6]
    assert model.state_dict()["table"].tolist() == [4, 5, 6]
    for name in ("weight", "a.b", "", "train"):
        with pytest.raises(ValueError, match="new attribute's name"):
            model.register_buffer(name, tm.ones(1))
    with pytest.raises(TypeError, match="detach"):
        model.register_buffer("w", model.weight)


def nested(nn):
    shared = nn.Linear(2, 2)
    inner = nn.ModuleList([nn.Sequential(shared, nn.ReLU()), nn.Linear(2, 1), shared])
    return nn.ModuleDict([("z", inner), ("a", nn.Tanh()), ("again", inner)])


def test_modules_come_in_pytorchs_order():
    def orders(nn):
        model, applied = nested(nn), []
        assert model.apply(applied.append) is model
        lists = (applied, model.modules(), model.children(), model.values())
        return [[type(x).__name__ for x in xs] for xs in lists], list(model.state_dict())

    assert orders(nn) == orders(pytest.importorskip("torch").nn)


def test_apply_ends_when_a_child_holds_its_parent():
    model, applied = nn.Sequential(nn.Tanh()), []
    model[0].parent = model
    model.apply(applied.append)
    assert applied == [model[0], model]


def test_containers_are_rebuilt_by_load(tmp_path):
    tm.save(model := nested(nn), tmp_path / "model")
    loaded = tm.load(tmp_path / "model")
    assert repr(loaded) == repr(model) and list(loaded) == ["z", "a", "again"]
    assert type(loaded.z) is nn.ModuleList and loaded.z[0][0].weight is loaded.z[2].weight
    assert_same_state(loaded, model)


def test_a_module_list_acts_as_a_list():
    a, b, c, d = (nn.Linear(1, n) for n in range(1, 5))
    plain, ours = [a], nn.ModuleList(iter([a]))
    for items in (plain, ours):
        items.append(b)
        items.extend([c, d])
        items.insert(-1, a)
        items += [b]
        items[-2] = c
        del items[:2]
    assert list(ours) == plain and list(reversed(ours[1:] + plain)) == (plain[1:] + plain)[::-1]
    assert [len(ours.state_dict()[f"{i}.bias"]) for i in range(len(ours))] == [3, 1, 3, 2]
    with pytest.raises(TypeError, match="holds modules"):
        ours.extend([a, tm.relu])
    assert list(ours) == plain


def test_a_module_dict_acts_as_a_dict_and_guards_its_own_names():
    a, b = nn.Tanh(), nn.ReLU()
    ours = nn.ModuleDict({"a": a, "b": b, "c": a}).eval()
    del ours["c"]
    assert ours.pop("a") is a and dict(ours) == {"b": b} and len(ours) == 1
    assert "b" in ours and "training" not in ours
    for key in ("forward", "training", "_notes", "a.b", "", 0):
        with pytest.raises(ValueError, match="cannot have the key"):
            ours[key] = a


def test_casting_freezing_and_zeroing():
    model = nn.Linear(2, 1)
    assert model.to("cpu").cpu().double().weight.dtype == np.float64
    assert model.to(tm.half).weight.dtype == np.float16 and model.float() is model
    model(X).sum().backward()
    model.zero_grad(set_to_none=False)
    assert model.weight.grad.tolist() == [[0, 0]]
    assert not model.requires_grad_(False).weight.requires_grad
    with pytest.raises(ValueError, match="no GPU"):
        model.to("cuda")


def test_a_subclass_may_use_the_new_names_for_its_own(tmp_path):
    class Mixin:
        cuda = False

        def float(self):
            return "mine"

    class Own(nn.Module, Mixin):
        def __init__(self):
            self.children, self.modules = [nn.Linear(2, 2)], {"m": nn.Tanh()}
            self.to, self.apply, self.buffers = nn.Linear(2, 1), None, tm.ones(1)

        def forward(self, x):
            return self.to(self.modules["m"](self.children[0](x))) * self.buffers

    model, applied = nn.Sequential(Own()), []
    tm.fit(
        model,
        X,
        X[:, :1],
        loss=nn.functional.mse_loss,
        optimizer=optim.SGD(model.parameters()),
        epochs=1,
        progress=False,
    )
    tm.save(model.apply(applied.append).double(), tmp_path / "model")
    assert len(applied) == 5 and len(model.buffers()) == 1 and "0.to.bias" in model.state_dict()
    assert (model[0].float(), model[0].cuda) == ("mine", False)
