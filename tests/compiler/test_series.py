"""Calls that C makes in a row do what they would do one by one."""

import weakref

import numpy as np
import pytest

import tinygrad_math as tm
from tinygrad_math import nn, optim
from tinygrad_math.autodiff.ops.effects import uniform
from tinygrad_math.compiler import budget, series
from tinygrad_math.nn import functional as F

ROWS = np.arange(40.0).reshape(20, 2)
TOTALS = ROWS.sum(axis=1).cumsum().tolist()


@pytest.fixture
def in_c(monkeypatch):
    """Gets the numbers of each call that C makes by itself."""
    made, run = [], series._in_c
    monkeypatch.setattr(series, "_in_c", lambda *x: made.extend(found := run(*x)) or found)
    return made


def adding(backend="c", also=lambda x: None):
    total = tm.Tensor(0.0)

    def step(x):
        also(x)
        total.data = total + x.sum()
        return total, x[0] > 10

    return tm.jit(step, backend), total


@pytest.mark.parametrize("backend", ["c", "numpy", "eager"])
def test_each_row_has_its_turn(backend, in_c):
    step, total = adding(backend)
    assert list(map(tuple, series.each(step, ROWS))) == [(TOTALS[i], i > 5) for i in range(20)]
    assert total.item() == TOTALS[-1] and len(in_c) == (16 if backend == "c" else 0)


@pytest.mark.parametrize("rows", [np.asfortranarray(ROWS), ROWS.astype(">f8")])
def test_rows_in_another_layout(rows):
    assert [x[0] for x in series.each(adding()[0], rows)] == TOTALS


def test_a_row_that_fails_raises_after_those_before_it(in_c):
    logits, count = tm.Tensor([[0.0, 0.0]]), tm.Tensor(0.0)

    def step(label):
        count.data = count + 1
        return F.cross_entropy(logits, label)

    with pytest.raises(ValueError, match="label 7"):
        list(series.each(tm.jit(step, "c"), np.array([0] * 9 + [7, 0])[:, None]))
    assert count.item() == 9 and len(in_c) == 5


def test_stores_are_made_for_every_row():
    log = []
    list(series.each(adding(also=lambda x: log.append(x[0]))[0], ROWS))
    assert [x.item() for x in log] == ROWS[:, 0].tolist()


def test_a_gradient_accumulates_over_every_row():
    w = tm.Tensor([1.0, 1.0], requires_grad=True)
    list(series.each(adding(also=lambda x: (w * x).sum().backward())[0], ROWS))
    assert w.grad.tolist() == ROWS.sum(axis=0).tolist()


def test_the_periodic_check_is_not_passed_over(monkeypatch, recordings):
    monkeypatch.setattr(budget, "FIRST_CHECK", 10)
    assert [x[0] for x in series.each(adding()[0], ROWS)] == TOTALS and len(recordings) == 3


def fitted(backend="c", loss=F.mse_loss, callback=lambda sgd: None, dropout=0, **options):
    tm.manual_seed(0)
    model = nn.MLP([2, 3, 1], "tanh", nn.Dropout(dropout)).astype("float64")
    sgd = optim.SGD(model.parameters(), 0.01, momentum=0.5)
    options |= {"epochs": 3, "batch_size": 2, "progress": False, "backend": backend}
    history = tm.fit(
        model,
        ROWS / 40,
        ROWS[:, 0] % 3,
        loss=loss,
        optimizer=sgd,
        callback=lambda _: callback(sgd),
        **options,
    )
    return [*history["loss"], *model[0].weight.numpy().ravel()]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"dropout": 0.5},
        {"sample_weight": ROWS[:, 1]},
        {"callback": lambda sgd: setattr(sgd, "momentum", 0.9)},
    ],
)
def test_fit_runs_its_batches_in_c(options, in_c):
    assert fitted(**options) == pytest.approx(fitted("eager", **options)) and len(in_c) > 20


def test_fit_records_only_the_librarys_code_just_once(recordings):
    fitted()
    assert len(recordings) == 1
    fitted(loss=lambda p, y: F.mse_loss(p, y))
    assert len(recordings) == 3


def test_fit_gives_one_result_whether_or_not_its_build_is_cached(builds, monkeypatch):
    monkeypatch.setattr(budget, "BUILD_COST", 1000)
    assert fitted("auto") == fitted("auto") and len(builds) == 1


def test_large_results_are_fresh_arrays():
    def twice(x):
        y = x * 2
        return y, y, y + 1

    step, ones = tm.jit(twice, "c"), np.ones((300, 100))
    results = [step(k * ones) for k in range(6)]
    results[-1][0].data[...] = -1
    step.profile()
    expected = [*([2 * k, 2 * k, 2 * k + 1] for k in range(5)), [-1, 10, 11]]
    assert [[np.unique(x.numpy()).item() for x in result] for result in results] == expected


def test_a_recording_lets_its_tensors_go():
    alive = []

    def chain(x):
        first = weakref.ref(y := x + 1)
        y = y * 2
        alive.append(first() is not None)
        return y

    assert tm.jit(chain)(np.ones(2)).tolist() == [4, 4] and alive == [False]


@pytest.mark.parametrize("seed", range(4))
def test_a_row_that_fails_by_its_draw_gets_no_second_draw(seed):
    table, count = tm.Tensor(np.ones(99)), tm.Tensor(0.0)

    def step(x):
        count.data = count + 1
        return table[(uniform((1,)) * 100).astype(int)] + x.sum()

    tm.manual_seed(seed)
    with pytest.raises(IndexError):
        list(series.each(tm.jit(step, "c"), np.zeros((1000, 1))))
    assert count.item() == np.argmax(np.random.default_rng(seed).random(1000, "f") >= 0.99)


@pytest.mark.parametrize(("width", "expected"), [(20, 1), (400, 2)])
def test_fit_compiles_a_short_last_batch_whose_products_are_large(width, expected, recordings):
    model, x = nn.Linear(width, width), np.zeros((88, width), "f")
    sgd = optim.SGD(model.parameters(), 0.1)
    tm.fit(model, x, x, loss=F.mse_loss, optimizer=sgd, epochs=20, batch_size=16, progress=False)
    assert len(recordings) == expected
