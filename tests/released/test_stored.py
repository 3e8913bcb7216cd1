"""What a release pickled or saved opens whole, and goes on working."""

import pickle
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import tinygrad_math as tm
from tests.released import stored
from tests.released.stored import FRAME, POINT, X
from tinygrad_math import nn

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")

FILES = {}
for path in sorted(Path(__file__).parent.glob("v*_*/stored.zip")):
    with zipfile.ZipFile(path) as archive:
        FILES |= {(path.parent.name, name): archive.read(name) for name in archive.namelist()}

FIRST_OPS = """
    abs add arctan astype binary_cross_entropy_with_logits broadcast_to clip concatenate copy cos
    cosh cross_entropy cumsum direction divide erf exp expm1 index linear log log1p log_softmax
    logsumexp matmul max maximum mean min minimum mse_loss multiply negative norm pow power relu
    reshape scatter sigmoid sign sin sinh softmax softplus sqrt square step subtract sum tan tanh
    transpose where
"""


def each(*patterns):
    """Run a test on the files of these names, from every release."""
    cases = [
        pytest.param(Path(name).name, data, id=f"{release}-{Path(name).name}")
        for (release, name), data in FILES.items()
        if any(map(Path(name).match, patterns))
    ]
    assert cases, patterns
    return pytest.mark.parametrize(("name", "data"), cases)


def assert_same(a, b):
    """Within float32's rounding, since another machine did the stored object's arithmetic."""
    if isinstance(b, dict):
        assert list(a) == list(b)
        assert_same(list(a.values()), list(b.values()))
    elif isinstance(b, list | tuple):
        for x, y in zip(a, b, strict=True):
            assert_same(x, y)
    elif isinstance(b, tm.Tensor):
        assert (type(a), a.name, a.requires_grad) == (type(b), b.name, b.requires_grad)
        assert_same(a.numpy(), b.numpy())
    elif isinstance(b, np.ndarray | float) and np.asarray(b).dtype.kind == "f":
        assert_allclose(a, b, rtol=1e-4, atol=1e-5, strict=True)
    else:
        np.testing.assert_equal(a, b)


def nodes(root):
    found, seen = [root], {id(root)}
    for node in found:
        for x in node.inputs:
            if id(x) not in seen:
                seen.add(id(x))
                found.append(x)
    return found


def central_differences(f, point, h=1e-6):
    def value(x):
        return f(tm.Tensor(x, requires_grad=True)).item()

    steps = h * np.eye(point.size).reshape(-1, *point.shape)
    return np.reshape([value(point + d) - value(point - d) for d in steps], point.shape) / (2 * h)


@each("tensors/every_op")
def test_a_graph_through_every_op(name, data):
    x, y = pickle.loads(data)
    inner = [node for node in nodes(y) if node.op is not None]
    assert {node.op.name for node in inner} >= set(FIRST_OPS.split())
    assert_same([x, y], stored.TENSORS[name]())
    slope = central_differences(stored.through_every_op, POINT)
    assert_allclose(x.grad.numpy(), slope, rtol=1e-6)
    kept = [node.grad for node in inner]
    assert y.grad.item() == 1
    y.backward()
    assert_allclose(x.grad.numpy(), 2 * slope, rtol=1e-6)
    assert_same(kept, [node.grad for node in inner])


@each("tensors/every_op")
def test_a_loaded_graph_has_second_derivatives_and_can_be_drawn_and_stored(name, data):
    def curvature(x, y):
        (slope,) = tm.gradients(y, [x], create_graph=True)
        return tm.gradients((slope * POINT).sum(), [x])[0].numpy()

    x, y = pickle.loads(data)
    expected = curvature(*stored.TENSORS[name]())
    assert_allclose(curvature(x, y), expected)
    assert_allclose(curvature(*pickle.loads(pickle.dumps((x, y)))), expected)
    assert "digraph" in tm.draw(y).source


