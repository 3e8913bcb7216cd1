"""RNN, GRU, LSTM and their cells, beyond their rows in the table of layers."""

import copy
import inspect
import pickle

import numpy as np
import onnxruntime
import pytest
from scipy import stats

import tinygrad_math as tm
from tinygrad_math import nn, optim
from tinygrad_math.nn import functional as F

pytestmark = pytest.mark.filterwarnings("error::tinygrad_math.NotCompiledWarning")

CELLS = ["RNNCell", "GRUCell", "LSTMCell"]
X = np.random.default_rng(0).normal(size=(7, 2, 3))


def twins(make):
    """Our layer and PyTorch's, with the same weights, in float64."""
    torch = pytest.importorskip("torch")
    ours, theirs = make(nn).astype("float64"), make(torch.nn).double()
    assert list(ours.state_dict()) == list(theirs.state_dict())
    theirs.load_state_dict({k: torch.tensor(x.numpy()) for k, x in ours.state_dict().items()})
    return torch, ours, theirs


@pytest.mark.parametrize("seed", range(60))
def test_any_arguments_match_pytorch(seed):
    rng, kind = np.random.default_rng(seed), ["RNN", "GRU", "LSTM"][seed % 3]
    features, hidden, layers, length, batch = map(int, rng.integers(1, 4, 5))
    bias, first, both, single, given, other, at_end = map(bool, rng.integers(2, size=7))
    options = {"bias": bias, "batch_first": first, "bidirectional": both}
    if other:
        options |= {"RNN": {"nonlinearity": "relu"}, "LSTM": {"proj_size": hidden - 1}}.get(
            kind, {}
        )
    torch, ours, theirs = twins(lambda nn: getattr(nn, kind)(features, hidden, layers, **options))
    rows = () if single else (batch,)
    shapes = [(*rows, length, features) if first else (length, *rows, features)]
    sizes = [options.get("proj_size") or hidden, hidden][: given * (1 + (kind == "LSTM"))]
    shapes += [(layers * (1 + both), *rows, size) for size in sizes]
    arrays = [rng.normal(size=shape) for shape in shapes]

    def results(layer, tensor):
        x, *state = inputs = [tensor(x, requires_grad=True) for x in arrays]
        y, last = layer(x, tuple(state) if len(state) == 2 else state[0] if state else None)
        last = last if kind == "LSTM" else (last,)
        ((y[-1] ** 2).sum() if at_end else (last[-1] ** 2).sum() + last[0].sum()).backward()
        return [y, *last, *(x.grad for x in [*inputs, *layer.parameters()])]

    for a, b in zip(results(ours, tm.Tensor), results(theirs, torch.tensor), strict=True):
        np.testing.assert_allclose(np.asarray(a.tolist()), b.detach(), 1e-9, 1e-9, strict=True)


@pytest.mark.parametrize("kind", CELLS)
def test_a_cell_has_pytorchs_arguments_and_keys(kind):
    def arguments(f):
        return [(p.name, p.default) for p in inspect.signature(f).parameters.values()]

    _, ours, theirs = twins(lambda nn: getattr(nn, kind)(3, 5))
    assert arguments(type(ours)) == arguments(type(theirs))[:-2]
    assert arguments(ours.forward) == arguments(theirs.forward)


@pytest.mark.parametrize(
    "kind, arguments",
    [
        ("RNN", (3, 5, 2, "relu", False, True, 0.25, True)),
        ("GRU", (3, 5, 2, False, True, 0.25, True)),
        ("LSTM", (3, 5, 2, False, True, 0.25, True, 4)),
    ],
)
def test_a_layer_has_pytorchs_arguments(kind, arguments):
    names = inspect.signature(getattr(nn, kind)).parameters
    for end in range(2, len(arguments) + 1):
        _, ours, theirs = twins(lambda nn, end=end: getattr(nn, kind)(*arguments[:end]))
        assert [getattr(ours, k) for k in names] == [getattr(theirs, k) for k in names]


