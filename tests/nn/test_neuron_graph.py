import numpy as np
import pytest

import tinygrad_math as tm
from tinygrad_math import nn, optim
from tinygrad_math.nn import functional as F

CORNERS = [[0, 0], [0, 1], [1, 0], [1, 1]]


@pytest.fixture
def xor():
    net = nn.NeuronGraph(["a", "b"])
    net.add("h", {"a": 1.0, "b": 1.0}, bias=-1.0, activation="relu")
    net.add("y", {"a": 1.0, "b": 1.0, "h": -2.0})
    return net


def test_skip_edges_states_and_gradients(xor):
    y = xor(CORNERS)
    assert y.tolist() == [[0], [1], [1], [0]] and y.dtype == np.float64
    states = {name: state.item() for name, state in xor.states([2, 3]).items()}
    assert states == {"a": 2, "b": 3, "h": 4, "y": -3}
    xor([2, 3]).backward()
    found = {a + b: w.grad.item() for a, b, w in xor.edges}
    assert found == {"ah": -4, "bh": -6, "ay": 2, "by": 3, "hy": 4}


def test_a_weight_is_the_parameter_itself(xor):
    xor.weight("h", "y").data = 0.0
    assert xor([1, 1]).item() == 2
    assert len(xor.parameters()) == 7


def test_every_neuron_that_feeds_none_is_a_column(xor):
    xor.add("c", {"a": 5}, bias=None)
    assert xor.outputs == ("y", "c")
    assert xor([[1, 0]]).tolist() == [[1, 5]]


@pytest.mark.parametrize(
    ("transfer", "expected"),
    [
        (lambda x, w, b: tm.norm(x - w, axis=-1) + b, [6, 1]),
        (lambda x, w, b: (x * w).prod(axis=-1) + b, [49, 5]),
        (lambda x, w, b: (x * w).max(axis=-1) + b, [13, 5]),
    ],
)
def test_other_transfer_functions(transfer, expected):
    net = nn.NeuronGraph(["a", "b"])
    net.add("y", {"a": 1, "b": 2}, bias=1, transfer=transfer)
    assert net([[4, 6], [1, 2]]).ravel().tolist() == expected
    assert net([4, 6]).item() == expected[0]


def test_edges_can_share_a_parameter():
    net, w = nn.NeuronGraph(["a", "b"]), nn.Parameter(2.0)
    net.add("y", {"a": w, "b": w}, bias=None)
    net([3, 4]).backward()
    assert len(net.parameters()) == 1 and w.grad.item() == 7


def test_a_long_chain():
    net = nn.NeuronGraph(["0"])
    for i in range(2000):
        net.add(str(i + 1), {str(i): 1}, bias=1)
    assert net([0]).item() == 2000


@pytest.mark.parametrize("activation", ["tanh", "relu", "prelu", lambda z: z * tm.sin(z)])
def test_from_mlp_has_the_same_outputs_and_gradients(activation):
    model = nn.MLP([2, 3, 2], activation, output="sigmoid").astype("float64")
    model[0].bias.data = [0.1, -0.2, 0.3]
    net, x = nn.NeuronGraph.from_mlp(model), np.random.default_rng(0).normal(size=(5, 2))
    np.testing.assert_allclose(net.predict(x), model.predict(x), rtol=1e-13)
    for form in (model, net):
        F.mse_loss(form(x), x).backward()
    for layer, source, target in ((model[0], "x", "h1_"), (model[2], "h1_", "y")):
        for (i, j), g in np.ndenumerate(layer.weight.grad.numpy()):
            assert net.weight(f"{source}{j}", f"{target}{i}").grad.item() == pytest.approx(g, 1e-12)
            bias = net.neurons[f"{target}{i}"].bias
            assert bias.grad.item() == pytest.approx(layer.bias.grad[i].item(), 1e-12)
    assert sum(p.size for p in model.parameters()) == len(net.parameters())


