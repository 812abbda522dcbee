"""From pytest's start-up to its exit code: lock, run, and report whatever came of it."""

import json
import os
import signal
import sys
from contextlib import ExitStack, suppress

import pytest
from msgspec import structs

from pytest_autoresearch.git.repo import Repo
from pytest_autoresearch.journal import log, runtime
from pytest_autoresearch.journal.files import UNLISTED, SessionFiles
from pytest_autoresearch.journal.records import Comparison, Judged, Refused, RunRecord
from pytest_autoresearch.journal.session import Session
from pytest_autoresearch.measure.warm import WarmParent
from pytest_autoresearch.model.errors import AutoresearchError, Refusal
from pytest_autoresearch.model.job import Job
from pytest_autoresearch.model.options import RUNNING
from pytest_autoresearch.model.outcomes import Reason, exit_code
from pytest_autoresearch.model.verdict import Verdict
from pytest_autoresearch.process import locks
from pytest_autoresearch.process.children import terminate_as_interrupt
from pytest_autoresearch.referee.judge import judge
from pytest_autoresearch.referee.resources import GATE_PHASE, Resources, open_resources
from pytest_autoresearch.run import aftermath, choice, ci_job
from pytest_autoresearch.run.configuration import Configuration
from pytest_autoresearch.run.context import Ending, RunContext
from pytest_autoresearch.run.flags import Flags, is_agents_turn, joined, misleads_pytest
from pytest_autoresearch.views import run_report
from pytest_autoresearch.views.progress import ProgressLine
from pytest_autoresearch.worker.parent import Forked
from pytest_autoresearch.worker.streams import write_utf8
from pytest_autoresearch.workspace import settle

_WHAT = "pytest --autoresearch"


def main(config: pytest.Config, parser: pytest.Parser, args: list[str], warm: Forked | None) -> int:
    write_utf8()
    typed = [os.fspath(arg) for arg in config.invocation_params.args]
    try:
        if misleads_pytest(typed):
            return pytest.main(list(joined(typed)))
        configuration = Configuration.of(config, parser, args, typed)
        flags = Flags.of(config.known_args_namespace, typed, configuration.cwd)
        os.environ[RUNNING] = "1"
        with terminate_as_interrupt():
            return Supervisor(configuration, flags, warm).run()
    finally:
        os.environ.pop(RUNNING, None)
        if warm:
            os.kill(warm.pid, signal.SIGKILL)
            os.waitpid(warm.pid, 0)
            warm.control.close()


