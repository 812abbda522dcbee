"""The session as MCP tools. None takes a measurement or a verdict from the agent."""

import asyncio
import itertools
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal

from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from msgspec import structs, to_builtins

from pytest_autoresearch.agents import brief, hot_spots, mailbox, prompt, start
from pytest_autoresearch.agents.note import Note
from pytest_autoresearch.agents.pytest_run import run_command, run_pytest
from pytest_autoresearch.journal import log, records, runtime
from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.journal.ideas import add_idea
from pytest_autoresearch.journal.records import Refused
from pytest_autoresearch.journal.session import Session
from pytest_autoresearch.model.errors import AutoresearchError
from pytest_autoresearch.process import locks
from pytest_autoresearch.process.children import Children
from pytest_autoresearch.text import one_line
from pytest_autoresearch.views import profile_text
from pytest_autoresearch.views.overview import overview

_INSTRUCTIONS = """\
Optimise a Python project against its pytest benchmarks. Call init_experiment once and read the
brief. Then repeat: make one focused edit, call run_experiment, and record what it taught you with
log_experiment. profile shows where the time goes.
Never commit or revert by hand, and never edit tests or benchmarks."""
_POLL_SECONDS = 0.25
# Clients give up on a call that reports nothing for long.
_QUIET_SECONDS = 5.0
# Clients give a call 60 s by default, whatever it reports.
CALL_SECONDS = 45.0
_HOT_ROWS, _REPORT_CHARACTERS = 15, 20_000


def serve(files: SessionFiles, call_seconds: float = CALL_SECONDS) -> None:
    server: MCPServer[None] = MCPServer(
        "autoresearch", instructions=_INSTRUCTIONS, log_level="WARNING"
    )
    tools = _Tools(files, call_seconds)
    server.add_tool(tools.init_experiment)
    server.add_tool(tools.run_experiment)
    server.add_tool(tools.await_experiment)
    server.add_tool(tools.log_experiment)
    server.add_tool(tools.autoresearch_status)
    server.add_tool(tools.profile)
    server.add_tool(tools.compare)
    try:
        server.run("stdio")
    finally:
        tools.close()


