"""Routes to state that no random step takes. Each gives 1 before its change and 3 after."""

import array
import contextvars
import dataclasses
import enum
import functools
import logging
import os
import queue
import sys
import threading
import types
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import tinygrad_math as tm
from tinygrad_math import nn, optim
from tinygrad_math.compiler import budget
from tinygrad_math.nn import functional as F

ONE = np.ones(1)
ROUTES = {}


def route(make):
    ROUTES[make.__name__] = make


def values(step, calls=5):
    return [step(ONE).item() for _ in range(calls)]


@route
def a_set(_):
    flags = set(range(500))
    return lambda x: x * (3 if "on" in flags else 1), lambda: flags.add("on")


@route
def an_attribute_of_a_number(_):
    k = type("Count", (int,), {})(5)
    k.scale = 1
    return lambda x: x * k.scale, lambda: setattr(k, "scale", 3)


@route
def a_property_of_a_metaclass(_):
    meta = type("Meta", (type,), {})
    box = meta("Box", (), {"k": 1})
    return lambda x: x * box.k, lambda: setattr(meta, "k", property(lambda _: 3))


@route
def a_length(_):
    log = [0]
    return lambda x: x * len(log), lambda: log.extend([0, 0])


@route
def an_import_inside(patch):
    settings = types.ModuleType("settings")
    settings.w = 1.0
    patch.setitem(sys.modules, "settings", settings)

    def f(x):
        from settings import w

        return x * w

    return f, lambda: setattr(settings, "w", 3.0)


@route
def a_strided_array(_):
    base = np.ones((50, 50))
    view = base.T[::7]
    return lambda x: x * view.max(), lambda: base.__setitem__((49, 49), 3)


@route
def a_frame(_):
    frame = pd.DataFrame({"a": [1.0, 0.0], "b": ["x", "y"]})
    return lambda x: x * frame["a"].sum(), lambda: frame.loc.__setitem__((1, "a"), 2.0)


@route
def a_sparse_matrix(_):
    matrix = sparse.csr_array([[1.0]])
    return lambda x: x @ matrix.toarray(), lambda: matrix.data.fill(3)


@route
def a_buffer(_):
    numbers = array.array("d", [1])
    return lambda x: x * numbers[0], lambda: numbers.__setitem__(0, 3)


@route
def a_replaced_forward(_):
    class Model(nn.Module):
        def forward(self, x):
            return x

    return Model(), lambda: setattr(Model, "forward", lambda self, x: 3 * x)


@route
def a_patched_layer(patch):
    model = nn.Sequential(nn.ReLU())
    return model, lambda: patch.setattr(nn.ReLU, "__call__", lambda self, x: 3 * x)


@route
def a_parents_forward(_):
    class Parent(nn.Module):
        def forward(self, x):
            return x

    class Child(Parent):
        def forward(self, x):
            return super().forward(x)

    return Child(), lambda: setattr(Parent, "forward", lambda self, x: 3 * x)


@route
def reloaded_code(_):
    def helper(x):
        return x

    return lambda x: helper(x), lambda: setattr(helper, "__code__", (lambda x: 3 * x).__code__)


@route
def a_shadowed_builtin(patch):
    return lambda x: x * round(1.2), lambda: patch.setitem(globals(), "round", lambda _: 3)


@route
def a_partial(_):
    scale = functools.partial(lambda x, k: x * k, k=1)
    return scale, lambda: scale.keywords.update(k=3)


@route
def a_cache(_):
    settings = functools.lru_cache(lambda: {"k": 1})
    return lambda x: x * settings()["k"], lambda: settings().update(k=3)


@route
def a_weak_reference(_):
    model = nn.LeakyReLU(1.0)
    ref = weakref.ref(model)
    return lambda x: x * len(ref().__dict__.get("k", "1")), lambda: setattr(model, "k", "333")


@route
def a_context_variable(_):
    k = contextvars.ContextVar("k", default=1)
    return lambda x: x * k.get(), lambda: k.set(3)


