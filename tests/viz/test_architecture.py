"""The architecture view, read from its SVG, on models whose wiring is known by construction."""

import itertools
import re

import numpy as np
import pytest

import tinygrad_math as tm
from demos import gallery
from tinygrad_math import nn
from tinygrad_math.nn import functional as F

X = np.ones((2, 4), np.float32)


def model_of(forward, **members):
    model = type("Model", (nn.Module,), {"forward": forward})()
    vars(model).update(members)
    return model


def linears(*names):
    return {name: nn.Linear(4, 4) for name in names}


@pytest.fixture
def look(see):
    return lambda model, x=X, **options: see(model, view="architecture", x=x, **options)


def words(seen):
    return [word for node in seen.nodes for word in node.words]


def arrows(seen, kind="flow"):
    """Each as the names of its two boxes, or their kinds if they have no name."""
    names = {}
    for box in seen.parts("box"):
        kind_, after = box.words[:2]
        names[box.title] = after if re.match("[a-z]", after) and after != "scalar" else kind_
    return {tuple(names[end] for end in edge.title.split("->")) for edge in seen.parts(kind)}


def corners(edge):
    pairs = re.findall(r"(-?[\d.]+),(-?[\d.]+)", edge.shape("path")["d"])
    return [complex(float(x), float(y)) for x, y in pairs][::3]


def check_geometry(seen):
    """Boxes are apart, no arrow runs through one, and arrows of two sources never merge."""
    boxes = [box.bounds for box in seen.parts("box")]
    for a, b in itertools.combinations(boxes, 2):
        assert a[2] < b[0] or b[2] < a[0] or a[3] < b[1] or b[3] < a[1]
    lines = {
        (edge.title.split("->")[0], *sorted([a.real, b.real]), *sorted([a.imag, b.imag]))
        for edge in seen.edges
        for a, b in itertools.pairwise(corners(edge))
    }
    for (_, x0, x1, y0, y1), box in itertools.product(lines, boxes):
        assert x1 < box[0] + 1 or x0 > box[2] - 1 or y1 < box[1] + 1 or y0 > box[3] - 1
    for a, b in itertools.combinations(lines, 2):
        common = [min(a[i + 1], b[i + 1]) - max(a[i], b[i]) for i in (1, 3)]
        assert a[0] == b[0] or min(common) < -1.5 or max(common) < 6, (a, b)


def fits_a_slide(seen):
    width, height = map(float, seen.root.get("viewBox").split()[2:])
    return width <= 1280 and height <= 720 and seen.smallest_text_at(width) >= 11


class Block(nn.Module):
    def __init__(self, scale=1.0):
        self.inner, self.scale = nn.Linear(4, 4), scale

    def forward(self, x):
        return x + self.scale * self.inner(x)


def test_the_models_of_the_gallery_fit_a_slide(look):
    expected = {
        "lenet": ["Conv2d 5×5", "16×6×28×28", "156 params", "48.1K params"],
        "lstm": ["LSTM", "2 layers", "40 steps", "16×40×128"],
        "two-inputs": ["image", "question", "16×64"],
        "vae": ["encoder", "decoder"],
        "resnet18": ["Residual ×2", "downsample", "layer4"],
        "distilgpt2": ["Block ×6", "h.0–5", "shares wte.weight", "→ gelu"],
    }
    for name, model, options in gallery.architectures(quick=True):
        seen = look(model, **options)
        assert set(expected.pop(name)) <= set(words(seen)) and fits_a_slide(seen)
        check_geometry(seen)
    assert not expected


@pytest.mark.parametrize("seed", range(8))
def test_a_random_wiring_is_drawn_exactly(look, seed):
    rng = np.random.default_rng(seed)
    count = rng.integers(5, 30)
    sources = [set(rng.integers(max(0, i - 6), i + 2, rng.integers(1, 4))) for i in range(count)]

    def join(self, *xs):
        return sum(xs) * self.weight

    def forward(self, a, b):
        values = [a, b]
        for layer, some in zip(self.m, sources, strict=True):
            values.append(layer(*(values[i] for i in some)))
        return values[-1]

    layers = [model_of(join, weight=nn.Parameter(np.ones(4))) for _ in sources]  # each of its class
    seen = look(model_of(forward, m=layers), (X, X), depth=1, max_nodes=100)
    names = ["a", "b", *(f"m.{i}" for i in range(count))]
    true = {(names[i], names[j]) for j, some in enumerate(sources, 2) for i in some}
    assert arrows(seen) == true | {(names[-1], "output")}
    check_geometry(seen)


