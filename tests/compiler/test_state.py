"""Each kind of change between calls. A compiled run must give what the eager run gives."""

import sys
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_math as tm
from tinygrad_math import nn, optim
from tinygrad_math.nn import functional as F

SCALE = 1.0
TABLE = np.ones(2)


def scaled(loss):
    return loss * SCALE * tm.sum(TABLE)


class Settings:
    weight = 1.0


class Run:
    """A small training problem, with every kind of state."""

    def __init__(self, wrap):
        tm.manual_seed(1)
        self.model = nn.Sequential(nn.Linear(3, 5), nn.Dropout(0.2), "tanh", nn.Linear(5, 2))
        self.model.astype("float64")
        self.adam = optim.Adam(self.model.parameters(), lr=0.05)
        self.first = self.model.state_dict()
        self.settings = Settings()
        self.offsets = [tm.Tensor(0.0)]
        self.rows, self.seen = 6, []
        self.rng = np.random.default_rng(0)
        shift = 0.0

        def step(x, y):
            self.adam.zero_grad()
            out = self.model(x) + shift + sum(self.offsets)
            loss = scaled(F.mse_loss(out, y)) * self.settings.weight
            loss.backward()
            self.adam.step()
            return loss

        def set_shift(value):
            nonlocal shift
            shift = value

        self.eager, self.step, self.set_shift = step, wrap(step), set_shift

    def batch(self):
        return self.rng.normal(size=(self.rows, 3)), self.rng.normal(size=(self.rows, 2))

    def train(self):
        for _ in range(5):
            self.seen.append(self.step(*self.batch()).item())
        for p in self.model.parameters():
            self.seen += [*p.numpy().flat, *(() if p.grad is None else p.grad.numpy().flat)]


def write_in_place(run, _):
    run.model[0].weight.data *= 0.5


CHANGES = {
    "lr": lambda run, _: setattr(run.adam, "lr", 0.5),
    "schedule": lambda run, _: setattr(run.adam, "lr", optim.schedules.exponential(0.1, 0.5)),
    "betas": lambda run, _: setattr(run.adam, "betas", (0.5, 0.6)),
    "load_state_dict": lambda run, _: run.model.load_state_dict(run.first),
    "write in place": write_in_place,
    "eval": lambda run, _: run.model.eval(),
    "dropout rate": lambda run, _: setattr(run.model[1], "p", 0.5),
    "frozen parameter": lambda run, _: setattr(run.model[0].weight, "requires_grad", False),
    "new parameter": lambda run, _: setattr(run.model[3], "bias", nn.Parameter(np.ones(2))),
    "new layer": lambda run, _: setattr(run.model, "4", nn.Tanh()),
    "cast": lambda run, _: run.model.astype("float32"),
    "new optimizer": lambda run, _: setattr(run, "adam", optim.SGD(run.model.parameters(), 0.1)),
    "shorter batch": lambda run, _: setattr(run, "rows", 2),
    "seed": lambda run, _: tm.manual_seed(7),
    "eager step": lambda run, _: run.eager(*run.batch()),
    "closure": lambda run, _: run.set_shift(2.0),
    "attribute": lambda run, _: setattr(run.settings, "weight", 3.0),
    "class attribute": lambda _, patch: patch.setattr(Settings, "weight", 3.0),
    "list of tensors": lambda run, _: run.offsets.append(tm.Tensor(1.0)),
    "global number": lambda _, patch: patch.setitem(globals(), "SCALE", 4.0),
    "global array": lambda _, patch: patch.setitem(globals(), "TABLE", np.arange(4.0)),
    "global function": lambda _, patch: patch.setitem(globals(), "scaled", tm.sqrt),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_between_calls_is_followed(change, backend, recordings):
    def history(wrap, change):
        with pytest.MonkeyPatch.context() as patch:
            run = Run(wrap)
            run.train()
            change(run, patch)
            run.train()
            return run.seen

    eager = history(lambda f: f, CHANGES[change])
    compiled = history(lambda f: tm.jit(f, backend), CHANGES[change])
    assert_allclose(compiled, eager, rtol=2e-4 if change == "cast" else 1e-9, atol=1e-12)
    assert len(recordings) <= 6
    assert eager != history(lambda f: f, lambda *_: None)


def test_new_values_of_state_need_no_new_recording_or_build(builds, recordings):
    run = Run(lambda f: tm.jit(f, "c"))
    for change in ("lr", "load_state_dict", "write in place", "seed", "eager step"):
        run.train()
        CHANGES[change](run, None)
    assert (len(recordings), len(builds)) == (2, 1)
    run.set_shift(2.5)
    run.train()
    run.set_shift(3.5)
    run.train()
    assert len(builds) <= 2


def test_200_adam_steps_follow_the_eager_ones(backend):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(200, 32, 20)).astype("f"), rng.integers(0, 5, (200, 32))

    def history(wrap):
        tm.manual_seed(0)
        model = nn.MLP([20, 24, 5], "tanh")
        adam = optim.Adam(model.parameters(), lr=5e-3)

        @wrap
        def step(x, y):
            adam.zero_grad()
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            adam.step()
            return loss

        return [step(*batch).item() for batch in zip(x, y, strict=True)], model[0].weight.numpy()

    for a, b in zip(history(lambda f: tm.jit(f, backend)), history(lambda f: f), strict=True):
        assert_allclose(a, b, rtol=1e-5, atol=1e-5)


