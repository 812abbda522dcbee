"""The manual's links lead somewhere, and the README leads to every page."""

import re
import runpy
from collections import Counter
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

ROOT = Path(__file__).resolve().parents[2]
README = ROOT / "README.md"
DOCS = sorted(ROOT.glob("docs/**/*.md"))
FENCED = re.compile(r"^ *```.*?^ *```$", re.MULTILINE | re.DOTALL)


def anchors(text):
    """The anchors that GitHub gives to the headings. A repeated heading gets a number."""
    seen = Counter()
    for heading in re.findall(r"^#+ (.+)$", FENCED.sub("", text), re.MULTILINE):
        name = re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")
        yield f"{name}-{seen[name]}" if seen[name] else name
        seen[name] += 1


def links(text):
    """The targets of links and images, outside code. An undefined label stands for itself."""
    prose = re.sub(r"`[^`]*`", "code", FENCED.sub("", text))
    defined = dict(re.findall(r"^\[([^\]]+)\]: (\S+)", prose, re.MULTILINE))
    labels = re.findall(r"\]\[([^\]]+)\]", prose)
    return re.findall(r"\]\(([^)\s]+)", prose) + [defined.get(label, label) for label in labels]


def broken_links(page):
    broken = []
    for link in links(page.read_text(encoding="utf-8")):
        url = urlsplit(link)
        if url.scheme:
            continue
        target = page.parent / unquote(url.path) if url.path else page
        if not target.exists() or (
            url.fragment and url.fragment not in anchors(target.read_text(encoding="utf-8"))
        ):
            broken.append(link)
    return broken


@pytest.mark.parametrize("page", [README, ROOT / "CHANGELOG.md", *DOCS], ids=lambda page: page.name)
def test_every_relative_link_resolves(page):
    assert broken_links(page) == []


def test_the_readme_lists_every_page():
    table = README.read_text(encoding="utf-8").partition("\n## Documentation\n")[2]
    listed = {ROOT / link for link in links(table)}
    assert DOCS
    assert [page.name for page in DOCS if page not in listed] == []


def test_broken_links_are_found(tmp_path):
    (tmp_path / "other.md").write_text('# What "it" is\n## `a b`\n## a b\n```sh\n# comment\n```\n')
    page = tmp_path / "page.md"
    page.write_text(
        "# Top\n"
        "[a](other.md#what-it-is) [`b`](other.md#a-b-1) [c](#top) [d](https://example.invalid)\n"
        "`[code](no.md)` [e][known]\n"
        "[f](gone.md) ![g](gone.png) [h](other.md#comment) [i](#bottom) [j][unknown]\n\n"
        "[known]: other.md\n"
    )
    assert broken_links(page) == ["gone.md", "gone.png", "other.md#comment", "#bottom", "unknown"]


def test_the_reference_is_what_the_code_generates():
    generator = runpy.run_path(ROOT / "docs/generate_reference.py")
    page = generator["PAGE"].read_text(encoding="utf-8")
    assert "`--onto REF`" in page
    assert generator["generated"](page) == page, "Run python docs/generate_reference.py"
