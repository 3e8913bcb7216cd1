"""Whole models: a free batch size, what is refused, and what is left untouched."""

import os
import sys

import numpy as np
import onnx
import pandas as pd
import pytest

import tinygrad_math as tm
from tinygrad_math import nn
from tinygrad_math.autodiff.ops.effects import generator, uniform
from tinygrad_math.nn import functional as F
from tinygrad_math.nn.activation_modules import ACTIVATIONS

pytestmark = pytest.mark.filterwarnings("error:export_onnx")
floats = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def rows(n, *shape, dtype=np.float64):
    return np.random.default_rng(n).normal(size=(n, *shape)).astype(dtype)


def assert_agrees(run, model, *shape, dtype):
    error = 100 * np.finfo(dtype).eps
    for n in (1, 2, 3, 64):
        x = 2 * rows(n, *shape, dtype=dtype)
        np.testing.assert_allclose(run(x), model.predict(x), error, error, strict=True)


@floats
@pytest.mark.parametrize("activation", [*ACTIVATIONS, "prelu", lambda z: z + tm.sin(3 * z) ** 2])
def test_every_activation(exported, activation, dtype):
    model = nn.MLP([3, 5, 2], activation).astype(dtype)
    assert_agrees(exported(model, rows(3, 3, dtype=dtype)), model, 3, dtype=dtype)


def wired():
    net = nn.NeuronGraph(["a", "b", "c"])
    net.add("h", {"a": 0.7, "b": -1.1}, bias=0.2, activation="tanh")
    net.add("p", {"h": 0.3, "c": 2.0}, transfer=lambda x, w, b: (x * w).prod(axis=-1) + b)
    net.add("d", {"a": 0.1, "p": 1.0}, transfer=lambda x, w, b: tm.norm(x - w, axis=-1))
    net.add("m", {"a": 1.0, "h": 1.0}, transfer=lambda x, w, b: (x * w).max(axis=-1))
    return net


LAYERS = {
    "no bias": lambda: nn.Linear(3, 2, bias=False),
    "dropout": lambda: nn.Dropout(0.5),
    "layer norm": lambda: nn.LayerNorm(3),
    "bare layer norm": lambda: nn.LayerNorm(3, elementwise_affine=False),
    "batch norm": lambda: nn.BatchNorm1d(3),
    "bare batch norm": lambda: nn.BatchNorm1d(3, affine=False),
    "standardize": lambda: nn.Standardize.fit(3 * rows(9, 3) + 1),
    "prelu": lambda: nn.PReLU(3, axis=-1),
    "rbf": lambda: nn.RBF(3, 5),
    "graph": wired,
    "graph of an mlp": lambda: nn.NeuronGraph.from_mlp(nn.MLP([3, 4, 2], "gelu")),
}


@pytest.mark.parametrize(("shape", "dtype"), [((3,), np.float32), ((3, 3), np.float64)])
@pytest.mark.parametrize("name", LAYERS)
def test_every_layer(exported, name, shape, dtype):
    model = LAYERS[name]().astype(dtype)
    for p in model.parameters():
        p.data += 0.1 * rows(1, *p.shape)[0]
    model(rows(8, *shape) + 1)  # running statistics move
    assert_agrees(exported(model, rows(1, *shape, dtype=dtype)), model, *shape, dtype=dtype)


def test_a_gate(exported):
    x = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]])
    assert exported(nn.gate("xor"), x[:1])(x).ravel().tolist() == [0, 1, 1, 0]


OF_THE_BATCH = {
    "mean": lambda x: x - x.mean(0),
    "mean of all": lambda x: x.mean(),
    "variance": lambda x: x.var(0) + x.sum() / (x.size - 1),
    "deviation": lambda x: x.std(0),
    "inverse": lambda x: x * (1 / len(x)) + len(x) ** -0.5,
    "flatten": lambda x: x.reshape(len(x), -1),
    "fold": lambda x: x.reshape(-1, 5).sum(1),
    "swap by reshape": lambda x: x[:, 0].reshape(5, -1),
    "a constant equal to a size": lambda x: x / 5 + 11 * x[:, :, 2:3] + 257,
    "ones": lambda x: np.concatenate([x, np.ones((len(x), 1, 5))], 1),
    "tile": lambda x: np.tile(np.arange(5.0), (len(x), 1, 1)) * x,
    "uniform weights": lambda x: np.full(len(x), 1 / len(x)) @ x[:, 0],
    "pick": lambda x: x[np.arange(len(x)), x[:, :, 0].argmax(1)],
    "differences": lambda x: x[1:] - x[:-1],
    "first and last": lambda x: x[::-1] + x[0] + x[-1:],
    "longer": lambda x: np.concatenate([x, x, np.zeros((1, 2, 5))]).mean(0),
    "pairs": lambda x: (x[:, None] - x[None]).reshape(-1, 10).mean(0),
    "attention": lambda x: np.einsum("aij,bij->ab", x, x) @ x[:, 0],
    "broadcast": lambda x: np.broadcast_to(x.sum(0), x.shape),
    "stack": lambda x: np.stack([x, -x], 1).cumsum(0),
}


