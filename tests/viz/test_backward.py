"""The page that explores a computation, as a browser shows it."""

import itertools
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

import tinygrad_math as tm
from tinygrad_math import nn

FLAGS = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
FLAGS += ["--disable-background-networking", "--disable-component-update"]
DESKTOP, PHONE = {"width": 1280, "height": 720}, {"width": 390, "height": 800}
on_both = pytest.mark.parametrize("size", [DESKTOP, PHONE], ids=["desktop", "phone"])


@pytest.fixture(scope="module")
def tab():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=FLAGS)
        yield browser.new_page(reduced_motion="reduce", has_touch=True)


@pytest.fixture
def visit(tab, tmp_path):
    """Opens a loss's page, which must then raise no error and ask for no other file."""
    events = []
    listeners = {
        "pageerror": lambda error: events.append(error),
        "console": lambda message: events.append(message.text),
        "request": lambda request: events.append(request.url.split("#")[0]),
    }
    for name, listener in listeners.items():
        tab.on(name, listener)

    def visit(loss, anchor="", size=DESKTOP, in_notebook=False, **options):
        path = tm.draw_backward(loss, tmp_path / "page.html", **options)
        if in_notebook:
            cell = f'<meta charset="utf-8"><body style="height: 3000px">{path._repr_html_()}'
            path.write_text(cell, "utf-8")
        tab.set_viewport_size(size)
        tab.goto(path.as_uri() + anchor)
        (tab.frame_locator("iframe") if in_notebook else tab).locator(".current").wait_for()
        return tab

    yield visit
    for name, listener in listeners.items():
        tab.remove_listener(name, listener)
    assert events == [(tmp_path / "page.html").as_uri()]


def variable(value, name):
    return tm.Tensor(value, requires_grad=True, name=name)


def named(tensor, name):
    tensor.name = name
    return tensor


def shared():
    h = named(3 * variable(2.0, "x"), "h")
    return named(named(h * h, "p") + h, "y")


def chain(rounds):
    """The loss, and the named tensor of each round."""
    w, states = variable(0.9, "w"), [variable(0.5, "x")]
    for i in range(1, rounds + 1):
        states.append(named(tm.sin(states[-1] * w + 0.05), f"h{i}"))
    return states[-1] ** 2, [w, *states]


def block():
    layer = nn.TransformerEncoderLayer(8, 2, 16, dropout=0.0, batch_first=True)
    x, weights = np.random.default_rng(0).normal(size=(2, 2, 3, 8)).astype(np.float32)
    return layer, (layer(tm.Tensor(x, name="x")) * weights).sum()


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def find(page, name):
    page.keyboard.press("/")
    page.keyboard.insert_text(name)
    page.keyboard.press("Enter")


def lines(page):
    return [" ".join(row.split()) for row in page.locator(".equation").all_inner_texts()]


def boxes(page, selector=".box"):
    """The words under each box's heading, by its name."""
    script = """boxes => boxes.map(box => [box.querySelector(".name").textContent,
        [...box.querySelectorAll(".row > *")].map(x => x.textContent).filter(Boolean).join(" ")])"""
    return dict(page.eval_on_selector_all(selector, script))


def numbers(texts):
    return [float(text.replace("−", "-")) for text in texts]


def bounds(page, selector):
    script = """all => all.map(x => x.getBoundingClientRect())
        .map(r => [r.left, r.top, r.right, r.bottom])"""
    return np.array(page.eval_on_selector_all(selector, script))


def is_in_view(page, selector):
    (window,), found = bounds(page, "main"), bounds(page, selector)
    return (found[:, :2] >= window[:2] - 1).all() and (found[:, 2:] <= window[2:] + 1).all()


@on_both
def test_a_tensor_used_twice_has_a_partial_sum_and_then_its_derivative(visit, size):
    page = visit(shared(), size=size)
    assert lines(page)[0].startswith("∂y/∂y = 1 ")
    assert boxes(page)["x"] == "value 2 grad"

    page.click("#next")
    assert page.inner_text("#title") == "y = p + h"
    assert lines(page)[1] == "part 1 of ∂y/∂h = ∂y/∂y × 1 = 1 × 1 = 1 1 more part to come"
    assert boxes(page)["h"] == "value 6 so far 1"

    press(page, "ArrowRight")
    assert list(boxes(page, ".current")) == ["p"]
    assert page.locator(".edge.lit").all_text_contents() == ["× 12"]
    assert lines(page) == [
        "part 2 of ∂y/∂h = ∂y/∂p × (h + h) = 1 × 12 = 12",
        "∂y/∂h = part 1 + part 2 = 1 + 12 = 13 the sum is complete",
    ]
    assert boxes(page)["h"] == "value 6 grad 13"

    press(page, "End")
    assert lines(page) == ["∂y/∂x = ∂y/∂h × ∂h/∂x = ∂y/∂h × 3 = 13 × 3 = 39"]
    assert page.is_disabled("#next")
    press(page, "PageDown", "PageUp")
    assert page.inner_text("#count") == "step 3 of 4"
    assert boxes(page)["x"] == "value 2 grad"


