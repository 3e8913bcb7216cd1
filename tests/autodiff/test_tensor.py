"""Making tensors, their dtypes, and talking to Python, NumPy and pandas."""

import math

import numpy as np
import pandas as pd
import pytest

import tinygrad_math as tm
from tests.autodiff.helpers import close, leaf

pytestmark = pytest.mark.filterwarnings("error")
GRID = np.array([[1.0, 2.0], [3.0, 4.0]])


@pytest.mark.parametrize(
    "data",
    [
        GRID.tolist(),
        ((1, 2), (3, 4)),
        GRID.astype(np.uint8),
        GRID.astype(">f8"),
        np.asfortranarray(GRID),
        np.repeat(GRID, 2, axis=1)[:, ::2],
        np.broadcast_to(GRID, (2, 2)),
        pd.DataFrame({"a": [1, 3], "b": [2.0, 4.0]}),
        pd.DataFrame({"a": [True, 3], "b": pd.array([2, 4], dtype="Int64")}),
    ],
)
def test_data_as_users_hold_it(data):
    x = leaf(data)
    assert x.dtype == np.float64 and x.data.flags.c_contiguous and x.data.flags.writeable
    (x * data).sum().backward()
    close(x.grad, GRID)
    close(x @ data, GRID @ GRID)
    close(tm.matmul(data, x), GRID @ GRID)
    close(data <= x, np.full((2, 2), True))
    close(data - x, 0 * GRID)


@pytest.mark.parametrize(
    ("data", "error", "words"),
    [
        ([[1, 2], [3]], ValueError, "not rectangular"),
        (["a"], TypeError, "Encode text"),
        ([1, None], TypeError, "contains None"),
        ([1j], TypeError, "complex"),
        (np.ma.masked_equal([1, 2], 2), ValueError, "masked"),
        ([leaf(1.0), leaf(2.0)], TypeError, "tm.stack"),
    ],
)
def test_bad_data_is_named(data, error, words):
    with pytest.raises(error, match=words):
        tm.Tensor(data)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("other", [0.1, 3, np.float64(0.1), np.int64(3), [0.1, 0.2], True])
def test_numbers_and_lists_never_widen_a_float(dtype, other):
    x = leaf([1, 2], dtype)
    results = [x * other, other * x, other - x, x**other, other**x, tm.maximum(x, other)]
    results += [tm.where(x > 1, other, x), x.clip(other), np.divide(other, x)]
    for y in results:
        assert y.dtype == dtype
        y.sum().backward()
        assert x.grad.dtype == dtype


def test_arrays_promote_as_in_numpy_and_gradients_come_back_in_the_input_s_dtype():
    x = leaf([1, 2], np.float32)
    y = x * np.array([0.1, 0.2])
    y.sum().backward()
    assert (y.dtype, x.grad.dtype) == (np.float64, np.float32)
    assert (tm.Tensor([1, 2]) / 2).tolist() == [0.5, 1.0]
    assert (tm.Tensor([1, 2], dtype=np.int8) * 2).dtype == np.int8
    assert not x.astype(int).requires_grad


def test_only_floats_have_gradients():
    with pytest.raises(TypeError, match="cannot have a gradient"):
        leaf([1], dtype=int)
    with pytest.raises(TypeError, match="cannot have a gradient"):
        tm.Tensor([1]).requires_grad = True


def test_the_graph_is_kept_only_where_a_gradient_is_needed():
    w, x = leaf(2.0), tm.Tensor(3.0)
    y = w * x
    assert y.op.name == "multiply" and y.inputs[0] is w and y.inputs[1] is x
    with tm.no_grad():
        silent = w * x
    for plain in (x * x, silent, y.detach(), y > 0):
        assert (plain.op, plain.inputs, plain.requires_grad) == (None, (), False)


@pytest.mark.parametrize(
    "take",
    [
        tm.Tensor.detach,
        tm.Tensor.copy,
        tm.Tensor.ravel,
        tm.Tensor.squeeze,
        tm.Tensor.numpy,
        lambda w: w.astype(w.dtype),
        lambda w: w.reshape(2),
        lambda w: w.T,
        lambda w: w[:],
        lambda w: w.sum(()),
        lambda w: tm.concatenate([w]),
        lambda w: tm.einsum("i->i", w),
        np.asarray,
    ],
)
def test_no_result_follows_a_later_update(take):
    w = leaf([1.0, 2.0])
    with tm.no_grad():
        before = take(w)
    w.data -= 1
    assert before.tolist() == [1.0, 2.0]


def test_three_ways_to_update_a_leaf():
    p = same = leaf([4.0], np.float32)
    (p * p).sum().backward()
    p.data -= 0.125 * p.grad
    with tm.no_grad():
        p -= 0.125 * p.grad
    assert p is same and p.tolist() == [2.0]
    p.data = np.array([7.0])
    assert (p.tolist(), p.dtype, p.requires_grad) == ([7.0], np.float32, True)


def test_writes_that_would_corrupt_a_graph_are_refused():
    p = leaf([1.0, 2.0])
    with pytest.raises(RuntimeError, match="no_grad"):
        p += 1
    with pytest.raises(TypeError, match=r"tm\.where.*tm\.stack"):
        p[0] = 1
    with pytest.raises(ValueError, match=r"shape \(3,\).*\(2,\)"):
        p.data = [1, 2, 3]
    with pytest.raises(ValueError, match=r"\.grad"):
        p.grad = 1.0
    with pytest.raises(RuntimeError, match="Only a leaf"):
        (p * 2).data = [0, 0]
    with pytest.raises(TypeError, match="cannot write into a tensor"):
        np.add([1, 1], 1, out=p)
    with pytest.raises(TypeError, match="cannot write into a tensor"):
        np.copyto(p, 0)
    with pytest.raises(TypeError, match="sin takes 1 input"):
        tm.sin([0.0, 0.0], p)  # NumPy would take p for the output
    assert p.tolist() == [1.0, 2.0]


