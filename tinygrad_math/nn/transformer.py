"""The Transformer's layers and stacks.

Each is a container, so that `tm.load` rebuilds it from its parts, whichever built-in ones they are.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from ..autodiff.internal import Tensor, TensorLike
from .activation_modules import ActivationLike, as_activation
from .activations import relu
from .arguments import as_input, count, flag
from .attention import causal_bias
from .layer import Container, within
from .layers import Dropout, Linear
from .module import Module
from .multihead import MultiheadAttention
from .normalization import LayerNorm

Mask: TypeAlias = TensorLike | None


def _linear(n_in: int, n_out: int, bias: bool) -> Linear:
    """With PyTorch's initial weight and bias, which are uniform within ±1 / √n_in."""
    layer = Linear(n_in, n_out, bias, init=lambda shape: within(shape, n_in**-0.5))
    if layer.bias is not None:
        layer.bias.data = within((n_out,), n_in**-0.5)
    return layer


def _attending(
    attention: Module, memory: TensorLike | None, mask: Mask, padding: Mask, is_causal: bool
) -> Callable[[Tensor], Any]:
    """The sub-layer in which x attends to the memory, or with None to itself."""

    def attend(x: Tensor) -> Any:
        source = x if memory is None else memory
        masks = {"key_padding_mask": padding, "attn_mask": mask, "is_causal": is_causal}
        return attention(x, source, source, need_weights=False, **masks)[0]

    return attend


class _Layer(Container):
    """Some attentions and then a feed-forward network, each with a norm and a residual path."""

    _attentions: tuple[str, ...]
    self_attn: MultiheadAttention
    linear1: Linear
    dropout: Dropout
    linear2: Linear
    activation: Module

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: ActivationLike = relu,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
    ) -> None:
        width, hidden = count("d_model", d_model), count("dim_feedforward", dim_feedforward)
        parts: dict[str, Module] = {
            name: MultiheadAttention(width, nhead, dropout, bias, batch_first=batch_first)
            for name in self._attentions
        }
        parts["linear1"], parts["linear2"] = (
            _linear(width, hidden, bias),
            _linear(hidden, width, bias),
        )
        parts |= {name: LayerNorm(width, layer_norm_eps, bias=bias) for name in self._each("norm")}
        parts |= {name: Dropout(dropout) for name in ("dropout", *self._each("dropout"))}
        self._hold(parts | {"activation": as_activation(activation)}, norm_first)

    def _each(self, stem: str) -> list[str]:
        """The names of the parts of which each sub-layer has one."""
        return [f"{stem}{i + 1}" for i in range(len(self._attentions) + 1)]

    def _hold(self, children: Mapping[str, Module], norm_first: bool = False) -> None:
        names = (*self._attentions, "linear1", "dropout", "linear2", *self._each("norm"))
        for name in (*names, *self._each("dropout"), "activation"):
            setattr(self, name, children[name])
        self.norm_first = flag("norm_first", norm_first)

    def _feed_forward(self, x: Tensor) -> Any:
        return self.linear2(self.dropout(self.activation(self.linear1(x))))

    def _through(self, x: TensorLike, *attentions: Callable[[Tensor], Any]) -> Tensor:
        h = as_input(self, x, self.linear1.weight)
        for i, sublayer in enumerate((*attentions, self._feed_forward), 1):
            norm, drop = getattr(self, f"norm{i}"), getattr(self, f"dropout{i}")
            h = h + drop(sublayer(norm(h))) if self.norm_first else norm(h + drop(sublayer(h)))
        return h

    def _settings(self) -> dict[str, Any]:
        return {"norm_first": self.norm_first}


class TransformerEncoderLayer(_Layer):
    """Self-attention and then a feed-forward network.

    Each such f gives norm(x + f(x)), or with `norm_first` x + f(norm(x)).

    `activation` is a name, a function or a module.
    """

    _attentions = ("self_attn",)

    def forward(
        self,
        src: TensorLike,
        src_mask: Mask = None,
        src_key_padding_mask: Mask = None,
        is_causal: bool = False,
    ) -> Tensor:
        """A sequence of the same shape. Shapes and masks are those of MultiheadAttention."""
        return self._through(
            src, _attending(self.self_attn, None, src_mask, src_key_padding_mask, is_causal)
        )


class TransformerDecoderLayer(_Layer):
    """As TransformerEncoderLayer, with attention to the encoder's output after self-attention."""

    _attentions = ("self_attn", "multihead_attn")
    multihead_attn: MultiheadAttention

    def forward(
        self,
        tgt: TensorLike,
        memory: TensorLike,
        tgt_mask: Mask = None,
        memory_mask: Mask = None,
        tgt_key_padding_mask: Mask = None,
        memory_key_padding_mask: Mask = None,
        tgt_is_causal: bool = False,
        memory_is_causal: bool = False,
    ) -> Tensor:
        """A sequence of the shape of `tgt`. Shapes and masks are those of MultiheadAttention."""
        if memory is None:
            raise TypeError(
                "TransformerDecoderLayer needs a memory. For a model with no encoder, use "
                "TransformerEncoderLayer with is_causal=True."
            )
        return self._through(
            tgt,
            _attending(self.self_attn, None, tgt_mask, tgt_key_padding_mask, tgt_is_causal),
            _attending(
                self.multihead_attn, memory, memory_mask, memory_key_padding_mask, memory_is_causal
            ),
        )


