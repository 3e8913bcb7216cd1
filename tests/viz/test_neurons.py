import math

import numpy as np
import pytest

import tinygrad_math as tm
from tinygrad_math import nn
from tinygrad_math.nn import functional as F


def small():
    model = nn.MLP([2, 2, 1], activation="relu")
    state = {"0.weight": [[1, -2], [0.5, 3]], "0.bias": [0.25, -1], "2.weight": [[4, -1.5]]}
    model.load_state_dict(state | {"2.bias": [0.75]})
    return model


def label(picture, weight):
    (found,) = [part.words for part in picture.parts("weight") if part.words[0] == weight]
    return found


@pytest.mark.parametrize("form", [lambda model: model, nn.NeuronGraph.from_mlp])
def test_states_biases_weights_and_gradients(see, form):
    # h = relu(2 - 2·0.5 + 0.25, 1 + 1.5 - 1) = (1.25, 1.5), y = 5 - 2.25 + 0.75, ∂L/∂y = 2(y - 1)
    picture = see(form(small()), view="neurons", x=[2, 0.5], y=[1], loss=F.mse_loss)
    assert picture.node("x1").words == ["x1", "0.5"]
    assert picture.node("h1_0").words == ["h1_0", "1.25", "b = 0.25", "∇ 20"]
    assert picture.node("y0").words == ["y0", "3.5", "b = 0.75", "∇ 5"]
    assert label(picture, "4") == ["4", "∇ 6.25"]
    assert label(picture, "3") == ["3", "∇ −3.75"]
    assert picture.node("relu") and picture.node("identity")


def test_gradients_come_from_grad_only_on_request(see):
    model = small()
    with pytest.raises(ValueError, match="Call backward first"):
        tm.draw(model, view="neurons", gradients=True)
    model([2, 0.5]).sum().backward()
    assert label(see(model, view="neurons"), "4") == ["4"]
    assert label(see(model, view="neurons", gradients=True), "4") == ["4", "∇ 1.25"]


def test_colour_is_the_sign_and_width_the_size(see):
    picture = see(small(), view="neurons")
    pairs = [("x0", "h1_1"), ("x0", "h1_0"), ("x1", "h1_0"), ("x1", "h1_1")]  # 0.5, 1, -2, 3
    lines = [picture.between(*pair)[0].shape("path") for pair in pairs]
    widths = [float(line.get("stroke-width", 1)) for line in lines]
    assert widths == sorted(set(widths))
    assert lines[0]["stroke"] == lines[1]["stroke"] == lines[3]["stroke"] != lines[2]["stroke"]


@pytest.mark.parametrize("sizes", [[2, 3, 1], [3, 3, 3], [4, 4, 2], [2, 8, 1]])
@pytest.mark.parametrize("loss", [None, tm.sum])
def test_neurons_are_in_order_and_nothing_overlaps(see, renderer, sizes, loss):
    picture = see(nn.MLP(sizes, "tanh"), view="neurons", x=np.ones(sizes[0]), loss=loss)
    tops = [picture.node(f"h1_{i}").bounds[1] for i in range(sizes[1])]
    assert tops == sorted(tops)
    assert len(picture.parts("weight")) == sizes[1] * (sizes[0] + sizes[2])
    assert not picture.overlaps()
    assert sizes != [2, 3, 1] or picture.smallest_text_at(1200) >= 14


def test_a_skip_edge_goes_round_the_neuron_between(see):
    net = nn.NeuronGraph(["a"])
    net.add("h", {"a": 1.0}, activation="relu")
    net.add("y", {"a": 1.0, "h": -2.0}, transfer=lambda x, w, b: (x * w).max(axis=-1))
    picture = see(net, x=3)
    a, b, c, d = picture.between("a", "y")[0].points[:4]
    _, top, _, bottom = picture.node("h").bounds
    assert not top <= ((a + 3 * b + 3 * c + d) / 8).imag <= bottom
    assert picture.node("y").words[1] == "3"
    assert picture.node("→ identity").words == ["transfer", "→ identity"]


def test_each_neuron_names_its_activation_where_a_column_has_several(see):
    net = nn.NeuronGraph(["a"])
    net.add("p", {"a": 1.0}, activation="relu")
    net.add("q", {"a": 1.0}, bias=None, activation="tanh")
    picture = see(net, x=[1])
    assert picture.node("q").words == ["q", "tanh", f"{math.tanh(1):.3g}"]


def test_a_perceptron(see):
    model = nn.Perceptron()
    with pytest.raises(ValueError, match="fit"):
        tm.draw(model)
    model.fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 0, 1])  # ends at (3, 2, 1)
    picture = see(model, x=[1, 1])
    assert picture.node("y").words == ["y", "1", "b = −3"]
    assert [part.words for part in picture.parts("weight")] == [["2"], ["1"]]
    assert see(model, x=[1, 0]).node("y").words[1] == "−1"


def test_wide_layers_are_elided_with_the_count(see):
    model, x = nn.MLP([784, 256, 10]), np.linspace(0, 1, 784)
    picture = see(model, view="neurons", x=x)
    assert picture.node("776 more") and picture.node("248 more")
    assert len(picture.parts("neuron")) == 26
    assert "1,024 of 1,050 nodes and 203,120 of 203,264 weights are hidden" in picture.caption
    state = float(picture.node("y9").words[1].replace("−", "-"))
    assert state == pytest.approx(model.predict(x)[9], rel=5e-3)
    assert not picture.overlaps()


@pytest.mark.parametrize("most", [3, 7, 20, 100])
def test_max_nodes_holds(see, most):
    picture = see(nn.MLP([3] * 12), view="neurons", max_nodes=most)
    drawn = len(picture.parts("neuron"))
    assert drawn == 36 if most > 36 else 2 <= drawn <= most
    assert (f"{36 - drawn} of 36 nodes" in picture.caption) == (drawn < 36)


def test_more_arrows_than_can_be_drawn_are_folded_whatever_max_nodes_says():
    source = tm.draw(nn.MLP([300, 300]), view="neurons", max_nodes=600).source
    assert source.count(" -> ") <= 8000 and "are hidden" in source


def test_other_layers_between_are_named_and_run_as_in_evaluation(see):
    first = small()[0]
    picture = see(
        nn.Sequential(first, nn.Sequential("relu", nn.Dropout(0.5))), view="neurons", x=[2, 0.5]
    )
    assert picture.node("relu").words == ["relu", "→ Dropout"]
    assert [picture.node(name).words[1] for name in ("y0", "y1")] == ["1.25", "1.5"]


def test_weights_that_are_not_finite_draw(see):
    model = small()
    model[0].weight.data = [[np.nan, np.inf], [0, 1]]
    picture = see(model, view="neurons", x=[1, 1])
    assert label(picture, "NaN") and label(picture, "∞")
    assert picture.node("h1_0").words[1] == "NaN"


def test_what_has_no_neurons_view_is_told_so():
    with pytest.raises(TypeError, match=r'RBF.*view="layers"'):
        tm.draw(nn.Sequential(nn.RBF(2, 3), nn.Linear(3, 1)), view="neurons")
    with pytest.raises(ValueError, match=r"one sample of 2 input.*\(5, 2\)"):
        tm.draw(small(), view="neurons", x=np.ones((5, 2)))
