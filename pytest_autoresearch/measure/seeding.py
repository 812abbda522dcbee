"""Have the constant seeds in a side varied, by `worker/seeding/`."""

from pytest_autoresearch.sides.tree import Tree
from pytest_autoresearch.worker.seeding import autoresearch_seeds


def seeding(side: Tree) -> dict[str, str]:
    """The variable that has seeds varied. A single sample has no other seed to vary them by."""
    settings, root = side.project.rules.settings, side.rootdir
    if not settings.is_by_seed:
        return {}
    files = root.rglob("*.py") if settings.fixed_seeds else ()
    fixed = (f for f in files if settings.has_fixed_seeds(f.relative_to(root).as_posix()))
    return {autoresearch_seeds.FIXED: "\n".join(map(str, fixed))}
