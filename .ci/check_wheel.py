"""Runs the README's first example in two new environments outside the checkout, piped in cp1252.

One has the wheel and the lowest NumPy allowed. The other has the last commit, by its git URL, with
the `compiler` extra and nothing on the PATH, and there the example must run through C.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
EXAMPLE = re.search(r"^```python\n(.*?)^```", (ROOT / "README.md").read_text("utf-8"), re.M | re.S)
LOWEST = re.search(r'"numpy>=([\d.]+)"', (ROOT / "pyproject.toml").read_text("utf-8"))

PACKAGED_FILES = """
import pathlib, numpy, tinygrad_math as tm
assert (pathlib.Path(tm.__file__).parent / "py.typed").exists()
step = tm.jit(lambda x: tm.exp(x @ x).sum(), backend="c")
assert [step(numpy.zeros((2, 2))).item() for _ in range(3)] == [4, 4, 4]
tm.draw_backward(tm.Tensor(2.0, requires_grad=True) ** 2, "backward.html")
"""


def run(*command, **options):
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options)
    if done.returncode:
        sys.exit(done.stdout.decode("ascii", "backslashreplace"))


def try_in(folder, requirements, program, **settings):
    venv.create(folder, symlinks=os.name == "posix")
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    environment = {name: x for name, x in os.environ.items() if name not in ("CC", "PYTHONPATH")}
    pip = [sys.executable, "-m", "pip", "--python", python]
    run(*pip, "install", "--no-compile", *requirements, env=environment)
    (folder / "example.py").write_text(program, "utf-8")
    environment |= {"XDG_CACHE_HOME": str(folder), "PYTHONIOENCODING": "cp1252"} | settings
    run(python, "example.py", cwd=folder, env=environment)


with tempfile.TemporaryDirectory() as name:
    scratch = Path(name)
    run(sys.executable, "-m", "build", "--outdir", scratch, ROOT)
    (wheel,) = scratch.glob("*.whl")
    extras = "" if shutil.which("dot") and shutil.which("cc") else "[compiler,plot]"
    requirements = [f"{wheel}{extras}", f"numpy=={LOWEST[1]}"]
    try_in(scratch / "wheel", requirements, EXAMPLE[1] + PACKAGED_FILES)
    print("The wheel works with NumPy", LOWEST[1])

    requirements = [f"git+{ROOT.as_uri()}", "tinygrad-math[compiler,plot]"]
    try_in(scratch / "git", requirements, EXAMPLE[1], PATH=str(scratch / "nothing"))
    if not list((scratch / "git").glob("tinygrad_math/*")):
        sys.exit("The README's example built no C. It may take too few steps to repay a build.")
    print("From a git URL, with no compiler on the PATH, the example runs through C")
