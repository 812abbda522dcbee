"""Judge a job whose runs by seed are made in many places, and remembered here."""

from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from msgspec import structs

from pytest_autoresearch.git.repo import Repo
from pytest_autoresearch.model.job import GatePlace, Job, SeedJob
from pytest_autoresearch.model.seeds import Lent, SeedOrder, SeedRun
from pytest_autoresearch.model.verdict import Verdict
from pytest_autoresearch.run.executors import NoVerdict
from pytest_autoresearch.storage import Results

_LIKE, _MOST_REPEATS = 8, 3


def judge(repo: Repo, job: Job, referee: Callable[[Job], Verdict], width: int) -> Verdict:
    """The referee is asked again after each batch. Only its first and last answer have a gate."""
    store, gate = Results(repo.git_dir, job.store, SeedRun), job.gate
    trees = {repo.tree_of(job.base), repo.tree_of(job.candidate)}
    faulty, asked = list[SeedRun](), Counter[SeedOrder]()

    def carry_out(order: SeedOrder) -> Verdict:
        like = [run for run in store if run.tree in trees][-_LIKE:]
        verdict = referee(job.as_kind(SeedJob, order=order, like=like, gate=GatePlace.NOWHERE))
        for run in verdict.runs:
            is_whole = run.is_check or run.has(job.rules.settings.needed_metrics)
            (store.add if is_whole else faulty.append)(run)
        return verdict

    while True:
        verdict = referee(structs.replace(job, gate=gate, lent=Lent([*store, *faulty], width)))
        if not verdict.wanted and gate == job.gate:
            return verdict
        gate = GatePlace.NOWHERE if verdict.wanted else job.gate
        asked.update(verdict.wanted)
        if max(asked.values(), default=0) > _MOST_REPEATS:
            raise NoVerdict(f"Finished runs are not found again. Is {repo.git_dir} writable?")
        with ThreadPoolExecutor(width) as pool:
            for made in list(pool.map(carry_out, verdict.wanted)):
                if not made.runs:
                    return made