def test_depth_opens_levels_and_a_residual_shows(look, renderer):
    model = model_of(lambda self, x: self.head(self.block(x)), block=Block(), head=nn.Linear(4, 1))
    assert arrows(look(model, depth=1)) == {("x", "block"), ("block", "head"), ("head", "output")}
    inside = {("x", "inner"), ("x", "add"), ("inner", "add"), ("add", "head"), ("head", "output")}
    seen = look(model)
    assert arrows(look(model, depth=2)) == arrows(seen) == inside
    assert seen.node("block").words == ["Block", "block", "2×4", "20 params"]
    frame, box = seen.parts("frame")[0].bounds, seen.node("inner").bounds
    assert frame[0] < box[0] < box[2] < frame[2] and frame[1] < box[1] < box[3] < frame[3]


def test_a_transformer_shows_one_block_of_each_stack(look):
    seen = look(nn.Transformer(8, 2, 6, 3, 16), (np.ones((5, 2, 8)), np.ones((7, 2, 8))))
    assert {"TransformerEncoderLayer ×6", "TransformerDecoderLayer ×3"} <= set(words(seen))
    (dashed,) = [edge for edge in seen.edges if "stroke-dasharray" in edge.shape("path")]
    assert dashed.title.endswith(seen.node("multihead_attn").title)  # each block reads the memory
    assert fits_a_slide(seen)
    check_geometry(seen)


def repeats(seen):
    return [int(n) for word in words(seen) for n in re.findall(r"(?:^| )×(\d+)$", word)]


@pytest.mark.parametrize(
    ("layers", "counts"),
    [
        (lambda: [Block() for _ in range(5)], [5]),
        (lambda: [Block(), Block(), Block(0.5), Block(), Block(), Block()], [2, 3]),
        (lambda: [nn.Conv1d(2, 2, 3, padding=d, dilation=d) for d in (1, 2, 3)], []),
        (lambda: [nn.Sequential(nn.Linear(4, 4), nn.Dropout(p)) for p in (0.1, 0.2)], []),
        (lambda: [nn.Linear(4, 4), nn.ReLU(), nn.Linear(4, 4), nn.Tanh()], []),
        (lambda: [nn.Linear(4, 4), nn.Linear(4, 4, bias=False)], []),
        (lambda: [Block(), Block()] * 3, [3]),  # a loop of two, and not six blocks
    ],
)
def test_only_what_is_alike_is_counted(look, layers, counts):
    assert sorted(repeats(look(nn.Sequential(*layers()), X.astype(float)))) == counts


def test_a_stack_is_cut_where_something_else_reads_it(look):
    def forward(self, x):
        states = list(itertools.accumulate(self.h, lambda h, layer: layer(h), initial=x))
        return self.head(states[6]) + self.side(states[2])

    model = model_of(forward, h=[Block() for _ in range(6)], **linears("head", "side"))
    assert {("h.0–1", "side"), ("h.0–1", "h.2–5"), ("h.2–5", "head")} <= arrows(
        look(model, depth=1)
    )


def test_a_reader_of_one_copy_says_which(look):
    def states(self, x):
        return list(itertools.accumulate(self.h, lambda h, layer: layer(h), initial=x))

    def forward(self, x):
        _, first, second, third = self.body(x)
        return self.a(first), self.b(second), self.c(third)

    body = model_of(states, h=[Block() for _ in range(3)])
    seen = look(model_of(forward, body=body, **linears("a", "b", "c")), depth=2)
    notes = [[word for word in seen.node(name).words if "copy" in word] for name in "abc"]
    assert notes == [["reads copy 1 of 3"], ["reads copy 2 of 3"], []]


def test_heads_side_by_side_are_not_called_a_chain(look):
    heads = [nn.Linear(4, 4) for _ in range(5)]
    seen = look(model_of(lambda self, x: tm.stack([h(x) for h in self.h]), h=heads))
    assert "in parallel" in seen.node("Linear ×5").words and not seen.parts("back")


def test_each_kind_of_loop_has_a_back_edge(look):
    def in_python(self, xs):
        h = None
        for x in xs:
            h = self.cell(x, h)
        return h

    def scanned(self, xs):
        return tm.scan(lambda h, x: (self.cell(x, h), None), tm.zeros(2, 4), xs)[0]

    def by_hand(self, xs):
        h = tm.zeros(2, 4)
        for t in range(len(xs)):
            h = tm.tanh(self.wx(xs[t]) + self.wh(h))
        return h

    xs, cell = np.ones((9, 2, 4)), nn.GRUCell(4, 4)
    for model, word, back in [
        (model_of(in_python, cell=cell), "GRUCell ×9", ("cell", "cell")),
        (model_of(scanned, cell=cell), "9 steps", ("cell", "cell")),
        (model_of(by_hand, **linears("wx", "wh")), "×9", ("add, tanh", "wh")),
        (nn.LSTM(4, 4, 2), "9 steps", ("LSTM", "LSTM")),
    ]:
        seen = look(model, xs)
        assert word in words(seen) and arrows(seen, "back") == {back}
        check_geometry(seen)
    lean = model_of(lambda self, x: tm.checkpoint(self.block)(x), block=Block())
    assert not look(lean).parts("back")  # it is made of the same op, but nothing goes round


