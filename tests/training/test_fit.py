from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import pytest

import tinygrad_math as tm
from tinygrad_math import nn, optim
from tinygrad_math.nn import functional as F

pytestmark = pytest.mark.filterwarnings("error")

X = np.random.default_rng(0).normal(size=(22, 3))
Y, LABELS = X @ [1, -2, 3], X.argmax(axis=1)


def made(outputs=1, *middle):
    tm.manual_seed(0)
    return nn.Sequential(nn.Linear(3, 4), *middle, "tanh", nn.Linear(4, outputs)).astype("float64")


def fit(model, x=X, y=Y, lr=0.05, **options):
    defaults = {"loss": F.mse_loss, "epochs": 4, "batch_size": 8, "progress": False}
    defaults["optimizer"] = optim.SGD(model.parameters(), lr, momentum=0.5)
    return tm.fit(model, x, y, **defaults | options)


def weights(model):
    return np.concatenate([x.numpy() for x in model.state_dict().values()], axis=None)


def after(epochs, **options):
    fit(model := made(), epochs=epochs, **options)
    return weights(model)


@pytest.mark.parametrize("backend", ["auto", "numpy", "c"])
def test_it_is_descent_on_each_batch_with_the_short_last_one(backend):
    model, w, losses = nn.Linear(3, 1, bias=False).astype("float64"), np.zeros(3), []
    model.weight.data = [w]
    for _ in range(4):
        errors = []
        for x, y in zip(np.split(X, [8, 16]), np.split(Y, [8, 16]), strict=True):
            errors += list(x @ w - y)
            w = w - 0.1 * 2 * x.T @ (x @ w - y) / len(x)
        losses.append(np.mean(np.square(errors)))
    history = fit(
        model, optimizer=optim.SGD(model.parameters(), 0.1), shuffle=False, backend=backend
    )
    np.testing.assert_allclose(weights(model), w)
    assert history == {"loss": pytest.approx(losses)} and history.stopped is None


def test_shuffling_shows_each_sample_once_an_epoch_in_a_new_order():
    seen = []
    note = tm.Op("note", lambda y: seen.extend(y.ravel()) or y, None, pure=False)
    fit(made(), y=np.arange(22), loss=lambda p, y: F.mse_loss(p, note(y)), lr=0)
    orders = np.reshape(seen, (4, 22))
    assert (np.sort(orders) == np.arange(22)).all() and len(np.unique(orders, axis=0)) == 4


def test_one_seed_gives_one_result():
    def run(seed):
        model = made(1, nn.Dropout(0.3))
        tm.manual_seed(seed)
        return fit(model), weights(model).tolist()

    assert run(1) == run(1) != run(2)


@pytest.mark.parametrize(
    ("x", "y"),
    [
        (X.tolist(), Y.tolist()),
        (X, Y[:, None]),
        (pd.DataFrame(X, index=range(22, 0, -1)), pd.Series(Y)),
        (pd.DataFrame(X).astype("Float64"), pd.DataFrame(Y)),
        (np.repeat(X, 2, axis=1)[:, ::2], Y.astype(">f8")),
        (tm.Tensor(X, requires_grad=True), tm.Tensor(Y)),
    ],
)
def test_data_as_users_hold_it(x, y):
    np.testing.assert_array_equal(after(4, x=x, y=y), after(4))


@pytest.mark.parametrize(
    "labels", [LABELS[:, None], LABELS * 1.0, LABELS.astype("uint8"), np.eye(3)[LABELS]]
)
def test_labels_as_users_hold_them(labels):
    found, expected = (fit(made(3), y=y, loss=F.cross_entropy) for y in (labels, LABELS))
    assert found["loss"] == pytest.approx(expected["loss"])


