"""Run the gate's checks, and find out whether a failure is the candidate's doing."""

from collections.abc import Sequence
from pathlib import Path

from pytest_autoresearch.errors import Failure, Refusal
from pytest_autoresearch.experiment.gate import Gate
from pytest_autoresearch.experiment.stage import Stage
from pytest_autoresearch.measure.project import Tree
from pytest_autoresearch.measure.script import shell_command

_NOT_BLAMED = "so the candidate is not to blame. Fix that, then run again."


def base_fails(failure: Failure, where: str = "on HEAD itself") -> Refusal:
    return Refusal(
        "base_fails", f"{failure} That happens {where}. Fix it, then run again.", failure.output
    )


def require_green(stage: Stage, gate: Gate, has_base: bool) -> None:
    """Raise what is wrong: a Failure if the candidate caused it, else a Refusal."""
    if failure := gate.wait().failure():
        raise _blame_tests(stage, gate, failure) if has_base else failure
    checks: list[str | Path] = [*stage.settings.checks, *filter(Path.is_file, [stage.files.checks])]
    for check in checks:
        if failure := _check(stage, check, gate.tree):
            # One that ends in another way there, as "not found", only misses something in the copy.
            there = _check(stage, check, _base(stage)) if has_base else None
            if there and str(there) == str(failure):
                raise _fails_on_base(failure, there.output)
            raise failure


def _fails_on_base(failure: Failure, output_there: str) -> Refusal:
    message = f"{failure} It fails in a copy of the base as well, {_NOT_BLAMED}"
    return Refusal("base_fails", message, output_there)


def _base(stage: Stage) -> Tree:
    try:
        return stage.side("base")
    except Failure as failure:
        raise base_fails(failure, "on the base") from None


def blame_build(stage: Stage, failure: Failure) -> Failure:
    """The candidate's failed build, once the base is known to build."""
    _base(stage)
    return failure


def _check(stage: Stage, check: str | Path, tree: Tree) -> Failure | None:
    """Run a command line, or the tree's copy of a script."""
    name = check if isinstance(check, str) else check.name
    stage.progress(f"checking: {name}")
    command = check if isinstance(check, str) else shell_command(tree.moved(check))
    done = stage.children.run(
        command, cwd=tree.rootdir, env=tree.environment(), timeout=stage.timeout
    )
    if done.timed_out:
        message = f"The check `{name}` ran past autoresearch_timeout ({stage.timeout:g} s)."
        return Failure("timeout", message, done.tail)
    if done.code:
        return Failure("checks", f"The check `{name}` ended with {done.how}.", done.tail)
    return None


def _again(stage: Stage, tree: Tree, only: Sequence[str] | None, like: Failure) -> Gate:
    """Run tests once more, with as much around them as a failure `like` that one needs."""
    hooks = stage.run if like.reason == "checks" else None
    covered = only is None and like.reason == "tests"
    gate = Gate(tree, stage.tools.launcher, stage.timeout, hooks, only, covered=covered).wait()
    gate.close()
    return gate


def _blame_tests(stage: Stage, gate: Gate, failure: Failure) -> Failure | Refusal:
    stage.progress("trying the failure on the base")
    base, culprits = _base(stage), gate.culprits
    if culprits:
        culprits = [c for c in culprits if (base.rootdir / c.partition("::")[0]).exists()]
        if not culprits:
            return failure  # Only test modules that came with the candidate.
    on_base = _again(stage, base, culprits, failure)
    there = on_base.failure()
    if not culprits or failure.reason != "tests":
        shared = there and there.reason == failure.reason
        return _fails_on_base(failure, there.output) if there and shared else failure

    newly = [
        test
        for test in culprits
        if "failed" not in on_base.outcome_of(test) and (on_base.outcome_of(test) or not there)
    ]
    if there and not newly:
        return _fails_on_base(failure, there.output)
    # A failure that needs other tests to have run first shows only in a whole run.
    if _again(stage, gate.tree, newly, failure).failure():
        return failure
    whole = _again(stage, gate.tree, None, failure)
    if not any("failed" in whole.outcome_of(test) for test in newly):
        message = f"{failure} It passed when run again: the test is flaky, {_NOT_BLAMED}"
        return Refusal("base_fails", message, failure.output)
    whole_on_base = _again(stage, base, None, failure)
    if all("failed" in whole_on_base.outcome_of(test) for test in newly):
        return _fails_on_base(failure, failure.output)
    return failure
