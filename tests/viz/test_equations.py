"""Each equation on the page of `draw_backward` is true as written, so Python can evaluate it."""

import json
import math
import re

import numpy as np
import pytest

import tinygrad_math as tm
from tinygrad_math import nn
from tinygrad_math.autodiff.ops.registry import BUILT_IN
from tinygrad_math.nn import functional as F
from tinygrad_math.viz.graph import notation

PYTHON = {"−": "-", "·": "*", "×": "*", "⊙": "*", "²": "**2", "^": "**", "ᵀ": ".T"}
FUNCTIONS = {name: getattr(np, name) for name in ("sign", "sin", "cos", "outer", "ones", "sum")}
FUNCTIONS |= {"ln": np.log, "sigmoid": lambda z: 1 / (1 + np.exp(-z)), "reshape": np.reshape}


def evaluated(formula, known):
    return eval(formula.translate(str.maketrans(PYTHON)), FUNCTIONS | known)


def variable(value, name):
    return tm.Tensor(value, requires_grad=True, name=name)


@pytest.fixture
def contents(tmp_path):
    def contents(loss):
        page = tm.draw_backward(loss, tmp_path / "page.html").read_text("utf-8")
        return json.loads(re.search(r'id="data">(.*?)</script>', page)[1])

    return contents


def written(step):
    return [" ".join(line.get("terms", []) + line.get("numbers", [])) for line in step["lines"]]


def outline(item):
    """The names of the groups, nested."""
    inside = [outline(x) for x in item["items"] if isinstance(x, dict)]
    name = f"{item['name']} {item['kind']}".strip()
    return {name: inside} if inside else name


@pytest.mark.parametrize("name", notation._SLOPES)
def test_the_slopes_it_quotes_are_the_derivatives(name):
    point = [0.7, 1.9][: len(notation._SLOPES[name])]
    op = BUILT_IN[name]
    node = op(*(variable(value, None) for value in point))
    known = dict(zip("ab", point, strict=False)) | {"y": node.item()}
    for i, step in enumerate(1e-6 * np.eye(len(point))):
        expected = (op(*(point + step)) - op(*(point - step))).item() / 2e-6
        assert evaluated(notation.slope(node, i, "y", "ab"), known) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("f", "shapes"),
    [
        *((tm.matmul, [a, b]) for a in [(2, 3), (3,)] for b in [(3, 4), (3,)]),
        *((F.linear, [x, (4, 3), (4,)]) for x in [(2, 3), (3,)]),
        (lambda a: a @ a, [(3, 3)]),
        (lambda a: a * a, [(3,)]),
        (lambda a: a / a, [(3,)]),
        (lambda a, b: a - b, [(3,), (3,)]),
        (lambda a: -3 / a, [(3,)]),
        *((lambda a, p=p: a**p, [(3,)]) for p in (3, -1, 1 / 3)),
        (lambda a: a.reshape(3, 2), [(2, 3)]),
        (F.mse_loss, [(2, 3), (2, 3)]),
        (lambda a, b: F.mse_loss(a, b, reduction="sum"), [(3,), (3,)]),
        (tm.sum, [(2, 3)]),
        (tm.mean, [(2, 3)]),
    ],
)
def test_formulas_on_arrays_give_the_finite_differences(contents, f, shapes):
    rng = np.random.default_rng(0)
    point = {name: rng.uniform(1, 2, shape) for name, shape in zip("abc", shapes, strict=False)}
    y = f(*(variable(value, name) for name, value in point.items()))
    y.name, g = "y", rng.normal(size=y.shape)
    lines = contents((y * g).sum())["backward"][-1]["lines"]
    for (name, value), line in zip(point.items(), lines, strict=True):
        direction = rng.normal(size=value.shape)
        up, down = (
            f(*map(tm.Tensor, (point | {name: value + h * direction}).values())).numpy()
            for h in (1e-6, -1e-6)
        )
        assert line["terms"][0] == f"∂L/∂{name}"
        formula = line["terms"][-1].removeprefix("= ").replace("∂L/∂y", "g")
        quoted = evaluated(formula, point | {"g": g, "y": y.numpy()})
        assert quoted.shape == value.shape
        expected = (g * (up - down)).sum() / 2e-6
        assert (quoted * direction).sum() == pytest.approx(expected, abs=1e-7)


def test_rounded_numbers_are_never_called_equal(contents):
    x = variable(1 / 3, "x")
    data = contents(x * 3 + x * 0.25)
    assert written(data["forward"][0]) == ["v1 ≈ 0.333 · 3 ≈ 1"]
    assert written(data["backward"][-1])[-1] == "∂L/∂x = part 1 + part 2 = 0.25 + 3 = 3.25"
    data = contents(x * (1 / 7))
    assert data["forward"][0]["title"] == "L = x · c1"
    assert written(data["backward"][-1])[0].endswith("≈ 1 × 0.143 = 0.143")


