"""Embedding, F.embedding and F.one_hot, beyond their rows in the table of layers."""

import inspect

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from scipy import stats

import tinygrad_math as tm
from tinygrad_math import nn, optim
from tinygrad_math.nn import functional as F

pytestmark = pytest.mark.filterwarnings("error")

TABLE = np.arange(15, dtype=np.float32).reshape(5, 3)
IDS = np.array([[4, 0, 1], [1, 1, 3]])
TAKERS = {
    "Embedding": nn.Embedding.from_pretrained(TABLE),
    "embedding": lambda ids: F.embedding(ids, TABLE),
    "one_hot": lambda ids: F.one_hot(ids, 5),
}

each_taker = pytest.mark.parametrize("name", TAKERS)


def test_the_arguments_are_pytorchs():
    torch = pytest.importorskip("torch")

    def arguments(f):
        return [(p.name, p.default) for p in inspect.signature(f).parameters.values()]

    assert arguments(nn.Embedding) == arguments(torch.nn.Embedding)[:8]
    assert arguments(nn.Embedding.from_pretrained) == arguments(torch.nn.Embedding.from_pretrained)
    assert arguments(F.embedding) == arguments(torch.nn.functional.embedding)


def test_it_starts_standard_normal_from_the_seed_with_a_row_of_zeros():
    tables = []
    for _ in range(2):
        tm.manual_seed(0)
        layer = nn.Embedding(200, 51, padding_idx=-2)
        tables.append(layer.weight.numpy())
    assert layer.padding_idx == 198 and not tables[0][198].any()
    np.testing.assert_array_equal(*tables)
    assert tables[0].dtype == np.float32
    assert stats.kstest(tables[0][:198].ravel(), "norm").pvalue > 0.001


@pytest.mark.parametrize(
    "ids",
    [
        IDS.tolist(),
        *(IDS.astype(t) for t in ("uint8", "int8", "uint64", "float16", "float32", "float64")),
        pd.DataFrame(IDS, dtype=float),
        np.asfortranarray(IDS),
    ],
)
def test_indices_as_users_hold_them(ids):
    compiled = tm.jit(lambda ids: (TAKERS["Embedding"](ids), F.one_hot(ids, 5)), backend="c")
    for rows, hot in [compiled(ids) for _ in range(3)]:
        np.testing.assert_array_equal(rows.numpy(), TABLE[IDS], strict=True)
        np.testing.assert_array_equal(hot.numpy(), np.eye(5, dtype=np.int64)[IDS], strict=True)


def test_a_table_longer_than_the_indices_dtype_reaches():
    layer = nn.Embedding(3000, 2, padding_idx=2999)
    ids = np.array([255, 0], np.uint8)
    np.testing.assert_array_equal(layer(ids).numpy(), layer.weight.numpy()[ids])
    with pytest.raises(TypeError, match="float16 cannot tell 3000 indices apart"):
        layer(ids.astype(np.float16))


def test_one_index_and_none():
    layer = nn.Embedding.from_pretrained(TABLE, padding_idx=0)
    assert layer(2).tolist() == TABLE[2].tolist()
    assert layer([]).shape == (0, 3)
    assert F.one_hot(2).tolist() == [0, 0, 1]
    assert F.one_hot([], 4).shape == (0, 4)


@each_taker
@pytest.mark.parametrize("backend", ["eager", "numpy", "c"])
@pytest.mark.parametrize(
    "bad, words",
    [
        (5, "5 is outside the range 0 to 4"),
        (-1, "-1 is outside the range 0 to 4"),
        (7.0, "7 is outside the range 0 to 4"),
        (1.5, "1.5 is not a whole number"),
        (np.nan, "nan is not a whole number"),
        (np.inf, "inf is not a whole number"),
    ],
)
def test_a_bad_index_is_named(name, backend, bad, words):
    f, ids = tm.jit(TAKERS[name], backend=backend), np.array([0, bad, 2])
    for _ in range(3):
        f(np.zeros_like(ids))
    with pytest.raises(ValueError, match=f"{name}: the index {words}"):
        f(ids)


