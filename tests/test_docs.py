"""The manual as text: its links resolve, and its API reference is that of the docstrings."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def without_code_blocks(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.S | re.M)


def anchors(page):
    """Return the anchors that GitHub gives a page's headings."""
    headings = re.findall(r"^#+ (.*)", without_code_blocks(page), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Yield the file and anchor of each link that stays in the repository."""
    text = re.sub(r"`[^`\n]*`", "", without_code_blocks(page))
    for target in re.findall(r"\]\(([^)\s]+)\)", text):
        if "://" not in target:
            path, _, anchor = target.partition("#")
            yield (page.parent / path).resolve() if path else page.resolve(), anchor


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    broken = [
        f"{path.name}#{anchor}"
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    listed = {path for path, _ in links(ROOT / "README.md")}
    assert [page.name for page in PAGES[1:] if page.resolve() not in listed] == []


def test_every_picture_is_shown():
    shown = {path for page in PAGES for path, _ in links(page)}
    assert [path.name for path in ROOT.glob("docs/images/*") if path.resolve() not in shown] == []


def test_the_api_reference_is_up_to_date():
    script = runpy.run_path(str(ROOT / "docs/make_reference.py"))
    assert script["PAGE"].read_text("utf-8") == script["page"](), "run `make reference`"
