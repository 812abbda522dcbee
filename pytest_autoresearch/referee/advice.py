"""Ways on, for a project that has nothing to measure or whose tests already fail."""

import os
import re
import shlex
from collections.abc import Collection

from pytest_autoresearch.model.ids import function_of
from pytest_autoresearch.model.job import BaselineJob, Rules
from pytest_autoresearch.model.outcomes import Reason
from pytest_autoresearch.model.settings import TIME
from pytest_autoresearch.model.verdict import GateReport
from pytest_autoresearch.text import as_one_argument, quantity, some

_MOST_DESELECTED = 20
_LONGEST_ID = 200
_RESPELT = re.compile(r"<|[\[-]\.[/\\\]-]")
_STARTER = """\
Or copy this into a test module, with a call of your own:
  def test_speed(benchmark):
      benchmark(sorted, range(1000))"""


def what_to_measure(job: BaselineJob, report: GateReport) -> str:
    settings = job.rules.settings
    if settings.metric != TIME:
        return ""
    init = shlex.join(["autoresearch", "init", settings.objective or "GOAL", *job.init_options])
    lines = ["Any test can be timed whole. The slowest:"] if report.slowest else []
    for test, seconds in report.slowest.items():
        words = as_one_argument([_typeable(test)])
        lines.append(f"  {quantity(seconds, 's'):>9}  {init} --benchmarks {words}")
    if report.slowest:
        lines += ["To make the test suite itself faster:", f"  {init} --test-suite"]
    lines += ["To time a program:", f'  {init} --command "PROGRAM ARGUMENTS"', _STARTER]
    return "\n".join(lines)


def going_on_without(rules: Rules, report: GateReport, ran: Collection[str]) -> str:
    """A sentence with the arguments that leave out what fails, if there are any."""
    culprits = report.culprits
    if not culprits or not report.fault or report.fault.reason == Reason.CHECKS:
        return ""
    names = list(dict.fromkeys(map(_typeable, culprits)))
    if len(names) > _MOST_DESELECTED:
        names = list(dict.fromkeys(map(function_of, names)))
    if len(names) > _MOST_DESELECTED:
        return ""
    words = []
    for name in names:
        if "::" in name:
            words += ["--deselect", name]
        else:
            words += ["--ignore", os.path.relpath(rules.root + name, rules.folder or ".")]
    if rules.pinned:
        words.append("--autoresearch-new-segment")
    # pytest takes each for the start of an id.
    starts = tuple(name for name in names if "::" in name)
    besides = sorted(test for test in ran if test.startswith(starts) and test not in culprits)
    warning = f" That also leaves out {some(besides)}, which passed." if besides else ""
    return f" To go on without what fails, add `{shlex.join(words)}`.{warning}"


def _typeable(test: str) -> str:
    """An id that held an address or a path of the project, or is too long, gives way."""
    return function_of(test) if _RESPELT.search(test) or len(test) > _LONGEST_ID else test
