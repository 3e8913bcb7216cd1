import math

import numpy as np
import pytest

import tinygrad_math as tm
from tinygrad_math import nn, optim
from tinygrad_math.nn import functional as F

pytestmark = pytest.mark.filterwarnings("ignore:invalid value encountered in log")


def variable(value, name=None):
    return tm.Tensor(value, requires_grad=True, name=name)


def named(tensor, name):
    tensor.name = name
    return tensor


def read(words):
    return float(words.replace("−", "-").removeprefix("× "))


def close(value):
    return pytest.approx(value, rel=5e-3)


def test_the_chain_rule_can_be_read_off_the_page(see, renderer):
    w, b, x = variable(-0.4, "w"), variable(1.3, "b"), tm.Tensor(2.0, name="x")
    a = named(tm.tanh(named(w * x + b, "z")), "a")
    picture = see(named((a - 1) ** 2, "loss"))
    t = math.tanh(0.5)
    assert len(picture.nodes) == 9
    assert "tanh" in picture.node("a").words
    assert read(picture.node("a").after("value")) == close(t)
    assert read(picture.node("w").after("grad")) == close(2 * (t - 1) * (1 - t * t) * 2)
    assert read(picture.between("z", "a")[0].words[0]) == close(1 - t * t)
    assert picture.between("w", "×")[0].words == ["× 2"]
    assert picture.between("x", "×")[0].words == []
    assert "grad" not in picture.node("x").words
    assert not picture.overlaps()


def test_a_shared_node_is_one_box_with_an_arrow_for_each_use(see):
    h = named(3 * variable(2.0, "x"), "h")
    picture = see(named(h * h, "p") + h)
    assert [edge.words for edge in picture.between("h", "p")] == [["× 6"], ["× 6"]]
    assert picture.node("x").after("grad") == "39"


def test_operand_order_shows_only_where_it_matters(see):
    a, b = variable(3.0, "a"), variable(2.0, "b")
    picture = see(named(b / a, "q") + named(a * b, "p"))
    assert "① / ②" in picture.node("q").words
    assert picture.between("b", "q")[0].words == ["× 0.333", "①"]
    assert picture.between("a", "q")[0].words == ["× −0.222", "②"]
    assert picture.between("a", "p")[0].words == ["× 2"]
    picture = see(named(tm.where(tm.Tensor(True, name="c"), a, b), "out"))
    marks = [picture.between(name, "out")[0].words for name in "cab"]
    assert marks == [["if"], ["× 1", "then"], ["× 0", "else"]]


def test_arrays_show_their_shape_and_a_summary(see):
    big, small = variable(np.arange(20.0).reshape(4, 5), "big"), variable([3.0, 4.0], "small")
    picture = see((big * big).sum() + (small * small).sum())
    box = picture.node("big")
    assert [box.after(key) for key in ("shape", "value", "grad")] == ["4 × 5", "0 … 19", "0 … 38"]
    assert read(box.words[-1].removeprefix("norm ")) == close(2 * math.sqrt(2470))
    assert picture.node("small").words == [
        "small",
        "shape",
        "2",
        "value",
        "3",
        "4",
        "grad",
        "6",
        "8",
    ]


@pytest.mark.parametrize("data", [np.zeros((0, 3)), [[1.0]], np.ones((2, 2, 2)), [np.nan] * 9])
def test_odd_arrays_draw(see, data):
    x = variable(data, "x")
    picture = see(tm.where(x > 0, x, np.ones(x.shape, int)).sum())
    assert picture.node("x").after("shape") == " × ".join(map(str, x.shape))


def test_parameters_are_named_and_framed_by_their_module(see, renderer):
    picture = see(F.cross_entropy(nn.MLP([5, 6, 4])(np.ones((7, 5))), [0] * 7))
    frames = {tuple(frame.words): frame.bounds for frame in picture.frames}
    assert set(frames) == {("MLP",), ("0", "Linear"), ("1", "ReLU"), ("2", "Linear")}

    def inside(word, *frame):
        box, outer = np.array(picture.node(word).bounds), np.array(frames[frame])
        return (box[:2] >= outer[:2]).all() and (box[2:] <= outer[2:]).all()

    assert inside("0.weight", "0", "Linear") and inside("2.bias", "2", "Linear")
    assert inside("relu", "1", "ReLU") and inside("relu", "MLP")
    assert not inside("cross_entropy", "MLP") and not inside("input", "MLP")
    assert not picture.overlaps()


@pytest.mark.parametrize(
    ("factor", "word"), [(1e-9, "grad tiny"), (-1e5, "grad huge"), (math.inf, "grad not finite")]
)
def test_bad_gradients_stand_out(see, factor, word):
    picture = see(variable(1.0, "bad") * factor + variable(1.0, "good") + 0 * variable(1.0, "off"))
    assert word in picture.node("bad").words
    assert picture.node("good").words[-1] == "1" and picture.node("off").words[-1] == "0"


def test_a_shared_module_has_its_callers_name_for_it(see):
    tanh = nn.Tanh()
    model = nn.Sequential(nn.Sequential(tanh), nn.Sequential("relu", tanh))
    frames = see(model(variable(1.0))).frames
    assert sorted(frame.words[0] for frame in frames if "Tanh" in frame.words) == ["0", "1"]


def test_a_gradients_own_graph_draws(see):
    x = variable(2.0, "x")
    (slope,) = tm.gradients(x**3, x, create_graph=True)
    picture = see(named(slope, "slope"))
    assert picture.node("slope").after("value") == picture.node("x").after("grad") == "12"


