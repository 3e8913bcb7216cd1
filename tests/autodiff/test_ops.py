"""The table of ops against NumPy and against finite differences."""

import numpy as np
import pytest

import tinygrad_math as tm
from tests.autodiff.table import CASES, NOT_IN_NUMPY, numpy, ours
from tinygrad_math.autodiff.backward import ancestors
from tinygrad_math.autodiff.ops import elementwise, indexing, products, reductions, shapes

pytestmark = pytest.mark.filterwarnings("error")
every_case = pytest.mark.parametrize("case", CASES, ids=str)
DIFFERENTIABLE = [
    case for case in CASES if case.function(numpy, *case.inputs(float)).dtype.kind == "f"
]


def leaves(arrays):
    return [tm.Tensor(x, requires_grad=True) for x in arrays]


@every_case
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_forward_is_numpy_s(case, dtype):
    arrays = case.inputs(dtype)
    inputs = leaves(arrays)
    result, expected = case(*inputs), case.function(numpy, *arrays)
    tolerance = 20 * np.finfo(dtype).eps
    np.testing.assert_allclose(result.numpy(), expected, tolerance, tolerance, strict=True)
    assert not any(np.shares_memory(result.data, x.data) for x in inputs)


@every_case
def test_numpy_s_spelling_records_the_same_graph(case):
    spelling = type(numpy)(**vars(numpy) | {name: getattr(ours, name) for name in NOT_IN_NUMPY})
    inputs = leaves(case.inputs(float))
    result, expected = case.function(spelling, *inputs), case(*inputs)
    assert [x.op for x in ancestors(result)[0]] == [x.op for x in ancestors(expected)[0]]
    np.testing.assert_array_equal(result.numpy(), expected.numpy())


@pytest.mark.parametrize("case", DIFFERENTIABLE, ids=str)
def test_first_and_second_derivatives_match_finite_differences(case):
    # The sine makes the gradient that reaches the op depend on the inputs too.
    tm.check_gradients(lambda *xs: tm.sin(case(*xs)), *case.inputs(float), order=2)


@pytest.mark.parametrize("case", DIFFERENTIABLE, ids=str)
def test_float32_derivatives_stay_float32_and_follow_float64(case):
    def derivatives(arrays):
        xs = leaves(arrays)
        y = tm.sin(case(*xs)).sum()
        y.backward()
        firsts = tm.gradients(y, xs, create_graph=True)
        seconds = tm.gradients(sum((g * x).sum() for g, x in zip(firsts, xs, strict=True)), xs)
        return [*(x.grad for x in xs), *firsts, *seconds]

    arrays = case.inputs(np.float32)
    doubles = derivatives([x.astype(float) for x in arrays])
    for single, double, x in zip(derivatives(arrays), doubles, arrays * 3, strict=True):
        assert (single.dtype, single.shape) == (np.float32, x.shape)
        scale = 1 + np.abs(double.numpy()).max(initial=0)
        np.testing.assert_allclose(single.numpy(), double.numpy(), atol=5e-5 * scale)


def test_the_table_reaches_every_primitive_of_the_engine():
    reached = set()
    for case in CASES:
        inputs = case.inputs(np.float32)
        y = case(*leaves(inputs))
        reached.update(node.op for node in ancestors(y)[0])
        reached.update(node.op for node in tm.record(case, *inputs).nodes)
        if y.requires_grad:
            xs = [x for x in ancestors(y)[1] if x.requires_grad]
            for g in tm.gradients(tm.sin(y).sum(), xs, create_graph=True):
                reached.update(node.op for node in ancestors(g)[0])
    modules = [elementwise, indexing, products, reductions, shapes]
    defined = {x for module in modules for x in vars(module).values() if isinstance(x, tm.Op)}
    assert len(defined) > 60
    assert defined <= reached
