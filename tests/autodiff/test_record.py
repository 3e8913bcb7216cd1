"""`tm.record`: what a program holds, how it prints, and what calling it gives."""

import numpy as np
import pytest

import tinygrad_math as tm
from tests.autodiff.helpers import close, leaf
from tests.autodiff.table import CASES
from tinygrad_math import nn, optim
from tinygrad_math.autodiff.program import first_difference
from tinygrad_math.nn import functional as F

X = np.arange(6.0).reshape(3, 2) / 4


def ops_of(program):
    return [node.op.name for node in program.nodes if node.op]


def test_a_program_has_inputs_outputs_state_scopes_and_lines():
    layer = nn.Linear(2, 4)

    def f(x):
        return {"y": tm.tanh(layer(x)), "rows": len(x)}

    program = tm.record(f, X.astype(np.float32))
    [x], [y] = program.inputs, program.outputs
    assert (x.shape, y.shape, y.dtype) == ((3, 2), (3, 4), np.float32)
    assert ops_of(program) == ["linear", "tanh"] and program.result == {"y": y, "rows": 3}
    assert [id(s.tensor) for s in program.state] == [id(layer.weight), id(layer.bias)]
    assert not any(s.new_value for s in program.state)
    assert y.inputs[0].inputs == (x, *(s.value for s in program.state))
    assert y.inputs[0].scope.module is layer and y.scope is None
    assert y.line == f"{__file__}:{f.__code__.co_firstlineno + 1}"


def test_it_prints_one_op_to_a_line():
    w = leaf([1.0, 2.0], name="w")
    lines = [x.split("  #")[0] for x in str(tm.record(lambda x: (2 * x @ w).sum(), X)).split("\n")]
    assert lines == [
        "v0: float64[3, 2] = input",
        "v1: float64[3, 2] = multiply(2.0, v0)",
        "v2: float64[2] = state",
        "v3: float64[3] = matmul(v1, v2)",
        "v4: float64 = sum(v3, axis=(0,), keepdims=False)",
        "return v4",
    ]


def test_the_listing_grows_in_step_with_the_graph():
    def squarings(x, n):
        for _ in range(n):
            x = x * x
        return x

    few, many = (str(tm.record(squarings, 1.0, n)) for n in (12, 1200))
    assert (few.count("\n"), many.count("\n")) == (13, 1201) and len(many) < 120 * len(few)


def test_names_and_large_constants_stay_on_their_line():
    odd = tm.Op("two\nlines", lambda x, note: x, None)
    x = tm.Tensor([1.0], name="a\nb")
    listing = str(tm.record(lambda x: odd(x + np.ones((500, 500)), note="c\nd" * 999), x))
    assert listing.count("\n") == 4 and len(listing) < 800


@pytest.mark.parametrize("case", CASES, ids=str)
def test_a_program_of_any_op_gives_on_new_inputs_what_its_function_gives(case):
    program, new = tm.record(case, *case.inputs(np.float64)), case.inputs(np.float64, seed=1)
    if program.escapes:
        with pytest.raises(ValueError, match="recorded run only"):
            program(*new)
    else:
        expected = case(*map(tm.Tensor, new))
        np.testing.assert_array_equal(program(*new).numpy(), expected.numpy(), strict=True)


def test_floats_and_nested_arguments_are_inputs_and_ints_are_fixed():
    program = tm.record(lambda p, k, n: k * p["a"] ** n + p["b"][0], {"a": X, "b": (X,)}, 2.0, 3)
    close(program({"a": X + 1, "b": (-X,)}, 0.5, 3), 0.5 * (X + 1) ** 3 - X)
    with pytest.raises(ValueError, match="fixed argument 3, not 4"):
        program({"a": X, "b": (X,)}, 2.0, 4)
    with pytest.raises(TypeError, match="nested as when it was recorded"):
        program({"a": X}, 2.0, 3)
    with pytest.raises(ValueError, match=r"shape \(2, 2\).*shape \(3, 2\)"):
        program({"a": X[:2], "b": (X,)}, 2.0, 3)


def test_one_tensor_passed_twice_is_two_inputs():
    x = tm.Tensor(1.0)
    close(tm.record(lambda a, b: a - b, x, x)(5.0, 2.0), 3.0)


def test_state_is_read_as_it_is_at_each_call():
    w = tm.Tensor(2.0)
    program = tm.record(lambda x: w * x, X)
    w.data = 5.0
    close(program(X), 5 * X)


def test_a_recorded_training_step_goes_on_training():
    def trained(recorded):
        tm.manual_seed(0)
        model = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3), nn.Dropout(0.3), nn.Linear(3, 1))
        adam = optim.Adam(model.parameters(), lr=0.1)

        def step(x):
            adam.zero_grad()
            F.mse_loss(model(x), x[:, :1]).backward()
            adam.step()

        again = tm.record(step, X) if recorded else step(tm.Tensor(X)) or step
        for k in range(1, 4):
            again(tm.Tensor(X * k))
        return model.state_dict()

    ours, plain = trained(True), trained(False)
    for name in plain.keys() - {"0.bias", "1.running_mean"}:  # Adam magnifies their zero's rounding
        np.testing.assert_allclose(ours[name].numpy(), plain[name].numpy(), 1e-4, 1e-5)


