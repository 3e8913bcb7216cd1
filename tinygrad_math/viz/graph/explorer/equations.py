"""The equations of each step. Every number in them was seen in a pass of the engine itself.

A gradient is the sum of a *part* from each op that reads the tensor. Only a sole part, or the sum
of them all, is equated with the derivative. Rounded numbers follow ≈.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

from ....autodiff import Tensor
from ....autodiff.internal import Observer, dense, observing, pull_back, unbroadcast
from ....autodiff.transforms.loop import LOOPS
from ...labels import counted, dimensions, shown
from .. import notation
from ..notation import factor
from ..operations import summary
from ..outline import Box, Fold, Vertex, value_of
from ..scene import Scene
from .symbols import SPELLED, Symbols, cells, in_brief, is_exact, plain


@dataclass
class Amount:
    """All that an equation needs of an array, which may itself be large."""

    brief: str
    range: str
    shape: tuple[int, ...]
    exact: bool
    cells: list[list[str]] | None

    @classmethod
    def of(cls, value: Any) -> Amount:
        is_small = value.ndim <= 2 and value.size <= 12 and max(value.shape, default=1) <= 4
        grid = cells(value) if is_small and value.size > 1 else None
        return cls(in_brief(value), summary(value), value.shape, is_small and is_exact(value), grid)

    @property
    def is_number(self) -> bool:
        return math.prod(self.shape) == 1

    @property
    def sign(self) -> str:
        return "=" if self.exact else "≈"


@dataclass
class Equation:
    terms: list[str]
    """The left side, and then each formula with its sign. A line may break between them."""
    numbers: list[str] = field(default_factory=list)
    cells: list[list[str]] | None = None
    notes: list[str] = field(default_factory=list)

    def ending_in(self, result: Amount) -> Equation:
        if result.is_number:
            self.numbers.append(f"{result.sign} {result.brief}")
        elif result.cells:
            self.numbers.append(result.sign)
            self.cells = result.cells
        else:
            self.notes.insert(0, f"shape {dimensions(result.shape)}, elements {result.range}")
        return self

    def working_out(self, a: Amount, symbol: str, b: Amount, result: Amount) -> Equation:
        """End in `a + b = result` or `a × b = result`, if those are numbers."""
        if not (a.is_number and b.is_number):
            return self.ending_in(result)
        combine: Callable[[Any, Any], Any] = operator.add if symbol == "+" else operator.mul
        try:
            x, y, z = (Fraction(plain(amount.brief)) for amount in (a, b, result))
            holds = combine(x, y) == z
        except ValueError:  # one of them is not finite
            holds = False
        self.numbers += [
            f"{'=' if a.exact and b.exact else '≈'} {a.brief} {symbol} {factor(b.brief)}",
            f"{'=' if holds else '≈'} {result.brief}",
        ]
        return self


@dataclass
class Part:
    """What one box adds to the gradient of a tensor, over all the operands that the tensor is."""

    source: Box
    tensor: Vertex
    earlier: int  # how many parts came before it
    amount: Amount
    total: Amount  # with those
    is_masked: bool  # whether the engine set elements to 0 because the loss does not use them


class Parts(Observer):
    """The parts of the named tensors' gradients, by the box that adds them and by the tensor."""

    def __init__(self, scene: Scene, symbols: Symbols) -> None:
        self.box_of, self.named = scene.outline.box_of, symbols.names
        self.added_by: dict[Box, list[Part]] = {}
        self.of: dict[Vertex, list[Part]] = {}
        self.totals: dict[Vertex, Any] = {}
        self.pending: dict[Vertex, Any] = {}
        self.box: Box = scene.root
        self.is_masked = False
        assert isinstance(scene.root, Tensor)
        with observing(self):
            wanted = (x for x in scene.grads if x in self.named or not x.op)
            pull_back(scene.root, [x for x in wanted if isinstance(x, Tensor)])
        self._close()

    def passed(self, node: Tensor, position: int, g: Any, part: Any) -> None:
        if self.box_of[node] is not self.box:
            self._close()
        self.box, self.is_masked = self.box_of[node], dense(g) is not g
        if (x := node.inputs[position]) in self.named and not x.dtype.names:
            part = dense(unbroadcast(part, x))
            self.pending[x] = self.pending[x] + part if x in self.pending else part

    def _close(self) -> None:
        for x, value in self.pending.items():
            total = self.totals[x] = self.totals[x] + value if x in self.totals else value
            earlier, amount = self.of.setdefault(x, []), Amount.of(value)
            so_far = Amount.of(total) if earlier else amount
            earlier.append(Part(self.box, x, len(earlier), amount, so_far, self.is_masked))
            self.added_by.setdefault(self.box, []).append(earlier[-1])
        self.pending = {}


def forward(symbols: Symbols, box: Box) -> list[Equation]:
    if isinstance(box, Fold):
        return [Equation([], notes=["The page holds the ops at both ends of so large a graph."])]
    if box.dtype.names:
        notes = [f"{symbols(box)} holds {counted(len(box.dtype.names), 'output')}"]
        notes += ["its rounds are not written out"] * (box.op in LOOPS)
        return [Equation([], notes=notes)]
    equation, result = Equation([symbols(box)]), Amount.of(value_of(box))
    if box.op and box.op.elementwise and not box.ndim and len(box.inputs) <= 3:
        terms = [(symbols.literal(x), Amount.of(value_of(x))) for x in box.inputs]
        digits = [literal or amount.brief for literal, amount in terms]
        exact = all(literal or amount.exact for literal, amount in terms)
        filled_in = notation.expression(box, [factor(x) for x in digits])
        filled_in = filled_in.replace(f"(({digits[0]}))", f"({digits[0]})")
        equation.terms.append(f"{'=' if exact else '≈'} {filled_in}")
        result.exact &= exact and notation.is_arithmetic(box)
    return [equation.ending_in(result)]


