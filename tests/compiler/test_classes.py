"""State that is kept in classes, or in which attributes exist. Each gives 1, and then 3."""

import abc
import copy
import dataclasses
import itertools
import types

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tinygrad_math as tm
from tinygrad_math import nn


def a_singleton(_):
    class Singleton(type):
        instances = {}  # noqa: RUF012

        def __call__(cls):
            if cls not in cls.instances:
                cls.instances[cls] = super().__call__()
            return cls.instances[cls]

    config = Singleton("Config", (), {})
    config().k = 1
    return lambda x: x * config().k, lambda: setattr(config(), "k", 3)


def data_of_a_metaclass(_):
    meta = type("Meta", (type,), {"k": 1})
    box = meta("Box", (), {})
    return lambda x: x * box.k, lambda: setattr(meta, "k", 3)


def exchanged(box, holder):
    holder.spare = len
    return (
        lambda x: x * getattr(box, "k", 1),
        lambda: (delattr(holder, "spare"), setattr(holder, "k", 3)),
    )


def one_attribute_for_another_in_a_module(_):
    return exchanged(box := nn.ReLU(), box)


def one_attribute_for_another_in_a_namespace(_):
    return exchanged(box := types.SimpleNamespace(), box)


def one_attribute_for_another_in_a_class(_):
    return exchanged((kind := type("Box", (), {"spare": None}))(), kind)


def data_set_on_our_class(patch):
    patch.setattr(nn.Module, "k", 1, raising=False)
    layer = nn.ReLU()
    return lambda x: x * layer.k, lambda: patch.setattr(nn.Module, "k", 3)


def data_set_on_our_class_and_read_in_forward(patch):
    patch.setattr(nn.Module, "k", 1, raising=False)
    layer = type("Scale", (nn.Module,), {"forward": lambda self, x: x * self.k})()
    return lambda x: layer(x), lambda: patch.setattr(nn.Module, "k", 3)


def data_added_to_our_class(patch):
    layer = nn.ReLU()
    return (
        lambda x: x * getattr(layer, "k", 1),
        lambda: patch.setattr(nn.Module, "k", 3, raising=False),
    )


def made_by(kind):
    kind.k, box = 1, kind()
    return lambda x: x * getattr(box, "k", 0), lambda: setattr(kind, "k", 3)


def a_class_that_types_made(_):
    return made_by(types.new_class("Box"))


def a_class_that_abc_made(_):
    return made_by(type("Box", (abc.ABC,), {}))


def a_class_that_dataclasses_made(_):
    return made_by(dataclasses.make_dataclass("Box", []))


def other_bases(_):
    class Box(type("Old", (), {"k": lambda _: 1})):
        def k(self):
            return super().k()

    box, new = Box(), type("New", (), {"k": lambda _: 3})
    return lambda x: x * box.k(), lambda: setattr(Box, "__bases__", (new,))


@pytest.mark.parametrize(
    "make",
    [
        *(a_singleton, data_of_a_metaclass, one_attribute_for_another_in_a_module),
        *(one_attribute_for_another_in_a_namespace, one_attribute_for_another_in_a_class),
        *(data_set_on_our_class, data_set_on_our_class_and_read_in_forward),
        *(data_added_to_our_class, a_class_that_types_made, a_class_that_abc_made),
        *(a_class_that_dataclasses_made, other_bases),
    ],
)
def test_a_change_is_followed_and_the_step_still_compiles(make, monkeypatch, recordings, backend):
    f, change = make(monkeypatch)
    step = tm.jit(f, backend)
    assert [step(np.ones(())).item() for _ in range(8)] == [1] * 8
    change()
    assert [step(np.ones(())).item() for _ in range(8)] == [3] * 8 and len(recordings) <= 6


def test_a_metaclass_may_keep_what_the_step_never_uses(recordings):
    class Counting(type):
        made, numbers = [], itertools.count()

        def __call__(cls):
            cls.made.append(next(cls.numbers))
            return super().__call__()

    kind = Counting("Twice", (nn.Module,), {"forward": lambda _, x: 2 * x})
    step = tm.jit(kind(), "c")
    for _ in range(8):
        assert step(np.ones(())).item() == 2 and kind()
    assert len(recordings) == 2


def test_the_first_copy_of_a_model_needs_no_recording(recordings):
    model = type("Twice", (nn.Module,), {"forward": lambda _, x: 2 * x})()
    step = tm.jit(model, "c")
    for call in range(8):
        if call == 4:
            copy.deepcopy(model)
        assert step(np.ones(())).item() == 2
    assert len(recordings) == 2


def test_many_modules_in_reach_of_a_small_step(recordings):
    heads = nn.ModuleList(nn.Linear(2, 2) for _ in range(400))
    step = tm.jit(lambda x: heads[0](x), "numpy")
    for _ in range(4):
        assert_array_equal(step(np.zeros(2)).numpy(), heads[0].bias.numpy())
    assert len(recordings) == 2


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    "edit",
    [
        lambda array: setattr(array, "shape", (3, 2)),
        lambda array: setattr(array, "shape", (6,)),
        lambda array: setattr(array, "dtype", np.int64),
        lambda array: array.resize((1, 3), refcheck=False),
    ],
)
def test_a_tensors_array_that_is_reshaped_in_place(edit, backend):
    t = tm.Tensor(np.arange(6.0).reshape(2, 3))
    step = tm.jit(lambda: t.sum(0), backend)
    assert [step().tolist() for _ in range(8)] == [[3, 5, 7]] * 8
    edit(t.data)
    assert_array_equal(step().numpy(), t.data.sum(0), strict=True)
