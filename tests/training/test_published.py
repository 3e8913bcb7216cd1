"""Weights that other programs wrote: their dtypes, names and shards, and the memory they take."""

import json
import subprocess
import sys
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_math as tm
from tinygrad_math import nn, optim
from tinygrad_math.nn import functional as F
from tinygrad_math.nn.loading import loader
from tinygrad_math.nn.module import state_of

X = np.random.default_rng(0).normal(size=(6, 3)).astype("f")
INDEX = "model.safetensors.index.json"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "weights.safetensors"


def network(outputs=2):
    return nn.MLP([3, 5, outputs], "tanh")


def arrays(model):
    return {name: x.numpy() for name, x in model.state_dict().items()}


def values(model):
    return {name: x.tolist() for name, x in model.state_dict().items()}


def publish(path, tensors):
    safetensors.numpy.save_file(tensors, path)
    return path


def publish_bits(path, **tensors):
    """Each tensor is a dtype's code, and unsigned integers that hold its bits."""
    header, body = {}, b""
    for name, (code, bits) in tensors.items():
        span = [len(body), len(body) + bits.nbytes]
        header[name] = {"dtype": code, "shape": bits.shape, "data_offsets": span}
        body += bits.tobytes()
    text = json.dumps(header).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text + body)
    return path


def publish_shards(folder, tensors):
    where = {key: f"part-{i % 2}.safetensors" for i, key in enumerate(tensors)}
    for shard in set(where.values()):
        publish(folder / shard, {key: x for key, x in tensors.items() if where[key] == shard})
    (folder / INDEX).write_text(json.dumps({"metadata": {}, "weight_map": where}))
    return folder


class Holder(nn.Module):
    def __init__(self, **tensors):
        vars(self).update({name: tm.Tensor(x) for name, x in tensors.items()})


def refused(path, model, words, error=ValueError, **options):
    before = values(model)
    with pytest.raises(error, match=words):
        tm.load(path, into=model, **options)
    assert values(model) == before


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_every_finite_bfloat16_has_the_value_that_its_bits_spell(dtype, path):
    bits = np.arange(1 << 16)
    bits = np.tile(bits[bits >> 7 & 255 < 255], (3, 1))
    sign, exponent, fraction = bits >> 15, bits >> 7 & 255, bits & 127
    size = ((exponent > 0) + fraction / 128) * 2.0 ** (np.maximum(exponent, 1) - 127)
    publish_bits(path, w=("BF16", bits.astype("<u2")))
    model = tm.load(path, into=Holder(w=np.zeros(bits.shape, dtype)))
    assert_array_equal(model.w.numpy(), ((-1) ** sign * size).astype(dtype), strict=True)


def test_bfloat16_loads_whether_or_not_numpy_has_been_taught_it(path):
    pytest.importorskip("ml_dtypes")
    publish_bits(path, weight=("BF16", np.array([[0x3FC0, 0xFF80]], "<u2")))
    script = (
        "import sys, tinygrad_math as tm\n"
        "show = lambda: print(tm.load(sys.argv[1], tm.nn.Linear(2, 1, False)).weight.tolist())\n"
        "show(); assert 'ml_dtypes' not in sys.modules; import ml_dtypes; show()"
    )
    shown = subprocess.check_output([sys.executable, "-c", script, path], text=True)
    assert shown.splitlines() == ["[[1.5, -inf]]"] * 2


@pytest.mark.parametrize("dtype", "?bBhHiIlQefd")
def test_each_dtype_and_odd_shapes_travel_both_ways(dtype, path):
    tensors = {"a": np.arange(70_001) % 100, "b": np.array(1), "c": np.zeros((0, 2))}
    tensors = {name: x.astype(dtype) for name, x in tensors.items()} | {"d": np.ones(3, "u1")}
    model = Holder(**{name: np.zeros(x.shape, "f") for name, x in tensors.items()})
    tm.load(publish(path, tensors), into=model)
    tm.save(Holder(**tensors), path)
    for name, x in tensors.items():
        assert_array_equal(getattr(model, name).numpy(), x.astype("f"), strict=True)
        assert_array_equal(safetensors.numpy.load_file(path)[name], x, strict=True)


def test_a_dtype_that_does_not_fit_is_refused_unless_it_is_skipped(path):
    publish_bits(path, a=("U8", np.ones(2, "u1")), b=("F8_E4M3", np.ones(2, "u1")))
    refused(path, Holder(a=np.zeros(2), b=np.zeros(2)), "'b' has the dtype F8_E4M3")
    assert tm.load(path, Holder(a=np.zeros(2)), rename={"a": "a"}.get).a.tolist() == [1, 1]
    refused(publish(path, {"a": np.ones(1), "b": np.ones(1)}), Holder(a=[0], b=[0]), "fractions")


def tied():
    model = nn.Sequential(nn.Linear(300, 300, False), nn.Linear(300, 300, False))
    model[1].weight = model[0].weight
    return model


