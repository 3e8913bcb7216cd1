import json
import os
import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import tinygrad_math as tm
from tinygrad_math import nn, optim
from tinygrad_math.nn import functional as F
from tinygrad_math.training import storage

X = np.random.default_rng(0).normal(size=(22, 3))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def values(model):
    return {name: (x.dtype, x.tolist()) for name, x in model.state_dict().items()}


def every_layer():
    activations = [kind() for kind in nn.activation_modules.ACTIVATIONS.values()]
    return nn.Sequential(
        *(nn.Standardize.fit(X), nn.BatchNorm1d(3, momentum=0.3), nn.MLP([3, 4, 4], "prelu")),
        *(nn.LeakyReLU(0.5), nn.LayerNorm(4, bias=False), nn.Dropout(0.2).eval()),
        *(nn.RBF(4, 2), nn.Linear(2, 2, bias=False), nn.Sequential(*activations[3:])),
    )


def tied_and_frozen():
    square = nn.Linear(3, 3)
    model = nn.Sequential(square, "tanh", square, nn.Linear(3, 3)).astype("float64")
    model[3].weight, model[3].bias.requires_grad = square.weight, False
    return model


def graph():
    net = nn.NeuronGraph(["a.b", "θ/1", "c"])
    net.add("h.0", {"a.b": 0.1, "c": -2}, bias=None, activation="prelu")
    net.add("y", {"θ/1": net.weight("c", "h.0"), "h.0": 3}, 0.5, nn.ELU(2))
    return net


@pytest.mark.parametrize("make", [every_layer, tied_and_frozen, graph, lambda: nn.MLP([3, 1])])
def test_a_model_of_built_in_parts_is_rebuilt(make, path):
    model = make()
    model(X)
    tm.save(model, path)
    tm.manual_seed(1)
    twin, draw = tm.load(str(path)), nn.init.he((1, 1)).item()
    assert repr(twin) == repr(model) and values(twin) == values(model)
    np.testing.assert_array_equal(twin(X).numpy(), model(X).numpy(), strict=True)
    trained = [[(k, p.requires_grad) for k, p in m.named_parameters()] for m in (twin, model)]
    assert trained[0] == trained[1]
    tm.manual_seed(1)
    assert draw == nn.init.he((1, 1)).item()


def test_numpys_numbers_are_settings_too(path):
    tm.save(nn.LeakyReLU(np.float32(0.5)), path)
    assert tm.load(path)(-2.0).item() == -1


class Own(nn.Module):
    def __init__(self):
        self.parts = [nn.Linear(3, 2)]
        self.scale = nn.Parameter(nn.init.he((2, 3)))
        self.scale._value = np.asfortranarray(self.scale._value)


def with_transfer():
    net = nn.NeuronGraph.from_mlp(nn.MLP([3, 1]))
    net.add("z", {"y0": 1}, transfer=lambda x, w, b: x @ w)
    return net


def with_extra():
    model = nn.MLP([3, 1])
    model.head = nn.Linear(1, 1)
    return model


@pytest.mark.parametrize(
    "make", [Own, with_transfer, with_extra, lambda: nn.MLP([3, 2, 1], tm.sin)]
)
def test_a_model_with_its_own_code_is_filled_and_not_rebuilt(make, path):
    tm.save(model := make(), path)
    with pytest.raises(ValueError, match="into=model"):
        tm.load(path)
    twin = make()
    assert values(twin) != values(model)
    assert tm.load(path, into=twin) is twin and values(twin) == values(model)


@pytest.mark.parametrize(
    "method",
    [
        lambda ps: optim.Adam(ps, optim.schedules.cosine(0.05, 18)),
        lambda ps: optim.SGD(ps, 0.05, momentum=0.9, dampening=0.1),
    ],
)
def test_training_that_is_resumed_agrees_with_training_that_never_stopped(method, path):
    def start(seed):
        tm.manual_seed(seed)
        layers = nn.Linear(3, 8), nn.BatchNorm1d(8), "tanh", nn.Dropout(0.3), nn.Linear(8, 3)
        model = nn.Sequential(*layers).astype("float64")
        return model, method(model.parameters())

    def train(model, optimizer, epochs):
        options = {"loss": F.mse_loss, "batch_size": 8, "progress": False}
        return tm.fit(model, X, X, optimizer=optimizer, epochs=epochs, **options)["loss"]

    whole = start(0)
    expected = train(*whole, 6)
    model, optimizer = start(0)
    found = train(model, optimizer, 2)
    tm.save(model, path, optimizer)
    tm.manual_seed(1)
    model = tm.load(path)
    optimizer = method(reversed(model.parameters()))
    tm.load(path, into=model, optimizer=optimizer)
    assert found + train(model, optimizer, 4) == pytest.approx(expected, 1e-12)
    np.testing.assert_allclose(model.predict(X), whole[0].predict(X), 1e-10)


@pytest.mark.parametrize(
    ("model", "method", "words"),
    [
        (lambda: nn.MLP([3, 2, 1], "relu"), None, r"at '1' the file has Tanh.*has ReLU"),
        (lambda: nn.MLP([3, 2, 1], tm.sin), None, r"Tanh.*its own sin"),
        (lambda: nn.MLP([3, 5, 1], "tanh"), None, r"n_out=2.*n_out=5"),
        (lambda: nn.MLP([3, 2, 1], "tanh", "sigmoid"), None, "the parts"),
        (lambda: nn.MLP([3, 2, 1], "tanh"), optim.SGD, "Adam.*SGD"),
        (lambda: nn.MLP([3, 2, 1], "tanh"), optim.Adam, "same schedule"),
        (lambda: nn.MLP([3, 2, 1], "tanh"), lambda ps: optim.Adam(ps[1:]), "'0.weight'"),
    ],
)
def test_a_file_that_does_not_fit_changes_nothing(model, method, words, path):
    saved = nn.MLP([3, 2, 1], "tanh")
    tm.save(saved, path, optim.Adam(saved.parameters(), lambda i: 0.1))
    model = model()
    before = values(model)
    with pytest.raises(ValueError, match=words):
        tm.load(path, into=model, optimizer=method and method(model.parameters()))
    assert values(model) == before