@route
def a_thread_local(_):
    local = threading.local()
    return lambda x: x * getattr(local, "k", 1), lambda: setattr(local, "k", 3)


@route
def the_environment(patch):
    patch.setenv("SCALE", "1")
    return lambda x: x * int(os.getenv("SCALE")), lambda: patch.setenv("SCALE", "3")


@route
def a_loggers_level(patch):
    def f(x):
        return x * (1 if logging.getLogger("routes").isEnabledFor(logging.ERROR) else 3)

    logging.getLogger("routes").setLevel(logging.ERROR)
    return f, lambda: logging.getLogger("routes").setLevel(logging.CRITICAL)


@route
def an_unused_tensor(_):
    w = tm.Tensor(0.0)
    return lambda x: x * (3 if w.requires_grad else 1), lambda: setattr(w, "requires_grad", True)


@route
def a_tensors_name(_):
    ws = [tm.Tensor(1.0), tm.Tensor(2.0, name="bias")]
    return lambda x: x * sum(w for w in ws if w.name != "bias"), lambda: setattr(ws[1], "name", "w")


@route
def a_format_string(_):
    model = nn.ReLU()
    model.label, text = "a", "{0.label}"
    return lambda x: model(x) * len(text.format(model)), lambda: setattr(model, "label", "abc")


@route
def an_expansion(_):
    settings = {"k": 1}
    op = tm.Op("scale", lambda x: x * settings["k"], None, expansion=lambda x: x * settings["k"])
    return op, lambda: settings.update(k=3)


@pytest.mark.parametrize("name", ROUTES)
def test_a_change_is_followed_and_the_step_still_compiles(name, monkeypatch, recordings, backend):
    f, change = ROUTES[name](monkeypatch)
    step = tm.jit(f, backend)
    assert values(step, 8) == [1] * 8
    change()
    assert values(step, 8) == [3] * 8 and len(recordings) <= 7


def test_fit_follows_a_setting_that_its_callback_changes():
    config, model = {"beta": 0.0}, nn.Linear(1, 1)
    history = tm.fit(
        model,
        np.zeros((64, 1)),
        np.zeros((64, 1)),
        loss=lambda p, y: 0 * F.mse_loss(p, y) + config["beta"],
        optimizer=optim.SGD(model.parameters(), 0.1),
        epochs=3,
        batch_size=4,
        progress=False,
        callback=lambda _: config.update(beta=100.0),
    )
    assert history["loss"] == [0, 100, 100]


@dataclasses.dataclass(frozen=True)
class Config:
    scale: float
    kind: enum.Enum


def test_ordinary_reads_compile_while_the_rest_changes(recordings):
    config, table = dict.fromkeys(range(5000), 1.0), np.ones((1250, 1000))
    kinds, logger = enum.Enum("Kinds", "plain"), logging.getLogger("quiet")
    fixed, matrix = Config(2.0, kinds.plain), np.ones((1, 300_000))

    @tm.jit(backend="numpy")
    def step(x):
        logger.debug("a step with %s", fixed)
        y = x * config[7] * fixed.scale * table[3].sum() / len(table) * (fixed.kind is kinds.plain)
        return y + (x @ matrix).mean()

    for i in range(5):
        config[8] = table[4, 0] = i
        assert step(ONE).item() == 2.6
    assert len(recordings) == 2


def test_an_object_that_is_passed_on_may_keep_what_the_step_never_uses(recordings):
    class Trainer:
        def __init__(self):
            self.k, self.epoch, self.batches = 2.0, 0, iter(range(9))

        @tm.no_grad()
        def __call__(self, x):
            return x * getattr(self, "k", 1) * len("{:.1f}".format(self.k))  # noqa: UP032

    step = tm.jit(trainer := Trainer(), "numpy")
    for i in trainer.batches:
        trainer.epoch = i
        trainer.k = 2.0 if trainer.epoch < 5 else 3.0
        assert step(ONE).item() == 3 * trainer.k
    assert len(recordings) == 4