@each("tensors/user_op")
def test_a_graph_through_a_user_s_ops(name, data):
    x, y = pickle.loads(data)
    assert_allclose(y.item(), 2 * (POINT**4).sum())
    assert_allclose(x.grad.numpy(), 8 * POINT**3)
    (slope,) = tm.gradients(y, [x], create_graph=True)
    assert_allclose(tm.gradients(slope.sum(), [x])[0].numpy(), 24 * POINT**2)
    y.backward()
    assert_allclose(x.grad.numpy(), 16 * POINT**3)
    product = y.inputs[0]
    cube = product.inputs[0]
    assert cube.args == {"scale": 2.0}
    for op, original in [(product.op, stored.PRODUCT), (cube.op, stored.CUBE)]:
        for field in ("name", "forward", "gradients", "elementwise", "pure"):
            assert getattr(op, field) == getattr(original, field)
    compiled = tm.jit(lambda z: product.op(cube.op(z), z), backend="numpy")
    for k in range(4):
        assert_allclose(compiled(POINT + k).numpy(), (POINT + k) ** 4)


@each("tensors/stale")
def test_a_stale_graph_stays_stale(name, data):
    with pytest.raises(RuntimeError, match="was changed"):
        pickle.loads(data).backward()


@each("tensors/jit_result")
def test_a_compiled_result_still_knows_that_it_has_no_graph(name, data):
    y = pickle.loads(data)
    assert_allclose(y.numpy(), POINT + np.sin(POINT) ** 2)
    assert y.op is None and not y.requires_grad
    with pytest.raises(RuntimeError, match="compiled function"):
        y.sum().backward()


@each("tensors/leaves")
def test_leaves(name, data):
    leaves = pickle.loads(data)
    assert_same(leaves, stored.leaves())
    assert [x.dtype for x in leaves] == [x.dtype for x in stored.leaves()]
    assert (leaves[0].unit, leaves[0].grad.tolist()) == ("metres", [3, 4])


def behaviour(model):
    """All that a module shows, before and after one more pass."""
    seen = [repr(model), [(k, type(m), m.training) for k, m in model.named_modules()]]
    seen += [model.state_dict(), dict(model.named_parameters()), model.predict(X)]
    model.zero_grad()
    tm.manual_seed(0)
    x = tm.Tensor(X, requires_grad=True)
    y = model(x)
    y.backward(np.cos(np.arange(y.size)).reshape(y.shape))
    seen += [y, x.grad, [p.grad for p in model.parameters()], model.state_dict()]
    try:
        model.predict(FRAME[["r", "q", "p"]])
    except ValueError as error:
        seen.append(str(error))
    return seen


@each("modules/*")
def test_a_module(name, data, tmp_path):
    model, fresh = pickle.loads(data), stored.MODULES[name]()
    assert_same(*([p.grad for p in m.parameters()] for m in (model, fresh)))
    assert_same(behaviour(model), behaviour(fresh))
    tm.save(model, tmp_path / "model.safetensors")
    tm.load(tmp_path / "model.safetensors", into=fresh)
    assert_same(behaviour(pickle.loads(pickle.dumps(model))), behaviour(fresh))


@each("modules/MLP")
def test_a_network_computes_its_formula(name, data):
    model = pickle.loads(data)
    w1, b1, w2, b2 = (p.numpy() for p in model.parameters())
    powers = np.exp(np.tanh(X @ w1.T + b1) @ w2.T + b2)
    assert_allclose(model.predict(X), powers / powers.sum(axis=1, keepdims=True), rtol=1e-5)


@each("modules/fitted_to_frame", "modules/Standardize", "modules/NeuronGraph")
def test_a_module_remembers_its_columns(name, data):
    model = pickle.loads(data)
    assert_same(model.predict(FRAME), model.predict(X))
    with pytest.raises(ValueError, match="column"):
        model.predict(FRAME[["r", "q", "p"]])


@each("modules/NeuronGraph")
def test_a_neuron_graph_can_grow(name, data):
    net = pickle.loads(data)
    assert net.weight("p", "h") is net.weight("q", "h")
    with pytest.raises(ValueError, match="taken"):
        net.add("h", {"p": 1})
    before = net.predict(X)
    net.add("total", {"u": 1, "v": 2})
    assert_allclose(net.predict(X).ravel(), before @ [1, 2])


