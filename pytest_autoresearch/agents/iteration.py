"""One iteration: an agent's turn, the verdict, and the way back to the last kept commit."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from pytest_autoresearch.agents import brief, cost, history, mailbox, new_files, note
from pytest_autoresearch.agents.agent_process import Turn, run_agent
from pytest_autoresearch.agents.checkpoint import Checkpoint
from pytest_autoresearch.agents.loop_state import Heartbeat, State
from pytest_autoresearch.agents.pytest_run import run_pytest
from pytest_autoresearch.git.repo import Repo
from pytest_autoresearch.journal import log, runtime
from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.journal.ideas import add_idea
from pytest_autoresearch.journal.records import Attempt, Cost, Judged, Refused, Steer, Undo
from pytest_autoresearch.journal.session import Session
from pytest_autoresearch.model import kinds
from pytest_autoresearch.model.errors import AutoresearchError
from pytest_autoresearch.process import locks, reaper
from pytest_autoresearch.process.children import Children, Finished, describe_exit
from pytest_autoresearch.storage import write_atomically
from pytest_autoresearch.text import one_line, some
from pytest_autoresearch.workspace import candidates, rewind, snapshot

AT_ONCE_SECONDS = 30.0
_OUTPUT_CHARACTERS = 2000


def run_timeout(session: Session) -> float:
    """A run limits its own steps. This is for one that is itself stuck."""
    baseline = session.last_baseline
    return max(3600.0, 200 * ((baseline and baseline.record.duration) or 0))


def transcript_paths(files: SessionFiles) -> tuple[Path, Path]:
    """For the next brief, and for its agent's output."""
    folder = files.runtime / "agents"
    taken = (int(path.stem) for path in folder.glob("*.md") if path.stem.isdecimal())
    name = f"{max(taken, default=0) + 1:04}"
    return folder / f"{name}.md", folder / f"{name}.log"


