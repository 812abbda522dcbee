"""Have the constant seeds in a side varied, by `worker/seeding/`."""

import os

from pytest_autoresearch.sides.tree import Tree
from pytest_autoresearch.worker.seeding import autoresearch_seeds


def seeding(side: Tree) -> dict[str, str]:
    """The variables that have seeds varied. A single sample has no other seed to vary them by."""
    settings, root = side.project.rules.settings, side.rootdir
    if not settings.is_by_seed:
        return {}
    files = root.rglob("*.py") if settings.fixed_seeds else ()
    fixed = (f for f in files if settings.has_fixed_seeds(f.relative_to(root).as_posix()))
    return {autoresearch_seeds.FIXED: "\n".join(map(str, fixed)), "PYTHONPATH": import_path(side)}


def import_path(side: Tree) -> str:
    """With the folder that makes every Python load that module as it starts."""
    start_up = os.path.dirname(autoresearch_seeds.__file__)
    return os.pathsep.join(filter(None, (start_up, side.environment().get("PYTHONPATH"))))
