"""Run a workload in a copy of the candidate, and draft benchmarks from its calls."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

from pytest_autoresearch.drafting import inputs, timer
from pytest_autoresearch.drafting.choice import Repeatable, choose, hold_out
from pytest_autoresearch.drafting.source import files_for
from pytest_autoresearch.model.draft import Draft, DraftedFunction
from pytest_autoresearch.model.errors import Refusal
from pytest_autoresearch.model.job import DraftJob
from pytest_autoresearch.model.outcomes import Reason, Status
from pytest_autoresearch.model.samples import CANDIDATE
from pytest_autoresearch.model.verdict import Verdict
from pytest_autoresearch.referee.gate_process import Gate
from pytest_autoresearch.referee.prepared import PreparedJob
from pytest_autoresearch.referee.recording import recorder_environment
from pytest_autoresearch.sides.commands import failure_of, run_in
from pytest_autoresearch.sides.tree import Tree
from pytest_autoresearch.variation.messages import Prepare
from pytest_autoresearch.variation.runners import CannotStart, Runner, Setup
from pytest_autoresearch.worker import command
from pytest_autoresearch.worker.profilers.programs import recording_by
from pytest_autoresearch.worker.protocol import decode


def draft(job: DraftJob, prepared: PreparedJob) -> Verdict:
    prepared.sides.lay_out({CANDIDATE: job.candidate})
    tree, workload = prepared.sides.side(CANDIDATE), "a command" if job.command else "the tests"
    prepared.resources.progress(f"recording the calls of {workload}")
    workloads = _record(prepared, tree, job.command)
    prepared.resources.progress("repeating the dearest calls")
    with _repeating(prepared, tree, workloads) as repeatable:
        chosen = choose(workloads, repeatable)
    seconds = sum(each.recorded.seconds for c in chosen for each in (*c.scored, *c.held_out))
    if job.command and not all(each.held_out for each in chosen):
        prepared.resources.progress("looking in the tests for inputs to hold out")
        with _repeating(prepared, tree, tests := _record(prepared, tree)) as repeatable:
            hold_out(chosen, tests, repeatable)
    total = sum(each.seconds for each in workloads)
    if not total:
        raise _nothing(f"no Python code of the project ran in {workload}")
    if not chosen:
        raise _nothing(
            f"no public call that took much time in {workload} can be repeated by itself. Those "
            "that use files, the network or random numbers cannot, nor those that are cached"
        )
    functions = [
        DraftedFunction(c.function, c.share, len(c.scored), len(c.held_out)) for c in chosen
    ]
    is_cut = any(each.is_cut for each in workloads)
    found = Draft(files_for(chosen, workload), functions, seconds / total, is_cut)
    return Verdict(Status.PASS, None, "", draft=found)


def _nothing(cause: str) -> Refusal:
    return Refusal(Reason.NO_BENCHMARKS, f"No benchmark could be written, as {cause}.")


@contextmanager
def _repeating(
    prepared: PreparedJob, tree: Tree, workloads: list[timer.Workload]
) -> Iterator[Repeatable]:
    modules = sorted({"copy"}.union(*(call.modules for each in workloads for call in each.calls)))
    setup = Setup(prepared.resources.children, tree, Prepare(tree.isolation(), modules, {}, {}))
    try:
        with closing(Runner(setup, hash_seed=1)) as runner:
            yield partial(inputs.repeatable, runner=runner)
    except CannotStart:
        raise _nothing("importing the project outside pytest crashes or hangs") from None


def _record(prepared: PreparedJob, tree: Tree, line: str = "") -> list[timer.Workload]:
    folder = Path(tempfile.mkdtemp(dir=tree.project.scratch))
    env = recorder_environment(prepared, tree, folder)
    if line:
        own, side = tree.environment(), tree.isolation()
        env |= recording_by(timer.__name__, own)
        env["PATH"] = command.search_path(tree.rootdir, side, own, os.fspath(tree.project.scratch))
        done = run_in(tree, prepared.resources.children, command.moved(line, side), env)
        if failure := failure_of(done, tree, "The command to record"):
            raise failure
    else:
        with closing(
            Gate(
                tree,
                prepared.launcher,
                None,
                args=["-p", timer.__name__, "--continue-on-collection-errors"],
                env=env,
            )
        ) as gate:
            gate.wait()
    return [decode(file.read_bytes()) for file in folder.iterdir()]
