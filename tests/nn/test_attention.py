"""Attention and the Transformer, beyond what the table of layers checks."""

import inspect
import pickle

import numpy as np
import onnxruntime
import pytest
from scipy import stats

import tinygrad_math as tm
from tinygrad_math import nn
from tinygrad_math.nn import functional as F

attend = F.scaled_dot_product_attention
Q, K, V = np.random.default_rng(0).normal(size=(3, 2, 3, 4))
FUTURE = np.triu(np.ones((3, 3), bool), 1)
SEEN = np.array([[1, 0, 1], [0, 0, 0], [0, 1, 1]], bool)

pytestmark = pytest.mark.filterwarnings("error", "ignore:enable_nested_tensor")


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def twins(make, torch):
    """Our module and PyTorch's, with the same random state."""
    ours, theirs = make(nn).astype("float64"), make(torch.nn).double()
    for p in ours.parameters():
        p.data = np.random.default_rng(p.size).normal(0, 0.5, p.shape)
    assert list(ours.state_dict()) == list(theirs.state_dict())
    theirs.load_state_dict({k: torch.tensor(x.numpy()) for k, x in ours.state_dict().items()})
    return ours, theirs


def assert_close(ours, theirs):
    np.testing.assert_allclose(ours.numpy(), theirs.detach().numpy(), 1e-9, 1e-9, strict=True)


def arguments(function):
    found = inspect.signature(function).parameters.values()
    named = [(p.name, getattr(p.default, "__name__", p.default)) for p in found]
    return [pair for pair in named if pair[0] not in ("device", "dtype")]


@pytest.mark.parametrize(
    "name", [name for name in nn.__all__ if name.startswith(("Transformer", "Multihead"))]
)
def test_the_arguments_are_pytorchs(name, torch):
    ours, theirs = getattr(nn, name), getattr(torch.nn, name)
    assert arguments(ours) == arguments(theirs)
    assert arguments(ours.forward) == arguments(theirs.forward)


@pytest.mark.parametrize("seed", range(60))
def test_multihead_attention_matches_pytorch(seed, torch):
    def coin():
        return bool(rng.integers(2))

    def shape(length, width):
        return (*batch, length, width) if options["batch_first"] else (length, *batch, width)

    def mask(*shape):
        hidden = (rng.random(shape) < 0.4) & (np.arange(keys) > 0)
        return hidden if boolean else np.where(hidden, -np.inf, rng.normal(size=shape))

    rng = np.random.default_rng(seed)
    heads, size, queries, keys, rows = map(int, rng.integers(1, 5, 5))
    width, batch, boolean = heads * size, (rows,) * coin(), coin()
    options = {name: coin() for name in ("bias", "add_bias_kv", "add_zero_attn", "batch_first")}
    options |= {"kdim": 3 if coin() else width, "vdim": 2 if coin() else width}
    lengths = [(queries, width), (keys, options["kdim"]), (keys, options["vdim"])]
    inputs = [rng.normal(size=shape(*pair)) for pair in lengths]
    masks = {
        "key_padding_mask": mask(*batch, keys),
        "attn_mask": mask(*[heads * np.prod(batch, dtype=int)] * coin(), queries, keys),
    }
    masks = {name: x for name, x in masks.items() if coin()}
    flags = {"need_weights": coin(), "average_attn_weights": coin()}
    ours, theirs = twins(lambda nn: nn.MultiheadAttention(width, heads, **options), torch)
    y, weights = ours(*inputs, **masks, **flags)
    masks = {name: torch.tensor(x) for name, x in masks.items()}
    expected = theirs(*map(torch.tensor, inputs), **masks, **flags)
    assert_close(y, expected[0])
    if flags["need_weights"]:
        assert_close(weights, expected[1])
    else:
        assert weights is None


@pytest.mark.parametrize("norm_first", [False, True])
@pytest.mark.parametrize("batch", [(), (2,)])
def test_a_transformer_hands_each_mask_to_its_attention(norm_first, batch, torch):
    rng = np.random.default_rng(0)
    shapes = [(5, *batch, 4), (3, *batch, 4), (5, 5), (3, 3), (3, 5)]
    inputs = [rng.normal(size=x) for x in (*shapes, (*batch, 5), (*batch, 3), (*batch, 5))]
    ours, theirs = twins(lambda nn: nn.Transformer(4, 2, 2, 2, 3, 0, norm_first=norm_first), torch)
    assert_close(ours(*inputs), theirs(*map(torch.tensor, inputs)))
    future = torch.nn.Transformer.generate_square_subsequent_mask
    assert_close(nn.Transformer.generate_square_subsequent_mask(5), future(5))
    masks = [future(5).double(), future(3).double(), future(5).double()[:3]]
    assert_close(
        ours(*inputs[:2], src_is_causal=True, tgt_is_causal=True, memory_is_causal=True),
        theirs(*map(torch.tensor, inputs[:2]), *masks),
    )


