"""The manual's pages, as tests read them."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)


def anchor_of(heading):
    """As GitHub makes it."""
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def sections(page):
    """The text under each heading, by its anchor."""
    parts = re.split(r"^#+ (.*)\n", BLOCK.sub("", page.read_text()), flags=re.M)
    return dict(zip(map(anchor_of, parts[1::2]), parts[2::2]))
