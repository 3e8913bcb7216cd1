"""The architecture view: modules as nested boxes, opened as far as a slide has room for."""

from __future__ import annotations

import math

from ...nn.parts import Anatomy, Part, walk
from ..labels import counted, extent, log_scale, number, shown
from ..render import Picture
from ..style import BLUE, INPUT, LINE, MUTED, OUTPUT, PALE, SKY, tint
from ..wording import gaps_of, verdict_of
from .boxes import Box, Link, diagram
from .canvas import Point, canvas, polyline, position
from .cards import Cards, reach
from .column import Plan
from .layout import LOOP, Planner

SLIDE = complex(1280, 720)
_BORDER = complex(32, 46)  # round the picture, and above its caption
_CEILING = 1000  # boxes
_ON_A_SLIDE = 90  # more boxes than this never fit
_FEW = 4  # boxes, which say too little
_WIDTHS = (None, 400, 160, 64, 48, 36, 24, 16, 10, 6, 3)  # boxes in a frame, to try in turn


def draw_architecture(anatomy: Anatomy, depth: int | None, max_nodes: int | None) -> Picture:
    if depth is None:
        return _fitting(anatomy, max_nodes).painted()
    opened: list[Part] = []
    level = [anatomy.root]
    while level and depth > 1:
        level = [x for part in level for x in _calls(part) if x.module is not None and x.children]
        opened, depth = opened + level, depth - 1
    for most in _WIDTHS:
        draft = _Draft(anatomy, opened, most)
        if draft.count <= min(max_nodes or _CEILING, _CEILING):
            break
    if draft.count > _CEILING:
        raise ValueError(
            f"At this depth the picture needs {draft.count:,} boxes, and the limit is "
            f"{_CEILING:,}. Lower depth=, or draw a part of the model."
        )
    return draft.painted()


def _calls(part: Part) -> list[Part]:
    return [x for child in part.children for x in (child.children if child.copies else [child])]


def _fitting(anatomy: Anatomy, max_nodes: int | None) -> _Draft:
    """Open level after level while all fits, and then one module of each design."""

    def fits(draft: _Draft) -> bool:
        return draft.count <= min(max_nodes, _CEILING) if max_nodes else draft.fits_slide()

    def narrowed(opened: list[Part]) -> _Draft:
        drafts = (_Draft(anatomy, opened, most) for most in _WIDTHS)
        return next(filter(fits, drafts), None) or _Draft(anatomy, opened, _WIDTHS[-1])

    best, tried = narrowed([]), set[Part]()
    while closed := [x for x in best.closed() if x not in tried]:
        tried.update(closed)
        if fits(draft := _Draft(anatomy, [*best.opened, *closed], best.most)):
            best = draft
            continue
        for part in sorted(closed, key=lambda part: -len(_design(part))):
            if _design(part) not in map(_design, best.opened):
                draft = _Draft(anatomy, [*best.opened, part], best.most)
                if not fits(draft) and best.count < _FEW:
                    draft = narrowed(draft.opened)
                best = draft if fits(draft) else best
    return best


def _design(part: Part) -> tuple[str, ...]:
    """What it is made of, whatever the sizes."""
    return tuple(x.kind for x in walk(part))


