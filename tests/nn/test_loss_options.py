"""Weights, ignored labels and the axis of the classes, for the loss functions and modules."""

import inspect
import itertools
import math
import pickle
import tracemalloc
import warnings

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import tinygrad_math as tm
from tinygrad_math import nn, optim
from tinygrad_math.nn import functional as F

pytestmark = pytest.mark.filterwarnings("error")

RNG = np.random.default_rng(0)
Z, W = RNG.normal(size=(4, 3, 5)), np.array([0.5, 2.0, 1.25])
LABELS, ROWS = RNG.integers(3, size=(4, 5)), RNG.dirichlet(np.ones(3), (4, 5)).transpose(0, 2, 1)
PADDED = np.where(RNG.random((4, 5)) < 0.3, -100, LABELS)
UNIT, EACH = RNG.random(Z.shape), RNG.random(Z.shape) + 0.5
MODULES = [name for name in nn.__all__ if name.endswith("Loss")]

CASES = [
    *(
        ("cross_entropy", Z, y, {"weight": w, "label_smoothing": share, "ignore_index": ignored})
        for y, ignored in [(PADDED, -100), (LABELS, 1), (ROWS, -100)]
        for w, share in itertools.product([None, W], [0, 0.2])
    ),
    ("cross_entropy", Z[0, :, 0], np.array(2), {"weight": W}),
    ("cross_entropy", Z[..., 0], np.array([0, 255, 2, 1]), {"ignore_index": 255}),
    ("nll_loss", Z, PADDED, {}),
    ("nll_loss", Z, LABELS, {"weight": W, "ignore_index": 0}),
    *((name, Z, UNIT, {"weight": EACH}) for name in ("mse_loss", "l1_loss", "huber_loss")),
    ("binary_cross_entropy", ROWS, UNIT, {"weight": EACH[0, 0]}),
    ("binary_cross_entropy_with_logits", Z, UNIT, {"weight": EACH[:, :1]}),
    ("binary_cross_entropy_with_logits", Z, UNIT, {"weight": EACH, "pos_weight": W[:, None]}),
    ("kl_div", Z, ROWS * (UNIT > 0.3), {}),
    ("kl_div", Z, np.log(ROWS), {"log_target": True}),
]
each_case = pytest.mark.parametrize("name, z, y, options", CASES)


def close(found, expected, tolerance=1e-8):
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(np.asarray(a), np.asarray(b), tolerance, tolerance)


def ours(name, z, options, reduction="mean"):
    axis = {"axis": 1} if name in ("cross_entropy", "nll_loss") and z.ndim > 2 else {}
    return lambda z, y: getattr(F, name)(z, y, reduction=reduction, **options, **axis)


def two_orders(loss):
    """The loss, the gradient of its square, and that of the gradient's square."""

    def first(z, y):
        return tm.grad(lambda z: (loss(z, y) ** 2).sum())(z)

    return lambda z, y: [loss(z, y), first(z, y), tm.grad(lambda z: (first(z, y) ** 2).sum())(z)]


def by_torch(name, z, y, options, reduction):
    torch = pytest.importorskip("torch")
    options = {k: torch.tensor(x) if isinstance(x, np.ndarray) else x for k, x in options.items()}
    z, loss = torch.tensor(z, requires_grad=True), getattr(torch.nn.functional, name)
    with warnings.catch_warnings(action="ignore"):
        value = loss(z, torch.tensor(y), reduction=reduction, **options)
    (first,) = torch.autograd.grad((value**2).sum(), z, create_graph=True)
    return [x.detach().numpy() for x in (value, first, *torch.autograd.grad((first**2).sum(), z))]


@each_case
def test_values_and_two_derivatives_match_pytorch(name, z, y, options):
    for reduction in ["mean", "sum", "none", *["batchmean"] * (name == "kl_div")]:
        loss = ours(name, z, options, reduction)
        close(two_orders(loss)(z, y), by_torch(name, z, y, options, reduction))
    assert loss(z.astype("float32"), y.tolist()).dtype == np.float32


@pytest.mark.parametrize("backend", ["numpy", "c"])
def test_replays_match_pytorch_on_other_data(backend):
    def all_losses(zs, ys):
        pairs = zip(CASES, zs, ys, strict=True)
        return [tm.value_and_grad(ours(c[0], z, c[3]))(z, y) for c, z, y in pairs]

    step, zs, ys = tm.jit(all_losses, backend=backend), *([c[i] for c in CASES] for i in (1, 2))
    for _ in range(3):
        step(zs, [np.zeros_like(y) if y.dtype.kind == "i" else y for y in ys])
    for case, (value, slope) in zip(CASES, step(zs, ys), strict=True):
        close([value, 2 * value * slope], by_torch(*case, "mean")[:2])
    assert step._budget.eager_calls <= 3


