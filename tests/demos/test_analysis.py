import runpy
from pathlib import Path

import pytest


def run(name, out):
    figures = runpy.run_path(str(Path(__file__).parents[2] / f"demos/{name}.py"))["main"](True, out)
    assert figures["picture"].stat().st_size > 5000
    return figures


def test_vanishing_gradients(tmp_path):
    flows = run("vanishing_gradients", tmp_path)["flows"]
    assert [flow.verdict for flow in flows.values()] == ["vanishing", "healthy", "healthy"]


def test_convergence_bound(tmp_path):
    figures = run("convergence_bound", tmp_path)
    assert figures["k"] == pytest.approx(4) and max(figures["closest"].values()) <= 1
    assert figures["diverged"] >= 2 * 1.1**60  # the steepest direction grows by 1.1 a step


def test_universal_approximation(tmp_path):
    figures = run("universal_approximation", tmp_path)
    for name in ("tanh", "ReLU"):
        narrow, wide = figures["errors"][name]
        assert wide < narrow / 4
    assert min(figures["errors"]["z²"]) == pytest.approx(figures["floor"], rel=1e-3)
