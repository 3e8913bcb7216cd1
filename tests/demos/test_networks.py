import runpy
from pathlib import Path

import pytest

import tinygrad_math as tm
from tinygrad_math import nn

pytestmark = pytest.mark.filterwarnings("error::tinygrad_math.NotCompiledWarning")


@pytest.fixture
def run(tmp_path):
    def run_demo(name, quick=True):
        demo = runpy.run_path(str(Path(__file__).parents[2] / "demos" / f"{name}.py"))
        figures = demo["main"](quick=quick, out=tmp_path)
        assert figures["picture"].stat().st_size > 5000
        return figures

    return run_demo


def test_digits(run):
    assert run("digits", quick=False)["accuracy"] >= 0.97


def test_digits_are_tuned_on_training_rows_alone(monkeypatch):
    demo = runpy.run_path(str(Path(__file__).parents[2] / "demos" / "digits.py"))
    seen = []

    def watched(function):
        def call(model, x, *args, **options):
            seen.append({row.tobytes() for row in x})
            return function(model, x, *args, **options)

        return call

    monkeypatch.setattr(tm, "fit", watched(tm.fit))
    monkeypatch.setattr(nn.MLP, "predict", watched(nn.MLP.predict))
    assert demo["tune"](quick=True) in demo["GRID"]

    training, test = ({row.tobytes() for row in x} for x in demo["split"]()[:2])
    assert len(seen) == 2 * 5 * 2  # settings, folds, and a fit and a prediction for each
    for fitted, scored in zip(seen[::2], seen[1::2], strict=True):
        assert fitted | scored == training and fitted.isdisjoint(scored)
        assert test.isdisjoint(fitted | scored)


def test_gates(run):
    on_and, on_xor, linear, mlp = run("gates")["right"].values()
    assert on_and == mlp == 4 and max(on_xor, linear) < 4


def test_descent_paths(run):
    figures = run("descent_paths")
    assert len(figures["values"]) == 6 and max(figures["values"].values()) < figures["start"] / 2


def test_saturation(run):
    steps = run("saturation")["steps"]
    assert steps["quadratic cost"] > 20 * steps["cross-entropy"] > 0


def test_mnist(run):
    assert run("mnist")["median"] > 0.88


def test_sunspots(run):
    rmse = run("sunspots")["rmse"]
    assert (round(rmse["persistence"], 1), round(rmse["linear autoregression"], 1)) == (33.3, 19.4)
    assert rmse["network"] < rmse["persistence"]


def test_cnn(run):
    assert run("cnn")["median"] > 0.85


def test_characters(run):
    losses = run("characters")["losses"]
    assert max(losses["GPT"], losses["LSTM"]) < losses["letter frequencies"]


def test_vae(run):
    figures = run("vae")
    assert figures["nats"] < figures["baseline"]
