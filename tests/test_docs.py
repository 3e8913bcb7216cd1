"""Every Python example of the manual runs, and every link in it leads somewhere."""

import re
import sys
import textwrap
import types
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from matplotlib import pyplot

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]

FENCE = re.compile(r"^ *(?P<ticks>`{3,})(?P<kind>\w*).*\n(?P<code>(?:.*\n)*?) *(?P=ticks) *$", re.M)
LINK = re.compile(r"""\]\(([^)\s]+)|\b(?:src|href)=["']([^"']+)|^\[[^\]]+\]: +(\S+)""", re.M)

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def run_examples(page, namespace):
    """Each block keeps its line numbers, so that a failure points into the page."""
    text = page.read_text(encoding="utf-8")
    for block in FENCE.finditer(text):
        if block["kind"] in ("python", "py"):
            code = "\n" * text.count("\n", 0, block.start("code")) + textwrap.dedent(block["code"])
            exec(compile(code, str(page), "exec"), namespace)


def prose(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    """The headings, as GitHub spells them in a link."""
    headings = re.findall(r"^#+ +(.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", text.strip().lower()).replace(" ", "-") for text in headings}


def broken_links(page):
    for groups in LINK.findall(re.sub(r"`[^`\n]*`", "", prose(page))):
        link = urlsplit("".join(groups))
        target = page.parent / unquote(link.path) if link.path else page
        if link.scheme or link.netloc:
            continue
        heading = unquote(link.fragment) if target.suffix == ".md" else ""
        if not target.exists() or (heading and heading not in anchors(target)):
            yield link.geturl()


@each_page
def test_the_examples_run(page, tmp_path, monkeypatch):
    module = types.ModuleType("example")  # pickle finds a page's functions through it
    monkeypatch.setitem(sys.modules, "example", module)
    monkeypatch.chdir(tmp_path)
    try:
        run_examples(page, vars(module))
    finally:
        pyplot.close("all")


@each_page
def test_the_links_and_pictures_exist(page):
    assert not list(broken_links(page))


def test_a_faulty_page_is_caught(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# A `title`\n[a](#a-title) [b](page.md#gone) ![c](c.png) <img src='d.png'> `f[i](x)`\n"
        "```python\nx = 0\n```\n```text\n[e](e.md)\n```\n- item\n  ```python\n  1 / x\n  ```\n"
    )
    assert list(broken_links(page)) == ["page.md#gone", "c.png", "d.png"]
    with pytest.raises(ZeroDivisionError) as caught:
        run_examples(page, {})
    assert caught.tb.tb_next.tb_next.tb_lineno == 11
