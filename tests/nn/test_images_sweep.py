"""The functions on signals and images against PyTorch's, on random sizes and arguments."""

import numpy as np
import pytest

import tinygrad_math as tm
from tinygrad_math.nn import functional as F

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")


class Draws:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def ints(self, low, high, count):
        return tuple(self.rng.integers(low, high + 1, count).tolist())

    def one_of(self, *options):
        return options[self.rng.integers(len(options))]

    def normal(self, *shape):
        return self.rng.normal(size=shape)

    def images(self, rank, channels=2, longest=9):
        return self.normal(*self.one_of((), (1,), (3,)), channels, *self.ints(1, longest, rank))


def convolution(d, rank, transposed=False):
    groups, n_in, n_out = d.ints(1, 3, 3)
    options = {"stride": d.ints(1, 3, rank), "padding": d.ints(0, 3, rank), "groups": groups}
    options["dilation"] = d.ints(1, 3, rank)
    if transposed:
        options["output_padding"] = d.ints(0, 1, rank)
    elif d.one_of(True, False, False):
        options |= {"stride": 1, "padding": d.one_of("same", "valid")}
    channels = (groups * n_in, n_out) if transposed else (groups * n_out, n_in)
    weight = d.normal(*channels, *d.ints(1, 4, rank))
    return [d.images(rank, groups * n_in), weight, d.normal(groups * n_out)], options


def pooling(d, rank, **options):
    options |= {"kernel_size": d.ints(1, 5, rank), "padding": d.ints(0, 1, rank)}
    options |= {"stride": d.one_of(None, d.ints(1, 4, rank)), "ceil_mode": d.one_of(True, False)}
    return [d.images(rank).round()], {k: x for k, x in options.items() if x is not None}


def averaging(d, rank, **options):
    return pooling(d, rank, count_include_pad=d.one_of(True, False), **options)


def border(d):
    rank, mode = d.one_of(1, 2), d.one_of("constant", "reflect", "replicate", "circular")
    value = d.one_of(None, -2.5) if mode == "constant" else None
    x = d.normal(2, 2, *d.ints(5, 7, rank))
    most = 3 if mode == "circular" else 6  # PyTorch may wrap round more than a crop has left
    return [x], {"pad": d.ints(-2, most, 2 * rank), "mode": mode, "value": value}


def resizing(d, rank, **options):
    if d.one_of(True, False):
        options["size"] = d.ints(1, 60, rank)
    else:
        options["scale_factor"] = tuple(n / 10 for n in d.ints(1, 35, rank))
        options["recompute_scale_factor"] = d.one_of(None, True)
    return [d.normal(2, 1, *d.ints(1, 30, rank))], options


def blending(d):
    mode, rank = d.one_of(("linear", 1), ("bilinear", 2))
    return resizing(d, rank, mode=mode, align_corners=d.one_of(True, False))


SWEEPS = {
    "conv1d": lambda d: convolution(d, 1),
    "conv2d": lambda d: convolution(d, 2),
    "conv_transpose2d": lambda d: convolution(d, 2, transposed=True),
    "max_pool1d": lambda d: pooling(d, 1, dilation=d.ints(1, 2, 1)),
    "max_pool2d": lambda d: pooling(d, 2, dilation=d.ints(1, 2, 2)),
    "avg_pool1d": lambda d: averaging(d, 1),
    "avg_pool2d": lambda d: averaging(d, 2, divisor_override=d.one_of(None, None, 5)),
    "adaptive_avg_pool1d": lambda d: ([d.images(1)], {"output_size": d.ints(1, 11, 1)}),
    "adaptive_avg_pool2d": lambda d: ([d.images(2)], {"output_size": d.ints(1, 5, 2)}),
    "pad": border,
    "interpolate": blending,
}


def compare(name, arrays, options):
    """Whether PyTorch takes the arguments. If it does not, neither may we."""
    ours = [tm.Tensor(x, requires_grad=True) for x in arrays]
    theirs = [torch.tensor(x, requires_grad=True) for x in arrays]
    try:
        expected = getattr(torch.nn.functional, name)(*theirs, **options)
    except RuntimeError:
        expected = torch.zeros(0)
    if not expected.numel():
        with pytest.raises(ValueError, match=name):
            getattr(F, name)(*ours, **options)
        return False
    found, where = getattr(F, name)(*ours, **options), f"{arrays[0].shape} {options}"
    pairs = [(found, expected.detach())]
    if expected.isfinite().all():  # PyTorch has no gradient for a window of padding alone
        g = np.random.default_rng(0).normal(size=expected.shape)
        found.backward(g)
        expected.backward(torch.tensor(g))
        pairs += [(a.grad, b.grad) for a, b in zip(ours, theirs, strict=True)]
    for a, b in pairs:
        np.testing.assert_allclose(a.numpy(), b.numpy(), 1e-10, 1e-10, err_msg=where, strict=True)
    return True


@pytest.mark.parametrize("name", SWEEPS)
def test_values_gradients_and_refusals_match_pytorch(name):
    assert sum(compare(name, *SWEEPS[name](Draws(seed))) for seed in range(200)) > 60


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_nearest_picks_the_elements_that_pytorch_does(rank):
    """Where rounding decides, PyTorch's float64 and its gradient part from its float32 values."""
    drawn = [resizing(Draws(seed), rank) for seed in range(600 // rank**2)]
    for n in (4, 200 if rank < 3 else 50):
        x = Draws(0).normal(1, 1, *[n] * rank)
        drawn += [([x], {"scale_factor": whole + 0.9 / n}) for whole in (1, 2)]
    for [x], options in drawn:
        if min(np.multiply(x.shape[2:], options.get("scale_factor", 1))) >= 1:
            x = x.astype(np.float32)
            expected = torch.nn.functional.interpolate(torch.tensor(x), **options)
            found = F.interpolate(x, **options).numpy()
            np.testing.assert_array_equal(found, expected.numpy(), str(options), strict=True)
