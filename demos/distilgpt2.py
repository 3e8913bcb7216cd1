"""DistilGPT2, with Hugging Face's published weights (350 MB), continues a text."""

import argparse
import sys

import numpy as np

import tinygrad_math as tm
from tinygrad_math import nn
from tinygrad_math.nn import functional as F

REPOSITORY = "distilbert/distilgpt2"


class Affine(nn.Module):
    """x W + b. GPT-2 stores W as (in, out), the transpose of what nn.Linear holds."""

    def __init__(self, n_in, n_out):
        self.weight = nn.Parameter(tm.zeros(n_in, n_out))
        self.bias = nn.Parameter(tm.zeros(n_out))

    def forward(self, x):
        return x @ self.weight + self.bias


class Block(nn.Module):
    def __init__(self, width, heads):
        self.heads, self.ln_1, self.ln_2 = heads, nn.LayerNorm(width), nn.LayerNorm(width)
        self.attn = {"c_attn": Affine(width, 3 * width), "c_proj": Affine(width, width)}
        self.mlp = {"c_fc": Affine(width, 4 * width), "c_proj": Affine(4 * width, width)}

    def forward(self, x, past):
        """The new tokens' states, and the keys and values of all tokens so far."""
        packed = self.attn["c_attn"](self.ln_1(x)).reshape(len(x), 3, self.heads, -1)
        q, k, v = packed.transpose(1, 2, 0, 3)  # each is (heads, tokens, features)
        if past:
            k, v = tm.concatenate([past[0], k], axis=1), tm.concatenate([past[1], v], axis=1)
        visible = np.tri(len(x), k.shape[1], k.shape[1] - len(x), dtype=bool)
        mixed = F.scaled_dot_product_attention(q, k, v, visible)
        x = x + self.attn["c_proj"](mixed.swapaxes(0, 1).reshape(x.shape))
        hidden = F.gelu(self.mlp["c_fc"](self.ln_2(x)), approximate="tanh")
        return x + self.mlp["c_proj"](hidden), (k, v)


class GPT2(nn.Module):
    def __init__(self, words=50257, context=1024, width=768, heads=12, layers=6):
        self.wte, self.wpe = nn.Embedding(words, width), nn.Embedding(context, width)
        self.h, self.ln_f = [Block(width, heads) for _ in range(layers)], nn.LayerNorm(width)

    def forward(self, tokens, cache=None):
        """The logits after each token, and the cache with which to go on from the last."""
        seen = cache[0][0].shape[1] if cache else 0
        x, cache = self.wte(tokens) + self.wpe(seen + np.arange(len(tokens))), dict(cache or {})
        for i, block in enumerate(self.h):
            x, cache[i] = block(x, cache.get(i))
        return F.linear(self.ln_f(x), self.wte.weight), cache


def our_name(key):
    """The file also holds each layer's causal mask, which is no weight."""
    return None if key.endswith(".attn.bias") else key.removeprefix("transformer.")


@tm.no_grad()
def generate(model, tokens, count, top=40):
    """Each token is drawn from the `top` likeliest. Only the newest goes through the model."""
    cache = None
    for _ in range(count):
        logits, cache = model(tokens, cache)
        likeliest = np.argsort(logits[-1].numpy())[-top:]
        tokens = [int(likeliest[tm.random.categorical(logits[-1, likeliest]).item()])]
        yield tokens[0]


def main(prompt, count):
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    model = tm.load(hf_hub_download(REPOSITORY, "model.safetensors"), GPT2(), rename=our_name)
    tokens = tokenizer.encode(prompt or "<|endoftext|>").ids
    print(tokenizer.decode([*tokens, *generate(model, tokens, count)]))


if __name__ == "__main__":
    sys.stdout.reconfigure(errors="backslashreplace")  # a pipe on Windows lacks most symbols
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="?", default="The best way to learn mathematics is")
    parser.add_argument("--count", type=int, default=60, help="how many tokens to add")
    main(**vars(parser.parse_args()))