@pytest.mark.parametrize(
    "last",
    [nn.Softmax(), nn.Dropout(), nn.LayerNorm(2), nn.PReLU(2), lambda z: z / z.sum(-1)[:, None]],
)
def test_from_mlp_refuses_what_is_not_one_neurons_work(last):
    with pytest.raises(ValueError, match="every unit alike and alone"):
        nn.NeuronGraph.from_mlp(nn.MLP([2, 2], output=last))


def test_it_learns_xor_with_fit():
    net = nn.NeuronGraph(["a", "b"])
    net.add("h", {"a": 0.5, "b": 0.4}, bias=-0.1, activation="tanh")
    net.add("y", {"a": 0.1, "b": -0.1, "h": 0.3}, activation="sigmoid")
    adam = optim.Adam(net.parameters(), 0.1)
    tm.fit(net, CORNERS, [0, 1, 1, 0], loss=F.binary_cross_entropy, optimizer=adam, epochs=200)
    np.testing.assert_allclose(net.predict(CORNERS).ravel(), [0, 1, 1, 0], atol=0.1)


@pytest.mark.parametrize(
    ("name", "size", "table"),
    [
        ("nand", 1, [1, 1, 1, 0]),
        ("and", 2, [0, 0, 0, 1]),
        ("or", 3, [0, 1, 1, 1]),
        ("xor", 4, [0, 1, 1, 0]),
        ("not", 1, [1, 0]),
    ],
)
def test_gates_are_wired_from_nand(name, size, table):
    net = nn.gate(name)
    assert net([[0], [1]] if name == "not" else CORNERS).ravel().tolist() == table
    assert len(net.neurons) == size
    for neuron in net.neurons.values():
        assert [w.item() for w in neuron.weights.values()] in ([-1, -1], [-2])
        assert neuron.bias.item() == 1 and neuron.activation.name == "step"


@pytest.mark.parametrize(
    ("attempt", "error", "words"),
    [
        (lambda net: net.add("h", {"a": 1}), ValueError, "'h' is taken"),
        (lambda net: net.add("a", {"b": 1}), ValueError, "'a' is taken"),
        (lambda net: net.add("z", {"c": 1}), ValueError, "'c', which is not a node"),
        (lambda net: net.add("z", {"z": 1}), ValueError, "no cycle"),
        (lambda net: net.add("z", ["a"]), TypeError, "dict from sources"),
        (lambda net: net.add("z", {"a": [1, 2]}), ValueError, "'a→z' must be one finite number"),
        (lambda net: net.add("z", {"a": 1}, activation="softmax"), ValueError, "one state"),
        (lambda net: net.add("z", {"a": 1}, activation="what"), ValueError, "'what'"),
        (lambda net: net.weight("a", "q"), ValueError, "No node is named 'q'"),
        (lambda net: net.weight("y", "h"), ValueError, "from 'y' to 'h'"),
        (lambda net: net([1, 2, 3]), ValueError, r"2 input.*\(3,\)"),
        (lambda net: nn.NeuronGraph(["a", "a"]), ValueError, "'a' is taken"),
        (lambda net: nn.NeuronGraph("ab"), TypeError, "list of names"),
        (lambda net: nn.NeuronGraph(["a"])([1]), ValueError, "no neuron"),
        (lambda net: nn.gate("nor"), ValueError, "'nor'.*xor"),
    ],
)
def test_refusals_name_the_cause_and_change_nothing(xor, attempt, error, words):
    with pytest.raises(error, match=words):
        attempt(xor)
    xor.add("z", {"y": 1})
    assert list(xor.neurons) == ["h", "y", "z"]


def test_a_transfer_that_mixes_samples_is_refused(xor):
    xor.add("z", {"a": 1, "b": 1}, transfer=lambda x, w, b: tm.norm(x - w))
    with pytest.raises(ValueError, match=r"'z'.*axis=-1"):
        xor(CORNERS)