def test_the_forward_pass_fills_in_the_values_and_leads_to_the_backward(visit):
    page = visit(shared(), "#f2")
    assert lines(page) == ["p = 6 · 6 = 36"]
    assert [boxes(page)[name] for name in "py"] == ["value 36 grad", "value grad"]
    page.click("#back")
    assert lines(page) == ["h = 3 · 2 = 6"] and page.is_disabled("#back")
    press(page, "End", "ArrowRight")
    assert lines(page)[0].startswith("∂y/∂y = 1 ")
    page.locator("#slider").fill("4")
    assert page.inner_text("#title") == "h = 3 · x"


@on_both
def test_a_selected_tensor_shows_its_line_and_the_steps_that_add_to_it(visit, size):
    page = visit(shared, size=size)
    page.locator(".box", has_text="h = 3").tap()
    assert [page.inner_text(part) for part in ("#value", "#gradient")] == ["6", "13"]
    assert page.inner_text("#details code") == 'h = named(3 * variable(2.0, "x"), "h")'
    assert f"test_backward.py:{shared.__code__.co_firstlineno + 1}" in page.inner_text("#details")
    assert str(Path(__file__).parent) not in page.content()
    assert page.locator(".part").all_inner_texts() == [
        "Step 2: y = p + h\nadds 1",
        "Step 3: p = h · h\nadds 12, which makes 13",
    ]
    page.locator(".part").last.tap()
    assert page.inner_text("#title") == "p = h · h"


@on_both
def test_a_transformer_has_the_engines_numbers(visit, size):
    layer, loss = block()
    page = visit(loss, size=size)
    loss.backward()
    for name, p in list(layer.named_parameters())[::3]:
        find(page, name)
        assert page.inner_text("#details h2") == name and is_in_view(page, ".selected")
        for part, array in (("#value", p.numpy()), ("#gradient", p.grad.numpy())):
            seen = numbers(page.locator(f"{part} td").all_inner_texts())
            assert seen == pytest.approx(np.atleast_2d(array)[:5, :5].ravel(), rel=6e-3)
    press(page, "o", "End")
    for name, p in layer.named_parameters():
        (norm,) = numbers(boxes(page, ".variable")[name].split()[-1:])
        assert norm == pytest.approx(np.linalg.norm(p.grad.numpy()), rel=6e-3)
    for a, b in itertools.combinations(bounds(page, ".box, .label"), 2):
        assert (a[:2] >= b[2:]).any() or (b[:2] >= a[2:]).any()


def test_a_thousand_ops_are_all_there_with_the_engines_numbers(visit):
    loss, tensors = chain(333)
    page = visit(loss)
    assert len(boxes(page)) < 12 and is_in_view(page, ".box")
    loss.backward()
    find(page, "h170")
    assert numbers([page.inner_text("#gradient")]) == pytest.approx(
        [tensors[171].grad.item()], rel=1e-5, abs=0
    )
    assert page.locator(".label").all_inner_texts()[-1] == "round 170"
    press(page, "End", "o")
    seen = boxes(page)
    assert len(seen) == 1002
    for x in tensors:
        expected = pytest.approx([x.item(), x.grad.item()], rel=6e-3, abs=0)
        assert numbers(seen[x.name].split()[1::2]) == expected


def test_groups_open_by_hand_and_while_a_step_is_inside(visit):
    page = visit(chain(6)[0], max_nodes=10)
    rounds = [f"round {i}" for i in range(1, 7)]
    assert list(boxes(page, ".group")) == rounds
    press(page, "ArrowRight", "ArrowRight")
    assert list(boxes(page, ".current")) == ["h6"]
    press(page, "s")
    assert list(boxes(page, ".current")) == ["h5"] and "h6" not in boxes(page)
    press(page, "Home")
    page.locator(".group", has_text="round 2").click()
    assert "h2" in boxes(page)
    press(page, "Enter")  # the focus stays with the group
    assert list(boxes(page, ".group")) == rounds
    press(page, "Tab", "Enter", "Tab", "Tab", "Tab", "Enter")
    assert page.inner_text("#details h2") == "h3" and is_in_view(page, ".selected")
    press(page, "Escape", "c")
    assert list(boxes(page)) == ["loop", "L"]
    assert page.is_hidden("#details")


def test_zoom_and_pan(visit):
    page = visit(shared())
    start = bounds(page, ".output")[0]
    page.mouse.move(*(start[:2] + 9))
    page.mouse.down()
    page.mouse.move(*(start[:2] + 9 + [-50, 30]), steps=3)
    page.mouse.up()
    assert bounds(page, ".output")[0] - start == pytest.approx([-50, 30] * 2, abs=1)
    assert page.is_hidden("#details")  # a drag is no click
    press(page, "0", "+", "Shift+ArrowLeft")
    left, _, right, _ = bounds(page, ".output")[0]
    assert right - left == pytest.approx(1.25 * (start[2] - start[0]), abs=1)
    assert left == pytest.approx(640 + 1.25 * (start[0] - 640) + 120, abs=1)
    page.click("#fit")
    assert bounds(page, ".output")[0] == pytest.approx(start, abs=1)

    touch = page.context.new_cdp_session(page)
    for kind, apart in (("touchStart", 50), ("touchMove", 75), ("touchMove", 100), ("touchEnd", 0)):
        fingers = [{"x": 600 + side * apart, "y": 100} for side in (-1, 1) if apart]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    left, _, right, _ = bounds(page, ".output")[0]
    assert right - left == pytest.approx(2 * (start[2] - start[0]), abs=1)


