"""Run the notebooks and store their outputs: `python docs/notebooks.py`, or name some of them."""

import base64
import io
import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from PIL import Image

NOTEBOOKS = sorted(Path(__file__).parent.glob("*.ipynb"))


def executed(path):
    """The notebook with new outputs. The files that it writes are thrown away."""
    notebook = nbformat.read(path, as_version=4)
    client = NotebookClient(notebook, timeout=300, record_timing=False, coalesce_streams=True)
    with tempfile.TemporaryDirectory() as folder:
        client.execute(cwd=folder)
    return notebook


def smaller(png):
    """With a palette, a plot looks the same in a third of the bytes."""
    image, file = Image.open(io.BytesIO(base64.b64decode(png))).convert("RGB"), io.BytesIO()
    image.quantize(method=Image.Quantize.MAXCOVERAGE).save(file, "png", optimize=True)
    return base64.b64encode(file.getvalue()).decode()


def refresh(path):
    notebook = executed(path)
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            data = output.get("data", {})
            if "image/png" in data:
                data["image/png"] = smaller(data["image/png"])
            if "image/png" in data or "image/svg+xml" in data:
                data["text/plain"] = "A picture"  # in place of an object's address
    nbformat.write(notebook, path)


if __name__ == "__main__":
    for path in sys.argv[1:] or NOTEBOOKS:
        refresh(path)
