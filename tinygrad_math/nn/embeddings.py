"""The layer that holds a table of vectors."""

from __future__ import annotations

from typing import Self

import numpy as np

from ..autodiff.internal import Tensor, TensorLike, generator
from .arguments import count
from .layer import Layer, is_rebuilding, zeros
from .lookup import as_table, check_options, look_up, padding_row
from .module import Parameter


class Embedding(Layer):
    """A learned row of `weight` for each index, at first drawn from the standard normal.

    The row `padding_idx` starts at 0 and gets no gradient. `max_norm` and `scale_grad_by_freq` are
    refused, and the gradient is dense whatever `sparse` is.

    Indices are integers or whole floats. One that is negative, too large or fractional raises an
    error that names it, and an exported file fails on it too.
    """

    num_embeddings: int
    embedding_dim: int
    padding_idx: int | None

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: TensorLike | None = None,
    ) -> None:
        check_options("Embedding", max_norm, scale_grad_by_freq)
        shape = count("num_embeddings", num_embeddings), count("embedding_dim", embedding_dim)
        padding_idx = padding_row("Embedding", padding_idx, shape[0])
        self._keep(num_embeddings=shape[0], embedding_dim=shape[1], padding_idx=padding_idx)
        if _weight is None:
            _weight = zeros(*shape)
            if not is_rebuilding():
                generator().standard_normal(dtype=np.float32, out=_weight)
            if padding_idx is not None:
                _weight[padding_idx] = 0
        table = as_table("Embedding", _weight)
        if table.shape != shape:
            raise ValueError(f"Embedding needs a _weight of shape {shape}, not {table.shape}.")
        self.weight = Parameter(table, dtype=None if table.dtype.kind == "f" else np.float32)

    @classmethod
    def from_pretrained(
        cls,
        embeddings: TensorLike,
        freeze: bool = True,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
    ) -> Self:
        """A layer with a copy of the table, in its float dtype. Unless frozen, it is trained."""
        table = as_table("Embedding.from_pretrained", embeddings)
        rows, columns = table.shape
        options = padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse
        layer = cls(rows, columns, *options, _weight=table)
        layer.weight.requires_grad = not freeze
        return layer

    def forward(self, input: TensorLike) -> Tensor:
        """From indices of any shape (...) to (..., embedding_dim). Whole floats count as such."""
        return look_up(type(self).__name__, input, self.weight, self.padding_idx)
