"""The plots that look into a model, read back from their figures."""

import io
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import tinygrad_math as tm
from tinygrad_math import analysis, nn, optim, plot
from tinygrad_math.nn import functional as F

rng = np.random.default_rng(0)
IMAGES = rng.random((4, 1, 5, 6)).astype("float32")
WORDS = rng.normal(size=(2, 3, 4)).astype("float32")


def pictures(figure, panel=0):
    return np.array([image.get_array() for image in figure.axes[panel].images])


def texts(figure):
    return [text.get_text() for text in figure.axes[0].texts]


def ticks(labels):
    return [label.get_text() for label in labels]


def linear(weight):
    layer = nn.Linear(*np.shape(weight)[::-1], bias=False)
    layer.weight.data = weight
    return layer


def classifier():
    layers = nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.ReLU(), nn.Dropout(), nn.Flatten()
    return nn.Sequential(*layers, nn.Linear(24, 3))


def test_histograms_of_activations_and_gradients():
    model = nn.Sequential(linear([[1.0]]), "relu", linear([[10.0]]))
    figure = plot.histograms(model, [[-1], [1], [1], [2]], loss=tm.sum)
    values, slopes = ([patch.get_data() for patch in ax.patches] for ax in figure.axes)
    assert [tuple(row.edges[[0, -1]]) for row in values] == [(1, 2), (10, 20)]
    assert values[0].values[0] == 2 * values[0].values[-1] and not values[0].values[1:-1].any()
    assert [row.edges[20] for row in slopes] == pytest.approx([10, 1])
    assert texts(figure) == ["25% zero"] * 2
    assert ticks(figure.axes[0].get_yticklabels()) == ["0 relu", "2"]


def test_histograms_of_many_layers_and_of_numbers_that_are_not_finite():
    deep = nn.MLP([2] * 41, "tanh")
    assert plot.histograms(deep, np.eye(2)).axes[0].get_ylabel() == "24 of 40 layers"
    figure = plot.histograms(deep, [[np.nan, 0], [1, 1]], layers="2")
    assert texts(figure) == ["50% not finite"]


@pytest.mark.parametrize("by_fit", [False, True])
def test_the_ratio_of_update_to_weight(by_fit):
    """The loss is w², so a step of 0.1 takes a fifth off w."""
    model, x, y = linear([[3.0]]), np.ones((2, 1), "float32"), np.zeros((2, 1), "float32")
    sgd, ratios = optim.SGD(model.parameters(), 0.1), analysis.UpdateRatios(model)
    if by_fit:
        options = {"epochs": 3, "batch_size": 1, "progress": False, "backend": "numpy"}
        tm.fit(model, x, y, loss=F.mse_loss, optimizer=sgd, callback=ratios, **options)
    for _ in range(0 if by_fit else 3):
        sgd.zero_grad()
        F.mse_loss(model(x), y).backward()
        sgd.step()
        ratios()
    [ax] = plot.updates(ratios).axes
    np.testing.assert_allclose(ax.lines[0].get_ydata(), [0.36 if by_fit else 0.2] * 3, rtol=1e-5)
    assert (ax.get_xlabel(), len(ax.lines)) == (("epoch", 1) if by_fit else ("step", 2))


def test_images_in_any_layout():
    colour = rng.integers(256, size=(2, 4, 5, 3))
    for x in (colour, colour.tolist(), colour.transpose(0, 3, 1, 2).astype("uint8"), colour / 255):
        np.testing.assert_allclose(pictures(plot.images(x)), colour / 255)
    figure = plot.images(tm.Tensor(IMAGES), np.arange(4))
    np.testing.assert_array_equal(pictures(figure), IMAGES[:, 0])
    assert texts(figure) == list("0123")
    assert {image.get_clim() for image in figure.axes[0].images} == {(0, IMAGES.max())}


def test_filters():
    model = nn.Sequential(nn.Conv2d(1, 2, 3), nn.Conv2d(2, 20, 3))
    figure = plot.filters(model)
    np.testing.assert_array_equal(pictures(figure), model[0].weight.numpy()[:, 0])
    assert sum(figure.axes[0].images[0].get_clim()) == 0  # so that white is 0
    figure = plot.filters(model[1].weight)
    np.testing.assert_array_equal(pictures(figure)[16 + 3], model[1].weight.numpy()[3, 1])
    assert figure.axes[0].get_title() == "the first 16 of 20 filters"


def test_feature_maps():
    model = nn.Sequential(nn.Conv2d(1, 2, 1, bias=False), nn.Dropout(), nn.ReLU())
    model[0].weight.data = np.reshape([2, -1], (2, 1, 1, 1))
    image = IMAGES[1, 0]
    np.testing.assert_allclose(pictures(plot.feature_maps(model, IMAGES[1])), [2 * image, -image])
    for layer in ("2", model[2]):
        found = pictures(plot.feature_maps(model, IMAGES, layer, sample=1))
        np.testing.assert_allclose(found, [2 * image, 0 * image])


def test_attention_maps_are_the_softmax_of_each_heads_scores():
    block = nn.TransformerEncoderLayer(4, 2, 8, dropout=0.5)  # it has the batch second
    figure = plot.attention(block, WORDS.swapaxes(0, 1), ["a", "b", "c"], sample=1)
    q, k, _ = np.split(WORDS[1] @ block.self_attn.in_proj_weight.numpy().T, 3, axis=1)
    scores = np.exp([q[:, i : i + 2] @ k[:, i : i + 2].T / 2**0.5 for i in (0, 2)])
    np.testing.assert_allclose(pictures(figure), scores / scores.sum(-1, keepdims=True), rtol=1e-5)
    assert ticks(figure.axes[0].get_xticklabels()) == list("abcabc")


