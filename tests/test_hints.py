"""PyTorch's names that we lack raise an error with our spelling, and otherwise are just absent."""

import copy
import pickle

import numpy as np
import pytest

import tinygrad_math as tm
from tinygrad_math import nn, optim
from tinygrad_math.autodiff.interface.hints import HINTS


def owners(torch):
    return {
        "tm": torch,
        "nn": torch.nn,
        "F": torch.nn.functional,
        "init": torch.nn.init,
        "optim": torch.optim,
        "Tensor": torch.ones(2, 2),
        "Module": torch.nn.ReLU(),
        "Linear": torch.nn.Linear(1, 1),
    }


def test_each_hinted_name_is_absent_and_says_what_to_write():
    ours = owners(tm)
    listed = {owner: dir(x) for owner, x in ours.items()}
    for (owner, name), hint in HINTS.items():
        if owner in ours:
            assert name not in listed[owner], f"{owner}.{name} exists, and needs no hint"
            with pytest.raises(AttributeError) as caught:
                getattr(ours[owner], name)
            assert str(caught.value).endswith(f"has no attribute {name!r}. {hint}")


def test_each_hinted_name_is_pytorchs():
    theirs = owners(pytest.importorskip("torch"))
    asked = {name for owner, name in HINTS if owner in theirs}
    found = {name for owner, name in HINTS if owner in theirs and hasattr(theirs[owner], name)}
    assert asked == found


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("from tinygrad_math.optim import lr_scheduler", "optim.schedules"),
        ("from tinygrad_math.optim.lr_scheduler import StepLR", "optim.schedules"),
        ("from tinygrad_math.utils.data import DataLoader", "tm.fit"),
        ("from tinygrad_math.nn.utils import clip_grad_norm_", "optim.clip_grad_norm"),
        ("from tinygrad_math import nothing", "cannot import name"),
    ],
)
def test_an_import_gets_the_hint(statement, words):
    with pytest.raises(ImportError, match=words):
        exec(statement)


def test_a_tensors_method_on_data_gets_the_hint():
    p = nn.Parameter([1.0, 2.0])
    with pytest.raises(AttributeError, match=r"NumPy array.*nn\.init\.normal_"):
        p.data.normal_(0, 1)
    with pytest.raises(AttributeError, match="Use the tensor itself"):
        p.data.numpy()
    p.data.fill(3)
    assert type(p.data) is np.ndarray and p.tolist() == [3, 3]


class Placed(tm.Tensor):
    def __init__(self):
        super().__init__(1.0)
        self.device = "mine"


class Flagged(nn.Linear):
    def __init__(self):
        super().__init__(2, 3)
        self.cuda, self.in_features = False, 2

    @property
    def broken(self):
        return self.misspelt


def test_a_subclass_may_set_a_hinted_name():
    for again in (copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))):
        model = again(Flagged())
        assert (again(Placed()).device, model.cuda, model.in_features) == ("mine", False, 2)
    assert "cuda" in dir(model)
    del model.cuda
    assert not hasattr(model, "cuda")
    with pytest.raises(AttributeError, match="no GPU"):
        tm.ones(1).device = "cuda"


def test_other_errors_are_pythons_own():
    with pytest.raises(AttributeError, match="misspelt"):
        _ = Flagged().broken
    with pytest.raises(AttributeError, match=r"optim' has no attribute 'nothing'$"):
        _ = optim.nothing
    assert not hasattr(tm.Tensor, "__getattr__") and not hasattr(nn.Module, "__getattr__")