@each("modules/holding_jit")
def test_compiled_functions_keep_their_backend(name, data):
    auto, on_numpy, decorated = pickle.loads(data).functions
    for k in range(4):
        assert_allclose(auto(X + k).numpy(), X + k + np.sin(X + k) ** 2)
        assert_allclose(on_numpy(X + k).numpy(), np.tanh(X + k))
    assert auto.source and on_numpy.source is None and decorated is stored.decorated


@each("others/Perceptron")
def test_a_perceptron(name, data):
    model = pickle.loads(data)
    assert (model.weights.tolist(), model.updates, model.converged) == ([3, 2, 1], 11, True)
    assert (model.lr, model.max_epochs) == (0.5, 50)
    assert model.predict([[0, 1], [1, 1]]).tolist() == ["no", "yes"]
    assert_same(model.history, stored.perceptron().history)
    with pytest.raises(ValueError, match="column"):
        model.predict(pd.DataFrame([[0, 1]], columns=["q", "p"]))


@each("others/History")
def test_a_history(name, data):
    history, fresh = pickle.loads(data), stored.history()
    assert type(history) is tm.History
    assert (history.stopped, history.best_epoch) == ("early", fresh.best_epoch)
    assert_same(history, fresh)
    assert history.plot().lines


def assert_resumes(name, model, optimizer):
    """As a run that was never stored does, in eager steps and then in compiled ones."""
    runs = []
    for m, o in [(model, optimizer), stored.OPTIMIZERS[name]()]:
        seen = [type(o), o.state_dict(), m.state_dict()]
        stored.train(m, o, range(3, 8))
        seen += [o.state_dict(), m.state_dict()]
        stored.fitted(m, X, o)
        runs.append([*seen, o.state_dict(), m.state_dict()])
    assert_same(*runs)


@each("optimizers/*")
def test_an_optimizer_resumes(name, data):
    assert_resumes(name, *pickle.loads(data))


@each("optimizers/SGD_own_schedule")
def test_the_next_step_is_that_of_the_formula(name, data):
    model, sgd = pickle.loads(data)
    state = sgd.state_dict()
    assert (state["steps"], state["updates"]) == (3, [3, 2])
    (velocity,) = state["state"][0].values()
    w, g = model.weight.numpy(), model.weight.grad.numpy()
    sgd.step()
    assert_allclose(model.weight.numpy(), w - 0.1 / 2**3 * (0.5 * velocity + 0.8 * g))


@each("estimators/*")
def test_an_estimator_predicts_and_learns_on(name, data):
    x, y = stored.ESTIMATOR_DATA[name]

    def shown(e):
        fitted = {k: getattr(e, k) for k in dir(e) if k.endswith("_") and not k.startswith("_")}
        fitted["network_"] = repr(e.network_)
        outputs = [e.predict(x), e.predict_proba(x) if "classifier" in name else None]
        return [type(e), e.get_params(), fitted, outputs, e.score(x, y)]

    loaded, fresh = pickle.loads(data), stored.ESTIMATORS[name]()
    assert_same(shown(loaded), shown(fresh))
    for _ in range(2):
        assert_same(shown(loaded.partial_fit(x, y)), shown(fresh.partial_fit(x, y)))
    assert len(loaded.loss_curve_) == 6


@each("estimators/regressor")
def test_an_estimator_computes_its_formula(name, data):
    e = pickle.loads(data)
    (w1, w2), (b1, b2) = e.coefs_, e.intercepts_
    assert_allclose(e.predict(X), np.tanh(X @ w1 + b1) @ w2 + b2)


@each("checkpoints/*")
def test_a_checkpoint(name, data, tmp_path):
    (path := tmp_path / "model.safetensors").write_bytes(data)
    model, (fresh, made) = tm.load(path), stored.CHECKPOINTS[name]()
    if made is None:
        assert isinstance(model, nn.Sequential)
        for layer, twin in zip(model, fresh, strict=True):
            assert_same(behaviour(layer), behaviour(twin))
    else:
        optimizer = type(made)(model.parameters(), made.lr if callable(made.lr) else 1.0)
        tm.load(path, into=model, optimizer=optimizer)
        assert_resumes(name, model, optimizer)