@pytest.mark.parametrize("example", [1, 5])
@pytest.mark.parametrize("name", OF_THE_BATCH)
def test_what_depends_on_the_batch_size_follows_it(exported, name, example):
    function = OF_THE_BATCH[name]
    run = exported(function, rows(example, 2, 5))
    for n in (1, 2, 5, 10, 300):
        x = rows(n, 2, 5)
        np.testing.assert_allclose(run(x), function(x), 1e-10, 1e-10, strict=True)


def test_a_float32_divisor(exported):
    run = exported(lambda x: x.std(0, ddof=1) + x.mean() * (1 / len(x)), rows(4, 3, dtype="f"))
    x = rows(1000, 3, dtype="f")
    np.testing.assert_allclose(run(x), x.std(0, ddof=1) + x.mean() / 1000, 1e-5)


def test_an_empty_batch(exported):
    run = exported(lambda x: nn.gate("or")(x.reshape(len(x), 2)), rows(2, 1, 2))
    assert run(np.zeros((0, 1, 2))).shape == (0, 1)


def test_a_model_that_needs_two_rows(exported):
    assert exported(lambda x: x[1] - x[0], np.ones(2))(np.array([1.0, 4, 9])) == 3


def test_a_derivative(exported):
    slope = tm.grad(lambda x: (tm.sin(x[:, 0]) * x[:, 1] ** 2).mean())
    a, b = (x := rows(7, 2)).T
    wanted = np.c_[np.cos(a) * b**2, 2 * np.sin(a) * b] / 7
    np.testing.assert_allclose(exported(slope, x[:2])(x), wanted, 1e-13)


NOT_FREE = {
    "a loop over rows": lambda x: tm.stack([row * 2 for row in x]),
    "a product": lambda x: x.prod(0),
    "a branch on large sizes": lambda x: x if len(x) < 100 else -x,
    "a branch on one row": lambda x: x * (1 if len(x) > 1 else 2),
    "a branch on the example's size": lambda x: -x if len(x) == 4 else x,
    "a logarithm": lambda x: x * np.log(len(x)),
    "a cap": lambda x: x / min(len(x), 32),
    "a capped slice": lambda x: x[:1000].mean(0),
    "every other row": lambda x: x[::2].mean(0),
    "an identity": lambda x: np.eye(len(x)) @ x,
    "a fixed size": lambda x: x + np.ones((4, 3)),
}


@pytest.mark.parametrize("name", NOT_FREE)
def test_other_dependence_is_refused_and_the_remedy_works(exported, path, name):
    function, x = NOT_FREE[name], rows(4, 3)
    with pytest.raises(ValueError, match=r"batch size free.*free_batch=False"):
        tm.export_onnx(function, x, path)
    assert not path.exists()
    run = exported(function, x, free_batch=False)
    np.testing.assert_allclose(run(2 * x), function(tm.Tensor(2 * x)).numpy(), 1e-13)
    with pytest.raises(Exception, match="invalid dimensions"):
        run(x[:3])


@pytest.mark.parametrize("free_batch", [True, False])
@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (tm.Op("cube", lambda x: x**3, None), NotImplementedError, "'cube' at .*test_onnx_models"),
        (tm.Op("tanh", np.cos, None), NotImplementedError, "'tanh'"),
        (lambda x: x * uniform(x.shape), NotImplementedError, "'uniform'"),
        (lambda x: x.astype(np.uint64), NotImplementedError, "uint64"),
        (lambda x: x if x.sum() > 0 else -x, ValueError, "A branch on a tensor at .*tm.where"),
        (lambda x: x[x > 0], ValueError, "boolean-mask"),
        (lambda x: np.unique(x), ValueError, "hands a value to Python"),
        (lambda x: x + np.random.rand(3), ValueError, "from call to call"),
    ],
)
def test_what_cannot_be_exported_is_named(path, function, error, message, free_batch):
    path.write_bytes(b"old")
    with pytest.raises(error, match=message):
        tm.export_onnx(function, rows(4, 3), path, free_batch=free_batch)
    assert path.read_bytes() == b"old"


def test_bad_arguments(path):
    model = nn.Linear(3, 2)
    with pytest.raises(ValueError, match="a row per sample"):
        tm.export_onnx(model, np.ones(3), path)
    with pytest.raises(ValueError, match="one sample or more"):
        tm.export_onnx(model, np.ones((0, 3)), path)
    with pytest.raises(ValueError, match="takes 3 feature"):
        tm.export_onnx(model, np.ones((2, 4)), path)
    with pytest.raises(TypeError, match="module or a function"):
        tm.export_onnx("model", np.ones((2, 3)), path)
    with pytest.raises(FileNotFoundError, match="folder"):
        tm.export_onnx(model, np.ones((2, 3)), path / "model.onnx")


