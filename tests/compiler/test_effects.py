"""What a step does to Python's state, a replay does too. Arguments mean what they mean outside."""

import collections
import copy
import dataclasses
import json
import numbers

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import tinygrad_math as tm
from tinygrad_math import nn, optim

ONE = np.ones(1)


def test_a_log_gets_every_entry(backend, recordings):
    log, w = [], tm.Tensor(1.0, requires_grad=True)
    sgd = optim.SGD([w], 0.25)

    @tm.jit(backend=backend)
    def step(k):
        sgd.zero_grad()
        loss = w * w
        loss.backward()
        sgd.step()
        log.append(1)
        log.append({"loss": loss, "k": k})

    for k in range(10):
        step(float(k))
    assert log[::2] == [1] * 10 and len(recordings) == 2
    assert [(x["loss"].item(), x["k"]) for x in log[1::2]] == [(0.25**k, k) for k in range(10)]
    assert {type(x["k"]) for x in log[1::2]} == {float}


class Recurrent(nn.Module):
    def __init__(self):
        self.cell, self.state, self.sizes = nn.Linear(2, 2), None, []

    def forward(self, x):
        h, total = self.state or (tm.Tensor(np.zeros(2)), 0.0)
        self.h = tm.tanh(self.cell(x + h))
        self.state = self.h.detach(), total + x
        self.parts = []
        self.parts.append(self.h)
        self.sizes.append(len(x))
        return self.h


def test_tensors_kept_in_attributes(backend, recordings):
    def history(wrap):
        tm.manual_seed(0)
        model, seen = Recurrent().astype("float64"), []
        sgd = optim.SGD(model.parameters(), 0.1)

        @wrap
        def step(x):
            sgd.zero_grad()
            (model(x) ** 2).sum().backward()
            sgd.step()

        for i in range(24):
            if i % 6 == 0:
                model.state = None
            step(tm.Tensor([1.0, i / 10]))
            assert model.parts[0] is model.h and model.sizes == [2] * (i + 1)
            seen += [model.h, model.h.grad, *model.state]
        return [x.tolist() for x in seen]

    assert_allclose(history(lambda f: tm.jit(f, backend)), history(lambda f: f), 1e-12)
    assert len(recordings) <= 6


def test_variables_that_swap_and_grow(backend, recordings):
    a, b = tm.Tensor(0.0), tm.Tensor(1.0)

    @tm.jit(backend=backend)
    def step():
        nonlocal a, b
        a, b = b, a + b

    kept = []
    for _ in range(9):
        before = b
        step()
        assert a is before
        kept.append(a)
    assert [x.item() for x in kept] == [1, 1, 2, 3, 5, 8, 13, 21, 34] and len(recordings) == 2


def test_a_parameter_that_each_step_makes_anew(backend, recordings):
    held = {"w": tm.Tensor(8.0, requires_grad=True)}

    @tm.jit(backend=backend)
    def step():
        (held["w"] ** 2).backward()
        held["w"] = tm.Tensor((held["w"] - held["w"].grad / 4).detach(), requires_grad=True)

    assert [step() or held["w"].item() for _ in range(5)] == [4, 2, 1, 0.5, 0.25]
    assert len(recordings) == 2


def test_a_stored_graph_can_still_be_differentiated():
    w, terms = tm.Tensor(1.0, requires_grad=True), []
    step = tm.jit(lambda k: terms.append(w * k))
    with pytest.warns(tm.NotCompiledWarning, match=r"graph in 'terms'.*detach"):
        for k in (1.0, 2.0, 3.0, 4.0):
            step(k)
    sum(terms).backward()
    assert w.grad.item() == 10


def subtracting(p):
    p.data -= 0.25 * p.grad


def through_data(p):
    p.data -= 0.25 * p.grad.data


def assigning(p):
    p.data = p.data - p.grad / 4


def with_a_call(p):
    p.data += tm.minimum(-p.grad, 0) / 4


@pytest.mark.parametrize("update", [subtracting, through_data, assigning, with_a_call])
def test_descent_by_hand(update, backend, recordings):
    w = tm.Tensor([8.0], requires_grad=True, dtype="float32")

    @tm.jit(backend=backend)
    def step():
        w.grad = None
        (w * w).sum().backward()
        update(w)

    assert [step() or w.item() for _ in range(5)] == [4, 2, 1, 0.5, 0.25]
    assert (len(recordings), w.dtype) == (2, np.float32)


