"""What Python and its compilers keep in `__pycache__` may be of earlier sources."""

import importlib.util
import os
from collections.abc import Collection
from contextlib import suppress
from functools import cache
from pathlib import Path


def drop_stale(top: Path, paths: Collection[str]) -> None:
    """In the folders of these files, remove what was written before its source was.

    Python trusts bytecode whose source has the same size and second, as a quick edit has. Other
    files, such as numba's, hold code from many sources, and are checked against one.
    """

    @cache
    def newest() -> int:
        return max(_written(top / path) for path in paths)

    for folder in {path.rpartition("/")[0] for path in paths if path.endswith(".py")}:
        pythons = os.path.dirname(importlib.util.cache_from_source(top / folder / "any.py"))
        for place in {Path(pythons), top / folder / "__pycache__"}:
            for name in os.listdir(place) if place.is_dir() else ():
                own_source = top / folder / f"{name.partition('.')[0]}.py"
                source = _written(own_source) if name.endswith(".pyc") else newest()
                with suppress(FileNotFoundError, IsADirectoryError):
                    if source >= os.stat(place / name).st_mtime_ns:
                        os.unlink(place / name)


def _written(file: Path) -> int:
    try:
        facts = os.stat(file)
    except OSError:
        return 0
    return max(facts.st_ctime_ns, facts.st_mtime_ns)
