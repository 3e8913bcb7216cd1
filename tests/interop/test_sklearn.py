"""The estimators, against scikit-learn's checks and against its own perceptrons."""

import copy
import pickle
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from joblib.externals.loky import get_reusable_executor
from scipy import sparse
from sklearn import neural_network as reference
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import tinygrad_math as tm
from tinygrad_math import nn
from tinygrad_math.autodiff.ops.effects import generator
from tinygrad_math.interop.sklearn import MLPClassifier, MLPRegressor

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

RNG = np.random.default_rng(0)
X, WEIGHTS = RNG.normal(size=(60, 3)), RNG.uniform(0.5, 2, 60)
LABELS = np.array(["ant", "bee", "cat"])[X.argmax(1)]
TASKS = {
    "binary": (MLPClassifier, X[:, 0] * X[:, 1] > 0, {}),
    "text": (MLPClassifier, LABELS, {}),
    "multilabel": (MLPClassifier, (X > 0).astype(int), {}),
    "one target": (MLPRegressor, np.sin(X).sum(1), {}),
    "counts": (MLPRegressor, RNG.poisson(np.exp(X[:, 0])), {"loss": "poisson"}),
}


def snake(z):
    return z + tm.sin(z) ** 2


def pair(task, **options):
    """Our estimator and scikit-learn's, with the same parameters, and the target."""
    kind, y, more = TASKS[task]
    options = {"hidden_layer_sizes": (5, 4), "random_state": 3, "max_iter": 8, **more, **options}
    options = {"shuffle": False, "learning_rate_init": 0.02, "batch_size": 25, **options}
    return kind(**options), getattr(reference, kind.__name__)(**options), y


def assert_same(ours, theirs, error=1e-9):
    weights = zip(ours.coefs_ + ours.intercepts_, theirs.coefs_ + theirs.intercepts_, strict=True)
    for a, b in weights:
        np.testing.assert_allclose(a, b, error, error, strict=True)
    assert ours.loss_ == pytest.approx(theirs.loss_, error)
    for name in ("n_iter_", "n_layers_", "n_outputs_", "out_activation_", "t_"):
        assert getattr(ours, name) == getattr(theirs, name), name


@pytest.mark.parametrize("kind", [MLPClassifier, MLPRegressor])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_check_estimator(kind):
    results = check_estimator(kind((10,), snake, max_iter=30, learning_rate_init=0.03))
    assert sum(result["status"] == "passed" for result in results) > 50


@pytest.mark.parametrize("kind", [MLPClassifier, MLPRegressor])
def test_the_parameters_and_defaults_are_scikit_learns(kind):
    assert kind().get_params() == getattr(reference, kind.__name__)().get_params()


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(
    "options",
    [
        {"solver": "sgd", "activation": "logistic", "alpha": 0.3},
        {"solver": "adam", "activation": "tanh", "epsilon": 1e-30},
        {"solver": "lbfgs", "activation": "relu", "alpha": 0.3},
    ],
    ids=lambda options: options["solver"],
)
def test_training_takes_scikit_learns_path(task, options):
    ours, theirs, y = pair(task, **options)
    assert_same(ours.fit(X, y, WEIGHTS), theirs.fit(X, y, WEIGHTS))
    for method in ("predict", "predict_proba", "predict_log_proba"):
        if hasattr(theirs, method):
            got, wanted = getattr(ours, method)(X), getattr(theirs, method)(X)
            assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
            assert got == pytest.approx(wanted, 1e-7 if got.dtype == float else None)


def test_the_loss_of_several_targets_is_the_sum_that_scikit_learn_descends():
    ours, theirs, _ = pair("one target", solver="sgd", alpha=0)
    y = np.sin(X[:, :2])
    np.testing.assert_allclose(ours.fit(X, y).predict(X), theirs.fit(X, y).predict(X))
    assert ours.loss_ == pytest.approx(2 * theirs.loss_)  # it reports their mean


@pytest.mark.parametrize(
    "options",
    [
        {"tol": 0.01},
        {"learning_rate": "invscaling", "momentum": 0, "tol": 0.003},
        {"learning_rate": "adaptive", "momentum": 0, "tol": 0.01},
        {"nesterovs_momentum": False, "early_stopping": True, "validation_fraction": 0.3},
    ],
)
def test_schedules_and_stopping_rules(options):
    ours, theirs, y = pair("one target", solver="sgd", max_iter=90, n_iter_no_change=2, **options)
    assert_same(ours.fit(X, y), theirs.fit(X, y))
    assert ours.n_iter_ < 90
    for name in ("loss_curve_", "best_loss_", "validation_scores_", "best_validation_score_"):
        assert getattr(ours, name) == pytest.approx(getattr(theirs, name)), name


