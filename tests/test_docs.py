"""Every relative link in the manual leads to a file, and to a heading if it names one."""

import re
from collections import Counter
from functools import cache
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


@cache
def anchors_and_links(page: Path) -> tuple[set[str], list[str]]:
    """The anchors are GitHub's, which numbers a heading that recurs."""
    tokens = MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))
    anchors, links, seen = set(), [], Counter()
    for before, token in pairwise(tokens):
        parts = token.children or []
        links += [part.attrs[key] for part in parts for key in ("href", "src") if key in part.attrs]
        if before.type == "heading_open":
            title = "".join(part.content for part in parts).lower()
            anchor = re.sub(r"[^\w -]", "", title).replace(" ", "-")
            anchors.add(f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor)
            seen[anchor] += 1
    return anchors, links


def broken_links(page: Path) -> list[str]:
    def resolves(link: str) -> bool:
        scheme, _, path, _, anchor = urlsplit(link)
        target = (page.parent / unquote(path)).resolve() if path else page
        if scheme or not target.exists():
            return bool(scheme)
        return not anchor or unquote(anchor) in anchors_and_links(target)[0]

    return [link for link in anchors_and_links(page)[1] if not resolves(link)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_resolves(page):
    assert broken_links(page) == []


def test_a_missing_file_or_heading_is_noticed(tmp_path):
    (tmp_path / "other.md").write_text("# What `--out` holds?\n```sh\n# comment\n```\n")
    (page := tmp_path / "page.md").write_text(
        "# A\n# A\n[x](#a-1) [x](other.md#what---out-holds) [x](https://example.org/#b)\n"
        "[x](#a-2) [x](other.md#comment) ![x](gone.png)\n"
    )
    assert broken_links(page) == ["#a-2", "other.md#comment", "gone.png"]
