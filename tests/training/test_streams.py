"""`fit` on batches that the user makes."""

import weakref
from functools import partial

import numpy as np
import pandas as pd
import pytest

import tinygrad_math as tm
from tinygrad_math import nn, optim
from tinygrad_math.nn import functional as F

pytestmark = pytest.mark.filterwarnings("error")

RNG = np.random.default_rng(0)
X, W = RNG.normal(size=(18, 3)), RNG.random(18)
Y, SPANS = X @ [1, -2, 3], [slice(0, 8), slice(8, 16), slice(16, 18)]
BATCHES = [(X[s], Y[s]) for s in SPANS]


def made():
    tm.manual_seed(0)
    return nn.MLP([3, 4, 1], "tanh").astype("float64")


def trained(*data, model=None, **options):
    model = model or made()
    defaults = {"loss": F.mse_loss, "epochs": 4, "progress": False}
    sgd = optim.SGD(model.parameters(), 0.01, momentum=0.5)
    history = tm.fit(model, *data, optimizer=sgd, **defaults | options)
    return np.concatenate([*(p.numpy() for p in model.parameters()), *history.values()], axis=None)


def as_arrays(x=X, **options):
    return trained(x, Y, batch_size=8, shuffle=False, **options)


def in_one_buffer():
    x, y = np.empty((8, 3)), np.empty(8)
    for a, b in BATCHES:
        x[: len(a)], y[: len(b)] = a, b
        yield x[: len(a)], y[: len(b)]


class Indexed:
    def __getitem__(self, i):
        return BATCHES[i]


@pytest.mark.parametrize(
    "source",
    [
        *(BATCHES, tuple(BATCHES), Indexed(), lambda: iter(BATCHES), in_one_buffer),
        [(x.tolist(), y.tolist()) for x, y in BATCHES],
        [[list(x), tm.Tensor(y)] for x, y in BATCHES],
        [(pd.DataFrame(x), pd.Series(y)) for x, y in BATCHES],
    ],
)
@pytest.mark.parametrize("loss", [F.mse_loss, partial(F.l1_loss, reduction="sum")])
def test_batches_give_what_their_arrays_give(source, loss):
    options = {"loss": loss, "metrics": [F.rmse_loss, lambda p, y: abs(p - y).max()]}
    found = trained(source, validation=source, **options)
    np.testing.assert_allclose(found, as_arrays(validation=(X, Y), **options))


def test_a_summed_validation_loss_has_the_scale_of_the_training_batches():
    model, ones = nn.Linear(3, 1, init=np.zeros), lambda n: (np.zeros((n, 3)), np.ones(n))
    options = {"loss": lambda p, y: (0 * p + y).sum(), "epochs": 1, "model": model}
    assert trained([ones(8)] * 2, validation=[ones(3), ones(5)], **options)[-1] == pytest.approx(8)


def test_two_batches_are_told_from_a_pair_of_arrays():
    expected = as_arrays(validation=(X[:16], Y[:16]))
    for validation in (BATCHES[:2], tuple(BATCHES[:2]), [X[:16].tolist(), Y[:16].tolist()]):
        np.testing.assert_allclose(as_arrays(validation=validation), expected)


def test_weights_of_a_list_and_of_a_generator():
    batches = [(X[s], Y[s], W[s]) for s in SPANS]
    np.testing.assert_allclose(trained(batches), as_arrays(sample_weight=W))
    # Until a pass is over, the mean weight is that of the samples so far.
    model, seen = nn.Linear(1, 1, False, init=np.zeros), [([[1.0]], [1.0], [w]) for w in (1, 3)]
    options = {"loss": lambda p, y: p.mean(), "epochs": 2, "progress": False}
    tm.fit(model, lambda: iter(seen), optimizer=optim.SGD(model.parameters(), 1), **options)
    assert model.weight.item() == -(1 / 1 + 3 / 2 + 1 / 2 + 3 / 2)


@pytest.mark.parametrize("form", [lambda a, b: (a, b), lambda a, b: {"a": a, "b": b}])
def test_a_pytorch_loader(form):
    torch = pytest.importorskip("torch")

    class Two(nn.Module):
        def __init__(self):
            self.net = made()

        def forward(self, a, b=None):
            return self.net(a * b)

    rows = [(form(x, 2 * x), y) for x, y in zip(X, Y, strict=True)]
    loader = torch.utils.data.DataLoader(rows, batch_size=8)
    expected = as_arrays(2 * X * X, validation=(2 * X * X, Y))
    np.testing.assert_allclose(trained(loader, model=Two(), validation=loader), expected)


def test_a_generator_serves_one_epoch():
    found = trained(iter(BATCHES), validation=iter(BATCHES), epochs=1)
    np.testing.assert_allclose(found, as_arrays(validation=(X, Y), epochs=1))


