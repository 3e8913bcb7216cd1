"""Write a release's fixtures. On its checkout, run `python -m tests.released.freeze`.

A folder stands for the programs and files that users already hold, so it is never written again.
"""

import json
import pickle
import tempfile
import textwrap
import zipfile
from pathlib import Path

import tinygrad_math as tm
from tests.released import api, stored
from tests.test_docs import FENCE, PAGES, ROOT


def examples():
    """The blocks of Python, by page."""
    for page in PAGES:
        blocks = FENCE.finditer(page.read_text(encoding="utf-8"))
        yield (
            page.stem,
            [textwrap.dedent(b["code"]) for b in blocks if b["kind"] in ("python", "py")],
        )
    cells = json.loads((ROOT / "docs" / "tutorial.ipynb").read_text(encoding="utf-8"))["cells"]
    yield "tutorial", ["".join(c["source"]) + "\n" for c in cells if c["cell_type"] == "code"]


def files():
    for kind, makers in stored.PICKLED.items():
        for name, make in makers.items():
            # Protocol 5 would let NumPy describe an array in ways that 2.0 cannot read.
            yield f"{kind}/{name}", pickle.dumps(make(), protocol=4)
    with tempfile.TemporaryDirectory() as scratch:
        for name, make in stored.CHECKPOINTS.items():
            model, optimizer = make()
            tm.save(model, path := Path(scratch, name), optimizer)
            yield f"checkpoints/{name}", path.read_bytes()


def main():
    assert Path(tm.__file__).is_relative_to(ROOT), f"{tm.__file__} is not from this checkout."
    folder = Path(__file__).with_name("v" + tm.__version__.replace(".", "_"))
    (folder / "examples").mkdir(parents=True)
    (folder / "api.txt").write_text(api.dumps(api.describe()), encoding="utf-8")
    (folder / "globals.txt").write_text("".join(api.pickled_names()), encoding="utf-8")
    for name, blocks in examples():
        if text := "\n".join(f"```python\n{code}```\n" for code in blocks):
            (folder / "examples" / f"{name}.txt").write_text(text, encoding="utf-8")
    with zipfile.ZipFile(folder / "stored.zip", "w") as archive:
        for name, data in files():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)


if __name__ == "__main__":
    main()
