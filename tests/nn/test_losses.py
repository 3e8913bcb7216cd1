import math

import numpy as np
import pytest

import tinygrad_math as tm
from tinygrad_math.nn import functional as F

P = np.array([[0.2, 0.5, 0.3], [0.7, 0.1, 0.2]])
LABELS, ONE_HOT = np.array([1, 2]), np.array([[0.0, 1, 0], [0, 0, 1]])
Z, Y = np.array([[0.5, -2.0, 3.5], [0.1, 0.3, -0.7]]), np.array([[1.0, -1, 1], [-1, 1, 1]])
BERNOULLI = -(ONE_HOT * np.log(P) + (1 - ONE_HOT) * np.log(1 - P))
ELEMENTWISE = {
    F.mse_loss: (Z, Y, (Z - Y) ** 2),
    F.squared_error: (Z, Y, (Z - Y) ** 2 / 2),
    F.l1_loss: (Z, Y, abs(Z - Y)),
    F.huber_loss: (Z * 1.1, Y, np.where((e := abs(Z * 1.1 - Y)) <= 1, e**2 / 2, e - 0.5)),
    F.hinge_loss: (Z, Y, np.maximum(0, 1 - Y * Z)),
    F.binary_cross_entropy: (P, ONE_HOT, BERNOULLI),
    F.binary_cross_entropy_with_logits: (np.log(P / (1 - P)), ONE_HOT, BERNOULLI),
}
CLASSES = {F.log_probability_loss: P, F.nll_loss: np.log(P), F.cross_entropy: np.log(P) + 3}
CASES = [(loss, *case) for loss, case in ELEMENTWISE.items()] + [
    (loss, x, y, -np.log([0.5, 0.2])) for loss, x in CLASSES.items() for y in (LABELS, ONE_HOT)
]


def value_and_slope(loss, prediction, target):
    value, slope = tm.value_and_grad(loss)(prediction, target)
    return value.item(), slope.numpy()


@pytest.mark.parametrize(("loss", "prediction", "target", "each"), CASES)
def test_values_and_gradients_under_each_reduction(loss, prediction, target, each):
    for reduction, expected in {"none": each, "sum": each.sum(), "mean": each.mean()}.items():

        def f(x, reduction=reduction):
            return loss(x, target, reduction=reduction)

        np.testing.assert_allclose(f(prediction).numpy(), expected, rtol=1e-12, strict=True)
        tm.check_gradients(f, prediction, order=2)
    assert loss(prediction.astype("float32"), target).dtype == np.float32
    assert loss(prediction.tolist(), target.tolist()).item() == pytest.approx(each.mean())
    with pytest.raises(ValueError, match="reduction must be"):
        loss(prediction, target, reduction="average")


@pytest.mark.parametrize(("loss", "prediction", "target", "each"), CASES)
def test_a_nan_prediction_shows(loss, prediction, target, each):
    with np.errstate(all="ignore"):
        assert math.isnan(loss(prediction * np.nan, target).item())


@pytest.mark.parametrize(
    "loss", [F.mse_loss, F.binary_cross_entropy, F.binary_cross_entropy_with_logits]
)
def test_the_target_has_a_gradient_too(loss):
    tm.check_gradients(loss, P, P[::-1], order=2)


def test_soft_class_targets_have_a_gradient():
    slope = tm.grad(lambda y: F.cross_entropy(np.log(P), y, reduction="sum"))(ONE_HOT)
    np.testing.assert_allclose(slope.numpy(), -np.log(P))


@pytest.mark.parametrize("target", [LABELS, ONE_HOT])
def test_label_smoothing(target):
    def loss(z):
        return F.cross_entropy(z, target, label_smoothing=0.3)

    assert loss(np.log(P)).item() == pytest.approx(-((0.7 * ONE_HOT + 0.1) * np.log(P)).sum() / 2)
    tm.check_gradients(loss, Z, order=2)


def test_classes_lie_along_the_last_axis():
    assert F.cross_entropy([10, 1], 1).item() == pytest.approx(9.00012340, 1e-8)
    each = F.cross_entropy(np.log([P, P]), [LABELS, [0, 0]], reduction="none")
    np.testing.assert_allclose(each.numpy(), -np.log([[0.5, 0.2], [0.2, 0.7]]))


def test_rmse():
    assert F.rmse_loss([3, 4], [0, 0]).item() == pytest.approx(math.sqrt(12.5))
    assert F.rmse_loss([3, 4], [0, 0], reduction="sum").item() == 5
    assert F.rmse_loss([3, -4], [0, 0], reduction="none").tolist() == [3, 4]
    assert value_and_slope(F.rmse_loss, Z, Z)[1].tolist() == [[0] * 3] * 2


def test_bias_is_at_most_mae_is_at_most_rmse():
    bias = F.mean_bias_error(Z, Y).item()
    assert bias == pytest.approx(-0.05)
    assert abs(bias) < F.l1_loss(Z, Y).item() < F.rmse_loss(Z, Y).item()


def test_the_quadratic_costs_gradient_for_one_neuron():
    w, y = np.array([0.3, -0.2, 0.5]), np.array([0.4, -0.6])
    found = tm.grad(lambda w: F.squared_error(tm.tanh(Z @ w), y, reduction="sum"))(w)
    a = np.tanh(Z @ w)
    np.testing.assert_allclose(found.numpy(), ((a - y) * (1 - a**2)) @ Z)


