import numpy as np
import pandas as pd
import pytest

import tinygrad_math as tm
from tinygrad_math import nn


def test_rows_have_the_shapes_and_counts_of_the_layers():
    model = nn.Sequential(nn.Conv2d(1, 6, 5), nn.Flatten(), nn.MLP([6 * 4 * 4, 7, 2]))
    model[0].requires_grad = False
    printed, table = repr(model), tm.summary(model, np.zeros((3, 1, 8, 8)))
    assert [row[:5] for row in table.rows] == [
        ("x", "input", 0, [(3, 1, 8, 8)], 0),
        ("0", "Conv2d", 0, [(3, 6, 4, 4)], 6 * 25 + 6),
        ("1", "Flatten", 0, [(3, 96)], 0),
        ("2", "MLP", 0, [(3, 2)], 97 * 7 + 8 * 2),
        ("0", "Linear", 1, [(3, 7)], 97 * 7),
        ("1", "ReLU", 1, [(3, 7)], 0),
        ("2", "Linear", 1, [(3, 2)], 8 * 2),
        ("", "output", 0, [(3, 2)], 0),
    ]
    assert repr(table).startswith("Sequential: 851 parameters, 695 trainable")
    assert repr(table).count("frozen") == 1 and repr(model) == printed
    assert len(tm.summary(model, np.zeros((3, 1, 8, 8)), depth=1).rows) == 5


def test_a_repeat_has_the_gradient_of_each_copy():
    model = nn.Sequential(*(nn.Linear(4, 4) for _ in range(3)))
    for layer in model:
        layer.weight.data = 3 * np.eye(4)
    _, row, _ = tm.summary(model, np.ones((1, 4)), loss=tm.sum).rows
    assert (row.name, row.copies, row.parameters) == ("0–2", 3, 20)
    assert row.gradients == pytest.approx([18, 6, 2])


def test_any_spelling_of_the_batch_gives_one_table():
    model, x = nn.MLP([2, 3, 1]), np.arange(8).reshape(2, 4)[:, ::2]
    tables = {repr(tm.summary(model, x)) for x in (x, x.tolist(), 1.0 * x, pd.DataFrame(x))}
    assert len(tables) == 1


def test_names_stay_text_in_a_notebook():
    table = tm.summary(nn.Linear(2, 1), tm.Tensor([[1, 2]], name="<script>"))
    assert "&lt;script&gt;" in table._repr_html_() and "<script>" not in table._repr_html_()


def test_what_is_no_model_is_refused():
    with pytest.raises(TypeError, match=r"must be an nn\.Module"):
        tm.summary(tm.tanh, [1.0])