class Supervisor:
    def __init__(self, configuration: Configuration, flags: Flags, warm: Forked | None) -> None:
        self._configuration, self._flags, self._warm = configuration, flags, warm
        self._files = SessionFiles.at(configuration.rootdir)
        self._progress = ProgressLine(sys.stdout)
        self._notes: list[str] = []
        # Each is None if the run was refused before it got that far.
        self._resources: Resources | None = None
        self._holder: locks.Holder | None = None
        self._context: RunContext | None = None

    def run(self) -> int:
        with ExitStack() as cleanup:
            record, verdict = self._ending(cleanup)
            record = structs.replace(record, timestamp=record.timestamp or log.now())
            self._progress.clear()
            self._log(record)
            if self._context and self._resources:
                found = verdict.measurement
                self._notes += aftermath.conclude(self._context, self._resources, record, found)
        self._report(record, verdict.measurement.score)
        return exit_code(record.status, record.reason, self._flags.dry_run)

    def _ending(self, cleanup: ExitStack) -> Ending:
        try:
            return self._lock_and_run(cleanup)
        except (KeyboardInterrupt, AutoresearchError, OSError) as error:
            self._notes += getattr(error, "__notes__", [])
            verdict = Verdict.of(_as_refusal(error))
        refused = Refused(
            status=verdict.status,
            reason=verdict.reason,
            message=verdict.message,
            output=verdict.output,
            files=verdict.files,
            regression=False if self._flags.base else None,
            unfinished=bool(self._holder) and runtime.intent_path(self._files).exists(),
        )
        return refused, verdict

    def _lock_and_run(self, cleanup: ExitStack) -> Ending:
        flags, files = self._flags, self._files
        self._configuration.require_usable()
        repo = Repo(self._configuration.rootdir)
        repo.head()
        if not flags.dry_run:
            runtime.require_no_loop(files)
        resources = self._resources = cleanup.enter_context(
            open_resources(repo, _WHAT, self._show_phase)
        )
        resources.warm = WarmParent(self._warm, resources.children) if self._warm else None
        resources.shows_gate = True
        if not flags.dry_run:
            repo.hide_from_status(UNLISTED)
            resources.cleanup.callback(self._leave_no_trace)
            self._holder = resources.cleanup.enter_context(
                locks.hold(runtime.lock_path(files), _WHAT)
            )
        session = Session(files.log)
        if self._holder and (recovered := settle.recover(repo, files, session)):
            self._notes.append(recovered)
            session = Session(files.log)
        self._context = choice.survey(self._configuration, flags, repo, files, session)

        def referee(job: Job) -> Verdict:
            if self._holder:
                self._holder.update(description=job.label.description)
            verdict = judge(job, resources)
            self._show_phase("finishing")
            return verdict

        return choice.run(self._context, referee, resources.children, self._notes)

    def _leave_no_trace(self) -> None:
        """A refusal where no session exists does not start one."""
        if self._holder and not self._files.log.exists():
            with suppress(OSError):
                runtime.lock_path(self._files).unlink(missing_ok=True)
                self._files.runtime.rmdir()
                self._files.runtime.parent.rmdir()

    def _show_phase(self, phase: str) -> None:
        if phase == GATE_PHASE:
            self._progress.clear()
        else:
            self._progress.show(phase)
        if self._holder:
            self._holder.update(phase=phase)

    def _log(self, record: Judged) -> None:
        """Runs are logged along with their effect. This logs the rest."""
        if not self._holder or isinstance(record, RunRecord):
            return
        try:
            session = self._context.session if self._context else Session(self._files.log)
            if session.runs or not isinstance(record, Refused):
                log.append(self._files.log, record)
        except AutoresearchError:
            pass  # A file that is no log is left alone.
        except OSError as error:
            self._notes.append(f"This could not be logged: {error}.")

    def _report(self, record: Judged, score: float | None) -> None:
        flags, context, notes = self._flags, self._context, self._notes
        if flags.is_implied:
            notes.append("The flag came from addopts, so this was a dry run.")
        if is_agents_turn() and isinstance(record, RunRecord):
            notes.append("`autoresearch loop` judges the tree when the agent's turn is over.")
        metric, unit, stale = "", "", 0
        first = context.session.last_baseline if context else None
        if context:
            metric, unit = context.rules.settings.metric, context.rules.settings.unit
            if isinstance(record, RunRecord) and not flags.dry_run:
                stale = context.session.segment.stale + 1
        try:
            if path := flags.json:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(json.dumps(log.as_json(record)) + "\n")
            if isinstance(record, Comparison):
                ci_job.publish(record, metric, unit)
        except OSError as error:
            notes.append(f"A result file could not be written: {error}.")
        gate = self._resources and self._resources.gate
        is_shown = bool(gate and flags.shows_tracebacks and gate.has_printed(record.output))
        told = (notes, flags.dry_run, stale, is_shown, score, first.record.notes if first else [])
        run_report.show(record, run_report.Context(metric, unit, *told))


def _as_refusal(error: KeyboardInterrupt | AutoresearchError | OSError) -> Refusal:
    match error:
        case Refusal():
            return error
        case KeyboardInterrupt():
            return Refusal(Reason.INTERRUPTED, "The run was interrupted. Run again to go on.")
        case OSError():
            return Refusal(Reason.GIT_STATE, f"{error}. Put that right, then run again.")
    return Refusal(Reason.BAD_SETTING, str(error))