def test_an_update_in_place_keeps_the_array(backend):
    w = tm.Tensor(np.zeros(3))
    held = w.data

    def f():
        w.data += 1

    step = tm.jit(f, backend)
    assert [step() or held[0] for _ in range(5)] == [1, 2, 3, 4, 5]


def test_a_compiled_part_that_counts_is_not_repeated_by_predict():
    count = tm.Tensor(0.0)
    tick = tm.jit(lambda: setattr(count, "data", count + 1), "numpy")

    class Force(nn.Linear):
        def forward(self, x):
            tick()
            return tm.gradients(super().forward(x).sum(), [self.bias])[0]

    model = Force(1, 1)
    with pytest.warns(tm.NotCompiledWarning, match="under predict"):
        assert [(model.predict(ONE).item(), count.item()) for _ in range(5)] == [
            (1, i + 1) for i in range(5)
        ]


@pytest.mark.parametrize("kind", [float, numbers.Real, np.floating, int, list])
@pytest.mark.parametrize("k", [2.0, np.float32(2), [2.0]])
def test_isinstance_compiles(kind, k):
    step = tm.jit(lambda x, k: x * isinstance(k, kind), "numpy")
    assert [step(ONE, k).item() for _ in range(4)] == [isinstance(k, kind)] * 4


def growing(a):
    a.append(a[0] + 1)
    a[0] = 7.0
    return len(a) + a[0] + a[-1]


@pytest.mark.parametrize(
    ("use", "value"),
    [
        (lambda k: type(k) is float, 2.0),
        (lambda k: isinstance(k, tm.Tensor), 2.0),
        (lambda k: hasattr(k, "shape"), 2.0),
        (lambda k: {2.0: 5}.get(k, 0), 2.0),
        (lambda a: len(a + a), [1.0, 2.0]),
        (lambda a: len(list(a) + a[1:]), [1, 2]),
        (lambda a: len(2 * a[0]), [[1, 2]]),
        (lambda a: (a == [1, 2]) + (a != 1) + (a < [1, 3]), [1, 2]),
        (lambda a: a.index(2) + len(a.copy() + a), [1, 2]),
        (growing, [1.0]),
    ],
)
def test_numbers_and_lists_do_what_they_do_outside(use, value):
    step, plain = tm.jit(lambda x, a: x * use(a)), copy.deepcopy(value)
    with pytest.warns(tm.NotCompiledWarning) as caught:
        for _ in range(4):
            assert step(ONE, value).item() == use(plain) and value == plain
    assert len(caught) == 1


def test_a_frame_with_its_columns_swapped_is_refused():
    frame = pd.DataFrame({"a": [1.0, 3.0], "b": [20.0, 10.0]})
    model = nn.Standardize.fit(frame)
    step = tm.jit(lambda x: model(x), "numpy")
    for _ in range(4):
        assert_allclose(step(frame).numpy(), [[-1, 1], [1, -1]], 1e-6)
    with pytest.raises(ValueError, match="another order"):
        step(frame[["b", "a"]])
    with pytest.warns(tm.NotCompiledWarning, match="data frame's own"):
        assert tm.jit(lambda x: tm.sum(x["b"]) + tm.sum(x.a))(frame).item() == 34


def test_the_eager_backend_records_nothing(recordings):
    step, model = tm.jit(lambda x: x * x.item(), "eager"), nn.Linear(1, 1)
    assert [step(np.array(i)).item() for i in range(4)] == [0, 1, 4, 9]
    settings = {"optimizer": optim.SGD(model.parameters(), 0.1), "progress": False}
    history = tm.fit(
        model, [[1.0]], [[2.0]], loss=nn.functional.mse_loss, epochs=50, backend="eager", **settings
    )
    assert history["loss"][-1] < 1e-6 and not recordings and step.source is None