def test_guards_that_outweigh_the_step_give_way_to_a_remedy_that_works():
    table = np.ones(3_000_000)
    with pytest.warns(tm.NotCompiledWarning, match="checking 'table'.*in a tensor"):
        assert values(tm.jit(lambda x: x * table[[0, 5, 9]].sum())) == [3] * 5
    held = tm.Tensor(table)
    assert values(tm.jit(lambda x: x * held[[0, 5, 9]].sum())) == [3] * 5


def counter_behind_a_helper():
    state = {"calls": [0]}

    def tick(counts):
        counts[0] += 1
        return counts[0]

    return lambda x: x * (tick(state["calls"]) == 100)


def own_log():
    log = []
    return lambda x: log.append(1) or x * (len(log) == 100)


def a_queue(kind=queue.Queue):
    waiting = kind()
    for i in range(120):
        waiting.put(i == 99)
    return lambda x: x * waiting.get()


def a_generator():
    flags = (i == 99 for i in range(120))
    return lambda x: next(x * flag for flag in flags)


def scipy_draws():
    np.random.seed(0)
    return lambda x: x * stats.bernoulli.rvs(0.02)


def frozen_distribution():
    coin = stats.bernoulli(0.02)
    coin.random_state = np.random.default_rng(0)
    return lambda x: x * coin.rvs()


def another_thread():
    def f(x):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(tm.exp, x).result()

    return f


def a_waiting_thread():
    inbox, outbox = queue.Queue(), queue.Queue()
    worker = threading.Thread(target=lambda: [outbox.put(-inbox.get()) for _ in range(120)])
    worker.daemon = True
    worker.start()
    return lambda x: inbox.put(x) or outbox.get()


@pytest.mark.parametrize(
    "make",
    [
        *(counter_behind_a_helper, own_log, a_queue, a_generator, scipy_draws, frozen_distribution),
        *(another_thread, a_waiting_thread, functools.partial(a_queue, queue.SimpleQueue)),
    ],
)
def test_what_cannot_be_replayed_runs_eagerly_with_one_warning(make):
    inputs, plain = [np.array(i / 100) for i in range(120)], make()
    expected, step = [plain(tm.Tensor(x)).item() for x in inputs], tm.jit(make())
    with pytest.warns(tm.NotCompiledWarning) as caught:
        assert [step(x).item() for x in inputs] == expected
    assert len(caught) == 1 and any(expected)


def test_a_logger_that_is_switched_on_loses_no_message(caplog):
    logger = logging.getLogger("loud")
    step = tm.jit(lambda x: logger.info("step") or x)
    values(step)
    with caplog.at_level(logging.INFO), pytest.warns(tm.NotCompiledWarning, match="Logger.info"):
        values(step)
    assert caplog.messages == ["step"] * 5


def test_at_a_debuggers_prompt_nothing_is_recorded(recordings):
    settings, seen = {"k": 1}, []
    step = tm.jit(lambda x: x * settings["k"], "numpy")
    previous = sys.gettrace()
    with pytest.warns(tm.NotCompiledWarning, match="debugger"):
        sys.settrace(lambda *_: (sys.settrace(previous), seen.extend(values(step, 3)))[0])
        (lambda: None)()
    settings["k"] = 3
    assert (seen, values(step), len(recordings)) == ([1] * 3, [3] * 5, 5)


def test_state_that_no_guard_sees_is_found_by_a_later_check(monkeypatch):
    monkeypatch.setattr(budget, "FIRST_CHECK", 10)

    def f(x):
        return x * (3 if np.geterr()["under"] == "raise" else 1)

    step, checked = tm.jit(f, "numpy"), tm.jit(f, check=True)
    assert values(step) == values(checked) == [1] * 5
    with np.errstate(under="raise"):
        for compiled, stale in ((step, 4), (checked, 0)):
            with pytest.warns(tm.NotCompiledWarning, match=f":{f.__code__.co_firstlineno + 1}"):
                assert values(compiled, 20)[stale:] == [3] * (20 - stale)
