"""RNN, GRU and LSTM, and their cells: parameters, shapes and stacking. See recurrence.py."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from ..autodiff import concatenate
from ..autodiff.internal import Shape, Tensor, TensorLike, as_tensor, user_frame
from .arguments import as_input, count, flag, number
from .dense import dropout
from .layer import Layer, drawn
from .recurrence import RECURRENCES, Recurrence, State, Weights


def _nonlinearity(name: str) -> str:
    if name not in ("tanh", "relu"):
        raise ValueError(f'nonlinearity must be "tanh" or "relu", not {name!r:.60}.')
    return name


class _Recurrent(Layer):
    """What cells and layers share. Every parameter starts uniform within ±1 / √hidden_size."""

    input_size: int
    hidden_size: int
    bias: bool
    nonlinearity: str
    proj_size = 0
    _kind = ""  # the key in RECURRENCES, if the nonlinearity is not

    @property
    def _recurrence(self) -> Recurrence:
        return RECURRENCES[self._kind or self.nonlinearity]

    def _keep_sizes(self, input_size: int, hidden_size: int, bias: bool) -> None:
        self._keep(
            input_size=count("input_size", input_size),
            hidden_size=count("hidden_size", hidden_size),
            bias=flag("bias", bias),
        )

    def _names(self) -> tuple[str, ...]:
        biases = ("bias_ih", "bias_hh") if self.bias else ()
        return "weight_ih", "weight_hh", *biases, *(["weight_hr"] if self.proj_size else [])

    def _draw(self, features: int, suffix: str = "") -> None:
        gates = self._recurrence.gates * self.hidden_size
        shapes = {
            "weight_ih": (gates, features),
            "weight_hh": (gates, self.proj_size or self.hidden_size),
            "bias_ih": (gates,),
            "bias_hh": (gates,),
            "weight_hr": (self.proj_size, self.hidden_size),
        }
        for name in self._names():
            setattr(self, name + suffix, drawn(*shapes[name], bound=self.hidden_size**-0.5))

    def _input(self, data: TensorLike, like: Tensor, *layouts: tuple[str, ...]) -> Tensor:
        """The input in the weights' dtype, if it has one of the layouts before its features."""
        x, size = as_tensor(data), self.input_size
        if x.ndim - 1 not in map(len, layouts) or x.shape[-1] != size:
            wanted = " or ".join(str((*axes, size)).replace("'", "") for axes in layouts)
            remedy = (
                "Pass ids through an Embedding or F.one_hot first."
                if x.dtype.kind in "iu"
                else "Put the features last (x[..., None] for a single one), or change input_size."
            )
            raise ValueError(
                f"{type(self).__name__} takes an input of shape {wanted}, not {x.shape}. {remedy}"
            )
        return as_input(self, x, like)

    def _state(self, hx: Any, x: Tensor, leading: Shape, layout: str) -> State:
        """The state to start from, whose tensors have the `leading` axes before their units."""
        name, sizes = type(self).__name__, (self.proj_size or self.hidden_size, self.hidden_size)
        shapes = [(*leading, size) for size in sizes[: self._recurrence.states]]
        if hx is None:
            return tuple(Tensor(np.zeros(shape, x.dtype)) for shape in shapes)
        if len(shapes) == 2 and not (isinstance(hx, tuple | list) and len(hx) == 2):
            raise TypeError(f"{name} takes its state as a pair. Write layer(x, (h, c)).")
        if len(shapes) == 1 and isinstance(hx, tuple):
            raise TypeError(f"{name} takes its state as one tensor. Write layer(x, h).")
        state = [as_tensor(part) for part in (hx if len(shapes) == 2 else [hx])]
        for letter, part, shape in zip("hc", state, shapes, strict=False):
            if part.shape != shape:
                raise ValueError(
                    f"{name}: for an input of shape {x.shape}, the state {letter} must have the "
                    f"shape {shape}, not {part.shape}. Its axes are {layout}."
                )
        return tuple(part.astype(x.dtype, copy=False) for part in state)


class _Cell(_Recurrent):
    def __init__(self, input_size: int, hidden_size: int, bias: bool = True) -> None:
        self._keep_sizes(input_size, hidden_size, bias)
        self._draw(self.input_size)

    def forward(self, input: TensorLike, hx: Any = None) -> Any:
        """The next state, from an input (batch, input_size) and a state, which is by default 0."""
        weights = Weights(**{name: getattr(self, name) for name in self._names()})
        x = self._input(input, weights.weight_ih, ("batch",), ())
        state = self._state(hx, x, x.shape[:-1], "the batch, if the input has one, and the units")
        state = weights.advance(self._recurrence.step, weights.from_input(x), state)
        return state if len(state) > 1 else state[0]


class RNNCell(_Cell):
    """One step of an `RNN`: `h = cell(x, h)`."""

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, nonlinearity: str = "tanh"
    ) -> None:
        self.nonlinearity = _nonlinearity(nonlinearity)
        super().__init__(input_size, hidden_size, bias)
        self._keep(nonlinearity=nonlinearity)