def test_no_truncation_and_no_flipped_byte_goes_unnoticed(path):
    tm.save(nn.Linear(2, 1), path)
    whole, model = path.read_bytes(), nn.Linear(2, 1)
    before = values(model)
    for i in range(len(whole)):
        for content in (whole[:i], whole[:i] + bytes([whole[i] ^ 1]) + whole[i + 1 :]):
            path.write_bytes(content)
            with pytest.raises(ValueError, match="Cannot load"):
                tm.load(path, into=model)
    assert values(model) == before


def rewrite(path, change):
    """Change the header, and give the file the checksum that goes with it."""
    with path.open("rb") as file:
        header, _ = storage.read(file)
    change(header)
    storage.write(path, header, safetensors.numpy.load(path.read_bytes()))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda h: h.update(version=3), "version 3.*Upgrade"),
        (lambda h: h["architecture"].update(type="print"), "unknown type 'print'"),
        (lambda h: h["architecture"]["settings"].update(n_in=10**4, n_out=10**4), "no tensor"),
        (lambda h: h["architecture"].update(settings=[]), "do not describe"),
        (lambda h: h.update(shared={"bias": "weight"}), "shape"),
    ],
)
def test_a_header_is_not_trusted(change, words, path):
    tm.save(nn.Linear(2, 1), path)
    rewrite(path, change)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=words):
            tm.load(path)
        assert tracemalloc.get_traced_memory()[1] < 1e6
    finally:
        tracemalloc.stop()


def test_foreign_and_missing_files(path):
    with pytest.raises(FileNotFoundError):
        tm.load(path)
    path.write_bytes(pickle.dumps(nn.Linear(1, 1)))
    with pytest.raises(ValueError, match="not a whole safetensors file"):
        tm.load(path)
    safetensors.numpy.save_file({"weight": np.ones((1, 1)), "bias": np.ones(1)}, path)
    with pytest.raises(ValueError, match=r"no architecture.*into=model"):
        tm.load(path)
    model = tm.load(path, into=nn.Linear(1, 1))
    assert model([2]).item() == 3
    with pytest.raises(ValueError, match="holds no optimizer"):
        tm.load(path, into=model, optimizer=optim.SGD(model.parameters()))


def test_misplaced_arguments_are_named(path):
    model, other = nn.Linear(1, 1), optim.SGD(nn.Linear(1, 1).parameters())
    with pytest.raises(TypeError, match="and then a path"):
        tm.save(path, model)
    with pytest.raises(ValueError, match="not part of this model"):
        tm.save(model, path, other)
    with pytest.raises(FileNotFoundError, match="folder"):
        tm.save(model, path / "inside")
    with pytest.raises(FileExistsError, match="not a file"):
        tm.save(model, path.parent)
    with pytest.raises(ValueError, match="model that exists"):
        tm.load(path, optimizer=other)


def test_an_interrupted_save_leaves_the_old_file(path, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    tm.save(nn.Linear(1, 1), path)
    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        tm.save(nn.Linear(5, 5), path)
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


def test_files_travel_to_and_from_pytorch(path):
    torch = pytest.importorskip("torch")
    from safetensors.torch import load_file, save_file

    def make(n):
        layers = n.Linear(3, 5), n.BatchNorm1d(5), n.PReLU(), n.LayerNorm(5), n.Linear(5, 2)
        return n.Sequential(*layers)

    ours, theirs, x = make(nn), make(torch.nn), torch.tensor(X, dtype=torch.float32)
    theirs(x)
    save_file(theirs.state_dict(), path)
    tm.load(path, into=ours)
    np.testing.assert_allclose(ours.predict(X), theirs.eval()(x).detach(), atol=1e-5)
    ours = make(nn)
    ours(X)
    tm.save(ours, path)
    theirs.load_state_dict(load_file(path))
    np.testing.assert_allclose(ours.predict(X), theirs(x).detach(), atol=1e-5)
    save_file(theirs.bfloat16().state_dict(), path)
    assert tm.load(path, into=ours)[0].weight.tolist() == theirs[0].weight.tolist()


def test_the_file_of_format_1_opens_for_good():
    """Never write this file again: it stands for those that users already hold.

    It is the network below after one step of SGD(lr=0.5, momentum=0.5) on a gradient of 1, with
    the random stream at seed 7.
    """
    path = Path(__file__).with_name("format_1.safetensors")
    model = tm.load(path)
    assert [type(layer).__name__ for layer in model] == ["MLP", "Dropout", "NeuronGraph"]
    x = np.array([[1.0, 2.0], [-3.0, 1.0]])
    z = x @ np.transpose([[1, 2], [3, -4]]) + [0, 1]
    h = np.where(z > 0, z, z / 4)
    np.testing.assert_array_equal(model.predict(x).ravel(), h @ [2, -1] + 0.5)
    sgd = optim.SGD(model.parameters())
    tm.load(path, into=model, optimizer=sgd)
    assert tm.autodiff.ops.effects.generator().random() == np.random.default_rng(7).random()
    (bias := model[0][0].bias).grad = [0.0, 0.0]
    sgd.step()
    assert bias.tolist() == [-0.25, 0.75]
    with safetensors.safe_open(path, "numpy") as file:
        assert json.loads(file.metadata()["tinygrad_math"])["version"] == 1
