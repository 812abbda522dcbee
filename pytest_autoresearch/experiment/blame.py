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
            if has_base and _check(stage, check, _base(stage)):
                raise _not_blamed(failure, "It fails on the base as well")
            raise failure


def _not_blamed(failure: Failure, evidence: str) -> Refusal:
    return Refusal("base_fails", f"{failure} {evidence}, {_NOT_BLAMED}", failure.output)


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


def _again(stage: Stage, tree: Tree, only: Sequence[str] | None, as_usual: bool = False) -> Gate:
    hooks = stage.run if as_usual else None
    gate = Gate(tree, stage.tools.launcher, stage.timeout, hooks, only, shown=False).wait()
    gate.close()
    return gate


def _blame_tests(stage: Stage, gate: Gate, failure: Failure) -> Failure | Refusal:
    stage.progress("trying the failure on the base")
    base, culprits = _base(stage), gate.culprits
    if culprits:
        culprits = [c for c in culprits if (base.rootdir / c.partition("::")[0]).exists()]
        if culprits != gate.culprits:
            return failure  # A test module that came with the candidate.
    on_base = _again(stage, base, culprits, as_usual=failure.reason == "checks")
    if not culprits or failure.reason != "tests":
        return (
            _not_blamed(failure, "It fails on the base as well") if on_base.failure() else failure
        )

    broken_there = on_base.failure() is not None
    newly = [
        test
        for test in culprits
        if "failed" not in on_base.outcome_of(test)
        and (on_base.outcome_of(test) or not broken_there)
    ]
    if not newly:
        return _not_blamed(failure, "It fails on the base as well")
    # A failure that needs other tests to have run first shows only in a whole run.
    if _again(stage, gate.tree, newly).failure():
        return failure
    whole = _again(stage, gate.tree, None)
    if not any("failed" in whole.outcome_of(test) for test in newly):
        return _not_blamed(failure, "It passed when run again: the test is flaky")
    whole_on_base = _again(stage, base, None)
    if all("failed" in whole_on_base.outcome_of(test) for test in newly):
        return _not_blamed(failure, "It fails on the base as well")
    return failure