@pytest.mark.parametrize("keys", [["0.weight"], ["1.weight"], ["0.weight", "1.weight"]])
def test_tied_weights_need_only_one_of_their_names(keys, path):
    w = tied()[0].weight.numpy()
    state, direct = dict.fromkeys(keys, w), tied()
    direct.load_state_dict(state)
    for model in (direct, tm.load(publish(path, state), into=tied())):
        assert model[0].weight is model[1].weight
        assert_array_equal(model[0].weight.numpy(), w)


def test_ties_that_only_one_side_has(path):
    w, other = np.ones((2, 300, 300), "f")
    other[-1, -1] = 2
    refused(publish(path, {"0.weight": w, "1.weight": other}), tied(), "different values")
    untied = nn.Sequential(nn.Linear(300, 300, False), nn.Linear(300, 300, False))
    refused(publish(path, {"0.weight": w}), untied, "If '1.weight' is tied to '0.weight'")


@pytest.mark.parametrize("sharded", [False, True])
def test_a_folder_of_links_as_a_hubs_cache_has_it(sharded, tmp_path):
    source, folder = network(), tmp_path / "snapshot"
    folder.mkdir()
    if sharded:
        publish_shards(folder, arrays(source))
    else:
        publish(folder / "model.safetensors", arrays(source))
    publish(folder / "adapter.safetensors", {"other": X})
    for i, file in enumerate(list(folder.iterdir())):
        file.rename(tmp_path / f"blob{i}")
        file.symlink_to(f"../blob{i}")
    for where in (folder, str(folder / (INDEX if sharded else "model.safetensors"))):
        assert values(tm.load(where, into=network())) == values(source)


def test_a_folder_must_hold_one_model(path):
    refused(path.parent, network(), r"no \*.safetensors file", FileNotFoundError)
    tm.save(source := network(), path)
    assert values(tm.load(path.parent)) == values(source)
    tm.save(source, path.with_name("more.safetensors"))
    refused(path.parent, network(), "several.*more.safetensors.*weights.safetensors")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda m: m.update(extra="part-1.safetensors"), "part-1.safetensors' lacks 'extra'"),
        (lambda m: m.pop("2.bias"), "part-1.safetensors' holds '2.bias'"),
        (lambda m: m.update({"0.bias": "part-0.safetensors"}), "lacks '0.bias'"),
        (lambda m: m.update(extra="../part-0.safetensors"), "leaves its folder"),
        (lambda m: m.update(extra="a\\..\\..\\part-0.safetensors"), "leaves its folder"),
        (lambda m: m.update(extra="/part-0.safetensors"), "leaves its folder"),
        (lambda m: m.update(extra=3), "weight_map"),
    ],
)
def test_an_index_that_is_wrong(change, words, tmp_path):
    index = json.loads((publish_shards(tmp_path, arrays(network())) / INDEX).read_text())
    change(index["weight_map"])
    (tmp_path / INDEX).write_text(json.dumps(index))
    refused(tmp_path, network(), words)


def test_a_download_that_is_incomplete(tmp_path):
    shard = publish_shards(tmp_path, arrays(network())) / "part-1.safetensors"
    shard.write_bytes(shard.read_bytes()[:-1])
    refused(tmp_path, network(), "part-1.safetensors.*truncated")
    shard.unlink()
    refused(tmp_path, network(), "part-1.safetensors' is missing", FileNotFoundError)
    (tmp_path / INDEX).write_text("{")
    refused(tmp_path, network(), "not JSON")


def test_one_message_has_every_kind_of_mismatch(path):
    state = arrays(network(4)) | {"extra": X}
    del state["0.bias"]
    words = (
        r"missing \['0.bias'\]\s+unexpected \['extra'\]\s+misshapen "
        r"\[\(4, 5\) for '2.weight', which is \(2, 5\), \(4,\) for '2.bias', which is \(2,\)\]"
    )
    refused(publish(path, state), network(), words)
    refused(path, network(), words, strict=False)
    with pytest.raises(ValueError, match=words):
        network().load_state_dict(state)
    tm.save(network(4), path)
    refused(path, network(), r"(?s)n_out=4.*n_out=2.*misshapen")


def test_a_transposition_is_pointed_out(path):
    state = {name: x.T.copy() for name, x in arrays(network()).items()}
    refused(publish(path, state), network(), "'0.weight' transposed.*square")


@pytest.mark.parametrize("strict", [True, False])
@pytest.mark.parametrize("prefix_in_file", [True, False])
def test_the_hint_for_a_prefix_is_the_cure(prefix_in_file, strict, path):
    source, model = nn.Sequential(nn.Sequential(network())), network()
    source, model = (source, model) if prefix_in_file else (model, source)
    with pytest.raises(ValueError, match=r"prefix '0\.0\.'") as refusal:
        tm.load(publish(path, arrays(source)), into=model, strict=strict)
    tm.load(path, into=model, rename=eval(str(refusal.value).partition("rename=")[2][:-1]))
    assert_array_equal(model.predict(X), source.predict(X))


