"""The tutorial runs from top to bottom, and shows what its text says."""

import json
import re
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

ROOT = Path(__file__).parents[1]


@pytest.fixture
def notebook():
    return nbformat.read(ROOT / "docs" / "tutorial.ipynb", as_version=4)


def test_it_is_stored_without_outputs_and_its_links_exist(notebook):
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)
    text = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    assert all((ROOT / "docs" / link).exists() for link in re.findall(r"\]\((.*?)\)", text))


def test_it_runs(notebook, tmp_path, monkeypatch):
    kernel = tmp_path / "kernels" / "this-python" / "kernel.json"
    kernel.parent.mkdir(parents=True)
    argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    kernel.write_text(json.dumps({"argv": argv, "display_name": "Python", "language": "python"}))
    for name in ("JUPYTER_PATH", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.delenv("MPLBACKEND", raising=False)  # so that figures appear inline
    NotebookClient(notebook, kernel_name="this-python", timeout=300).execute(cwd=tmp_path)

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    kinds = [kind for output in outputs for kind in output.get("data", {})]
    assert (kinds.count("image/svg+xml"), kinds.count("image/png")) == (4, 3)
    printed = "".join(output.get("text", "") for output in outputs)
    assert "Warning" not in printed
    assert re.search(r"engine (\S+), by hand \1\n", printed)
    assert "[0. 1. 1. 0.]" in printed
    assert float(re.search(r"held-out accuracy (\S+)%", printed)[1]) > 95
    assert "same predictions: True" in printed
