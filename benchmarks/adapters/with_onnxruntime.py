import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from ..processes import THREADS
from ..workloads import Workload


def make(workload: Workload, threaded: bool = False):
    nodes, weights, last = [], [], "x"
    for i, (w, b) in enumerate(workload.weights()):
        if i:
            nodes.append(helper.make_node(workload.activation.title(), [last], [last := f"h{i}"]))
        weights += [numpy_helper.from_array(w, f"w{i}"), numpy_helper.from_array(b, f"b{i}")]
        nodes.append(
            helper.make_node("Gemm", [last, f"w{i}", f"b{i}"], [last := f"z{i}"], transB=1)
        )
    x, y = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, (workload.batch, workload.sizes[i]))
        for name, i in [("x", 0), (last, -1)]
    )
    graph = helper.make_graph(nodes, "mlp", [x], [y], weights)
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 20)])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS if threaded else 1
    run, outputs = onnxruntime.InferenceSession(model.SerializeToString(), options).run, [last]
    return lambda x: run(outputs, {"x": x})[0], workload.batches()
