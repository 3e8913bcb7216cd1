"""Runs compiled_steps.py and the README's example on a Windows Python, under Wine.

It needs `wine` and `micromamba`, and keeps that Python in build/wine. Arguments, if any, are given
to that Python instead. Zig does not start under Wine 8, so there CC is wine_cc.py, which hands each
command through a folder to this program, and this runs Linux's Zig for the Windows target.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
HOME = ROOT / "build" / "wine"
PYTHON = HOME / "python" / "python.exe"


def install():
    conda = ["micromamba", "create", "-qy", "-p", PYTHON.parent, "--platform", "win-64"]
    environment = os.environ | {"CONDA_OVERRIDE_WIN": "10"}
    subprocess.run([*conda, "-c", "conda-forge", "python=3.11"], env=environment, check=True)
    pip = [sys.executable, "-m", "pip", "install", "-q", "--only-binary=:all:", "--no-compile"]
    target = ["--platform=win_amd64", "--python-version=3.11", "--target", HOME / "packages"]
    # Later releases of safetensors do not load under Wine 8.
    packages = [
        "numpy",
        "scipy",
        "graphviz",
        "pygraphviz",
        "safetensors==0.4.3",
        "tqdm",
        "colorama",
    ]
    subprocess.run([*pip, *target, *packages], check=True)


def on_windows(path):
    return "Z:" + str(path).replace("/", "\\")


def on_linux(word):
    if not re.match(r"[A-Z]:\\", word):
        return word
    return str(HOME / "prefix" / "dosdevices" / word[:2].lower() / word[3:].replace("\\", "/"))


def answer(request):
    zig = [sys.executable, "-m", "ziglang", "cc", "-target", "x86_64-windows-gnu"]
    words = map(on_linux, json.loads(request.read_text()))
    done = subprocess.run([*zig, *words], input="", capture_output=True, text=True)
    request.write_text(json.dumps([done.returncode, done.stdout, done.stderr]))
    request.rename(request.with_suffix(".reply"))


def run(*arguments):
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
        stand_in = (PYTHON, ROOT / ".ci" / "wine_cc.py", folder)
        environment = os.environ | {
            "WINEPREFIX": str(HOME / "prefix"),
            "WINEDEBUG": "-all",
            "WINEDLLOVERRIDES": "ucrtbase=n,b;mscoree=;mshtml=",
            "PYTHONPATH": f"{on_windows(ROOT)};{on_windows(HOME / 'packages')}",
            "PYTHONIOENCODING": "cp1252",
            "CC": " ".join(f'"{on_windows(path)}"' for path in stand_in),
        }
        command = ["wine", PYTHON, *arguments]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "cp1252"}
        wine = pool.submit(
            subprocess.run, command, cwd=folder, env=environment, input="", **options
        )
        while not wine.done():
            for request in Path(folder).glob("*.request"):
                answer(request)
            time.sleep(0.05)
    print(wine.result().stdout)
    if wine.result().returncode:
        sys.exit("That failed under Wine.")


if not (HOME / "packages").exists():
    install()
if sys.argv[1:]:
    run(*sys.argv[1:])
else:
    run(on_windows(ROOT / ".ci" / "compiled_steps.py"))
    readme = (ROOT / "README.md").read_text("utf-8")
    run("-c", re.search(r"^```python\n(.*?)^```", readme, re.M | re.S)[1])
