"""Which new files join a candidate. Every way of running asks here."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path, PurePosixPath

from pytest_autoresearch.model import kinds

# Dotfiles, logs, backups and build output. Code that names one makes it, or leaves it to the user.
_BY_PRODUCT = re.compile(r"(^|/)\.|\.(log|out|err)(\.\d+)?$|~$", re.IGNORECASE)
_MOST_SEARCHED_BYTES = 16 * 2**20


def joining(
    top: Path, new: Iterable[str], changed: Iterable[str], staged: Collection[str] = ()
) -> list[str]:
    """Of the `new` files: those that are `staged`, code, and those that a changed file names.

    One that looks like a secret joins only if it is staged.
    """
    joined, waiting = [], []
    for path in new:
        if path in staged:
            joined.append(path)
        elif _is_foreign(top, path):
            continue
        elif kinds.suffix(path) in kinds.SOURCE_SUFFIXES:
            joined += [] if kinds.looks_like_a_secret(top, path) else [path]
        elif not (_BY_PRODUCT.search(path) or path.endswith(kinds.BINARY_SUFFIXES)):
            waiting.append(path)
    # A file that joins is a changed file too, and may name the next.
    unread = [*changed, *joined]
    while unread and waiting:
        text = _text(top / unread.pop())
        for path in [path for path in waiting if _is_named_in(text, path)]:
            waiting.remove(path)
            if not kinds.looks_like_a_secret(top, path):
                joined.append(path)
                unread.append(path)
    return sorted(joined)


def _is_foreign(top: Path, path: str) -> bool:
    """A nested repository, which git lists with a slash, or a part of a virtual environment."""
    folders = (top / parent for parent in PurePosixPath(path).parents[:-1])
    return path.endswith("/") or any(map(kinds.is_environment, folders))


def _text(file: Path) -> str:
    if file.is_symlink():
        return f"/{file.readlink()}"
    if not file.is_file():
        return ""
    with file.open("rb") as content:
        return content.read(_MOST_SEARCHED_BYTES).decode(errors="surrogateescape")


def _is_named_in(text: str, path: str) -> bool:
    name = PurePosixPath(path).name
    # Without a suffix, a name such as `notes` is also a word, unless it is written as a path.
    before = r"(?<![\w.-])" if "." in name else r"""(?<=["'/\\])"""
    return name in text and bool(re.search(rf"{before}{re.escape(name)}(?![\w-]|\.\w)", text))
