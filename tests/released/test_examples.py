"""The examples of each release's README, manual and tutorial still run, as they were written."""

from pathlib import Path

import pytest

from tests import test_docs

PAGES = sorted(Path(__file__).parent.glob("v*_*/examples/*.txt"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: f"{page.parts[-3]}-{page.stem}")
def test_the_released_examples_run(page, tmp_path, monkeypatch):
    assert test_docs.FENCE.search(page.read_text(encoding="utf-8"))
    test_docs.test_the_examples_run(page, tmp_path, monkeypatch)
