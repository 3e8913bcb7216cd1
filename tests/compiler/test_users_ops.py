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
