"""The logits of the demos with published weights, against PyTorch's from the same files.

Run it with `python -m benchmarks.published`. It downloads 400 MB. The references are plain
formulas over the files' keys, and share no code with the demos.
"""

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file
from torch.nn import functional as F

import tinygrad_math as tm
from demos import distilgpt2, resnet18


def gpt2(state, tokens, heads=12):
    """The logits of a whole text at once, with no cache."""
    w = {key.removeprefix("transformer."): x for key, x in state.items()}

    def norm(x, name):
        return F.layer_norm(x, x.shape[-1:], w[f"{name}.weight"], w[f"{name}.bias"])

    def affine(x, name):
        return torch.addmm(w[f"{name}.bias"], x, w[f"{name}.weight"])

    x = w["wte.weight"][tokens] + w["wpe.weight"][: len(tokens)]
    for i in range(sum(key.endswith("ln_1.bias") for key in w)):
        parts = affine(norm(x, f"h.{i}.ln_1"), f"h.{i}.attn.c_attn").chunk(3, 1)
        q, k, v = (part.unflatten(1, (heads, -1)).transpose(0, 1) for part in parts)
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + affine(mixed.transpose(0, 1).flatten(1), f"h.{i}.attn.c_proj")
        hidden = affine(norm(x, f"h.{i}.ln_2"), f"h.{i}.mlp.c_fc")
        x = x + affine(F.gelu(hidden, approximate="tanh"), f"h.{i}.mlp.c_proj")
    return (norm(x, "ln_f") @ w["wte.weight"].T).numpy()


def resnet(w, images):
    def unit(x, conv, norm, stride=1):
        kernel = w[f"{conv}.weight"]
        x = F.conv2d(x, kernel, stride=stride, padding=kernel.shape[-1] // 2)
        parts = ("running_mean", "running_var", "weight", "bias")
        return F.batch_norm(x, *(w[f"{norm}.{part}"] for part in parts))

    x = unit(torch.tensor(images, dtype=torch.float32), "conv1", "bn1", 2)
    x = F.max_pool2d(x.relu(), 3, 2, 1)
    for at in (f"layer{i}.{j}." for i in (1, 2, 3, 4) for j in (0, 1)):
        halves = at + "downsample.0.weight" in w
        h = unit(x, at + "conv1", at + "bn1", 1 + halves).relu()
        skip = unit(x, at + "downsample.0", at + "downsample.1", 2) if halves else x
        x = (unit(h, at + "conv2", at + "bn2") + skip).relu()
    return F.linear(x.mean((2, 3)), w["fc.weight"], w["fc.bias"]).numpy()


def through_the_cache(model, tokens):
    """The demo's logits, for half of the text at once and then a token at a time."""
    half, cache, logits = len(tokens) // 2, None, []
    with tm.no_grad():
        for piece in [tokens[:half], *([token] for token in tokens[half:])]:
            new, cache = model(piece, cache)
            logits.append(new.numpy())
    return np.concatenate(logits)


def main():
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(distilgpt2.REPOSITORY, "tokenizer.json"))
    tokens = tokenizer.encode(" ".join(__doc__.split())).ids
    path = hf_hub_download(distilgpt2.REPOSITORY, "model.safetensors")
    model = tm.load(path, distilgpt2.GPT2(), rename=distilgpt2.our_name)
    errors = {"distilgpt2": through_the_cache(model, tokens) - gpt2(load_file(path), tokens)}

    path = hf_hub_download(resnet18.REPOSITORY, "model.safetensors")
    model, x = tm.load(path, resnet18.ResNet18()), resnet18.as_batch(Image.open(resnet18.PORTRAIT))
    errors["resnet18"] = model.predict(x) - resnet(load_file(path), x)
    for name, error in errors.items():
        print(f"{name}: the largest difference in {error.size:,} logits is {abs(error).max():.1e}")


if __name__ == "__main__":
    main()