def test_state_that_is_swapped_is_read_before_it_is_written():
    a, b = tm.Tensor(1.0), tm.Tensor(2.0)

    def swap():
        a.data, b.data = b + 0, a + 0

    tm.record(swap)()
    assert (a.item(), b.item()) == (1, 2)


def test_a_program_can_be_differentiated_and_compiled():
    program = tm.record(lambda x: x**3 * x.detach(), 1.0)
    assert tm.grad(program)(2.0).item() == 24 and tm.grad(tm.grad(program))(2.0).item() == 24
    compiled = tm.jit(program, backend="numpy")
    assert [compiled(tm.Tensor(x)).item() for x in (1.0, 2.0, 3.0, 4.0)] == [1, 16, 81, 256]


def test_a_float_argument_keeps_its_gradient_where_it_meets_float32():
    program = tm.record(lambda k: (k * k * tm.Tensor(X, dtype=np.float32)).sum(), 1.0)
    assert program(2.0).dtype == np.float32 and tm.grad(program)(2.0).item() == 4 * X.sum()


def test_a_recorded_gradient_is_right_elsewhere_and_never_differentiates_to_a_false_zero():
    program = tm.record(tm.grad(lambda x: x**3), 1.0)
    close(program(2.0), 12.0)
    with pytest.raises(RuntimeError, match="would lose a gradient"):
        tm.grad(program)(2.0)


@pytest.mark.parametrize("f", [lambda x: x if x > 0 else -x, lambda x: x * x.item()])
def test_a_run_that_python_steered_is_not_repeated(f):
    program = tm.record(f, tm.Tensor(1.0))
    with pytest.raises(ValueError, match=r"recorded run only.*test_record.py"):
        program(-1.0)


def test_bad_uses_are_refused():
    with pytest.raises(TypeError, match="takes a function"):
        tm.record(X)
    with pytest.raises(ValueError, match="assigns to its argument"):
        tm.record(lambda x: setattr(x, "data", x + 1), X)
    with pytest.raises(TypeError, match="cannot make the Linear"):
        tm.record(lambda: nn.Linear(1, 1))()


def test_a_recording_inside_a_recording_is_seen_by_both():
    inner = []
    outer = tm.record(lambda x: inner.append(tm.record(tm.sin, x)) or inner[0](tm.exp(x)), X)
    assert ops_of(inner[0]) == ["sin"]
    close(outer(2 * X), np.sin(np.exp(2 * X)))


def _repeated(x, body, times):
    for _ in range(times):
        x = body(x).numpy()
    return x


repeat = tm.Op("repeat", _repeated, None)


def test_an_op_may_hold_a_program():
    def looping(function):
        body = tm.record(function, X)
        return tm.record(lambda x: repeat(repeat(x, body=body, times=2), body=body, times=1), X)

    program = looping(tm.cos)
    close(program(X + 1), np.cos(np.cos(np.cos(X + 1))))
    listing = str(program)
    assert listing.count("body=program1") == 2 and listing.count("= cos(v0)") == 1
    assert first_difference(program, looping(tm.cos)) is None
    assert "test_record.py" in first_difference(program, looping(tm.sin))


def test_a_nested_program_must_be_self_contained():
    w = leaf(2.0)
    for function in (lambda x: w * x, nn.Dropout()):
        with pytest.raises(ValueError, match="must take every tensor as an argument"):
            repeat(X, body=tm.record(function, X), times=1)


@pytest.mark.parametrize("at_first", [True, False])
def test_a_step_refuses_parameters_that_were_frozen_or_thawed(at_first):
    w, u = leaf(1.0), leaf(1.0)
    w.requires_grad, sgd = at_first, optim.SGD([w, u], 0.1)
    program = tm.record(lambda: sgd.zero_grad() or (w * u).backward() or sgd.step())
    w.requires_grad, before = not at_first, (w.item(), u.item())
    with pytest.raises(ValueError, match=r"requires_grad .* Record it again"):
        program()
    assert (w.item(), u.item()) == before


def test_an_argument_that_is_also_written_as_state_is_refused():
    w = leaf([1.0, 2.0])

    def slope(x):
        w.grad = None
        (x * w).sum().backward()
        return w.grad

    program = tm.record(slope, np.ones(2))
    close(program(w.detach()), [1, 2])
    for attempt in (lambda: program(w), lambda: tm.record(slope, w)):
        with pytest.raises(ValueError, match="under another name"):
            attempt()


def test_a_shape_that_follows_the_values_and_a_mask_in_place_of_indices_are_refused():
    distinct, x = tm.Op("distinct", np.unique, None), np.array([1.0, 2.0, 3.0])
    with pytest.raises(ValueError, match=r"gave the shape \(2,\), but \(3,\)"):
        tm.record(lambda x: distinct(x).var(), x)([1.0, 3.0, 3.0])
    with pytest.raises(ValueError, match="Input 1 is bool"):
        tm.record(lambda x, i: x[i], x, np.arange(3))(x, x > 1)
