import re
from pathlib import Path

from demos import gallery

ROOT = Path(__file__).parents[2]


def test_one_command_makes_every_picture_that_the_docs_show(tmp_path):
    gallery.main(quick=True, out=tmp_path)
    made = {path.name for path in tmp_path.iterdir()} | {"backward.png"}  # that one needs a browser
    pages = (ROOT / "README.md").read_text("utf-8") + (ROOT / "docs/gallery.md").read_text("utf-8")
    assert set(re.findall(r"pictures/([\w-]+\.\w+)", pages)) == made
    assert {path.name for path in (ROOT / "docs/pictures").iterdir()} == made
