"""Numbers for people, and users' text made harmless."""

import math
import re
import shlex
import sys
import unicodedata
import zlib
from collections.abc import Iterable

from pytest_autoresearch.passwords import masked_text

# Terminal controls, bidirectional overrides, and the surrogates that stand for undecodable bytes.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# An underscore inside a word is plain. So is a colon, unless it begins an emoji or a link.
# So are brackets, unless they make a link, a definition, a check box, a footnote or an alert.
_MARKDOWN_SYNTAX = re.compile(
    r"[\\`*|~#$@]|(?<![^\W_])_|_(?![^\W_])|:(?=[\w+-]+:(?!:)|//)|\](?=[(\[:])|\[(?=[ xX]\]|[\^!])"
)

SECONDS_PER = {"ns": 1e-9, "µs": 1e-6, "us": 1e-6, "ms": 1e-3, "s": 1.0}
BYTES_PER = {"B": 1.0, "kB": 1e3, "KiB": 2.0**10, "MB": 1e6, "MiB": 2.0**20, "GiB": 2.0**30}


def printable(text: str) -> str:
    """Keep lines and tabs; show every other control character as its escape. Mask passwords."""
    text = masked_text(text).replace("\r\n", "\n")
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def one_line(text: str, width: int | None = None) -> str:
    line = printable(" ".join(text.split()))
    return line if width is None or len(line) <= width else line[: width - 1] + "…"


def markdown(text: str) -> str:
    """One line that Markdown renders as itself, also inside a table cell."""
    line = one_line(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return _MARKDOWN_SYNTAX.sub(lambda found: "\\" + found[0], line)


def slug(text: str, length: int = 40) -> str:
    """Whole words of plain letters and digits, for a branch's name."""
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode().lower()
    words = "-".join(re.findall("[a-z0-9]+", plain))
    if len(words) <= length:
        return words
    return words[: length + 1].rpartition("-")[0] or words[:length]


def shell_words(text: str) -> list[str]:
    """Split as a shell would. On Windows a backslash is part of a path, and escapes nothing."""
    words = shlex.shlex(text, posix=True)
    words.whitespace_split, words.commenters = True, ""
    if sys.platform == "win32":
        words.escape = ""
    return list(words)


def as_one_argument(words: Iterable[str]) -> str:
    """For a shell, the argument that `shell_words` splits into these, with few quotes."""

    def quoted(word: str) -> str:
        if word and not re.search(r"""[\s'"\\]""", word):
            return word
        return shlex.quote(word) if re.search(r'["\\]', word) else f'"{word}"'

    return shlex.quote(" ".join(map(quoted, words)))


def short(name: str, width: int = 160) -> str:
    """A long name loses its middle, and gains a checksum that tells it from its like."""
    if len(name) <= width:
        return name
    name = masked_text(name)  # Cut in two, a password could no longer be found.
    checksum = zlib.crc32(name.encode(errors="replace"))
    return f"{name[: width // 2]}…{checksum:08x}…{name[-(width // 5) :]}"


def some(names: Iterable[str], most: int = 3) -> str:
    listed = list(names)
    rest = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(map(short, listed[:most])) + rest


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def quantity(value: float, unit: str = "") -> str:
    """Four significant digits, with times and sizes moved to the unit that reads best."""
    for scales, ladder in (
        (SECONDS_PER, ("s", "ms", "µs", "ns")),
        (BYTES_PER, ("GiB", "MiB", "KiB", "B")),
    ):
        if unit in scales and value:
            plain = value * scales[unit]
            unit = next((step for step in ladder if abs(plain) >= scales[step]), ladder[-1])
            value = plain / scales[unit]
    digits = f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}"
    return f"{digits} {unit}".strip()


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def change(ratio: float) -> str:
    """A ratio as a signed percentage, or as a factor where that reads better."""
    if ratio >= 10:
        return f"x{ratio:,.0f}" if ratio < 1e6 else f"x{ratio:.0e}"
    return f"{ratio - 1:+.1%}"


def as_number(value: object) -> float | None:
    """A finite number, also if another tool wrote it as a string."""
    if isinstance(value, bool) or not isinstance(value, (float, int, str)):
        return None
    try:
        number = float(value)
    except (ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None
