"""The recurrent formulas: one step of each kind of cell, and a layer's sweep over a sequence.

A step takes the input's part of its gates, x Wᵢₕᵀ + bᵢₕ, the state's part, h Wₕₕᵀ + bₕₕ, and the
state. It returns the next state, whose first tensor is h.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias

from ..autodiff import Tensor, concatenate, relu, scan, sigmoid, split, stack, tanh
from ..autodiff.internal import Block
from ..autodiff.ops.products import linear

State: TypeAlias = tuple[Tensor, ...]
Step: TypeAlias = Callable[..., State]


def _tanh_step(from_x: Tensor, from_h: Tensor, h: Tensor) -> State:
    return (tanh(from_x + from_h),)


def _relu_step(from_x: Tensor, from_h: Tensor, h: Tensor) -> State:
    return (relu(from_x + from_h),)


def _gru_step(from_x: Tensor, from_h: Tensor, h: Tensor) -> State:
    (x_r, x_z, x_n), (h_r, h_z, h_n) = split(from_x, 3, -1), split(from_h, 3, -1)
    reset, update = sigmoid(x_r + h_r), sigmoid(x_z + h_z)
    new = tanh(x_n + reset * h_n)
    return ((1 - update) * new + update * h,)


def _lstm_step(from_x: Tensor, from_h: Tensor, h: Tensor, c: Tensor) -> State:
    i, f, g, o = split(from_x + from_h, 4, -1)
    c = sigmoid(f) * c + sigmoid(i) * tanh(g)
    return sigmoid(o) * tanh(c), c


class Weights(NamedTuple):
    """The parameters of a cell, or of one direction of one layer, under PyTorch's names."""

    weight_ih: Tensor
    weight_hh: Tensor
    bias_ih: Tensor | None = None
    bias_hh: Tensor | None = None
    weight_hr: Tensor | None = None  # an LSTM's projection of h

    def from_input(self, x: Tensor) -> Tensor:
        return _affine(x, self.weight_ih, self.bias_ih)

    def advance(self, step: Step, from_x: Tensor, state: State) -> State:
        h, *rest = step(from_x, _affine(state[0], self.weight_hh, self.bias_hh), *state)
        return h if self.weight_hr is None else linear(h, self.weight_hr), *rest


def _affine(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return linear(x, weight) if bias is None else linear(x, weight, bias)


def _sweep(
    step: Step, weights: Weights, x: Tensor, state: State, reverse: bool
) -> tuple[State, Tensor]:
    """The last state, and every h. Only the state's product is left inside the loop."""

    def advance(state: State, from_x: Tensor) -> tuple[State, Tensor]:
        state = weights.advance(step, from_x, state)
        return state, state[0]

    length, batch, features = x.shape
    from_x = weights.from_input(x.reshape((length * batch, features)))
    if length == 1:  # as when text is generated, where tracing a loop would take most of the time
        state, h = advance(state, from_x)
        return state, h[None]
    return scan(advance, state, from_x.reshape((length, batch, from_x.shape[1])), reverse=reverse)


def _layer(step: Step, states: int, x: Tensor, *rest: Tensor, names: tuple[str, ...]) -> State:
    """Every h side by side, and then each tensor of the last state.

    x is (length, batch, features). The rest are the first state's tensors, each (directions, batch,
    size), and then the weights of these names for each direction in turn.
    """
    first, given = rest[:states], iter(rest[states:])
    sweeps = []
    for direction in range(len(first[0])):
        weights = Weights(**{name: next(given) for name in names})
        state = tuple(part[direction] for part in first)
        sweeps.append(_sweep(step, weights, x, state, reverse=direction == 1))
    last, outputs = zip(*sweeps, strict=True)
    output = concatenate(outputs, -1) if len(outputs) > 1 else outputs[0]
    return output, *map(stack, zip(*last, strict=True))


class Recurrence:
    """A kind of cell: its step, how many gates and tensors of state it has, and a layer of it."""

    def __init__(self, name: str, step: Step, gates: int, states: int) -> None:
        self.step, self.gates, self.states = step, gates, states
        self.layer = Block(name, partial(_layer, step, states), outputs=1 + states)


RECURRENCES = {
    "tanh": Recurrence("rnn_tanh", _tanh_step, gates=1, states=1),
    "relu": Recurrence("rnn_relu", _relu_step, gates=1, states=1),
    "gru": Recurrence("gru", _gru_step, gates=3, states=1),
    "lstm": Recurrence("lstm", _lstm_step, gates=4, states=2),
}