def test_augmented_assignment_makes_a_new_node():
    x = leaf(2.0)
    y = first = x * x
    y += x
    y *= x
    y.backward()
    assert (first.item(), y.item(), x.grad.item()) == (4, 12, 16)


def test_stack_builds_a_matrix_from_nested_lists():
    def rotation(angle):
        return tm.stack([[angle.cos(), -angle.sin()], (angle.sin(), angle.cos()), [0, 1]])

    close(tm.jacobian(rotation)(0.0), [[0, -1], [1, 0], [0, 0]])
    assert rotation(leaf(0, np.float32)).dtype == np.float32


def test_python_protocols():
    x = leaf(GRID)
    assert len(x) == 2 and [row.tolist() for row in x] == GRID.tolist() and 3 in x
    assert {x: 1}[x] == 1 and (x == GRID).all() and x != "auto"
    assert f"{x.mean():.3f}" == "2.500" and f"{x[0]:.1f}" == "[1.0, 2.0]"
    assert ["a", "b"][tm.Tensor(1)] == "b" and int(x[1, 1]) == 4
    with pytest.raises(ValueError, match=r"\.any\(\)"):
        bool(x)
    with pytest.raises(TypeError, match="0-d"):
        iter(x.sum())


def test_repr_is_short():
    w = leaf([1.5, 2], np.float32, "w")
    assert repr(w) == "Tensor([1.5, 2. ], dtype=float32, name='w', requires_grad=True)"
    assert repr(leaf(0.0).exp()) == "Tensor(1., op=exp)"
    big = repr(tm.Tensor(np.zeros((100, 100))))
    assert len(big) < 250 and "shape=(100, 100)" in big


def test_dropping_a_gradient_by_way_of_float_warns_at_the_user_s_line():
    x, filled = leaf(3.0), np.zeros(2)
    with pytest.warns(UserWarning, match=r"tm\.stack") as caught:
        filled[0] = x * x
    assert filled[0] == 9 and caught[0].filename == __file__
    with pytest.warns(UserWarning, match="drops the gradient"):
        math.exp(x)
    with pytest.warns(UserWarning, match="drops the gradient"):
        tm.Tensor(x)
    with tm.no_grad():
        assert float(x) == 3


@pytest.mark.parametrize(
    "call",
    [
        np.asarray,
        np.unique,
        np.spacing,
        np.add.reduce,
        np.linalg.eigvals,
        lambda x: np.lexsort([x, x]),
        lambda x: np.linalg.qr(x, "raw")[0],
        lambda x: np.sum(x, initial=1),
        lambda x: np.where(x)[0],
        lambda x: np.add(x, 1, out=np.empty((2, 2))),
        lambda x: np.einsum(x, [0, 1], [1]),
    ],
)
def test_other_numpy_calls_work_unless_they_would_drop_a_gradient(call):
    np.testing.assert_array_equal(call(tm.Tensor(GRID)), call(GRID), strict=True)
    with pytest.raises(TypeError, match=r"drop the gradient.*detach"):
        call(leaf(GRID))


def test_pandas_keeps_the_matrix_product_to_itself_so_the_error_gives_the_way_round():
    with pytest.raises(TypeError, match=r"tm\.matmul"):
        pd.DataFrame(GRID) @ leaf(GRID)


def test_numpy_may_ask_for_a_shape():
    x = leaf(GRID)
    assert (np.shape(x), np.ndim(a=x), np.zeros_like(x).shape) == ((2, 2), 2, (2, 2))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: x + np.ones(2), ValueError, r"add: the shapes \(2, 3\) and \(2,\)"),
        (lambda x: x @ x, ValueError, r"matmul: the shapes \(2, 3\) and \(2, 3\)"),
        (lambda x: x.reshape(4), ValueError, r"reshape of shape \(2, 3\)"),
        (lambda x: x.sum(2), ValueError, "axis 2 is out of bounds"),
        (lambda x: x[:0].max(), ValueError, r"max of shape \(0, 3\)"),
        (lambda x: x.transpose(0), ValueError, "swapaxes"),
        (lambda x: x.broadcast_to(3), ValueError, "fewer axes"),
        (lambda x: tm.stack([x, x.T]), ValueError, r"\(2, 3\) and \(3, 2\)"),
        (lambda x: tm.concatenate([x, x.T]), ValueError, r"\(2, 3\) and \(3, 2\)"),
        (lambda x: tm.einsum("ij,jk", x, x), ValueError, "lengths 3 and 2"),
        (lambda x: tm.einsum("i", x), ValueError, "a letter to each axis"),
        (lambda x: x.norm(3), ValueError, "ord=3"),
        (lambda x: x[[0, 2]], IndexError, "index 2 is out of bounds"),
        (lambda x: x[[0.5]], IndexError, "integer or boolean"),
        (lambda x: x.backward(), ValueError, r"shape \(2, 3\).*\.sum\(\)"),
        (lambda x: x.backward([1, 2, 3]), ValueError, r"\(3,\).*\(2, 3\)"),
        (lambda x: x.detach().sum().backward(), RuntimeError, "requires_grad=True"),
        (lambda x: tm.gradients(x.sum(), [x.detach()]), ValueError, r"xs\[0\]"),
    ],
)
def test_bad_input_names_its_cause_and_changes_nothing(call, error, words):
    x = leaf(np.ones((2, 3)))
    with pytest.raises(error, match=words):
        call(x)
    assert x.grad is None and (x.numpy() == 1).all()
