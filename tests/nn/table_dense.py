"""Rows of the table of layers: those that act on the last axis."""

from .layer_case import Case, function

CASES = [
    Case("Linear", lambda nn: nn.Linear(5, 3), [(2, 7, 5)], onnx=("MatMul",)),
    Case("Linear-no-bias", lambda nn: nn.Linear(1, 3, False), [(4, 1)]),
    Case("PReLU", lambda nn: nn.PReLU(3, 0.1), [(4, 3)]),
    Case("gelu", function(lambda F, x: F.gelu(x)), [(4, 3)]),
]
