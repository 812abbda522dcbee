"""Whether the tests do under a candidate's fixtures and conftests all that they do on the base."""

import json
from collections import Counter
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import NamedTuple

from pytest_autoresearch.model.checks import Check, CheckResult, Outcome
from pytest_autoresearch.model.options import TRACE
from pytest_autoresearch.model.samples import CANDIDATE
from pytest_autoresearch.referee.blame import base_side
from pytest_autoresearch.referee.gate_process import Gate
from pytest_autoresearch.referee.prepared import PreparedJob
from pytest_autoresearch.referee.python_source import assertions_by_line
from pytest_autoresearch.sides.tree import Tree
from pytest_autoresearch.text import one_line, short

_UNTRACED = (
    "But it is not known whether the tests still check as much, as they did not run to their end "
    "in a copy while they were traced. If they ran out of time, raise autoresearch_timeout."
)


class Step(NamedTuple):
    """Something that a run of the tests does. Within a `test`, it matters how often."""

    test: str
    what: str


def check(prepared: PreparedJob) -> list[CheckResult]:
    """The project's own code is the same on both sides, since nothing else may change as well."""
    prepared.resources.progress("tracing what the tests run")
    trees = base_side(prepared.sides), prepared.sides.side(CANDIDATE)
    lost: dict[Step, tuple[int, int]] | None = None
    for _ in range(2):
        base, candidate = (_steps(prepared, tree) for tree in trees)
        if not base or candidate is None:
            return [CheckResult(Check.SAME_TESTS, Outcome.NOT_DONE, _UNTRACED)]
        found = {step: (base[step], candidate[step]) for step in base - candidate}
        # What the base does not repeat is chance.
        lost = (
            found
            if lost is None
            else {s: n for s, n in found.items() if lost.get(s, [0])[0] == n[0]}
        )
        if not lost:
            return [CheckResult(Check.SAME_TESTS, Outcome.PASSED)]
    assert lost
    step = min(lost, key=lambda step: not step.test)
    before, now = lost[step]
    how = f"{step.what} {now} times instead of {before}" if now else f"never {step.what}"
    evidence = (
        f"But the tests now check less: {short(step.test) or 'the suite'} {how}. Every test has "
        "to run as much of itself, of the assertions and of the project as before."
    )
    tests = list(dict.fromkeys(step.test for step in lost if step.test))
    return [CheckResult(Check.SAME_TESTS, Outcome.FAILED, evidence, tests[:20])]


def _steps(prepared: PreparedJob, tree: Tree) -> Counter[Step] | None:
    (output := tree.project.scratch / "trace").unlink(missing_ok=True)
    plugin = ["-p", "pytest_autoresearch.worker.tests_tracer"]
    env = {TRACE: json.dumps([str(tree.top), str(output)])}
    with closing(Gate(tree, prepared.launcher, None, args=plugin, env=env)) as gate:
        report = gate.wait()
    # A test with a budget of time may fail for being traced.
    if not output.exists() or (report.fault and not report.failed):
        return None
    return steps_in(output, tree.top)


def steps_in(trace: Path, top: Path) -> Counter[Step]:
    @cache
    def source(path: str) -> tuple[dict[int, bytes], dict[int, str]]:
        text = file.read_bytes() if (file := top / path).is_file() else b""
        return dict(enumerate(text.splitlines(), 1)), assertions_by_line(text)

    lines, called = json.loads(trace.read_bytes())
    steps = Counter[Step]()
    for test, path, line, is_in_test, times in lines:
        texts, assertions = source(path)
        if is_in_test:
            text = one_line(texts.get(line, b"").decode(errors="replace"))
            steps[Step(test, f"runs `{text}`" if line else "runs to its end")] += times
        elif line in assertions:
            step = Step(test, f"runs `{assertions[line]}`")
            # A fixture that many tests come to share asserts only once.
            steps[step] = steps[step] + times if test else 1
    steps.update(Step("", f"calls {name} in {path}") for path, name in called)
    return steps
