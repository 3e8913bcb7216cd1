"""The extras load only on use, and a missing one gives its install command."""

import importlib
import shutil
import subprocess
import sys

import pytest

import tinygrad_math as tm
from tinygrad_math import nn, optim
from tinygrad_math.nn import functional as F

EXTRAS = {"matplotlib", "pygraphviz", "sklearn", "scipy", "onnx", "onnxruntime", "mpi4py"}
OTHERS = {"mlxtend", "statsmodels", "pandas", "torch", "jax", "autograd", "mygrad", "micrograd"}


def test_no_public_name_loads_an_extra_or_a_peer():
    script = "from tinygrad_math import *; import sys; print(*sys.modules)"
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    loaded = set(run.stdout.split())
    assert {"tinygrad_math.interop", "tinygrad_math.viz.plot"} <= loaded
    assert not loaded & (EXTRAS | OTHERS)


def fit_on_ranks():
    model = nn.Linear(1, 1)
    sgd = optim.SGD(model.parameters())
    tm.fit(model, [[1]], [1], loss=F.mse_loss, optimizer=sgd, epochs=1, comm="world")


@pytest.mark.parametrize(
    ("package", "extra", "use"),
    [
        ("sklearn", "sklearn", lambda: importlib.import_module("tinygrad_math.interop.sklearn")),
        ("onnx", "onnx", lambda: tm.export_onnx(tm.tanh, [1.0], "x.onnx")),
        ("onnxruntime", "onnx", lambda: tm.export_onnx(tm.tanh, [1.0], "x.onnx")),
        ("matplotlib", "plot", lambda: tm.plot.activation("tanh")),
        ("pygraphviz", "plot", lambda: tm.draw(nn.gate("and"), "x.svg")),
        ("scipy", "special", lambda: tm.special.gammaln(2.0)),
        ("mpi4py", "mpi", fit_on_ranks),
    ],
)
def test_a_missing_extra_gives_its_install_command(monkeypatch, tmp_path, package, extra, use):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(shutil, "which", lambda program: None)
    for name in [package, *sys.modules]:
        if name.partition(".")[0] == package:
            monkeypatch.setitem(sys.modules, name, None)
        elif name.startswith("tinygrad_math.interop."):
            monkeypatch.delitem(sys.modules, name)
    with pytest.raises(Exception, match=rf'pip install "\.\[{extra}\]"'):
        use()