@pytest.mark.parametrize("ours", [False, True])
def test_a_new_head_keeps_its_values_and_is_named(ours, path):
    source, model = network(), network(7)
    tm.save(source, path) if ours else publish(path, arrays(source))
    expected = values(model) | {k: x for k, x in values(source).items() if k[0] == "0"}
    with pytest.warns(UserWarning, match=r"missing \['2.weight', '2.bias'\]") as caught:
        tm.load(path, model, rename=lambda k: None if k[0] == "2" else k, strict=False)
    assert values(model) == expected and [w.filename for w in caught] == [__file__]


def test_a_loose_load_says_what_it_passed_over(path):
    model, state = network(), {"0.bias": np.ones(5), "extra": X}
    with pytest.warns(UserWarning, match=r"unexpected \['extra'\]"):
        left = loader(state_of(model), {}, state, strict=False)()
    assert left.missing_keys == ["0.weight", "2.weight", "2.bias"]
    assert left.unexpected_keys == ["extra"] and model[0].bias.tolist() == [1] * 5
    tm.save(source := nn.MLP([3, 5, 2], "relu"), path)
    with warnings.catch_warnings(action="error"):
        refused(path, model, "ReLU.*Tanh", UserWarning, strict=False)
    with pytest.warns(UserWarning, match="ReLU.*Tanh"):
        assert values(tm.load(path, model, strict=False)) == values(source)


def test_columns_follow_renamed_weights(path):
    source, frame = network(3), pd.DataFrame(X, columns=["p", "q", "r"])
    sgd = optim.SGD(source.parameters())
    tm.fit(source, frame, X, loss=F.mse_loss, optimizer=sgd, epochs=1, progress=False)
    tm.save(source, path)
    model = tm.load(path, nn.Sequential(network(3)), rename=lambda key: "0." + key)
    assert_array_equal(model.predict(frame), source.predict(X))
    with pytest.raises(ValueError, match="column"):
        model.predict(frame[["r", "q", "p"]])


def test_misused_options(path):
    tm.save(model := network(), path)
    refused(path, model, "function", TypeError, rename={"a": "b"})
    refused(path, model, "gave False", TypeError, rename=lambda key: key == "")
    refused(path, model, "both '0.bias' and '0.weight'", rename=lambda key: "w")
    refused(path, model, "0.bias", KeyError, rename=lambda key: {}[key])
    refused(path, model, "strict", TypeError, strict="no")
    refused(path, model, "optimizer= out", strict=False, optimizer=optim.SGD(model.parameters()))
    with pytest.raises(ValueError, match="into="):
        tm.load(path, rename=str)


def test_what_was_taken_before_a_load_keeps_the_old_values(path):
    model = network()
    tm.save(network(), path)
    y, held, old = model(X).sum(), model[0].weight.data, model[0].weight.numpy()
    tm.load(path, into=model)
    assert_array_equal(held, old)
    with pytest.raises(RuntimeError, match="changed"):
        y.backward()


@pytest.mark.parametrize("backend", [None, "numpy", "c"])
def test_a_step_goes_on_from_the_loaded_weights(backend, path):
    tm.save(source := network(), path)
    sgd = optim.SGD((model := network()).parameters(), 0.1)

    def step(x):
        sgd.zero_grad()
        (model(x) ** 2).mean().backward()
        sgd.step()

    step = tm.jit(step, backend) if backend else step
    for _ in range(4):
        step(X)
    tm.load(path, into=model)
    step(X)
    (source(X) ** 2).mean().backward()
    for p, start in zip(model.parameters(), source.parameters(), strict=True):
        assert_allclose(p.numpy(), start.numpy() - 0.1 * start.grad.numpy(), atol=1e-6)


def traced(make, action):
    """The peak of the action, in copies of the weights, with the model that `make` returns."""
    tracemalloc.start()
    try:
        model = make()
        tracemalloc.reset_peak()
        model = action(model) or model
        return tracemalloc.get_traced_memory()[1] / sum(p.data.nbytes for p in model.parameters())
    finally:
        tracemalloc.stop()


def one_large_tied_layer():
    layer = nn.Linear(2000, 2000)
    return nn.Sequential(layer, layer)


@pytest.mark.parametrize("form", ["ours", "float16", "shards"])
def test_filling_a_model_takes_no_second_copy(form, path):
    source = one_large_tied_layer()
    if form == "ours":
        tm.save(source, path)
    elif form == "float16":
        publish(path, arrays(source.astype("float16")))
    else:
        publish_shards(path.parent, arrays(source))
    assert traced(one_large_tied_layer, lambda model: tm.load(path.parent, into=model)) < 1.15


def test_saving_and_rebuilding_take_no_second_copy(path):
    assert traced(one_large_tied_layer, lambda model: tm.save(model, path)) < 1.15
    tm.save(nn.MLP([500] * 25), path)
    assert traced(lambda: None, lambda _: tm.load(path)) < 1.2


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
def test_a_state_may_hold_pytorchs_parameters(dtype):
    torch = pytest.importorskip("torch")
    theirs, model = torch.nn.Linear(3, 2, dtype=getattr(torch, dtype)), nn.Linear(3, 2)
    model.load_state_dict(dict(theirs.named_parameters()))
    assert values(model) == {key: x.tolist() for key, x in theirs.state_dict().items()}
