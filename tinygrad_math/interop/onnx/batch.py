"""What depends on the batch size, found by laying recordings at several sizes side by side."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from ...autodiff.program import Node, Program, first_difference
from ...autodiff.transforms.loop import LOOPS


class Symbolic(NamedTuple):
    """(slope · batch + offset) ** power: a length, a mean's divisor, or its root or inverse."""

    slope: int
    offset: int
    power: float


def refuse_batch(line: str, what: str) -> NoReturn:
    raise ValueError(
        f"export_onnx cannot leave the batch size free: {what} at {line}. Remove the "
        "dependence, or pass free_batch=False for a file that takes only the example's size."
    )


class Recordings:
    """Programs with one structure. The first stands for all, and its nodes are the keys."""

    def __init__(self, programs: Sequence[Program], sizes: Sequence[int] = ()) -> None:
        """The bodies of a loop are told the batch `sizes`, which their inputs need not show."""
        self.first = programs[0]
        self.sizes = sizes or [len(p.inputs[0].shape) and p.inputs[0].shape[0] for p in programs]
        self.tensors = {state.value: state.tensor for p in programs for state in p.state}
        for other in programs[1:]:
            if (line := first_difference(self.first, other, self._fixed)) is not None:
                line = line or self.first.nodes[-1].line
                refuse_batch(line, "another batch size records other operations")
        columns = zip(*(program.nodes for program in programs), strict=True)
        self.twins = {nodes[0]: nodes for nodes in columns}

    def _fixed(self, node: Node) -> Any:
        """What must be the same at every size."""
        args = {key: value for key, value in node.args.items() if key != "shape"}
        if node.op in LOOPS:  # whose bodies are compared when they are written
            args = {"form": args["form"]._replace(length=0)}
        dtypes = [dtype for _, dtype in node.types]
        return args, node.ndim, dtypes, node.value is None, self.tensors.get(node)

    def varying(self, node: Node) -> list[int]:
        """The axes whose length depends on the batch size."""
        lengths = zip(*(twin.shape for twin in self.twins[node]), strict=True)
        return [axis for axis, seen in enumerate(lengths) if len(set(seen)) > 1]

    def shape(self, node: Node) -> list[int | Symbolic]:
        """Each length, as a number or as a formula."""
        lengths = zip(*(twin.shape for twin in self.twins[node]), strict=True)
        return [seen[0] if len(set(seen)) == 1 else self.fitted(node, seen) for seen in lengths]

    @np.errstate(all="ignore")
    def fitted(self, node: Node, seen: Sequence[Any]) -> Symbolic:
        """The formula through the first two values, if the other recordings bear it out."""
        values, sizes = np.array(seen), np.array(self.sizes)
        rounding = 4 * np.finfo(values.dtype).eps if values.dtype.kind == "f" else 0
        for power in (1, -1, 0.5, -0.5, 2):
            line = values.astype(np.float64) ** (1 / power)
            slope = np.rint((line[1] - line[0]) / (sizes[1] - sizes[0]))
            offset = np.rint(line[0] - slope * sizes[0])
            predicted = (slope * sizes + offset) ** power
            if slope and np.isfinite(offset) and np.allclose(predicted, values, rounding, 0):
                return Symbolic(int(slope), int(offset), power)
        shown = ", ".join(f"{v:g} at size {n}" for v, n in zip(values, sizes, strict=True))
        refuse_batch(node.line, f"a number changes by no rule that it knows ({shown})")
