"""Python trusts bytecode whose source has the same size and second. A quick edit has both."""

import importlib.util
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path


def drop_stale(top: Path, paths: Iterable[str]) -> None:
    """In the folders of these files, remove bytecode that was written before its source was."""
    for folder in {path.rpartition("/")[0] for path in paths if path.endswith(".py")}:
        cache = os.path.dirname(importlib.util.cache_from_source(top / folder / "any.py"))
        for name in os.listdir(cache) if os.path.isdir(cache) else ():
            compiled = os.path.join(cache, name)
            with suppress(FileNotFoundError):
                source = os.stat(os.path.join(top, folder, name.partition(".")[0] + ".py"))
                if max(source.st_ctime_ns, source.st_mtime_ns) >= os.stat(compiled).st_mtime_ns:
                    os.unlink(compiled)