class Iteration:
    """Each public method leaves the tree clean at the last kept commit, and returns an outcome."""

    def __init__(
        self,
        files: SessionFiles,
        repo: Repo,
        children: Children,
        state: State,
        heartbeat: Heartbeat,
        say: Callable[[str], object],
    ) -> None:
        self._files, self._repo, self._children = files, repo, children
        self._state, self._heartbeat, self._say = state, heartbeat, say
        self._checkpoint = Checkpoint(files, repo)
        # What had to be undone or left out, as sentences, and the refs that hold it.
        self._undone: list[str] = []
        self._saved: list[str] = []
        self._cost: float | None = None
        # The end of the failure's output, or the refusal's message.
        self.error = ""
        # A refusal that none of the agent's files caused is likely to meet the next agent too.
        self.refused_blamelessly = False

    def play(self, session: Session, timeout: float) -> str:
        state, messages = self._state, mailbox.waiting(self._files)
        turn = self._agents_turn(session, list(messages.values()), timeout)
        obstacle = self._take_back()
        if self._cost is not None:
            state.cost = (state.cost or 0.0) + self._cost
            log.append(self._files.log, Cost(iteration=state.done + 1, usd=self._cost))
        self._adopt_new_files()
        taken = self._snapshot()
        changed = new_files.is_a_change(self._repo, taken)
        failed = turn.code != 0 and not turn.timed_out
        at_once = failed and not changed and turn.seconds < AT_ONCE_SECONDS
        state.quick_failures = state.quick_failures + 1 if at_once else 0
        # An agent that never got going has not read them.
        for path, message in () if at_once else messages.items():
            log.append(self._files.log, Steer(iteration=state.done + 1, message=message))
            path.unlink(missing_ok=True)

        if turn.timed_out:
            message = f"The agent was still running after {timeout:.0f} s, and was ended."
            return self._set_aside("agent_timeout", message, turn.tail)
        if failed:
            message = f"The agent failed with {describe_exit(turn.code)}."
            return self._set_aside("agent_failed", message, turn.tail)
        if obstacle:
            return self._set_aside(obstacle, "Its change was not judged.")
        if changed:
            return self._judge("referee")
        if taken.changes:
            message = f"The agent changed nothing, and only added {some(taken.paths)}."
            return self._set_aside("no_change", message)
        return self._report_runs() or self._set_aside("no_change", "The agent changed nothing.")

    def recover(self, judge: bool, died: float = math.inf) -> str:
        """Clean up after an iteration that was cut short, judging a finished change if asked.

        Files that appeared after `died` are a person's.
        """
        state = self._state
        self._outlast_predecessors()
        # Only a run may finish a commit or revert that one began.
        if runtime.intent_path(self._files).exists():
            time.sleep(reaper.GRACE_SECONDS)  # What its `git commit` is given to end in.
            return self._judge("retry")
        obstacle = self._take_back()
        if state.phase == "agent":
            self._adopt_new_files(died)
        changed = bool(self._snapshot().changes)
        if not changed and (outcome := self._report_runs()):
            return outcome
        if judge and changed and state.phase == "referee" and not obstacle:
            return self._judge("retry")
        return self._set_aside("interrupted", "The loop was cut short during this iteration.")

    def _agents_turn(self, session: Session, messages: list[str], timeout: float) -> Turn:
        files, state = self._files, self._state
        brief_path, output = transcript_paths(files)
        write_atomically(brief_path, brief.build(files, session, messages, for_loop=True))
        note.note_path(files).unlink(missing_ok=True)
        self._checkpoint.take()
        state.phase, state.base = "agent", self._repo.head()
        state.first_new_run = session.next_number
        state.save(files)
        self._say(f"agent started; its output goes to {output.relative_to(files.root)}")

        def remember(agent: psutil.Process) -> None:
            state.agent_pid, state.agent_started = agent.pid, agent.create_time()
            state.save(files)

        self._heartbeat.allow(timeout)
        command = state.options.agent
        try:
            turn = run_agent(files, self._children, command, brief_path, output, timeout, remember)
        except AutoresearchError:
            state.phase = None  # It never started, so the next loop has nothing to finish.
            raise
        self._heartbeat.allow(0)
        told = note.read_note(note.note_path(files))
        self._cost = cost.cost_of(told, output, state.options.cost_pattern)
        return turn

    def _take_back(self) -> str | None:
        """Undo all but plain edits. Returns the reason not to judge those, if there is one."""
        files, repo, state = self._files, self._repo, self._state
        tampered, saved = self._checkpoint.restore(state.session, state.first_new_run)
        self._saved += saved
        if tampered:
            names = some(path.relative_to(files.root).as_posix() for path in tampered)
            self._undone.append(f"The agent changed {names}, which is protected.")
        session = Session(files.log)
        if session.last_baseline and session.last_baseline.number >= state.first_new_run:
            state.phase = None
            raise AutoresearchError(
                f"Run {session.last_baseline.number} is a baseline that was recorded during an "
                "agent's turn, so the rules may have changed. Nothing was undone. Check "
                f"`git diff {state.base[:7]}`, then start the loop again."
            )
        assert session.commit
        found = rewind.reclaim(repo, state.session, state.branch, session.commit)
        rewind.tidy_index(repo, self._checkpoint.was_there())
        self._saved += found.saved
        self._undone += self._checkpoint.put_back_users_files(state.branch)
        if found.deeds:
            deeds = " and ".join(found.deeds)
            self._undone.append(f"The agent {deeds}, which the loop undid: only edit files.")
        if tampered:
            return "referee_changed"
        return None if found.builds_on_base else "git_state"

    def _adopt_new_files(self, until: float = math.inf) -> None:
        """Stage the agent's data files: left out, they would sway later runs and be in no clone."""
        repo, is_users = self._repo, self._is_users_own()
        taken = snapshot.take(repo, is_users)
        left_out = taken.left_out
        made = {path for path in left_out if not is_users(path)}
        made.difference_update(new_files.written_after(repo, made, until))
        modules = Session(self._files.log).pinned.test_modules
        prefix = repo.prefix(self._files.root)
        if joining := new_files.needed(repo, taken, made, (prefix + m for m in modules)):
            rewind.stage_new(repo, sorted(joining))
        if notes := sorted(made - joining):
            self._undone.append(
                f"Left out, and left in the tree: {some(notes, 5)}. No commit will hold that; "
                "`git add` a file that the code needs."
            )
        code = (p for p in left_out if is_users(p) and kinds.joins_experiment(repo.top, p))
        if edited := new_files.written_after(repo, code, self._checkpoint.taken_at()):
            self._undone.append(
                f"The user's untracked {some(edited, 5)} changed during the agent's turn, which "
                "the loop cannot undo."
            )

    def _is_users_own(self) -> Callable[[str], bool]:
        pinned, was_there = Session(self._files.log).pinned.users_own, self._checkpoint.was_there()
        return lambda path: path in pinned or was_there(path)

    def _snapshot(self) -> snapshot.Snapshot:
        return snapshot.take(self._repo, self._is_users_own())

    def _judge(self, phase: str) -> str:
        files = self._files
        self._state.phase = phase
        self._state.save(files)
        self._say("judging the change")
        runs_before = Session(files.log).next_number
        record, finished = self._run_pytest()
        if runtime.intent_path(files).exists():
            record, finished = self._run_pytest()
        if runtime.intent_path(files).exists():
            raise AutoresearchError(
                "A run cannot finish a commit or revert that it began. Run "
                f"`pytest --autoresearch` to see why. It last said:\n{finished.tail}"
            )
        # The candidate's code has run, and may have done anything that an agent can.
        self._take_back()
        if Session(files.log).next_number > runs_before:
            if self._snapshot().changes:
                self._revert(self._save_edits("Judging the change left further edits behind."))
            return self._report_runs() or "no_change"
        if record is None:
            message = f"pytest ended with {finished.how} before it gave a verdict."
            return self._set_aside("no_verdict", message, finished.tail)
        if isinstance(record, Refused):
            self.refused_blamelessly = not record.files
            message = f"The referee refused the change: {record.message}"
            return self._set_aside(str(record.reason), message, record.output)
        return self._report_runs() or self._set_aside("no_change", "The agent changed nothing.")

    def _run_pytest(self) -> tuple[Judged | None, Finished]:
        flags = note.read_note(note.note_path(self._files)).flags()
        timeout = run_timeout(Session(self._files.log))
        self._heartbeat.allow(timeout)
        answer = run_pytest(self._files, flags, self._children, timeout=timeout)
        self._heartbeat.allow(0)
        return answer

    def _report_runs(self) -> str | None:
        """Tell of the runs that this iteration has added, if any."""
        session = Session(self._files.log)
        runs = [run for run in session.runs if run.number >= self._state.first_new_run]
        if not runs:
            return None
        if self._undone:
            message = self._account()
            undo = Undo(
                iteration=self._state.done + 1,
                about=runs[-1].number,
                message=message,
                saved=self._saved,
            )
            log.append(self._files.log, undo)
            self._say(message)
        for run in runs:
            outcome = history.outcome(run, session.segment)
            self._say(f"run {run.number}, {outcome}: {one_line(run.record.description, 100)}")
        if repetition := history.repetition(session.segment):
            self._say(repetition)
        return runs[-1].status

    def _set_aside(self, reason: str, message: str, output: str = "") -> str:
        """Save, record and revert a change that gets no verdict, in that order."""
        told = note.read_note(note.note_path(self._files))
        left = self._save_edits(message, told.hypothesis)
        account = self._account()
        attempt = Attempt(
            iteration=self._state.done + 1,
            reason=reason,
            message=account,
            description=told.hypothesis,
            asi=told.asi,
            files=left.paths,
            saved=self._saved,
            output=output[-_OUTPUT_CHARACTERS:],
        )
        log.append(self._files.log, attempt)
        self._revert(left)
        add_idea(self._files.ideas, told.asi.get("next_action_hint", ""))
        self._say(f"{reason}: {account}")
        self.error = f"{message}\n{output}".strip()
        return reason

    def _save_edits(self, message: str, subject: str = "") -> snapshot.Snapshot:
        left = self._snapshot()
        self._undone.append(message)
        if left.changes:
            self._saved.append(rewind.free_ref(self._repo, self._state.session))
            candidates.save(self._repo, self._saved[-1], left, subject or message)
        return left

    def _revert(self, left: snapshot.Snapshot) -> None:
        if left.changes:
            candidates.revert(self._repo, left.changes)

    def _account(self) -> str:
        saved: Sequence[str] = self._saved and [f"Saved as {', '.join(self._saved)}."]
        return one_line(" ".join([*self._undone, *saved]))

    def _outlast_predecessors(self) -> None:
        """The killed loop's agent and run are being ended; touch nothing until they are."""
        with suppress(psutil.Error):
            agent = psutil.Process(self._state.agent_pid)
            if agent.create_time() == self._state.agent_started:
                reaper.end_tree(agent.pid)
        give_up = time.monotonic() + 30
        while (holder := locks.holder_of(runtime.lock_path(self._files))) and holder["alive"]:
            if time.monotonic() > give_up:
                raise AutoresearchError(
                    f"{holder['what']} (process {holder['pid']}) is at work in this tree. "
                    "Start the loop again when it has ended."
                )
            time.sleep(0.1)