def test_early_stopping_of_a_classifier_keeps_its_best_weights():
    options = {"early_stopping": True, "validation_fraction": 0.3, "n_iter_no_change": 3}
    ours, theirs, y = pair("binary", solver="sgd", max_iter=90, **options)
    assert_same(ours.fit(X, y), theirs.fit(X, y))
    assert ours.validation_scores_ == theirs.validation_scores_


def test_partial_fit_and_warm_start_go_on_from_where_they_were():
    ours, theirs, y = pair("text", epsilon=1e-30, warm_start=True, activation="tanh")
    for part in (y != "cat", y == "cat", y != ""):
        ours = pickle.loads(pickle.dumps(ours.partial_fit(X[part], y[part], classes=np.unique(y))))
        theirs.set_params(warm_start=False).partial_fit(X[part], y[part], classes=np.unique(y))
    assert_same(ours, theirs)
    assert_same(ours.fit(X, y), theirs.set_params(warm_start=True).fit(X, y))
    assert ours.loss_curve_ == pytest.approx(theirs.loss_curve_)


def test_a_search_over_a_pipeline_on_frames_and_text_in_two_processes():
    iris = load_iris(as_frame=True)
    x, y = iris.data, pd.Series(iris.target_names[iris.target])
    model = MLPClassifier(8, learning_rate_init=0.03, max_iter=60, random_state=0)
    pipeline = make_pipeline(StandardScaler().set_output(transform="pandas"), model)
    grid = {"mlpclassifier__activation": [lambda z: 0 * z, snake]}
    try:
        search = GridSearchCV(pipeline, grid, cv=2, n_jobs=2, error_score="raise").fit(x, y)
    finally:
        get_reusable_executor().shutdown()
    assert search.cv_results_["mean_test_score"][0] == pytest.approx(1 / 3)
    assert search.best_score_ > 0.9
    best = pickle.loads(pickle.dumps(search.best_estimator_))
    assert list(best[-1].feature_names_in_) == list(x.columns)
    assert list(best.predict(x.iloc[[0, 50, 100]])) == ["setosa", "versicolor", "virginica"]


def test_random_state_decides_all_and_leaves_the_librarys_stream_alone():
    def weights(seed):
        activation = nn.Sequential(nn.Linear(4, 4, init=np.ones), "tanh", nn.Dropout(0.2))
        model = MLPRegressor(4, activation, batch_size=8, max_iter=10, random_state=seed)
        return model.fit(X, X[:, 0]).coefs_[0]

    before = generator().bit_generator.state
    alone = weights(1)
    with ThreadPoolExecutor(3) as pool:
        first, other, second = pool.map(weights, [1, 2, 1])
    assert generator().bit_generator.state == before
    assert np.array_equal(alone, first) and np.array_equal(alone, second)
    assert not np.allclose(alone, other)


def test_a_module_as_the_activation_is_trained_on_a_copy_for_each_layer():
    leak = nn.PReLU()
    model = MLPRegressor((4, 4), leak, max_iter=5, random_state=0).fit(X, X[:, 0])
    assert leak.weight.item() == 0.25
    assert len({0.25, model.network_[1].weight.item(), model.network_[3].weight.item()}) == 3


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_network_exports_with_probabilities_in_the_datas_precision(exported, dtype):
    x = X.astype(dtype)
    model = MLPClassifier(4, snake, max_iter=5).fit(x, LABELS)
    got = exported(model.network_, x)(x)
    assert got.dtype == dtype
    np.testing.assert_allclose(got, model.predict_proba(x), 1e-5, strict=True)


@pytest.mark.parametrize("task", ["binary", "text", "multilabel"])
def test_log_probabilities_stay_finite(task):
    model = MLPClassifier(4, "identity", max_iter=2, random_state=0).fit(X, TASKS[task][1])
    assert model.predict_proba(1e6 * X).min() == 0
    assert np.isfinite(model.predict_log_proba(1e6 * X)).all()


def test_running_out_of_epochs_warns_at_the_users_line():
    with pytest.warns(ConvergenceWarning, match="max_iter") as caught:
        MLPRegressor(max_iter=2).fit(X, X[:, 0])
    assert caught[0].filename == __file__


