"""The normalisations, `linear` and `dropout`, beyond what the table of layers checks."""

import inspect
import itertools

import numpy as np
import pandas as pd
import pytest

import tinygrad_math as tm
from tinygrad_math import nn
from tinygrad_math.nn import functional as F

X = np.random.default_rng(0).normal(1, 2, (4, 6, 3, 5))
ONES = np.ones(6)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def assert_close(ours, theirs):
    np.testing.assert_allclose(ours.numpy(), theirs.detach().numpy(), 1e-9, 1e-9, strict=True)


def arguments(function):
    found = inspect.signature(function).parameters.values()
    return [(p.name, p.default, p.kind) for p in found if p.name not in ("device", "dtype", "out")]


@pytest.mark.parametrize(
    "name",
    [
        *("BatchNorm1d", "BatchNorm2d", "GroupNorm", "RMSNorm", "LayerNorm", "Dropout"),
        *("dropout", "layer_norm", "batch_norm", "group_norm", "rms_norm", "normalize"),
    ],
)
def test_the_arguments_are_pytorchs(name, torch):
    ours, theirs = (nn, torch.nn) if name[0].isupper() else (F, torch.nn.functional)
    assert arguments(getattr(ours, name)) == arguments(getattr(theirs, name))


@pytest.mark.parametrize(
    "make",
    [
        lambda nn: nn.BatchNorm2d(6),
        lambda nn: nn.BatchNorm2d(6, bias=False),
        lambda nn: nn.BatchNorm2d(6, track_running_stats=False),
        lambda nn: nn.GroupNorm(2, 6),
        lambda nn: nn.GroupNorm(6, 6, bias=False),
        lambda nn: nn.RMSNorm(5, 0.1),
        lambda nn: nn.RMSNorm([3, 5], elementwise_affine=False),
    ],
)
def test_a_new_layer_has_pytorchs_state_and_is_rebuilt(make, torch, tmp_path):
    tm.save(make(nn), tmp_path / "layer")
    ours, theirs = tm.load(tmp_path / "layer"), make(torch.nn)
    assert list(ours.state_dict()) == list(theirs.state_dict())
    for name, x in theirs.state_dict().items():
        assert_close(ours.state_dict()[name], x)
    assert_close(ours.astype("float64")(X), theirs.double()(torch.tensor(X)))


@pytest.mark.parametrize("backend", [None, "c"])
@pytest.mark.parametrize("momentum", [None, 0.3])
@pytest.mark.filterwarnings("error")
def test_running_statistics_follow_pytorchs_from_step_to_step(backend, momentum, torch):
    ours = nn.BatchNorm2d(6, momentum=momentum).astype("float64")
    theirs = torch.nn.BatchNorm2d(6, momentum=momentum).double()
    step = tm.jit(ours, backend=backend) if backend else ours
    for i in range(7):
        ours.track_running_stats = theirs.track_running_stats = i < 6
        assert_close(step(X * i + i), theirs(torch.tensor(X * i + i)))
    for name, x in theirs.state_dict().items():
        assert_close(ours.state_dict()[name], x)
    assert_close(ours.eval()(X), theirs.eval()(torch.tensor(X)))


@pytest.mark.parametrize("weight, bias", list(itertools.product([False, True], repeat=2)))
def test_the_functions_take_a_weight_and_a_bias_or_either(weight, bias, torch):
    def results(F, tensor):
        def vector(n, wanted=True):
            return tensor(np.linspace(0.5, 2, n)) if wanted else None

        x, mean, variance = tensor(X), vector(6), vector(6)
        return [
            F.layer_norm(x, [5], vector(5, weight), vector(5, bias)),
            F.rms_norm(x, [5], vector(5, weight), 0.1),
            F.group_norm(x, 3, vector(6, weight), vector(6, bias)),
            F.batch_norm(x, mean, variance, vector(6, weight), vector(6, bias), True, 0.2),
            F.batch_norm(x, mean, variance, vector(6, weight), vector(6, bias)),
            F.linear(
                x, x[0, 0] if weight else x[0, 0, 0], x[0, 0, 0, 0] if bias and weight else None
            ),
            mean,
            variance,
        ]

    for pair in zip(results(F, tm.Tensor), results(torch.nn.functional, torch.tensor), strict=True):
        assert_close(*pair)


@pytest.mark.parametrize("p", [0.5, 1, 2, 3, np.inf])
@pytest.mark.parametrize("dim", [0, -1, (3, 1), None])
def test_normalize_takes_several_axes_as_one_vector(p, dim, torch):
    assert_close(F.normalize(X, p, dim), torch.nn.functional.normalize(torch.tensor(X), p, dim))


