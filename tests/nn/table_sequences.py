"""Rows of the table of layers: embeddings and recurrence."""

import numpy as np

from .layer_case import Case, function

IDS = np.array([[1, 6, 0, 1, 4], [3, 3, 2, 6, 5], [0, 1, 5, 2, 2]])


def from_pair(make):
    """An LSTM or its cell, whose h and c are two inputs."""

    def paired(nn):
        class Function(nn.Module):
            def __init__(self):
                super().__init__()
                self.inner = make(nn)

            def forward(self, x, h, c):
                return self.inner(x, (h, c))

        return Function()

    return paired


CASES = [
    Case("embedding", lambda nn: nn.Embedding(7, 3), [IDS], onnx=("Gather",)),
    Case("embedding, padded", lambda nn: nn.Embedding(7, 5, -1), [IDS.astype(np.int32)]),
    Case(
        "F.embedding",
        function(lambda F, ids, table: F.embedding(ids, table, padding_idx=1)),
        [IDS, (7, 3)],
        batch_first=False,
    ),
    Case("F.one_hot", function(lambda F, ids, x: F.one_hot(ids, 9) * x), [IDS, (3, 5, 9)]),
    Case("rnn", lambda nn: nn.RNN(3, 5), [(7, 2, 3)], onnx=("RNN",)),  # so its length is free
    Case(
        "rnn, relu, both ways",
        lambda nn: nn.RNN(3, 5, 2, "relu", False, True, 0.5, True),
        [(2, 7, 3)],
        onnx=("RNN",),
    ),
    Case("gru", lambda nn: nn.GRU(3, 5, batch_first=True), [(2, 7, 3)], onnx=("GRU",)),
    Case(
        "gru, both ways, from a state",
        lambda nn: nn.GRU(3, 5, 2, bidirectional=True),
        [(7, 3, 3), (4, 3, 5)],
        onnx=("GRU",),
        batch_first=False,
    ),
    Case(
        "gru, one sequence",
        lambda nn: nn.GRU(1, 3, bias=False, batch_first=True),
        [(5, 1), (1, 3)],
        onnx=("GRU",),
        batch_first=False,
    ),
    Case(
        "lstm, both ways",
        lambda nn: nn.LSTM(3, 5, 2, batch_first=True, bidirectional=True),
        [(2, 7, 3)],
        onnx=("LSTM",),
    ),
    Case(
        "lstm, one step from a state",
        from_pair(lambda nn: nn.LSTM(3, 5, bias=False)),
        [(1, 3, 3), (1, 3, 5), (1, 3, 5)],
        onnx=("LSTM",),
        batch_first=False,
    ),
    Case(
        "lstm, projected",
        lambda nn: nn.LSTM(3, 5, batch_first=True, bidirectional=True, proj_size=2),
        [(3, 7, 3)],
        onnx=("Scan",),
    ),
    Case("lstm, all dropped", lambda nn: nn.LSTM(3, 5, 2, dropout=1), [(7, 2, 3)], training=True),
    Case("rnn cell", lambda nn: nn.RNNCell(3, 5), [(7, 3), (7, 5)]),
    Case("rnn cell, relu", lambda nn: nn.RNNCell(3, 5, False, "relu"), [(3,)], batch_first=False),
    Case("gru cell", lambda nn: nn.GRUCell(3, 5), [(7, 3), (7, 5)]),
    Case("lstm cell", lambda nn: nn.LSTMCell(3, 5, bias=False), [(7, 3)]),
    Case(
        "lstm cell, from a state", from_pair(lambda nn: nn.LSTMCell(3, 5)), [(7, 3), (7, 5), (7, 5)]
    ),
]
