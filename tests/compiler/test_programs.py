"""Programs as people write them. Each gives under `jit` what it gives without."""

import collections
import dataclasses
import gc
import itertools
import types
import weakref

import numpy as np
import pytest

import tinygrad_math as tm
from tinygrad_math import nn, optim

ONE = np.ones(1)


def jit(f):
    return tm.jit(f, "numpy")


def values(step, calls=5):
    return [step(ONE).item() for _ in range(calls)]


def test_changes_to_a_dict_argument_reach_the_caller():
    @jit
    def descend(state, x):
        state["w"] = state["w"] - state["lr"] * x
        state["lr"] /= 2

    table = np.ones(3)
    state = {"w": tm.Tensor([0.0]), "lr": 8.0, "table": table}
    with pytest.warns(tm.NotCompiledWarning, match="list or dict that it is given") as caught:
        for _ in range(4):
            descend(state, ONE)
    assert (state["w"].item(), state["lr"], type(state["lr"])) == (-15, 0.5, float)
    assert state["table"] is table and len(caught) == 1


def test_a_list_argument_grows_with_one_warning():
    step, kept = jit(lambda x, kept: kept.append(x * 2)), []
    with pytest.warns(tm.NotCompiledWarning) as caught:
        for i in range(70):
            step(np.array(i), kept)
    assert [x.item() for x in kept] == list(range(0, 140, 2)) and len(caught) == 1


class Forwarding(dict):
    __getattr__ = dict.__getitem__


class Mirrored(dict):
    def __init__(self, **items):
        super().__init__(items)
        self.__dict__ = self


@pytest.mark.parametrize("kind", [Forwarding, Mirrored])
def test_a_dict_argument_keeps_its_class(kind, recordings):
    step = jit(lambda x, config: x * config.k)
    assert [step(ONE, kind(k=float(k))).item() for k in range(5)] == [0, 1, 2, 3, 4]
    assert len(recordings) == 2


@pytest.mark.parametrize(
    "use",
    [lambda k: (k > 1) + (k > 2), lambda k: (k > 1) - (k > 2), lambda k: np.clip(k, 1, 2)],
)
def test_a_float_argument_computes_as_a_float(use):
    step = jit(lambda x, k: x * use(k))
    for k in (2.5, 0.5, 1.5, 3.0):
        y = step(np.float32([1]), k)
        assert (y.item(), y.dtype) == (use(k), np.float32)


@pytest.mark.parametrize("use", [str, repr, "{}".format, "{:.2f}".format, lambda k: k.is_integer()])
def test_a_float_argument_reads_as_a_float(use):
    with pytest.warns(tm.NotCompiledWarning, match="stands for a float"):
        assert jit(use)(2.5) == use(2.5)


@dataclasses.dataclass(slots=True)
class Slotted:
    k: float = 1.0


def in_slots():
    config = Slotted()
    return lambda x: x * config.k, lambda: setattr(config, "k", 3.0)


def in_a_default():
    config = types.SimpleNamespace(k=1.0)
    return lambda x, config=config: x * config.k, lambda: setattr(config, "k", 3.0)


def through_getattr():
    config = types.SimpleNamespace(k=1.0)
    return lambda x: x * getattr(config, "k", 0), lambda: setattr(config, "k", 3.0)


def not_yet_set():
    config = types.SimpleNamespace()
    return lambda x: x * getattr(config, "k", 1), lambda: setattr(config, "k", 3.0)


def through_vars():
    config = types.SimpleNamespace(k=1.0)
    return lambda x: x * sum(vars(config).values()), lambda: setattr(config, "k", 3.0)


def through_asdict():
    config = Slotted()
    return lambda x: x * sum(dataclasses.asdict(config).values()), lambda: setattr(config, "k", 3.0)


def in_a_list_of_objects():
    configs = [types.SimpleNamespace(k=1.0)]
    return lambda x: x * configs[0].k, lambda: setattr(configs[0], "k", 3.0)


def in_a_list_of_functions():
    layers = [tm.abs]
    return lambda x: sum(f(x) for f in layers), lambda: layers.append(lambda x: 2 * x)


def in_a_list_that_was_empty():
    terms = []
    return lambda x: x + sum(terms), lambda: terms.append(tm.Tensor(2.0))


def in_a_deque():
    window = collections.deque([tm.Tensor(1.0)], maxlen=1)
    return lambda x: x * window[0], lambda: window.append(tm.Tensor(3.0))


@pytest.mark.parametrize(
    "make",
    [
        *(in_slots, in_a_default, through_getattr, in_a_list_of_objects, in_a_list_of_functions),
        *(in_a_list_that_was_empty, in_a_deque, not_yet_set, through_vars, through_asdict),
    ],
)
def test_state_is_followed_wherever_it_is_kept(make, recordings):
    f, change = make()
    step = jit(f)
    assert values(step) == [1] * 5
    change()
    assert values(step) == [3] * 5 and len(recordings) == 4


