"""The note in which an agent says what it tried."""

import re
from pathlib import Path
from typing import NamedTuple

from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.model.kinds import as_text
from pytest_autoresearch.text import one_line

VARIABLE = "AUTORESEARCH_NOTE_FILE"
_FIELD = re.compile(r"(?:[-*]\s+)?([a-z][a-z0-9_]{0,39})\s*[:=]\s*(\S.*)", re.IGNORECASE)
_READ_BYTES = 16_384
_MOST_FIELDS = 12


class Note(NamedTuple):
    hypothesis: str
    asi: dict[str, str]

    def flags(self) -> list[str]:
        """The note as flags for a run."""
        flags = [f"--autoresearch-asi={key}={value}" for key, value in self.asi.items()]
        return [f"--autoresearch-note={self.hypothesis}", *flags] if self.hypothesis else flags


def note_path(files: SessionFiles) -> Path:
    # Inside the project, since sandboxed agents can write nowhere else.
    return files.runtime / "note.txt"


def read_note(path: Path) -> Note:
    """The first line is the hypothesis; `key: value` lines after it, and the rest, go to `asi`."""
    if not path.is_file():
        return Note("", {})
    with path.open("rb") as source:
        content = source.read(_READ_BYTES)
    text = as_text(content)
    lines = [line for line in map(one_line, text.splitlines()) if line] or [""]
    hypothesis = re.sub(r"^(#+ +)?(hypothesis *[:=] *)?", "", lines[0], flags=re.IGNORECASE)
    asi: dict[str, str] = {}
    prose = [hypothesis] if len(hypothesis) > 200 else []
    for line in lines[1:]:
        field = _FIELD.fullmatch(line)
        if field and len(asi) < _MOST_FIELDS:
            asi[field[1].lower()] = one_line(field[2], 500)
        else:
            prose.append(line)
    if number := re.search("[0-9]+", asi.pop("revisits_run", "")):
        asi["revisits_run"] = number[0]
    if prose:
        asi["details"] = one_line(" ".join(prose), 1000)
    return Note(one_line(hypothesis, 200), asi)
