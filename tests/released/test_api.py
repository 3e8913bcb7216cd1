"""Every call that a release accepted still binds, and the names in its pickles still resolve."""

import inspect
import pickle
import pkgutil
from pathlib import Path

import numpy as np
import pytest

import tinygrad_math as tm
from tests.released import api
from tests.released.stored import POINT
from tinygrad_math import nn, optim

RELEASES = sorted(Path(__file__).parent.glob("v*_*"))
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)


def released(folder):
    return api.loads((folder / "api.txt").read_text(encoding="utf-8"))


def test_the_first_release_is_kept():
    assert "v0_1_0" in [folder.name for folder in RELEASES]


@each_release
def test_every_released_name_takes_the_same_calls(release):
    assert api.breaks(released(release), api.describe()) == []


@pytest.mark.parametrize(
    ("old", "new", "compatible"),
    [
        ("(a, b=1)", "(a, b=1, c=2, *, d=3)", True),
        ("(a, *, b=1)", "(a=0, b=1)", True),
        ("(other, /)", "(y, /)", True),
        ("(*xs, a=1)", "(*ys, b=2, a=1)", True),
        ("class", "(a=1)", True),
        ("attribute", "attribute settable", True),
        ("(a, b=1)", "(a)", False),
        ("(a, b=1)", "(a, b)", False),
        ("(a, b=1)", "(a, b=2)", False),
        ("(a, b=1)", "(a, c=1)", False),
        ("(a, b=1)", "(a, c=2, b=1)", False),
        ("(a, b=1)", "(a, *, b=1)", False),
        ("(a, b=1)", "(a, /, b=1)", False),
        ("(a, *, b='x')", "(a, *, b='y')", False),
        ("(a)", "(a, *, b)", False),
        ("(*xs)", "(a=1, *xs)", False),
        ("(**options)", "()", False),
        ("(**options)", "(*, a=1, **options)", False),
        ("class", "(a)", False),
        ("static (x)", "(x)", False),
        ("attribute", "()", False),
        ("()", "attribute", False),
        ("attribute settable", "attribute", False),
    ],
)
def test_what_counts_as_compatible(old, new, compatible):
    assert api.honours(old, new) == compatible


def test_a_breaking_change_is_caught(monkeypatch):
    before = api.loads(api.dumps(api.describe()))
    monkeypatch.setattr(tm, "outer", lambda left, right: None)
    monkeypatch.setattr(optim, "__all__", [name for name in optim.__all__ if name != "Descent"])
    monkeypatch.setattr(nn.PReLU, "train", lambda self, mode=False: self, raising=False)
    monkeypatch.setattr(nn.RBF, "train", lambda this, mode=True, new=0: this, raising=False)
    monkeypatch.delattr(next(c for c in tm.Tensor.__mro__ if "__ror__" in vars(c)), "__ror__")
    broken = {line.partition(":")[0] for line in api.breaks(before, api.describe())}
    assert {"tm.outer", "tm.optim.Descent", "tm.nn.PReLU.train", "tm.Tensor.__ror__"} <= broken
    assert "tm.nn.Parameter.__ror__" in broken and "tm.nn.RBF.train" not in broken


def pickled_names(release, *, methods):
    lines = (release / "globals.txt").read_text(encoding="utf-8").splitlines()
    return [line.split() for line in lines if line.startswith("tm.Tensor.") == methods]


def unpickled(module, name, *argument):
    """What a pickle loads that names this global, and for an op calls it."""
    call = b"V%b\n\x85R" % argument[0].encode() if argument else b""
    return pickle.loads(b"\x80\x04c%b\n%b\n%b." % (module.encode(), name.encode(), call))


@each_release
def test_a_pickled_function_class_or_op_is_the_public_one(release):
    for path, *words in pickled_names(release, methods=False):
        owner, _, name = path.removeprefix("tm").rpartition(".")
        public = getattr(pkgutil.resolve_name("tinygrad_math" + owner), name)
        assert inspect.unwrap(unpickled(*words)) is inspect.unwrap(public), path


ARGUMENTS = {
    "astype": ("float32",),
    "backward": (POINT,),
    "broadcast_to": ((2, 2, 3),),
    "clip": (0.4, 0.8),
    "dot": (POINT.T,),
    "expand_dims": (1,),
    "outer": ([1.0, 2.0],),
    "reshape": (3, 2),
    "swapaxes": (0, 1),
    "transpose": (1, 0),
    "__array_function__": (np.sum, (tm.Tensor,), (tm.Tensor(POINT),), {}),
    "__array_ufunc__": (np.exp, "__call__", tm.Tensor(POINT)),
    "__contains__": (0.9,),
    "__format__": (".2f",),
    "__getitem__": ((1, slice(1, None)),),
    "__setitem__": (0, 1.0),
}


def outcome(name, method):
    if name in ("item", "__bool__", "__float__", "__int__", "__index__"):
        return method(tm.Tensor(3))
    x = tm.Tensor(POINT, requires_grad=name != "__array__")
    if name == "__setitem__":
        with pytest.raises(TypeError) as refusal:
            method(x, *ARGUMENTS[name])
        return str(refusal.value)
    result = method(x, *ARGUMENTS.get(name, ()))
    return repr([list(result) if name == "__iter__" else result, x.grad])


@each_release
def test_a_pickled_tensor_method_does_the_method_s_job(release):
    for path, *words in pickled_names(release, methods=True):
        name = path.rpartition(".")[2]
        assert outcome(name, unpickled(*words)) == outcome(name, getattr(tm.Tensor, name)), path