@pytest.mark.parametrize(
    "use",
    [
        lambda d: (d - d.mean()) / d.std(),
        lambda d: (2 * d).sum(),
        lambda d: d[0],
        lambda d: d[1] * pd.Series({1: 1.0, 0: 10.0}),
        lambda d: sum(d[name][0] for name in d),
    ],
)
def test_a_frame_gives_what_pandas_gives(use):
    frame, step = pd.DataFrame([[1.0, 2.0], [5.0, 3.0]], index=[1, 0]), tm.jit(use)
    with pytest.warns(tm.NotCompiledWarning, match="data frame's own"):
        for _ in range(3):
            assert_allclose(step(frame).numpy(), use(frame))


def test_writing_into_an_array_argument_reaches_the_caller_unless_a_module_has_copied_it():
    def descend(w):
        w -= 0.5 * w
        w[0] = isinstance(w, np.ndarray)
        return w

    class Shift(nn.Module):
        def forward(self, x):
            x += 1
            return x

    w, step, model = np.full(2, 16.0), tm.jit(descend), tm.jit(Shift())
    with pytest.warns(tm.NotCompiledWarning, match="Writing into an array"):
        assert [step(w).tolist() for _ in range(3)] == [[1, 8], [1, 4], [1, 2]]
    assert [model(w).tolist() for _ in range(3)] == [[2, 3]] * 3 and w.tolist() == [1, 2]


def test_errors_are_raised_and_caught_as_outside(backend):
    def careful(k):
        try:
            return 1 / k
        except ZeroDivisionError:
            return -1.0

    step, bare = tm.jit(careful, backend), tm.jit(lambda k: 1 / k, backend)
    assert [step(k) for k in (1.0, 2.0, 4.0, 0.0, 8.0)] == [1, 0.5, 0.25, -1, 0.125]
    assert [bare(k) for k in (1.0, 2.0, 4.0)] == [1, 0.5, 0.25]
    with pytest.raises(ZeroDivisionError):
        bare(0.0)


def test_the_items_of_a_list_keep_their_types():
    step = tm.jit(lambda x, a: x * a[0] * len(range(a[1])) * (a[2] is True))
    with pytest.warns(tm.NotCompiledWarning, match="tuple for sizes"):
        assert [step(ONE, [0.5, 4, True]).item() for _ in range(3)] == [2] * 3


def test_no_stand_in_is_left_behind():
    window, step = collections.deque(), tm.jit(lambda k, a: window.append(Record(k, a)))
    with pytest.warns(tm.NotCompiledWarning):
        for k in range(4):
            step(k / 2, [1.0])
    assert json.dumps([vars(x) for x in window][1]) == '{"k": 0.5, "a": [1.0]}'
    assert {type(value) for x in window for value in vars(x).values()} == {float, list}


@dataclasses.dataclass
class Record:
    k: float
    a: list


def test_a_list_that_is_stored_twice_stays_one_list():
    held = Record(0.0, [])

    def f(x):
        held.k = held.a = [2 * x]

    step = tm.jit(f)
    with pytest.warns(tm.NotCompiledWarning):
        assert all(step(ONE) is None and held.k is held.a for _ in range(5))


def test_a_graph_that_is_kept_for_another_step_survives():
    g, d, kept = *(tm.Tensor(2.0, requires_grad=True) for _ in range(2)), {}

    @tm.jit
    def step():
        kept["fake"] = g * g
        (d * kept["fake"].detach()).backward()

    with pytest.warns(tm.NotCompiledWarning, match="graph in"):
        for _ in range(5):
            step()
            kept["fake"].backward()
    assert g.grad.item() == 20


def test_momentum_by_hand_and_a_log_for_each_epoch(backend, recordings):
    params = [tm.Tensor(1.0, requires_grad=True) for _ in range(2)]
    speeds, history = [tm.Tensor(0.0), tm.Tensor(0.0)], collections.defaultdict(list)

    @tm.jit(backend=backend)
    def step():
        loss = params[0] + 2 * params[1]
        loss.backward()
        for i, p in enumerate(params):
            speeds[i] = speeds[i] / 2 + p.grad
            p.data -= speeds[i]
            p.grad = None
        losses.append(loss)
        history["w"].append(params[0].detach())

    for _ in range(20):
        losses = []
        step(), step()
    path = [1 - 2 * n + 2 - 2.0 ** (1 - n) for n in range(1, 41)]
    assert_allclose([w.item() for w in history["w"]], path)
    assert_allclose([x.item() for x in losses], [5 * w - 2 for w in path[-3:-1]])
    assert len(recordings) <= 4