def test_validation_and_metrics_are_measured_whole_in_evaluation_mode():
    model, x = made(1, nn.Dropout(0.5)), np.random.default_rng(1).normal(size=(5000, 3))
    history = fit(model, validation=(x, x[:, 0]), metrics=[F.rmse_loss, "mean_bias_error"])
    train, held = model.predict(X).ravel() - Y, model.predict(x).ravel() - x[:, 0]
    assert {key: values[3] for key, values in history.items() if key != "loss"} == pytest.approx(
        {
            "rmse_loss": np.sqrt(np.mean(train**2)),
            "mean_bias_error": train.mean(),
            "val_loss": np.mean(held**2),
            "val_rmse_loss": np.sqrt(np.mean(held**2)),
            "val_mean_bias_error": held.mean(),
        }
    )


@pytest.mark.parametrize(
    ("loss", "cut"), [(F.binary_cross_entropy_with_logits, 0), (F.mse_loss, 0.5)]
)
def test_accuracy_cuts_one_score_where_the_loss_does(loss, cut):
    history = fit(model := made(), y=Y > 0, loss=loss, metrics={"right": F.accuracy})
    assert history["right"][-1] == np.mean((model.predict(X).ravel() >= cut) == (Y > 0))


def test_it_trains_in_training_mode_and_leaves_modes_and_no_gradients():
    model = made(1, nn.BatchNorm1d(4)).eval()
    model(X).sum().backward()
    fit(model, batch_size=7, validation=(X, Y))  # the 22nd sample joins the third batch
    assert model[1].num_batches_tracked.item() == 12 and not model[1].training
    assert all(p.grad is None for p in model.parameters())


def test_frozen_and_unlisted_parameters_stay():
    model = made()
    model[0].bias.requires_grad, before = False, weights(model)
    fit(model, optimizer=optim.Adam(model.parameters()[1:]))
    assert (weights(model) == before).tolist() == [True] * 16 + [False] * 5


def test_early_stopping_restores_the_best_weights():
    options = {"validation": (X, 0.4 * Y), "lr": 0.005}
    history = fit(model := made(), epochs=100, patience=3, **options)
    best = int(np.argmin(history["val_loss"]))
    assert 0 < best == history.best_epoch == len(history["loss"]) - 4
    assert history.stopped == "early" and f"of {best + 4} epoch" in repr(history)
    np.testing.assert_allclose(weights(model), after(best + 1, **options))
    np.testing.assert_allclose(after(best + 2, patience=3, **options), weights(model))


def test_patience_without_validation_watches_the_training_loss():
    assert len(fit(made(), lr=0, shuffle=False, epochs=50, patience=2)["loss"]) == 3


def test_a_callback_sees_each_epoch_and_can_steer_and_stop():
    sgd = optim.SGD((model := made()).parameters(), 0.05, momentum=0.5)

    def callback(history):
        sgd.lr = 0
        return len(history["loss"]) == 3

    history = fit(model, optimizer=sgd, epochs=9, callback=callback)
    assert history.stopped == "early" and len(history["loss"]) == 3
    np.testing.assert_allclose(weights(model), after(1))


def failing_at(step, error=None):
    """mse_loss, which raises or turns NaN at a step."""
    calls = iter(range(1000))

    def factor():
        if (due := next(calls) == step) and error:
            raise error
        return np.nan if due else 1.0

    op = tm.Op("factor", factor, None, pure=False)
    return lambda p, y: F.mse_loss(p, y) * op()


@pytest.mark.parametrize(("step", "epochs"), [(1, 0), (10, 3)])
def test_a_nan_loss_stops_with_the_last_finite_epochs_weights(step, epochs):
    model = made()
    sgd = optim.SGD(model.parameters(), 0.05, momentum=0.5)
    with pytest.warns(RuntimeWarning, match=f"epoch {epochs + 1}.*NaN"):
        history = fit(model, loss=failing_at(step), optimizer=sgd, epochs=9)
    assert history.stopped == "diverged" and len(history["loss"]) == epochs
    assert sgd.state_dict()["steps"] == 3 * epochs
    found = weights(model)
    fit(model, optimizer=sgd)
    assert np.isfinite(weights(model)).all()
    np.testing.assert_allclose(found, after(epochs))


