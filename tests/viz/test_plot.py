import itertools
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import tinygrad_math as tm
from tinygrad_math import nn, optim
from tinygrad_math.viz import style

SQUARE = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]])


def curves(ax):
    return {line.get_label(): line.get_xydata().T for line in ax.lines}


def contours(ax):
    sets = [c for c in ax.collections if getattr(c, "filled", True) is False]
    return [p.vertices for c in sets for p in c.get_paths() if len(p.vertices)]


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.mark.parametrize("phi", ["tanh", nn.Tanh(), lambda z: 2 * tm.sigmoid(2 * z) - 1])
def test_an_activation_with_its_derivatives(phi):
    with tm.no_grad():
        found = curves(tm.plot.activation(phi, (-2, 3), order=2, label="f"))
    z = found["f"][0]
    t = np.tanh(z)
    assert (z[0], z[-1]) == (-2, 3)
    for name, expected in {"f": t, "f′": 1 - t * t, "f′′": -2 * t * (1 - t * t)}.items():
        np.testing.assert_allclose(found[name][1], expected, atol=1e-12)


@pytest.mark.parametrize(("phi", "name"), [("step", "step"), ("relu", "relu′"), (abs, "abs′")])
def test_a_jump_is_not_bridged(phi, name):
    _, values = curves(tm.plot.activation(phi))[name]
    assert np.nanmax(np.abs(np.diff(values))) == 0 and np.nanmax(values) == 1


def test_softmax_has_no_curve():
    with pytest.raises(ValueError, match="each number alone"):
        tm.plot.activation("softmax")


@pytest.mark.parametrize(
    ("model", "labels"),
    [
        (lambda x: 20 * (x[:, 0] - 0.3), [0, 0, 1, 1]),
        (lambda x: tm.sigmoid(9 * (x[:, :1] - 0.3)), ["a", "a", "b", "b"]),
        (lambda x: 0.5 + 0.8 * (x[:, 0] - 0.3), [[0], [0], [1], [1]]),
        (lambda x: x[:, 0] - 0.3, [-1, -1, 1, 1]),
        (lambda x: np.stack([0.3 + 0 * x[:, 0], x[:, 0]], 1), np.eye(2)[[0, 0, 1, 1]]),
        (lambda x: np.where(x[:, 0] > 0.3, "yes", "no"), pd.Series(["no", "no", "yes", "yes"])),
    ],
    ids=["logit", "probability", "fitted to 0 and 1", "fitted to ±1", "scores", "labels"],
)
def test_the_boundary_is_where_the_prediction_changes(model, labels):
    ax = tm.plot.decision_boundary(model, SQUARE.tolist(), labels)
    np.testing.assert_allclose(np.concatenate(contours(ax))[:, 0], 0.3, atol=0.006)


def test_a_threshold_moves_the_boundary_and_is_stated():
    frame = pd.DataFrame(SQUARE, columns=["cost in $, or $^", "age"])
    ax = tm.plot.decision_boundary(lambda x: x[:, 1], frame, ["_a", "b"] * 2, threshold=0.8)
    np.testing.assert_allclose(np.concatenate(contours(ax))[:, 1], 0.8)
    assert [text.strip() for text in legend(ax)] == ["_a", "b", "output = 0.8"]
    assert ax.get_ylabel() == "age"
    ax.figure.canvas.draw()


def test_a_perceptrons_boundary_is_its_line():
    model = nn.Perceptron().fit(SQUARE, [0, 0, 0, 1])  # ends at (3, 2, 1)
    line = np.concatenate(contours(tm.plot.decision_boundary(model, SQUARE, [0, 0, 0, 1])))
    np.testing.assert_allclose(line @ [2, 1], 3)


def bowl(w):
    return w[0] ** 2 + 4 * w[1] ** 2