def test_gradients_accumulate_over_compiled_and_eager_calls(backend):
    w = tm.Tensor([1.0, 2.0], requires_grad=True)
    once = tm.jit(lambda x: (w * x).sum().backward(), backend)
    twice = tm.jit(lambda x: (2 * w * x).sum().backward(), backend)
    snapshots = []
    for _ in range(2):
        w.grad = None
        for i in range(1, 6):
            once(np.full(2, 1.0))
            twice(np.full(2, 10.0))
            (100 * w).sum().backward()
            once(np.full(2, 1000.0))
            snapshots.append((w.grad, 1121 * i))
    assert all(grad.tolist() == [expected] * 2 for grad, expected in snapshots)


def test_state_can_be_swapped_transposed_and_returned(backend):
    a, b = tm.Tensor([[1.0, 2.0], [3.0, 4.0]]), tm.Tensor(np.zeros((2, 2)))

    def turn():
        old = a.copy()
        a.data = b.T + a[0]
        b.data = old
        return old

    step, x, y = tm.jit(turn, backend), a.numpy(), b.numpy()
    for _ in range(6):
        assert step().tolist() == x.tolist()
        x, y = y.T + x[0], x
        assert (a.tolist(), b.tolist()) == (x.tolist(), y.tolist())


def test_a_graph_from_before_a_compiled_step_is_refused(backend):
    run = Run(lambda f: tm.jit(f, backend))
    run.train()
    loss, snapshot = run.model(np.ones((1, 3))).sum(), run.model.state_dict()
    values = {key: x.tolist() for key, x in snapshot.items()}
    run.train()
    assert values == {key: x.tolist() for key, x in snapshot.items()}
    with pytest.raises(RuntimeError, match="was changed"):
        loss.backward()


@pytest.mark.parametrize(
    ("loss_of", "error", "message"),
    [
        (F.cross_entropy, ValueError, "label 3"),
        (lambda out, y: out[np.arange(2), y].sum(), IndexError, "index 3"),
    ],
)
def test_bad_data_raises_before_any_state_changes(backend, loss_of, error, message):
    w, count = tm.Tensor(np.eye(3), requires_grad=True), tm.Tensor(0)
    adam = optim.Adam([w])

    def train(y):
        count.data = count + 1
        adam.zero_grad()
        loss_of(w[:2], y).backward()
        adam.step()

    step = tm.jit(train, backend)
    for _ in range(4):
        step(np.array([0, 2]))
    before = w.tolist(), w.grad.tolist(), count.item()
    with pytest.raises(error, match=message):
        step(np.array([1, 3]))
    assert (w.tolist(), w.grad.tolist(), count.item()) == before


def test_impure_ops_run_on_every_call_in_order(backend):
    log = []
    note = tm.Op("note", lambda x, tag: log.append((tag, x.item())) or x, None, pure=False)
    noise = tm.Op("noise", lambda: np.random.rand(), None, pure=False)

    def f(x):
        note(x * 2, tag="a")
        note(x, tag="b")
        note(x, tag="b")
        return noise()

    step = tm.jit(f, backend)
    assert len({step(np.array(float(i))).item() for i in range(5)}) == 5
    assert log == [entry for i in range(5) for entry in [("a", 2 * i), ("b", i), ("b", i)]]


def test_an_op_whose_shape_depends_on_values_is_named(backend):
    step = tm.jit(tm.Op("positives", lambda x: x[x > 0], None), backend)
    for _ in range(3):
        step(np.array([1.0, 2.0]))
    with pytest.raises(ValueError, match=r"positives gave float64 of shape \(1,\)"):
        step(np.array([1.0, -2.0]))


def test_threads_take_turns_in_one_step(backend):
    total, wrong = tm.Tensor(np.zeros(1000)), []

    def add(x):
        total.data = total + x
        return x * 2

    step = tm.jit(add, backend)

    def work(k):
        wrong.extend(y for _ in range(300) if set(y := step(np.full(1000, k)).tolist()) != {2 * k})

    threads = [threading.Thread(target=work, args=(float(k),)) for k in (1, 2, 3)]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
    finally:
        sys.setswitchinterval(interval)
    assert not wrong and set(total.tolist()) == {1800}


@pytest.mark.parametrize(
    ("layer", "name", "value", "expected"),
    [
        (nn.LeakyReLU, "negative_slope", 0.5, [[-1, -1], [4, 4]]),
        (nn.LeakyReLU, "slope", 0.25, [[-0.5, -0.5], [4, 4]]),
        (lambda: nn.Softmax(dim=0), "dim", 1, np.full((2, 2), 0.5)),
        (lambda: nn.Activation(tm.clip, min=0), "min", -1, [[-1, -1], [4, 4]]),
    ],
)
def test_a_setting_that_a_layer_looks_up_by_name_is_guarded(layer, name, value, expected):
    layer, x = layer(), np.array([[-2.0, -2.0], [4.0, 4.0]])
    step = tm.jit(lambda x: layer(x), "numpy")
    for _ in range(3):
        step(x)
    setattr(layer, name, value)
    assert_allclose(step(x).numpy(), expected)