def backward(symbols: Symbols, parts: Parts, slopes: dict[Vertex, Any], box: Box) -> list[Equation]:
    """`slopes` has the box's local derivatives, where those are numbers."""
    added, operands = parts.added_by.get(box, []), () if isinstance(box, Fold) else box.inputs
    equations = [e for part in added[:SPELLED] for e in _equations(symbols, parts, slopes, part)]
    if max(len(added), len({x for x in operands if x.requires_grad})) > SPELLED:
        equations.append(Equation([], notes=["and so on for the other operands"]))
    if operands and operands[0].dtype.names:
        note = f"This gradient waits for those of the other outputs of {symbols(operands[0])}."
        return [Equation([], notes=[note])]
    return equations or [Equation([], notes=["No gradient flows back through this op."])]


def _equations(
    symbols: Symbols, parts: Parts, slopes: dict[Vertex, Any], part: Part
) -> Iterator[Equation]:
    """The chain rule for one part, and then what it makes of the sum."""
    box, x, siblings = part.source, part.tensor, parts.of[part.tensor]
    whole = f"∂{symbols(symbols.scene.root)}/∂{symbols(x)}"
    count, place = len(siblings), part.earlier + 1
    equation = Equation([whole if count == 1 else f"part {place} of {whole}"])
    if isinstance(box, Fold):
        equation.terms.append("= the sum over the hidden ops that read it")
        yield equation.ending_in(part.amount)
    else:
        yield _chain_rule(symbols, equation, box, part, slopes.get(x), count == 1)
    if count > 1 and place == 1:
        equation.notes.append(f"{counted(count - 1, 'more part')} to come")
    elif count > 1:
        addends = "part 1 + part 2" if place == 2 else f"parts 1 to {place - 1} + part {place}"
        if place == count:
            total = Equation([whole, f"= {addends}"], notes=["the sum is complete"])
        else:
            to_come = f"{counted(count - place, 'more part')} to come"
            total = Equation([f"partial sum of {whole}", f"= {addends}"], notes=[to_come])
        yield total.working_out(siblings[place - 2].total, "+", part.amount, part.total)


def _chain_rule(
    symbols: Symbols, equation: Equation, node: Vertex, part: Part, slope: Any, is_sole: bool
) -> Equation:
    assert node.op is not None
    scene, x = symbols.scene, part.tensor
    out, operands = symbols(node), symbols.operands(node)
    places = [i for i, operand in enumerate(node.inputs) if operand is x]
    g, local = f"∂{symbols(scene.root)}/∂{out}", f"∂{out}/∂{symbols(x)}"
    if slope is not None and math.isnan(scene.grads[node].item() * slope) and part.amount.exact:
        equation.notes.append("this branch was not taken, so it adds nothing")
        return equation.ending_in(part.amount)
    shares = [notation.share(node, i, g, operands) for i in places]
    formulas = [notation.slope(node, i, out, operands) for i in places]
    is_scalar = node.size == x.size == 1 and not node.dtype.names
    if all(formulas):
        terms = [str(f) if len(formulas) == 1 else factor(str(f)) for f in formulas]
        product = f"{g} {'×' if is_scalar else '⊙'} {factor(' + '.join(terms))}"
        equation.terms += [f"= {g} × {local}"] * (is_scalar and is_sole)
        if x.size != node.size:
            equation.terms.append(f"= Σ ({product})".replace(" ⊙ 1)", ")"))
            equation.notes.append(f"Σ adds over the axes along which {symbols(x)} was broadcast")
        else:
            equation.terms.append(f"= {product}".removesuffix(" ⊙ 1"))
    elif all(shares):
        equation.terms.append("= " + " + ".join(map(str, shares)))
    elif node is scene.root and is_sole:  # where the chain rule would say only that a = 1 · a
        equation.notes.append(f"this is the derivative of {shown(node.op.name)} itself")
    else:
        if node.dtype.names:
            product = f"Σₖ {g}[k] · ∂{out}[k]/∂{symbols(x)}"
        else:
            product = f"{g} {'×' if is_scalar else '·'} {local}"
        equation.terms.append(f"= {product}")
        if not is_scalar and x is next(y for y in node.inputs if y.requires_grad):
            equation.notes.append("· is a product with the Jacobian")
        if not is_sole and any(y is not x and y.op for y in node.inputs):
            equation.terms[-1] += " (other operands held fixed)"
    if slope is not None:
        factors = Amount.of(scene.grads[node]), Amount.of(x.dtype.type(slope))
        return equation.working_out(factors[0], "×", factors[1], part.amount)
    if (part.is_masked and node.op.is_steep) or not math.isfinite(scene.sizes.get(node, 0)):
        equation.notes.append("an element that is not used adds 0, whatever multiplies it")
    return equation.ending_in(part.amount)
