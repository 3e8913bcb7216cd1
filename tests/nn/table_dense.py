"""Rows of the table of layers: the affine map and the normalisations."""

from .layer_case import Case, function

LAYER, BATCH, GROUP = ("LayerNormalization",), ("BatchNormalization",), ("InstanceNormalization",)
IMAGES = (2, 3, 5, 4)

CASES = [
    Case("Linear", lambda nn: nn.Linear(5, 3), [(2, 7, 5)], onnx=("MatMul",)),
    Case("Linear-no-bias", lambda nn: nn.Linear(1, 3, False), [(4, 1)]),
    Case("PReLU", lambda nn: nn.PReLU(3, 0.1), [(4, 3)]),
    Case("gelu", function(lambda F, x: F.gelu(x)), [(4, 3)]),
    Case("linear", function(lambda F, *xs: F.linear(*xs)), [(2, 5), (3, 5), (3,)], {}, (), False),
    Case("LayerNorm", lambda nn: nn.LayerNorm((3, 5), 0.01), [(2, 3, 5)], onnx=LAYER),
    Case("LayerNorm-bare", lambda nn: nn.LayerNorm(5, 0.1, False), [(2, 3, 5)], onnx=LAYER),
    Case("RMSNorm", lambda nn: nn.RMSNorm((3, 5)), [(2, 3, 5)]),
    Case("GroupNorm", lambda nn: nn.GroupNorm(2, 6, 0.01), [(3, 6, 5, 3)], onnx=GROUP),
    Case("GroupNorm-bare", lambda nn: nn.GroupNorm(3, 9, affine=False), [(2, 9)], onnx=GROUP),
    Case("BatchNorm1d", lambda nn: nn.BatchNorm1d(3, affine=False), [(2, 3, 5)], onnx=BATCH),
    Case(
        "BatchNorm1d-average", lambda nn: nn.BatchNorm1d(3, 0.1, None), [(2, 3, 5)], training=True
    ),
    Case("BatchNorm2d", lambda nn: nn.BatchNorm2d(3, 0.01), [IMAGES], onnx=BATCH),
    Case("BatchNorm2d-training", lambda nn: nn.BatchNorm2d(3, 0.01, 0.3), [IMAGES], training=True),
    Case("BatchNorm2d-untracked", lambda nn: nn.BatchNorm2d(3, 0.01, 0.3, True, False), [IMAGES]),
    Case("normalize", function(lambda F, x: F.normalize(x)), [(2, 3, 5)]),
    Case("normalize-axes", function(lambda F, x: F.normalize(x, 3, (1, -1), 2.4)), [IMAGES]),
]
