"""The docs' tables say what docs/results/*.json does, and what the docs point to exists."""

import re

import pytest

from benchmarks import docs

PACKAGE = docs.ROOT / "ppvae_jax"
PAGES = [*docs.ROOT.glob("*.md"), *docs.ROOT.glob("docs/*.md"), PACKAGE / "pretrained/README.md"]
THE_READERS_OWN = {"mine.py", "quotes.py", "configs/quotes.py"}  # The docs have them written.
each_page = pytest.mark.parametrize(
    "page", sorted(PAGES), ids=lambda page: str(page.relative_to(docs.ROOT))
)


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.S)


def anchors(page):
    """Those that GitHub gives to the page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("name", docs.PAGES)
def test_a_pages_tables_are_current(name):
    page = (docs.ROOT / name).read_text("utf-8")
    assert docs.rewritten(page) == page, "Run python -m benchmarks.docs."
    assert docs.rewritten(page.replace("--:|\n| ", "--:|\n| stale", 1)) == page


@each_page
def test_a_pages_relative_links_resolve(page):
    def resolves(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors(target))

    without_code = re.sub(r"`[^`]*`", "", prose(page))
    links = re.findall(r"\]\((?!https?:)([^)]*)\)", without_code)
    assert [link for link in links if not resolves(link)] == []


@each_page
def test_the_python_files_that_a_page_names_exist(page):
    paths = set(re.findall(r"(?<![\w./])\w[\w/]*\.py\b", page.read_text("utf-8"))) - THE_READERS_OWN
    folders = docs.ROOT, PACKAGE, docs.ROOT / "configs"
    assert [p for p in paths if not any((folder / p).is_file() for folder in folders)] == []


@each_page
def test_the_modules_that_a_page_runs_or_imports_exist(page):
    names = re.findall(r"(?:-m|from) ((?:ppvae_jax|benchmarks)[\w.]*)", page.read_text("utf-8"))
    paths = {docs.ROOT / name.replace(".", "/") for name in names}
    assert [p for p in paths if not (p.is_dir() or p.with_suffix(".py").is_file())] == []
