"""Reports as users meet them: refusals, tables, `compare` and `select`."""

import itertools
import math
import re
from pathlib import Path

import numpy as np
import pytest

import tinygrad_math as tm
from tinygrad_math import nn
from tinygrad_math.analysis import Finding, analyze, compare, select
from tinygrad_math.nn import functional as F

impostor = tm.Op("tanh", np.sin, [lambda g, out, x: g * np.cos(x)], elementwise=True)
calls = itertools.count()


def unrolled(z):
    for _ in range(300):
        z = tm.tanh(z)
    return z


@pytest.mark.parametrize(
    ("phi", "cause"),
    [
        (impostor, "'tanh' has no interval rule"),
        (lambda z: z.astype(int), "'astype' has no interval rule"),
        (lambda z: (z > 0).astype(np.uint8) - 1, "wrap round"),
        (lambda z: z if z > 0 else 0.1 * z, "A branch on a tensor at .*test_report.py"),
        (lambda z: math.exp(z.item()), "Python reads its value"),
        (lambda z: tm.Tensor(np.floor(z.numpy())), "Python reads its value"),
        (lambda z: np.spacing(z), "Python reads its value"),
        (lambda z: np.floor(z), "'floor' has no interval rule"),
        (lambda z: np.arctan2(1, z), "'copysign' has no interval rule"),
        ("softmax", "not elementwise"),
        (lambda z: z - z.mean(), "not elementwise"),
        (lambda z: z[::-1], "not elementwise"),
        (nn.Linear(3, 3), "cannot be applied to each number"),
        (lambda z: z * [1, 2, 3], "not elementwise"),
        (lambda z: z / len(z), "differs from one call to the next"),
        (lambda z: z + next(calls), "differs from one call to the next"),
        (nn.Dropout(), "random"),
        (lambda z: tm.where(z > 0, z, -math.inf), "not a real number"),
        (lambda z: (3 * z) ** 10**9, "too high"),
        (unrolled, "limit is 200"),
    ],
)
def test_what_cannot_be_analysed_is_unknown_and_says_why(phi, cause):
    report = analyze(phi)
    assert {x.status for x in vars(report).values() if isinstance(x, Finding)} == {"unknown"}
    assert re.search(cause, report.monotonic.reason) and re.search(cause, report.notes[0])
    assert report.lipschitz.value == (0, math.inf) and report.bounded.value is None
    assert "Nothing could be proved" in str(report)


@pytest.mark.parametrize("domain", [(1, 1), (2, 1), (0, math.nan), 8, (1, 2, 3), "ab"])
def test_a_bad_domain(domain):
    with pytest.raises(ValueError, match="low < high"):
        analyze("relu", domain)


def test_a_bad_activation():
    with pytest.raises(ValueError, match="relu"):
        analyze("rellu")
    with pytest.raises(TypeError, match="a name, a module or a function"):
        analyze(3)
    with pytest.raises(TypeError, match="returns one tensor"):
        analyze(lambda z: None)


def test_a_finding_is_true_only_if_it_is_a_proved_yes():
    assert analyze("tanh").bounded and not analyze("relu").bounded
    for finding in (analyze("softmax").bounded, analyze("gelu").monotonic):
        with pytest.raises(TypeError, match="status"):
            bool(finding)


@pytest.mark.parametrize(
    ("phi", "words"),
    [
        ("sigmoid", "at most 0.25"),
        ("tanh", "saturates"),
        ("relu", "flat on (−∞, 0]"),
        ("step", "cannot train"),
        ("gelu", "reverse"),
        (tm.square, "fits only polynomials"),
        (tm.exp, "explode"),
        (lambda z: z + (F.step(z) - z).detach(), "backward does not follow"),
    ],
)
def test_the_report_says_what_follows_for_training(phi, words):
    assert any(words in note for note in analyze(phi).notes)


def test_the_report_is_a_table_in_a_terminal_and_a_notebook():
    report = analyze(nn.LeakyReLU(0.2))
    lines = [" ".join(line.split()) for line in str(report).splitlines()]
    assert lines[0] == "leaky_relu(slope=0.2) on R"
    assert "monotonic strictly increasing proved on R" in lines
    assert report._repr_html_().count("<tr>") == 18


def test_labels_stay_text():
    table = compare({"<b>a|b</b>": "relu"})
    assert "&lt;b&gt;a|b" in table._repr_html_() and "<b>" not in table._repr_html_()
    assert r"| \<b>a\|b\</b> |" in table.markdown()


def test_compare_keeps_every_row_and_shows_what_is_not_settled():
    table = compare(["relu", lambda z: z + tm.sin(z), lambda z: -z, "softmax"])
    assert list(table.reports)[:3] == ["relu", "φ", "φ #3"]
    assert table["φ #3"].monotonic.value == "strictly decreasing"
    assert "and 160 more (on [-256, 256])" in str(table) and "not elementwise" in str(table)
    assert compare(["tanh"], fields=["odd"]).markdown().splitlines()[-1] == "| tanh | yes |"
    with pytest.raises(TypeError, match="list or a dict"):
        compare("relu")
    with pytest.raises(ValueError, match="'even' is not a property"):
        compare(["relu"], fields=["even"])


def test_select():
    assert select(bounded=True, odd=True) == ["tanh", "softsign"]
    assert select(monotonic=False) == select(monotonic="no") == ["gelu", "silu", "mish"]
    assert select(lipschitz=lambda k: k[1] < 1) == select(contraction=True) == ["sigmoid"]
    assert select(lipschitz=False) == select(jumps=True) == ["step", "bipolar_step"]
    assert select(fixed_points=False) == ["softplus"]
    assert "softmax" not in select(bounded=False) + select()
    with pytest.raises(TypeError, match="'bonded' is not a property"):
        select(bonded=True)
    for wrong in ({"monotonic": "increasing"}, {"lipschitz": 1}, {"range": True}):
        with pytest.raises(ValueError, match="must be"):
            select(**wrong)


def test_the_page_on_activations_has_the_present_tables():
    page = (Path(__file__).parents[2] / "docs/activations.md").read_text(encoding="utf-8")
    qualities = ["differentiable", "injective", "bounded", "contraction", "gradient_preserving"]
    assert compare().markdown() in page
    assert compare(fields=[*qualities, "universal"]).markdown() in page
