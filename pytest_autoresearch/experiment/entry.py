"""From pytest's start-up to its exit code: lock, run, and report whatever came of it."""

import json
import os
import signal
import sys
from contextlib import ExitStack, suppress

import pytest

from pytest_autoresearch.errors import AutoresearchError, Refusal
from pytest_autoresearch.experiment import choice, ci, judging, settle
from pytest_autoresearch.experiment.gate import Gate
from pytest_autoresearch.experiment.invocation import Invocation, joined
from pytest_autoresearch.experiment.stage import Stage
from pytest_autoresearch.inside.parent import Forked
from pytest_autoresearch.journal import log, runtime
from pytest_autoresearch.journal.files import UNLISTED, SessionFiles
from pytest_autoresearch.journal.log import Entry
from pytest_autoresearch.journal.session import Session
from pytest_autoresearch.measure import cache
from pytest_autoresearch.plugin import RUNNING
from pytest_autoresearch.processes import Children, terminate_as_interrupt
from pytest_autoresearch.repo.git import Repo
from pytest_autoresearch.views import run_report

_WHAT = "pytest --autoresearch"
_EXIT_BY_STATUS = {"discard": 10, "regression": 10, "checks_failed": 1, "crash": 1, "refused": 4}
_EXIT_BY_REASON = {"base_fails": 1, "interrupted": 2, "no_benchmarks": 5}


def main(config: pytest.Config, parser: pytest.Parser, args: list[str], warm: Forked | None) -> int:
    invocation = Invocation(config, parser, args, warm)
    try:
        if invocation.misled_pytest:
            return pytest.main(list(joined(invocation.typed)))
        os.environ[RUNNING] = "1"
        with terminate_as_interrupt():
            return _Supervisor(invocation).run()
    finally:
        os.environ.pop(RUNNING, None)
        if warm:
            os.kill(warm.pid, signal.SIGKILL)
            os.waitpid(warm.pid, 0)
            warm.control.close()


