"""A mean in float16 of more terms than float16 can count."""

import numpy as np
import pytest

import tinygrad_math as tm
from tinygrad_math.nn import functional as F

pytestmark = pytest.mark.filterwarnings("error")

RNG, ROWS = np.random.default_rng(0), 70_000
Z = RNG.normal(0, 2, (ROWS, 2)).astype(np.float16)
P = np.float16([[0.25, 0.75], [1, 0]])[RNG.integers(0, 2, ROWS)]
LABELS = RNG.integers(0, 2, ROWS)
PADDED = np.r_[-100, LABELS[1:]]

LOSSES = [
    ("mse_loss", P, {}),
    ("mse_loss", P, {"weight": P + 1}),
    ("l1_loss", P, {}),
    ("huber_loss", P, {}),
    ("binary_cross_entropy_with_logits", P, {}),
    ("kl_div", P, {"reduction": "batchmean"}),
    ("cross_entropy", P, {}),
    ("cross_entropy", LABELS, {}),
    ("cross_entropy", LABELS, {"weight": np.float16([1, 2])}),
    ("cross_entropy", PADDED, {}),
    ("nll_loss", PADDED, {}),
]


@pytest.mark.parametrize(("name", "target", "options"), LOSSES)
def test_it_is_pytorchs_in_float64(name, target, options):
    torch = pytest.importorskip("torch")

    def theirs(x):
        if isinstance(x, str):
            return x
        return torch.tensor(x.astype(np.float64) if x.dtype.kind == "f" else x)

    z = -abs(Z) if name in ("kl_div", "nll_loss") else Z
    ours, wide = tm.Tensor(z, requires_grad=True), theirs(z).requires_grad_()
    loss = getattr(F, name)(ours, target, **options)
    reference = getattr(torch.nn.functional, name)
    expected = reference(wide, theirs(target), **{k: theirs(x) for k, x in options.items()})
    loss.backward()
    expected.backward()
    assert loss.dtype == np.float16 and loss.item() == pytest.approx(expected.item(), 2e-3)
    np.testing.assert_allclose(ours.grad.numpy(), wide.grad, 0.01, 2e-7)  # they are subnormal


def test_softmax_and_its_kin_over_as_many_classes():
    z = np.zeros(ROWS, np.float16)
    logs = [tm.logsumexp(z), -F.log_softmax(z)[0], F.cross_entropy(z[None], [3])]
    assert [x.numpy() for x in logs] == [np.float16(np.log(ROWS))] * 3
    assert F.softmax(z)[0].numpy() == np.float16(1 / ROWS)
