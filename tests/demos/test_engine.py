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
    figures = run("pinn", tmp_path)
    assert figures["error"] < min(1e-4, figures["adam_error"] / 100)


@pytest.mark.filterwarnings("error::tinygrad_math.NotCompiledWarning")
def test_gaussian_process(tmp_path):
    figures = run("gaussian_process", tmp_path)
    assert figures["likelihood"] == pytest.approx(figures["sklearn_there"], abs=1e-9)
    assert figures["likelihood"] == pytest.approx(figures["sklearn_best"], abs=1e-3)
    assert figures["posterior_error"] < 1e-9


@pytest.mark.filterwarnings("error::tinygrad_math.NotCompiledWarning")
def test_ode_fit(tmp_path):
    figures = run("ode_fit", tmp_path)
    assert max(figures["fit_error"], figures["path_error"]) < 1e-5
    assert figures["tries"].max() > figures["tries"].min()  # the step adapts


@pytest.mark.filterwarnings("error::tinygrad_math.NotCompiledWarning")
def test_hmc(tmp_path):
    figures = run("hmc", tmp_path)
    assert np.abs(figures["scores"]).max() < 4  # in standard errors
    assert 0.8 < figures["acceptance"] < 1  # a wrong gradient lowers this, and biases no moment


def test_tanh_derivatives(tmp_path):
    figures = run("tanh_derivatives", tmp_path)
    assert len(figures["derivatives"]) == 6
    in_tanh = Polynomial([0, 1])  # each derivative is a polynomial in t = tanh x, and t′ = 1 − t²
    for found in figures["derivatives"]:
        in_tanh = in_tanh.deriv() * Polynomial([1, 0, -1])
        np.testing.assert_allclose(found, in_tanh(np.tanh(figures["x"])), atol=1e-11)
