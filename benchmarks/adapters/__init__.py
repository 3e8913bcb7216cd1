"""One module for each library, written as its own users would write it.

`make(workload, **options)` returns `(step, batches)`. `step(*batch)` does one whole training step,
and returns the loss from before the update. Batches are already in the type it works on.
"""

from typing import NamedTuple


class Adapter(NamedTuple):
    module: str
    options: dict[str, bool]
    needs: tuple[str, ...]
    kinds: tuple[str, ...] = ("mse", "cross_entropy", "pinn")


ALL_KINDS = ("mse", "cross_entropy", "pinn", "scalar")

ADAPTERS = {
    "compiled": Adapter("ours", {"compiled": True}, (), ALL_KINDS),
    "eager": Adapter("ours", {}, (), ALL_KINDS),
    "jax.jit": Adapter("with_jax", {}, ("jax", "optax")),
    "jax.jit-sync": Adapter("with_jax", {"asynchronous": False}, ("jax", "optax")),
    "torch": Adapter("with_torch", {}, ("torch",)),
    "torch.compile": Adapter("with_torch", {"compiled": True}, ("torch",)),
    "autograd": Adapter("with_autograd", {}, ("autograd",)),
    "mygrad": Adapter("with_mygrad", {}, ("mygrad",), ("mse", "cross_entropy")),
    "micrograd": Adapter("with_micrograd", {}, ("micrograd",), ("scalar",)),
}
OURS = ("compiled", "eager")
