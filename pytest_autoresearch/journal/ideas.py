"""The backlog: a Markdown list that people and agents both edit."""

import re
from pathlib import Path

from pytest_autoresearch.model.kinds import as_text, encoding_of
from pytest_autoresearch.text import one_line

_BULLET = re.compile(r"\s*(?:[-*+]|\d+[.)])(?:\s+|$)(?:\[ \]\s*)?")
_HEADING = re.compile(r"#+(?:\s+|$)")
_TITLE_OR_COMMENT = re.compile(r"\A\s*# [^\n]*|<!--.*?-->", re.DOTALL)


def _stored(path: Path) -> bytes:
    return path.read_bytes() if path.exists() else b""


def read_ideas(path: Path) -> list[str]:
    """The list's items that are not ticked off, and any other heading or paragraph."""
    ideas: list[str] = []
    # An item goes on in indented lines, and a paragraph or heading up to a blank line.
    in_item = in_paragraph = False
    text = "\n".join(as_text(_stored(path)).splitlines())
    for line in _TITLE_OR_COMMENT.sub("", text).splitlines():
        if not line.strip():
            in_paragraph = False
        elif mark := _BULLET.match(line) or _HEADING.match(line):
            ideas.append(line[mark.end() :].strip())
            in_item, in_paragraph = mark.re is _BULLET, mark.re is _HEADING
        elif in_paragraph or (in_item and line[0].isspace()):
            ideas[-1] = f"{ideas[-1]} {line.strip()}".lstrip()
        else:
            ideas.append(line.strip())
            in_item, in_paragraph = False, True
    return [idea for idea in ideas if idea.strip("-*_=") and not idea.lower().startswith("[x]")]


def add_idea(path: Path, idea: str) -> bool:
    """Append an idea, unless the backlog has it already."""
    line, content = one_line(idea), _stored(path)
    if not line or line.casefold() in map(str.casefold, read_ideas(path)):
        return False
    path.parent.mkdir(parents=True, exist_ok=True)
    text = as_text(content)
    newline = "\r\n" if "\r\n" in text else "\n"
    with path.open("a", encoding=encoding_of(content), newline=newline) as backlog:
        backlog.write(f"- {line}\n" if text[-1:] in ("", "\n") else f"\n- {line}\n")
    return True
