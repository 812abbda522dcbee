"""The unattended loop: a fresh agent for each iteration, until a limit is reached."""

import os
import re
import time
from collections.abc import Callable

from pytest_autoresearch.agents import cost, facts, hot_spots, loop_state, mailbox, prompt, start
from pytest_autoresearch.agents.agent_process import split_command
from pytest_autoresearch.agents.checkpoint import Checkpoint
from pytest_autoresearch.agents.iteration import Iteration, run_timeout
from pytest_autoresearch.agents.loop_state import Heartbeat, Options, State
from pytest_autoresearch.git.repo import Repo
from pytest_autoresearch.journal import log, runtime
from pytest_autoresearch.journal.files import UNLISTED, SessionFiles
from pytest_autoresearch.journal.records import LoopEnd
from pytest_autoresearch.journal.session import STALE_LIMIT, Segment, Session
from pytest_autoresearch.model.errors import AutoresearchError
from pytest_autoresearch.process import locks
from pytest_autoresearch.process.children import Children, terminate_as_interrupt
from pytest_autoresearch.text import BYTES_PER, SECONDS_PER, as_number, count, one_line
from pytest_autoresearch.workspace import rewind

_FAILURES_IN_A_ROW = 3
# How long after its last heartbeat a killed loop's processes may still have written.
_DYING_SECONDS = 5.0

Say = Callable[[str], object]


def run_loop(files: SessionFiles, options: Options | None, say: Say) -> None:
    """Run a loop to its end. Without options, go on with the one that was killed."""
    repo = Repo(files.root)
    repo.hide_from_status(UNLISTED)
    os.environ[runtime.LOOPS_OWN_RUN] = "1"
    with (
        terminate_as_interrupt(),
        # Projects that share a working tree have a lock each, but would undo each other's edits.
        locks.hold(repo.git_dir / "autoresearch-loop.lock", "`autoresearch loop`"),
        locks.hold(runtime.loop_lock_path(files), "`autoresearch loop`"),
        Children() as children,
    ):
        _Loop(files, repo, children, say).run(options)


def killed_loop(files: SessionFiles) -> State | None:
    """The state of a loop of this session that has neither finished nor been stopped."""
    state = State.load(files)
    if state is None or state.ended or mailbox.stop_request(files).exists():
        return None
    return state if state.session == Session(files.log).name else None


