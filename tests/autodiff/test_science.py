"""The rows of table_science.py against NumPy and SciPy, finite differences, and compiled."""

import numpy as np
import pytest

import tinygrad_math as tm
from tests.autodiff import test_ops, test_record
from tests.autodiff.table_science import CASES, reference, spelled
from tests.autodiff.test_compiled import third_call, value_and_gradients
from tinygrad_math.autodiff.ops import matrices, transcendental

pytestmark = pytest.mark.filterwarnings("error")
every_case = pytest.mark.parametrize("case", CASES, ids=str)
CONSTANT = ("matrix_rank", "matrix_power0")


def near(found, expected, dtype, case):
    atol = 100 * np.finfo(dtype).eps * (1 + np.abs(expected).max(initial=0))
    np.testing.assert_allclose(found.numpy(), expected, 0, atol, False, str(case), strict=True)


@every_case
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_value_is_numpy_s_or_scipy_s_in_either_spelling(case, dtype):
    arrays = case.inputs(dtype)
    expected = case.function(reference, *(x.astype(float) for x in arrays))
    expected = expected.astype(dtype) if expected.dtype.kind == "f" else expected
    near(case(*test_ops.leaves(arrays)), expected, dtype, case)
    near(case.function(spelled, *test_ops.leaves(arrays)), expected, dtype, case)


@pytest.mark.parametrize("case", [x for x in CASES if x.name not in CONSTANT], ids=str)
def test_derivatives(case):
    test_ops.test_first_and_second_derivatives_match_finite_differences(case)
    test_ops.test_float32_derivatives_stay_float32_and_follow_float64(case)


@every_case
def test_a_program_reads_no_value_and_serves_new_inputs(case):
    assert not tm.record(case, *case.inputs(float)).escapes
    test_record.test_a_program_of_any_op_gives_on_new_inputs_what_its_function_gives(case)


@pytest.mark.parametrize(("backend", "dtype"), [("c", "f8"), ("c", "f4"), ("numpy", "f8")])
def test_compiled(backend, dtype):
    cases = (
        CASES if dtype == "f8" else list({case.name: case for case in CASES[::-1]}.values())[::2]
    )

    def run(inputs):
        return [value_and_gradients(case, xs) for case, xs in zip(cases, inputs, strict=True)]

    def inputs(call):
        return [[tm.Tensor(x) for x in case.inputs(dtype, call)] for case in cases]

    results = third_call(run, backend, inputs)
    for case, found, expected in zip(cases, results, run(inputs(2)), strict=True):
        for a, b in zip(found, expected, strict=True):
            near(a, b.numpy(), dtype, case)


def test_the_table_reaches_every_function_and_primitive():
    names = " ".join(case.name for case in CASES) + " cho_factor"  # which cho_solve's rows call
    assert not [name for name in tm.linalg.__all__ + tm.special.__all__ if name not in names]
    reached = set()
    for case in CASES:
        program = tm.record(lambda *xs, f=case: value_and_gradients(f, xs), *case.inputs(float))
        reached.update(node.op for node in program.nodes)
    defined = {x for x in vars(transcendental).values() if isinstance(x, tm.Op)}
    assert defined | set(matrices.OVER_MATRICES) <= reached
