"""One rule turns x into a model's arguments, in all that takes a model and x."""

from collections import namedtuple

import numpy as np
import pandas as pd
import pytest

import tinygrad_math as tm
from tinygrad_math import analysis, nn, optim
from tinygrad_math.nn import functional as F

pytestmark = pytest.mark.filterwarnings("error")

RNG = np.random.default_rng(0)
IDS, MASK, Y = RNG.integers(5, size=(12, 4)), RNG.random((12, 4)) < 0.7, RNG.normal(size=12)
TABLE, A, B = RNG.normal(size=5), RNG.normal(size=(12, 3)), RNG.normal(size=(12, 3))
Pair = namedtuple("Pair", "ids mask")


class Bag(nn.Module):
    def __init__(self):
        self.table = nn.Parameter(TABLE)

    def forward(self, ids, mask=None):
        assert type(ids) is type(mask) is tm.Tensor and (ids.dtype.kind, mask.dtype) == ("i", bool)
        return tm.where(mask, self.table[ids], 0).sum(axis=1)


class OfTuple(Bag):
    def forward(self, pair):
        return super().forward(*pair)


class OfDict(Bag):
    def forward(self, batch):
        return super().forward(batch["ids"], batch["mask"])


class OfFields(Bag):
    def forward(self, pair):
        return super().forward(pair.ids, pair.mask)


class Nested(Bag):
    def forward(self, ids, extra, *, how="sum"):
        assert how == "sum" and extra["none"] is None and extra["flag"] is True
        return super().forward(ids, extra["masks"][0])


each_form = pytest.mark.parametrize(
    ("make", "x"),
    [
        (Bag, (IDS, MASK)),
        (Bag, {"mask": MASK, "ids": IDS}),
        (Bag, (IDS.tolist(), list(MASK))),
        (Bag, {"ids": pd.DataFrame(IDS), "mask": tm.Tensor(MASK)}),
        (OfTuple, (IDS, MASK)),
        (OfTuple, ((IDS, MASK),)),
        (OfDict, {"ids": IDS, "mask": MASK}),
        (OfFields, Pair(IDS, MASK)),
        (Nested, (IDS, {"masks": (MASK,), "none": None, "flag": True})),
        (lambda: nn.Sequential(OfTuple()), (IDS, MASK)),
    ],
)

COUNTS = ((IDS[..., None] == np.arange(5)) * MASK[..., None]).sum(axis=1)


def slope(table):
    return 2 * COUNTS.T @ (COUNTS @ table - Y) / 12


def fit(model, x, y=Y, **options):
    defaults = {"loss": F.mse_loss, "epochs": 1, "progress": False, "backend": "numpy"}
    return tm.fit(model, x, y, optimizer=optim.SGD(model.parameters(), 0.1), **defaults | options)


@each_form
def test_predict_fit_and_validation(make, x):
    model, table = make(), TABLE
    np.testing.assert_allclose(model.predict(x), COUNTS @ table)
    history = fit(model, x, epochs=5, validation=(x, -Y), metrics=[F.l1_loss])
    for _ in range(5):
        table = table - 0.1 * slope(table)
    np.testing.assert_allclose(model.parameters()[0].numpy(), table)
    assert history["val_loss"][-1] == pytest.approx(np.mean((COUNTS @ table + Y) ** 2))
    assert history["l1_loss"][-1] == pytest.approx(np.mean(abs(COUNTS @ table - Y)))


@each_form
def test_the_diagnosis_and_the_picture(make, x):
    flow = analysis.gradient_flow(make(), x, Y, F.mse_loss)
    assert flow.layers[0].weight_gradient == pytest.approx(np.linalg.norm(slope(TABLE)))
    source = tm.draw(make(), x=x).source
    assert source.count(">input<") == 2 and "n0 -> n2" in source and "n1 -> n2" in source


