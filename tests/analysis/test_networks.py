"""Gradient flow, Lipschitz bounds, injectivity and inverses of networks."""

import math

import numpy as np
import pytest

import tinygrad_math as tm
from tinygrad_math import nn
from tinygrad_math.analysis import gradient_flow, invert, is_injective, lipschitz_bound
from tinygrad_math.nn import functional as F

rng = np.random.default_rng(0)
X, Y = rng.normal(size=(128, 64)), rng.normal(size=(128, 64))


def layer(weight, bias=0.0):
    linear = nn.Linear(len(weight[0]), len(weight))
    linear.weight.data, linear.bias.data = weight, np.full(len(weight), bias)
    return linear


def deep(activation, scale=1.0):
    model = nn.MLP([64] * 21, activation)
    for parameter in model.parameters():
        parameter.data = parameter * scale
    return model


class Residual(nn.Module):
    def __init__(self):
        self.inner = nn.Linear(2, 2)

    def forward(self, x):
        return x + tm.tanh(self.inner(x))


@pytest.mark.parametrize(
    ("activation", "scale", "verdict", "first"),
    [
        ("sigmoid", 1, "vanishing", 2e-13),
        ("tanh", 1, "healthy", 0.04),
        ("relu", 1, "healthy", 2),
        ("relu", 2, "exploding", None),
        ("relu", 1e4, "exploding", None),
        ("relu", 0.5, "vanishing", None),
    ],
)
def test_gradient_flow_at_depth_20(activation, scale, verdict, first):
    flow = gradient_flow(deep(activation, scale), X, Y, F.mse_loss)
    assert flow.verdict == verdict and verdict in str(flow) and len(flow.layers) == 20
    assert first is None or first / 10 < flow.layers[0].weight_gradient < first * 10


def test_gradient_norms_are_pytorchs_and_nothing_changes():
    torch = pytest.importorskip("torch")
    model = nn.MLP([64, 16, 16, 64], "tanh").astype("float64")
    flow = gradient_flow(model, X, Y, F.mse_loss)
    assert all(p.grad is None for p in model.parameters())
    state = [torch.tensor(p.numpy(), requires_grad=True) for p in model.parameters()]
    h, zs = torch.tensor(X), []
    for weight, bias in zip(state[::2], state[1::2], strict=True):
        zs.append(h @ weight.T + bias)
        h = zs[-1].tanh()
    grads = torch.autograd.grad(((zs[-1] - torch.tensor(Y)) ** 2).mean(), zs + state[::2])
    ours = [x.gradient for x in flow.layers] + [x.weight_gradient for x in flow.layers]
    np.testing.assert_allclose(ours, [g.norm().item() for g in grads], rtol=1e-10)


def test_dead_and_saturated_units():
    x = np.linspace(1, 2, 8).reshape(-1, 1)
    dying = nn.Sequential(layer([[1], [-1], [-2], [-3]]), "relu", layer([[1, 1, 1, 1]]))
    flow = gradient_flow(dying, x, -x, F.mse_loss)
    assert [row.dead for row in flow.layers] == [0.75, None] and "75% of layer 0 is dead" in str(
        flow
    )
    stuck = nn.Sequential(layer([[0.1], [9]]), "tanh", layer([[1, 1]]))
    assert gradient_flow(stuck, x, -x, F.mse_loss).layers[0].saturated == 0.5


def test_gradient_flow_of_other_models():
    assert gradient_flow(Residual(), X[:, :2], Y[:, :2], F.mse_loss).verdict == "healthy"
    graph = nn.NeuronGraph.from_mlp(nn.MLP([2, 2, 1], "tanh"))
    assert len(gradient_flow(graph, X[:, :2], Y[:, :1], F.mse_loss).layers) == 3
    with pytest.raises(ValueError, match="no parameter"):
        gradient_flow(nn.Tanh(), X, Y, F.mse_loss)
    with pytest.raises(TypeError, match="mse_loss"):
        gradient_flow(deep("relu"), X, Y, "mse")