@each_case
@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_vmap_matches_a_loop(name, z, y, options, reduction):
    f = two_orders(ours(name, z, options, reduction))
    zs, ys = np.stack([z, z / 2]), np.stack([y, np.flip(y)])
    close(tm.vmap(f)(zs, ys), map(np.stack, zip(*map(f, zs, ys), strict=True)))
    close(tm.vmap(f, (None, 0))(z, ys), map(np.stack, zip(*map(f, [z, z], ys), strict=True)))


@each_case
def test_forward_mode_and_onnxruntime_agree(name, z, y, options, tmp_path):
    loss, path = ours(name, z, options), tmp_path / "loss.onnx"
    value, slope = tm.value_and_grad(loss)(z, y)
    close(tm.jvp(lambda z: loss(z, y), (z,), (z,)), [value, (slope * z).sum()])
    tm.export_onnx(loss, (z, y), path, free_batch=False)
    session = onnxruntime.InferenceSession(path)
    feed = {slot.name: x for slot, x in zip(session.get_inputs(), (z, y), strict=True)}
    close(session.run(None, feed), [value], 1e-7)


@pytest.mark.parametrize("y", [PADDED, ROWS])
def test_class_weights_have_derivatives_and_can_be_mapped(y):
    def loss(z, w):
        return F.cross_entropy(z, y, w, label_smoothing=0.1, axis=1)

    tm.check_gradients(loss, Z, W, order=2)
    close(tm.vmap(loss, (None, 0))(Z, np.stack([W, W[::-1]])), [loss(Z, W), loss(Z, W[::-1])])


def test_the_three_class_losses_agree():
    options = {"weight": W, "ignore_index": 1, "axis": 1}
    expected = F.cross_entropy(np.log(ROWS), LABELS, **options)
    close([F.log_probability_loss(ROWS, LABELS, **options)], [expected])
    close([F.nll_loss(np.log(ROWS), LABELS, **options)], [expected])


@pytest.mark.parametrize("backend", ["eager", "numpy", "c"])
@pytest.mark.parametrize(
    "loss, options",
    [
        (F.cross_entropy, {}),
        (F.cross_entropy, {"weight": W, "label_smoothing": 0.1}),
        (F.nll_loss, {"weight": W}),
        (F.log_probability_loss, {}),
    ],
)
def test_ignored_samples_may_hold_anything(loss, options, backend):
    f = two_orders(lambda z, y: loss(z, y, **options))
    good, step = ROWS[:2, :, 0], tm.jit(f, backend=backend)
    z = np.r_[good, [[np.nan] * 3, [-np.inf] * 3, [np.inf, 0, -np.inf]]]
    for _ in range(3):
        value, *slopes = step(z, np.array([0, 2, -100, -100, -100]))
    close([value, *(x[:2] for x in slopes)], f(good, [0, 2]))
    assert not any(x.numpy()[2:].any() for x in slopes)


@pytest.mark.parametrize("loss", [F.cross_entropy, F.nll_loss])
@pytest.mark.parametrize("weight", [None, W])
@pytest.mark.parametrize("backend", ["eager", "numpy"])
def test_with_everything_ignored_the_mean_is_nan_and_the_gradient_zero(loss, weight, backend):
    z, y = Z[..., 0], np.full(4, -100)
    step = tm.jit(tm.value_and_grad(lambda z, y: loss(z, y, weight)), backend=backend)
    for _ in range(3):
        value, slope = step(z, y)
        assert math.isnan(value.item()) and not slope.numpy().any()
    assert loss(z, y, weight, reduction="sum").item() == 0


@pytest.mark.parametrize("dtype", ["uint8", "int8", "float32", "bool"])
def test_labels_of_any_dtype(dtype):
    y, z = np.array([0, 1, 1, 0]), Z[..., 0]
    for options in ({}, {"ignore_index": 0}, {"weight": W}):
        step = tm.jit(lambda y, options=options: F.cross_entropy(z, y, **options), backend="numpy")
        close([step(y.astype(dtype)) for _ in range(3)], [F.cross_entropy(z, y, **options)] * 3)


def test_zero_times_infinity_is_zero():
    logs, y = [[-np.inf, 0.0]], np.array([[0.0, 1.0]])
    assert F.kl_div(logs, y).item() == F.kl_div(logs, logs, log_target=True).item() == 0
    assert F.kl_div(logs, 1 - y).item() == math.inf
    z = tm.Tensor([[0.0, -np.inf, 1.0]], requires_grad=True)
    F.kl_div(F.log_softmax(z), F.softmax(z), reduction="batchmean").backward()
    close([z.grad], [0])
    assert F.binary_cross_entropy_with_logits([np.inf, -np.inf], [1, 0], pos_weight=3).item() == 0


