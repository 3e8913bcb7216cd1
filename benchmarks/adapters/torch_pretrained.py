"""PyTorch's side of the published models."""

import torch
from torch.nn import functional as F
from torch.nn.utils.fusion import fuse_conv_bn_weights

from ..pretrained import DistilGPT2, ResNet18


def distilgpt2(workload: DistilGPT2):
    """The cache is allocated once, and each token is written into it."""
    w = {name: torch.from_numpy(x) for name, x in workload.state().items()}
    cache, seen = F.pad(torch.tensor(workload.cache()), (0, 0, 0, workload.length)), 0

    def norm(x, name):
        return F.layer_norm(x, x.shape[-1:], w[f"{name}.weight"], w[f"{name}.bias"])

    def affine(x, name):
        return torch.addmm(w[f"{name}.bias"], x, w[f"{name}.weight"])

    def step(token):
        nonlocal seen
        at, seen = workload.length + seen % workload.length, seen + 1
        x = w["wte.weight"][token] + w["wpe.weight"][at]
        for i, past in enumerate(cache):
            qkv = affine(norm(x, f"h.{i}.ln_1"), f"h.{i}.attn.c_attn").view(3, workload.heads, -1)
            past[:, :, at] = qkv[1:]
            keys, values = past[:, None, :, : at + 1]
            mixed = F.scaled_dot_product_attention(qkv[:1, :, None], keys, values)
            x = x + affine(mixed.reshape(1, -1), f"h.{i}.attn.c_proj")
            hidden = affine(norm(x, f"h.{i}.ln_2"), f"h.{i}.mlp.c_fc")
            x = x + affine(F.gelu(hidden, approximate="tanh"), f"h.{i}.mlp.c_proj")
        return F.linear(norm(x, "ln_f"), w["wte.weight"])

    return step


def resnet18(workload: ResNet18):
    """Channels come last, and each BatchNorm is folded into its convolution."""
    w = {name: torch.from_numpy(x) for name, x in workload.state().items()}
    units = {}
    for conv, norm, _ in workload.units():
        mean, variance, scale, shift = (
            w[f"{norm}.{part}"] for part in ("running_mean", "running_var", "weight", "bias")
        )
        kernel = w.pop(f"{conv}.weight").to(memory_format=torch.channels_last)
        units[conv] = fuse_conv_bn_weights(kernel, None, mean, variance, 1e-5, scale, shift)

    def unit(x, name, stride=1):
        return F.conv2d(x, *units[name], stride, units[name][0].shape[-1] // 2)

    def step(x):
        x = F.max_pool2d(unit(x, "conv1", 2).relu_(), 3, 2, 1)
        for at in [f"layer{i}.{j}." for i in (1, 2, 3, 4) for j in (0, 1)]:
            halves = at + "downsample.0" in units
            h = unit(x, at + "conv1", 2 if halves else 1).relu_()
            skip = unit(x, at + "downsample.0", 2) if halves else x
            x = unit(h, at + "conv2").add_(skip).relu_()
        return F.linear(x.mean((2, 3)), w["fc.weight"], w["fc.bias"])

    return step
