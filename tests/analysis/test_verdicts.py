"""The verdicts of gradient_flow, on models that are sick in one way each and on healthy ones."""

import numpy as np
import pytest

import tinygrad_math as tm
from tests.analysis.patients import (
    FORMS,
    Model,
    Recurrent,
    Residual,
    Transformer,
    changed,
    cnn,
    normal,
    told,
    with_bias,
)
from tinygrad_math import nn, optim
from tinygrad_math.analysis import gradient_flow
from tinygrad_math.nn import functional as F
from tinygrad_math.nn import unrolling

X, Y = normal(16, 4), normal(16, 1)
SEQUENCES = normal(16, 50, 3)
CORNERS, XOR = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]]), np.array([[0.0], [1], [1], [0]])
SIZES = [(0, 8, 1), (1, 16, 9), (2, 96, 40)]  # a seed, a width and a batch size
LOSSES = [
    F.mse_loss,
    lambda out, y: 1e-12 * F.l1_loss(out, y),
    lambda out, y: 1e9 * F.mse_loss(out, y, reduction="sum"),
]


def trained(model, x, y, loss, steps, lr=0.02):
    adam, before = optim.Adam(model.parameters(), lr), loss(model(tm.Tensor(x)), y).item()
    for _ in range(steps):
        adam.zero_grad()
        (value := loss(model(tm.Tensor(x)), y)).backward()
        adam.step()
    assert value.item() < before / 3
    return model


# Through time


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("gain", "verdict"), [(0.36, "vanishing"), (1, "healthy"), (1.3, "exploding")]
)
def test_each_step_multiplies_the_gradient_by_the_gain(form, gain, verdict):
    """At h = 0 the slope of tanh is 1, so with W = gain · I step t gets gain ^ (50 − t)."""
    model = Recurrent("RNN", form, width=4)
    for parameter in model.core.parameters():
        parameter.data = 0 * parameter
    model.weight("weight_hh").data, model.head.weight.data = gain * np.eye(4), [[0, 1, 0, 0]]
    flow = gradient_flow(model, SEQUENCES, Y, F.mse_loss)
    [weight] = flow.recurrent
    np.testing.assert_allclose(weight.relative, float(gain) ** np.arange(49, -1, -1), rtol=1e-4)
    assert flow.verdict == verdict
    assert weight.reach == (6 if gain < 1 else None)  # 0.36⁷ < 0.001 < 0.36⁶
    np.testing.assert_array_equal(flow.plot().lines[0].get_ydata(), weight.relative)


@pytest.mark.parametrize("kind", ["RNN", "GRU", "LSTM"])
@pytest.mark.parametrize("every_step", [False, True])
def test_fifty_steps_are_judged_alike_in_every_form(kind, every_step):
    sizes = list(zip(SIZES, LOSSES, strict=True))
    for (seed, width, batch), loss in sizes if kind == "RNN" else sizes[1:2]:
        x, flows = normal(batch, 50, 3), []
        for form in FORMS:
            tm.manual_seed(seed)
            y = normal(batch, 50, 1) if every_step else normal(batch, 1)
            flows.append(gradient_flow(Recurrent(kind, form, width, every_step), x, y, loss))
        for flow in flows:
            assert flow.verdict == ("healthy" if every_step else "vanishing")
            assert told(flow, "memory is short" if every_step else "use 1 of the 50")
            assert len(str(flow).splitlines()) < 16
            np.testing.assert_allclose(
                flow.recurrent[0].relative, flows[0].recurrent[0].relative, rtol=1e-3
            )


@pytest.mark.parametrize("form", FORMS)
def test_an_open_forget_gate_cures_an_lstm(form):
    model = Recurrent("LSTM", form)
    model.weight("bias_hh").data = np.repeat([0, 5, 0, 0], 16)
    flow = gradient_flow(model, SEQUENCES, Y, F.mse_loss)
    assert flow.verdict == "healthy" and not told(flow, "memory")


def test_a_gradient_that_underflows_has_vanished():
    flow = gradient_flow(Recurrent("RNN", "layer"), normal(16, 400, 3), Y, F.mse_loss)
    assert flow.recurrent[0].relative[0] == 0 and flow.verdict == "vanishing"


@pytest.mark.parametrize("weights", [0.5 ** np.arange(50), np.arange(50) < 5, np.full(50, 1e-3)])
def test_steps_that_the_loss_cares_little_for_have_not_vanished(weights):
    model = Recurrent("GRU", "layer", every_step=True)
    flow = gradient_flow(model, SEQUENCES, None, lambda out: (out[..., 0] ** 2 * weights).sum())
    assert flow.verdict == "healthy"


def test_a_loss_on_a_few_scattered_steps_cannot_tell():
    model = Recurrent("RNN", "layer", every_step=True)
    flow = gradient_flow(model, SEQUENCES, None, lambda out: out[:, [24, 49]].sum())
    assert flow.verdict == "unclear" and told(flow, "only a few of the steps")


def test_layers_and_directions_are_followed_apart():
    lstm = nn.LSTM(3, 4, 2, batch_first=True, bidirectional=True)
    flow = gradient_flow(lstm, SEQUENCES, None, lambda out: out[1][0][-2:].sum())
    assert flow.verdict == "vanishing" and len(flow.recurrent) == 4


