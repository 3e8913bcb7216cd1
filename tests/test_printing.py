"""Whatever shows itself as text can be printed where symbols are missing, as on Windows."""

import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tinygrad_math as tm
from tinygrad_math import analysis, nn

ROOT = Path(__file__).parents[1]


def stream(encoding):
    return io.TextIOWrapper(io.BytesIO(), encoding, write_through=True)


def test_reports_are_in_ascii_and_their_columns_line_up():
    report = analysis.analyze(lambda z: z * tm.sigmoid(z))
    model, x = nn.Sequential(nn.MLP([2, 3, 3], activation="sigmoid"), nn.Tanh()), np.ones((4, 2))
    flow = analysis.gradient_flow(model, x, np.ones((4, 3)), loss=nn.functional.mse_loss)
    tables = [report, analysis.compare(["relu", "softplus", "step"]), flow, tm.summary(model, x)]
    print(*tables, tables, report.odd, file=stream("ascii"))
    lines = str(report).splitlines()
    assert "phi(-z) != -phi(z)" in str(report) and "φ(−z) ≠ −φ(z)" in report._repr_html_()
    assert {line.index("proved on R") for line in lines[4:21]} == {lines[2].index("status")}


@pytest.mark.parametrize(("encoding", "shown"), [("cp1252", r"\u03b8"), ("utf-8", "θ")])
def test_a_users_names_are_escaped_only_if_they_must_be(monkeypatch, encoding, shown):
    monkeypatch.setattr(sys, "stdout", stream(encoding))
    theta, table = tm.Tensor(1.0, name="θ"), analysis.compare({"θ": "relu"})
    print(theta, tm.record(lambda x: x * theta, 2.0), table, table.markdown())
    assert sys.stdout.buffer.getvalue().decode(encoding).count(shown) >= 3


def test_the_tasks_tell_of_a_python_that_is_too_old():
    program = "import sys, tasks; sys.version_info = (3, 10, 0); tasks.main('no task')"
    done = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 1 and done.stderr.startswith("tinygrad_math needs Python 3.11")
