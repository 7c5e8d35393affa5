"""The docs' result tables say what docs/results/*.json does."""

import pytest

from benchmarks import docs


@pytest.mark.parametrize("name", docs.PAGES)
def test_a_pages_tables_are_current(name):
    page = (docs.ROOT / name).read_text("utf-8")
    assert docs.rewritten(page) == page, "Run python -m benchmarks.docs."
    assert docs.rewritten(page.replace("--:|\n| ", "--:|\n| stale", 1)) == page