def counting_in_a_dict():
    state = {"calls": 0}

    def f(x):
        state["calls"] += 1
        return x * (state["calls"] % 4 == 0)

    return f


def counting_on_the_function():
    def f(x):
        f.calls += 1
        return x * (f.calls % 4 == 0)

    f.calls = 0
    return f


def counting_in_an_array():
    calls = np.zeros(1)

    def f(x):
        calls[0] += 1
        return x * bool(calls[0] % 4 == 0)

    return f


def counting_in_an_iterator():
    count = itertools.count(1)
    return lambda x: x * (next(count) % 4 == 0)


@pytest.mark.parametrize(
    "make",
    [counting_in_a_dict, counting_on_the_function, counting_in_an_array, counting_in_an_iterator],
)
def test_a_counter_that_two_calls_do_not_show_runs_eagerly(make):
    with pytest.warns(tm.NotCompiledWarning) as caught:
        assert values(jit(make()), 8) == [0, 0, 0, 1] * 2
    assert len(caught) == 1


def test_a_generator_is_noticed_however_it_is_reached():
    draw, held = np.random.default_rng(0).random, {"rng": np.random.default_rng(0)}
    for f in (
        lambda x: x * (draw() < 2),
        lambda x: x * (held["rng"].random() < 2),
        lambda x: x * (np.random.default_rng().random() < 2),
    ):
        with pytest.warns(tm.NotCompiledWarning, match="pass in what it draws"):
            values(jit(f))


def test_a_global_that_the_caller_removes_is_stored_again():
    def f(x):
        global LAST
        LAST = 2 * x

    step = jit(f)
    for i in range(5):
        step(np.array(i))
        assert globals().pop("LAST").item() == 2 * i


def test_a_list_of_numbers_in_the_result_is_fresh():
    step = jit(lambda: [1, 2])
    assert [step().pop() for _ in range(5)] == [2] * 5


def test_a_recording_keeps_no_graph_alive():
    w, inner = tm.Tensor(1.0, requires_grad=True), weakref.WeakSet()

    def f(x):
        inner.add(y := w * x)
        return y + 1

    step = jit(f)
    step(ONE)
    gc.collect()
    assert not inner


def test_steps_that_switch_modes_in_turn_compile(backend, recordings):
    model, x = nn.Sequential(nn.Dropout(0.5)), np.ones(200)
    train = tm.jit(lambda x: model.train()(x), backend)
    test = tm.jit(lambda x: model.eval()(x), backend)
    either = tm.jit(lambda x, mode: model.train(mode)(x), backend)
    for step in (lambda x, mode: (train if mode else test)(x), either):
        for mode in (True, False) * 10:
            assert set(step(x, mode).tolist()) == ({0, 2} if mode else {1})
            assert model[0].training is mode
    assert len(recordings) <= 9


def test_a_cache_filled_for_each_shape_is_no_counter(recordings):
    ramps = {}

    @jit
    def step(x):
        if len(x) not in ramps:
            ramps[len(x)] = np.arange(len(x))
        return (x * ramps[len(x)]).sum()

    assert [step(np.ones(n)).item() for n in (2, 3, 4) * 5] == [1, 3, 6] * 5
    assert len(recordings) <= 9


def test_a_trainer_may_count_its_steps_outside(recordings):
    class Trainer:
        def __init__(self):
            self.w, self.step = tm.Tensor(0.0, requires_grad=True), 0
            self.sgd = optim.SGD([self.w], 1.0)

        @tm.jit(backend="numpy")
        def update(self):
            self.sgd.zero_grad()
            (2 * self.w).backward()
            self.sgd.step()

    trainer = Trainer()
    for _ in range(6):
        trainer.update()
        trainer.step += 1
    assert (trainer.w.item(), len(recordings)) == (-12, 2)


def test_a_model_may_keep_a_history_that_it_does_not_read(recordings):
    model = nn.Tanh()
    model.history, model.epoch, step = [], 0, jit(model)
    for _ in range(5):
        model.history.append(step(ONE).item())
        model.epoch += 1
    assert model.history == [np.tanh(1)] * 5 and len(recordings) == 2


def test_what_changes_between_all_calls_is_named():
    history = []
    step = jit(lambda x: x * len(history))
    with pytest.warns(tm.NotCompiledWarning, match="same value of 'history'") as caught:
        for _ in range(100):
            history.append(step(ONE).item())
    assert history == list(range(100)) and len(caught) == 1
