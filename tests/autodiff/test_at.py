"""`t.at[index]` against NumPy's assignment and `np.add.at`."""

import numpy as np
import pandas as pd
import pytest

import tinygrad_math as tm
from tests.autodiff.helpers import close, leaf
from tests.autodiff.table_arrays import updated
from tests.autodiff.test_compiled import every_back_end, third_call

pytestmark = pytest.mark.filterwarnings("error")
both_ways = pytest.mark.parametrize("how", ["set", "add"])

X = np.arange(24.0).reshape(2, 3, 4)
ROWS = np.array([True, False, True])
KEYS = [
    (),
    np.s_[1, -1, 2],
    np.s_[None, ..., ::-2],
    np.s_[:, 3:],
    ([],),
    ([1, 0, 1, -1],),
    np.s_[[[0], [1]], :, [1, 1, 0]],
    np.s_[1, :, np.array([0, 0])],
    (X % 5 == 0,),
    (X < 0,),
    (X[..., 0] > 5,),
    np.s_[:, ROWS],
    np.s_[1, ROWS, 1:],
    np.s_[0, :, X[0, 0] != 1],
    np.s_[..., ROWS, None, :],
    np.s_[[1, 1], ROWS],
    (np.array(True),),
    (np.array(False), 1),
]


@both_ways
@pytest.mark.parametrize("key", KEYS, ids=lambda key: " ".join(str(key).split())[:50])
@pytest.mark.parametrize("wrap", [np.asarray, tm.Tensor])
def test_any_index_with_values_of_any_shape(key, wrap, how):
    ours = tuple(wrap(part) if isinstance(part, np.ndarray) else part for part in key)
    shape, x = X[key].shape, tm.Tensor(X)
    for start in range(len(shape) + 1):
        v = 100.0 + np.arange(np.prod(shape[start:], dtype=int)).reshape(shape[start:])
        close(updated(how, x, ours, v), updated(how, X, key, v))
    close(x, X)


def test_only_the_last_write_to_a_place_gets_its_gradient():
    x, v = leaf([1.0, 2.0, 3.0]), leaf([4.0, 5.0, 6.0])
    x.at[[0, 2, 0]].set(v).backward([10, 20, 30])
    close(x.grad, [0, 20, 0])
    close(v.grad, [0, 30, 10])


def test_what_is_overwritten_leaves_no_nan_in_the_value_or_the_gradient():
    x, v = leaf([0.0, 4.0]), leaf([0.0, 9.0])
    with np.errstate(all="ignore"):
        y = (1 / x).at[[0, 0]].set(tm.log(v))
        y.sum().backward()
    close(y, [np.log(9), 0.25])
    close(x.grad, [0, -1 / 16])
    close(v.grad, [0, 1 / 9])


@both_ways
@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float32])
def test_the_dtype_is_kept(dtype, how):
    x, v = np.array([0, 1, 0], dtype), np.array([1, 0, 1], dtype)
    result = updated(how, tm.Tensor(x), [2, 2, 0], v.astype(float) if dtype == np.float32 else v)
    np.testing.assert_array_equal(result.numpy(), updated(how, x, [2, 2, 0], v), strict=True)


@every_back_end
def test_a_mask_and_an_index_may_change_between_compiled_calls(backend):
    def f(arguments):
        x, i, number = arguments
        x = updated("set", x, x > 0, np.array([7.0, 8.0]))
        return updated("add", updated("set", x, i, number), x < 0, number)

    def arguments(call):
        return np.roll([1.0, -2, 3, -4, -5], call), np.array([call, 1]), 0.5 + call

    close(third_call(f, backend, arguments), f(arguments(2)))


def test_a_frame_keeps_its_own_at_under_jit():
    frame = pd.DataFrame({"a": [1.0, 2.0]}, index=[5, 6])
    with pytest.warns(tm.NotCompiledWarning, match="frame's own .at"):
        assert tm.jit(lambda data: data.at[6, "a"])(frame) == 2


def test_mistakes_are_named():
    x = tm.Tensor([1.0, -2.0, 3.0])
    with pytest.raises(TypeError, match=r"t\.at\[index\]\.set"):
        x[0] = 1
    with pytest.raises(ValueError, match="selects 2 elements, but 3"):
        x.at[x > 0].set(x)
    with pytest.raises(ValueError, match=r"shape \(3,\) do not broadcast to the shape \(2,\)"):
        x.at[1:].add(x)
    with pytest.raises(TypeError, match="cut off fractions"):
        x.astype(int).at[0].set(0.5)
    with pytest.raises(OverflowError):
        tm.Tensor([1], dtype=np.uint8).at[0].set(300)
    for key in (3, [0, -4], tm.Tensor([True, False])):
        with pytest.raises(IndexError):
            x.at[key].set(0)
