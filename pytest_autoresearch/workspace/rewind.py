"""Name the refs of what the loop sets aside."""

from pytest_autoresearch.git.repo import Repo
from pytest_autoresearch.workspace import candidates


def free_ref(repo: Repo, session: str) -> str:
    """A ref for something that is not a run. None is used twice, so none is overwritten."""
    prefix = candidates.ref_for(session, "attempt-")
    names = repo.run("for-each-ref", "--format=%(refname)", f"{prefix}*").split()
    taken = [name.removeprefix(prefix) for name in names]
    return f"{prefix}{max(map(int, filter(str.isdecimal, taken)), default=0) + 1}"
