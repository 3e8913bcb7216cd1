"""The same source runs with `torch` as PyTorch and as this package, and must give the same."""

import pickle
import warnings

import numpy as np
import pytest

import tinygrad_math as tm

pytestmark = pytest.mark.filterwarnings("error")

X = np.random.default_rng(0).normal(size=(2, 3, 4)).astype(np.float32)
TIES = np.array([[1, 3, 3, 0, 1], [2, 2, 2, 5, 5], [7, 7, 0, 0, 7]], np.float32)

SAME = """
x.view(6, 4); x.view((-1, 2)); x.view(x.size(0), -1); x.view(-1).view(x.size()); s.view(1)
x.view_as(x.permute(2, 1, 0)); x.permute((1, 0, 2)); x.permute(dims=(0, 2, 1)); m.t()
torch.permute(x, (2, 0, 1)); x.transpose(1, 2); x.transpose(-1, 0); m.transpose(1, 0)
torch.transpose(x, 0, 1); torch.transpose(m, 0, 1); x.unsqueeze(-1); torch.unsqueeze(x, dim=1)
x.flatten(); x.flatten(1); x.flatten(0, -2); x.flatten(start_dim=2); torch.flatten(x, 1)
s.flatten(); x[:0].flatten(1); x.contiguous(); x.clone(); x.cpu(); x.pow(2); m.eq(2)
x.size(); x.size(-1); x.size(dim=1); s.size(); x.numel(); torch.numel(x); x.dim()
x.double(); x.double().float(); x.long(); x.int(); m.bool(); x.to("cpu"); x.to(torch.float64)
x.to("cpu", torch.long); x.to(device="cpu", dtype=torch.half); x.to(m.double())
x.masked_fill(x[0] > 0, float("-inf")); x.masked_fill(x > 0, s); m.long().masked_fill(m > 2, 9)
m.bool().masked_fill(m > 2, 0); x.split(3, dim=2); x.split([1, 2], 1); m.split(2); m.split(9)
torch.split(x, 2, dim=1); torch.split(x, [3, 0, 1], dim=-1); torch.cat([x, x]); torch.cat((x, x), 1)
torch.cat([x, x], dim=-1); torch.concatenate([x, x], dim=1); torch.stack([x, x], dim=2)
x.sum(dim=1); x.sum(dim=(0, 2), keepdim=True); x.sum(1, keepdim=True); x.sum(dim=None)
x.sum(dim=1, keepdims=True); x.sum(dim=0, dtype=torch.double); torch.sum(x, dim=[1, 2])
x.mean(dim=-1); torch.mean(x, 1, keepdim=True); x.prod(dim=1); torch.logsumexp(x, dim=1)
x.logsumexp(dim=0, keepdim=True); x.cumsum(dim=1); torch.cumsum(x, dim=0); x.cumprod(dim=2)
x.argmax(dim=1, keepdim=True); torch.argmin(x, dim=0); (x > 0).any(dim=1); torch.all(x > -1, dim=2)
x.softmax(dim=1); x.log_softmax(dim=0); F.softmax(x, dim=1); F.log_softmax(x, dim=-2)
torch.softmax(x, 0); torch.log_softmax(x, dim=1); x.max(); torch.min(x)
m.max(dim=1); m.min(dim=0); m.max(1, keepdim=True); torch.max(m, dim=-1).indices
torch.min(m, dim=1, keepdim=True).values; m[0].max(dim=0)
x.std(dim=1); x.var(dim=(0, 1)); x.std(1, keepdim=True); x.var(unbiased=False); x.std(correction=2)
torch.var(x, dim=1, unbiased=True); torch.std(x, dim=0, correction=0); x.var(1, False, keepdim=True)
x.norm(); x.norm(dim=1); m.norm(p=2); m.norm(p=1); x.norm(1, dim=(0, 2), keepdim=True)
torch.norm(x, p=3, dim=-1); torch.norm(m, 2, dim=(0, 1)); m.norm(p="nuc"); x.norm(p=float("inf"))
x[:1].squeeze(dim=0); x.squeeze(dim=0); torch.squeeze(x[:1, :1], dim=(0, 2)); x[:1].squeeze(0)
x.argsort(dim=1); x.argsort(descending=True); torch.sort(x, dim=0); torch.argsort(x, dim=1)
torch.sort(m, descending=True, stable=True); torch.sort(m, dim=0, descending=True, stable=True)
torch.tril(m, diagonal=-1); torch.triu(m, diagonal=1); torch.flip(x, dims=[0, 2])
torch.roll(x, shifts=1, dims=2); torch.diff(x, dim=1); torch.quantile(x, 0.3, dim=1, keepdim=True)
torch.nansum(x, dim=1); torch.nanmean(x, dim=1); torch.trapezoid(x, dim=1); torch.pow(x, 2)
torch.cross(x, x * x, dim=1); torch.linspace(0, 1, steps=5); torch.linspace(0, 1, 3, device="cpu")
torch.linalg.norm(m, 2); torch.linalg.norm(x, 2, dim=(1, 2)); torch.linalg.vector_norm(x, dim=1)
torch.tensor(1.5); torch.tensor([[1, 2.5]]); torch.tensor([1, 2]); torch.tensor([True])
torch.tensor([]); torch.tensor(range(3)); torch.tensor(np.ones(2)); torch.tensor([np.float64(1)])
torch.tensor(np.ones(2, np.uint8)); torch.tensor([1, 2], dtype=torch.float); torch.tensor(3)
torch.tensor([0.1], dtype=torch.double); torch.tensor([1.0], requires_grad=True)
torch.zeros(2, 3); torch.zeros((2, 3), dtype=torch.long); torch.ones(3); torch.ones(size=[2, 1])
torch.zeros(()); torch.ones(0, 2); torch.ones(x.size(), device="cpu", requires_grad=True)
torch.full((2,), 7); torch.full((2, 1), 0.5); torch.full([2], True); torch.eye(2); torch.eye(2, 3)
torch.full((2,), 0.1, dtype=torch.double); torch.ones(2, dtype=torch.bool); torch.arange(4)
torch.arange(1, 2, 0.3); torch.arange(0, 6, 2, dtype=torch.float); torch.arange(3.0)
torch.zeros_like(x); torch.ones_like(m.long()); torch.full_like(x.double(), 0.1)
torch.ones_like(x, dtype=torch.int); torch.empty(2, 3).shape; torch.empty_like(x).shape
torch.rand(2, 3) * 0; torch.randn((2, 1), dtype=torch.double) * 0; torch.randn_like(x) < 99
torch.rand_like(x.double()) * 0; torch.randint(1, (2,)); torch.randint(3, 4, (2, 1))
torch.randint(high=1, size=(2,)); torch.randint(1, size=(2,)); torch.randint(low=2, high=3, size=())
torch.randperm(5).sum(); torch.randn(2, requires_grad=True) * 0; m.detach().requires_grad_()
"""


