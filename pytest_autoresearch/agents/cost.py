"""What an agent's turn cost, as the agent itself tells it."""

import re
from pathlib import Path

from pytest_autoresearch.agents.note import Note
from pytest_autoresearch.text import as_number

NEVER_ARRIVED = (
    "Warning: no agent has reported a cost, so --max-cost limits nothing. Have it write "
    "`cost_usd: 0.12` in its note, or give --cost-pattern."
)


def cost_of(note: Note, output: Path, pattern: str | None) -> float | None:
    """The last figure that the pattern finds in its output, or else the note's."""
    stated = [note.asi.get("cost_usd", "")]
    if pattern and output.is_file():
        text = output.read_text(encoding="utf-8", errors="replace")
        stated += [found[1] or "" for found in re.finditer(pattern, text)]
    amounts = (as_number(each.strip().removeprefix("$")) for each in reversed(stated))
    return next((usd for usd in amounts if usd is not None and usd >= 0), None)
