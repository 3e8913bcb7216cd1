"""The notebooks run from top to bottom and show what their text says, live and as stored."""

import re
import runpy
import shutil
from pathlib import Path

import nbformat
import pytest

ROOT = Path(__file__).parents[1]
SCRIPT = runpy.run_path(str(ROOT / "docs" / "notebooks.py"))

each_notebook = pytest.mark.parametrize("path", SCRIPT["NOTEBOOKS"], ids=lambda path: path.stem)


def number(pattern, printed):
    return float(re.search(pattern, printed)[1])


def check_tutorial(printed):
    assert re.search(r"engine (\S+), by hand \1\n", printed)
    assert "[0. 1. 1. 0.]" in printed
    assert number(r"held-out accuracy (\S+)%", printed) > 95
    assert "same predictions: True" in printed


def check_gpt(printed):
    assert number(r"held-out digits: (\S+)%", printed) > 85
    assert "same as the built-in: True" in printed
    assert "Joe found a red hat at school so Joe took the red hat home ." in printed
    # The entropy is 0.31 a word, and 0.65 for a model that forgets.
    assert 0.30 < number(r"GPT: held-out loss (\S+)", printed) < 0.36
    assert 0.63 < number(r"convolution: held-out loss (\S+)", printed) < 0.70


def check_equation(printed):
    assert number(r"\nk = (\S+)\n", printed) == pytest.approx(4, abs=0.05)
    linear, learned = map(float, re.findall(r"off by (\S+) rad", printed))
    assert learned < 0.04 < linear  # the noise is 0.02
    c, python = ([*map(float, x.split())] for x in re.findall(r"\n(?:C|Python): (.*)", printed))
    assert len(c) == 3 and c == pytest.approx(python, abs=2e-4)


EXPECTED = {  # the numbers of drawings and of plots, and a check of the printed text
    "tutorial": (4, 3, check_tutorial),
    "convolution-to-gpt": (1, 4, check_gpt),
    "equation-to-c": (1, 2, check_equation),
}


def check_outputs(notebook, name):
    drawings, plots, check = EXPECTED[name]
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    kinds = [kind for output in outputs for kind in output.get("data", {})]
    assert (kinds.count("image/svg+xml"), kinds.count("image/png")) == (drawings, plots)
    assert not [x for x in outputs if x.output_type == "error" or x.get("name") == "stderr"]
    check("".join(output.get("text", "") for output in outputs))


@each_notebook
def test_it_is_stored_small_and_clean_with_its_pictures(path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    check_outputs(notebook, path.stem)
    assert path.stat().st_size < 300_000
    assert not re.search(r'[" ](/\w+){2}| at 0x|\\r', path.read_text(encoding="utf-8"))
    text = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    assert all((path.parent / link).exists() for link in re.findall(r"\]\((.*?)\)", text))


@each_notebook
def test_it_runs(path, tmp_path, monkeypatch):
    if path.stem == "equation-to-c" and not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    for name in ("JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.delenv("MPLBACKEND", raising=False)  # so that figures appear inline
    SCRIPT["refresh"](copy := shutil.copy(path, tmp_path))
    check_outputs(nbformat.read(copy, as_version=4), path.stem)
