"""What a machine lends the referee: objects, room for copies, processes and a place to report."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from pytest_autoresearch.git.repo import Repo
from pytest_autoresearch.measure.warm import WarmParent
from pytest_autoresearch.process.children import Children
from pytest_autoresearch.referee.gate_process import Gate
from pytest_autoresearch.sides import cache
from pytest_autoresearch.sides.layout import Sides
from pytest_autoresearch.storage import is_writable

Progress = Callable[[str], None]
GATE_PHASE = "gate"


@dataclass
class Resources:
    # Unless it is bare, its work tree lends the job's inputs, and can host the gate.
    repo: Repo
    folder: Path
    children: Children
    cleanup: ExitStack
    progress: Progress
    # It outlasts a verdict. As a copy of the pytest that was started, it lends the gate a terminal.
    warm: WarmParent | None = None
    shows_gate: bool = False
    # These outlast a verdict: hooks hear of it in the gate's process, and a revert needs a build.
    gate: Gate | None = None
    sides: Sides | None = None


@contextmanager
def open_resources(
    repo: Repo, user: str, progress: Progress = lambda _: None, cache_name: str = ""
) -> Iterator[Resources]:
    """With a `cache_name` they have copies of their own, and do not stand in a session's way."""
    with ExitStack() as cleanup:
        folder = cleanup.enter_context(cache.claim(repo, user, cache_name))
        if not is_writable(repo.objects):
            repo.write_objects_to(folder / "scratch" / "objects")
        yield Resources(repo, folder, cleanup.enter_context(Children()), cleanup, progress)