@pytest.mark.parametrize("backend", ["numpy", "c"])
@pytest.mark.parametrize("p", [1, 2, 3, np.inf])
@pytest.mark.filterwarnings("error")
def test_normalize_is_linear_at_the_zero_vector(p, backend):
    def derivatives(x):
        def total(x):
            return (F.normalize(x, p, eps=0.25) + 1).square().sum()

        return tm.grad(total)(x), tm.grad(lambda x: tm.grad(total)(x).sum())(x)

    compiled = tm.jit(derivatives, backend=backend)
    for _ in range(4):  # the total is Σ (4x + 1)²
        slope, curvature = compiled(np.zeros((1, 3)))
        assert (slope.tolist(), curvature.tolist()) == ([[8] * 3], [[32] * 3])


@pytest.mark.parametrize(
    "function",
    [
        nn.RMSNorm(6),
        nn.GroupNorm(2, 6),
        nn.BatchNorm1d(6),
        F.normalize,
        lambda x: F.linear(x, ONES),
    ],
)
def test_data_as_users_hold_it(function):
    x = np.arange(24).reshape(4, 6) ** 2
    expected = function(x * 1.0).numpy()
    for data in (x, x.tolist(), np.asfortranarray(x), pd.DataFrame(x), tm.Tensor(x)):
        np.testing.assert_allclose(function(data).numpy(), expected, 1e-6, strict=True)


def test_squares_do_not_overflow_float16():
    x = np.array([[-300, 300, -300, 300]], np.float16)
    for y in (F.rms_norm(x, 4), F.group_norm(x, 1), F.normalize(x) * 2):
        np.testing.assert_array_equal(y.numpy(), np.sign(x), strict=True)


def test_inplace_is_ignored_only_where_nothing_is_dropped():
    layer = nn.Dropout(0.5, inplace=True)
    assert layer.predict(X).tolist() == F.dropout(X, 0, inplace=True).tolist() == X.tolist()
    with pytest.raises(ValueError, match="Leave inplace out"):
        layer(X)


def test_a_refused_batch_changes_no_statistic():
    layer = nn.BatchNorm2d(6, momentum=None)
    with pytest.raises(ValueError, match="two samples or more"):
        layer(X[:1, :, :1, :1])
    assert layer.num_batches_tracked.item() == 0 and not layer.running_mean.any()


@pytest.mark.parametrize(
    ("attempt", "error", "words"),
    [
        (lambda: nn.BatchNorm2d(5)(X), ValueError, r"5, height.*x.transpose\(0, 3, 1, 2\)"),
        (lambda: nn.BatchNorm1d(5)(X[0]), ValueError, r"x.transpose\(0, 2, 1\)"),
        (lambda: nn.GroupNorm(1, 5)(X), ValueError, r"GroupNorm.*x.transpose\(0, 3, 1, 2\)"),
        (lambda: F.group_norm(X, 1, np.ones(5)), ValueError, r"weight of shape \(6,\).*transpose"),
        (lambda: nn.BatchNorm2d(6)(X[0]), ValueError, r"BatchNorm2d.*\(6, 3, 5\).*x\[None\]"),
        (lambda: nn.BatchNorm1d(6)(X), ValueError, r"\(batch, 6, length\)"),
        (lambda: nn.GroupNorm(6, 2), ValueError, "num_groups first"),
        (lambda: F.group_norm(X, 4), ValueError, "4 equal groups of the 6"),
        (lambda: F.group_norm(ONES, 1), ValueError, r"x\[None\]"),
        (lambda: nn.RMSNorm(6)(X), ValueError, r"RMSNorm.*ends in \(6,\)"),
        (lambda: F.layer_norm(X, 5, ONES), ValueError, r"weight of shape \(5,\).*\(6,\)\.$"),
        (lambda: F.batch_norm(X, None, None), ValueError, "training=True"),
        (lambda: F.batch_norm(X, ONES, None, training=True), ValueError, "both"),
        (lambda: F.batch_norm(X, ONES, ONES, training=True), TypeError, "tm.Tensor"),
        (lambda: F.normalize(ONES), ValueError, "normalize's dim"),
        (lambda: F.linear(X, np.ones((5, 2))), ValueError, "weight.T"),
        (lambda: F.linear(X, np.ones((2, 5)), ONES), ValueError, r"bias of shape \(2,\)"),
        (lambda: F.dropout(X, -0.1), ValueError, r"\[0, 1\]"),
    ],
)
def test_bad_arguments_are_named(attempt, error, words):
    with pytest.raises(error, match=words):
        attempt()


def test_float16_does_not_overflow_in_the_variance():
    x = np.array([[300, -300], [-300, 300]], np.float16)
    for y in (F.layer_norm(x, 2), F.batch_norm(x, None, None, training=True), F.group_norm(x, 1)):
        np.testing.assert_array_equal(y.numpy(), x / 300, strict=True)