class _Tools:
    """The docstrings are what the agent reads."""

    def __init__(self, files: SessionFiles, call_seconds: float) -> None:
        self._files, self._call_seconds = files, call_seconds
        self._work: tuple[asyncio.Future[dict[str, Any]], Children] | None = None

    async def init_experiment(
        self,
        context: Context[None, Any],
        goal: str,
        benchmarks: str | None = None,
        metric_name: str | None = None,
        direction: Literal["lower", "higher"] | None = None,
    ) -> dict[str, Any]:
        """Start a session on a new branch and measure its baseline, or resume the present one.

        The working tree must be clean. `benchmarks` is a string of pytest arguments (default: all
        benchmarks). `metric_name` is `time` (default), `peak_memory`, or a name that the tests
        report. Returns the status and the brief.
        """
        given = {"benchmarks": benchmarks, "metric": metric_name, "direction": direction}
        settings = {name: value for name, value in given.items() if value}
        said: list[str] = []

        def work(children: Children) -> dict[str, Any]:
            start.initialise(self._files, goal, settings, children, said.append)
            return {"message": "\n".join(said), **self.autoresearch_status()}

        return await self._begin(context, work)

    async def run_experiment(
        self, context: Context[None, Any], description: str, asi: dict[str, str | int] | None = None
    ) -> dict[str, Any]:
        """Judge the uncommitted change: run the tests, measure, commit or revert, and record it.

        `description` is the hypothesis, in one line. `asi` holds notes, such as `direction`,
        `next_action_hint` and `revisits_run`. Returns the logged entry (`run`, `status`, `reason`,
        `ratio`, `message`) and the `report`. Unless `status` is `keep`, the change is gone from the
        working tree; a refusal is an error, and leaves the tree as it is. If `status` is `running`,
        call await_experiment.
        """
        notes = {one_line(key): one_line(str(value), 2000) for key, value in (asi or {}).items()}
        flags = Note(one_line(description, 2000), notes).flags()
        return await self._begin(context, lambda children: self._run(flags, children))

    def _run(self, flags: list[str], children: Children) -> dict[str, Any]:
        files = self._files
        runtime.require_no_loop(files)
        record, finished = run_pytest(files, flags, children)
        prompt.refresh(files)
        if record is None:
            raise ToolError(f"pytest ended with {finished.how}:\n{finished.tail}")
        if isinstance(record, Refused):
            raise ToolError(f"Refused ({record.reason}): {record.message}")
        if hot_spots.is_renewable(files, session := Session(files.log)):
            hot_spots.bring_up_to_date(files, children, session.commit or "")
        # The report has the table by benchmark, and the rules are in the brief.
        shown = {k: v for k, v in log.as_json(record).items() if k not in ("benchmarks", "rules")}
        return shown | {"report": finished.tail}

    def log_experiment(
        self,
        run: int | None = None,
        learned: str | None = None,
        asi: dict[str, str | int] | None = None,
        ideas: list[str] | None = None,
    ) -> dict[str, Any]:
        """Attach what was learned to a run (default: the last), and add ideas to the backlog.

        `asi` holds further notes, such as `next_action_hint`. The run's result cannot be changed.
        """
        files = self._files
        notes = (asi or {}) | ({"learned": learned} if learned else {})
        if not notes and not ideas:
            raise ToolError("There is nothing to record. Give `learned`, `asi` or `ideas`.")
        with _errors_for_the_agent():
            session = Session(files.log)
            if not session.runs:
                raise ToolError("There is no run yet. Call init_experiment first.")
            about = session.runs[-1] if run is None else session.run(run)
            if notes:
                log.append(files.log, records.Note(about=about.number, asi=notes))
            hint = "" if about.kept else str(notes.get("next_action_hint", ""))
            added = [idea for idea in (*(ideas or ()), hint) if add_idea(files.ideas, idea)]
        return {"run": about.number, "asi": about.asi | notes, "ideas_added": added}

    def autoresearch_status(self) -> dict[str, Any]:
        """Where the session stands, and the `brief`: all that is needed to go on from nothing."""
        files = self._files
        with _errors_for_the_agent():
            session = Session(files.log)
            if not session.runs:
                raise ToolError("There is no session yet. Call init_experiment first.")
            text = brief.build(files, mailbox.waiting(files).values())
            return overview(files) | {"brief": text}

    async def profile(
        self, context: Context[None, Any], keyword: str | None = None
    ) -> dict[str, Any]:
        """Find where the working tree's benchmarks spend their time, or else their peak_memory.

        `keyword` narrows them as pytest's -k does. Returns the project's hottest `functions` and
        `lines` over all benchmarks, and a `report` by benchmark with built-ins and callers. Changes
        nothing. If `status` is `running`, call await_experiment.
        """

        def work(children: Children) -> dict[str, Any]:
            found = run_command(self._files, ["profile", *_narrowing(keyword)], children)
            assert isinstance(found, records.Profile)
            functions = [structs.replace(each, callers=[]) for each in found.functions or ()]
            report = profile_text.render(found, with_lines=True, with_callers=True)
            if len(report) > _REPORT_CHARACTERS:
                report = f"{report[:_REPORT_CHARACTERS]}\n(Cut here. Narrow it with `keyword`.)"
            hottest = {"functions": functions[:_HOT_ROWS], "lines": found.lines[:_HOT_ROWS]}
            return {
                "status": found.status,
                **to_builtins(hottest),
                "notes": found.notes,
                "report": report,
            }

        return await self._begin(context, work)

    async def compare(
        self,
        context: Context[None, Any],
        base: str,
        candidate: str,
        keyword: str | None = None,
        why: bool = False,
    ) -> dict[str, Any]:
        """Measure any two commits side by side, with no gate. Nothing is changed or logged.

        `keyword` narrows the benchmarks as pytest's -k does. With `why`, the result also names the
        functions whose time changed most. Returns `status`, `ratio` (candidate over base),
        `interval` and `benchmarks`. If `status` is `running`, call await_experiment.
        """
        words = [
            "compare",
            *_narrowing(keyword),
            *(["--why"] if why else []),
            "--",
            base,
            candidate,
        ]
        return await self._begin(
            context, lambda children: log.as_json(run_command(self._files, words, children))
        )

    async def await_experiment(self, context: Context[None, Any]) -> dict[str, Any]:
        """Go on waiting for a call that returned the status `running`, and return what it would."""
        if not self._work:
            raise ToolError("Nothing is running. Call run_experiment, or autoresearch_status.")
        return await self._wait(context, *self._work)

    async def _begin(
        self, context: Context[None, Any], work: Callable[[Children], dict[str, Any]]
    ) -> dict[str, Any]:
        if self._work:
            raise ToolError("An earlier call has not given its result yet. Call await_experiment.")
        children = Children()
        self._work = (asyncio.ensure_future(asyncio.to_thread(work, children)), children)
        return await self._wait(context, *self._work)

    async def _wait(
        self, context: Context[None, Any], task: asyncio.Future[dict[str, Any]], children: Children
    ) -> dict[str, Any]:
        """Report the run's phase meanwhile. Cancelling ends its processes."""
        steps, told, told_at = itertools.count(1), None, 0.0
        until, is_left_running = time.monotonic() + self._call_seconds, False
        try:
            while not task.done():
                holder = locks.holder_of(runtime.lock_path(self._files))
                phase = str(holder["phase"]) if holder else told or "starting"
                if is_left_running := time.monotonic() > until:
                    advice = "Leave the working tree alone, and call await_experiment."
                    return {"status": "running", "phase": phase, "message": advice}
                if phase != told or time.monotonic() - told_at > _QUIET_SECONDS:
                    told, told_at = phase, time.monotonic()
                    await context.report_progress(next(steps), message=phase)
                await asyncio.wait([task], timeout=_POLL_SECONDS)
            with _errors_for_the_agent():
                return task.result()
        finally:
            if not is_left_running:
                self._work = None
                children.close()

    def close(self) -> None:
        if self._work:
            self._work[1].close()


def _narrowing(keyword: str | None) -> list[str]:
    return [f"-k={keyword}"] if keyword else []


@contextmanager
def _errors_for_the_agent() -> Iterator[None]:
    # The SDK withholds the text of any other exception.
    try:
        yield
    except (AutoresearchError, OSError) as error:
        raise ToolError(str(error)) from error
