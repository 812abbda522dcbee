"""The backlog: a Markdown list that people and agents both edit."""

import re
from pathlib import Path

from pytest_autoresearch.text import one_line

_ITEM = re.compile(r"^\s*(?:[-*+]|\d+[.)])\s+(?!\[[xX]\])(?:\[ \]\s*)?(\S.*?)\s*$", re.MULTILINE)


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig", errors="replace") if path.exists() else ""


def read_ideas(path: Path) -> list[str]:
    """The list's items that are not ticked off."""
    return _ITEM.findall(_text(path))


def add_idea(path: Path, idea: str) -> bool:
    """Append an idea, unless the backlog has it already."""
    line, text = one_line(idea), _text(path)
    if not line or line.casefold() in map(str.casefold, _ITEM.findall(text)):
        return False
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a", encoding="utf-8") as backlog:
        backlog.write(f"- {line}\n" if text[-1:] in ("", "\n") else f"\n- {line}\n")
    return True