def test_the_saliency_of_a_linear_model_is_its_weight():
    model, frame = linear([[1, -2], [3, 4]]), pd.DataFrame({"age": [5, 1], "size": [-9, 1]})
    for options, expected in [
        ({}, [1, -2]),
        ({"sample": 1}, [3, 4]),
        ({"target": 1}, [3, 4]),
        ({"target": lambda out: out[0].sum()}, [4, 2]),
    ]:
        [ax] = plot.saliency(model, frame, **options).axes
        assert [bar.get_height() for bar in ax.patches] == expected
    assert ticks(ax.get_xticklabels()) == ["age", "size"]
    w = rng.normal(size=(3, 4, 5))
    model, x = nn.Sequential(nn.Flatten(), linear(w.reshape(1, -1))), np.ones((2, 3, 4, 5), "uint8")
    np.testing.assert_allclose(pictures(plot.saliency(model, x), 1)[0], abs(w).max(0), rtol=1e-6)


def test_the_saliency_of_tokens_is_at_their_embedding():
    model = nn.Sequential(nn.Embedding(9, 2), nn.Flatten(), linear([[3, 4, 0, 1]]))
    [ax] = plot.saliency(model, [[7, 7]]).axes
    assert [bar.get_height() for bar in ax.patches] == [5, 1]


def test_the_confusion_matrix_counts_each_pair():
    y, scores = rng.integers(3, size=40), rng.normal(size=(40, 4))
    expected = np.eye(4, dtype=int)[y].T @ np.eye(4, dtype=int)[scores.argmax(1)]
    letters = np.array(list("abcd"))
    for pair in [
        (y, tm.Tensor(scores)),
        (np.eye(4)[y], scores.argmax(1)[:, None].astype(float)),
        (pd.Series(letters[y]), letters[scores.argmax(1)].tolist()),
    ]:
        figure = plot.confusion_matrix(*pair)
        np.testing.assert_array_equal(pictures(figure)[0], expected)
        assert texts(figure) == [str(n) for n in expected.ravel() if n]
    shares = expected / np.maximum(np.bincount(y, minlength=4), 1)[:, None]
    np.testing.assert_allclose(
        pictures(plot.confusion_matrix(y, scores, normalize=True))[0], shares
    )


def test_looking_changes_nothing():
    model, labels = classifier(), [0, 1, 2, 0]
    before = {name: np.array(x) for name, x in model.state_dict().items()}
    tm.manual_seed(1)
    draw = tm.rand(3).numpy()
    tm.manual_seed(1)
    ax = plt.subplots()[1]
    assert plot.histograms(model, IMAGES, labels, F.cross_entropy, ax=ax) is plt.gcf()
    assert all(isinstance(f(model, IMAGES), Figure) for f in (plot.feature_maps, plot.saliency))
    np.testing.assert_equal({name: np.array(x) for name, x in model.state_dict().items()}, before)
    assert model[3].training and all(p.grad is None for p in model.parameters())
    np.testing.assert_array_equal(tm.rand(3).numpy(), draw)


def test_names_stay_text():
    names = [r"$\oops$", "_hidden", "<b>"]
    for figure in [
        plot.images(IMAGES[:3], names),
        plot.attention(nn.TransformerEncoderLayer(4, 1, 4, batch_first=True), WORDS, names),
        plot.saliency(nn.Linear(3, 1), np.ones((1, 3)), names=names),
        plot.confusion_matrix(names, names),
        plot.updates({name: [1, 2] for name in names}),
    ]:
        figure.savefig(io.BytesIO(), dpi=20)  # as a formula, the first name would raise


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: plot.images(np.ones((2, 5, 6, 7))), "1 or 3 channels"),
        (lambda: plot.images(IMAGES, "ab"), "4 images, but 2 titles"),
        (lambda: plot.filters(nn.Linear(2, 2)), "plot.images"),
        (lambda: plot.feature_maps(classifier(), IMAGES, "5"), "These layers did"),
        (lambda: plot.feature_maps(classifier(), IMAGES, sample=4), "among the 4"),
        (lambda: plot.attention(classifier(), IMAGES), "no attention"),
        (lambda: plot.attention(nn.TransformerEncoderLayer(4, 1), WORDS, "abcde"), "5 tokens"),
        (lambda: plot.saliency(classifier(), IMAGES, 3), "3 score"),
        (lambda: plot.saliency(nn.Linear(4, 2), WORDS), "target=lambda"),
        (lambda: plot.histograms(classifier(), IMAGES, layers="x"), "layers with weights"),
        (lambda: plot.updates(analysis.UpdateRatios(classifier())), "after each step"),
        (lambda: plot.confusion_matrix([0, 1], [0.2, 0.9]), "> 0.5"),
        (lambda: plot.confusion_matrix([1, 2], np.eye(2)), "from 0"),
        (lambda: plot.confusion_matrix(["a", "b"], np.eye(2)), "same labels"),
        (lambda: plot.confusion_matrix(range(2000), range(2000)), "at most 1,000"),
    ],
)
def test_bad_input_is_told_its_remedy(call, words):
    with pytest.raises(ValueError, match=words):
        call()


def test_the_demo(tmp_path):
    demo = runpy.run_path(str(Path(__file__).parents[2] / "demos/looking_inside.py"))
    found = demo["main"](True, tmp_path)
    assert found["flow"].verdict == "healthy" and found["picture"].stat().st_size > 5000