@pytest.mark.parametrize(
    "make",
    [
        lambda nn: nn.MultiheadAttention(512, 2, add_bias_kv=True),
        lambda nn: nn.MultiheadAttention(64, 2, kdim=20, vdim=300),
        lambda nn: nn.TransformerDecoderLayer(128, 2, 400),
        lambda nn: nn.Transformer(128, 2, 1, 1, 400),
    ],
)
def test_initial_weights_have_pytorchs_distributions(make, torch):
    tm.manual_seed(0)
    torch.manual_seed(0)
    theirs = make(torch.nn).state_dict()
    for name, x in make(nn).state_dict().items():
        ours, expected = x.numpy().ravel(), theirs[name].numpy().ravel()
        assert x.shape == theirs[name].shape and x.dtype == np.float32
        assert stats.ks_2samp(ours, expected, method="asymp").pvalue > 1e-4, name
        assert ours.std() == pytest.approx(expected.std(), rel=3 / ours.size**0.5), name


def test_a_stack_starts_from_copies_and_a_transformer_draws_them_anew():
    layer = nn.TransformerEncoderLayer(4, 2, 3)
    layer(Q).sum().backward()
    stack = nn.TransformerEncoder(layer, 2)
    assert len({*stack.parameters(), *layer.parameters()}) == 3 * len(layer.parameters())
    assert all((x.linear1.weight == layer.linear1.weight).all() for x in stack.layers)
    assert stack.num_layers == 2 and all(p.grad is None for p in stack.parameters())
    first, second = nn.Transformer(4, 2, custom_encoder=stack).encoder.layers
    assert (first.linear1.weight != second.linear1.weight).all()


