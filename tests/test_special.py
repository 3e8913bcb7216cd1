"""Special functions in their tails and at their edges. Their ordinary values are in the table."""

import mpmath
import numpy as np
import pytest
import scipy.special

import tinygrad_math as tm
from tests.autodiff.helpers import close, leaf, slopes
from tests.autodiff.test_compiled import third_call
from tinygrad_math import special

pytestmark = pytest.mark.filterwarnings("error")
every_back_end = pytest.mark.parametrize("backend", ["eager", "c"])
SIZES = np.r_[1e-300, 1e-8, 0.3, 0.5, 0.5 + 1e-9, 1, 2, 2.9, 3.1, 17.5, 25, 170.5, 1e6 + 0.5, 1e15]
LINE = np.r_[0, SIZES, -SIZES, np.inf, -np.inf, np.nan]


def evaluated(f, backend, x):
    x = tm.Tensor(x)
    return f(x) if backend == "eager" else third_call(f, backend, lambda call: x)


@every_back_end
def test_values_over_the_whole_line(backend):
    names = "gamma gammaln digamma erfc erfcx ndtr log_ndtr logit log_expit entr erfcinv i1e"
    found = evaluated(lambda x: {k: getattr(special, k)(x) for k in names.split()}, backend, LINE)
    for name, values in found.items():
        expected = getattr(scipy.special, name)(LINE)
        np.testing.assert_allclose(values.numpy(), expected, 1e-12, 1e-305, err_msg=name)


@every_back_end
def test_functions_of_two_arguments(backend):
    points = np.array([0, 1e-3, 0.5, 1, 3, 3 + 1e-9, 200, 1e12, -0.3, -1.4, -1, -3, np.nan])
    names = ["betaln", "beta", "xlogy", "xlog1py", "rel_entr"]
    found = evaluated(
        lambda x: {k: getattr(special, k)(x[:, None], x) for k in names}, backend, points
    )
    for name, values in found.items():
        expected = getattr(scipy.special, name)(points[:, None], points)
        np.testing.assert_allclose(values.numpy(), expected, 1e-11, 1e-15, err_msg=name)


@every_back_end
def test_three_derivatives_of_log_ndtr_in_both_tails(backend):
    points = [-1e8, -300, -40, -4.3, -4.2, -1, 0, 2, 9, 30]
    first = slopes(special.log_ndtr)
    orders = [first, slopes(first), slopes(slopes(first))]
    found = evaluated(lambda x: [f(x) for f in orders], backend, points)
    with mpmath.workdps(60):
        for n, values in enumerate(found):
            exact = [mpmath.diff(lambda x: mpmath.npdf(x) / mpmath.ncdf(x), x, n) for x in points]
            close(values, np.array(exact, float), 1e-10)


def test_a_weight_of_zero_has_no_derivatives_in_y_even_at_zero():
    def likelihood(p):
        return special.xlogy([0, 2], p) + special.xlog1py([3, 0], -p)

    close(slopes(likelihood)([0.0, 1]), [-3, 2])
    close(slopes(slopes(likelihood))([0.0, 1]), [-3, -2])


def test_a_branch_not_taken_gives_no_nan():
    close(slopes(lambda x: tm.where(x > 0, special.gammaln(x), 0))([0.0, 1]), [0, -np.euler_gamma])


def test_numpy_s_i0_and_integers():
    close(slopes(np.i0)([0.0, 2]), scipy.special.i1([0, 2]))
    close(special.gammaln([1, 4]), [0, np.log(6)])


def test_what_is_missing_raises():
    with pytest.raises(NotImplementedError, match="last argument only"):
        special.gammainc(leaf(2.0), 1.0).backward()
    with pytest.raises(TypeError, match="drop the gradient"):
        scipy.special.j0(leaf(2.0))
    with pytest.raises(ValueError, match="whole number"):
        special.polygamma(0.5, 1.0)
    with pytest.raises(ValueError, match="must exceed"):
        special.multigammaln(1.0, 3)