@each_form
def test_the_onnx_file(make, x, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    tm.export_onnx(make(), x, tmp_path / "model.onnx")
    names = ["ids", "mask"] if isinstance(x, dict) else ["input_0", "input_1"]
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    (found,) = session.run(None, dict(zip(names, (IDS[:7], MASK[:7]), strict=True)))
    np.testing.assert_allclose(found, COUNTS[:7] @ TABLE)


def test_a_numpy_scalar_is_an_input_of_the_file_and_a_python_number_is_not(tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    for scale, inputs in ((np.float64(2), 2), (2.0, 1)):
        tm.export_onnx(lambda x, k: k * x, (A, scale), path := tmp_path / "f", free_batch=False)
        assert len(onnxruntime.InferenceSession(path).get_inputs()) == inputs


def test_a_key_may_not_take_the_name_of_an_onnx_output(tmp_path):
    with pytest.raises(ValueError, match="Rename them"):
        tm.export_onnx(lambda output: output + 1, {"output": A}, tmp_path / "model.onnx")


@pytest.mark.parametrize("most", [3, 4])
def test_inputs_fold_away_with_the_layers(most):
    class Three(nn.MLP):
        def forward(self, a, b, c):
            return super().forward(a + b * c)

    assert (
        tm.draw(Three([3, 3, 1]), x=(A, B, A), max_nodes=most).source.count("class=layer") == most
    )


def test_the_neurons_view_takes_one_input():
    model = nn.MLP([2, 1])
    expected = tm.draw(model, view="neurons", x=[1.0, 2.0]).source
    for x in ((1.0, 2.0), {"x": [1.0, 2.0]}):
        assert tm.draw(model, view="neurons", x=x).source == expected
    with pytest.raises(TypeError, match="takes one array"):
        tm.draw(model, view="neurons", x=(A, Y))


class Own(nn.Module):
    def __init__(self):
        self.layer = nn.Linear(3, 1, init=np.ones)

    def forward(self, x):
        return self.layer(x)


class Scaled(Own):
    def forward(self, x, scale=1.0):
        return self.layer(x) * scale


class Shifted(Own):
    def forward(self, x, shift=None):
        return self.layer(x if shift is None else tm.Tensor(x) + shift)


@pytest.mark.parametrize("make", [Own, Scaled, lambda: nn.Linear(3, 1, init=np.ones)])
@pytest.mark.parametrize("n", [1, 2, 12])
@pytest.mark.parametrize("row", [np.array, tuple, list])
def test_a_tuple_of_numbers_or_rows_is_data(make, n, row):
    x = tuple(map(row, A[:n]))
    np.testing.assert_allclose(make().predict(x).ravel(), A[:n].sum(axis=1), rtol=1e-5)
    np.testing.assert_allclose(make().predict((1, 2, 3)), [6])
    history = fit(make(), x, Y[:n], validation=(x, Y[:n]))
    assert history["loss"] == [pytest.approx(np.mean((A[:n].sum(axis=1) - Y[:n]) ** 2), rel=1e-5)]
    assert tm.draw(make(), x=x).source == tm.draw(make(), x=A[:n]).source


def test_inputs_of_one_shape_fill_optional_parameters():
    assert fit(Shifted(), (A, B)) == fit(Shifted(), {"x": A, "shift": B})
    np.testing.assert_allclose(Scaled().predict((A, 2)), 2 * Own().predict(A))


def test_a_tuple_that_can_be_read_both_ways_stays_rows_and_says_so():
    with pytest.warns(UserWarning, match="rows of one array or 2 inputs"):
        assert Shifted().predict((A[0], B[0])).shape == (2, 1)
    with pytest.warns(UserWarning, match="rows of one array or 2 inputs"):
        np.testing.assert_allclose(Shifted().predict((A, B))[..., 0], np.sum([A, B], 2), rtol=1e-5)
    with pytest.warns(UserWarning, match="rows of one array or 1 inputs"):
        assert Own().predict((A,)).shape == (1, len(A), 1)
    with pytest.warns(UserWarning, match="rows of one array or 3 inputs"):
        assert fit(Own(), tuple(A[:3]), Y[:3], shuffle=False) == fit(
            Own(), A[:3], Y[:3], shuffle=False
        )
    fit(nn.Linear(3, 1), tuple(A[:3]), Y[:3])  # which takes nothing else


@pytest.mark.parametrize(
    ("make", "x", "error", "words"),
    [
        (Bag, (IDS, MASK[:5]), ValueError, r"x\[1\] has 5 rows and y has 12"),
        (Bag, (IDS, MASK, A), TypeError, r"tuple of 3 input.*Bag takes \(ids, mask\)"),
        (Bag, {"ids": IDS, "musk": MASK}, TypeError, r"'musk'.*takes \(ids, mask\)"),
        (Bag, {"ids": IDS, "mask": A * np.nan}, ValueError, r"x\['mask'\] has NaN"),
        (Bag, {"ids": None}, ValueError, "a row for each sample"),
        (lambda: nn.MLP([3, 1]), (A, B), TypeError, "Linear takes one array"),
        (Shifted, (pd.DataFrame(A), pd.DataFrame(B)[::-1]), ValueError, "different orders"),
    ],
)
def test_inputs_that_do_not_fit_are_named(make, x, error, words):
    with pytest.raises(error, match=words):
        fit(make(), x)


def test_each_frame_keeps_the_order_of_its_columns():
    a, b = pd.DataFrame(A, columns=list("abc")), pd.DataFrame(B, columns=list("def"))
    with pytest.raises(ValueError, match=r"validation x\[1\] needs the columns"):
        fit(Shifted(), (a, b), validation=((a, b[list("fed")]), Y))
    fit(model := Shifted(), (a, b))
    given = model.predict({"x": a, "shift": b})
    np.testing.assert_array_equal(given, model.predict({"x": A, "shift": B}))
    with pytest.raises(ValueError, match="another order"):
        model.predict({"x": a, "shift": b[list("fed")]})


def test_integer_features_suit_a_linear_layer():
    x = IDS[:, :3]
    assert fit(Own(), x, shuffle=False) == fit(Own(), 1.0 * x, shuffle=False)


def test_predict_keeps_the_structure_of_the_output():
    class Many(nn.Module):
        def forward(self, x):
            return {"pair": Pair(x, 2 * x), "more": (x.sum(), [x, x[0]], None)}

    found = Many().predict(A)
    assert type(found["pair"]) is Pair and type(found["pair"].mask) is np.ndarray
    np.testing.assert_equal(found, {"pair": (A, 2 * A), "more": (A.sum(), [A, A[0]], None)})


def test_predict_stacks_outputs_of_one_shape():
    class Two(nn.Module):
        def forward(self, x):
            return x, 2 * x

    np.testing.assert_array_equal(Two().predict(A), np.stack([A, 2 * A]), strict=True)
