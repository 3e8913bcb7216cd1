"""Each row of the table of layers against PyTorch and onnxruntime, and under every transform."""

import numpy as np
import onnx
import onnxruntime
import pytest

import tinygrad_math as tm
from tinygrad_math import nn

from . import table_attention, table_dense, table_images, table_sequences

CASES = [*table_dense.CASES, *table_images.CASES, *table_sequences.CASES, *table_attention.CASES]
LAYERS = [case for case in CASES if type(case.make(nn)).__name__ != "Function"]

pytestmark = pytest.mark.filterwarnings("error::tinygrad_math.NotCompiledWarning")


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.name)


def leaves(y):
    if isinstance(y, tuple | list):
        return [leaf for part in y for leaf in leaves(part)]
    return [] if y is None else [y]


def is_float(x):
    return "float" in str(x.dtype)


def ours(case, dtype="float64"):
    """The layer, with none of its state left at a special value such as 0 or 1."""
    tm.manual_seed(0)
    model, rng = case.make(nn).astype(dtype).train(case.training), np.random.default_rng(1)
    state = {name: x.numpy() for name, x in model.state_dict().items()}
    for x in filter(is_float, state.values()):
        x += rng.uniform(-0.3, 0.3, x.shape)
    model.load_state_dict(state)
    return model


def called(case, model, inputs, tensor=tm.Tensor, dtype="float64"):
    def keyword(x):
        return tensor(x.astype(dtype) if is_float(x) else x)

    keywords = {k: keyword(x) if isinstance(x, np.ndarray) else x for k, x in case.keywords.items()}
    return leaves(model(*inputs, **keywords))


def derivatives(case, model, inputs, tensor, gradients, order):
    """The outputs, the gradients of a sum of them, and at order 2 those of a sum of gradients."""

    def total(ys):
        weights = [np.random.default_rng(2).normal(size=tuple(y.shape)) for y in ys]
        return sum((y * tensor(w) + y * y).sum() for y, w in zip(ys, weights, strict=True))

    xs = [*filter(is_float, inputs), *(p for _, p in sorted(model.named_parameters()))]
    found = last = called(case, model, inputs, tensor)
    for level in range(order):
        last = gradients(total(last), xs, level + 1 < order)
        found = [*found, *last]
    return found


def by_torch(case, order):
    """PyTorch's derivatives, and then the state that it is left with."""
    torch = pytest.importorskip("torch")
    model = case.make(torch.nn).double().train(case.training)
    model.load_state_dict({k: torch.tensor(x.numpy()) for k, x in ours(case).state_dict().items()})
    inputs = [torch.tensor(x, requires_grad=is_float(x)) for x in case.arrays()]

    def gradients(y, xs, again):
        return torch.autograd.grad(y, xs, create_graph=again, materialize_grads=True)

    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        found = derivatives(case, model, inputs, torch.tensor, gradients, order)
    return [x.detach().numpy() for x in [*found, *state(model)]]


def by_us(case, model, order):
    def gradients(y, xs, again):
        return tm.gradients(y, xs, create_graph=again, allow_unused=True)

    def run():
        return derivatives(case, model, inputs, tm.Tensor, gradients, order)

    inputs = [tm.Tensor(x, requires_grad=is_float(x)) for x in case.arrays()]
    return run


def state(model):
    return [x for _, x in sorted(model.state_dict().items())]


def assert_close(found, expected, tolerance=1e-8):
    for a, b in zip(found, expected, strict=True):
        a, b = (x.numpy() if isinstance(x, tm.Tensor) else x for x in (a, b))
        np.testing.assert_allclose(a, b, tolerance, tolerance, equal_nan=False, strict=True)


@each(CASES)
@pytest.mark.parametrize("order", [1, 2])
def test_values_and_gradients_match_pytorch(case, order):
    model = ours(case)
    assert_close([*by_us(case, model, order)(), *state(model)], by_torch(case, order))


@each(CASES)
def test_c_matches_pytorch(case):
    model = ours(case)
    start, step = model.state_dict(), tm.jit(by_us(case, model, 1), backend="c")
    for _ in range(4):
        model.load_state_dict(start)
        found = step()
    assert step._budget.eager_calls <= 3
    assert_close([*found, *state(model)], by_torch(case, 1))


@each([case for case in CASES if not case.training])
def test_vmap_matches_a_loop(case):
    def outputs_and_gradients(*inputs):
        def total(parameters):
            def model(*args, **keywords):
                return nn.functional_call(layer, parameters, args, keywords)

            ys = called(case, model, inputs)
            return sum((y * y).sum() for y in ys), ys

        parameters = dict(layer.named_parameters())
        if not parameters:
            return total({})[1]
        gradients, ys = tm.grad(total, has_aux=True)(parameters)
        return [*ys, *gradients.values()]

    layer, rows = ours(case), [case.arrays(seed) for seed in range(3)]
    looped = [[y.numpy() for y in outputs_and_gradients(*map(tm.Tensor, row))] for row in rows]
    mapped = tm.vmap(outputs_and_gradients)(*map(np.stack, zip(*rows, strict=True)))
    assert_close(mapped, list(map(np.stack, zip(*looped, strict=True))))


@each(LAYERS)
def test_load_builds_it_again(case, tmp_path):
    model = ours(case)
    tm.save(model, tmp_path / "layer.safetensors")
    loaded, inputs = tm.load(tmp_path / "layer.safetensors"), case.arrays()
    assert repr(loaded) == repr(model)
    assert_close(called(case, loaded, inputs), called(case, model, inputs), 0)


@each([case for case in CASES if not case.training])
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype, tolerance", [("float32", 1e-4), ("float64", 1e-7)])
def test_onnxruntime_agrees(case, dtype, tolerance, tmp_path):
    def arrays(seed):
        return [x.astype(dtype) if is_float(x) else x for x in case.arrays(seed)]

    def function(*inputs):
        return called(case, model, inputs, dtype=dtype)

    model, path = ours(case, dtype), tmp_path / "layer.onnx"
    tm.export_onnx(function, tuple(arrays(0)), path, free_batch=case.batch_first)
    onnx.checker.check_model(path, full_check=True)
    if dtype == "float32":
        assert {node.op_type for node in onnx.load(path).graph.node} >= set(case.onnx)
    inputs = [np.concatenate([x, x[:1]]) if case.batch_first else x for x in arrays(1)]
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    feed = {slot.name: x for slot, x in zip(session.get_inputs(), inputs, strict=True)}
    assert_close(session.run(None, feed), function(*map(tm.Tensor, inputs)), tolerance)
