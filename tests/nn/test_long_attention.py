"""Attention in blocks of queries."""

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose

import tinygrad_math as tm
from tinygrad_math import nn
from tinygrad_math.nn import attention
from tinygrad_math.nn import functional as F

RNG = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def always_in_blocks(monkeypatch):
    monkeypatch.setattr(attention, "MOST_SCORES", 0)


def largest(program):
    """The most elements in any value, in the program or in its loops."""
    bodies = [largest(x.args["body"]) for x in program.nodes if "body" in x.args]
    return max(*(x.size for x in program.nodes), *bodies)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(
    ("queries", "keys", "mask"),
    [(256, 256, (256,)), (289, 260, (289, 260)), (257, 300, (2, 1, 300)), (270, 270, (270, 1))],
)
def test_values_and_two_orders_of_derivatives_are_pytorchs(queries, keys, mask, causal):
    torch = pytest.importorskip("torch")
    shapes = (2, queries, 3), (keys, 3), (2, keys, 2), mask
    arrays = [RNG.normal(size=shape) for shape in shapes]

    def derivatives(y, xs, gradients):
        first = gradients((y * y).sum(), xs, create_graph=True)
        return y, *first, *gradients(sum((x * x).sum() for x in first), xs)

    xs = [tm.Tensor(x, requires_grad=True) for x in arrays]
    ours = derivatives(F.scaled_dot_product_attention(*xs, is_causal=causal), xs, tm.gradients)
    q, k, v, bias = xs = [torch.tensor(x, requires_grad=True) for x in arrays]
    future = torch.full((queries, keys), -np.inf if causal else 0.0).triu(1)
    y = (q @ k.T / 3**0.5 + bias + future).softmax(-1) @ v
    for a, b in zip(ours, derivatives(y, xs, torch.autograd.grad), strict=True):
        assert_allclose(a.numpy(), b.detach().numpy(), rtol=1e-8, atol=1e-9)


@pytest.mark.parametrize("backend", ["numpy", "c"])
def test_a_compiled_layer_gives_the_gradients_of_the_whole_square(backend):
    layer = nn.MultiheadAttention(4, 2, batch_first=True).astype(np.float64)
    x, padding = RNG.normal(size=(2, 260, 4)), np.arange(260) < np.array([[0], [40]])

    def gradients(x, need_weights):
        y, _ = layer(x, x, x, padding, need_weights, is_causal=True)
        return y, *tm.gradients((y * y).sum(), layer.parameters())

    step = tm.jit(gradients, backend)
    found = [step(x, False) for _ in range(3)][-1]
    for a, b in zip(found, gradients(x, True), strict=True):
        assert_allclose(a.numpy(), b.numpy(), rtol=1e-9, atol=1e-10)


def test_no_value_grows_with_the_square_of_the_length():
    slope = tm.grad(lambda x: F.scaled_dot_product_attention(x, x, x, is_causal=True).sum())
    short, long = (largest(tm.record(slope, np.ones((n, 2)))) for n in (256, 1024))
    assert long == 4 * short < 1024 * 256


def test_dropout_differs_between_blocks_and_its_gradient_repeats_it():
    v = tm.Tensor(np.eye(256), requires_grad=True)
    zeros = np.zeros((256, 1))
    weights = F.scaled_dot_product_attention(zeros, zeros, v, dropout_p=0.25)
    kept = weights.numpy() * 256 * 0.75
    assert_allclose(kept, kept.round())
    assert abs(kept.mean() - 0.75) < 0.01 and len(np.unique(kept, axis=0)) == 256
    assert_allclose(tm.gradients(weights.sum(), [v])[0].numpy()[:, 0], weights.numpy().sum(0))


def test_readers_see_one_softmax(tmp_path):
    layer = nn.TransformerEncoderLayer(4, 2, 4, batch_first=True).eval()
    x = RNG.normal(size=(1, 256, 4)).astype("f")
    heads = tm.analysis.gradient_flow(layer, x, 0 * x + 1, loss=F.mse_loss).heads
    assert len(heads) == 2
    tm.export_onnx(layer, x, path := tmp_path / "long.onnx")
    ops = [node.op_type for node in onnx.load(path).graph.node]
    assert not {"Loop", "Scan"} & set(ops)