@pytest.mark.parametrize(
    "shape, axis",
    [((64, 50_000), -1), ((2, 32, 50_000), -1), ((8, 50_000, 9), 1), ((2, 99, 9999), 1)],
)
@pytest.mark.parametrize("has_options", [False, True])
def test_a_large_vocabulary_takes_little_more_memory_than_its_gradient(shape, axis, has_options):
    rng = np.random.default_rng(1)
    z = tm.Tensor(rng.standard_normal(shape, "float32"), requires_grad=True)
    y, options = rng.integers(shape[axis], size=np.delete(shape, axis)), {}
    if has_options:
        y[0], options = -100, {"weight": rng.random(shape[axis], "float32"), "label_smoothing": 0.1}
    tracemalloc.start()
    value = F.cross_entropy(z, y, axis=axis, **options)
    value.backward()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (1.2 if axis == -1 else 1.9) * 4 * z.size
    expected = by_torch("cross_entropy", np.moveaxis(z.numpy(), axis, 1), y, options, "mean")
    close([value.item()], expected[:1], 1e-4)
    slope = np.moveaxis(z.grad.numpy(), axis, 1) * 2 * value.item()
    np.testing.assert_allclose(slope, expected[1], rtol=1e-3, atol=1e-9)


@pytest.mark.parametrize(
    "call, error, words",
    [
        (lambda: F.cross_entropy(Z[..., 0], LABELS[:, 0], "sum"), TypeError, "by name"),
        (lambda: F.cross_entropy(Z[..., 0], LABELS[:, 0], {0: 1.0}), TypeError, "array of numbers"),
        (lambda: F.nll_loss(Z[..., 0], LABELS[:, 0], np.ones(4)), ValueError, r"\(3,\), not \(4"),
        (lambda: F.nll_loss(Z[0], [0, 1, 2], ignore_index=None), TypeError, "ignore_index"),
        (lambda: F.nll_loss(Z[0], [0, -100, 2], ignore_index=0), ValueError, "label -100"),
        (lambda: F.nll_loss(Z[0], [0, -100, -1]), ValueError, "label -1 .*ignore_index"),
        (lambda: F.nll_loss(Z, ROWS, ignore_index=0, axis=1), ValueError, "holds probabilities"),
        (lambda: F.nll_loss(Z, LABELS, axis=3), ValueError, "no axis 3"),
        (lambda: F.nll_loss(1.0, 0), ValueError, "one for each class"),
        (lambda: F.mse_loss(Z[0], Z[0], weight=W), ValueError, r"weight has shape \(3,\)"),
        (lambda: F.binary_cross_entropy([[1], [0]], [[1], [0]], [1, 2]), ValueError, "broadcast"),
        (lambda: F.kl_div(Z, Z), ValueError, "log_target=True"),
        (lambda: F.mse_loss(Z, Z, reduction="batchmean"), ValueError, "reduction must be"),
        (lambda: nn.MSELoss("sum"), TypeError, "reduction="),
        (lambda: nn.BCELoss(reduce=False), TypeError, "reduction="),
        (lambda: nn.L1Loss(reduction="average"), ValueError, "reduction must be"),
    ],
)
def test_bad_arguments_are_named(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_pandas_objects_in_another_order_are_refused():
    labels = pd.Series([2, 2, 0, 1])
    weight = 1 / labels.value_counts()
    for call in (nn.CrossEntropyLoss, lambda w: F.cross_entropy(Z[..., 0], labels, w)):
        with pytest.raises(ValueError, match="sort_index"):
            call(weight)
    expected = F.cross_entropy(Z[..., 0], labels, [1, 1, 0.5])
    close([nn.CrossEntropyLoss(weight.sort_index())(Z[..., 0], labels)], [expected])
    with pytest.raises(ValueError, match="different orders"):
        nn.MSELoss()(labels, labels[::-1])
    with pytest.raises(ValueError, match="different orders"):
        F.mse_loss(np.zeros(4), labels, weight=labels[::-1])


# The axis of the classes

SQUARE, ITS_LABELS = ROWS[..., :3], LABELS[:, :3]
READERS = [F.cross_entropy, F.nll_loss, F.log_probability_loss, F.accuracy]


@pytest.mark.parametrize("f", READERS)
def test_a_function_takes_the_last_axis_and_says_when_that_may_be_wrong(f):
    for y in (ITS_LABELS, np.eye(3)[ITS_LABELS]):
        with pytest.warns(UserWarning, match="axis=1 .* axis=-1") as caught:
            found = f(SQUARE, y)
        assert caught[0].filename == __file__
        close([found], [f(SQUARE.reshape(12, 3), ITS_LABELS.ravel())])
        close([found], [f(SQUARE, y, axis=-1)])
    close([f(ROWS, LABELS, axis=1)], [f(ROWS.transpose(0, 2, 1), LABELS)])
    with pytest.raises(ValueError, match="pass axis=1"):
        f(ROWS, LABELS)
    with pytest.warns(UserWarning), pytest.raises(ValueError, match="Pass axis=1"):
        f(ROWS, ROWS)


@pytest.mark.parametrize("kind", [nn.CrossEntropyLoss, nn.NLLLoss])
def test_a_module_takes_axis_1_and_says_when_that_may_be_wrong(kind):
    with pytest.warns(UserWarning, match="axis=1 was taken"):
        close([kind()(SQUARE, ITS_LABELS)], [kind.function(SQUARE, ITS_LABELS, axis=1)])
    with pytest.raises(ValueError, match="pass axis=-1"):
        kind()(Z.transpose(0, 2, 1), LABELS)
    close([kind(axis=-1)(Z.transpose(0, 2, 1), LABELS)], [kind()(Z, LABELS)])


def test_the_warning_is_given_under_jit_and_fit_and_they_still_compile():
    model, step = nn.Linear(3, 3), tm.jit(F.cross_entropy, backend="numpy")
    options = {"optimizer": optim.SGD(model.parameters(), 0.1), "epochs": 5, "progress": False}
    for run in (
        lambda: [step(SQUARE, ITS_LABELS) for _ in range(5)],
        lambda: tm.fit(model, SQUARE, ITS_LABELS, loss=F.cross_entropy, **options),
        lambda: tm.fit(model, SQUARE, ITS_LABELS, loss=nn.CrossEntropyLoss(W), **options),
    ):
        with pytest.warns(UserWarning, match="axis=1") as caught:
            run()
        assert {(x.category, x.filename) for x in caught} == {(UserWarning, __file__)}
    assert step._budget.eager_calls == 2


def test_accuracy_leaves_out_what_is_ignored():
    scores = [[0.9, 0.1], [0.8, 0.2], [np.nan, np.nan], [0.3, 0.7]]
    assert F.accuracy(scores, [0, 1, -100, 1]).item() == 2 / 3
    assert F.accuracy([0, 0, 5, 1], [0, 1, 9, 1], ignore_index=9).item() == 2 / 3
    assert F.accuracy([0.1, 0.2, np.nan, 0.7], [0, 1, -100, 1]).item() == 2 / 3
    assert F.accuracy([[[0.1, 0.9]]], [[0, 0]], axis=1).item() == 0.5
    assert math.isnan(F.accuracy(scores, [-100] * 4).item())


# The modules


@pytest.mark.parametrize("name", MODULES)
def test_a_module_has_pytorch_s_arguments(name):
    def positional(nn):
        given = inspect.signature(getattr(nn, name)).parameters.values()
        return [(x.name, x.default) for x in given if x.kind != x.KEYWORD_ONLY]

    assert positional(nn) == positional(pytest.importorskip("torch").nn)


@pytest.mark.parametrize(
    "name, args, z, y",
    [
        ("CrossEntropyLoss", (W, None, 1, None, "mean", 0.1), Z, LABELS),
        ("CrossEntropyLoss", (), Z, PADDED),
        ("NLLLoss", (W, None, 2, None, "sum"), Z, LABELS),
        ("MSELoss", (None, None, "sum"), Z, UNIT),
        ("L1Loss", (), Z, UNIT),
        ("HuberLoss", ("none", 0.3), Z, UNIT),
        ("BCELoss", (EACH,), ROWS, UNIT),
        ("BCEWithLogitsLoss", (EACH, None, None, "mean", W[:, None]), Z, UNIT),
        ("KLDivLoss", (None, None, "batchmean", True), Z, np.log(ROWS)),
    ],
)
def test_a_module_matches_pytorch_and_is_saved(name, args, z, y, tmp_path):
    torch = pytest.importorskip("torch")
    given = [torch.tensor(x) if isinstance(x, np.ndarray) else x for x in args]
    loss, theirs = getattr(nn, name)(*args), getattr(torch.nn, name)(*given)
    assert list(loss.state_dict()) == list(theirs.state_dict()) and not loss.parameters()
    tm.save(loss, tmp_path / "loss.safetensors")
    for twin in (loss, tm.load(tmp_path / "loss.safetensors"), pickle.loads(pickle.dumps(loss))):
        close([twin(z, y)], [theirs(torch.tensor(z), torch.tensor(y))])
        assert repr(twin) == repr(loss)
    assert loss(z, y, reduction="none").shape == y.shape