def test_an_iterator_that_runs_dry_leaves_the_finished_epoch():
    once, model = iter(BATCHES), made()
    with pytest.raises(ValueError, match="reading 2 of the training batches gave none"):
        trained(lambda: once, model=model)
    np.testing.assert_allclose(trained(X, Y, model=model, epochs=0), as_arrays(epochs=1)[:-1])


def test_earlier_batches_are_let_go():
    made_so_far = []

    def batches():
        for _ in range(30):
            assert sum(x() is not None for x in made_so_far) <= 3
            made_so_far.append(weakref.ref(x := X.copy()))
            yield x, Y

    trained(batches, validation=batches, metrics=[F.l1_loss], epochs=1)
    assert len(made_so_far) == 90


@pytest.mark.parametrize("backend", ["auto", "c"])
def test_each_shape_is_recorded_and_then_replayed(backend, monkeypatch):
    steps = []
    spy = lambda step, backend: steps.append(tm.jit(step, backend)) or steps[-1]  # noqa: E731
    monkeypatch.setattr(tm.training.steps, "jit", spy)
    found = trained(BATCHES, epochs=9, backend=backend)
    assert [step._budget.eager_calls for step in steps] == [2]
    np.testing.assert_allclose(found, as_arrays(epochs=9))


FRAME = pd.DataFrame(X, columns=list("abc"))


@pytest.mark.parametrize(
    ("source", "options", "error", "words"),
    [
        (iter(BATCHES), {}, ValueError, "only once.*in each epoch.*lambda"),
        (iter(BATCHES), {"epochs": 1, "metrics": "l1_loss"}, ValueError, "for the metrics"),
        (BATCHES, {"validation": iter(BATCHES)}, ValueError, "validation batches.*only once"),
        (BATCHES, {"batch_size": 32}, ValueError, "batch_size cannot apply"),
        (BATCHES, {"shuffle": True}, ValueError, "shuffle cannot apply"),
        (BATCHES, {"sample_weight": W}, ValueError, r"\(x, y, weight\)"),
        (X, {}, TypeError, "needs the targets y"),
        ((X, Y), {}, TypeError, r"batch 1 is a ndarray.*fit\(model, x, y\)"),
        ([(X,)], {}, TypeError, "tuple of length 1"),
        ([], {}, ValueError, "gave none"),
        (lambda: None, {}, TypeError, "must return an iterable"),
        ([(X, Y, 0 * W)], {}, ValueError, "every weight"),
        ([(X, Y, W), (X, Y)], {}, ValueError, "batch 2 has no weights"),
        (lambda: [(X, Y), (X, Y[:3])], {}, ValueError, "batch 2's x has 18 rows"),
        (lambda: [(X, Y), (X * np.nan, Y)], {}, ValueError, "batch 2's x has NaN"),
        ([(FRAME, Y), (FRAME[list("cba")], Y)], {}, ValueError, "another order"),
    ],
)
def test_bad_input_is_named_and_the_model_is_as_it_was(source, options, error, words):
    with pytest.raises(error, match=words):
        trained(source, model=(model := made()), **options)
    np.testing.assert_array_equal(trained(X, Y, model=model, epochs=0), as_arrays(epochs=0))


class Two(nn.Linear):
    def forward(self, a, b):
        return super().forward(a + b)


def test_inputs_side_by_side_are_not_taken_for_targets_and_weights():
    with pytest.raises(TypeError, match=r"\(\(a, b\), y\)"):
        trained([(X, X, W)], model=Two(3, 1))


@pytest.mark.parametrize("n", [2, 3])
@pytest.mark.parametrize("outer", [list, tuple])
@pytest.mark.parametrize("inner", [list, tuple])
def test_a_few_validation_rows_are_told_from_a_few_batches(n, outer, inner):
    x, y, model = abs(X), abs(X[::-1]), nn.Linear(3, 3).astype("float64")
    options = {"loss": F.mse_loss, "epochs": 1, "progress": False}
    rows = [inner(x[:n]), inner(y[:n])]
    batches = [inner([x[i : i + 1], y[i : i + 1]]) for i in range(n)]
    for given in (rows, batches):
        sgd = optim.SGD(model.parameters(), 0)
        history = tm.fit(model, x, y, optimizer=sgd, validation=outer(given), **options)
        assert history["val_loss"] == [pytest.approx(np.mean((model.predict(x) - y)[:n] ** 2))]


@pytest.mark.parametrize(
    ("data", "options", "words"),
    [
        (([X, X], Y), {}, "Several inputs go in a tuple"),
        (((X, X), (Y, Y)), {}, "stack several targets"),
        (((X, X), Y), {"validation": (X, X, W)}, "validation is read as"),
        (((X, X), Y), {"loss": nn.MSELoss}, r"loss=MSELoss\(\)"),
        ((list(zip(X, Y, strict=True)),), {}, "a single sample"),
    ],
)
def test_other_layouts_are_told_ours(data, options, words):
    with pytest.raises((TypeError, ValueError), match=words):
        trained(*data, model=Two(3, 1), **options)
