"""The shortcut through the guards is taken when nothing has changed, and never otherwise."""

import gc
import threading
import types
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tinygrad_math as tm
from tinygrad_math import nn, optim
from tinygrad_math.autodiff.internal import array_of, set_array
from tinygrad_math.compiler.guards import source


@pytest.fixture
def answers(monkeypatch):
    """Gets what C says at each replay."""
    given, make = [], source.tester

    def noting(*args):
        all_hold = make(*args)
        return lambda *leaves: given.append(all_hold(*leaves)) or given[-1]

    monkeypatch.setattr(source, "tester", noting)
    return given


def test_a_training_step_takes_it_again_after_a_parameter_is_replaced(answers):
    model = nn.MLP([2, 3, 1])
    adam = optim.Adam(model.parameters())

    def train(x):
        adam.zero_grad()
        model(x).sum().backward()
        adam.step()

    step = tm.jit(train, "c")
    for call in range(8):
        if call == 5:
            model[0].bias.data = np.ones(3)
        step(np.ones((4, 2)))
    assert answers == [False, True, True, False, True, True]  # the first binds the state


def test_an_equal_value_misses_it_but_needs_no_recording(answers, recordings):
    cfg = {"k": 2.5}
    step = tm.jit(lambda x: x * cfg["k"], "c")
    results = [step(np.ones(())).item() for _ in range(4)]
    cfg["k"] = float("2.5")
    assert [*results, step(np.ones(())).item()] == [2.5] * 5
    assert answers[-2:] == [True, False] and len(recordings) == 2


def reorder(cfg):
    cfg["a"] = cfg.pop("a")


def swap_key(cfg):
    cfg["z"] = cfg.pop("b")


EDITS = [reorder, swap_key, dict.popitem, lambda x: x.update(c=4), lambda x: x.update(a=7)]


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize(
    "read",
    [
        lambda cfg: sum(i * (v + ord(k)) for i, (k, v) in enumerate(cfg.items(), 1)),
        lambda cfg: cfg["a"] + 10 * cfg.get("b", 5) + 100 * cfg.get("c", 0),
    ],
)
def test_edits_of_a_dict(read, edit):
    cfg = {"gone": 0, "a": 1, "b": 2}
    del cfg["gone"]  # which leaves a hole among its entries
    step = tm.jit(lambda x: x * read(cfg), "c")
    for call in range(8):
        if call == 4:
            edit(cfg)
        assert step(np.ones(())).item() == read(cfg)


class Slotted:
    __slots__ = ("j", "k")


def answer_3(box):
    def get(self, name):
        return 3 if name == "k" else object.__getattribute__(self, name)

    type(box).__getattribute__ = get


class Other:
    k = property(lambda self: 3)


@pytest.mark.parametrize(
    ("kind", "edit"),
    [
        (Slotted, lambda box: setattr(box, "k", 3)),
        (type("Box", (), {"__slots__": ("j", "k")}), answer_3),
        (type("Box", (), {}), answer_3),
        (threading.local, lambda box: setattr(box, "k", 3)),
        (types.SimpleNamespace, lambda box: vars(box).update(k=3)),
        (type("Box", (), {}), lambda box: setattr(box, "__dict__", {"j": 1, "k": 3})),
        (type("Box", (), {}), lambda box: setattr(box, "__class__", Other)),
        (type("Box", (), {}), lambda box: setattr(type(box), "k", Other.k)),
    ],
)
def test_edits_of_an_object_whose_two_fields_hold_one_value(kind, edit):
    box = kind()
    box.j = box.k = 1
    step = tm.jit(lambda x: x * box.k, "c")
    assert [step(np.ones(())).item() for _ in range(4)] == [1] * 4
    edit(box)
    assert step(np.ones(())).item() == 3


WRITES = {
    "attribute": "box.k = k",
    "item": "vars(box)['k'] = k",
    "update": "vars(box).update(k=k)",
    "union": "items = vars(box); items |= {'k': k}",
    "refill": "vars(box).clear(); vars(box).update({'k': k})",
    "default": "vars(box).pop('k', 0); vars(box).setdefault('k', k)",
    "dict": "box.__dict__ = {'k': k}",
    "class": "type(box).k = k",
    "base": "Base.k = k",
    "bases": "type(box).__bases__ = (type('New', (Base,), {'k': k}),)",
    "global": "global offset; offset = k - 1",
}


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("root", [object, int, Exception])
def test_a_write_that_python_has_specialised(root, write):
    """Often-run bytecode stores by quicker routes, and each must still change the witness."""
    base = type("Base", (root,), {"k": 1})
    box = type("Box", (base,), {})()
    names = {"box": box, "Base": base, "offset": 0}
    exec(f"def write(box, k): {WRITES[write]}\ndef read(x): return x * (box.k + offset)", names)
    step = tm.jit(names["read"], "c")
    for k in (1, 2, 1, 3):
        for _ in range(100 if k == 1 else 1):
            names["write"](box, k)
        assert [step(np.ones(())).item() for _ in range(6)] == [k] * 6


def test_an_array_that_comes_back_is_bound_again():
    a, b = tm.Tensor([1.0]), tm.Tensor([10.0])
    step = tm.jit(lambda: a + b, "c")
    assert [step().item() for _ in range(5)] == [11] * 5
    old = array_of(a), array_of(b)
    a.data, b.data = [2.0], [20.0]
    assert step().item() == 22
    set_array(a, old[0]), set_array(b, old[1])
    assert step().item() == 11


def test_another_thread_has_its_own_local_attributes():
    box, results = type("Local", (threading.local,), {"k": 3})(), []
    box.k = 1
    step = tm.jit(lambda x: x * box.k, "c")
    assert [step(np.ones(())).item() for _ in range(4)] == [1] * 4
    thread = threading.Thread(target=lambda: results.append(step(np.ones(())).item()))
    thread.start()
    thread.join()
    assert results == [3]


@pytest.mark.parametrize(
    "other",
    [
        *(np.arange(3.0), np.arange(3.0)[None], np.arange(6.0).reshape(2, 3, 1)),
        *(np.arange(6).reshape(2, 3), np.arange(6.0).reshape(3, 2).T, np.ones((2, 3), ">f8")),
        *([[1.0, 2.0, 3.0]] * 2, tm.Tensor(np.ones((2, 3))), np.array(2.0)),
    ],
)
def test_an_argument_of_another_kind(other):
    step = tm.jit(lambda x: x * x, "c")
    for _ in range(4):
        step(np.ones((2, 3)))
    assert_array_equal(step(other).numpy(), np.square(np.asarray(other)))


def test_it_keeps_nothing_alive():
    def make():
        model = nn.Linear(2, 2)
        model.step = tm.jit(lambda x: model(x), "c")
        for _ in range(4):
            model.step(np.ones(2))
        return weakref.ref(model.weight)

    weight = make()
    gc.collect()
    assert weight() is None
