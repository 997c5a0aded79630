"""Every relative link in the Markdown files leads to a file, and to a heading if it names one."""
import re
from collections import Counter

from harness import TESTS

ROOT = TESTS.parent


def prose_of(page):
    return re.sub(r"^```.*?^```|^ {4}[^\n]*", "", page.read_text(), flags=re.M | re.S)


def anchors_in(page):
    """As GitHub makes them; it numbers those that repeat."""
    headings = Counter(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
                       for heading in re.findall(r"^#+ (.*)", prose_of(page), re.M))
    return {f"{name}-{number}" if number else name
            for name, count in headings.items() for number in range(count)}


def dead_links_in(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose_of(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or anchor and anchor not in anchors_in(target):
            yield link


def test_a_dead_link_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# `A` b, c\n# A b c\n[1](#a-b-c) [2](page.md#a-b-c-1) [3](#a) [4](gone.md)\n")
    assert list(dead_links_in(page)) == ["#a", "gone.md"]


def test_the_manual_has_no_dead_link():
    pages = [*ROOT.glob("*.md"), *(page for folder in ("docs", "bench", "tests")
                                   for page in (ROOT / folder).rglob("*.md"))]
    assert ROOT / "docs" / "commands.md" in pages
    assert not [f"{page}: {link}" for page in pages for link in dead_links_in(page)]
