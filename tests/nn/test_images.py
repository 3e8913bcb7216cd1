"""What the table of layers leaves out for signals and images: errors, draws, kinks and cost."""

import inspect
import pickle
import tracemalloc

import numpy as np
import pytest

import tinygrad_math as tm
from tinygrad_math import nn
from tinygrad_math.autodiff.ops import convolutions
from tinygrad_math.compiler.backends.c.kernels import Kernels
from tinygrad_math.nn import functional as F

RNG = np.random.default_rng(0)
X, W = RNG.normal(size=(2, 3, 6, 7)), RNG.normal(size=(4, 3, 3, 3))

LAYERS = ["Conv1d", "Conv2d", "ConvTranspose2d", "Upsample", "Flatten", "Unflatten", "Dropout2d"]
LAYERS += [f"{kind}Pool{n}d" for kind in ("Max", "Avg", "AdaptiveAvg") for n in (1, 2)]


def close(a, b):
    a, b = (x.numpy() if isinstance(x, tm.Tensor) else x for x in (a, b))
    np.testing.assert_allclose(a, b, 1e-12, 1e-12)


def arguments(f):
    found = inspect.signature(f).parameters.values()
    return [(x.name, x.default) for x in found if x.name not in ("self", "device", "dtype")]


@pytest.mark.parametrize("name", LAYERS)
def test_layers_have_pytorch_s_signatures(name):
    ours, theirs = getattr(nn, name), getattr(pytest.importorskip("torch").nn, name)
    assert arguments(ours) == arguments(theirs)
    assert arguments(ours.forward) == arguments(theirs.forward)


@pytest.mark.parametrize("name", ["pad", "interpolate", "dropout2d", "adaptive_avg_pool2d"])
def test_functions_have_pytorch_s_signatures(name):
    theirs = getattr(pytest.importorskip("torch").nn.functional, name)
    assert arguments(getattr(F, name)) == arguments(theirs)


@pytest.mark.parametrize(
    "call",
    [
        lambda F, x, w: F.conv1d(x[0, :, :3], w[..., 0], None, 2, 1, 3, 1),
        lambda F, x, w: F.conv_transpose2d(x, w[:3], None, 3, 2, 1, 3, 4),
        lambda F, x, w: F.max_pool1d(x[0], 3, 2, 1, 2, True, False),
        lambda F, x, w: F.max_pool2d(x, 3, 2, 1, 2, True, False),
        lambda F, x, w: F.avg_pool1d(x[0], 4, 2, 1, True, False),
        lambda F, x, w: F.avg_pool2d(x, 3, 2, 1, True, False, 5),
    ],
)
def test_positional_arguments_mean_what_pytorch_s_do(call):
    torch = pytest.importorskip("torch")
    close(call(F, X, W), call(torch.nn.functional, torch.tensor(X), torch.tensor(W)).numpy())