def test_a_recurrence_with_no_matrix():
    def decay(m, x):
        return tm.scan(lambda h, row: (m.a * h + row, None), x[0], x)[0]

    model = Model(decay, a=nn.Parameter(np.full(3, 0.5, "float32")))
    assert gradient_flow(model, normal(50, 2, 3), None, tm.sum).verdict == "vanishing"


def test_a_state_that_is_detached_may_be_meant():
    def truncated(m, x):
        h = None
        for t in range(6):
            h = m.cell(x[:, t], h.detach() if t == 3 else h)
        return h

    flow = gradient_flow(Model(truncated, cell=nn.GRUCell(3, 4)), SEQUENCES, None, tm.sum)
    assert flow.verdict == "unclear" and told(flow, "first 3 of the 6")


def test_a_loop_that_is_too_long_is_not_judged(monkeypatch):
    monkeypatch.setattr(unrolling, "MOST_OPS", 100)
    flow = gradient_flow(Recurrent("RNN", "layer"), SEQUENCES, Y, F.mse_loss)
    assert flow.verdict == "unclear" and told(flow, "shorter")


def nested(m, x):
    def inner(h, _):
        return tm.scan(lambda h, _: (m.a(h).tanh(), None), h, length=2, reverse=True)[0], h

    return tm.scan(inner, x, length=3)[1].sum(axis=0)


@pytest.mark.parametrize(
    "f",
    [
        nested,
        lambda m, x: tm.checkpoint(m.a)(x).tanh(),
        lambda m, x: tm.cond(x.sum() > 1e9, lambda: 2 * m.a(x), lambda: m.a(m.a(x))),
        lambda m, x: tm.while_loop(lambda s: s[0] < 3, lambda s: (s[0] + 1, m.a(s[1])), (0, x))[1],
        lambda m, x: tm.scan(lambda h, _: (F.dropout(m.a(h), 0.3), None), x, length=3)[0],
        lambda m, x: tm.scan(lambda h, r: (m.a(h) + r, h), x[0], x, reverse=True)[1][:4],
    ],
)
def test_writing_out_a_loop_changes_no_number(f):
    model = Model(f, a=nn.Linear(4, 4))

    def loss(out):
        return (out**2).sum() + (model.a.weight**2).sum()

    flow = gradient_flow(model, X, None, loss)  # which leaves the random stream where it was
    (value := loss(model(tm.Tensor(X)))).backward()
    assert flow.loss == pytest.approx(value.item()) and flow.verdict == "healthy"
    expected = np.linalg.norm(model.a.weight.grad.numpy())
    assert flow.layers[0].weight_gradient == pytest.approx(expected, rel=1e-5)


# Through depth


def blocks(count, width, activation, depth=1):
    return [nn.MLP([width] * (depth + 2), activation) for _ in range(count)]