def inputs(torch):
    arrays = {"x": X, "m": TIES, "s": np.float32(2)}
    return {name: torch.tensor(a, requires_grad=True) for name, a in arrays.items()}


def run(source, torch, leaves=None):
    names = {"torch": torch, "F": torch.nn.functional, "nn": torch.nn, "np": np}
    return eval(source, names | (leaves or inputs(torch)))


def outcome(source, torch):
    """Each part of the result, whether it has a graph, and the gradients that it sends back."""
    leaves = inputs(torch)
    result = run(source, torch, leaves)
    found, loss = [], 0
    for part in result if isinstance(result, tuple) else [result]:
        if not isinstance(part, torch.Tensor):
            found.append(np.array(part))
            continue
        found += [part.detach().numpy(), np.array(part.requires_grad)]
        if part.requires_grad:
            loss = loss + (part.reshape(-1) * torch.arange(1.0, part.numel() + 1)).sum()
    if isinstance(loss, torch.Tensor):
        loss.backward()
    return found + [x.grad.numpy() for x in leaves.values() if x.grad is not None]


@pytest.mark.parametrize("source", SAME.strip().replace("\n", "; ").split("; "))
def test_a_spelling_gives_what_pytorch_gives(source):
    theirs, ours = outcome(source, pytest.importorskip("torch")), outcome(source, tm)
    for a, b in zip(ours, theirs, strict=True):
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        np.testing.assert_allclose(a.astype(float), b.astype(float), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("x.view(torch.int32)", "To cast"),
        ("x.to('cuda')", "no GPU"),
        ("x.to(0)", "no GPU"),
        ("x.to(torch.half, dtype=torch.double)", "one dtype"),
        ("torch.zeros(2, device='cuda:0')", "no GPU"),
        ("torch.zeros((2, 3), float)", "dtype goes by keyword"),
        ("torch.randn(2, generator=None)", "manual_seed"),
        ("torch.zeros(-1)", "0 or more"),
        ("torch.rand(2, dtype=torch.long)", "randint"),
        ("torch.randint(0, 5)", "then a shape"),
        ("torch.tensor([1], requires_grad=True)", "cannot have a gradient"),
        ("x.size(3)", "out of bounds"),
        ("x.flatten(2, 1)", "comes after"),
        ("x.t()", "transpose"),
        ("x.squeeze(0)", "dim="),
        ("x.sum(0, dim=1)", "one of the two"),
        ("torch.sum(x, axis=0, dim=1)", "one of the two"),
        ("x.sum(1, True)", "keepdim="),
        ("x.sum(dim=())", "names no axis"),
        ("F.softmax(x, dim=None)", "names no axis"),
        ("x.softmax(keepdim=True)", "unexpected keyword argument 'keepdim'"),
        ("x.sum(dims2=1)", "unexpected keyword argument 'dims2'"),
        ("x.max(dim=(0, 1))", "one axis"),
        ("torch.max(x, x)", "tm.maximum"),
        ("x.std(ddof=0, correction=1)", "one of them"),
        ("torch.median(x, dim=1)", "the lower"),
        ("x.split([1, 1], dim=2)", "add up to 4"),
        ("x.split(0)", "above 0"),
        ("m.repeat(2, 1)", "tm.tile"),
        ("x.masked_fill(x, 0)", "boolean mask"),
        ("m.long().masked_fill(m > 0, 0.5)", "t.float"),
        ("x.sum().backward(retain_graph=True)", "Leave it out"),
        ("nn.Linear(in_features=2, out_features=3)", "by position"),
    ],
)
def test_what_cannot_mean_the_same_is_refused(source, words):
    with pytest.raises((TypeError, ValueError), match=words):
        run(source, tm)