@pytest.mark.parametrize("activation", ["silu", F.gelu, tm.relu, nn.LeakyReLU(0.3), nn.PReLU])
def test_load_builds_a_transformer_of_any_built_in_parts(activation, tmp_path):
    model = nn.Transformer(4, 2, 11, 1, 3, 0.2, activation, batch_first=True, norm_first=True)
    model.encoder.layers[10].norm1, model.decoder.norm = nn.RMSNorm(4), None
    model.encoder.layers[1] = model.encoder.layers[0]
    tm.save(model.eval(), tmp_path / "model")
    for again in (tm.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert repr(again) == repr(model) and list(again.state_dict()) == list(model.state_dict())
        assert len(again.parameters()) == len(model.parameters())
        assert again(K, Q).tolist() == model(K, Q).tolist()


def test_load_tells_what_it_cannot_build_or_fill(tmp_path):
    tm.save(nn.TransformerEncoderLayer(4, 2, 3, activation=lambda z: z), tmp_path / "own")
    with pytest.raises(ValueError, match="'activation' is code of your own"):
        tm.load(tmp_path / "own")
    tm.save(nn.TransformerEncoderLayer(4, 2, 3), tmp_path / "layer")
    with pytest.raises(ValueError, match="norm_first=False"):
        tm.load(tmp_path / "layer", nn.TransformerEncoderLayer(4, 2, 3, norm_first=True))


def running(where, function, path):
    """The function of arrays, run eagerly, by a replay in C, or by onnxruntime."""

    def run(*inputs):
        if where == "onnx":
            tm.export_onnx(function, tuple(map(np.ones_like, inputs)), path, free_batch=False)
            session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
            return session.run(None, {f"input_{i}": x for i, x in enumerate(inputs)})
        call = tm.jit(function, backend="c") if where == "c" else function
        for _ in range(3):
            call(*(tm.Tensor(np.ones_like(x)) for x in inputs))
        return [y.numpy() for y in call(*map(tm.Tensor, inputs))]

    return run


@pytest.mark.parametrize("where", ["eager", "c", "onnx"])
@pytest.mark.parametrize("mask", [SEEN, np.where(SEEN, 0, -np.inf)], ids=["boolean", "float"])
def test_a_query_that_sees_no_key_gives_zeros_and_hides_no_nan(where, mask, tmp_path):
    def derivatives(q, k, v, mask):
        def total(x):
            return tm.sin(attend(*x, mask)).sum()

        def steepness(x):
            return sum(g.square().sum() for g in tm.grad(total)(x))

        return attend(q, k, v, mask), *tm.grad(total)((q, k, v)), *tm.grad(steepness)((q, k, v))

    run = running(where, derivatives, tmp_path / "model.onnx")
    q, k, v = (x.astype(np.float32) for x in (Q, K, V))
    found = run(q, k, v, mask)
    without = [x.numpy() for x in derivatives(q[:, ::2], k, v, mask[::2])]
    for i, (x, expected) in enumerate(zip(found, without, strict=True)):
        expected = np.insert(expected, 1, 0, axis=1) if i in (0, 1, 4) else expected
        np.testing.assert_allclose(x, expected, 1e-4, 1e-5, equal_nan=False, strict=True)
    q[0, 0, 0] = q[0, 1, 0] = np.nan
    assert np.isnan(run(q, k, v, mask)[0]).all(-1).tolist() == [[1, 1, 0], [0, 0, 0]]


def test_two_masks_may_hide_a_row_between_them():
    layer = nn.MultiheadAttention(4, 2, batch_first=True)
    layer.out_proj.bias.data = [1, 2, 3, 4]
    y, weights = layer(Q, K, V, [[True, False, False]] * 2, is_causal=True)
    assert y[:, 0].tolist() == [[1, 2, 3, 4]] * 2
    np.testing.assert_allclose(weights.sum(-1).numpy(), [[0, 1, 1]] * 2, 1e-6)
    both = attend(Q, K, V, SEEN[::-1], is_causal=True)
    assert both.tolist() == attend(Q, K, V, SEEN[::-1] & ~FUTURE).tolist()


@pytest.mark.parametrize("backend", ["numpy", "c"])
def test_is_causal_takes_the_causal_mask_and_no_other(backend):
    layer = nn.TransformerEncoderLayer(4, 2, 3, 0, batch_first=True)
    step = tm.jit(lambda x, mask: layer(x, mask, is_causal=True), backend=backend)
    for _ in range(4):
        np.testing.assert_allclose(step(Q, FUTURE), layer(Q, is_causal=True).numpy(), 1e-4, 1e-5)
    with pytest.raises(ValueError, match="only one of the two"):
        step(Q, ~SEEN)


def test_dropout_falls_on_the_weights():
    tm.manual_seed(0)
    zeros, eye = np.zeros((100, 1)), np.eye(100)
    y = attend(zeros, zeros, eye, dropout_p=0.75).numpy()
    assert set(y.flat) == {0, 0.04} and (y == 0).mean() == pytest.approx(0.75, abs=0.02)
    layer = nn.MultiheadAttention(1, 1, 0.75)
    assert (layer(zeros, zeros, zeros)[1] == 0).mean().item() == pytest.approx(0.75, abs=0.02)
    assert layer.eval()(zeros, zeros, zeros)[1].all()


def test_data_as_users_hold_it():
    layer, x = nn.TransformerDecoderLayer(4, 2, 3).eval(), np.arange(12).reshape(3, 4) % 5
    expected = layer(*[x.astype("float32")] * 2, tm.Tensor(FUTURE)).numpy()
    for data in (x, x.tolist(), x * 1.0, np.asfortranarray(x)):
        for mask in (FUTURE.tolist(), np.where(FUTURE, -np.inf, 0)):
            found = layer(data, memory=data, tgt_mask=mask).numpy()
            np.testing.assert_allclose(found, expected, 1e-5, 1e-6, strict=True)


def test_empty_sequences():
    assert attend(Q, K[:, :0], V[:, :0], SEEN[:, :0]).tolist() == (Q * 0).tolist()
    assert nn.TransformerEncoderLayer(4, 2, 3)(Q[:, :0], is_causal=True).shape == (2, 0, 4)


@pytest.mark.parametrize("backend", ["numpy", "c"])
def test_a_compiled_step_trains_as_the_eager_one(backend):
    def trained(compiled):
        def step(x):
            optimizer.zero_grad()
            F.mse_loss(model(x, is_causal=True), K).backward()
            optimizer.step()

        tm.manual_seed(0)
        layer = nn.TransformerEncoderLayer(4, 2, 3, batch_first=True)
        model = nn.TransformerEncoder(layer, 2).astype("float64")
        optimizer, run = tm.optim.SGD(model.parameters(), 0.1), compiled(step)
        for _ in range(6):
            run(Q)
        return np.concatenate([p.numpy().ravel() for p in model.parameters()])

    found = trained(lambda step: tm.jit(step, backend=backend))
    np.testing.assert_allclose(found, trained(lambda step: step), 1e-8, 1e-10)


def multihead(*inputs, **masks):
    return nn.MultiheadAttention(4, 2)(*inputs, **masks)


@pytest.mark.parametrize(
    ("attempt", "error", "words"),
    [
        (lambda: attend(Q, K, V, SEEN * 1), TypeError, "integers.*True where a key is seen"),
        (lambda: multihead(Q, K, V, [[0, 1]] * 3), TypeError, "key_padding_mask.*is hidden"),
        (lambda: attend(Q, K, V, SEEN[:2]), ValueError, r"\(2, 3, 3\), not be \(2, 3\)"),
        (lambda: attend(Q[0], K[0], V[0], [SEEN] * 2), ValueError, "must broadcast"),
        (lambda: attend(Q, K[..., :3], V), ValueError, r"\(\.\.\., S, E\).*\(2, 3, 3\)"),
        (lambda: attend(Q, K, V[:, :2]), ValueError, r"\(2, 2, 4\)"),
        (lambda: attend(Q[0, 0], K, V), ValueError, r"\(4,\)"),
        (lambda: attend(np.r_[Q, Q], K, V), ValueError, "enable_gqa=True"),
        (lambda: attend(np.r_[Q, Q[:1]], K, V, enable_gqa=True), ValueError, "must divide"),
        (lambda: multihead(Q, K[:, :2], V[:, :2]), ValueError, r"\(S, batch, 4\).*batch_first"),
        (lambda: multihead(Q, K[0], V[0]), ValueError, "all without the batch"),
        (lambda: multihead(Q, K[..., :3], V), ValueError, r"\(2, 3, 3\)"),
        (lambda: multihead(Q, K, V, attn_mask=FUTURE), ValueError, r"\(6, 2, 2\).*batch_first"),
        (lambda: multihead(Q, K, V, SEEN[:2]), ValueError, r"\(3, 2\), not \(2, 3\)"),
        (
            lambda: nn.MultiheadAttention(4, 2, add_zero_attn=True)(
                Q[0], K[0], V[0], attn_mask=FUTURE, is_causal=True
            ),
            ValueError,
            "add_zero_attn",
        ),
        (lambda: nn.MultiheadAttention(2, 4), ValueError, "2 features among 4 heads"),
        (lambda: nn.TransformerEncoderLayer(6, 2)(Q), ValueError, "EncoderLayer takes 6 feature"),
        (lambda: nn.TransformerDecoderLayer(4, 2)(Q, None), TypeError, "is_causal=True"),
        (lambda: nn.TransformerEncoder(nn.TransformerEncoderLayer, 2), TypeError, "been built"),
    ],
)
def test_bad_arguments_are_named(attempt, error, words):
    with pytest.raises(error, match=words):
        attempt()


def test_a_compiled_layer_sees_a_function_that_stands_for_a_part_replaced():
    layer = nn.TransformerEncoderLayer(4, 2, 3).eval()
    layer.norm2 = tm.tanh
    f = tm.jit(lambda x: layer(x), backend="numpy")
    for _ in range(3):
        assert f(Q).min() < 0
    layer.norm2 = tm.exp
    assert f(Q).min() > 0


@pytest.mark.parametrize("size, shift", [(300, None), (1, -1e4)])
def test_float16_scores_neither_overflow_nor_drown_in_a_mask(size, shift):
    q, k, v = (x.astype("float16") for x in (Q * size, K * size, V))
    mask = shift and np.full((3, 3), shift, "float16")  # which a softmax ignores
    expected = attend(*(x.astype(float) for x in (q, k, v))).numpy().astype("float16")
    np.testing.assert_allclose(attend(q, k, v, mask).numpy(), expected, atol=5e-3, strict=True)


def test_a_query_given_as_a_list_keeps_its_digits_under_jit():
    query, keys = [[1.1, 2.3], [0.7, 0.51]], np.float32([[0.3, 0.9], [0.2, 0.1]])
    step = tm.jit(lambda q: F.scaled_dot_product_attention(q, keys, keys), "numpy")
    powers = np.exp(np.array(query) @ keys.T / 2**0.5)
    for _ in range(3):
        np.testing.assert_allclose(
            step(query).numpy(), powers / powers.sum(1)[:, None] @ keys, 1e-13
        )
