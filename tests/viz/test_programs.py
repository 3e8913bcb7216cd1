"""The picture of a recorded program."""

import numpy as np
import pytest

import tinygrad_math as tm
from tinygrad_math import nn, optim
from tinygrad_math.viz import style

X = np.ones((5, 2), np.float32)


def test_it_shows_ops_shapes_modules_and_parameters(see):
    picture = see(tm.record(nn.MLP([2, 3, 1], "tanh"), tm.Tensor(X, name="x")))
    assert len(picture.nodes) == 8 and len(picture.edges) == 7 and not picture.overlaps()
    assert picture.node("tanh").after("shape") == "5 × 3"
    assert picture.node("0.weight").after("shape") == "3 × 2"
    assert ["MLP"] in [frame.words for frame in picture.frames]
    assert not any("value" in node.words or "grad" in node.words for node in picture.nodes)


def test_ops_that_need_no_gradient_are_there_and_every_output_is_marked(see):
    program = tm.record(lambda x: (x > 2, tm.exp(x)), X)
    picture = see(program)
    assert picture.between("input", "greater") and picture.between("2", "greater")
    assert tm.draw(program).source.count(style.OUTPUT) == 2


def test_a_training_step_shows_what_it_writes(see):
    w = tm.Tensor(1.0, requires_grad=True, name="w")
    sgd = optim.SGD([w], 0.1)
    picture = see(tm.record(lambda: (w * w).backward() or sgd.step()))
    assert picture.between("w", "new w") and picture.node("new w.grad")


def test_a_long_program_folds_and_an_empty_one_is_refused(see):
    assert "hidden" in see(tm.record(lambda x: sum(tm.sin(x + i) for i in range(300)), X)).caption
    assert len(see(tm.record(lambda x: x, X)).nodes) == 1
    with pytest.raises(ValueError, match="nothing to draw"):
        tm.draw(tm.record(lambda: None))
    with pytest.raises(ValueError, match="are for drawing a model"):
        tm.draw(tm.record(tm.sin, X), x=X)