def test_no_two_tensors_share_a_symbol(contents):
    h, w = variable(1.0, "h"), variable(2.0, "v1 + 1")
    for _ in range(2):
        h = h * w
        h.name = "h"
    titles = [step["title"] for step in contents(h + variable(0.0, "h₂"))["forward"]]
    assert titles == ["h₃ = h₁ · “v1 + 1”", "h₄ = h₃ · “v1 + 1”", "L = h₄ + h₂"]


@pytest.mark.parametrize("f", [lambda x: tm.where(x > 0, x**0.5, 0), lambda x: x.relu() ** 0.5])
def test_a_branch_not_taken_is_no_product_of_zero_and_infinity(contents, f):
    step = contents(f(variable(0.0, "x")))["backward"][-1]
    assert written(step) == ["∂L/∂x = 0"] and "not taken" in step["lines"][0]["notes"][0]


def test_a_broadcast_operand_gets_a_sum(contents):
    step = contents((variable(2.0, "b") + tm.Tensor([1.0, 2.0, 3.0])).sum())["backward"][-1]
    assert written(step) == ["∂L/∂b = Σ (∂L/∂v1) = 3"]


def power_by_scan(w, n, **options):
    return tm.scan(lambda h, _: (h * w, None), tm.Tensor(1.0), length=n, **options)[0]


@pytest.mark.parametrize(
    ("f", "slope", "groups"),
    [
        (lambda w: power_by_scan(w, 3), 12, ["scan ×3"]),
        (lambda w: tm.while_loop(lambda h: h < 9, lambda h: h * w, 1.0), 32, ["while_loop ×4"]),
        (lambda w: tm.cond(w > 0, lambda: w * w * w, lambda: -w), 12, ["block"]),
        (
            lambda w: tm.scan(lambda h, x: (h * w, h * x), w, [1.0, 10.0], reverse=True)[1][0],
            4,
            [{"scan ×2": ["round 1", "round 2"]}],
        ),
        (
            lambda w: tm.scan(lambda h, _: (h * power_by_scan(w, 2), None), w, length=2)[0],
            80,
            [{"scan ×2": [{"round 1": ["scan ×2"]}, {"round 2": ["scan ×2"]}]}],
        ),
        (lambda w: power_by_scan(w / 2, 3000), 1500, []),
    ],
    ids=["scan", "while", "cond", "reverse", "nested", "long"],
)
def test_loops_that_are_one_op_are_written_out(contents, f, slope, groups):
    data = contents(f(variable(2.0, "w")))
    (w,) = [node for node in data["nodes"] if node["name"] == "w"]
    assert float(w["parts"][-1]["total"]) == float(w["grad"]["brief"]) == slope
    assert [outline(x) for x in data["tree"]["items"] if isinstance(x, dict)] == groups


def test_a_scan_keeps_the_names_and_lines_of_its_body(contents):
    def step(h, x):
        h = h * x
        h.name = "h"
        return h, None

    nodes = contents(tm.scan(step, variable(1.0, "start"), [2.0, 3.0])[0])["nodes"]
    made = [(x["name"], x["value"]["brief"], x["line"]["code"]) for x in nodes if "op" in x]
    assert made == [("h₁", "2", "h = h * x"), ("h₂", "6", "h = h * x")]


def test_a_loop_over_a_module_has_a_round_for_each_call(contents):
    cell, h = nn.RNNCell(2, 3), None
    for _ in range(20):
        h = cell(np.ones((1, 2), np.float32), h)
    stretches = [{f"rounds {i}–{i + 4}": ["RNNCell"] * 5} for i in (1, 6, 11, 16)]
    assert outline(contents(h.sum())["tree"]) == {"": [{"loop ×20": stretches}]}


def test_past_the_limit_the_names_and_the_first_nan_are_kept(contents):
    y = x = variable(1.0, "x")
    for i in range(3000):
        y = y * math.nan if i == 1400 else y + x
        y.name = "middle" if i == 1600 else None
    data = contents(y)
    hidden = [node["ops"] for node in data["nodes"] if node["role"] == "hidden"]
    assert hidden == [400, 199, 399]
    assert "middle" in [node["name"] for node in data["nodes"]]


def test_an_op_may_have_very_many_operands(contents):
    data = contents(tm.concatenate([variable([1.0], None) for _ in range(9000)]).sum())
    assert len(data["nodes"]) < 10 and "other operands" in str(data["backward"][-1])
