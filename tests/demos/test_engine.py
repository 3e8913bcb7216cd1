import runpy
from pathlib import Path

import numpy as np
import pytest
from numpy.polynomial import Polynomial


def run(name, out):
    demo = runpy.run_path(str(Path(__file__).parents[2] / "demos" / f"{name}.py"))
    figures = demo["main"](quick=True, out=out)
    assert figures["picture"].stat().st_size > 5000
    return figures


@pytest.mark.filterwarnings("error::tinygrad_math.NotCompiledWarning")
def test_pinn(tmp_path):
    assert run("pinn", tmp_path)["error"] < 1e-2


def test_tanh_derivatives(tmp_path):
    figures = run("tanh_derivatives", tmp_path)
    assert len(figures["derivatives"]) == 6
    in_tanh = Polynomial([0, 1])  # each derivative is a polynomial in t = tanh x, and t′ = 1 − t²
    for found in figures["derivatives"]:
        in_tanh = in_tanh.deriv() * Polynomial([1, 0, -1])
        np.testing.assert_allclose(found, in_tanh(np.tanh(figures["x"])), atol=1e-11)