def test_an_accumulated_grad_is_shown_beside_the_true_one(see):
    y = (3 * variable(2.0, "x")) ** 2
    y.backward()
    assert ".grad" not in see(y).node("x").words
    y.backward()
    box = see(y).node("x")
    assert (box.after("grad"), box.after(".grad")) == ("36", "72")


def test_after_an_update_the_recorded_gradients_are_shown(see):
    w = nn.Parameter(3.0, name="w")
    y = named(w * w, "y")
    y.backward()
    optim.SGD([w], lr=0.25).step()
    picture = see(y)
    assert (picture.node("w").after("now"), picture.node("w").after("grad")) == ("1.5", "6")
    assert [edge.words for edge in picture.between("w", "y")] == [[], []]
    assert "updated" in picture.caption


def test_an_array_output_shows_what_backward_left(see):
    h = variable([1.0, 2.0], "x") * 3
    assert "grad" not in see(h).node("x").words
    h.sum().backward()
    assert see(h).node("x").words[-3:] == ["grad", "3", "3"]


def test_gradients_can_be_left_out(see):
    picture = see(tm.exp(variable(1.0)), gradients=False)
    assert [part.words for part in picture.edges] == [[]]
    assert not any("grad" in node.words for node in picture.nodes)


def test_a_tensor_with_no_graph_says_why(see):
    picture = see(tm.Tensor(2.0) * 3)
    assert [node.after("value") for node in picture.nodes] == ["6"]
    assert "no graph" in picture.caption


def test_a_users_op_is_not_mistaken_for_a_built_in(see):
    op = tm.Op("add", lambda a, b: a + 2 * b, [lambda g, *_: g, lambda g, *_: 2 * g])
    picture = see(op(variable(1.0), variable(1.0, "b")))
    assert picture.between("b", "add")[0].words == ["× 2", "②"]


def test_a_scalar_2_3_1_network_reads_at_1200_pixels(see):
    rng = np.random.default_rng(0)

    def neuron(xs):
        return tm.tanh(sum((x * variable(rng.normal()) for x in xs), variable(rng.normal())))

    inputs = [tm.Tensor(1.0, name="x1"), tm.Tensor(-2.0, name="x2")]
    picture = see(neuron([neuron(inputs) for _ in range(3)]))
    assert len(picture.nodes) == 2 + 13 + 22
    assert picture.smallest_text_at(1200) >= 11
    assert not picture.overlaps()


def unrolled(steps):
    w, h = variable(0.9, "w"), variable(0.5, "h")
    for _ in range(steps):
        h = tm.tanh(h * w)
    return h


def test_an_unrolled_loop_says_what_it_hides(see, renderer):
    picture = see(unrolled(600))
    fold = picture.node("1,192 ops hidden")
    assert fold.after("tanh") == fold.after("multiply") == "596"
    assert "1,192 of 1,202 nodes are hidden" in picture.caption
    assert len(picture.nodes) == 11
    assert "grad tiny" in picture.node("h").words
    assert picture.smallest_text_at(1200) >= 12
    assert not picture.overlaps()


def test_a_chain_of_100000_ops_draws_with_its_gradient(see):
    y = x = variable(0.5, "x")
    for _ in range(100_000):
        y = y + x
    assert see(y).node("x").after("grad") == "100001"


def test_a_graph_too_large_to_differentiate_shows_what_backward_left(see, monkeypatch):
    monkeypatch.setattr("tinygrad_math.viz.graph.scene.LARGEST", 3)
    y = unrolled(2)
    assert "Call backward" in see(y).caption
    y.backward()
    assert "grad" in see(y).node("w").words


def tangle(seed):
    rng = np.random.default_rng(seed)
    nodes = [variable([1.0]) for _ in range(12)]
    for _ in range(25):
        picks = rng.integers(len(nodes), size=rng.integers(1, 10))
        nodes.append(tm.concatenate([nodes[-1], *(nodes[i] for i in picks)]).mean(keepdims=True))
    return tm.log(nodes[-1] - 2) * nodes[-2] + 1


@pytest.mark.parametrize("most", [3, 4, 5, 9, 30, 1000])
def test_max_nodes_holds_and_every_node_is_counted(see, most):
    output = tangle(most)
    nodes = [output]
    for node in nodes:
        nodes += [x for x in dict.fromkeys(node.inputs) if not any(x is seen for seen in nodes)]
    picture = see(output, max_nodes=most)
    folds = [node for node in picture.nodes if node.words[0].endswith("hidden")]
    hidden = sum(int(fold.words[0].split()[0]) for fold in folds)
    hidden += sum(int(fold.after("leaves")) for fold in folds if "leaves" in fold.words)
    assert len(picture.nodes) <= most
    assert len(picture.nodes) - len(folds) + hidden == len(nodes)


def test_folding_keeps_the_ops_that_made_a_nan(see):
    h = variable(2.0)
    for i in range(400):
        h = named(tm.log(h - 5), "culprit") if i == 200 else tm.sin(h)
    assert "value not finite" in see(h).node("culprit").words
    h = variable(0.0)
    for i in range(400):
        h = named(tm.sqrt(h), "culprit") if i == 200 else tm.sin(h)
    assert "× ∞" in [word for edge in see(h).edges for word in edge.words]


def test_an_op_with_thousands_of_operands_folds_them(see):
    picture = see(tm.concatenate([variable([1.0]) for _ in range(3000)]).sum())
    assert picture.between("2,996 leaves hidden", "concatenate, axis 0")[0].words == [
        "2,996 operands"
    ]
