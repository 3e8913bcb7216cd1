"""A user's op with a C expression or an expansion fuses like a built-in one."""

import numpy as np
import pytest

import tinygrad_math as tm

X = np.linspace(-2, 2, 600)


def cube(runs, **fields):
    def forward(x, scale=1):
        runs.append(1)
        return scale * x**3

    rule = [lambda g, out, x, scale=1: g * 3 * scale * x * x]
    return tm.Op("cube", forward, rule, elementwise=True, **fields)


def settled(f, *args, backend="c"):
    compiled = tm.jit(f, backend=backend)
    for _ in range(3):
        compiled(*args)
    return compiled


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "fields",
    [{"c": "{scale} * {0} * {0} * {0}"}, {"expansion": lambda x, scale: scale * x * x * x}],
)
def test_it_joins_its_neighbours_in_one_loop(fields, dtype):
    op, x = cube(runs := [], **fields), X.astype(dtype)
    compiled = settled(lambda x: tm.tanh(op(x + 1, scale=0.5)), x)
    runs.clear()
    np.testing.assert_allclose(compiled(-x).numpy(), np.tanh(0.5 * (1 - x) ** 3), 1e-5, 1e-7)
    assert not runs and compiled.source.count("KERNEL(k") == 1


def test_its_gradient_compiles_on_both_back_ends(backend):
    op = cube([], c="{0} * {0} * {0}")
    compiled = settled(tm.grad(lambda x: tm.sin(op(x)).sum()), X, backend=backend)
    np.testing.assert_allclose(compiled(X / 2).numpy(), np.cos(X**3 / 8) * 0.75 * X**2, atol=1e-12)


def test_a_setting_that_the_c_ignores_leaves_the_work_to_the_forward():
    op = cube([], c="{0} * {0} * {0}")
    np.testing.assert_allclose(settled(lambda x: op(x, scale=2), X)(-X).numpy(), -2 * X**3)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"c": "{0} * {0}"}, "cube: on trial inputs its C expression gives"),
        ({"c": "{0} * * {0}"}, "cube: c=.* does not build"),
        ({"c": "{0} * {1}"}, "cube: c=.* does not build"),
        ({"c": "{0} * {"}, "cube: c=.* does not build"),
        ({"expansion": lambda x: abs(x) ** 3}, "cube: on trial inputs its expansion gives"),
        ({"expansion": lambda x: x.sum()}, r"cube: its expansion gives the shape \(\)"),
    ],
)
def test_a_form_that_is_not_the_forward_is_refused(fields, message):
    with pytest.raises(ValueError, match=message):
        settled(cube([], **fields), abs(X))


@pytest.mark.parametrize(
    ("x", "level"),
    [(np.uint8(127), 127.5), (np.uint8(127), 300), (np.float32(0.7), np.float64(0.7))],
)
def test_a_setting_is_never_rounded_to_the_operands_dtype(x, level):
    op = tm.Op("above", lambda x, level: x >= level, None, elementwise=True, c="{0} >= {level}")
    x = np.full(9, x)
    assert not settled(lambda x: op(x, level=level), x)(x).numpy().any()


def logit(p):
    if ((p <= 0) | (p >= 1)).any():
        raise ValueError("not a probability")
    return np.log(p / (1 - p))


@pytest.mark.parametrize(
    ("forward", "x", "fields"),
    [
        (logit, np.full(3, 0.2), {"c": "log({0})"}),
        (logit, np.full(3, 0.2), {"expansion": tm.log}),
        (lambda x: np.maximum(x, x / 10), np.ones(()), {"expansion": tm.relu}),
        (lambda x: np.clip(x, 0, 20), X, {"expansion": tm.relu}),
        (lambda x: 1e-7 * x**3, X.astype(np.float32), {"c": "1e-7 * {0} * {0}"}),
    ],
)
def test_slips_are_found_in_narrow_domains_scalars_far_values_and_small_ones(forward, x, fields):
    with pytest.raises(ValueError, match="on trial inputs"):
        settled(tm.Op("slip", forward, None, elementwise=True, **fields), x)


def test_a_form_that_could_not_be_tried_is_said_to_be_unchecked():
    op = tm.Op("far", lambda x: np.log(x - 99), None, expansion=lambda x: tm.log(x - 99))
    with pytest.warns(UserWarning, match="used unchecked"):
        np.testing.assert_allclose(settled(op, X + 200)(X + 300).numpy(), np.log(X + 201))


def test_right_forms_pass_on_integers_and_in_mixed_precision():
    rest = tm.Op("rest", np.fmod, None, elementwise=True, c={"int": "{0} % {1}"})
    assert settled(lambda a: rest(a, 4), np.arange(6))(-np.arange(6)).tolist()[-2:] == [0, -1]
    op, k, x = cube([], c="{scale} * {0} * {0} * {0}"), np.sqrt(2), X.astype(np.float32)
    np.testing.assert_allclose(settled(lambda x: op(x, scale=k), x)(x).numpy(), k * x**3, 1e-6)


def test_expansions_that_use_each_other_end():
    first = tm.Op("first", np.exp, None, expansion=lambda x: second(x))
    second = tm.Op("second", np.exp, None, expansion=first)
    np.testing.assert_allclose(settled(first, X)(-X).numpy(), np.exp(-X))
