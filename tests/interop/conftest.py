import numpy as np
import onnx
import onnxruntime
import pytest

import tinygrad_math as tm


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


@pytest.fixture
def exported(path):
    """Export a model, and return the file as a function that onnxruntime computes."""

    def export(model, example, **options):
        tm.export_onnx(model, example, path, **options)
        onnx.checker.check_model(path, full_check=True)
        session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])

        def run(*arrays):
            slots = [slot.name for slot in session.get_inputs()]
            outputs = session.run(None, dict(zip(slots, map(np.asarray, arrays), strict=True)))
            return outputs[0] if len(outputs) == 1 else outputs

        return run

    return export