@pytest.mark.parametrize(
    "options", [{"lr": 1e3, "epochs": 99}, {"loss": lambda p, y: tm.sqrt(p * 0).sum(), "epochs": 1}]
)
def test_overflow_and_a_nan_gradient_in_the_very_last_step_are_caught(options):
    model = made()
    with pytest.warns(RuntimeWarning, match="Lower the learning rate"):
        history = fit(model, batch_size=22, **options)
    assert np.isfinite([*weights(model), *history["loss"]]).all()


def test_ctrl_c_keeps_the_work_done():
    with pytest.warns(RuntimeWarning, match="interrupted in epoch 3"):
        history = fit(model := made().eval(), loss=failing_at(6, KeyboardInterrupt))
    assert history.stopped == "interrupted" and len(history["loss"]) == 2 and not model.training
    np.testing.assert_allclose(weights(model), after(2))


def test_an_error_goes_back_to_the_last_finished_epoch():
    with pytest.raises(ZeroDivisionError):
        fit(model := made(), loss=failing_at(7, ZeroDivisionError))
    np.testing.assert_allclose(weights(model), after(2))


def spoiled(data, value):
    data = np.array(data, dtype=type(value))
    data.flat[-1] = value
    return data


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"x": X[:20]}, ValueError, "x has 20 rows and y has 22"),
        ({"x": X[:, :2]}, ValueError, r"3 feature.*\(8, 2\)"),
        ({"x": X[:0], "y": Y[:0]}, ValueError, "a row for each sample"),
        ({"x": spoiled(X, np.nan)}, ValueError, "x has NaN in row 21, column 2"),
        ({"y": spoiled(Y, -np.inf)}, ValueError, "y has an infinity in row 21"),
        ({"y": spoiled(LABELS, 3)}, ValueError, "label 3 .* 0 to 2"),
        ({"y": spoiled(LABELS, -1)}, ValueError, "label -1 .* 0 to 2"),
        ({"y": ["cat"] * 22}, TypeError, "cannot use y.*Encode"),
        ({"loss": F.mse_loss}, ValueError, r"\(8, 3\).*\(8,\)"),
        ({"loss": lambda p, y: p}, ValueError, r"one element.*\(8, 3\)"),
        ({"loss": "mse"}, TypeError, "F.mse_loss"),
        ({"validation": (X, spoiled(LABELS, 7))}, ValueError, "label 7"),
        ({"validation": (spoiled(X, np.nan), LABELS)}, ValueError, "validation x has NaN"),
        ({"validation": (X[:, :2], LABELS)}, ValueError, "same columns"),
        ({"validation": 0.2}, TypeError, r"pair \(x_val, y_val\)"),
        (
            {"x": pd.DataFrame(X), "validation": (pd.DataFrame(X)[[2, 1, 0]], LABELS)},
            ValueError,
            "another order",
        ),
        ({"metrics": ["recall"]}, TypeError, "'recall'"),
        ({"metrics": [F.accuracy, "accuracy"]}, ValueError, "two things"),
        ({"metrics": [lambda p, y: p]}, ValueError, "one number"),
        ({"optimizer": optim.Adam}, TypeError, r"model.parameters\(\)"),
        ({"optimizer": optim.Adam(nn.Linear(1, 1).parameters())}, ValueError, "none of this"),
        ({"epochs": 2.5}, TypeError, "epochs must be a whole number"),
        ({"batch_size": 0}, ValueError, "batch_size must be 1 or more"),
        ({"patience": 0}, ValueError, "patience must be 1 or more"),
        ({"backend": "gpu"}, ValueError, "'gpu'"),
        ({"callback": [print]}, TypeError, "one function"),
        ({"comm": 2}, TypeError, r'pip install "\.\[mpi\]"'),
    ],
)
def test_bad_input_is_named_and_the_model_is_as_it_was(options, error, words):
    model = made(3, nn.BatchNorm1d(4))
    before = weights(model)
    with pytest.raises(error, match=words):
        fit(model, **{"y": LABELS, "loss": F.cross_entropy, "shuffle": False} | options)
    np.testing.assert_array_equal(weights(model), before)