class _Supervisor:
    def __init__(self, invocation: Invocation) -> None:
        self._invocation = invocation
        self._files = SessionFiles.at(invocation.rootdir)
        self._progress = run_report.ProgressLine(sys.stdout)
        self._holder: runtime.Holder | None = None
        self._stage: Stage | None = None
        self._notes: list[str] = []

    def run(self) -> int:
        with ExitStack() as cleanup:
            entry = self._outcome(cleanup)
            entry.setdefault("timestamp", log.now())
            self._progress.clear()
            self._record(entry)
            if self._stage:
                self._tell_hooks(self._stage, entry)
        self._report(entry)
        dry_and_measured = self._invocation.dry_run and entry["status"] in ("discard", "regression")
        by_status = 0 if dry_and_measured else _EXIT_BY_STATUS.get(entry["status"], 0)
        return _EXIT_BY_REASON.get(entry.get("reason") or "", by_status)

    def _outcome(self, cleanup: ExitStack) -> Entry:
        try:
            self._stage = self._open(cleanup)
            return choice.carry_out(self._stage)
        except KeyboardInterrupt:
            refusal = Refusal("interrupted", "The run was interrupted. Run again to go on.")
        except Refusal as raised:
            refusal = raised
        except AutoresearchError as error:
            refusal = Refusal("bad_setting", str(error))
        except OSError as error:
            refusal = Refusal("git_state", f"{error}. Put that right, then run again.")
        if self._stage and self._stage.settled:
            return self._stage.settled
        entry = {"type": "refusal", **judging.failed(refusal)}
        if self._holder and runtime.intent_path(self._files).exists():
            entry["unfinished"] = True
        return entry | ({"regression": False} if self._invocation.options.autoresearch_base else {})

    def _open(self, cleanup: ExitStack) -> Stage:
        invocation, files = self._invocation, self._files
        invocation.require_defined_flags()
        if not invocation.config.pluginmanager.has_plugin("benchmark"):
            raise Refusal(
                "no_benchmarks", "pytest-benchmark is switched off. Drop `-p no:benchmark`."
            )
        repo = Repo(invocation.rootdir)
        repo.head()
        if not (invocation.dry_run or runtime.LOOPS_OWN_RUN in os.environ):
            runtime.require_no_loop(files)
        folder = cleanup.enter_context(cache.claim(repo, _WHAT))
        if not invocation.dry_run:
            repo.hide_from_status(UNLISTED)
            cleanup.callback(self._leave_no_trace)
            self._holder = cleanup.enter_context(runtime.hold(runtime.lock_path(files), _WHAT))
        children = cleanup.enter_context(Children())
        session = Session(files.log)
        if self._holder and (recovered := settle.recover(repo, files, session)):
            self._notes.append(recovered)
            session = Session(files.log)
        return Stage(invocation, repo, files, session, folder, children, cleanup, self._show_phase)

    def _leave_no_trace(self) -> None:
        """A refusal where no session exists does not start one."""
        if self._holder and not self._files.log.exists():
            with suppress(OSError):
                runtime.lock_path(self._files).unlink(missing_ok=True)
                self._files.runtime.rmdir()
                self._files.runtime.parent.rmdir()

    def _show_phase(self, phase: str) -> None:
        if phase == "gate":
            self._progress.clear()
        else:
            self._progress.show(phase)
        if self._holder and self._stage and self._stage.run:
            self._holder.update(phase=phase, description=self._stage.run.description)

    def _record(self, entry: Entry) -> None:
        """Runs are logged along with their effect. This logs the rest."""
        has_session = self._stage is not None and bool(self._stage.session.runs)
        if entry.get("type") == "refusal" and not (has_session or self._has_own_log()):
            return
        if "type" in entry and self._holder:
            try:
                log.append(self._files.log, entry)
            except OSError as error:
                self._notes.append(f"This could not be logged: {error}.")

    def _has_own_log(self) -> bool:
        with suppress(AutoresearchError, OSError):
            return self._stage is None and bool(Session(self._files.log).runs)
        return False

    def _tell_hooks(self, stage: Stage, entry: Entry) -> None:
        gate = stage.gate
        if not gate or entry.get("reason") == "interrupted":
            return
        try:
            if not gate.hooks and "after_run" in stage.rules.get("hooks", ()):
                # The candidate took the gate down, and the hooks with it.
                gate = Gate(
                    stage.project.checkout, stage.tools.launcher, stage.timeout, stage.run, []
                )
                gate.wait()
            gate.ask("after_run", entry)
            gate.close()
        except Refusal as refusal:
            self._notes.append(f"{refusal} {refusal.output.strip().rpartition(os.linesep)[2]}")
        except (KeyboardInterrupt, OSError):
            self._notes.append("The after-run hook was cut short.")

    def _report(self, entry: Entry) -> None:
        invocation, stage = self._invocation, self._stage
        notes = self._notes + (stage.notes if stage else [])
        if invocation.is_implied:
            notes.append("The flag came from addopts, so this was a dry run.")
        if invocation.is_agents and "run" in entry:
            notes.append("`autoresearch loop` judges the tree when the agent's turn is over.")
        metric, unit = (stage.settings.metric, stage.settings.unit) if stage else ("", "")
        try:
            if path := invocation.output_path(invocation.options.autoresearch_json):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(json.dumps(entry) + "\n")
            if entry.get("type") == "comparison":
                ci.publish(entry, metric, unit)
            path = invocation.output_path(getattr(invocation.options, "benchmark_json", None))
            if path and stage and stage.outcome:
                from pytest_autoresearch.experiment import benchmark_json

                benchmark_json.write(path, invocation.config, stage.outcome)
        except OSError as error:
            notes.append(f"A result file could not be written: {error}.")
        stale = stage.session.segment.stale + 1 if stage and stage.settled else 0
        run_report.show(entry, run_report.Context(metric, unit, notes, invocation.dry_run, stale))
