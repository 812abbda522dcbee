"""`autoresearch try CANDIDATE...`."""

from __future__ import annotations

import argparse
import json
import os
import sys
from typing import Any

from pytest_autoresearch.cli.agent_commands import add_executor_options
from pytest_autoresearch.journal import log
from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.journal.records import Attempt, RunRecord
from pytest_autoresearch.text import one_line
from pytest_autoresearch.views import phrases
from pytest_autoresearch.views.tables import columns


def register(commands: argparse._SubParsersAction[Any]) -> None:
    parser = commands.add_parser(
        "try", description="judge several patches or refs, and keep the gains"
    )
    option = parser.add_argument
    option("candidates", metavar="CANDIDATE", nargs="+", help="a patch file, branch or commit")
    add_executor_options(option, "judge up to N at once")
    option("--dry-run", action="store_true", help="only rank them")
    option("--json", action="store_true", help="print the list of entries")
    parser.set_defaults(handler=_try)


def _try(files: SessionFiles, options: argparse.Namespace) -> int:
    from pytest_autoresearch.agents.trying import try_all
    from pytest_autoresearch.process.children import terminate_as_interrupt
    from pytest_autoresearch.views.run_report import explanation

    def say(text: str) -> None:
        print(one_line(text), file=sys.stderr)

    where = (options.jobs or os.cpu_count() or 1, options.scheduler)
    with terminate_as_interrupt():
        outcomes, settings = try_all(files, options.candidates, *where, options.dry_run, say)
    if options.json:
        print(json.dumps([log.as_json(outcome) for outcome in outcomes]))
        return 0
    rows = [_row(outcome, settings.unit, options.dry_run) for outcome in outcomes]
    print(*columns([("Run", "Status", "Change", "Candidate"), *rows], right=(0,)), sep="\n")
    for outcome in outcomes:
        told = [outcome.message]
        if isinstance(outcome, RunRecord):
            told = explanation(outcome, options.dry_run)
        print(one_line(f"{outcome.description}: {' '.join(told)}"))
    if options.dry_run:
        print("This was a dry run: each was judged by itself, and nothing was kept.")
    return 0


def _row(outcome: RunRecord | Attempt, unit: str, dry_run: bool) -> tuple[str, ...]:
    if isinstance(outcome, Attempt):
        return "", outcome.reason, phrases.NOTHING, outcome.description
    facts = log.as_json(outcome)
    number = "" if dry_run else str(outcome.run)
    return number, phrases.outcome(facts), phrases.measured_change(facts, unit), outcome.description