@pytest.mark.parametrize("kind", ["RNN", "GRU", "LSTM", *CELLS])
def test_all_parameters_start_uniform_within_one_over_root_hidden(kind):
    tm.manual_seed(0)
    for p in getattr(nn, kind)(9, 100).parameters():
        assert p.dtype == np.float32 and abs(p.numpy()).max() <= 0.1
        assert stats.kstest(p.numpy().ravel(), "uniform", (-0.1, 0.2)).pvalue > 1e-4


@pytest.mark.parametrize("backend", ["eager", "c"])
def test_dropout_acts_once_between_two_layers_and_only_in_training(backend):
    rnn = nn.RNN(4, 4, 2, "relu", bias=False, dropout=0.25)
    rnn.load_state_dict({k: np.eye(4) * ("_ih" in k) for k in rnn.state_dict()})  # the identity
    f, x = tm.jit(rnn, backend=backend), np.ones((50, 20, 4))
    *_, (before, _), (y, h) = [f(x) for _ in range(4)]
    np.testing.assert_allclose(np.unique(y.numpy()), [0, 4 / 3], 1e-6)
    assert abs((y == 0).mean().item() - 0.25) < 0.04
    assert (y != before).any() and (h[0] == 1).all()
    rnn.eval()
    assert (f(x)[0] == 1).all()


def test_dropout_in_a_single_layer_warns():
    with pytest.warns(UserWarning, match="GRU: dropout acts between layers"):
        nn.GRU(3, 5, dropout=0.5)


def test_data_as_users_hold_it():
    lstm, x, h = nn.LSTM(3, 5), np.rint(3 * X), np.ones((1, 2, 5), int)
    expected = lstm(x.astype(np.float32), (h.astype(np.float32),) * 2)[0].numpy()
    for data, state in [(x.tolist(), (h.tolist(), h)), (np.asfortranarray(x, int), [h, h * 1.0])]:
        np.testing.assert_array_equal(lstm(data, state)[0].numpy(), expected, strict=True)
    assert lstm(x[:, :0])[0].shape == (7, 0, 5)


def test_copies_compute_the_same():
    gru = nn.GRU(3, 5, 2, bidirectional=True)
    for twin in (copy.deepcopy(gru), pickle.loads(pickle.dumps(gru))):
        np.testing.assert_array_equal(twin(X)[0].numpy(), gru(X)[0].numpy())


def test_the_program_is_no_longer_for_a_longer_sequence():
    lstm = nn.LSTM(3, 5)
    short, long = (tm.record(lstm, np.ones((length, 2, 3))) for length in (4, 400))
    assert len(short.nodes) == len(long.nodes)


@pytest.mark.parametrize("x", [X, X[:1]], ids=["loop", "one step"])
@pytest.mark.parametrize("trained", [True, False])
def test_a_compiled_layer_sees_a_parameter_replaced(x, trained):
    rnn = nn.RNN(3, 5, 2, bias=False).requires_grad_(trained)
    f = tm.jit(lambda x: rnn(x)[0], backend="numpy")
    for _ in range(3):
        assert f(x).any()
    rnn.weight_ih_l1 = nn.Parameter(np.zeros((5, 5), np.float32))
    assert not f(x).any()


def text_model(nn):
    class Text(nn.Module):
        def __init__(self):
            super().__init__()
            self.embedding, self.lstm = nn.Embedding(7, 3), nn.LSTM(3, 7, 2, batch_first=True)
            self.state = None

        def forward(self, ids):
            y, state = self.lstm(self.embedding(ids), self.state)
            self.state = tuple(part.detach() for part in state)
            return y.reshape(-1, 7)

    return Text()