class GRUCell(_Cell):
    """One step of a `GRU`: `h = cell(x, h)`."""

    _kind = "gru"


class LSTMCell(_Cell):
    """One step of an `LSTM`: `h, c = cell(x, (h, c))`."""

    _kind = "lstm"


class _Stack(_Recurrent):
    """Layers of cells, each of which reads the whole output of the one below."""

    num_layers: int
    batch_first: bool
    dropout: float
    bidirectional: bool
    weight_ih_l0: Tensor

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
    ) -> None:
        if isinstance(dropout, bool):
            raise TypeError(f"dropout must be a probability, such as 0.2, not {dropout}.")
        self._keep_sizes(input_size, hidden_size, bias)
        self._keep(
            num_layers=count("num_layers", num_layers),
            batch_first=flag("batch_first", batch_first),
            dropout=number("dropout", dropout, 0, 1),
            bidirectional=flag("bidirectional", bidirectional),
        )
        if self.dropout and self.num_layers == 1:
            warnings.warn(
                f"{type(self).__name__}: dropout acts between layers, so with num_layers=1 it does "
                "nothing. Add a layer, or apply nn.Dropout to the output.",
                stacklevel=user_frame()[1],
            )
        width = (self.proj_size or self.hidden_size) * (1 + self.bidirectional)
        for layer in range(self.num_layers):
            for suffix in self._suffixes(layer):
                self._draw(width if layer else self.input_size, suffix)

    def _suffixes(self, layer: int) -> list[str]:
        return [f"_l{layer}", f"_l{layer}_reverse"][: 1 + self.bidirectional]

    def forward(self, input: TensorLike, hx: Any = None) -> tuple[Tensor, Any]:
        """The top layer's h at every step, and the last state of every layer and direction.

        The input is (length, batch, input_size), or with `batch_first` (batch, length, input_size).
        A state is (layers · directions, batch, units) in both cases, and by default 0. For a single
        sequence, leave the batch out of both.
        """
        layout = ("batch", "length") if self.batch_first else ("length", "batch")
        given = self._input(input, self.weight_ih_l0, layout, ("length",))
        single = given.ndim == 2
        x = given[:, None] if single else given.swapaxes(0, 1) if self.batch_first else given
        if not len(x):
            raise ValueError(
                f"{type(self).__name__} takes a length of 1 or more, but the input has shape "
                f"{given.shape}. Skip an empty sequence, or pad it."
            )
        rows = self.num_layers * (1 + self.bidirectional)
        axes = "layers · directions, the batch if the input has one, and the units"
        state = self._state(hx, given, (rows,) if single else (rows, x.shape[1]), axes)
        x, state = self._stacked(x, tuple(part[:, None] for part in state) if single else state)
        if single:
            x, state = x[:, 0], tuple(part[:, 0] for part in state)
        elif self.batch_first:
            x = x.swapaxes(0, 1)
        return x, state if len(state) > 1 else state[0]

    def flatten_parameters(self) -> None:
        """Does nothing, as in PyTorch on a CPU."""

    def _stacked(self, x: Tensor, first: State) -> tuple[Tensor, State]:
        names, directions, last = self._names(), 1 + self.bidirectional, []
        for layer in range(self.num_layers):
            if layer and self.training:
                x = dropout(x, self.dropout)
            weights = [getattr(self, name + end) for end in self._suffixes(layer) for name in names]
            state = [part[layer * directions : (layer + 1) * directions] for part in first]
            x, *state = self._recurrence.layer(x, *state, *weights, names=names)
            last.append(state)
        return x, tuple(map(concatenate, zip(*last, strict=True)))


class RNN(_Stack):
    """h ← tanh(Wᵢₕ x + bᵢₕ + Wₕₕ h + bₕₕ) at each step, or with ReLU: `output, h = rnn(x)`.

    Each tensor of a state is (layers · directions, batch, units), here and in `GRU` and `LSTM`. For
    one sequence, leave out the batch axis. `dropout` acts between layers.
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
    ) -> None:
        self.nonlinearity = _nonlinearity(nonlinearity)
        super().__init__(
            input_size, hidden_size, num_layers, bias, batch_first, dropout, bidirectional
        )
        self._keep(nonlinearity=nonlinearity)


class GRU(_Stack):
    """h ← (1 − z) · n + z · h at each step: `output, h = gru(x)`.

    The weights' rows are those of the reset gate r, the update gate z and the candidate n, in which
    r scales the state's product.
    """

    _kind = "gru"


class LSTM(_Stack):
    """c ← f · c + i · g and h ← o · tanh c at each step: `output, (h, c) = lstm(x)`.

    The weights' rows are those of i, f, g and o. With `proj_size`, a matrix then takes h down to so
    many units.
    """

    _kind = "lstm"

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
    ) -> None:
        if count("proj_size", proj_size, 0) >= count("hidden_size", hidden_size):
            raise ValueError(f"proj_size must be below hidden_size={hidden_size}, not {proj_size}.")
        self.proj_size = int(proj_size)
        super().__init__(
            input_size, hidden_size, num_layers, bias, batch_first, dropout, bidirectional
        )
        self._keep(proj_size=self.proj_size)