def test_magnified_rounding_is_reported(path):
    with pytest.warns(RuntimeWarning, match="magnifies rounding"):
        tm.export_onnx(lambda x: tm.sin(1e7 * tm.tanh(x)), rows(200, 3, dtype="f"), path)
    assert path.exists()


def test_the_model_and_the_random_stream_are_left_as_they_were(path):
    model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout(), nn.Dropout().eval())
    state, stream = model.state_dict(), generator().bit_generator.state
    loss = model[0](rows(2, 3)).sum()
    tm.export_onnx(model, rows(4, 3), path)
    assert [layer.training for layer in model] == [True, True, True, False]
    assert all((x == state[name]).all() for name, x in model.state_dict().items())
    assert all(p.grad is None for p in model.parameters())
    assert generator().bit_generator.state == stream
    loss.backward()
    assert model[0].bias.grad.tolist() == [2] * 4


def test_a_change_of_state_is_refused_before_it_happens(exported, path):
    layer = nn.BatchNorm1d(3)

    def shifting(x):
        layer.running_mean.data[0] = 1
        return x

    with pytest.raises(ValueError, match=r"assigns to its state at .*test_onnx_models.*eval"):
        tm.export_onnx(lambda x: layer(x), rows(4, 3), path)
    with pytest.raises(ValueError, match="hands a value to Python"):
        tm.export_onnx(shifting, rows(4, 3), path)
    assert layer.running_mean.tolist() == [0, 0, 0]
    x = rows(4, 3)
    np.testing.assert_allclose(exported(layer.forward, x)(x), x / np.sqrt(1 + 1e-5), 1e-6)


def test_a_failed_write_keeps_the_old_file(path, monkeypatch):
    def full(descriptor):
        raise OSError("No space left on device")

    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        tm.export_onnx(nn.Linear(3, 2), rows(4, 3), path)
    assert [file.read_bytes() for file in path.parent.iterdir()] == [b"old"]


def test_the_file_names_its_weights_and_its_batch(path):
    model = nn.MLP([3, 4, 2])
    tm.export_onnx(model, pd.DataFrame(rows(4, 3)), str(path))
    graph = onnx.load(path).graph
    stored = {x.name: onnx.numpy_helper.to_array(x) for x in graph.initializer}
    for name, x in model.state_dict().items():
        np.testing.assert_array_equal(stored[name], x.numpy(), strict=True)
    slots = [(x.name, x.type.tensor_type.shape.dim) for x in (*graph.input, *graph.output)]
    shapes = {name: [d.dim_param or d.dim_value for d in dims] for name, dims in slots}
    assert shapes == {"input": ["batch", 3], "output": ["batch", 2]}


def test_several_inputs_and_outputs_and_a_check_on_values(exported):
    table = nn.Parameter(rows(6, 3))
    run = exported(
        lambda x, ids: {"sum": x + table[ids], "loss": F.cross_entropy(x, ids), "same": x},
        (rows(2, 3), np.array([0, 2])),
    )
    x, ids = rows(4, 3), np.array([1, 1, 0, 2])
    total, loss, same = run(x, ids)
    np.testing.assert_array_equal(total, x + table.numpy()[ids])
    np.testing.assert_array_equal(same, x)
    assert loss == pytest.approx(np.mean(np.log(np.exp(x).sum(1)) - x[range(4), ids]))


def test_a_deep_graph(exported):
    def chain(x):
        return sum([x] * 1100, x)

    assert exported(chain, np.ones(2))(np.array([0.5])) == 550.5


@pytest.mark.parametrize("kind", ["weights", "constants", "constants in a loop", "nodes"])
def test_all_of_a_model_counts_towards_the_size_of_a_file(kind, path, monkeypatch):
    table = rows(40, 40)
    model = {
        "weights": nn.Linear(40, 40),
        "constants": lambda x: x @ table,
        "constants in a loop": lambda x: tm.scan(lambda h, _: (h @ table, None), x, length=3)[0],
        "nodes": nn.Sequential(*["tanh"] * 100),
    }[kind]
    tm.export_onnx(model, table[:2], path)
    size, writer = path.stat().st_size, sys.modules["tinygrad_math.interop.onnx.translate"]
    monkeypatch.setattr(writer, "_MOST_BYTES", size)
    tm.export_onnx(model, table[:2], path)
    monkeypatch.setattr(writer, "_MOST_BYTES", 0.85 * size)
    with pytest.raises(ValueError, match="one ONNX file holds less than 2"):
        tm.export_onnx(model, table[:2], path)