class _Draft:
    """The picture with some parts open, and at most so many boxes in each frame."""

    def __init__(self, anatomy: Anatomy, opened: list[Part], most: int | None) -> None:
        self.anatomy, self.opened, self.most = anatomy, opened, most
        self.root, self.links = diagram(anatomy, opened, most)
        self.count = sum(not box.is_end for box in self.root.leaves())

    def closed(self) -> list[Part]:
        parts = [box.parts[0] for box in self.root.leaves() if not box.hides]
        return [part for part in parts if part.has_layers]

    def fits_slide(self) -> bool:
        if self.count > _ON_A_SLIDE:
            return False
        _, plan, room = self._laid_out()
        return plan.size.real <= room.real and plan.size.imag <= room.imag

    def _laid_out(self) -> tuple[Cards, Plan, Point]:
        scale = log_scale(list(self.anatomy.gradients.values()))
        cards = Cards(self.anatomy, self.root, self.links, scale)
        room = SLIDE - _BORDER - 1j * extent("\n" * len(self._caption()), 12)[1]
        routed = filter(self._is_routed, self.links)
        planner = Planner({box: card.size for box, card in cards.of.items()}, routed)
        plans = []
        for share in (0.9, 0.8, 0.7, 0.6):  # wires, inputs and outputs take some of the height
            plans.append(plan := planner.level(self.root.children, share * room.imag))
            if plan.size.imag <= room.imag:
                break
        if (over := plan.size.real / room.real) > 1.1:  # keep the shape of a slide
            plans.append(planner.level(self.root.children, room.imag * math.sqrt(over)))
        plan = min(plans, key=lambda x: max(x.size.real / room.real, x.size.imag / room.imag, 1))
        return cards, plan, room

    def _is_routed(self, link: Link) -> bool:
        """Copies in series need no back edge, if each hands its output to where the input goes."""
        if (box := link.within) is None:
            return True
        if box is link.target or (link.source is link.target and link.source.goes_round):
            return False
        inside = set(box.all())
        back = [x for x in self.links if x.within is box]
        crossing = [x for x in self.links if (x.source in inside) != (x.target in inside)]
        entries = {x.target for x in crossing if self._reaches(x) == {"end"}}
        exits = {x.source for x in crossing if self._reaches(x) == {"end"}} & inside
        is_plain = all({x.source} == exits and x.target in entries for x in back)
        return bool(box.repeat and box.repeat.shared) or not is_plain

    def _reaches(self, link: Link) -> set[str]:
        return {reach(way, repeat, some) for (way, repeat), some in self.links[link].items()}

    def _caption(self) -> list[str]:
        anatomy, root = self.anatomy, self.anatomy.root
        lines = [f"{shown(root.kind)}: {counted(sum(p.size for p in anatomy.names), 'parameter')}"]
        if unused := sum(p.size for p in anatomy.unused()):
            lines[0] += f", of which {unused:,} took no part in this run"
        if anatomy.loss is not None:
            lines[0] += f", loss {number(anatomy.loss)}"
            lines.append("grad: the norm of the loss's gradient at a box's output, on a log scale.")
        lines += verdict_of(anatomy.diagnosis)
        keys = []
        if any(box.repeat for box in self.root.all()):
            keys.append("×N: one of N copies is drawn.")
            keys += ["a … b: in the first copy and the last."] * (anatomy.loss is not None)
        if any("each" in self._reaches(link) for link in self.links):
            keys.append("Dashed arrows hold for every copy.")
        if any(box.hides for box in self.root.all()):
            keys.append("max_nodes= shows more calls.")
        elif self.closed():
            keys.append("depth= opens the boxes with a double edge.")
        lines += [" ".join(keys)] if keys else []
        return lines + gaps_of(anatomy)

    def painted(self) -> Picture:
        cards, plan, _ = self._laid_out()
        picture = canvas(self._caption())
        picture.graph_attr["outputorder"] = "breadthfirst"  # frames, then arrows, then headings
        picture.node_attr.update(shape="box", fixedsize="true", margin="0", label="", tooltip=" ")
        ids = {box: f"n{i}" for i, box in enumerate(plan.places)}
        closed = set(self.closed())

        def rectangle(name: str, corner: Point, size: Point, fill: str, **more: str) -> None:
            style = {"style": "rounded,filled", "color": LINE, "fillcolor": fill} | more
            inches = {"width": f"{size.real / 72:.3f}", "height": f"{size.imag / 72:.3f}"}
            picture.node(name, pos=position((corner + size / 2).conjugate()), **inches, **style)

        for box, (corner, size) in plan.places.items():
            if box.repeat and not box.repeat.shared:
                for k in (2, 1):
                    rectangle(f"{ids[box]}_{k}", corner + (2.5 - 2.5j) * k, size, "white")
            if box.children:
                rectangle(f"{ids[box]}_frame", corner, size, "white", **{"class": "frame"})
            elif box.parts[0] in closed and not box.hides:
                rectangle(f"{ids[box]}_edge", corner - 2 - 2j, size + 4 + 4j, "white")
        for box, (corner, size) in sorted(plan.places.items(), key=lambda x: bool(x[0].children)):
            size = complex(size.real, cards.of[box].size.imag)
            more = {
                "label": cards.of[box].label(size.real),
                "class": "heading" if box.children else "box",
            }
            more |= {"style": "rounded,filled,dashed"} if box.hides else {}
            rectangle(ids[box], corner, size, _fill(box), **more)

        routes = dict(plan.routes)
        for box in (box for box in plan.places if box.goes_round):
            corner, size = plan.places[box]
            low, high = corner + size - 9j, corner + size.real + 9j
            routes[Link(box, box, box)] = [low, low + LOOP - 2, high + LOOP - 2, high]
        for link, path in routes.items():
            is_dashed = link in self.links and "each" in self._reaches(link)
            picture.edge(
                ids[link.source],
                ids[link.target],
                pos=polyline([point.conjugate() for point in path]),
                color=BLUE if link.within else MUTED,
                style="dashed" if is_dashed else "solid",
                penwidth="1.6" if link.within else "1.1",
                tooltip=" ",
                **{"class": "back" if link.within else "flow"},
            )
        return picture


def _fill(box: Box) -> str:
    if box.is_end:
        return INPUT if box.parts[0].kind == "input" else OUTPUT
    if box.children:
        return tint(SKY, 0.12)
    return "white" if box.hides else tint(SKY, 0.3) if any(x.weights for x in box.parts) else PALE
