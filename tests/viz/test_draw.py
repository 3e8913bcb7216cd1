"""What holds for every view: files, renderers, names, and leaving things as they were."""

import functools
import subprocess
import sys

import graphviz
import numpy as np
import pytest

import tinygrad_math as tm
from tinygrad_math import nn
from tinygrad_math.nn import functional as F

NAMES = [
    *("fc:w", "w\\", "<x,w>", 'a"b', "θ₁", "it's", "a&b", "&amp;", "&#65;", "\\N\\G\\l\\n"),
    *(
        "</script>",
        "<B>x</B>",
        "]]>",
        "-->",
        "{a|b}",
        "权重",
        "وزن",
        "node",
        "n0",
        "a  b",
        "%s {0}",
    ),
]


def output():
    return tm.tanh(tm.Tensor(1.0, requires_grad=True))


@pytest.mark.parametrize(
    ("suffix", "start"),
    [("svg", b"<?xml"), ("png", b"\x89PNG"), ("PDF", b"%PDF"), ("dot", b"digraph")],
)
def test_the_suffix_chooses_the_format(tmp_path, renderer, suffix, start):
    path = tmp_path / "new folder" / f"a.b.{suffix}"
    assert isinstance(tm.draw(output(), str(path)), graphviz.Digraph)
    assert path.read_bytes().startswith(start)
    assert list(path.parent.iterdir()) == [path]


def test_it_shows_itself_in_a_notebook(renderer):
    assert ">tanh<" in tm.draw(output())._repr_mimebundle_(include=None)["image/svg+xml"]


def test_with_no_renderer_it_writes_dot_and_gives_the_install_command(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    with pytest.raises(RuntimeError, match=r'pip install "\.\[plot\]".*a\.dot'):
        tm.draw(output(), tmp_path / "a.svg")
    assert [path.name for path in tmp_path.iterdir()] == ["a.dot"]
    assert (tmp_path / "a.dot").read_text("utf-8") == tm.draw(output(), tmp_path / "b.dot").source


def test_names_of_tensors_and_ops_stay_text(see, renderer):
    leaves = [tm.Tensor([1.0], requires_grad=True, name=name) for name in NAMES]
    picture = see(tm.concatenate(leaves))
    assert sorted(node.words[0] for node in picture.nodes) == sorted(
        [*NAMES, "concatenate, axis 0"]
    )
    x = tm.Tensor(1.0, requires_grad=True)
    for name in NAMES:
        x = tm.Op(name, lambda v: v, [lambda g, *_: g])(x)
    x.name = "<i>&\\"
    picture = see(x)
    assert all(picture.node(name) for name in NAMES)
    assert "∂<i>&\\/∂node" in picture.caption


def test_names_of_neurons_stay_text(see, renderer):
    net = nn.NeuronGraph(NAMES[:9])
    for name in NAMES[9:]:
        net.add(name, {NAMES[0]: 1.0})
    picture = see(net, max_nodes=50)
    assert sorted(node.words[0] for node in picture.parts("neuron")) == sorted(NAMES)


def test_names_of_modules_stay_text(see, renderer):
    model = nn.Module()
    vars(model).update({name: nn.Tanh() for name in NAMES})
    model.forward = lambda x: functools.reduce(lambda h, name: vars(model)[name](h), NAMES, x)
    assert [row.words[0] for row in see(model, x=[1.0]).parts("layer")[1:]] == NAMES
    frames = see(model(tm.Tensor(1.0, requires_grad=True)), direction="LR").frames
    assert {frame.words[0] for frame in frames} == {*NAMES, "Module"}


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("two\n\nlines\n", ["two", "lines"]),
        ("a\0\t\x1b\r\ud800\uffff", ["a\\x00\\t\\x1b\\r\\ud800\\uffff"]),
        ("<" * 20_000, ["<" * 119 + "…"]),
        (" ", []),
    ],
    ids=["newlines", "control characters", "huge", "blank"],
)
def test_names_that_cannot_be_shown_as_typed(see, renderer, name, words):
    assert see(tm.Tensor(1.0, name=name)).nodes[0].words == [*words, "value", "1"]
    net = nn.NeuronGraph([name])
    net.add("y", {name: 1.0})
    picture = see(net)
    assert picture.parts("neuron")[0].words == words
    assert not picture.overlaps()