def test_the_plot_shows_the_norms():
    flow = gradient_flow(deep("sigmoid"), X, Y, F.mse_loss)
    ax = flow.plot()
    assert ax.get_yscale() == "log" and "vanishing" in ax.get_title()
    assert list(ax.lines[0].get_ydata()) == [row.weight_gradient for row in flow.layers]


def test_lipschitz_bound_is_the_product():
    model = nn.Sequential(
        layer([[3, 0], [0, 1]]), "sigmoid", nn.Dropout(), nn.Sequential(layer([[3, 4]]))
    )
    assert 3.75 <= lipschitz_bound(model) < 3.75 + 1e-12 and model[2].training
    assert lipschitz_bound(nn.MLP([2, 2, 1], "step")) == math.inf
    # On ±256 its slope is below 1, but a network's inputs have no such limit.
    assert lipschitz_bound(nn.Sequential(lambda z: z * tm.sin(z) / 1000)) == math.inf


@pytest.mark.parametrize(
    "middle", ["gelu", "selu", "softmax", nn.LayerNorm(3), nn.BatchNorm1d(3), nn.PReLU(3)]
)
def test_no_jacobian_exceeds_the_lipschitz_bound(middle):
    data = X[:, :2] * [0.1, 5]
    model = nn.Sequential(nn.Standardize.fit(data), nn.Linear(2, 3), middle, nn.Linear(3, 2))
    model(data)
    for parameter in model.parameters():
        parameter.data = rng.normal(size=parameter.shape) * 2
    bound = lipschitz_bound(model.eval())
    for x in data[:20]:
        assert (
            np.linalg.norm(tm.jacobian(model)(x[None]).numpy().reshape(2, 2), 2) <= bound < math.inf
        )


def test_a_forward_of_ones_own_is_not_guessed_at():
    class Doubled(nn.Sequential):
        def forward(self, x):
            return super().forward(x) * 2

    for model in (Residual(), Doubled(layer([[1, 0], [0, 1]]))):
        assert is_injective(model) is None
        with pytest.raises(ValueError, match=type(model).__name__):
            lipschitz_bound(model)
    with pytest.raises(TypeError, match="analyze"):
        lipschitz_bound(tm.tanh)
    with pytest.raises(ValueError, match="NaN"):
        lipschitz_bound(layer([[math.nan]]))


@pytest.mark.parametrize(
    ("layers", "verdict"),
    [
        ([layer([[1, 0], [0, 1], [1, 1]]), "tanh"], True),
        ([layer([[1, 2], [2, 4], [3, 6]]), "tanh"], False),
        ([layer([[1, 0], [0, 1e-30]])], True),
        ([layer([[1, 0], [0, 1]]), "relu"], False),
        ([layer([[1], [-1]]), "relu"], None),  # it is injective, though ReLU is not
        ([layer([[1], [2]]), "tanh", layer([[1, 1]])], None),  # and so is this
        ([nn.MLP([3, 8, 2], "relu")], False),
        ([layer([[1, 0], [0, 1]]), "tanh", layer([[1, 1], [2, 2]])], False),
        (["sigmoid", "relu"], None),
    ],
)
def test_is_injective(layers, verdict):
    assert is_injective(nn.Sequential(*layers)) is verdict


@pytest.mark.parametrize(
    "activation", ["tanh", "leaky_relu", "sigmoid", "elu", lambda z: -(z**3) - z]
)
def test_invert_recovers_the_input(activation):
    model = nn.MLP([3, 4, 6], activation, output=activation).astype("float64")
    x = X[:10, :3].reshape(5, 2, 3)
    np.testing.assert_allclose(invert(model, model(x)).numpy(), x, atol=1e-7)
    np.testing.assert_allclose(invert(model, model(x[0, 0]).tolist()).numpy(), x[0, 0], atol=1e-7)


