"""Pickling and deep-copying tensors, with graphs of any depth.

Following `inputs` would recurse. So a node is saved without them, and a flat `_Wiring`
connects the nodes afterwards.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from .. import tensor as nodes
from ..mode import MODE

if TYPE_CHECKING:
    from ..tensor import Tensor

_LONG_AGO = 2**62
"""Copies keep the order of their stamps, and come before every tensor made in this process."""

_wiring_of: WeakValueDictionary[int, _Wiring] = WeakValueDictionary()
"""By a node's id, the wiring that covers it, for as long as a pickler or copier holds that."""


class _Wiring:
    """The edges into the nodes of a graph, but for those that an earlier wiring covers."""

    def __init__(self, root: Tensor) -> None:
        self.nodes, _wiring_of[id(root)] = [root], self
        for node in self.nodes:
            for x in node.inputs:
                if x.op is not None and id(x) not in _wiring_of:
                    _wiring_of[id(x)] = self
                    self.nodes.append(x)

    def __getstate__(self) -> list[Any]:
        return [(node, list(node.inputs)) for node in self.nodes]

    def __setstate__(self, edges: list[Any]) -> None:
        for node, inputs in edges:
            node.inputs = tuple(inputs)


def reduce(tensor: Any) -> tuple[Any, ...]:
    """Tensor.__reduce__."""
    if MODE.get().transform:
        tensor._warn_if_gradient_is_dropped(
            "Inside a transform, copy.copy or copy.deepcopy",
            "Use t.copy() to keep it, or copy under tm.no_grad() to drop it on purpose.",
        )
    wiring = None if tensor.op is None else _wiring_of.get(id(tensor)) or _Wiring(tensor)
    fields = {
        "op": tensor.op,
        "args": tensor.args,
        "name": tensor.name,
        "_grad": tensor._grad,
        "_needs_grad": tensor._needs_grad,
        "_stamp": tensor._stamp - _LONG_AGO,
    }
    state = (getattr(tensor, "__dict__", None), wiring)
    return _restore, (type(tensor), tensor._read("Copying a tensor"), fields), state


def _restore(kind: type[Tensor], data: Any, fields: dict[str, Any]) -> Tensor:
    tensor = nodes.wrap(data.copy(), kind.__new__(kind))
    tensor._scope = None
    for name, value in fields.items():
        setattr(tensor, name, value)
    return tensor


def set_state(tensor: Any, state: tuple[Any, ...]) -> None:
    """Tensor.__setstate__. The wiring has done its work by being loaded."""
    if state[0]:
        vars(tensor).update(state[0])


def shallow_copy(tensor: Any) -> Tensor:
    """Tensor.__copy__: another node with the same value and the same inputs."""
    restore, fields, state = reduce(tensor)
    twin: Tensor = restore(*fields)
    set_state(twin, state)
    twin.inputs, twin._stamp = tensor.inputs, tensor._stamp
    return twin
