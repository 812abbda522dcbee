"""Have the constant seeds in a side varied, by `worker/seeding/`."""

import os
from pathlib import Path

from pytest_autoresearch.sides.tree import Tree
from pytest_autoresearch.storage import write_atomically
from pytest_autoresearch.worker.seeding import autoresearch_seeds


def seeding(side: Tree) -> dict[str, str]:
    """The variables that have seeds varied. A single sample has no other seed to vary them by."""
    settings, root = side.project.rules.settings, side.rootdir
    if not settings.is_by_seed:
        return {}
    listing = ""
    if settings.fixed_seeds and side.temporary:
        files = (
            f for f in root.rglob("*.py") if settings.has_fixed_seeds(str(f.relative_to(root)))
        )
        listing = str(side.temporary / "fixed-seeds")
        write_atomically(Path(listing), b"\0".join(map(os.fsencode, files)))
    return {autoresearch_seeds.FIXED: listing, "PYTHONPATH": import_path(side)}


def import_path(side: Tree) -> str:
    """With the folder that makes every Python load that module as it starts."""
    start_up = os.path.dirname(autoresearch_seeds.__file__)
    return os.pathsep.join(filter(None, (start_up, side.environment().get("PYTHONPATH"))))