def test_invert_in_float32_with_normalisation():
    x = X[:, :3] * 10 + 100
    model = nn.Sequential(nn.Standardize.fit(x), nn.Linear(3, 5), nn.BatchNorm1d(5), nn.PReLU(5))
    np.testing.assert_allclose(invert(model, model.predict(x)).numpy(), x, atol=1e-3)


@pytest.mark.parametrize(
    ("model", "y", "cause"),
    [
        (nn.Sequential(layer([[1]]), "relu"), [1], "not injective, because of ReLU"),
        (nn.Sequential(layer([[1]]), "tanh"), [1], "saturated"),
        (nn.Sequential(layer([[1]]), "sigmoid"), [-0.5], "outside its range"),
        (nn.Sequential(lambda z: z + F.step(z)), [0.5], "not an output"),
        (layer([[1], [1]]), [[1, 1], [1, 2]], "Row 1 of y is not an output"),
        (layer([[1], [1]]), [1, 1, 1], "2 outputs"),
        (layer([[1]]), [math.nan], "NaN"),
    ],
)
def test_invert_refuses(model, y, cause):
    with pytest.raises(ValueError, match=cause):
        invert(model, y)


def test_a_replaced_call_is_not_taken_for_the_layer():
    class Louder(nn.Linear):
        def __call__(self, x):
            return 100 * super().__call__(x)

    squared = nn.Sequential(layer([[1.0]]))
    squared.forward = tm.square
    assert is_injective(squared) is False and lipschitz_bound(squared) == math.inf
    with pytest.raises(ValueError, match="No Lipschitz constant"):
        lipschitz_bound(Louder(1, 1))


def test_invert_accepts_a_rounded_output_of_a_model_that_widens():
    # Undoing the last layer alone multiplies y's rounding by 1e6, off the line that x can reach.
    last = layer([[1.0, 1.0], [1.0, 1.000001]])
    model = nn.Sequential(layer([[1.0], [2.0]]), nn.Tanh(), last)
    x = np.linspace(-0.4, 0.4, 9)[:, None]
    np.testing.assert_allclose(invert(model, model.predict(x)).numpy(), x, atol=1e-3)


def test_invert_judges_a_miss_by_the_size_of_the_outputs():
    with pytest.raises(ValueError, match="not an output"):
        invert(layer([[1e-5], [1e-5]]), [1e-5, -1e-5])


def test_invert_warns_where_rounding_hides_the_input():
    model = layer([[1e-7]], bias=1.0)
    with pytest.warns(RuntimeWarning, match="rounding y"):
        invert(model, model.predict([[0.3]]))
    model.astype("float64")
    assert invert(model, model.predict([[0.3]])).item() == pytest.approx(0.3)


def test_statistics_of_the_batch_make_no_affine_map():
    model = nn.Sequential(nn.BatchNorm1d(2, track_running_stats=False))
    assert is_injective(model) is None
    with pytest.raises(ValueError, match="No Lipschitz constant"):
        lipschitz_bound(model)


@pytest.mark.parametrize("shape", [(3, 1, 4, 4), (1, 4, 4)])
@pytest.mark.parametrize("between", [nn.Identity(), nn.MaxPool2d(1)])
def test_a_convolutions_units_are_its_channels(shape, between):
    model = nn.Sequential(nn.Conv2d(1, 4, 1), between, nn.ReLU())
    model[0].bias.data = [9, -9, 9, 9]
    assert gradient_flow(model, np.ones(shape), None, tm.sum).layers[0].dead == 0.25


@pytest.mark.parametrize("layer", [nn.LSTM(4, 4, 2), nn.MultiheadAttention(4, 2)])
def test_a_built_in_layer_is_one_step(layer):
    x = X[:3, :4]
    inputs = x if isinstance(layer, nn.LSTM) else (x, x, x)
    assert len(gradient_flow(layer, inputs, None, lambda y: y[0].sum()).layers) == 1
