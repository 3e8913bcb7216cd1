"""The benchmark's bookkeeping. Its timings are not tested."""

import json

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.stats import multivariate_normal

import tinygrad_math as tm
from benchmarks import __main__ as cli
from benchmarks import families, formulas, growth, loops, measure, report
from benchmarks.adapters import ADAPTERS, ours
from benchmarks.worker import summary
from benchmarks.workloads import MAIN, SCALAR_WEIGHTS, find
from tinygrad_math.autodiff.backward import ancestors

SMALL = {
    "names": families.Names(7, 3, 5, length=2, batch=4),
    "convnet": families.ConvNet((2, 9, 7), ((3, 4),), 3, 1, (5, 3), batch=2),
    "lstm": families.LSTM(7, 3, 5, length=4, batch=2),
    "gpt": families.GPT(7, 6, layers=1, heads=2, length=4, batch=2),
    "kalman": families.Kalman(3, 2, length=4),
    "gp": families.GaussianProcess(batch=9),
    "per-sample": families.MLP((4, 5, 3), "per-sample", batch=6),
    "ensemble": families.Ensemble(3, (4, 5, 1), batch=6),
}


def test_a_run_writes_its_files_and_reports_a_missing_peer(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(ADAPTERS, "jax.jit", ADAPTERS["jax.jit"]._replace(needs=("no_library",)))
    monkeypatch.setattr(measure, "product_rate", lambda: 1e11)
    cli.main(["--workloads", "xor", "--peers", "jax.jit", "--runs", "2", "--out", str(tmp_path)])
    runs = json.loads((tmp_path / "benchmark.json").read_text())["rows"]["xor"]
    assert [len(run["compiled"]["rounds"]) for run in runs] == [5, 5]
    assert "jax.jit on xor: missing no_library" in capsys.readouterr().out
    assert (tmp_path / "benchmark.png").read_bytes().startswith(b"\x89PNG")


def test_a_peer_whose_losses_differ_is_not_timed(monkeypatch):
    start = measure.processes.Process

    def confused(*arguments):
        wrong = arguments[-2] == "compiled"
        return start(*arguments[:-2], "eager", "moons" if wrong else "xor")

    monkeypatch.setattr(measure.processes, "Process", confused)
    results = measure.steps("xor", ["eager", "compiled"], 1, 0.001)
    assert list(report.medians([results])) == ["eager"]
    assert "losses differ" in results["compiled"]["problem"]


def test_the_ratio_is_the_median_over_runs_of_the_fastest_peer_to_us():
    times = [(1, 8, 3), (2, 4, 9), (4, 40, 28)]
    names = "compiled", "jax.jit", "torch"
    runs = [{name: {"median": t} for name, t in zip(names, x, strict=True)} for x in times]
    runs[0]["eager"] = {"median": 0.5}
    assert report.ratios(runs) == [3, 2, 7]
    assert report.main_row("xor", runs)[:4] == ["xor", "2 s", "jax.jit, 8 s", "3.00"]


def test_the_bend_tells_quadratic_memory_from_linear():
    assert growth.bend(*(5e8 + 1e7 * k for k in growth.FACTORS)) == "1.0"
    assert growth.bend(*(5e8 + 1e7 * k * k for k in growth.FACTORS)) == "2.5"
    assert find("lstm:length:10").batches()[0][0].shape == (32, 640)


@pytest.mark.parametrize("name", SMALL)
def test_pytorch_takes_the_same_steps(name):
    pytest.importorskip("torch")
    from benchmarks.adapters import with_torch

    made = (module.make(SMALL[name]) for module in (ours, with_torch))
    found = [[summary(step(*batch)) for batch in batches] for step, batches in made]
    np.testing.assert_allclose(*found, rtol=1e-4)


def test_the_kalman_filter_gives_the_joint_density():
    workload = families.Kalman(3, 2, length=4, dtype="float64")
    (a, c, log_q, log_r), (ys,) = workload.arrays(), workload.batches()[0]
    power = np.linalg.matrix_power
    seen = np.block([[c @ power(a, t - s) * (s <= t) for s in range(5)] for t in range(1, 5)])
    cov = seen * np.tile(np.exp(log_q), 5) @ seen.T + np.diag(np.tile(np.exp(log_r), 4))
    loss = formulas.kalman(tm, tm.scan, *map(tm.Tensor, (a, c, log_q, log_r, ys)))
    assert loss.item() == pytest.approx(-multivariate_normal(cov=cov).logpdf(ys.ravel()))


def test_loops_whose_results_differ_are_not_timed():
    with pytest.raises(RuntimeError, match="differ"):
        loops.compare([("eager", "50"), ("eager", "51")])


def test_the_timed_loop_solves_its_equation():
    def slope(_, y):
        return y * [p[0] - p[1] * y[1], p[2] * y[0] - p[3]]

    loss, (p, data) = loops.rk4(tm, tm.scan, 1000)
    times = np.linspace(0.01, 10, 1000)
    path = solve_ivp(slope, (0, 10), data[0], t_eval=times, rtol=1e-11, atol=1e-11).y.T
    assert loss(p, data).item() == pytest.approx(((path - data) ** 2).mean(), rel=1e-7)


def test_the_workloads_are_as_described():
    assert MAIN["digits"].flops() == 2 * 32 * (2 * 64 * 64 + 3 * 64 * 10)
    weights = [tm.Tensor(w, requires_grad=True) for w in SCALAR_WEIGHTS]
    assert len(ancestors(formulas.scalar_graph(weights, 0.5))[0]) == 10_000
