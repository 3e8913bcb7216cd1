"""One module for each library, written as its own users would write it.

`make(workload, compiled)` returns `(step, batches)`. `step(*batch)` does one whole training step,
and returns the loss from before the update. Batches are already in the library's own array type.
"""

from typing import NamedTuple


class Adapter(NamedTuple):
    module: str
    compiled: bool
    needs: tuple[str, ...]
    kinds: tuple[str, ...] = ("mse", "cross_entropy", "pinn")


ALL_KINDS = ("mse", "cross_entropy", "pinn", "scalar")

ADAPTERS = {
    "compiled": Adapter("ours", True, (), ALL_KINDS),
    "eager": Adapter("ours", False, (), ALL_KINDS),
    "jax.jit": Adapter("with_jax", True, ("jax", "optax")),
    "torch": Adapter("with_torch", False, ("torch",)),
    "torch.compile": Adapter("with_torch", True, ("torch",)),
    "autograd": Adapter("with_autograd", False, ("autograd",)),
    "mygrad": Adapter("with_mygrad", False, ("mygrad",), ("mse", "cross_entropy")),
    "micrograd": Adapter("with_micrograd", False, ("micrograd",), ("scalar",)),
}
OURS = ("compiled", "eager")