@pytest.mark.parametrize(
    ("source", "numpy_s", "always"),
    [
        ("m.max(1)", TIES.max(1), False),
        ("m.max(1)[0]", 3, True),
        ("torch.min(m, 1)[1]", 2, True),
        ("m.std()", TIES.std(), False),
        ("torch.var(m, 1)", TIES.var(1), False),
        ("torch.sort(m)[0]", np.sort(TIES)[0], False),
        ("torch.median(m[0, :4])", 2, False),
        ("torch.split(m[0], 1)[-1]", TIES[0], False),
        ("torch.meshgrid(m[0], m[1])[0]", np.meshgrid(TIES[0], TIES[1])[0], False),
        ("m.norm(2)", np.linalg.norm(TIES, 2), True),
        ("torch.norm(m, 1)", np.linalg.norm(TIES, 1), False),
        ("m[0].repeat(2)", TIES[0].repeat(2), True),
        ("torch.Tensor(2, 3)", 2, True),
        ("torch.Tensor(2)", 2, False),
    ],
)
def test_a_call_that_both_take_keeps_numpys_meaning_and_warns(source, numpy_s, always):
    for alias in ("torch", "tm"):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            result = eval(source.replace("torch", alias), {alias: tm, **inputs(tm)})
        assert [w.filename for w in caught] == ["<string>"] * (always or alias == "torch")
        np.testing.assert_allclose(result.numpy(), numpy_s, rtol=1e-5)


def test_unpacking_the_maxima_of_two_rows_warns():
    with pytest.warns(UserWarning, match="dim= gives PyTorch's values and indices"):
        first, second = tm.max(TIES[:2], 1)
    assert (first.item(), second.item()) == (3, 5)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("m.max(axis=1)[0]", 3),
        ("m.std(ddof=0)", TIES.std()),
        ("m.std(dim=1, ddof=0)", TIES.std(1)),
        ("torch.var(m, dim=1, ddof=0)", TIES.var(1)),
        ("m.norm(ord=2)", np.linalg.norm(TIES, 2)),
        ("m[0].norm(1)", 8),
        ("m.repeat(2, axis=0)", TIES.repeat(2, 0)),
        ("m.repeat(2)", TIES.repeat(2)),
        ("torch.Tensor(2, requires_grad=True)", 2),
    ],
)
def test_a_call_that_says_what_it_means_is_quiet(source, expected):
    np.testing.assert_allclose(run(source, tm).numpy(), expected, rtol=1e-5)


