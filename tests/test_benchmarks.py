"""The benchmark's bookkeeping. Its timings are not tested."""

import json

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import tinygrad_math as tm
from benchmarks import __main__ as cli
from benchmarks import loops, measure, report
from benchmarks.adapters import ADAPTERS, Adapter
from benchmarks.workloads import MAIN, SCALAR_WEIGHTS, scalar_graph
from tinygrad_math.autodiff.backward import ancestors


def test_a_run_writes_its_files_and_reports_a_missing_peer(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(ADAPTERS, "jax.jit", Adapter("with_jax", {}, ("no_such_library",)))
    monkeypatch.setattr(measure, "product_rate", lambda: 1e11)
    cli.main(["--quick", "--workloads", "xor", "--peers", "jax.jit", "--out", str(tmp_path)])
    xor = json.loads((tmp_path / "benchmark.json").read_text())["steps"]["xor"]
    assert len(xor["compiled"]["rounds"]) == len(xor["eager"]["rounds"]) == 5
    assert "jax.jit on xor: missing no_such_library" in capsys.readouterr().out
    assert (tmp_path / "benchmark.png").read_bytes().startswith(b"\x89PNG")


def test_a_peer_whose_losses_differ_is_not_timed(monkeypatch):
    start = measure.processes.Process

    def confused(*arguments):
        wrong = arguments[-2] == "compiled"
        return start(*arguments[:-2], "eager", "moons" if wrong else "xor")

    monkeypatch.setattr(measure.processes, "Process", confused)
    results = measure.steps("xor", ["eager", "compiled"], 1, 0.001)
    assert list(report.medians(results)) == ["eager"]
    assert "losses differ" in results["compiled"]["problem"]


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
    assert len(ancestors(scalar_graph(weights, 0.5))[0]) == 10_000
