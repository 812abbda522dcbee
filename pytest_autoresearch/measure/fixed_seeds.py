"""Lines that seem to hold a constant seed which a run could not vary."""

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from pytest_autoresearch.text import one_line

_SEEDING = re.compile(
    r"""(?<![a-z])(?:seed(?:_\w+)?|random_state|srand|PRNGKey)["']?!?\s*(?:[(=:]|<-)\s*"""
    r"(?:\d|\w*seed\b)|--\S*seed[ =]\d",
    re.IGNORECASE,
)
# Such a line only names a number, which another hands to a generator.
_NAMING = re.compile(r"""^\s*[\w."']+\s*(?::\s*\w+\s*=|[=:])\s*\w+\s*$|--\S*seed[ =]\d""")
_STARTED = re.compile(r"""\b(?:python[\d.]*|Rscript|julia|node)\s+(?:-\S+\s+)*["']?([^\s"';|&]+)""")


def started_by(command: str) -> list[str]:
    """The files that it hands to an interpreter."""
    return _STARTED.findall(command)


def in_files(
    top: Path, paths: Iterable[str], varied: Collection[tuple[str, int]], is_seeded: bool
) -> Iterator[str]:
    """`varied` are the lines that led to a varied seed."""
    for path in paths:
        with suppress(OSError):
            text = (top / path).read_text("utf-8-sig", "replace")
            for number, line in enumerate(text.split("\n"), 1):
                if (path, number) not in varied and is_fixed(line, is_seeded):
                    yield f"{path}:{number}: `{one_line(line, 100)}`"


def is_fixed(line: str, is_seeded: bool) -> bool:
    code = line.partition("#")[0]
    return bool(_SEEDING.search(code)) and not (is_seeded and _NAMING.search(code))
