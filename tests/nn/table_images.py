"""Rows of the table of layers: those that act on signals and images."""

import numpy as np

from .layer_case import Case, function

SIGNALS, IMAGES = (2, 4, 11), (2, 4, 7, 9)
TIES = np.random.default_rng(0).integers(0, 3, IMAGES).astype(float)


def layer(kind, shape, onnx, *args, **options):
    name = f"{kind}{[*args, *options.values()]}".replace(" ", "")
    return Case(
        name,
        lambda nn: getattr(nn, kind)(*args, **options),
        [shape],
        onnx=(onnx,) if onnx else (),
    )


def network(nn):
    first = nn.Conv2d(4, 3, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2), nn.Dropout2d(0.3)
    return nn.Sequential(*first, nn.Conv2d(3, 2, 2), nn.Flatten(), nn.Linear(12, 3))


def borders(F, x):
    return [
        F.pad(x, (2, -1, 0, 3, 1, 1), value=1.5),
        F.pad(x, (3, 1, -2, 6), "reflect"),
        F.pad(x, (0, 12, 2, -1), "replicate"),
        F.pad(x, (-1, 2, 7, 1), "circular"),
    ]


def pools(F, x):
    return [
        F.max_pool2d(x, 2),
        F.avg_pool2d(x, 3, 2),
        F.adaptive_avg_pool2d(x, (2, 4)),
        F.max_pool1d(x[0], 3, 1, 1),
        F.avg_pool1d(x[0], 2),
        F.adaptive_avg_pool1d(x[0], 3),
    ]


CASES = [
    layer("Conv1d", SIGNALS, "Conv", 4, 6, 3, 2, 3, 2, 2),
    layer("Conv1d", SIGNALS, "Conv", 4, 3, 4, padding="same", padding_mode="circular"),
    layer("Conv2d", IMAGES, "Conv", 4, 5, (3, 2), (2, 3), (1, 2), (1, 2)),
    layer("Conv2d", IMAGES, "Conv", 4, 4, (2, 3), padding="same", dilation=(3, 1), groups=4),
    layer("Conv2d", IMAGES, "Conv", 4, 1, 1, 2, "valid", bias=False),
    layer("Conv2d", IMAGES, "Pad", 4, 6, 3, 2, (2, 1), groups=2, padding_mode="reflect"),
    layer("ConvTranspose2d", (2, 3, 3, 5), "ConvTranspose", 3, 2, 4, 2, 1, bias=False),
    layer(
        "ConvTranspose2d",
        (2, 4, 3, 2),
        "ConvTranspose",
        4,
        6,
        (2, 3),
        (3, 2),
        (0, 2),
        1,
        2,
        True,
        2,
    ),
    layer("ConvTranspose2d", (2, 2, 3, 2), "", 2, 1, 2, output_padding=2, dilation=3),
    layer("MaxPool1d", SIGNALS, "MaxPool", 3, 2, 1, 2),
    layer("MaxPool2d", IMAGES, "MaxPool", (2, 3), (2, 4), (1, 0), (2, 1), ceil_mode=True),
    layer("MaxPool2d", TIES, "MaxPool", 3, 2, 1),
    layer("AvgPool1d", SIGNALS, "AveragePool", 4, 3, 2, True, False),
    layer("AvgPool2d", IMAGES, "AveragePool", (3, 4), (3, 2), 1, True),
    layer("AvgPool2d", IMAGES, "AveragePool", 2, divisor_override=3),
    layer("AdaptiveAvgPool1d", SIGNALS, "", 4),
    layer("AdaptiveAvgPool2d", IMAGES, "GlobalAveragePool", 1),
    layer("AdaptiveAvgPool2d", IMAGES, "AveragePool", (None, 3)),
    layer("Upsample", IMAGES, "Resize", scale_factor=(2, 3)),
    layer("Upsample", IMAGES, "", scale_factor=(1.7, 0.6)),
    layer("Upsample", SIGNALS, "Resize", None, 1.5, "linear", recompute_scale_factor=True),
    layer("Upsample", IMAGES, "Resize", (10, 4), mode="bilinear", align_corners=True),
    layer("Upsample", IMAGES, "", scale_factor=1.3, mode="bilinear"),
    layer("Flatten", IMAGES, "", -3, 2),
    layer("Unflatten", IMAGES, "", 3, (-1, 1, 3)),
    Case("CNN", network, [IMAGES], onnx=("Conv", "MaxPool")),
    Case("pad", function(borders), [IMAGES], onnx=("Pad",)),
    Case("pools-of-one-sample", function(pools), [IMAGES[1:]], batch_first=False),
    Case(
        "conv2d-of-one-sample",
        function(lambda F, x, w, b: F.conv2d(x, w, b, 2, 1, 1, 2)),
        [IMAGES[1:], (6, 2, 3, 2), (6,)],
        onnx=("Conv",),
        batch_first=False,
    ),
    Case(
        "conv_transpose2d-of-one-sample",
        function(lambda F, x, w, b: F.conv_transpose2d(x, w, b, 2, 1, (1, 0))),
        [(3, 2, 3), (3, 2, 3, 3), (2,)],
        onnx=("ConvTranspose",),
        batch_first=False,
    ),
]
