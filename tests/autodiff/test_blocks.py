"""A block is its formula, whether it runs as many ops or is kept as one."""

import numpy as np

import tinygrad_math as tm
from tinygrad_math.autodiff.internal import Block, keeping_blocks

powers = Block("test_powers", lambda x, keep, n: (x**n * keep, x + 1), outputs=2)
X, KEEP = np.array([2.0, 3.0]), tm.Tensor([True, False])


def f(x):
    return sum(y.sum() for y in powers(x, KEEP, n=3))


def test_it_is_one_node_only_on_request():
    assert powers.op not in [node.op for node in tm.record(f, X).nodes]
    with keeping_blocks():
        assert powers.op in [node.op for node in tm.record(f, X).nodes]


def test_a_kept_block_has_the_derivatives_of_its_formula():
    with keeping_blocks():
        assert f(tm.Tensor(X)).item() == 8 + 3 + 4
        assert tm.grad(f)(X).tolist() == [13, 1]
        assert tm.hessian(f)(X).tolist() == [[12, 0], [0, 0]]
        assert tm.jvp(f, X, np.ones(2))[1].item() == 14
        assert tm.vmap(tm.grad(f))(np.stack([X, X - 1])).tolist() == [[13, 1], [4, 1]]
