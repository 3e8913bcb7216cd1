"""MultiheadAttention."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..autodiff import concatenate
from ..autodiff.internal import Shape, Tensor, TensorLike, as_float, generator, require
from ..autodiff.ops.shapes import broadcast_to
from .arguments import count, flag, number
from .attention import as_bias, attend, attention_weights, causal_bias, positions
from .dense import dropout, linear
from .layer import Layer, drawn, within, zeros
from .layers import Linear
from .module import Parameter


class MultiheadAttention(Layer):
    """Attention in `num_heads` projections of query, key and value, joined by `out_proj`.

    Inputs have the shape (length, batch, features), or with `batch_first` (batch, length,
    features), or for one sample (length, features).

    A call returns the output and the weights. With `is_causal=True` it needs no `attn_mask`, and
    refuses any but the causal one. With `add_bias_kv` or `add_zero_attn`, it then makes that mask.
    """

    embed_dim: int
    num_heads: int
    dropout: float
    add_zero_attn: bool
    kdim: int
    vdim: int
    batch_first: bool

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
    ) -> None:
        self._keep(
            embed_dim=(width := count("embed_dim", embed_dim)),
            num_heads=count("num_heads", num_heads),
            dropout=number("dropout", dropout, 0, 1),
            add_zero_attn=flag("add_zero_attn", add_zero_attn),
            kdim=width if kdim is None else count("kdim", kdim),
            vdim=width if vdim is None else count("vdim", vdim),
            batch_first=flag("batch_first", batch_first),
        )
        if width % num_heads:
            raise ValueError(
                f"MultiheadAttention cannot share {width} features among {num_heads} heads. Give "
                "the width first, and a number of heads that divides it."
            )
        self.head_dim = width // self.num_heads
        packed = self.kdim == self.vdim == width
        self.in_proj_weight = _xavier(3 * width, width) if packed else None
        self.q_proj_weight, self.k_proj_weight, self.v_proj_weight = (
            None if packed else _xavier(width, n) for n in (width, self.kdim, self.vdim)
        )
        self.in_proj_bias = Parameter(zeros(3 * width)) if flag("bias", bias) else None
        self.bias_k, self.bias_v = (
            _learned_position(width) if flag("add_bias_kv", add_bias_kv) else None for _ in "kv"
        )
        self.out_proj = Linear(width, width, bias, init=lambda shape: within(shape, width**-0.5))

    def forward(
        self,
        query: TensorLike,
        key: TensorLike,
        value: TensorLike,
        key_padding_mask: TensorLike | None = None,
        need_weights: bool = True,
        attn_mask: TensorLike | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """The output, in the query's shape, and the weights of shape (batch, L, S) or None.

        `key_padding_mask` has the shape (batch, S), and `attn_mask` (L, S) or (batch · heads, L,
        S). A boolean mask is True where a key is hidden, and a float mask is added to the scores.
        """
        inputs = self._checked(as_float(query), as_float(key), as_float(value))
        swapped = inputs[0].ndim == 3 and not self.batch_first
        q, k, v = (
            self._projected(x.swapaxes(0, 1) if swapped else x, i) for i, x in enumerate(inputs)
        )
        biases = self._biases(q, k, key_padding_mask, attn_mask, flag("is_causal", is_causal))
        causal = is_causal and attn_mask is None
        for extra_k, extra_v in self._extras(k.dtype):
            if causal:
                biases, causal = [causal_bias(q.shape[-2], k.shape[-2], q.dtype), *biases], False
            k, v = _appended(k, extra_k, -2), _appended(v, extra_v, -2)
            biases = [_appended(bias, np.zeros(1, bias.dtype), -1) for bias in biases]
        shape, p, weights = q.shape, self.dropout * self.training, None
        q, k, v = map(self._heads, (q, k, v))
        if flag("need_weights", need_weights):
            weights = dropout(attention_weights(q, k, biases, positions(q) if causal else None), p)
        y = attend(q, k, v, biases, causal, p) if weights is None else weights @ v
        y = self.out_proj(y.swapaxes(-2, -3).reshape(shape))
        if weights is not None and average_attn_weights:
            weights = weights.mean(axis=-3)
        return y.swapaxes(0, 1) if swapped else y, weights

    def _checked(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        q, k, v = (x.shape for x in inputs)
        batch = slice(-2) if self.batch_first else slice(1, -1)
        if not (
            len(q) == len(k) == len(v) in (2, 3)
            and (q[-1], k[-1], v[-1]) == (self.embed_dim, self.kdim, self.vdim)
            and (q[batch], k[:-1]) == (k[batch], v[:-1])
        ):
            layout = "(batch, {}, {})" if self.batch_first else "({}, batch, {})"
            wanted = map(layout.format, "LSS", (self.embed_dim, self.kdim, self.vdim))
            raise ValueError(
                f"MultiheadAttention takes a query, a key and a value of the shapes "
                f"{', '.join(wanted)}, or all without the batch, not {q}, {k}, {v}.{self._hint()}"
            )
        return inputs

    def _hint(self) -> str:
        return (
            "" if self.batch_first else " If the batch is axis 0, build it with batch_first=True."
        )

    def _projected(self, x: Tensor, i: int) -> Tensor:
        """The projection of the query, the key or the value, for i = 0, 1 or 2."""
        rows = slice(i * self.embed_dim, (i + 1) * self.embed_dim)
        own: Any = (self.q_proj_weight, self.k_proj_weight, self.v_proj_weight)[i]
        weight = own if self.in_proj_weight is None else self.in_proj_weight[rows]
        return linear(x, weight, None if self.in_proj_bias is None else self.in_proj_bias[rows])

    def _heads(self, x: Tensor) -> Tensor:
        """From (..., length, embed_dim) to (..., heads, length, head_dim)."""
        return x.reshape((*x.shape[:-1], self.num_heads, self.head_dim)).swapaxes(-2, -3)

    def _extras(self, dtype: np.dtype[Any]) -> list[tuple[Any, Any]]:
        """The further keys and values, which no mask hides."""
        learned = [] if self.bias_k is None else [(self.bias_k, self.bias_v)]
        return learned + [(np.zeros(self.embed_dim, dtype),) * 2] * self.add_zero_attn

    def _biases(
        self,
        q: Tensor,
        k: Tensor,
        padding: TensorLike | None,
        mask: TensorLike | None,
        causal: bool,
    ) -> list[Tensor]:
        """The masks, in shapes that broadcast to (batch, heads, L, S)."""
        batch, grid = q.shape[:-2], (q.shape[-2], k.shape[-2])
        biases = []
        if mask is not None:
            per_head = (math.prod(batch) * self.num_heads, *grid)
            bias = self._bias("attn_mask", mask, q.dtype, [grid, per_head])
            if causal:
                self._require_causal(bias)
            biases.append(bias if bias.ndim == 2 else bias.reshape((*batch, self.num_heads, *grid)))
        if padding is not None:
            bias = self._bias("key_padding_mask", padding, q.dtype, [k.shape[:-1]])
            biases.append(bias.reshape((*batch, 1, 1, grid[1])))
        return biases

    def _bias(
        self, name: str, mask: TensorLike, dtype: np.dtype[Any], shapes: list[Shape]
    ) -> Tensor:
        bias = as_bias(f"MultiheadAttention: {name}", mask, dtype, true_hides=True)
        if bias.shape not in shapes:
            raise ValueError(
                f"MultiheadAttention: for these inputs, {name} must have the shape "
                f"{' or '.join(map(str, shapes))}, not {bias.shape}.{self._hint()}"
            )
        return bias

    def _require_causal(self, bias: Tensor) -> None:
        """Given both, PyTorch obeys either the flag or the mask, so they must say the same."""
        if self._extras(bias.dtype):
            raise ValueError(
                "MultiheadAttention: is_causal=True with an attn_mask leaves open whether the keys "
                "of add_bias_kv and add_zero_attn are seen. Pass only one of the two, and they are."
            )
        require(bias == causal_bias(bias.shape[-2], bias.shape[-1], bias.dtype), _not_causal)

    def _settings(self) -> dict[str, Any]:
        has = {"bias": self.in_proj_bias is not None, "add_bias_kv": self.bias_k is not None}
        return super()._settings() | has


def _not_causal() -> str:
    return (
        "MultiheadAttention: is_causal=True says that the mask is the causal one, which is True or "
        "-inf above the diagonal and False or 0 elsewhere, and it is not. Pass only one of the two."
    )


def _appended(x: Tensor, extra: Any, axis: int) -> Tensor:
    """x with one more position along the axis, which is the same for all samples."""
    shape = list(x.shape)
    shape[axis] = 1
    return concatenate([x, broadcast_to(extra.ravel(), shape)], axis)


def _xavier(n_out: int, n_in: int) -> Parameter:
    return drawn(n_out, n_in, bound=math.sqrt(6 / (n_in + n_out)))


def _learned_position(width: int) -> Parameter:
    """Normal with variance 1 / width."""
    normal = generator().standard_normal(dtype=np.float32, out=zeros(1, 1, width))
    return Parameter(normal / math.sqrt(width))
