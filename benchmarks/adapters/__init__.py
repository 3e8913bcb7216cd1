"""One module for each library, written as its own experts would write it.

`make(workload, **options)` returns `(step, batches)`. `step(*batch)` does one whole training step,
and returns the loss from before the update. Where nothing is trained, it returns the output, or
the list of gradients. Batches are already in the type it works on.
"""

from collections.abc import Callable
from typing import NamedTuple

from ..families import Workload

DENSE = ("mse", "cross_entropy", "pinn")
STATIC = (*DENSE, "names", "convnet", "gpt", "gp", "per-sample", "ensemble")
STEPS = (*STATIC, "lstm", "ode", "neural-ode", "kalman")
PRETRAINED = ("distilgpt2", "resnet18")


def large(workload: Workload) -> bool:
    """Whether the arithmetic outweighs the cost of a call."""
    return workload.kind in ("convnet", "lstm", "gpt", "resnet18") or (workload.flops() or 0) > 1e8


def never(workload: Workload) -> bool:
    return False


class Adapter(NamedTuple):
    module: str
    options: dict[str, bool]
    needs: tuple[str, ...]
    kinds: tuple[str, ...]
    by_default: Callable[[Workload], bool] = lambda workload: True
    """Where it can be the fastest. PyTorch runs everywhere, since memory is compared with its."""


ADAPTERS = {
    "compiled": Adapter("ours", {"compiled": True}, (), (*STEPS, *PRETRAINED, "predict", "scalar")),
    "eager": Adapter("ours", {}, (), (*STEPS, "resnet18", "scalar"), never),
    "jax.jit": Adapter("with_jax", {}, ("jax", "optax"), STEPS),
    "jax.jit-sync": Adapter(
        "with_jax", {"asynchronous": False}, ("jax", "optax"), STEPS, lambda w: not large(w)
    ),
    "torch": Adapter("with_torch", {}, ("torch",), (*STEPS, *PRETRAINED, "predict")),
    "torch.compile": Adapter(
        "with_torch", {"compiled": True}, ("torch",), (*STATIC, "resnet18"), large
    ),
    "onnxruntime": Adapter("with_onnxruntime", {}, ("onnx", "onnxruntime"), ("predict",)),
    "onnxruntime-threads": Adapter(
        "with_onnxruntime", {"threaded": True}, ("onnx", "onnxruntime"), ("predict",)
    ),
    "autograd": Adapter("with_autograd", {}, ("autograd",), DENSE, never),
    "mygrad": Adapter("with_mygrad", {}, ("mygrad",), ("mse", "cross_entropy"), never),
    "micrograd": Adapter("with_micrograd", {}, ("micrograd",), ("scalar",)),
}
OURS = ("compiled", "eager")