@pytest.mark.parametrize("name", LAYERS[:3])
def test_state_and_initial_weights_are_pytorch_s(name):
    torch = pytest.importorskip("torch")
    tm.manual_seed(0), torch.manual_seed(0)
    ours, theirs = (getattr(m, name)(8, 1200, 3, groups=2).state_dict() for m in (nn, torch.nn))
    assert list(ours) == list(theirs)
    for key, x in ours.items():
        a, b = x.numpy(), theirs[key].numpy()
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        quantiles = [np.quantile(y, [0, 0.25, 0.5, 0.75, 1]) for y in (a, b)]
        np.testing.assert_allclose(*quantiles, atol=0.1 * b.max())


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: nn.Conv2d(3, 4, 3)(X.transpose(0, 2, 3, 1)), r"Conv2d.*\(2, 6, 7, 3\).*come last"),
        (lambda: nn.Conv1d(7, 4, 3)(X[0]), r"Conv1d takes the shape \(N, 7, L\).*-1, -2\)"),
        (lambda: nn.Conv2d(1, 4, 3)(X[0]), r"one channel, add it: x\[..., None, :, :\]"),
        (lambda: nn.Conv2d(5, 4, 3)(X), r"5 channel\(s\), but the input has shape \(2, 3, 6, 7\)"),
        (lambda: nn.Conv2d(3, 4, 4, dilation=2)(X), r"Conv2d needs.*\(7, 7\).*has \(6, 7\)"),
        (lambda: nn.Conv2d(3, 4, 3, groups=2), "groups=2 must divide"),
        (lambda: nn.Conv2d(3, 4, (1, 2, 3)), "Conv2d: kernel_size takes one number"),
        (lambda: nn.Conv2d(3, 4, 3, 0), "Conv2d: stride must be 1 or more"),
        (lambda: nn.Conv2d(3, 4, 3, 2, "same"), "needs stride=1"),
        (lambda: nn.Conv2d(3, 4, 3, padding="full"), "'same', 'valid' or numbers"),
        (lambda: nn.Conv2d(3, 4, 3, padding_mode="edge"), "padding_mode must be one of"),
        (lambda: nn.Conv2d(3, 4, 3, 1, 6, padding_mode="reflect")(X), "Conv2d cannot pad axis 2"),
        (lambda: F.conv2d(X, W[0]), "conv2d takes a weight with 4 axes"),
        (lambda: F.conv2d(X, W, [1.0]), r"bias of shape \(4,\)"),
        (lambda: nn.ConvTranspose2d(3, 4, 3, 2, output_padding=2), "smaller than the stride"),
        (lambda: nn.ConvTranspose2d(3, 4, 1, padding=3)(X), r"leaves the size \(0, 1\)"),
        (lambda: nn.ConvTranspose2d(3, 4, 3, 2)(X, (15, 15)), r"from \(13, 15\) to \(14, 16\)"),
        (lambda: nn.MaxPool2d(2, padding=2), "half of kernel_size=2"),
        (lambda: nn.MaxPool2d(4)(X.transpose(0, 2, 3, 1)), "MaxPool2d needs.*come last"),
        (lambda: nn.AvgPool1d(2)(X), r"AvgPool1d takes the shape \(N, C, L\) or \(C, L\)"),
        (lambda: nn.AdaptiveAvgPool2d(1)(X[:, :, :0]), "AdaptiveAvgPool2d.*empty"),
        (lambda: nn.Upsample(3, 2), "exactly one"),
        (lambda: nn.Upsample(3, mode="bicubic"), "mode must be one of"),
        (lambda: nn.Upsample(3, align_corners=True), "align_corners is for"),
        (lambda: nn.Upsample(3, mode="bilinear")(X[0]), r"Upsample.*\(N, C, H, W\).*\(3, 6, 7\)"),
        (lambda: F.pad(X, [(1, 1), (1, 1)]), "use tm.pad"),
        (lambda: F.pad(X, (1, 1), "reflect", 2.0), "value is for the mode 'constant'"),
        (lambda: F.pad(X, (-5, -3)), "only 7 can be removed"),
        (lambda: F.pad(X, (-2, 6), "circular"), "at most 5 can be added"),
        (lambda: F.pad([1, 2], (1, 1), value=0.5), "cannot hold value=0.5"),
        (lambda: nn.Flatten()(X.ravel()), "Flatten with start_dim=1 takes 2 or more axes"),
        (lambda: nn.Flatten(-1, 1)(X), "no later than end_dim"),
        (lambda: nn.Unflatten(2, (4, -1))(X), "must be 6"),
        (lambda: nn.Dropout2d()(X[0, 0]), "use Dropout"),
    ],
)
def test_errors_say_what_is_wrong(call, words):
    with pytest.raises(ValueError, match=words):
        call()


def test_options_that_are_not_supported_are_refused():
    for call, option in [
        (lambda: nn.MaxPool2d(2, return_indices=True), "return_indices"),
        (lambda: F.max_pool1d(X[0], 2, return_indices=True), "return_indices"),
        (lambda: F.interpolate(X, 2, mode="bilinear", antialias=True), "antialias"),
        (lambda: F.dropout2d(X, inplace=True), "inplace"),
    ]:
        with pytest.raises(NotImplementedError, match=option):
            call()


def test_output_size_stands_for_output_padding():
    layer = nn.ConvTranspose2d(3, 4, 3, 2).astype("float64")
    expected = F.conv_transpose2d(X, layer.weight, layer.bias, 2, output_padding=(1, 0))
    for size in [(14, 15), (2, 4, 14, 15)]:
        close(layer(X, output_size=size), expected)


@pytest.mark.parametrize(
    "layer",
    [nn.Conv2d(3, 2, 3), nn.MaxPool2d(3, 2, 1), nn.AvgPool2d(2), nn.Upsample(9, mode="bilinear")],
)
def test_data_as_users_hold_it(layer):
    pixels = RNG.integers(0, 256, X.shape, np.uint8)
    expected = layer(pixels.astype(float)).numpy()
    for x in (pixels, pixels.tolist(), np.asfortranarray(pixels)):
        np.testing.assert_array_equal(layer(x).numpy(), expected, strict=True)
    assert layer(pixels[:0]).shape == (0, *expected.shape[1:])
    close(pickle.loads(pickle.dumps(layer))(pixels), expected)


def test_a_maximum_keeps_a_nan_and_gives_the_first_of_equals_the_gradient():
    def run(x):
        y, pull_back = tm.vjp(lambda x: F.max_pool1d(x, 3), x)
        return y, *pull_back(np.array([[1.0, 2, 3]]))

    compiled, x = tm.jit(run, backend="c"), np.array([[0, 0, 0, 1, np.nan, 9, 1, 5, 5]])
    for y, gradient in [run(x), *(compiled(x) for _ in range(3))]:
        close(y, [[0, np.nan, 5]])
        close(gradient, [[1, 0, 0, 0, 2, 0, 0, 3, 0]])


