"""Activations as PyTorch's users spell them."""

import pickle

import numpy as np
import pytest

import tinygrad_math as tm
from tinygrad_math import analysis, nn
from tinygrad_math.nn import functional as F

pytestmark = pytest.mark.filterwarnings("error")

X = np.random.default_rng(0).normal(size=(2, 3, 4, 3)) * 2
IN_PLACE = ["relu", "leaky_relu", "elu", "selu", "silu", "mish"]


@pytest.mark.parametrize(
    "make",
    [
        lambda nn: nn.GELU("tanh"),
        lambda nn: nn.GELU(approximate="none"),
        lambda nn: nn.ReLU(True),
        lambda nn: nn.LeakyReLU(0.2, True),
        lambda nn: nn.LeakyReLU(negative_slope=0.3, inplace=True),
        lambda nn: nn.ELU(0.5, True),
        lambda nn: nn.SELU(True),
        lambda nn: nn.SiLU(inplace=True),
        lambda nn: nn.Mish(inplace=False),
        lambda nn: nn.Softplus(2),
        lambda nn: nn.Softplus(2, 1),
        lambda nn: nn.Softmax(dim=1),
        lambda nn: nn.LogSoftmax(2),
    ],
)
def test_a_module_matches_pytorch_compiles_and_is_saved(make, tmp_path):
    torch = pytest.importorskip("torch")
    model = nn.Sequential(nn.Linear(3, 3), make(nn)).astype("float64")
    theirs = torch.nn.Sequential(torch.nn.Linear(3, 3), make(torch.nn)).double()
    theirs.load_state_dict({k: torch.tensor(x.numpy()) for k, x in model.state_dict().items()})
    expected = theirs(torch.tensor(X)).detach().numpy()
    tm.save(model, tmp_path / "model.safetensors")
    loaded, step = tm.load(tmp_path / "model.safetensors"), tm.jit(model, backend="numpy")
    for f in (model, loaded, pickle.loads(pickle.dumps(model)), step, step, step):
        np.testing.assert_allclose(f(X).numpy(), expected, 1e-10, 1e-12)
    assert repr(loaded) == repr(model)
    tm.check_gradients(model, X[0], order=2)


def test_synonyms_are_one_option():
    layer = nn.LeakyReLU(negative_slope=0.2)
    assert repr(layer) == "LeakyReLU(slope=0.2)" and layer.negative_slope == 0.2
    layer.negative_slope = 0.5
    assert layer(-2.0).item() == F.leaky_relu(-2.0, negative_slope=0.5).item() == -1
    assert nn.Softmax(dim=1).axis == nn.LogSoftmax(axis=1).dim == 1


@pytest.mark.parametrize(
    "call, error, words",
    [
        (lambda: nn.LeakyReLU(0.1, negative_slope=0.2), TypeError, "slope"),
        (lambda: F.leaky_relu(X, 0.1, negative_slope=0.2), TypeError, "only one"),
        (lambda: nn.Softmax(axis=0, dim=1), TypeError, "axis or dim"),
        (lambda: nn.Softmax(dim=None), TypeError, "axis or dim"),
        (lambda: nn.GELU("sigmoid"), ValueError, "'none' or 'tanh'"),
        (lambda: F.gelu(X, True), ValueError, "'none' or 'tanh'"),
        (lambda: nn.Softplus(0), ValueError, "beta"),
        (lambda: nn.ReLU(X), TypeError, "called on the data"),
        (lambda: nn.Tanh(inplace=True), TypeError, "no options"),
    ],
)
def test_bad_options_are_named(call, error, words):
    with pytest.raises(error, match=words):
        call()


@pytest.mark.parametrize("name", IN_PLACE)
def test_a_function_refuses_to_work_in_place(name):
    f = getattr(F, name)
    assert f(X, inplace=False).tolist() == f(X).tolist()
    with pytest.raises(ValueError, match=rf"x = F.{name}\(x\)"):
        f(X, inplace=True)


def test_an_in_place_module_warns_where_its_input_can_be_read_again():
    class Block(nn.Module):
        def __init__(self):
            self.first, self.relu = nn.Linear(3, 3), nn.ReLU(inplace=True)

        def forward(self, x):
            self.first(x)
            return self.relu(x)

    for model in (Block(), nn.ReLU(True), nn.Sequential(nn.Identity(), nn.ReLU(True))):
        with pytest.warns(UserWarning, match="leaves its input unchanged") as caught:
            assert model(X).tolist() == np.maximum(X, 0).tolist()
        assert caught[0].filename == __file__


def test_the_analyser_reads_the_options():
    assert analysis.analyze(nn.ReLU(inplace=True)).name == "relu"
    report = analysis.analyze(nn.Softplus(2))
    assert report.name == "softplus(beta=2)" and report.lipschitz.value[1] == pytest.approx(1)
    report = analysis.analyze(nn.GELU("tanh"), (-3, 3))
    assert report.name == "gelu(approximate=tanh)" and report.monotonic.value == "no"


def prelu(n, **options):
    layer = nn.PReLU(n, **options).astype("float64")
    layer.weight.data = np.arange(1.0, n + 1)
    return layer


def test_prelu_along_an_axis(tmp_path):
    expected = np.where(X > 0, X, X * np.arange(1, 4).reshape(3, 1, 1))
    tm.save(prelu(3, axis=1), tmp_path / "prelu.safetensors")
    for layer in (prelu(3, axis=1), prelu(3, axis=-3), tm.load(tmp_path / "prelu.safetensors")):
        assert layer(X).tolist() == expected.tolist()
    tm.check_gradients(layer, X, order=2)


def test_prelu_says_when_the_last_axis_may_be_wrong():
    for layer in (prelu(3), tm.jit(prelu(3))):
        with pytest.warns(UserWarning, match="axis=1 .* axis=-1"):
            assert layer(X).tolist() == np.where(X > 0, X, X * np.arange(1, 4)).tolist()
    assert prelu(3, axis=-1)(X).shape == prelu(1)(X).shape == X.shape
    with pytest.raises(ValueError, match="pass axis=1"):
        prelu(3)(X[..., :2])
    with pytest.raises(ValueError, match="pass axis=-1"):
        prelu(3, axis=1)(X[:, :2])
