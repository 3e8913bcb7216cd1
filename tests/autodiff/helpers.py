import numpy as np

import tinygrad_math as tm


def leaf(data, dtype=None, name=None):
    return tm.Tensor(data, requires_grad=True, dtype=dtype, name=name)


def close(tensor, expected, rtol=1e-12, atol=0):
    """The tensor has the expected shape and values, and a NaN is never right."""
    assert isinstance(tensor, tm.Tensor)
    assert tensor.shape == np.shape(expected)
    np.testing.assert_allclose(tensor.numpy(), expected, rtol, atol, equal_nan=False)


def slopes(f):
    """The derivative of an elementwise function, or the gradient of a function's sum."""
    return tm.grad(lambda x: f(x).sum())
