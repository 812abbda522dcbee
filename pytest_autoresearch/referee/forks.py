"""Some libraries crash in a forked process, as macOS's do in urllib. No candidate is to blame."""

from collections.abc import Callable
from dataclasses import replace

from msgspec import structs

from pytest_autoresearch.measure.warm import Process
from pytest_autoresearch.model.verdict import Verdict
from pytest_autoresearch.referee import policy
from pytest_autoresearch.referee.resources import Resources
from pytest_autoresearch.sides import cache
from pytest_autoresearch.storage import write_atomically

# It is told whether it may fork, and also returns the processes that crashed.
Attempt = Callable[[Resources, bool], tuple[Verdict, list[Process]]]
_AFRESH = "This code crashes in a forked process, so the gate and the workers were started afresh."


def unless_to_blame(attempt: Attempt, resources: Resources) -> Verdict:
    """The verdict with forks, or without them if they are the cause of a crash."""
    known = cache.main_folder(resources.folder) / "crashes-in-a-fork"
    if known.exists():
        return attempt(resources, False)[0]
    forked, crashed = attempt(resources, True)
    if not any(process.is_forked for process in crashed):
        return forked
    if resources.gate:
        resources.gate.close()
    resources.progress("trying again without a fork")
    afresh, crashed = attempt(resources, False)
    if crashed:
        return afresh
    if policy.stands(afresh):
        # Code that crashes now and then must not pass on its second chance.
        if not attempt(replace(resources, shows_gate=False), True)[1]:
            return forked
        write_atomically(known, "")
    return structs.replace(afresh, notes=[*afresh.notes, _AFRESH])