def test_shared_weights_are_marked_and_counted_once(look):
    twins = model_of(lambda self, a, b: self.f(a) - self.f(b), **linears("f", "spare"))
    seen = look(twins, (X, X))
    assert words(seen).count("shares f") == 2
    assert "40 parameters, of which 20 took no part" in seen.caption
    stack = nn.Sequential(Block(), Block(), Block())
    assert not any("shares" in word for word in words(look(stack)))
    stack[1].inner.weight = stack[2].inner.weight = stack[0].inner.weight
    seen = look(stack)
    assert "shares 0.inner.weight" in words(seen) and "28 parameters" in seen.caption


def test_a_model_with_no_modules_is_drawn_by_its_functions(look):
    weights = {name: nn.Parameter(np.ones((4, 4))) for name in "uv"}
    seen = look(model_of(lambda self, x: F.gelu(np.exp(x @ self.u)) @ self.v, **weights))
    assert arrows(seen) == {("x", "u"), ("u", "v"), ("v", "output")}
    assert seen.node("u").words[0] == "matmul, exp, gelu"


def test_two_hundred_layers_fit(look):
    assert repeats(look(nn.MLP([4] * 201, output="relu"))) == [200]
    seen = look(nn.MLP(range(4, 205), output="relu"))
    (hidden,) = [int(word.split()[0]) for word in words(seen) if word.endswith("more calls")]
    assert hidden + sum(word in ("Linear", "ReLU", "→ ReLU") for word in words(seen)) == 400
    assert fits_a_slide(seen)
    assert len(look(nn.MLP(range(4, 40)), max_nodes=5).parts("box")) <= 5 + 2


def test_gradients_are_those_of_the_chain_rule(look):
    model = nn.Sequential(*(nn.Linear(4, 4, bias=False) for _ in range(9)))
    for layer in model:
        layer.weight.data = 0.1 * np.eye(4)
    x = np.ones((1, 4))
    seen = look(model, x, loss=tm.sum)  # the gradient is four ones, and each layer takes a tenth
    assert {"grad 2e−8 … 2", "vanishing"} <= set(seen.node("Linear ×9").words)
    assert "grad 2e−9" in seen.node("input").words
    assert "vanishing" not in words(look(model[:2], x, loss=lambda out: 1e-20 * out.sum()))
    assert "not finite" in words(look(model, x, loss=lambda out: tm.sqrt(0 * out).sum()))
    assert not any("grad" in word for word in words(look(model, x, loss=tm.sum, gradients=False)))


def test_flow_that_cannot_be_followed_is_admitted(look):
    def through_state(self, x):
        self.kept.data = self.a(x)
        return self.b(2 * self.kept)

    through_numpy = model_of(lambda self, x: self.b(self.a(x).numpy()), **linears("a", "b"))
    for model in (through_numpy, model_of(through_state, kept=tm.zeros(2, 4), **linears("a", "b"))):
        assert re.search(r"test_architecture.py:\d+ takes a value out", look(model).caption)
    assert "not shown" not in look(nn.BatchNorm1d(4)).caption


def test_names_stay_text_and_the_model_stays_as_it_was(look):
    name = '<b>&"\\N'
    layers = {name: nn.Sequential(nn.BatchNorm1d(4), nn.Dropout())}
    model = model_of(lambda self, x: self.at[name](x), at=layers)
    tm.manual_seed(0)
    expected = tm.random.uniform().item()
    tm.manual_seed(0)
    seen = look(model, tm.Tensor(X, name=name), loss=tm.sum)
    assert {name, f"at.{name}"} <= set(words(seen))
    assert tm.random.uniform().item() == expected
    assert not layers[name][0].running_mean.numpy().any()
    assert all(p.grad is None for p in model.parameters())


@pytest.mark.parametrize("dtype", [int, bool, np.float64])
def test_an_input_keeps_its_name_through_a_cast(see, dtype):
    x, model = tm.Tensor(X.astype(dtype), name="pixels"), nn.Linear(4, 2)
    for seen in (
        see(model(x).sum()),
        see(tm.record(model, x)),
        see(model, x=x),
        see(model, x=x, view="architecture"),
    ):
        assert any("pixels" in word for word in words(seen))


def test_ids_keep_their_name_in_an_embedding(see):
    ids = tm.Tensor(np.array([1, 2], np.int32), name="ids")
    assert "ids" in words(see(nn.Embedding(3, 2)(ids).sum()))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"view": "architecture"}, "Pass a batch as x="),
        ({"x": X, "depth": 2}, 'belongs to view="architecture"'),
        *(({"view": "architecture", "x": X, "depth": d}, "1 or more") for d in (0, 1.5, True, "2")),
    ],
)
def test_bad_options_are_explained(options, message):
    with pytest.raises(ValueError, match=message):
        tm.draw(Block(), **options)
