"""Both views of a model mark what `gradient_flow` finds, and nothing else."""

import numpy as np
import pytest

import tinygrad_math as tm
from tinygrad_math import nn
from tinygrad_math.nn import functional as F

X = np.ones((1, 4))


def chain(*gains):
    """Layers that scale by these, so the gradient at one is the product of the gains after it."""
    model = nn.Sequential(*(nn.Linear(4, 4, bias=False) for _ in gains))
    for layer, gain in zip(model, gains, strict=True):
        layer.weight.data = gain * np.eye(4)
    return model


class Forgetful(nn.Module):
    """Each of its 20 steps passes back at most a tenth of the gradient."""

    def __init__(self):
        self.rnn, self.head = nn.RNN(4, 4, batch_first=True), chain(1)[0]
        self.rnn.weight_hh_l0.data = 0.1 * np.eye(4)

    def forward(self, x):
        return self.head(self.rnn(x)[0][:, -1])


def banners(picture):
    words = {word for node in picture.nodes for word in node.words}
    return words & {"vanishing", "exploding"}


@pytest.mark.parametrize("view", ["layers", "architecture"])
@pytest.mark.parametrize(
    ("model", "scale", "verdict"),
    [
        (chain(1, 1), 1e-12, "healthy"),
        (chain(1, 1), 1e12, "healthy"),
        (chain(1, 0.1, 0.1, 0.1, 0.1), 1e12, "vanishing"),
        (chain(1, 10, 10, 10, 10), 1e-12, "exploding"),
    ],
)
def test_the_size_of_the_loss_does_not_matter(see, view, model, scale, verdict):
    def loss(out):
        return scale * out.sum()

    assert tm.analysis.gradient_flow(model, X, None, loss).verdict == verdict
    assert banners(see(model, view=view, x=X, loss=loss)) == {verdict} - {"healthy"}


@pytest.mark.parametrize("view", ["layers", "architecture"])
def test_a_gradient_that_dies_inside_a_recurrent_layer_marks_that_layer(see, view):
    picture = see(Forgetful(), view=view, x=np.zeros((2, 20, 4)), loss=tm.sum)
    [marked] = [node for node in picture.nodes if "vanishing" in node.words]
    assert "RNN" in marked.words


def test_the_layers_view_names_the_function_that_was_called(see):
    class Pooling(nn.Module):
        def __init__(self):
            self.conv = nn.Conv2d(1, 2, 3)

        def forward(self, x):
            return F.max_pool2d(self.conv(x), 2)

    assert see(Pooling(), x=np.ones((1, 1, 6, 6))).node("max_pool2d")


def test_a_histogram_counts_no_zeros_for_a_state_that_nothing_reads():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    x = np.random.default_rng(0).normal(size=(5, 2, 4))
    figure = tm.plot.histograms(nn.LSTM(4, 4), x, loss=lambda out: out[0].sum())
    assert not any("zero" in words.get_text() for words in figure.axes[1].texts)
    pyplot.close(figure)