def test_size_is_still_numpys_number():
    t = tm.tensor(X)
    assert t.size == 24 and isinstance(t.size, int) and f"{t.size} {t.size!r}" == "24 24"
    assert type(pickle.loads(pickle.dumps(t.size))) is int
    for quotient in (X / t.size, t.size / X, X.sum() / t.size, t / t.size, t**t.size):
        assert quotient.dtype == np.float32
    assert (t.int() * t.size).dtype == np.int32 and tm.arange(30)[t.size].item() == 24


def test_a_conversion_that_changes_nothing_gives_the_tensor_itself():
    t = tm.ones(2)
    assert all(x is t for x in (t.to("cpu"), t.float(), t.contiguous(), t.requires_grad_()))
    assert t.to(tm.float32, copy=True) is not t and t.dtype is tm.float


def test_tensor_copies_and_numpys_like_functions_give_arrays():
    array = np.ones(2)
    t = tm.tensor(array)
    array[0] = 5
    assert t.tolist() == [1, 1] and type(np.zeros_like(t)) is type(np.ones_like(t)) is np.ndarray


def test_draws_have_their_distributions():
    tm.manual_seed(0)
    normal, even = tm.randn(40_000).numpy(), tm.rand(40_000).numpy()
    moments = [normal.mean(), normal.var(), even.mean(), even.var()]
    np.testing.assert_allclose(moments, [0, 1, 1 / 2, 1 / 12], atol=0.02)
    assert set(tm.randint(-1, 2, (99,)).tolist()) == {-1, 0, 1}
    assert sorted(order := tm.randperm(20).tolist()) == list(range(20)) != order


def test_import_star_leaves_the_names_of_python_and_numpy():
    names = {}
    exec("from numpy import zeros, arange\nfrom tinygrad_math import *", names)
    assert (names["zeros"], names["arange"]) == (np.zeros, np.arange)
    assert not names.keys() & {"float", "int", "bool", "pow", "any", "all", "tensor", "long"}
    assert {"zeros", "float32", "cat", "jit"} <= set(dir(tm))


def test_the_functions_can_be_pickled():
    for function in (tm.sum, tm.cat, tm.zeros, tm.nn.functional.softmax, tm.Tensor.backward):
        assert pickle.loads(pickle.dumps(function)) is function


def ported(x, scale):
    mask = tm.tril(tm.ones(x.size(-1), 1) + tm.arange(x.size(-1)), diagonal=-1).bool()
    scores = (x.transpose(-1, -2) @ x).masked_fill(mask, float("-inf")).softmax(dim=-1)
    best, places = (scores + tm.zeros_like(scores)).flatten(-2).max(dim=-1)
    return best * tm.tensor(scale) + places.float() + x.std(dim=(-2, -1))


def test_the_spellings_compile_and_batch():
    compiled = tm.jit(ported, backend="numpy")
    for scale in (1.0, 2.0, 3.0, 4.0):
        found = compiled(tm.tensor(X * scale), scale)
        assert found.dtype == np.float32
        np.testing.assert_allclose(found, ported(tm.tensor(X * scale), scale), rtol=1e-5)
    rows = tm.vmap(lambda x: ported(x, 2.0))(tm.tensor(X))
    np.testing.assert_allclose(rows, ported(tm.tensor(X), 2.0), rtol=1e-5)


def test_a_compiled_function_draws_afresh():
    noisy = tm.jit(lambda x: x + tm.randn_like(x), backend="numpy")
    assert len({noisy(tm.zeros(1)).item() for _ in range(5)}) == 5


def test_a_data_frame_under_jit_keeps_its_columns_and_methods():
    frame = pytest.importorskip("pandas").DataFrame({"t": [1.0, 2.0], "long": [3.0, 4.0]})
    f = tm.jit(lambda d: tm.Tensor((d.t + d.long).values + d.pow(2).values[0]), backend="numpy")
    with pytest.warns(tm.NotCompiledWarning, match="frame's own"):
        assert f(frame).tolist() == [5, 15]
