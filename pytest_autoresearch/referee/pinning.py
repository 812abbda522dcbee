"""Pin the rules at a baseline, and hold an experiment to them."""

import hashlib
import json
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from pytest_autoresearch.model import settings
from pytest_autoresearch.model.errors import Refusal
from pytest_autoresearch.model.job import Rules, Selection
from pytest_autoresearch.model.outcomes import Reason
from pytest_autoresearch.model.pins import Pins, pack
from pytest_autoresearch.model.samples import Benchmark
from pytest_autoresearch.model.verdict import GateReport
from pytest_autoresearch.sides.commands import plain_text
from pytest_autoresearch.text import some

NEW_SEGMENT = "`pytest --autoresearch --autoresearch-new-segment`"


def digests(top: Path, paths: Iterable[str]) -> dict[str, str]:
    """Of those that are files."""
    files = (path for path in paths if (top / path).is_file())
    return {path: hashlib.sha256(plain_text(top / path)).hexdigest()[:16] for path in files}


def pin(
    rules: Rules, gate: GateReport, top: Path, tracked: set[str], measured: list[Benchmark]
) -> Pins:
    """`top` is that of the tree which the gate ran in."""
    tests = [each.id for each in measured]
    self_contained = {
        each.id: round(each.seconds, 3) for each in measured if each.is_self_contained
    }
    modules = gate.test_modules | set(Selection.of(tests).paths)
    untracked = (gate.conftests | {rules.root + module for module in modules}) - tracked
    return Pins(
        settings=rules.settings.pinned(),
        options=rules.options,
        inifile=_own_inifile(rules),
        scripts=rules.scripts,
        tests=digests(top, sorted(untracked)),
        imported=sorted(gate.imported - tracked),
        hooks=gate.hooks,
        benchmarks=tests,
        modules=pack(sorted(modules)),
        passed=pack(gate.passed),
        gate_seconds=round(gate.seconds, 1),
        self_contained=pack(self_contained),
        codspeed=rules.codspeed or None,
        configuration=rules.configuration,
    )


def differences(then: Mapping[str, object], now: Mapping[str, object]) -> list[str]:
    """How two sets of named values differ, in words."""

    def shown(value: object) -> str:
        return "unset" if value in (None, "", []) else json.dumps(value, ensure_ascii=False)

    return [
        f"{name} is {shown(now.get(name))} but was {shown(then.get(name))}"
        for name in _differing(then, now)
    ]


def changed_rules(rules: Rules, pinned: Pins) -> list[str]:
    # A setting that is newer than the baseline had its default then.
    then, now = settings.parse({}).pinned() | pinned.settings, rules.settings.pinned()
    found = differences(
        {f"autoresearch_{name}": value for name, value in then.items()},
        {f"autoresearch_{name}": value for name, value in now.items()},
    )
    name = "pytest's configuration file"
    found += differences({name: pinned.inifile}, {name: _own_inifile(rules)})
    found += differences(pinned.options, rules.options)
    found += differences(pinned.configuration or {}, rules.configuration)
    return found + [f"{name} changed" for name in _differing(pinned.scripts, rules.scripts)]


def require_same_rules(rules: Rules, pinned: Pins) -> None:
    if found := changed_rules(rules, pinned):
        raise Refusal(
            Reason.REFEREE_CHANGED,
            f"The rules differ from the baseline's: {'; '.join(found)}. "
            f"Go back to them, or adopt the new ones with {NEW_SEGMENT}.",
        )


def require_same_gate(pinned: Pins, gate: GateReport, top: Path, tracked: set[str]) -> None:
    """Only for a green gate: a red one passes fewer tests for a reason of its own."""
    now = digests(top, (gate.conftests - tracked).union(pinned.tests))
    if edited := _differing(pinned.tests, now):
        raise Refusal(
            Reason.REFEREE_CHANGED,
            f"The untracked {some(edited)} is not as at the baseline. "
            f"Put it back, or adopt it with {NEW_SEGMENT}.",
        )
    if missing := Counter(pinned.passes) - Counter(gate.passed):
        raise Refusal(
            Reason.REFEREE_CHANGED,
            f"The gate did not pass {missing.total()} of the tests that the baseline passed: "
            f"{some(missing)}. Run with the baseline's selection and skip nothing, "
            f"or adopt the smaller gate with {NEW_SEGMENT}.",
        )


def require_same_benchmarks(pinned: Pins, measured: Collection[str]) -> None:
    if missing := [test for test in pinned.benchmarks if test not in measured]:
        raise Refusal(
            Reason.REFEREE_CHANGED,
            f"The baseline measured {some(missing)}, which is now skipped or gone. "
            f"Bring it back, or go on without it with {NEW_SEGMENT}.",
        )


def _own_inifile(rules: Rules) -> str | None:
    return None if Path(rules.inifile or "").is_absolute() else rules.inifile


def _differing(old: Mapping[str, object], new: Mapping[str, object]) -> list[str]:
    return [name for name in {**old, **new} if old.get(name) != new.get(name)]
