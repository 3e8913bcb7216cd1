"""The benchmark's bookkeeping. Its timings are not tested."""

import json

import tinygrad_math as tm
from benchmarks import __main__ as cli
from benchmarks import measure, report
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


def test_the_workloads_are_as_described():
    assert MAIN["digits"].flops() == 2 * 32 * (2 * 64 * 64 + 3 * 64 * 10)
    weights = [tm.Tensor(w, requires_grad=True) for w in SCALAR_WEIGHTS]
    assert len(ancestors(scalar_graph(weights, 0.5))[0]) == 10_000