def test_an_exported_maximum_keeps_what_is_not_finite(tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    x = np.array([[[np.nan, 1, 2, np.nan, 3, 4, -np.inf, -np.inf]]], np.float32)
    tm.export_onnx(nn.MaxPool1d(2), np.ones_like(x), tmp_path / "pool.onnx")
    [y] = runtime.InferenceSession(tmp_path / "pool.onnx").run(None, {"input": x})
    close(y, [[[np.nan, np.nan, 4, -np.inf]]])


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("convolve", [F.conv2d, lambda x, w: F.conv_transpose2d(x, w[:3])])
def test_missing_pixels_that_reach_no_used_output_stay_out_of_gradients(convolve, compiled):
    holed = X.copy()
    holed[0, 1, 0, 0] = holed[1] = np.nan
    used = ~np.isnan(convolve(holed, W).numpy())

    def slopes(x):
        def loss(x, w):
            return tm.where(used, convolve(x, w), 0).sum()

        return tm.grad(lambda pair: loss(*pair))((x, W))

    run = tm.jit(slopes, backend="numpy") if compiled else slopes
    for _ in range(3):
        for found, expected in zip(run(holed), slopes(X), strict=True):
            close(found, expected)


@pytest.mark.parametrize("groups", [1, 3])
def test_derivatives_through_a_crop_and_in_forward_mode(groups):
    def f(x, w):
        y = F.conv2d(x, w, stride=2, padding=1, groups=groups)[1:, :2, 1:]
        z = F.conv_transpose2d(tm.sin(y), w[:2])[:, :1, 1:]
        return F.max_pool2d(z, 2)[..., :1]

    x, w = X[..., :4, :4], W[:3, : 3 // groups, :2, :2]
    tm.check_gradients(f, x, w, order=2)
    step = (f(x * (1 + 1e-6), w + 1e-6) - f(x * (1 - 1e-6), w - 1e-6)) / 2e-6
    found = tm.jvp(f, (x, w), (x, np.ones_like(w)))[1]
    np.testing.assert_allclose(found.numpy(), step.numpy(), 1e-6, 1e-6)


def test_a_batch_taken_in_parts_gives_the_same_in_little_memory(monkeypatch):
    def run():
        tracemalloc.start()
        found = tm.grad(lambda pair: tm.square(F.conv1d(*pair)).sum())((x, w))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found, peak

    x, w = RNG.normal(size=(65, 1, 200)), RNG.normal(size=(1, 1, 100)) / 100
    whole, most = run()
    monkeypatch.setattr(convolutions, "_AT_ONCE", 25_000)
    in_parts, least = run()
    assert least < most / 3
    for a, b in zip(in_parts, whole, strict=True):
        close(a, b)


def test_a_training_step_stays_in_c(monkeypatch):
    def step(x, y):
        optimizer.zero_grad()
        F.mse_loss(model(x), y).backward()
        optimizer.step()

    made, start = [], Kernels.__init__
    monkeypatch.setattr(Kernels, "__init__", lambda *args: made.append(args[0]) or start(*args))
    model = nn.Sequential(
        *(nn.Conv2d(3, 6, 3, padding=1, groups=3, padding_mode="reflect"), nn.MaxPool2d(2)),
        *(nn.ConvTranspose2d(6, 2, 3, 2), nn.Upsample(9, mode="bilinear"), nn.AvgPool2d(2)),
        *(nn.AdaptiveAvgPool2d(3), nn.Flatten(), nn.Linear(18, 2)),
    )
    optimizer, compiled = tm.optim.SGD(model.parameters(), lr=0.1), tm.jit(step, backend="c")
    for _ in range(4):
        compiled(X, np.ones((2, 2), np.float32))
    assert made and all(x in kernels for kernels in made for x in kernels.schedule.steps)


def test_dropout2d_drops_whole_channels_afresh():
    tm.manual_seed(0)
    layer, x = nn.Dropout2d(0.25), np.ones((50, 40, 2, 3))
    compiled = tm.jit(layer)
    draws = [y.numpy() for y in (F.dropout2d(x, 0.25), *(compiled(x) for _ in range(4)))]
    for y in draws:
        assert (y == y[:, :, :1, :1]).all() and set(np.unique(y)) == {0, 1 / 0.75}
        assert abs((y == 0).mean() - 0.25) < 0.04
    assert (draws[-1] != draws[-2]).any()
    close(layer.eval()(x), x)
    close(F.dropout2d(x, training=False), x)
    close(F.dropout2d(x * np.inf, 1), 0 * x)


def test_a_compiled_layer_sees_its_settings_change():
    layer = nn.Upsample(scale_factor=2)
    f = tm.jit(lambda x: layer(x), backend="numpy")
    for factor in (2, 2, 2, 3):
        layer.scale_factor = factor
        close(f(X), X.repeat(factor, 2).repeat(factor, 3))


@pytest.mark.parametrize("kind", [nn.Conv2d, nn.ConvTranspose2d])
def test_a_convolution_loads_with_settings_that_were_changed(kind, tmp_path):
    layer = kind(3, 4, 3)
    layer.stride, layer.padding, layer.dilation = 2, 1, [2]
    tm.save(layer, path := tmp_path / "layer.safetensors")
    close(tm.load(path)(X), layer(X))
    assert repr(tm.load(path)) == repr(kind(3, 4, 3, stride=2, padding=1, dilation=2))
