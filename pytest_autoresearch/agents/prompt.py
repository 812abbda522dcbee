"""`.auto/prompt.md`: we keep the marked sections current, and every other byte is the user's."""

import re
from pathlib import Path

from pytest_autoresearch.agents import facts, history
from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.journal.session import Session
from pytest_autoresearch.journal.standing import read_session
from pytest_autoresearch.model.kinds import as_text, as_utf8, encoding_of
from pytest_autoresearch.storage import write_atomically
from pytest_autoresearch.text import one_line

# A section holds no other mark, so one whose end was deleted cannot swallow the text after it.
_SECTION = re.compile(
    rb"(<!-- *autoresearch:begin +(\w+) *-->)(?:(?!<!-- *autoresearch:).)*"
    rb"(<!-- *autoresearch:end +\2 *-->)",
    re.DOTALL | re.IGNORECASE,
)
_HEADINGS = {
    "objective": "Objective",
    "metric": "Metric",
    "run": "How to run",
    "scope": "Scope",
    "tried": "What has been tried",
}
_CONSTRAINTS = """\
## Constraints

<!-- Write here what an agent must know or respect. Text outside the marked sections is yours:
it is never rewritten, and it goes into every brief. -->
"""
_MOST_DIRECTIONS = 30


def create(files: SessionFiles, session: Session, goal: str) -> None:
    """Write the document, or add our sections to one that has none of them."""
    old = _read(files.prompt)
    if not _SECTION.search(old):
        *rules, tried = (
            f"<!-- autoresearch:begin {name} -->\n<!-- autoresearch:end {name} -->\n"
            for name in _HEADINGS
        )
        # A session that began without `init` has another name, or none.
        wish = [] if goal == session.segment.name else [f"Goal: {_inert(goal)}\n"]
        parts = ["", *rules, tried] if old.strip() else [*rules, _CONSTRAINTS, *wish, tried]
        _write(files.prompt, old + _in_style_of(old, "\n".join(parts)))
    refresh(files)


def refresh(files: SessionFiles) -> None:
    old = _read(files.prompt)
    contents = _contents(read_session(files))

    def rewrite(section: re.Match[bytes]) -> bytes:
        name = section[2].decode().lower()
        if name not in contents:
            return section[0]
        items = "".join(f"- {_inert(line)}\n" for line in contents[name])
        return section[1] + _in_style_of(old, f"\n## {_HEADINGS[name]}\n\n{items}") + section[3]

    if (new := _SECTION.sub(rewrite, old)) != old:
        _write(files.prompt, new)


def users_text(files: SessionFiles) -> list[str]:
    """The user's lines, less comments, blank lines and our own heading if it is empty."""
    text = as_text(_SECTION.sub(b"", _read(files.prompt)))
    lines = re.sub("<!--.*?-->", "", text, flags=re.DOTALL).splitlines()
    lines = [line.rstrip() for line in lines if line.strip()]
    return [
        line
        for line, following in zip(lines, [*lines[1:], "## "], strict=False)
        if not (line == _CONSTRAINTS.partition("\n")[0] and following.startswith("## "))
    ]


def _contents(session: Session) -> dict[str, list[str]]:
    segment = session.segment
    directions = history.directions(segment)
    tried = [direction.describe() for direction in directions[:_MOST_DIRECTIONS]]
    if left_out := len(directions) - len(tried):
        tried.append(f"{left_out} more, which `autoresearch log` lists")
    return {
        "objective": [segment.name or f"improve {segment.metric}"],
        "metric": facts.metric(session),
        "run": [
            "Read `autoresearch brief`, make one change, and have it judged: "
            f'`{facts.run_command(session)} --autoresearch-note "what it does"`.',
            "That commits the change or reverts it. Never commit by hand.",
            "Unattended: `autoresearch loop --agent CMD`.",
        ],
        "scope": facts.scope(session),
        "tried": [facts.standing(segment), *tried],
    }


def _inert(text: str) -> str:
    """One line that can open no tag, comment, link or image, and still reads as plain text."""
    return re.sub(r"<(?=[!/?a-zA-Z])", "&lt;", one_line(text)).replace("](", r"]\(")


def _in_style_of(document: bytes, text: str) -> bytes:
    return text.replace("\n", "\r\n" if b"\r\n" in document else "\n").encode()


def _read(path: Path) -> bytes:
    """The document in an encoding in which our marks are plain ASCII."""
    return as_utf8(_stored(path))


def _stored(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""


def _write(path: Path, content: bytes) -> None:
    # As bytes, since the user's text may be in any encoding, and through a link if it is one.
    path = path.resolve()
    if (encoding := encoding_of(_stored(path))) != "utf-8":
        content = content.decode().encode(encoding)
    write_atomically(path, content)