CASES = {
    "shallow": (lambda w: nn.MLP([4, w, w, 1], "sigmoid"), "healthy", "usable"),
    "deep tanh": (lambda w: nn.MLP([4, *[w] * 10, 1], "tanh"), "healthy", "usable"),
    "deep sigmoid": (lambda w: nn.MLP([4, *[w] * 10, 1], "sigmoid"), "vanishing", "0.weight"),
    "skips": (lambda w: Residual(blocks(20, w, "sigmoid"), w), "healthy", "usable"),
    "skips that add up": (lambda w: Residual(blocks(40, w, "relu"), w), "exploding", "normalis"),
    "a starved branch": (
        lambda w: Residual(blocks(1, w, "sigmoid", 10), w),
        "vanishing",
        "branches.0.0.weight",
    ),
    "a shut gate": (lambda w: Residual(blocks(2, w, "tanh"), w, 0), "unclear", "pass gate"),
    "a small gate": (lambda w: Residual(blocks(2, w, "tanh"), w, 1e-5), "unclear", "pass gate"),
    "starved behind a gate": (
        lambda w: Residual(blocks(1, w, "sigmoid", 10), w, 0.01),
        "vanishing",
        "branches.0.0.weight",
    ),
    "zeros": (lambda w: changed(nn.MLP([4, w, 1], "tanh"), lambda p: 0 * p), "vanishing", "random"),
    "dead": (lambda w: with_bias(nn.MLP([4, w, w, 1]), 2, -99), "vanishing", "100% of layer 2"),
    "saturated": (lambda w: with_bias(nn.MLP([4, w, 1], "tanh"), 0, 20), "vanishing", "saturated"),
    "steps": (lambda w: nn.MLP([4, w, 1], "step"), "vanishing", "slope of step is 0"),
    "detached": (
        lambda w: Model(lambda m, x: m.b(m.a(x).detach()), a=nn.Linear(4, w), b=nn.Linear(w, 1)),
        "unclear",
        "no derivative in a.weight",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_verdict_holds_at_any_size_and_scale_of_loss(case):
    build, verdict, words = CASES[case]
    for (seed, width, batch), loss in zip(SIZES, LOSSES[::-1], strict=True):
        tm.manual_seed(seed)
        flow = gradient_flow(build(width), normal(batch, 4), normal(batch, 1), loss)
        assert flow.verdict == verdict and told(flow, words)


@pytest.mark.parametrize("activation", ["step", "bipolar_step", tm.sign])
def test_step_units_get_no_advice_on_rates_or_weights(activation):
    flow = gradient_flow(nn.MLP([4, 8, 8, 1], activation), X, Y, F.mse_loss)
    assert len(flow.notes) == 1 and told(flow, "perceptron rule")


@pytest.mark.parametrize(("size", "verdict"), [(1e5, "exploding"), (1e-6, "vanishing")])
def test_data_of_the_wrong_size(size, verdict):
    flow = gradient_flow(nn.MLP([4, 8, 1]), size * X, Y, F.mse_loss)
    assert flow.verdict == verdict and told(flow, "Standardise the data")


def test_a_nan_in_the_data_is_not_the_models_fault():
    flow = gradient_flow(nn.MLP([4, 8, 1]), np.where(X > 1, np.nan, X), Y, F.mse_loss)
    assert flow.verdict == "unclear" and told(flow, "x has a NaN")
    flow = gradient_flow(nn.MLP([4, 8, 1]), X, Y * np.nan, F.mse_loss)
    assert flow.verdict == "unclear" and told(flow, "Look in y")


def test_a_loss_that_is_constant_shows_nothing():
    model = nn.Sequential(nn.Linear(4, 8), nn.LayerNorm(8))
    flow = gradient_flow(model, X, None, tm.sum)
    assert flow.verdict == "unclear" and told(flow, "constant")


def test_half_precision():
    model = nn.MLP([4, 8, 1]).astype("float16")
    assert gradient_flow(model, X, Y.astype("float16"), F.mse_loss).verdict == "healthy"


def test_an_average_over_a_large_image_loses_nothing():
    flow = gradient_flow(cnn(2, 2), normal(1, 1, 600, 600), [0], F.cross_entropy)
    assert flow.verdict == "healthy" and flow.layers[0].relative[0] < 1e-3


# At the output


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_solved_xor_has_not_vanished(dtype):
    model = nn.MLP([2, 8, 1], "tanh").astype(dtype)
    hidden = np.c_[model[:2].predict(CORNERS), np.ones(4)].astype(float)
    solution = np.linalg.lstsq(hidden, XOR + 5e-9, rcond=None)[0].T
    model[2].weight.data, model[2].bias.data = solution[:, :8], solution[:, 8]
    flow = gradient_flow(model, CORNERS, XOR, F.mse_loss)
    assert flow.loss < {"float32": 1e-11, "float64": 3e-17}[dtype] and flow.verdict == "healthy"
    exact = gradient_flow(model, CORNERS, model.predict(CORNERS), F.mse_loss)
    assert exact.verdict == "unclear" and told(exact, "fits this batch exactly")


@pytest.mark.parametrize("z", [-12, 12])
@pytest.mark.parametrize("loss", [F.mse_loss, F.binary_cross_entropy])
def test_a_flat_output_is_stuck_only_if_it_is_wrong_under_the_quadratic_cost(z, loss):
    model = with_bias(nn.MLP([4, 8, 1], "tanh", output="sigmoid"), 2, z)
    flow = gradient_flow(model, X, np.ones((16, 1)), loss)
    assert flow.verdict == ("vanishing" if z < 0 and loss is F.mse_loss else "healthy")


def test_states_that_are_returned_do_not_hide_an_explosion():
    def doubling(m, x):
        states = [x]
        for _ in range(20):
            states.append(m.a(states[-1]))
        return states

    model = Model(doubling, a=nn.Linear(4, 4))
    model.a.weight.data = 2 * np.eye(4)
    flow = gradient_flow(model, X, None, lambda states: sum(h.sum() for h in states))
    assert flow.verdict == "exploding"


# Healthy, trained models

LABELS = (SEQUENCES[:, -1, 0] > 0).astype(int)
TOKENS = np.random.default_rng(0).integers(12, size=(16, 8))
TRAINED = {
    "MLP": lambda: (nn.MLP([4, 32, 32, 2]), X, LABELS, F.cross_entropy),
    "CNN": lambda: (cnn(3, 6, norm=True), normal(16, 1, 6, 6), LABELS, F.cross_entropy),
    "RNN": lambda: (Recurrent("RNN", "layer"), SEQUENCES[:, :8], SEQUENCES[:, 0, :1], F.mse_loss),
    "LSTM": lambda: (
        Recurrent("LSTM", "scan", every_step=True),
        SEQUENCES[:, :20],
        SEQUENCES[:, :20, :1],
        F.mse_loss,
    ),
    "transformer": lambda: (Transformer(), TOKENS, TOKENS[:, 0], F.cross_entropy),
}


@pytest.mark.parametrize("kind", TRAINED)
def test_a_trained_model_is_healthy(kind):
    model, x, y, loss = TRAINED[kind]()
    assert gradient_flow(trained(model, x, y, loss, 40), x, y, loss).verdict == "healthy"
