import numpy as np
import pandas as pd
import pytest

import tinygrad_math as tm
from tinygrad_math import nn

CORNERS = [[0, 0], [0, 1], [1, 0], [1, 1]]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("labels", "weights", "updates"),
    [([0, 0, 0, 1], [3, 2, 1], 11), ([0, 1, 1, 1], [1, 1, 1], 5), ([1, 1, 1, 0], [-2, -2, -1], 10)],
    ids=["and", "or", "nand"],
)
def test_reference_runs(labels, weights, updates):
    model = nn.Perceptron().fit(CORNERS, labels)
    assert (model.weights.tolist(), model.updates, model.converged) == (weights, updates, True)
    assert model.predict(CORNERS).tolist() == labels
    assert model.history["mistakes"][-1] == 0
    assert model.history["weights"][-1].tolist() == weights


@pytest.mark.parametrize(("no", "yes"), [(-1, 1), (False, True), ("cat", "dog"), (2.5, 7.0)])
def test_any_two_labels(no, yes):
    labels = [no, no, no, yes]
    for given in (labels, pd.Series(labels), pd.DataFrame(labels), pd.Categorical(labels)):
        model = nn.Perceptron().fit(pd.DataFrame(CORNERS), given)
        assert model.weights.tolist() == [3, 2, 1]
        assert model.predict(CORNERS).tolist() == labels


def test_the_rate_may_depend_on_the_step():
    # Sample 0 is wrong at η = 1, giving (2, 0); sample 1 at η = 1/2, giving (1, 1).
    model = nn.Perceptron(lr=lambda n: 1 / (n + 1)).fit([[0], [1]], [0, 1])
    assert model.weights.tolist() == [1, 1] and model.updates == 2


def test_it_stops_on_inseparable_data_and_says_so():
    with pytest.warns(RuntimeWarning, match="not linearly separable"):
        model = nn.Perceptron(max_epochs=20).fit(CORNERS, [0, 1, 1, 0])
    assert not model.converged and len(model.history["mistakes"]) == 20


def test_the_rule_is_subgradient_descent_and_not_the_delta_rule():
    x, d = np.array([[-1, 0.3], [-1, 0.8], [-1, -0.5], [-1, 0.1]]), [-1, 1, -1, -1]
    w = -x[0]  # after the first mistake, which is at the kink
    for row, sign in zip(x[1:], d[1:], strict=True):
        w = w - tm.grad(lambda w, row=row, sign=sign: tm.relu(-sign * (w @ row)))(w).numpy()
    np.testing.assert_allclose(nn.Perceptron().fit(x[:, 1:], d).history["weights"][0], w)


@pytest.mark.parametrize(
    ("attempt", "error", "words"),
    [
        (lambda p: p.fit(CORNERS, [0, 1, 2, 2]), ValueError, "two classes"),
        (lambda p: p.fit(CORNERS, [1, 1, 1, 1]), ValueError, "two classes"),
        (lambda p: p.fit(CORNERS, [1, 1, 1, np.nan]), ValueError, "missing"),
        (lambda p: p.fit(CORNERS, [0, 1]), ValueError, r"4 rows.*\(2,\)"),
        (lambda p: p.fit([0, 1], [0, 1]), ValueError, "reshape"),
        (lambda p: p.fit([[0], [np.nan]], [0, 1]), ValueError, "NaN in row 1"),
        (lambda p: p.fit(CORNERS, pd.array([True, None] * 2)), ValueError, "missing"),
        (lambda p: p.predict(CORNERS), RuntimeError, "Call fit"),
        (lambda p: p.fit([[0], [1]], [0, 1]).predict(CORNERS), ValueError, "1 feature"),
        (lambda p: nn.Perceptron(lr=0), ValueError, "above 0"),
    ],
)
def test_bad_input_is_named(attempt, error, words):
    with pytest.raises(error, match=words):
        attempt(nn.Perceptron())