def test_progress_is_shown_unless_it_is_switched_off(capsys):
    fit(made())
    assert capsys.readouterr() == ("", "")
    fit(made(), progress=True, validation=(X, Y))
    shown = capsys.readouterr().err
    assert "4/4" in shown and "val_loss=" in shown


def test_the_history_plots_itself():
    import matplotlib.pyplot as plt

    history = fit(made(), validation=(X, Y))
    ax = history.plot()
    assert [list(line.get_ydata()) for line in ax.lines] == list(history.values())
    plt.close(ax.figure)


def test_a_callback_that_evaluates_leaves_dropout_on():
    fit(plain := made(1, nn.Dropout()))
    model = made(1, nn.Dropout())
    fit(model, callback=lambda _: model.eval().training)
    np.testing.assert_allclose(weights(model), weights(plain))


def test_a_callback_may_replace_a_schedule():
    model = made()
    sgd = optim.SGD(model.parameters(), optim.schedules.cosine(0.1, 9))
    fit(model, optimizer=sgd, epochs=1, patience=1, callback=lambda _: setattr(sgd, "lr", 0.01))
    assert sgd.lr == 0.01


@pytest.mark.parametrize(
    ("loss", "of_errors"),
    [
        (F.mse_loss, lambda e: np.mean(e**2)),
        (partial(F.mse_loss, reduction="sum"), lambda e: np.sum(e**2)),
        (lambda p, y: abs(p - y).sum(), lambda e: np.sum(abs(e))),
        (F.rmse_loss, lambda e: np.mean(e**2) ** 0.5),
    ],
)
def test_the_two_losses_are_on_one_scale(loss, of_errors):
    model = nn.Linear(3, 1, bias=False).astype("float64")
    model.weight.data = np.zeros((1, 3))
    history = fit(model, lr=0, loss=loss, validation=(X, Y), shuffle=False, epochs=1)
    expected = np.average([of_errors(y) for y in np.split(Y, [8, 16])], weights=[8, 8, 6])
    assert history == dict.fromkeys(["loss", "val_loss"], pytest.approx([expected]))


@pytest.mark.parametrize("rows", [1, 3, 10, 40, 43])
@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        (lambda p, y: ((p - y) ** 2).mean(), 9),
        (partial(F.mse_loss, reduction="sum"), 8 * 9),
        (lambda p, y: -abs(p - y).sum(), -8 * 3),
        (lambda p, y: ((p - y) ** 2).sum() ** 0.5, (8 * 9) ** 0.5),
    ],
)
def test_the_scale_is_that_of_a_training_batch_for_any_validation_set(loss, expected, rows):
    model = nn.Linear(1, 1)
    train, held = ((np.ones((n, 1)), np.full((n, 1), 3.0)) for n in (16, rows))
    model.load_state_dict({"weight": [[0.0]], "bias": [0.0]})
    options = {"optimizer": optim.SGD(model.parameters(), 0), "epochs": 1, "progress": False}
    history = tm.fit(model, *train, loss=loss, batch_size=8, validation=held, **options)
    assert history == dict.fromkeys(["loss", "val_loss"], pytest.approx([expected]))


def test_the_backend_is_passed_to_jit(monkeypatch):
    asked = set()
    spy = lambda step, backend: asked.add(backend) or tm.jit(step)  # noqa: E731
    monkeypatch.setattr(tm.training.steps, "jit", spy)
    fit(made(), backend="eager")
    assert asked == {"eager"}


def test_a_loss_that_needs_two_samples_is_not_validated_on_one():
    history = fit(made(), loss=lambda p, y: (p - y).std() / y.std(), validation=(X[:9], Y[:9]))
    assert history.stopped is None and len(history["val_loss"]) == 4


@pytest.mark.parametrize("backend", ["numpy", "c"])
def test_threads_fit_their_own_models_at_once(backend):
    def trained(model):
        history = fit(model, shuffle=False, validation=(X, Y), epochs=10, backend=backend)
        return [*weights(model), *history["val_loss"], model[1].training]

    models = [made(1, nn.BatchNorm1d(4)) for _ in range(5)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(trained, models[1:]))
    np.testing.assert_allclose(together, [trained(models[0])] * 4)