class _Stack(Container):
    """Copies of a layer, which start with its weights, and then a norm if there is one."""

    def __init__(self, layer: Module, num_layers: int, norm: Module | None) -> None:
        if not isinstance(layer, Module) or not isinstance(norm, Module | None):
            raise TypeError(
                f"{type(self).__name__} takes a layer, the number of its copies, and a norm or "
                f"None, which are modules that have been built, not {layer!r:.60} and {norm!r:.60}."
            )
        self.layers = [copy.deepcopy(layer) for _ in range(count("num_layers", num_layers, 0))]
        self.zero_grad()
        self.norm = norm

    @property
    def num_layers(self) -> int:
        """The length of `layers`."""
        return len(self.layers)

    def _hold(self, children: Mapping[str, Module]) -> None:
        self.layers = [layer for name, layer in children.items() if name.startswith("layers.")]
        self.norm = children.get("norm")

    def _through(self, x: Any, *memory: TensorLike, **masks: Any) -> Any:
        for layer in self.layers:
            x = layer(x, *memory, **masks)
        return x if self.norm is None else self.norm(x)


class TransformerEncoder(_Stack):
    """`num_layers` copies of an encoder layer, which start with its weights, and then `norm`.

    The last two arguments choose among PyTorch's kernels. Here padding is always computed in full.
    """

    def __init__(
        self,
        encoder_layer: Module,
        num_layers: int,
        norm: Module | None = None,
        enable_nested_tensor: bool = True,
        mask_check: bool = True,
    ) -> None:
        super().__init__(encoder_layer, num_layers, norm)

    def forward(
        self,
        src: TensorLike,
        mask: Mask = None,
        src_key_padding_mask: Mask = None,
        is_causal: bool | None = None,
    ) -> Any:
        """The sequence after all layers, each of which gets the masks."""
        return self._through(
            src,
            src_mask=mask,
            src_key_padding_mask=src_key_padding_mask,
            is_causal=flag("is_causal", is_causal),
        )


class TransformerDecoder(_Stack):
    """`num_layers` copies of a decoder layer, which start with its weights, and then `norm`."""

    def __init__(self, decoder_layer: Module, num_layers: int, norm: Module | None = None) -> None:
        super().__init__(decoder_layer, num_layers, norm)

    def forward(
        self,
        tgt: TensorLike,
        memory: TensorLike,
        tgt_mask: Mask = None,
        memory_mask: Mask = None,
        tgt_key_padding_mask: Mask = None,
        memory_key_padding_mask: Mask = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Any:
        """The sequence after all layers, each of which gets the memory and the masks."""
        return self._through(
            tgt,
            memory,
            tgt_mask=tgt_mask,
            memory_mask=memory_mask,
            tgt_key_padding_mask=tgt_key_padding_mask,
            memory_key_padding_mask=memory_key_padding_mask,
            tgt_is_causal=flag("tgt_is_causal", tgt_is_causal),
            memory_is_causal=memory_is_causal,
        )


class Transformer(Container):
    """An encoder, and a decoder that attends to its output. Each ends in a LayerNorm.

    Every matrix is drawn anew with Xavier's variance, in a custom encoder or decoder too.
    """

    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: ActivationLike = relu,
        custom_encoder: Module | None = None,
        custom_decoder: Module | None = None,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
    ) -> None:
        def stack(kind: Callable[..., Module], layer: type[_Layer], num_layers: int) -> Module:
            options = (dropout, activation, layer_norm_eps, batch_first, norm_first, bias)
            first = layer(d_model, nhead, dim_feedforward, *options)
            return kind(first, num_layers, LayerNorm(d_model, layer_norm_eps, bias=bias))

        encoder, decoder = custom_encoder, custom_decoder
        if encoder is None:
            encoder = stack(TransformerEncoder, TransformerEncoderLayer, num_encoder_layers)
        if decoder is None:
            decoder = stack(TransformerDecoder, TransformerDecoderLayer, num_decoder_layers)
        self._hold({"encoder": encoder, "decoder": decoder}, d_model, nhead, batch_first)
        for p in self.parameters():
            if p.ndim > 1:
                fans = (p.shape[0] + p.shape[1]) * math.prod(p.shape[2:])
                p.data = within(p.shape, math.sqrt(6 / fans))

    def _hold(
        self,
        children: Mapping[str, Module],
        d_model: int = 512,
        nhead: int = 8,
        batch_first: bool = False,
    ) -> None:
        self.encoder, self.decoder = children["encoder"], children["decoder"]
        self.d_model, self.nhead = count("d_model", d_model), count("nhead", nhead)
        self.batch_first = flag("batch_first", batch_first)

    def forward(
        self,
        src: TensorLike,
        tgt: TensorLike,
        src_mask: Mask = None,
        tgt_mask: Mask = None,
        memory_mask: Mask = None,
        src_key_padding_mask: Mask = None,
        tgt_key_padding_mask: Mask = None,
        memory_key_padding_mask: Mask = None,
        src_is_causal: bool | None = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Any:
        """The decoder's output, in the shape of `tgt`."""
        memory = self.encoder(
            src, mask=src_mask, src_key_padding_mask=src_key_padding_mask, is_causal=src_is_causal
        )
        return self.decoder(
            tgt,
            memory,
            tgt_mask=tgt_mask,
            memory_mask=memory_mask,
            tgt_key_padding_mask=tgt_key_padding_mask,
            memory_key_padding_mask=memory_key_padding_mask,
            tgt_is_causal=tgt_is_causal,
            memory_is_causal=memory_is_causal,
        )

    @staticmethod
    def generate_square_subsequent_mask(sz: int) -> Tensor:
        """The causal mask of shape (sz, sz), with −∞ above the diagonal and 0 elsewhere."""
        return causal_bias(count("sz", sz, 0), sz, np.dtype(np.float32))

    def _settings(self) -> dict[str, Any]:
        return {"d_model": self.d_model, "nhead": self.nhead, "batch_first": self.batch_first}
