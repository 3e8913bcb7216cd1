import runpy
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"


def test_the_reference_is_current_and_describes_every_name():
    page = runpy.run_path(str(DOCS / "reference.py"))["page"]()
    assert [line for line in page.splitlines() if line.endswith("|  |")] == []
    written = (DOCS / "reference.md").read_text(encoding="utf-8")
    assert page == written, "Run python docs/reference.py"
