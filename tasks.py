"""Usage: python tasks.py TASK [arguments]. A task makes .venv and installs what it needs.

demo   trains on handwritten digits through C, and draws the loss's graph
test   the tests
lint   ruff, mypy and the import rules
wheel  runs the README's example in new environments, from a wheel and from a git URL
cross  builds the C back end for Windows and macOS
wine   runs compiled training steps on a Windows Python, under Wine
bench  the benchmark
"""

# Any Python must be able to read this file, to say that it is too old. So it has no f-strings.
import os
import subprocess
import sys

ROOT = os.path.dirname(os.path.abspath(__file__))
VENV = os.path.join(ROOT, ".venv")
PROGRAMS = os.path.join(VENV, "Scripts" if os.name == "nt" else "bin")
OLDEST = (3, 11)

TASKS = {  # the extras, and the commands
    "demo": ("demos compiler", ["python demos/digits.py"]),
    "test": ("test", ["python -m pytest -q -n 2"]),
    "lint": ("test lint", ["ruff check .", "ruff format --check .", "mypy", "lint-imports"]),
    "wheel": ("lint", ["python .ci/check_wheel.py"]),
    "cross": ("compiler special", ["python .ci/cross_compile.py"]),
    "wine": ("compiler", ["python .ci/under_wine.py"]),
    "bench": ("bench", ["python -m benchmarks"]),
}


def run(*command):
    status = subprocess.call(command, cwd=ROOT)
    if status:
        sys.exit(status)


def install(extra):
    """The file .venv/has-NAME marks that the extra NAME is installed."""
    mark, project = os.path.join(VENV, "has-" + extra), os.path.join(ROOT, "pyproject.toml")
    if not os.path.exists(mark) or os.path.getmtime(mark) < os.path.getmtime(project):
        sys.stderr.write("Installing the extra '" + extra + "' in .venv\n")
        run(os.path.join(PROGRAMS, "python"), "-m", "pip", "install", "-qe", ".[" + extra + "]")
        open(mark, "w").close()


def main(task=None, *arguments):
    if sys.version_info < OLDEST:
        sys.exit(
            "tinygrad_math needs Python 3.11 or later, and this is " + sys.version.split()[0] + ". "
            "Get a newer one from https://www.python.org/downloads/ and run this with it."
        )
    if task not in TASKS:
        sys.exit(__doc__)
    if not os.path.exists(os.path.join(PROGRAMS, "pip.exe" if os.name == "nt" else "pip")):
        run(sys.executable, "-m", "venv", VENV)
    extras, commands = TASKS[task]
    for extra in extras.split():
        install(extra)
    for command in commands:
        words = command.split() + list(arguments)
        run(os.path.join(PROGRAMS, words[0]), *words[1:])


if __name__ == "__main__":
    main(*sys.argv[1:])
