"""The page that steps through the backward pass, as a browser shows it."""

import math
import shutil

import numpy as np
import pytest

import tinygrad_math as tm
from tinygrad_math import nn
from tinygrad_math.autodiff.ops.registry import BUILT_IN
from tinygrad_math.viz.graph import notation

FLAGS = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
FLAGS += ["--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)


@pytest.fixture
def visit(browser, tmp_path):
    page, errors, requests = browser.new_page(), [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text))
    page.on("request", lambda request: requests.append(request.url))

    def visit(loss, anchor="", **options):
        page.goto(tm.draw_backward(loss, tmp_path / "page.html", **options).as_uri() + anchor)
        return page

    yield visit
    page.close()
    assert not errors
    assert [url.split("#")[0] for url in requests] == [(tmp_path / "page.html").as_uri()]


def variable(value, name):
    return tm.Tensor(value, requires_grad=True, name=name)


def named(tensor, name):
    tensor.name = name
    return tensor


def lines(page):
    return [" ".join(row.split()) for row in page.locator("#lines tr").all_inner_texts()]


def boxes(page, selector=".node"):
    """The visible words of each box, by its first word."""
    script = """nodes => nodes.map(node => [...node.querySelectorAll("text")]
        .filter(text => getComputedStyle(text).visibility == "visible")
        .map(text => text.textContent))"""
    return {words[0]: words[1:] for words in page.eval_on_selector_all(selector, script)}


def shared():
    h = named(3 * variable(2.0, "x"), "h")
    return named(named(h * h, "p") + h, "y")


def test_buttons_and_keys_step_through_the_chain_rule(visit):
    page = visit(shared())
    assert lines(page) == ["∂y/∂y = 1"]
    assert boxes(page)["x"] == ["value", "2", "grad"]
    assert page.is_disabled("#back")

    page.click("#next")
    assert page.inner_text("#title") == "y = p + h"
    assert boxes(page)["h"][-1] == "1"  # so far

    page.keyboard.press("ArrowRight")
    assert list(boxes(page, ".current")) == ["p"]
    assert page.locator(".edge.lit").count() == 2
    assert lines(page) == [
        f"∂y/∂h += ∂y/∂p × ∂p/∂h = 1 × 6 = 6 ∂p/∂h = h; the total is now {total}"
        for total in (7, 13)
    ]

    page.keyboard.press("End")
    assert lines(page) == ["∂y/∂x = ∂y/∂h × ∂h/∂x = 13 × 3 = 39 ∂h/∂x = 3"]
    assert boxes(page)["x"][-1] == "39"
    assert page.is_disabled("#next")

    page.keyboard.press("ArrowRight")
    page.keyboard.press("ArrowLeft")
    assert page.inner_text("#count") == "step 3 of 4"
    assert boxes(page)["x"][-1] == "grad"
    page.click("#back")
    assert page.inner_text("#count") == "step 2 of 4"
    page.click("#first")
    assert page.inner_text("#count") == "step 1 of 4"


def test_a_link_or_a_click_goes_to_a_step(visit):
    page = visit(shared(), "#4")
    assert page.inner_text("#title") == "h = 3 · x"
    page.locator(".node", has_text="p").click()
    assert page.inner_text("#title") == "p = h · h"


def test_a_branch_not_taken_adds_nothing(visit):
    x = variable(0.0, "x")
    page = visit(tm.where(x > 0, named(tm.sqrt(x), "r"), 0))
    page.keyboard.press("End")
    assert "= 0 " in lines(page)[0] and "not taken" in lines(page)[0]


def test_arrays_step_by_matrix_products(visit):
    model = nn.Linear(2, 5)
    page = visit(named(model(tm.Tensor([[1, 2], [3, 5]], dtype="float32", name="x")), "z").sum())
    page.keyboard.press("End")
    assert lines(page) == [
        "∂L/∂weight = (∂L/∂z)ᵀ @ x = 4 … 7 shape 5 × 2",
        "∂L/∂bias = the sum of the rows of ∂L/∂z = all 2 shape 5",
    ]


def test_hidden_ops_are_one_step(visit):
    y = x = variable(0.5, "x")
    for _ in range(5000):
        y = y + x
    page = visit(y, "#6")
    assert page.inner_text("#title") == "Back through 4,992 hidden ops"
    assert any("= 4992 the total is now 4996" in line for line in lines(page))
    page.keyboard.press("End")
    assert boxes(page)["x"][-2:] == ["5001", "exploding"]


def test_names_stay_text(visit, renderer):
    names = ["</script><script>throw 1</script>", "<!-- insert -->", '<img src="a">&amp;\\']
    a, b = (variable(2.0, name) for name in names[:2])
    page = visit(named(a * b, names[2]), "#2")
    assert page.inner_text("#title") == f"{names[2]} = {names[0]} · {names[1]}"
    assert sorted(boxes(page)) == sorted(names)


@pytest.mark.parametrize("name", notation._SLOPES)
def test_the_formulas_it_quotes_are_the_derivatives(name):
    point = [0.7, 1.9][: len(notation._SLOPES[name])]
    op = BUILT_IN[name]
    node = op(*(variable(value, None) for value in point))
    known = {"ln": math.log, "sign": np.sign, "sigmoid": lambda z: 1 / (1 + math.exp(-z))}
    known |= vars(math) | dict(zip("ab", point, strict=False)) | {"y": node.item()}
    for i, step in enumerate(1e-6 * np.eye(len(point))):
        formula = notation.slope(node, i, "y", "ab")
        python = formula.translate(str.maketrans({"−": "-", "·": "*", "²": "**2", "^": "**"}))
        expected = (op(*(point + step)) - op(*(point - step))).item() / 2e-6
        assert eval(python, known) == pytest.approx(expected, rel=1e-6)


def test_what_cannot_be_stepped_through_is_told_why(tmp_path):
    path, w = tmp_path / "a.html", variable([1.0, 2.0], "w")
    with pytest.raises(ValueError, match=r"shape \(2,\)"):
        tm.draw_backward(w * w, path)
    with pytest.raises(ValueError, match="no graph"):
        tm.draw_backward(tm.Tensor(1.0) + 1, path)
    loss = (w * w).sum()
    with pytest.raises(ValueError, match=r"\.html"):
        tm.draw_backward(loss, tmp_path / "a.svg")
    w.data = [0.0, 0.0]
    with pytest.raises(RuntimeError, match="updated after"):
        tm.draw_backward(loss, path)
    assert not list(tmp_path.iterdir())