class Restless(nn.Module):
    """Changes all that it can whenever it runs."""

    def __init__(self):
        self.calls, self.seen, self.rng = 0, [], np.random.default_rng(0)
        self.total = tm.Tensor([0.0])

    def forward(self, x):
        self.calls += 1
        self.seen.append(x.shape)
        self.total.data += 1
        return x * self.rng.random() * np.random.random()


def busy():
    tm.manual_seed(1)
    np.random.seed(1)
    layers = nn.Linear(2, 3), nn.BatchNorm1d(3), nn.Dropout(0.5), Restless(), "relu"
    model = nn.Sequential(*layers, nn.Linear(3, 1))
    model[4].eval()
    x = np.random.default_rng(0).normal(size=(6, 2))
    loss = F.mse_loss(model(x), x[:, :1])
    loss.backward()
    return model, x, loss


def fingerprint(model, x, loss):
    loss.backward()  # the graph from before must still serve
    return [
        {name: value.tolist() for name, value in model.state_dict().items()},
        [p.grad.tolist() for p in model.parameters()],
        [(module.training, sorted(vars(module))) for _, module in model.named_modules()],
        (model[3].calls, list(model[3].seen)),
        model(x).tolist(),
    ]


def failing(*_):
    raise ZeroDivisionError


def fail_to_draw(model, x, loss, folder):
    with pytest.raises(ZeroDivisionError):
        tm.draw(model, x=x, loss=failing)


@pytest.mark.parametrize(
    "look",
    [
        lambda model, x, loss, folder: tm.draw(loss),
        lambda model, x, loss, folder: tm.draw(model, x=x, y=x[:, :1], loss=F.mse_loss),
        lambda model, x, loss, folder: tm.draw(model, view="neurons", x=x[:1], loss=tm.sum),
        lambda model, x, loss, folder: tm.draw_backward(loss, folder / "a.html"),
        lambda model, x, loss, folder: tm.plot.decision_boundary(model, x, x[:, 0] > 0),
        fail_to_draw,
    ],
    ids=["operations", "layers", "neurons", "backward", "boundary", "failure"],
)
def test_drawing_changes_nothing(tmp_path, look):
    expected = fingerprint(*busy())
    watched = busy()
    look(*watched, tmp_path)
    assert fingerprint(*watched) == expected


def test_drawing_leaves_no_grad_behind():
    y = output()
    tm.draw(y)
    assert y.grad is None and y.inputs[0].grad is None


def test_the_same_graph_gives_the_same_dot():
    def sources():
        model, x, loss = busy()
        drawings = [tm.draw(loss), tm.draw(loss, max_nodes=9), tm.draw(model, x=x, loss=tm.sum)]
        return [picture.source for picture in (*drawings, tm.draw(model, view="neurons", x=x[0]))]

    expected = sources()
    for _ in range(3):  # each time, the tensors have other addresses and stamps
        assert sources() == expected


def test_drawing_inside_jit_is_not_silently_dropped():
    drawn = []
    step = tm.jit(lambda x: (drawn.append(tm.draw(x)), x + 1)[1], backend="numpy")
    with pytest.warns(tm.NotCompiledWarning, match="Drawing"):
        for _ in range(4):
            step(tm.Tensor(1.0))
    assert len(drawn) == 4


@pytest.mark.parametrize(
    ("thing", "options", "message"),
    [
        (np.ones(2), {}, "not a ndarray"),
        (output(), {"path": "a.html"}, "draw_backward"),
        (output(), {"view": "layers"}, "has the view 'operations'"),
        (output(), {"x": [1]}, "already computed"),
        (output(), {"max_nodes": 2}, "3 or more"),
        (output(), {"direction": "up"}, "LR"),
        (nn.Tanh(), {"view": "operations"}, "draw its output"),
        (nn.Tanh(), {"direction": "LR"}, "operations view"),
        (nn.Tanh(), {"x": [1], "y": [1]}, "y= needs loss="),
        (nn.Tanh(), {"x": []}, "no sample"),
    ],
)
def test_bad_arguments_name_the_cause(thing, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        tm.draw(thing, **options)


def test_matplotlib_loads_only_for_a_plot():
    code = "import sys, tinygrad_math as tm; tm.draw, tm.plot; print('matplotlib' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
