"""Reading pictures as a viewer gets them: from the rendered SVG."""

import re
import shutil
from dataclasses import dataclass
from xml.etree import ElementTree

import numpy as np
import pytest

import tinygrad_math as tm

SVG = "{http://www.w3.org/2000/svg}"


@dataclass
class Part:
    """A node, an edge or a frame, with its pieces of text."""

    element: ElementTree.Element

    @property
    def title(self):
        return self.element.find(f"{SVG}title").text

    @property
    def words(self):
        texts = (text.text.replace("\xa0", " ") for text in self.element.iter(f"{SVG}text"))
        return [text for text in texts if text.strip()]

    def after(self, key):
        return self.words[self.words.index(key) + 1]

    def shape(self, tag):
        return next(self.element.iter(SVG + tag)).attrib

    @property
    def points(self):
        """Points of its outline, as x + iy."""
        for ellipse in self.element.iter(f"{SVG}ellipse"):
            x, y, a, b = (float(ellipse.get(key)) for key in ("cx", "cy", "rx", "ry"))
            return np.array([complex(x - a, y - b), complex(x + a, y + b)])
        outlines = " ".join(e.get("points") or e.get("d") or "" for e in self.element.iter())
        pairs = re.findall(r"(-?[\d.]+),(-?[\d.]+)", outlines)
        return np.array([complex(float(x), float(y)) for x, y in pairs])

    @property
    def bounds(self):
        p = self.points
        return p.real.min(), p.imag.min(), p.real.max(), p.imag.max()


class Seen:
    def __init__(self, path):
        self.root = ElementTree.parse(path).getroot()
        self.width = float(self.root.get("viewBox").split()[2])
        self.nodes, self.edges, self.frames = map(self.parts, ("node", "edge", "cluster"))
        graph = self.root.find(f"{SVG}g")
        own = [e for e in graph if not e.get("class")]
        self.caption = " ".join(t.text for e in own for t in e.iter(f"{SVG}text"))

    def parts(self, kind):
        return [Part(g) for g in self.root.iter(f"{SVG}g") if kind in g.get("class", "").split()]

    def node(self, word):
        (found,) = [node for node in self.nodes if word in node.words]
        return found

    def between(self, source, target):
        title = f"{self.node(source).title}->{self.node(target).title}"
        return [edge for edge in self.edges if edge.title == title]

    def overlaps(self):
        boxes = [(node.bounds, node.words) for node in self.nodes if len(node.points)]
        return [
            (p, q)
            for i, (a, p) in enumerate(boxes)
            for b, q in boxes[:i]
            if a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]
        ]

    def smallest_text_at(self, pixels):
        sizes = [float(text.get("font-size")) for text in self.root.iter(f"{SVG}text")]
        return min(sizes) * pixels / self.width


@pytest.fixture
def see(tmp_path):
    def see(thing, **options):
        tm.draw(thing, tmp_path / "picture.svg", **options)
        return Seen(tmp_path / "picture.svg")

    return see


@pytest.fixture(params=["dot", "pygraphviz"])
def renderer(request, monkeypatch, tmp_path):
    if request.param == "pygraphviz":
        monkeypatch.setenv("PATH", str(tmp_path))
    elif not shutil.which("dot"):
        pytest.skip("Graphviz's dot is not installed")
    return request.param