def test_cross_entropy_keeps_a_saturated_neuron_learning():
    def slope(loss):
        return tm.grad(lambda z: loss(tm.sigmoid(z), 1))(-10.0).item()

    assert slope(F.binary_cross_entropy) == pytest.approx(-0.99995, abs=5e-6)
    assert slope(F.squared_error) == pytest.approx(-4.5e-5, abs=5e-7)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("loss", "prediction", "target", "value", "slope"),
    [
        (F.cross_entropy, [1000, -1000], 1, 2000, [1, -1]),
        (F.cross_entropy, [1000, -1000], [0, 1], 2000, [1, -1]),
        (F.cross_entropy, [0, -np.inf, 0], 0, math.log(2), [-0.5, 0, 0.5]),
        (F.cross_entropy, [0, -np.inf, 0], [1, 0, 0], math.log(2), [-0.5, 0, 0.5]),
        (F.nll_loss, [0, -np.inf], 0, 0, [-1, 0]),
        (F.log_probability_loss, [1, 0], [1, 0], 0, [-1, 0]),
        (F.binary_cross_entropy_with_logits, [1000, -1000], [0, 1], 1000, [0.5, -0.5]),
        (F.binary_cross_entropy_with_logits, [np.inf, -np.inf], [1, 0], 0, [0, 0]),
        (F.binary_cross_entropy_with_logits, [0], [1], math.log(2), [-0.5]),
        (F.binary_cross_entropy, [0, 1], [1, 0], 100, [0, 0]),
        (F.binary_cross_entropy, [0, 1], [0, 1], 0, [0.5, -0.5]),
        (F.huber_loss, [1e30], [0], 1e30, [1]),
    ],
)
def test_extreme_inputs(loss, prediction, target, value, slope, dtype):
    found = value_and_slope(loss, np.array(prediction, dtype), target)
    assert found[0] == pytest.approx(value)
    np.testing.assert_allclose(found[1], slope, atol=1e-7)


def test_tiny_losses_and_underflowed_probabilities():
    found = F.binary_cross_entropy_with_logits(np.float32([30]), [1]).item()
    assert found == pytest.approx(math.exp(-30), rel=1e-6, abs=0)
    assert F.log_probability_loss([1.0, 0.0], 1).item() == pytest.approx(1022 * math.log(2))


@pytest.mark.parametrize("loss", [*ELEMENTWISE, F.rmse_loss, F.mean_bias_error])
def test_a_target_that_would_broadcast_is_refused(loss):
    with pytest.raises(ValueError, match=rf"{loss.__name__}.*\(2, 1\).*\(2,\).*reshape"):
        loss([[0], [4]], [0, 4])


@pytest.mark.parametrize("loss", [*CLASSES, F.accuracy])
@pytest.mark.parametrize(
    ("target", "words"),
    [
        ([0, 3], "label 3 .* 0 to 2"),
        ([-1, 0], "label -1 .* 0 to 2"),
        ([0.5, 0], "label 0.5"),
        ([np.nan, 0], "label nan"),
        ([[0], [1]], r"\(2, 3\).*\(2, 1\)"),
        ([0, 1, 2], r"\(2, 3\).*\(3,\)"),
        ([[1, 1, 0], [0, 0, 1]], "sums to 2"),
        ([[2, -1, 0], [0, 0, 1]], "not 2"),
    ],
)
def test_bad_class_targets_are_named(loss, target, words):
    with pytest.raises(ValueError, match=words):
        loss(P, target)


@pytest.mark.parametrize(
    ("loss", "prediction", "target", "words"),
    [
        (F.binary_cross_entropy, [1.5], [1], "not 1.5.*with_logits"),
        (F.binary_cross_entropy_with_logits, [1.5], [-1], "target must be a probability"),
        (F.log_probability_loss, [2.0, -1.0], 0, "not 2.*cross_entropy"),
        (F.hinge_loss, [0.5, 0.5], [0, 1], r"not 0.*2 \* target - 1"),
        (F.cross_entropy, [[0.3], [0.4]], [[0], [1]], "binary_cross_entropy_with_logits"),
        (F.accuracy, [0.2, 1.1], [0, 1], "threshold=0 for logits"),
        (F.accuracy, [0.2, 0.9], [0, 2], "a target is 2"),
    ],
)
def test_values_of_the_wrong_kind_are_named(loss, prediction, target, words):
    with pytest.raises(ValueError, match=words):
        loss(prediction, target)


@pytest.mark.parametrize(
    ("prediction", "target", "threshold", "expected"),
    [
        (P, LABELS, None, 0.5),
        (P, ONE_HOT, None, 0.5),
        ([0, 2, 1, 1], [0, 2, 2, 1], None, 0.75),
        ([[0.2], [0.6], [0.4], [0.9]], [0, 1, 1, 1], None, 0.75),
        ([-3.0, 2.0, -1.0, 4.0], [False, True, True, True], None, 0.75),
        ([-0.3, 0.2], [-1, 1], None, 1),
        ([0.2, 1.1], [0, 1], 0.5, 1),
        ([0.2, 1.1], [0, 1], 0, 0.5),
        (P, ONE_HOT, 0.45, 4 / 6),
        ([[np.nan, 0.0]], [0], None, np.nan),
    ],
)
def test_accuracy(prediction, target, threshold, expected):
    found = F.accuracy(prediction, target, threshold=threshold).item()
    assert found == pytest.approx(expected, nan_ok=True)