class _Loop:
    _state: State

    def __init__(self, files: SessionFiles, repo: Repo, children: Children, say: Say) -> None:
        self._files, self._repo, self._children, self._say = files, repo, children, say
        self._heartbeat = Heartbeat(files)
        self._clock = time.monotonic()
        self._has_warned = False

    def run(self, options: Options | None) -> None:
        files = self._files
        last_beat, killed = loop_state.last_beat(files), killed_loop(files)
        if options:
            split_command(files, options.agent)
            mailbox.stop_request(files).unlink(missing_ok=True)
        elif killed:
            os.environ["PATH"] = killed.search_path
        else:
            raise AutoresearchError(
                "There is no killed loop to resume. Start one with `autoresearch loop --agent CMD`."
            )
        with self._heartbeat.beating():
            try:
                self._clean_up_after_kill(last_beat)
                self._begin(options, killed is not None)
                self._finish(
                    self._iterate_in_clones() if self._state.in_clones else self._iterate()
                )
            except KeyboardInterrupt:
                self._finish("it was interrupted", clean_up=True)
                raise
            except (AutoresearchError, OSError):
                self._finish("of an error")
                raise

    def _clean_up_after_kill(self, last_beat: float) -> None:
        files, session = self._files, Session(self._files.log)
        state = State.load(files)
        if state is None or state.session != session.name:
            return
        self._state = state
        if not state.phase:
            return
        last_run = (session.runs[-1].timestamp or 0) / 1000
        scripts = (path.stat().st_mtime for path in files.scripts())
        touched = max(rewind.last_touched(self._repo, state.base), last_run, *scripts)
        if touched > last_beat + _DYING_SECONDS or not Checkpoint(files, self._repo).exists():
            self._say("The tree was changed after the last loop died, so it is left as it is.")
            state.phase = None
        else:
            self._say("The last loop was cut short. Finishing its iteration.")
            self._count(self._iteration().recover(judge=True, died=last_beat + _DYING_SECONDS))
        state.save(files)

    def _begin(self, options: Options | None, killed: bool) -> None:
        files, repo, session = self._files, self._repo, Session(self._files.log)
        is_resumed, options = options is None, options or self._state.options
        in_clones = bool(
            options.jobs or options.scheduler or session.pinned.settings.get("holdout")
        )
        if in_clones and is_resumed:
            branch, recorded = self._state.branch, True  # The user may have moved on meanwhile.
        elif in_clones:
            branch, recorded = start.require_branch(repo), start.is_on_the_way(repo, session)
        else:
            branch, recorded = start.require_branch(repo), session.commit == repo.head()
            start.require_clean(repo, session)
        if is_resumed and (branch != self._state.branch or not recorded):
            raise AutoresearchError(
                "HEAD has moved since the loop died, so it was not resumed. "
                "Start it again with `autoresearch loop --agent CMD`."
            )
        if not recorded:
            self._heartbeat.allow(float("inf"))
            if not in_clones:
                self._say("Recording a baseline.")
                session = start.record_baseline(files, self._children, [])
            else:
                session = start.require_baseline(files, repo, self._children, self._say)
        in_clones = in_clones or bool(session.pinned.settings.get("holdout"))
        _target(options, session.segment)
        if not (killed and self._state.options == options and self._state.branch == branch):
            unfinished = self._state.agents if in_clones and hasattr(self, "_state") else {}
            self._state = State(options, session.name, branch, os.environ.get("PATH", ""))
            self._state.in_clones, self._state.agents = in_clones, unfinished
        self._state.save(files)
        where = (
            f"Each agent works in a clone of its own, and {branch} follows the keeps. Your edits "
            "here are left alone."
            if in_clones
            else f"The loop owns the branch {branch} and the working tree in {repo.top} until it "
            "ends: whatever changes there is judged, or saved under refs/autoresearch/ and undone."
        )
        self._say(
            f"{where}\n"
            "`autoresearch steer TEXT` reaches the next agent; `autoresearch stop` ends the loop."
        )

    def _iterate_in_clones(self) -> str:
        # These need pytest, which the loop in place does without.
        from pytest_autoresearch.agents.team import Team
        from pytest_autoresearch.run import queueing
        from pytest_autoresearch.sides import cache

        state, options = self._state, self._state.options
        situation = queueing.survey(self._files, self._repo)
        where = (options.jobs or 1, options.scheduler, state.branch)
        with (
            cache.claim(self._repo, "`autoresearch loop`", "-agents") as folder,
            queueing.open_queue(situation, *where, self._say) as queue,
        ):

            def limit(under_way: int) -> str | None:
                if state.outcomes.get("limit_reached"):
                    return "this segment takes no more experiments"
                return self._limit_reached(queue.session.segment, under_way)

            team = Team(situation, queue, folder, state, self._say)
            why = team.run(self._heartbeat, limit, self._time_left)
            if waiting := queue.waiting_keeps():
                self._say(waiting)
        return why

    def _iterate(self) -> str:
        files, state = self._files, self._state
        refusals = 0
        while True:
            self._heartbeat.allow(0)
            session = Session(files.log)
            if session.name != state.session:
                return "its session was cleared"
            prompt.refresh(files, session)
            if limit := self._limit_reached(session.segment):
                return limit
            self._heartbeat.allow(timeout := run_timeout(session))
            hot_spots.bring_up_to_date(files, self._children, self._repo.head(), timeout)
            if limit := self._limit_reached(session.segment):
                return limit
            iteration = self._iteration()
            outcome = iteration.play(session, min(state.options.agent_timeout, self._time_left()))
            self._count(outcome)
            refusals = refusals + 1 if iteration.refused_blamelessly else 0
            if outcome == "limit_reached":
                return "this segment takes no more experiments"
            if max(refusals, state.quick_failures) >= _FAILURES_IN_A_ROW:
                what = "The referee refused" if refusals else "The agent failed at once,"
                raise AutoresearchError(
                    f"{what} {_FAILURES_IN_A_ROW} times in a row. Put this right, and start the "
                    f"loop again:\n{iteration.error}"
                )

    def _iteration(self) -> Iteration:
        state = self._state
        label = f"[{state.done + 1}/{state.options.iterations}]"

        def say(line: str) -> None:
            self._say(f"{time.strftime('%H:%M:%S')} {label} {line}")

        return Iteration(self._files, self._repo, self._children, state, self._heartbeat, say)

    def _count(self, outcome: str) -> None:
        state = self._state
        # An iteration that a kill cut short is done over.
        if outcome != "interrupted":
            state.outcomes[outcome] = state.outcomes.get(outcome, 0) + 1
        state.phase = None
        self._time_left()
        state.save(self._files)

    def _time_left(self) -> float:
        state, now = self._state, time.monotonic()
        state.seconds += now - self._clock
        self._clock = now
        return (state.options.max_time or float("inf")) - state.seconds

    def _limit_reached(self, segment: Segment, under_way: int = 0) -> str | None:
        options, best = self._state.options, segment.best
        target = _target(options, segment)
        sign = 1 if segment.direction == "lower" else -1
        if (
            options.max_cost
            and self._state.cost is None
            and self._state.done
            and not self._has_warned
        ):
            self._has_warned = True
            self._say(cost.NEVER_ARRIVED)
        if options.max_cost and (self._state.cost or 0) >= options.max_cost:
            return f"its cost has reached {self._state.cost:,.2f} USD"
        if mailbox.stop_request(self._files).exists():
            return "it was asked to stop"
        if target is not None and best is not None and sign * best <= sign * target:
            return "the target is reached"
        if segment.stale > STALE_LIMIT:
            return (
                f"{segment.stale} attempts in a row brought no keep "
                "(`pytest --autoresearch --autoresearch-new-segment` starts afresh)"
            )
        if self._state.done + under_way >= options.iterations:
            return "the limit on iterations is reached"
        return "its time is up" if self._time_left() <= 0 else None

    def _finish(self, why: str, clean_up: bool = False) -> None:
        files = self._files
        if not hasattr(self, "_state") or self._state.ended:
            return
        state = self._state
        # First of all, so that no watchdog revives it, whatever happens below.
        state.ended = why
        self._time_left()
        state.save(files)
        if clean_up and state.phase:
            self._count(self._iteration().recover(judge=False))
        if not state.phase:
            Checkpoint(files, self._repo).drop()
        session = Session(files.log)
        prompt.refresh(files, session)
        tally = ", ".join(f"{times} {outcome}" for outcome, times in sorted(state.outcomes.items()))
        minutes, seconds = divmod(round(state.seconds), 60)
        summary = (
            f"The loop ended because {why}, after {count(state.done, 'iteration')} in "
            f"{minutes} min {seconds} s{tally and ': '}{tally}."
        )
        if waiting := sum("proposal" in each for each in state.agents.values()):
            summary += (
                f" {count(waiting, 'change')} had no verdict yet. The next loop with --jobs judges "
                f"what is saved as refs/autoresearch/{state.session}/unjudged-*."
            )
        if session.runs:
            log.append(files.log, LoopEnd(message=summary))
        self._say(f"{summary}\n{facts.standing(session.segment)}")


def _target(options: Options, segment: Segment) -> float | None:
    """The target in the metric's unit. It may come with a unit of its own, such as `1.5ms`."""
    if options.target is None:
        return None
    if (plain := as_number(options.target)) is not None:
        return plain
    found = re.fullmatch(r"(.*?) *([^\W\d]+)", options.target.strip())
    if found and (number := as_number(found[1])) is not None:
        for scales in (SECONDS_PER, BYTES_PER, {segment.unit: 1.0}):
            spelled = {unit.lower(): scale for unit, scale in scales.items()}
            if segment.unit in scales and found[2].lower() in spelled:
                return number * spelled[found[2].lower()] / scales[segment.unit]
    raise AutoresearchError(
        f"--target {options.target}: give a value of {one_line(segment.metric)}, "
        f"as a number{segment.unit and ' in '}{one_line(segment.unit)}."
    )
