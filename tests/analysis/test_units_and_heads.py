"""What gradient_flow says of dead units and of attention's heads."""

import numpy as np
import pytest

import tinygrad_math as tm
from tests.analysis.patients import (
    Model,
    OwnAttention,
    Transformer,
    changed,
    normal,
    told,
    with_bias,
)
from tinygrad_math import nn
from tinygrad_math.analysis import gradient_flow
from tinygrad_math.nn import functional as F

X, Y = normal(16, 4), normal(16, 1)
TOKENS = np.random.default_rng(0).integers(12, size=(16, 8))


@pytest.mark.parametrize(
    "after",
    [
        F.relu,
        lambda z: (F.avg_pool1d(z, 2) + F.max_pool1d(z, 2)).relu(),
        lambda z: tm.concatenate([z, z], axis=1).relu(),
        lambda z: F.dropout(F.max_pool1d(z.relu(), 2), 0.9).flatten(1),
        lambda z: z + z.relu().mean(axis=-1, keepdims=True),
    ],
)
def test_a_channel_is_dead_only_if_it_fires_nowhere(after):
    model = Model(lambda m, x: after(m.conv(x)), conv=nn.Conv1d(1, 4, 1))
    model.conv.weight.data, model.conv.bias.data = np.ones((4, 1, 1)), [-1, -1, -1, -99]
    x = np.zeros((3, 1, 10))
    x[1, 0, 4] = 9  # the one place at which three channels fire
    assert gradient_flow(model, x, None, tm.sum).layers[0].dead == 0.25


def test_a_unit_that_fires_at_any_step_is_alive():
    model = Model(lambda m, x: m.a(x).relu() + m.a(-x).relu(), a=nn.Linear(1, 2, bias=False))
    flow = gradient_flow(model, np.ones((8, 1)), None, tm.sum)
    assert [layer.dead for layer in flow.layers] == [0, 0]


def test_one_sample_cannot_show_that_units_are_dead():
    flow = gradient_flow(with_bias(nn.MLP([4, 64, 1]), 0, -1), X[:1], Y[:1], F.mse_loss)
    assert told(flow, "cannot tell") and not told(flow, "is dead. Lower")


@pytest.mark.parametrize("causal", [False, True])
def test_heads_that_are_collapsed_or_uniform(causal):
    layer, x = nn.MultiheadAttention(12, 3, dropout=0.5, batch_first=True), normal(4, 6, 12)
    scales = np.r_[np.repeat([1e4, 0, 2], 4), np.ones(24)]  # of each head's queries
    layer.in_proj_weight.data = layer.in_proj_weight * scales[:, None]
    padding = np.arange(6) >= np.array([[6], [4], [2], [0]])
    call = {"query": x, "key": x, "value": x, "key_padding_mask": padding, "is_causal": causal}
    flow = gradient_flow(layer, call, None, lambda out: out[0].sum())
    assert [head.state for head in flow.heads] == ["collapsed", "uniform", None]
    assert [head.entropy for head in flow.heads[:2]] == pytest.approx([0, 1], abs=1e-3)
    assert told(flow, "collapsed: MultiheadAttention[0]") and told(flow, "uniform: Multi")


@pytest.mark.parametrize("hidden", [-np.inf, -1e9, -1e4])
def test_attention_written_by_hand(hidden):
    x = normal(4, 6, 8)
    [even] = gradient_flow(OwnAttention(8, 1e-4, hidden), x, x, F.mse_loss).heads
    assert even.state == "uniform" and even.entropy == pytest.approx(1)
    sound = gradient_flow(OwnAttention(8, 1, hidden), x, x, F.mse_loss)
    assert (sound.verdict, sound.heads[0].state) == ("healthy", None)


def test_scores_that_are_too_large_starve_queries_and_keys():
    flow = gradient_flow(OwnAttention(8, 1e4), normal(4, 6, 8), None, tm.sum)
    assert flow.verdict == "vanishing" and told(flow, "collapsed")


@pytest.mark.parametrize("width", [8, 32])
def test_small_initial_weights_in_a_transformer_are_healthy(width):
    model = changed(Transformer(width, 4), lambda p: 0.02 * normal(*p.shape) if p.ndim > 1 else p)
    flow = gradient_flow(model, TOKENS, TOKENS[:, 0], F.cross_entropy)
    assert flow.verdict == "healthy" and {head.state for head in flow.heads} == {"uniform"}


def test_a_classifiers_softmax_is_no_attention():
    model = nn.Sequential(nn.Linear(4, 4), "softmax", nn.Linear(4, 1))
    assert gradient_flow(model, X, Y, F.mse_loss).heads == ()
