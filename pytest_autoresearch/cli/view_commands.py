"""The commands that only read a session."""

from __future__ import annotations

import argparse
import json
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from pytest_autoresearch.cli.compare_command import add_choice_options, add_why_option, measuring
from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.journal.session import Session
from pytest_autoresearch.model.errors import AutoresearchError
from pytest_autoresearch.storage import Json, write_atomically


def register(commands: argparse._SubParsersAction[Any]) -> None:
    status = commands.add_parser("status", description="where the session stands")
    status.set_defaults(handler=_status)
    log = commands.add_parser("log", description="the table of all runs")
    log.set_defaults(handler=_log)
    show = commands.add_parser("show", description="one run, with its benchmarks, notes and diff")
    show.add_argument("run", metavar="N", type=int)
    show.set_defaults(handler=_show)
    add_why_option(show.add_argument)
    add_choice_options(show.add_argument)
    for parser in (status, log):
        parser.add_argument("--json", action="store_true", help="print JSON")

    commands.add_parser("watch", description="the status, live").set_defaults(handler=_watch)

    dashboard = commands.add_parser("dashboard", description="the session, live in a browser")
    dashboard.add_argument("--port", metavar="P", type=int, default=0, help="default: a free one")
    dashboard.add_argument("--no-open", action="store_true", help="only print the URL")
    dashboard.set_defaults(handler=_dashboard)

    report = commands.add_parser(
        "report", description="write the session as one HTML or Markdown file"
    )
    report.add_argument(
        "-o", "--output", metavar="FILE", type=Path, required=True, help="ends in .html or .md"
    )
    report.set_defaults(handler=_report)


def _status(files: SessionFiles, options: argparse.Namespace) -> int:
    from pytest_autoresearch.views.overview import overview, render_overview

    facts = overview(files)
    print(json.dumps(facts) if options.json else render_overview(facts))
    return 0


def _log(files: SessionFiles, options: argparse.Namespace) -> int:
    from pytest_autoresearch.views.facts import run_details, run_facts
    from pytest_autoresearch.views.listing import render_log

    session = _read(files)
    if options.json:
        print(json.dumps([run_facts(run) | run_details(run) for run in session.runs]))
    else:
        print(render_log(session))
    return 0


def _show(files: SessionFiles, options: argparse.Namespace) -> int:
    from pytest_autoresearch.views.details import details
    from pytest_autoresearch.views.facts import segment_facts
    from pytest_autoresearch.views.listing import render_run

    session = _read(files)
    (run,) = details(files, [session.run(options.run)])
    segment = segment_facts(session.segments[run["segment"]])
    why = ""
    if options.why:
        found, why = _why(files, session, options, segment["unit"])
        run |= found
    elif options.keyword or options.benchmarks or options.benchmarks_from:
        raise AutoresearchError("-k, --benchmarks and --benchmarks-from need --why as well.")
    print(json.dumps(run) if options.json else render_run(run, segment, why))
    return 0


def _why(
    files: SessionFiles, session: Session, options: argparse.Namespace, unit: str
) -> tuple[Json, str]:
    from msgspec import to_builtins

    from pytest_autoresearch.run.profile_runs import explain_run
    from pytest_autoresearch.text import one_line
    from pytest_autoresearch.views.causes import as_lines

    with measuring(options) as how:
        causes, notes = explain_run(files.root, session, session.run(options.run), *how)
    text = "\n".join([*as_lines(causes, unit), *map(one_line, notes)]).strip()
    return {"why": to_builtins(causes), "why_notes": notes}, text


def _watch(files: SessionFiles, _options: argparse.Namespace) -> int:
    from pytest_autoresearch.process.children import terminate_as_interrupt
    from pytest_autoresearch.views.watch import watch

    with suppress(KeyboardInterrupt), terminate_as_interrupt():
        watch(files)
    return 0


def _dashboard(files: SessionFiles, options: argparse.Namespace) -> int:
    import threading
    import webbrowser

    from pytest_autoresearch.process.children import terminate_as_interrupt
    from pytest_autoresearch.views.dashboard import Dashboard

    with (
        suppress(KeyboardInterrupt),
        terminate_as_interrupt(),
        Dashboard(files, options.port) as server,
    ):
        print(f"Dashboard at {server.url} (Ctrl-C to stop)", flush=True)
        if not options.no_open:
            # Some browsers do not return until they are closed.
            url = server.url_for_one_visit()
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        server.serve_forever()
    return 0


def _report(files: SessionFiles, options: argparse.Namespace) -> int:
    from pytest_autoresearch.text import one_line
    from pytest_autoresearch.views.markdown_report import markdown_report
    from pytest_autoresearch.views.overview import NO_RUNS
    from pytest_autoresearch.views.page import html_report

    output: Path = options.output.resolve()
    kind = options.output.suffix.lower()
    if kind not in (".html", ".htm", ".md"):
        raise AutoresearchError(
            f"Cannot tell the format of {output}. End its name in .html or .md."
        )
    if output.is_dir() or output in (files.prompt.resolve(), files.ideas.resolve()):
        what = "a folder" if output.is_dir() else "one of the session's own documents"
        raise AutoresearchError(f"{output} is {what}. Choose another name for the report.")
    session = _read(files)
    if not session.runs:
        raise AutoresearchError(NO_RUNS)
    text = markdown_report(session) if kind == ".md" else html_report(files, session)
    done = "Replaced" if output.exists() else "Wrote"
    write_atomically(output, text)
    print(f"{done} {one_line(str(output))}")
    return 0


def _read(files: SessionFiles) -> Session:
    """The session. What is wrong with its log goes to standard error, clear of any JSON."""
    from pytest_autoresearch.journal.standing import read_session
    from pytest_autoresearch.views.overview import warning_lines

    session = read_session(files)
    for line in warning_lines(session.warnings):
        print(line, file=sys.stderr)
    return session
