"""`autoresearch loop`, from its locks to its summary. `team.py` has what happens in between."""

import os
from collections.abc import Callable

from pytest_autoresearch.agents import facts, mailbox, prompt, start
from pytest_autoresearch.agents.agent_process import split_command
from pytest_autoresearch.agents.loop_limits import Limits, target_value
from pytest_autoresearch.agents.loop_state import Heartbeat, Options, State, killed_loop
from pytest_autoresearch.agents.roster import Member, Roster
from pytest_autoresearch.agents.team import Team
from pytest_autoresearch.git.repo import Repo
from pytest_autoresearch.journal import log, runtime
from pytest_autoresearch.journal.files import UNLISTED, SessionFiles
from pytest_autoresearch.journal.records import LoopEnd
from pytest_autoresearch.journal.session import Session
from pytest_autoresearch.journal.standing import read_session
from pytest_autoresearch.model.errors import AutoresearchError
from pytest_autoresearch.process import locks
from pytest_autoresearch.process.children import terminate_as_interrupt
from pytest_autoresearch.run import queueing
from pytest_autoresearch.sides import cache
from pytest_autoresearch.text import count
from pytest_autoresearch.views.concerns import misread

_WHAT = "`autoresearch loop`"
Say = Callable[[str], object]


def run_loop(files: SessionFiles, options: Options | None, say: Say) -> None:
    """Run a loop to its end. Without options, go on with the one that was killed."""
    repo, heartbeat = Repo(files.root), Heartbeat(files)
    repo.hide_from_status(UNLISTED)
    os.environ[runtime.LOOPS_OWN_RUN] = "1"
    with (
        terminate_as_interrupt(),
        locks.hold(runtime.loop_lock_path(files), _WHAT),
        cache.claim(repo, _WHAT, "-agents") as folder,
        heartbeat.beating(),
    ):
        state = _state_to_start_from(files, repo, options)
        limits = Limits(files, state)
        why, error = "of an error", ""
        try:
            heartbeat.allow(float("inf"))  # A baseline has limits of its own.
            where = (state.branch, state.options.jobs or 1, state.options.scheduler)
            with queueing.open_queue(files, *where, say) as queue:
                if state.options.target is not None:
                    target_value(state.options.target, queue.writer.session.segment)
                state.session = queue.writer.session.name
                state.save(files)
                say(
                    f"Each agent works in a clone of its own, and {state.branch} follows the "
                    "keeps. Your edits here are left alone.\n`autoresearch steer TEXT` reaches "
                    "the next agent; `autoresearch stop` ends the loop."
                )
                for warning in misread(files):
                    say(warning)
                why = Team(queue, folder, state, say).run(heartbeat, limits)
                if waiting := queue.writer.waiting_keeps():
                    say(waiting)
        except KeyboardInterrupt:
            why = "it was interrupted"
            raise
        except Exception as raised:
            error = str(raised) or type(raised).__name__
            raise
        finally:
            if state.session:
                limits.time_left()
                _finish(files, state, why, error, say)
            elif error and files.log.exists():
                log.append(files.log, LoopEnd(message="The loop did not start.", error=error))


def _state_to_start_from(files: SessionFiles, repo: Repo, options: Options | None) -> State:
    """A new loop's has no `session` until the loop is under way."""
    if not options:
        if not (killed := killed_loop(files)):
            raise AutoresearchError(
                "There is no killed loop to resume. Start one with `autoresearch loop --agent CMD`."
            )
        os.environ["PATH"] = killed.search_path
        return killed
    for command in options.agent:
        split_command(files, command)
    branch, killed, last = start.require_branch(repo), killed_loop(files), State.load(files)
    mailbox.stop_request(files).unlink(missing_ok=True)
    if killed and (killed.options, killed.branch) == (options, branch):
        return killed
    state = State(
        options, branch, os.environ.get("PATH", ""), Roster(list(map(Member, options.agent)))
    )
    if last and last.session == Session(files.log).name:
        state.agents = last.agents
    return state


def _finish(files: SessionFiles, state: State, why: str, error: str, say: Say) -> None:
    # First of all, so that no watchdog revives it, whatever happens below.
    state.ended = why
    # An iteration whose agent never started leaves nothing to finish.
    state.agents = {agent: each for agent, each in state.agents.items() if each.base}
    state.save(files)
    session = Session(files.log)
    prompt.refresh(files)
    tally = ", ".join(f"{times} {outcome}" for outcome, times in sorted(state.outcomes.items()))
    minutes, seconds = divmod(round(state.seconds), 60)
    summary = (
        f"The loop ended because {why}, after {count(state.done, 'iteration')} in "
        f"{minutes} min {seconds} s{tally and ': '}{tally}."
    )
    members = state.roster.members
    if members[1:] or members[0].cost is not None:
        summary += "".join(f"\n{member.summary()}" for member in members)
    if unjudged := sum(each.proposal is not None for each in state.agents.values()):
        summary += (
            f"\n{count(unjudged, 'change')} had no verdict yet. The next loop judges what is saved "
            f"as refs/autoresearch/{state.session}/unjudged-*."
        )
    if session.runs:
        log.append(files.log, LoopEnd(message=summary, error=error))
    say(f"{summary}\n{facts.standing(read_session(files).segment)}")
