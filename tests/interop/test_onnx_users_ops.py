"""A user's op exports by its ONNX name or its expansion, if that computes its forward."""

import numpy as np
import onnx
import pytest

import tinygrad_math as tm

X = np.linspace(-2, 2, 12, dtype=np.float32).reshape(4, 3)


def leaky(**fields):
    return tm.Op("leaky", lambda x, alpha: np.where(x > 0, x, alpha * x), None, **fields)


def test_keyword_arguments_become_attributes(exported, path):
    op = leaky(onnx="LeakyRelu")
    run = exported(lambda x: op(x, alpha=0.25), X)
    np.testing.assert_allclose(run(-X[:2]), np.maximum(-X[:2], -X[:2] / 4))
    assert "LeakyRelu" in [node.op_type for node in onnx.load(path).graph.node]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_expansion_serves_where_there_is_no_name(exported, dtype):
    op, x = leaky(expansion=lambda x, alpha: tm.maximum(x, alpha * x)), X.astype(dtype)
    np.testing.assert_allclose(exported(lambda x: op(x, alpha=0.5), x)(x), np.maximum(x, x / 2))


def test_several_outputs(exported):
    def forward(x, axis, num_outputs):
        return np.split(x, num_outputs, axis)

    split = tm.Op("split", forward, None, outputs=3, onnx="Split")
    last, first = exported(lambda x: split(x, axis=1, num_outputs=3)[::-2], X)(X[:2])
    assert (first == X[:2, :1]).all() and (last == X[:2, 2:]).all()


def test_a_wrong_name_is_refused_though_the_example_would_hide_it(path):
    op = tm.Op("size", np.abs, None, onnx="Relu")
    with pytest.raises(ValueError, match="size: on trial inputs its ONNX operator gives 0"):
        tm.export_onnx(op, abs(X), path)
    with pytest.raises(ValueError, match="cannot run 'Nonesuch' for the op 'size'"):
        tm.export_onnx(tm.Op("size", np.abs, None, onnx="Nonesuch"), X, path)
    assert not path.exists()