def test_compiled_training_carries_the_state_between_batches_as_pytorch_does():
    torch, ours, theirs = twins(text_model)

    def trainer(model, sgd, loss_of):
        def step(ids):
            sgd.zero_grad()
            loss = loss_of(model(ids[:, :-1]), ids[:, 1:].reshape(-1))
            loss.backward()
            sgd.step()
            return loss

        return step

    step = tm.jit(trainer(ours, optim.SGD(ours.parameters(), lr=1), F.cross_entropy), backend="c")
    reference = trainer(
        theirs, torch.optim.SGD(theirs.parameters(), 1), torch.nn.CrossEntropyLoss()
    )
    for ids in np.random.default_rng(0).integers(7, size=(12, 3, 6)):
        assert step(ids).item() == pytest.approx(reference(torch.tensor(ids)).item(), 1e-9)
    assert step._budget.eager_calls <= 4


@pytest.mark.parametrize("kind", ["RNN", "GRU", "LSTM"])
def test_an_exported_layer_carries_a_nan_to_the_steps_that_follow(kind, tmp_path):
    def f(x, h):
        return layer(x, (h, h) if kind == "LSTM" else h)

    layer = getattr(nn, kind)(3, 1, bidirectional=True)
    x, h = np.ones((4, 3, 3)), np.ones((2, 3, 1))
    tm.export_onnx(f, (x, h), tmp_path / "f.onnx", free_batch=False)
    x[1, 0, 2] = h[1, 2] = np.nan
    session = onnxruntime.InferenceSession(tmp_path / "f.onnx")
    y, *last = session.run(None, {"input_0": x, "input_1": h})
    expected = np.zeros((4, 3, 2), bool)
    expected[1:, 0, 0] = expected[:2, 0, 1] = expected[:, 2, 1] = True
    np.testing.assert_array_equal(np.isnan(y), expected)
    for part in last:
        np.testing.assert_array_equal(np.isnan(part[..., 0]), expected.any(0).T)


H = np.zeros((1, 2, 5))


@pytest.mark.parametrize(
    "call, error, words",
    [
        (lambda: nn.GRU(4, 5)(X), ValueError, r"GRU .* \(length, batch, 4\) .* not \(7, 2, 3\)"),
        (lambda: nn.RNN(3, 5, batch_first=True)(X[None]), ValueError, r"\(batch, length, 3\)"),
        (lambda: nn.LSTM(3, 5)(np.ones((2, 7), int)), ValueError, "Embedding"),
        (lambda: nn.LSTM(3, 5)(X[:0]), ValueError, "LSTM takes a length of 1 or more"),
        (lambda: nn.GRUCell(3, 5)(X), ValueError, r"GRUCell .* \(batch, 3\) or \(3,\)"),
        (lambda: nn.GRU(3, 5, 2)(X, H), ValueError, r"GRU: .* \(2, 2, 5\), not \(1, 2, 5\)"),
        (lambda: nn.GRU(3, 5)(X[:, 0], H), ValueError, r"\(1, 5\), not \(1, 2, 5\)"),
        (lambda: nn.LSTM(3, 5)(X, (H, H[:, :1])), ValueError, r"state c .* \(1, 2, 5\)"),
        (lambda: nn.RNNCell(3, 5)(X[0], H[0, 0]), ValueError, r"\(2, 5\), not \(5,\)"),
        (lambda: nn.LSTM(3, 5)(X, np.stack([H, H])), TypeError, "LSTM takes its state as a pair"),
        (lambda: nn.GRU(3, 5)(X, (H, H)), TypeError, "GRU takes its state as one tensor"),
        (lambda: nn.RNN(3, 5, nonlinearity="gru"), ValueError, "nonlinearity"),
        (lambda: nn.LSTM(3, 5, proj_size=5), ValueError, "proj_size must be below"),
        (lambda: nn.LSTM(3, 5, 0), ValueError, "num_layers"),
        (lambda: nn.LSTM(3, 5, 2, 0.5), TypeError, "bias"),
        (lambda: nn.LSTM(3, 5, 2, dropout=True), TypeError, "dropout"),
        (lambda: nn.LSTM(3, 5, 2, dropout=1.5), ValueError, "dropout"),
    ],
)
def test_refusals(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_flatten_parameters_changes_nothing():
    gru = nn.GRU(3, 5)
    before = gru(X)[0].tolist()
    gru.flatten_parameters()
    assert gru(X)[0].tolist() == before