def test_descent_draws_paths_over_level_sets():
    result = optim.gradient_descent(bowl, np.array([2.0, 1.0]), 0.1, 5)
    ax = tm.plot.descent(bowl, {"a": result, "b": [[-1, -1], [0, 0]]}, levels=[1, 2])
    steps = np.arange(6)
    np.testing.assert_allclose(curves(ax)["a"], [2 * 0.8**steps, 0.2**steps])
    assert legend(ax) == ["a", "b"]
    for level, points in zip([1, 2], contours(ax), strict=True):
        np.testing.assert_allclose(bowl(points.T), level, rtol=0.01)


def test_descent_in_one_variable_follows_the_graph():
    ax = tm.plot.descent(lambda w: w * w, {"path": [3, -2, 1]})
    assert curves(ax)["path"].tolist() == [[3, -2, 1], [9, 4, 1]]


def test_history_gives_metrics_their_own_axis():
    history = {"loss": [1, 0.1, 0.001], "val_loss": [2, 1, 1], "accuracy": [0.5, 0.7, 0.9]}
    ax = tm.plot.history(history)
    assert curves(ax)["val_loss"].tolist() == [[1, 2, 3], [2, 1, 1]]
    assert list(curves(ax.figure.axes[1])) == ["accuracy"]
    assert ax.get_yscale() == "log"
    ax = tm.plot.history(history, "accuracy")
    assert (len(ax.figure.axes), ax.get_yscale()) == (1, "linear")


@pytest.mark.parametrize(
    ("plot", "arguments"),
    [
        ("activation", ["relu"]),
        ("decision_boundary", [nn.MLP([2, 4, 3]), SQUARE, [0, 1, 2, 2]]),
        ("descent", [bowl, SQUARE]),
        ("history", [{"loss": [1]}]),
    ],
)
def test_each_takes_and_returns_axes(plot, arguments):
    ax = plt.subplots()[1]
    assert getattr(tm.plot, plot)(*arguments, ax=ax) is ax
    assert ax.has_data() and len(plt.get_fignums()) == 1


@pytest.mark.parametrize(
    ("plot", "arguments", "message"),
    [
        ("activation", ["relu", (1, -1)], "the lower first"),
        ("decision_boundary", [np.sum, np.ones((4, 3)), [0] * 4], "two features"),
        ("decision_boundary", [np.sum, SQUARE, [0, 1]], "4 rows"),
        ("decision_boundary", [nn.Linear(2, 1), SQUARE, [0, 1, 2, 2]], "exactly two classes"),
        ("decision_boundary", [nn.Linear(2, 2), SQUARE, [5, 6, 7, 7]], "Number the classes"),
        ("descent", [bowl, np.ones((4, 3))], "one or two coordinates"),
        ("history", [{"loss": [1]}, "los"], "has \\['loss'\\]"),
    ],
)
def test_bad_input_names_the_cause_and_opens_no_figure(plot, arguments, message):
    with pytest.raises(ValueError, match=message):
        getattr(tm.plot, plot)(*arguments)
    assert not plt.get_fignums()


def test_without_matplotlib_the_error_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[plot\]"'):
        tm.plot.activation("relu")


@pytest.mark.parametrize("missing", range(3), ids=["protanopia", "deuteranopia", "tritanopia"])
def test_colours_stay_apart_without_one_kind_of_cone(missing):
    to_cones = np.array(
        [[0.4122, 0.5363, 0.0514], [0.2119, 0.6807, 0.1074], [0.0883, 0.2817, 0.63]]
    )

    def sensed(colour):
        light = (np.array(list(bytes.fromhex(colour[1:]))) / 255) ** 2.2
        return np.delete(np.cbrt(to_cones @ light), missing)

    assert np.linalg.norm(sensed(style.BLUE) - sensed(style.VERMILION)) > 0.15
    for a, b in itertools.combinations(style.SERIES[:4], 2):
        assert np.linalg.norm(sensed(a) - sensed(b)) > 0.05
