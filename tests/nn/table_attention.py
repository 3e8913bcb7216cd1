"""Rows of the table of layers: attention and the Transformer."""

import numpy as np

from .layer_case import Case, function

RNG = np.random.default_rng(0)
FUTURE = np.triu(np.ones((3, 3), bool), 1)
PADDING = np.arange(5) >= np.array([[5], [2]])
HIDDEN = np.eye(3, 5, 1, bool)
SEEN = np.array([[1, 0, 1, 1, 0], [0, 0, 0, 0, 0], [0, 1, 0, 0, 0]], bool)  # row 1 sees nothing
PER_HEAD = np.where(np.eye(3, 5, 2, bool), -np.inf, RNG.normal(size=(6, 3, 5)))
QKV = [(2, 3, 3, 7), (2, 3, 5, 7), (2, 3, 5, 1)]


def attention(name, inputs, batch_first=True, **keywords):
    make = function(lambda F, *xs, **options: F.scaled_dot_product_attention(*xs, **options))
    return Case(f"attention-{name}", make, inputs, keywords, batch_first=batch_first)


def multihead(name, inputs, keywords=None, free_batch=False, **options):
    def make(nn):
        return nn.MultiheadAttention(6, 3, **options)

    return Case(f"MultiheadAttention-{name}", make, inputs, keywords or {}, batch_first=free_batch)


def encoder(nn):
    layer = nn.TransformerEncoderLayer(6, 2, 5, 0.1, nn.PReLU(), 0.01, True)
    return nn.TransformerEncoder(layer, 2, nn.RMSNorm(6), enable_nested_tensor=False)


def decoder(nn):
    layer = nn.TransformerDecoderLayer(6, 3, 5, 0.1, "gelu", norm_first=True, bias=False)
    return nn.TransformerDecoder(layer, 1)


CASES = [
    attention("causal", QKV, is_causal=True, scale=0.7),
    attention("boolean", QKV, attn_mask=SEEN),
    attention("minus-infinity", QKV, attn_mask=np.where(SEEN, 0.5, -np.inf)),
    attention("learned-mask", [(3, 7), (5, 7), (2, 5, 3), (1, 5)], batch_first=False),
    attention("grouped", [(2, 6, 3, 7), (2, 2, 5, 7), (2, 3, 5, 3)], enable_gqa=True),
    multihead(
        "padded",
        [(2, 3, 6), (2, 5, 6), (2, 5, 6), PADDING],
        {"attn_mask": HIDDEN},
        free_batch=True,
        batch_first=True,
        dropout=0.5,
        add_bias_kv=True,
    ),
    multihead(
        "widths",
        [(3, 2, 6), (5, 2, 7), (5, 2, 1)],
        {"attn_mask": PER_HEAD, "average_attn_weights": False},
        kdim=7,
        vdim=1,
        add_zero_attn=True,
    ),
    multihead(
        "unbatched",
        [(3, 6), (5, 6), (5, 6)],
        {"attn_mask": PER_HEAD[:3], "key_padding_mask": PADDING[1] * -2.0},
        bias=False,
    ),
    multihead(
        "all-padding",
        [(3, 2, 6), (5, 2, 6), (5, 2, 6), np.arange(5) >= np.array([[0], [3]])],
        {"need_weights": False},
    ),
    Case(
        "TransformerEncoderLayer",
        lambda nn: nn.TransformerEncoderLayer(6, 2, 5, 0.1, "gelu", 0.01, True, True),
        [(2, 3, 6)],
        {"src_mask": FUTURE, "is_causal": True},
        onnx=("LayerNormalization",),
    ),
    Case(
        "TransformerEncoderLayer-training",
        lambda nn: nn.TransformerEncoderLayer(6, 2, 5, 0.0),
        [(3, 2, 6)],
        training=True,
    ),
    Case("TransformerEncoder", encoder, [(2, 5, 6)], {"src_key_padding_mask": PADDING}, (), False),
    Case(
        "TransformerDecoder",
        decoder,
        [(3, 2, 6), (5, 2, 6)],
        {"tgt_mask": FUTURE, "memory_mask": HIDDEN, "memory_key_padding_mask": PADDING},
        batch_first=False,
    ),
    Case(
        "Transformer",
        lambda nn: nn.Transformer(6, 2, 1, 1, 5, activation=nn.functional.gelu, batch_first=True),
        [(2, 5, 6), (2, 3, 6)],
        {"tgt_mask": FUTURE},
    ),
]