@each_taker
def test_a_bad_index_is_named_inside_transforms(name):
    def in_a_loop(ids):
        return tm.scan(lambda _, row: (None, TAKERS[name](row)), None, ids)[1]

    for f in (tm.vmap(TAKERS[name]), tm.jit(in_a_loop, backend="c")):
        for _ in range(3):
            f(IDS)
        with pytest.raises(ValueError, match=f"{name}: the index -1"):
            f(IDS - 1)


@each_taker
@pytest.mark.parametrize("bad", [-1, 5, 0.5])
def test_onnxruntime_refuses_a_bad_index(name, bad, tmp_path):
    ids = np.array([0, bad, 2])
    tm.export_onnx(TAKERS[name], np.zeros_like(ids), tmp_path / "f.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "f.onnx")
    with pytest.raises(Exception, match="out of data bounds"):
        session.run(None, {"input": ids})


def test_the_padding_stays_as_it_is_through_compiled_training():
    layer = nn.Embedding.from_pretrained(TABLE, freeze=False, padding_idx=1)
    sgd = optim.SGD(layer.parameters(), lr=1)

    @tm.jit(backend="c")
    def step(ids):
        sgd.zero_grad()
        layer(ids).sum().backward()
        sgd.step()

    for ids in (IDS, IDS, IDS, IDS * 0 + 2):
        step(ids)
    with pytest.raises(ValueError, match="index 5"):
        step(IDS + 1)
    np.testing.assert_array_equal(TABLE - layer.weight.numpy(), np.outer([3, 0, 6, 3, 3], [1] * 3))


def test_a_pretrained_table_is_copied_frozen_and_saved_so(tmp_path):
    table = TABLE.astype(np.float64) / 7
    layer = nn.Embedding.from_pretrained(table)
    assert not np.shares_memory(layer.weight.data, table)
    tm.save(layer, tmp_path / "table.safetensors")
    for each in (layer, tm.load(tmp_path / "table.safetensors")):
        assert not each.weight.requires_grad
        np.testing.assert_array_equal(each.weight.numpy(), table, strict=True)
    assert nn.Embedding.from_pretrained([[1, 2]], freeze=False).weight.dtype == np.float32


def test_one_hot_with_no_number_of_classes_never_replays_a_shape(tmp_path):
    f = tm.jit(F.one_hot)
    with pytest.warns(tm.NotCompiledWarning, match="one_hot with no num_classes"):
        widths = [f(np.array([0, top])).shape[1] for top in (2, 2, 2, 2, 6, 1)]
    assert widths == [3, 3, 3, 3, 7, 2]
    with pytest.raises(ValueError, match="one_hot with no num_classes"):
        tm.vmap(F.one_hot)(IDS)
    with pytest.raises(ValueError, match="one_hot with no num_classes"):
        tm.export_onnx(F.one_hot, IDS, tmp_path / "f.onnx")


@pytest.mark.parametrize(
    "call, error, words",
    [
        (lambda: nn.Embedding(5, 3, max_norm=1), NotImplementedError, "Embedding .* max_norm"),
        (lambda: F.embedding(IDS, TABLE, max_norm=1), NotImplementedError, "max_norm"),
        (lambda: nn.Embedding(5, 3, scale_grad_by_freq=True), NotImplementedError, "by_freq"),
        (lambda: nn.Embedding(5, 3, 5), ValueError, "padding_idx is 5, .* 0 to 4"),
        (lambda: F.embedding(IDS, TABLE, -6), ValueError, "padding_idx must be -5 or more"),
        (lambda: nn.Embedding(0, 3), ValueError, "num_embeddings"),
        (lambda: nn.Embedding(5, 2, _weight=TABLE), ValueError, r"\(5, 2\), not \(5, 3\)"),
        (lambda: nn.Embedding.from_pretrained(TABLE[0]), ValueError, r"not \(3,\)"),
        (lambda: nn.Embedding(5, 3)(IDS > 0), TypeError, "not booleans"),
        (lambda: F.one_hot([]), ValueError, "num_classes"),
        (lambda: F.one_hot([-3]), ValueError, "index -3"),
        (lambda: F.one_hot([1, np.nan]), ValueError, "nan is not a whole number"),
    ],
)
def test_refusals(call, error, words):
    with pytest.raises(error, match=words):
        call()
