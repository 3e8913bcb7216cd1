import warnings

import pytest

import tinygrad_math as tm
from tinygrad_math.compiler import recording
from tinygrad_math.compiler.backends.c import build


@pytest.fixture(autouse=True)
def falling_back_is_an_error():
    with warnings.catch_warnings():
        warnings.simplefilter("error", tm.NotCompiledWarning)
        yield


@pytest.fixture(params=["numpy", "c"])
def backend(request):
    return request.param


@pytest.fixture
def recordings(monkeypatch):
    """Gets an item whenever a function is recorded."""
    made, run = [], recording.Recording.run
    monkeypatch.setattr(recording.Recording, "run", lambda *args: made.append(1) or run(*args))
    return made


@pytest.fixture
def builds(monkeypatch, tmp_path):
    """Gets the source of each library of kernels that is built, from an empty cache."""
    made, make = [], build._build

    def counted(source, *args):
        if "KERNEL(k0)" in source:
            made.append(source)
        return make(source, *args)

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(build, "_loaded", {})
    monkeypatch.setattr(build, "_build", counted)
    return made
