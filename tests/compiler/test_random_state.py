"""Steps that reach a number by a random route, while it and the route are edited between calls."""

import collections
import operator
import random
import types
import warnings

import numpy as np
import pytest

import tinygrad_math as tm
from tinygrad_math import nn


class Slotted:
    __slots__ = ("k",)


class Viewed:
    @property
    def k(self):
        return self.hidden

    @k.setter
    def k(self, value):
        self.hidden = value


def attribute(make):
    def hop():
        box = make()
        reads = ["{}.k", "getattr({}, 'k')", "attrgetter('k')({})", "read_k({})"]
        return box, lambda value: setattr(box, "k", value), reads

    return hop


def inherited():
    base = type("Base", (), {})
    return (
        type("Box", (base,), {})(),
        lambda value: setattr(base, "k", staticmethod(value)),
        ["{}.k"],
    )


def item(make, key, *more):
    def hop():
        box = make()
        reads = [f"{{}}[{key!r}]", f"same({{}})[{key!r}]", *more]
        return box, lambda value: operator.setitem(box, key, value), reads

    return hop


def closure():
    held = None

    def store(value):
        nonlocal held
        held = value

    return lambda: held, store, ["{}()"]


def default():
    def get(held=None):
        return held

    return get, lambda value: setattr(get, "__defaults__", (value,)), ["{}()"]


def method():
    class Box:
        def get(self):
            return self.k

    box = Box()
    return box, lambda value: setattr(box, "k", value), ["{}.get()"]


def replaced_method():
    kind = type("Box", (), {})
    return kind(), lambda value: setattr(kind, "__call__", lambda self: value), ["{}()"]


# Each hop gives an object, the function that stores into it, and ways to read from it.
HOPS = [
    *map(attribute, (types.SimpleNamespace, Slotted, Viewed, nn.Module)),
    attribute(lambda: types.ModuleType("settings")),
    item(dict, "k", "{}.get('k')", "{}.get('k', 0)", "list({}.values())[0]"),
    item(lambda: dict.fromkeys(range(300), 1.0), 299),
    item(collections.OrderedDict, "k"),
    item(collections.UserDict, "k"),
    item(lambda: [0, 0], 1, "{}[-1]", "{}[1:][0]"),
    item(lambda: collections.deque([0]), 0),
    *(inherited, closure, default, method, replaced_method),
]
LAST_HOPS = [item(lambda: np.zeros(400), 7, "{}.sum()", "{}[7:9][0]"), *HOPS]

STEPS = [
    "def step(x):\n  return x * {root}",
    "def step(x):\n  alias = root\n  return x * {alias}",
    "def step(x, alias=root):\n  return x * {alias}",
    "def step(x):\n  return sum(x * {root} for _ in [0])",
    "def step(x):\n  return x * 2 if {root} > 5 else -x",
    "def helper():\n  return {root}\ndef step(x):\n  return x * helper()",
    "def make(alias):\n  return lambda x: x * {alias}\nstep = make(root)",
    "class Step:\n  def __call__(self, x):\n    alias = self.root\n    return x * {alias}\n"
    "step = Step()\nstep.root = root",
]


def route(rng, hops):
    """The first object, how each is read, and for each the function that stores into it."""
    boxes, stores, reads = zip(*(hop() for hop in hops), strict=True)
    for store, inner in zip(stores, [*boxes[1:], float(rng.randrange(10))], strict=True):
        store(inner)
    return boxes[0], reads, list(stores)


@pytest.mark.parametrize("seed", range(150))
def test_compiled_equals_plain(seed, backend, recordings):
    rng = random.Random(seed)
    hops = [*rng.choices(HOPS, k=rng.randrange(4)), rng.choice(LAST_HOPS)]
    root, reads, stores = route(rng, hops)
    expression = "{}"
    for ways in reads:
        expression = rng.choice(ways).format(expression)
    names = {"root": root, "attrgetter": operator.attrgetter, "same": lambda x: x}
    names["read_k"] = lambda box: box.k
    forms = {name: expression.format(name) for name in ("root", "alias")}
    source = rng.choice(STEPS).format(**forms)
    exec(source, names)
    plain, step, edits = names["step"], tm.jit(names["step"], backend), rng.sample(range(3, 30), 4)
    for call in range(30):
        if call in edits and (at := rng.randrange(len(hops))) == len(hops) - 1:
            stores[at](float(rng.randrange(10)))
        elif call in edits:
            inner, _, stores[at + 1 :] = route(rng, hops[at + 1 :])
            stores[at](inner)
        x = np.array(rng.random())
        with warnings.catch_warnings(action="error"):  # running eagerly would be no test
            assert step(x).item() == plain(tm.Tensor(x)).item(), source
    assert len(recordings) <= 10