@pytest.mark.filterwarnings("ignore:Training stopped")
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"solver": "newton"}, "solver must be one of"),
        ({"activation": "rleu"}, "Unknown activation"),
        ({"hidden_layer_sizes": (4, 0)}, "hidden layer's size"),
        ({"learning_rate_init": 0}, "learning_rate_init must be above 0"),
        ({"alpha": -1}, "alpha"),
        ({"batch_size": 0}, "batch_size"),
        ({"loss": "poisson"}, "needs y ≥ 0"),
        ({"early_stopping": True, "validation_fraction": 0.01}, "validation_fraction"),
        ({"solver": "sgd", "learning_rate_init": 1e6}, "NaN or infinite"),
        ({"solver": "lbfgs", "activation": tm.log}, "NaN or infinite"),
    ],
)
def test_a_failed_fit_names_the_cause_and_fits_nothing(options, message):
    model = MLPRegressor(**options)
    with pytest.raises(ValueError, match=message):
        model.fit(X, X[:, 0])
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_a_refused_call_keeps_the_fitted_model():
    model = MLPClassifier(4, max_iter=2)
    with pytest.raises(ValueError, match="needs classes="):
        model.partial_fit(X, LABELS)
    before = model.fit(X, LABELS).predict_proba(X)
    with pytest.raises(ValueError, match="dog"):
        model.partial_fit(X[:1], ["dog"])
    with pytest.raises(ValueError, match="Unknown label type"):
        model.fit(X[:, :2], X[:, 0])
    with pytest.raises(ValueError, match="sample weight"):
        model.fit(X, LABELS == "ant", sample_weight=-WEIGHTS)
    with pytest.raises(ValueError, match="warm_start=False"):
        model.set_params(warm_start=True, hidden_layer_sizes=5).fit(X, LABELS)
    np.testing.assert_array_equal(model.predict_proba(X), before)
    assert not hasattr(model.set_params(solver="lbfgs"), "partial_fit")


@pytest.mark.parametrize("task", ["text", "one target"])
def test_many_partial_fits_share_a_compiled_step_that_sees_changes(task):
    ours, theirs, y = pair(task, batch_size=5, solver="sgd", learning_rate_init=0.002)
    classes = {"classes": np.unique(y)} if task == "text" else {}
    for i in range(14):
        for model in (ours, theirs):
            model.alpha = 0.1 if i < 12 else 0.5
            model.partial_fit(X, y, **classes)
        if i == 11:
            assert [x._budget.eager_calls for x in ours._steps._steps.values()] == [100]
            assert_same(pickle.loads(pickle.dumps(ours)), theirs)
    assert_same(ours, theirs)


@pytest.mark.parametrize(
    ("x", "y", "words"),
    [
        (X * np.nan, X[:, 0], "NaN"),
        (X, X[:, 0] + np.inf, "infinity"),
        (X[:, :2], X[:, 0], "3 features"),
        (X, X[1:, 0], "inconsistent"),
        (X[:0], X[:0, 0], "0 sample"),
    ],
)
def test_a_later_partial_fit_checks_its_data(x, y, words):
    with pytest.raises(ValueError, match=words):
        MLPRegressor((2,)).partial_fit(X, X[:, 0]).partial_fit(x, y)


def test_assigned_weights_predict_and_train_as_in_scikit_learn():
    ours, theirs, y = pair("one target", solver="sgd", batch_size=5, learning_rate_init=0.002)
    for model in (ours, theirs):
        for _ in range(10):  # by which ours has compiled its step
            model.partial_fit(X, y)
        kept, predictions = model.coefs_[0], model.predict(X)
        model.coefs_[0] = np.zeros((3, 5))
        assert np.ptp(model.predict(X)) == 0
        model.coefs_[0] = kept
        np.testing.assert_allclose(model.predict(X), predictions)
        model.coefs_ = [w / 2 for w in model.coefs_]
        model.intercepts_ = [b + 0.1 for b in model.intercepts_]
        model.coefs_[1] *= 3
        model.coefs_[-1][0, 0] = 0.7
        model.intercepts_[1:] = np.ones(4), np.zeros(1)
        copy.deepcopy(model.coefs_)[0] = None
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X))
    assert_same(ours.partial_fit(X, y), theirs.partial_fit(X, y))
    assert ours.best_loss_ == pytest.approx(theirs.best_loss_)


@pytest.mark.parametrize("solver", ["sgd", "lbfgs"])
def test_a_warm_start_changes_a_held_array_where_scikit_learn_does(solver):
    *models, y = pair("one target", solver=solver, warm_start=True, max_iter=3)
    ours, theirs = (model.fit(X, y).coefs_[0] for model in models)
    assert_same(*(model.fit(X, y) for model in models))
    np.testing.assert_allclose(ours, theirs)