def test_no_formula_is_cut_off_on_a_phone(visit):
    layer, loss = block()
    layer.linear1.weight.name = "an_endless_name_" * 7
    page = visit(loss + variable(np.full((3, 4), -1.2345e-9), "tiny").square().sum(), size=PHONE)
    script = """() => steps.flatMap((step, i) => {
        go(i);
        const beyond = (x) => x.getBoundingClientRect().right > innerWidth
            || x.scrollHeight > x.clientHeight + 2 && getComputedStyle(x).overflowY != "visible";
        const [box, view] = [".current", "main"].map(x => document.querySelector(x))
            .map(x => x.getBoundingClientRect());
        const isLost = box.left < 0 || box.right > view.right || box.top < view.top
            || box.bottom > view.bottom;
        const all = [...document.querySelectorAll("#step, #step *, nav *, header *")];
        return isLost || all.some(beyond) ? [step.title] : [];
    })"""
    assert page.evaluate(script) == []
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_hidden_ops_are_one_step(visit):
    y = x = variable(0.5, "x")
    for _ in range(2500):
        y = y + x
    page = visit(y, "#1002")
    assert page.inner_text("#title") == "500 hidden ops"
    assert any(
        line.startswith("partial sum") and "1000 + 500 = 1500" in line for line in lines(page)
    )
    press(page, "End")
    assert boxes(page)["x"] == "value 0.5 grad 2501"


def test_it_works_inside_a_notebook(visit):
    page = visit(shared(), in_notebook=True)
    cell = page.frame_locator("iframe")
    cell.locator("#next").click()
    press(page, "End")
    assert lines(cell)[0].endswith("13 × 3 = 39")
    assert page.evaluate("scrollY") == 0
    cell.locator("main").hover()
    page.mouse.wheel(0, 200)
    page.wait_for_function("scrollY > 0")


@pytest.mark.parametrize("in_notebook", [False, True])
def test_names_stay_text(visit, in_notebook):
    names = ["</script><script>throw 1</script>", "/* insert */<!--", '"><img src="a">&amp;\\']
    model = nn.ModuleDict({names[2]: nn.Linear(1, 1)})
    model.forward = lambda x: model[names[2]](x)  # <img src="b">

    def loss():
        a, b = (variable(np.float32([2]), name) for name in names[:2])
        return named(model(named(a * b, names[2])), "<i>y</i>")

    page = visit(loss, in_notebook=in_notebook)
    view = page.frames[-1]
    view.click("#open-all")
    press(page, "End")
    assert view.inner_text("#title") == "“{2}” = “{0}” · “{1}”".format(*names)
    assert set(boxes(view)) >= set(names)
    assert f"{names[2]} Linear" in view.locator(".label").all_inner_texts()
    view.fill("#search", "<")
    assert names[0] in view.inner_text("#matches")
    view.fill("#search", "<i>")
    press(page, "Enter")
    assert view.inner_text("#details code").endswith('# <img src="b">')
    assert view.locator("img, #world i, #details i, #step i").count() == 0


def test_a_function_leaves_the_model_and_the_random_stream_alone(tmp_path):
    model = nn.Sequential(nn.BatchNorm1d(2), nn.Dropout(0.5))
    tm.manual_seed(0)
    expected = tm.rand(3).numpy()
    tm.manual_seed(0)
    x = np.float32([[1, 2], [3, 5]])
    path = tm.draw_backward(lambda: model(x).sum(), tmp_path / "a.html")
    assert not model[0].running_mean.numpy().any() and model[0].weight.grad is None
    assert (tm.rand(3).numpy() == expected).all()
    assert pickle.loads(pickle.dumps(path)) == tmp_path / "a.html"
    assert path.parent._repr_html_() is None


def test_what_cannot_be_stepped_through_is_told_why(tmp_path):
    path, w = tmp_path / "a.html", variable([1.0, 2.0], "w")
    with pytest.raises(ValueError, match=r"shape \(2,\)"):
        tm.draw_backward(w * w, path)
    with pytest.raises(ValueError, match="no graph"):
        tm.draw_backward(tm.Tensor(1.0) + 1, path)
    for wrong in (nn.Linear(1, 1), lambda: 1.0):
        with pytest.raises(TypeError, match="takes the loss"):
            tm.draw_backward(wrong, path)
    loss = (w * w).sum()
    with pytest.raises(ValueError, match=r"\.html"):
        tm.draw_backward(loss, tmp_path / "a.svg")
    w.data = [0.0, 0.0]
    with pytest.raises(RuntimeError, match="updated after"):
        tm.draw_backward(loss, path)
    assert not list(tmp_path.iterdir())