def test_held_weights_stay_the_networks_own_through_training():
    model, _, y = pair("one target", batch_size=2)
    held, bias = model.fit(X, y).coefs_, model.intercepts_[-1]
    for _ in range(5):  # by which partial_fit has compiled its step
        before = held[0].copy()
        model.partial_fit(X, y)
        assert (held[0] != before).any() and np.array_equal(held[0], model.coefs_[0])
    held[-1] *= 0
    bias[:] = 7
    assert (model.predict(X) == 7).all()


def test_weights_that_do_not_fit_change_nothing():
    model = MLPRegressor(4, max_iter=2).fit(X, X[:, 0])
    before = model.predict(X)
    for wrong in ([np.ones((3, 4))], [np.ones((3, 4)), np.ones((1, 4))]):
        with pytest.raises(ValueError, match=r"shapes \[\(3, 4\), \(4, 1\)\]"):
            model.coefs_ = wrong
    with pytest.raises(TypeError, match="None"):
        model.coefs_[0] = np.full((3, 4), None)
    with pytest.raises(TypeError, match="one array for each layer"):
        model.coefs_.pop()
    np.testing.assert_array_equal(model.predict(X), before)


@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.csc_array, sparse.coo_matrix])
@pytest.mark.parametrize(
    "options", [{"solver": "lbfgs"}, {"solver": "sgd"}, {"solver": "sgd", "early_stopping": True}]
)
def test_sparse_rows_train_and_predict_as_in_scikit_learn(kind, options):
    (ours, theirs, y), x = pair("binary", **options), kind(X * (abs(X) > 0.5))
    assert_same(ours.fit(x, y), theirs.fit(x, y))
    if options == {"solver": "sgd"}:
        ours, theirs, _ = pair("binary", **options)
        assert_same(*(model.partial_fit(x, y, classes=[False, True]) for model in (ours, theirs)))
    np.testing.assert_allclose(ours.predict_proba(x), theirs.predict_proba(x))


def test_a_wide_sparse_matrix_is_never_dense_as_a_whole():
    n, (ours, theirs, _) = 4000, pair("one target", solver="sgd", max_iter=1, batch_size=150)
    x, y = sparse.eye_array(n, format="csr"), np.sin(np.arange(n))
    tracemalloc.start()
    try:
        got, (_, peak) = ours.fit(x, y).predict(x), tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 8 * n * n / 2
    np.testing.assert_allclose(got, theirs.fit(x, y).predict(x))


@pytest.mark.parametrize(
    ("options", "warns"),
    [
        ({"batch_size": 61}, True),
        ({"batch_size": 60}, False),
        ({"batch_size": 60, "early_stopping": True}, True),
        ({"batch_size": "auto"}, False),
        ({"batch_size": 61, "solver": "lbfgs"}, False),
    ],
)
def test_too_large_a_batch_warns_where_scikit_learn_does(options, warns):
    *models, y = pair("one target", **options)
    for model in reversed(models):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            model.fit(X, y, np.arange(60) % 30)
        found = [w for w in caught if w.category is UserWarning and "batch_size" in str(w.message)]
        assert len(found) == warns
    assert all(w.filename == __file__ for w in found)


def test_scikit_learn_too_refuses_a_rate_of_0_and_a_warm_start_with_fewer_classes():
    *models, y = pair("text", warm_start=True)
    for model in models:
        with pytest.raises(ValueError, match="warm_start can only be used where `y` has the same"):
            model.fit(X, y).fit(X[y != "cat"], y[y != "cat"])
        with pytest.raises(ValueError, match="learning_rate_init"):
            model.set_params(learning_rate_init=0).fit(X, y)


def test_a_fitted_network_cannot_go_on_with_another_activation():
    ours, _, y = pair("one target")
    ours.set_params(activation="relu").partial_fit(X, y)
    with pytest.raises(ValueError, match="has the activation 'relu'"):
        ours.set_params(activation="tanh").partial_fit(X, y)


def test_a_partial_fit_that_diverges_is_undone():
    ours, theirs, y = pair("one target", solver="sgd")
    with pytest.raises(ValueError, match="NaN or infinite"):
        ours.partial_fit(X, y).partial_fit(X, 1e200 * y)
    assert_same(ours.partial_fit(X, y), theirs.partial_fit(X, y).partial_fit(X, y))


def test_partial_fit_trains_in_training_mode():
    first, second = (MLPRegressor(4, nn.Dropout(0.5), random_state=0) for _ in range(2))
    first.partial_fit(X, X[:, 0])
    second.partial_fit(X, X[:, 0]).network_.eval()
    assert_same(first.partial_fit(X, X[:, 0]), second.partial_fit(X, X[:, 0]))
    assert not second.network_[1].training
