"""Agents that work at once, each in a clone, and hand their changes to the merge queue."""

import os
import shutil
import threading
import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

import msgspec

from pytest_autoresearch.agents import (
    brief,
    cost,
    history,
    hot_spots,
    mailbox,
    note,
    prompt,
)
from pytest_autoresearch.agents.agent_process import Turn, run_agent
from pytest_autoresearch.agents.assignments import Assignment, Assignments
from pytest_autoresearch.agents.iteration import AT_ONCE_SECONDS, transcript_paths
from pytest_autoresearch.agents.loop_state import Heartbeat, State
from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.journal.ideas import add_idea, read_ideas
from pytest_autoresearch.journal.records import Attempt, Cost, RunRecord, Steer
from pytest_autoresearch.model.errors import AutoresearchError
from pytest_autoresearch.model.outcomes import Reason
from pytest_autoresearch.process.children import Children, describe_exit
from pytest_autoresearch.run.executors import NoVerdict
from pytest_autoresearch.run.merge_queue import MergeQueue, Outcome, Proposal
from pytest_autoresearch.run.situation import Situation
from pytest_autoresearch.sides import inputs
from pytest_autoresearch.sides.imports import Imports
from pytest_autoresearch.storage import write_atomically
from pytest_autoresearch.text import one_line, some
from pytest_autoresearch.workspace import candidates
from pytest_autoresearch.workspace.clones import Clone

_POLL_SECONDS = 0.5
_FAILURES_IN_A_ROW = 3
# No agent's files cause these, so they would meet the next one too.
_BLAMELESS = (Reason.BASE_FAILS, Reason.BAD_SETTING, Reason.LOCKED, "no_verdict")


class Team:
    def __init__(
        self,
        start: Situation,
        queue: MergeQueue,
        folder: Path,
        state: State,
        say: Callable[[str], object],
    ) -> None:
        self._start, self._files, self._repo = start, start.files, start.repo
        self._queue, self._folder, self._state, self._say = queue, folder, state, say
        self._turn = threading.RLock()
        self._children, self._is_over = Children(), False
        self._clones: dict[str, Clone] = {}
        self._assignments, self._assigned = Assignments(self._files), dict[str, Assignment]()
        self._being_read: set[Path] = set()
        self._refusals, self._error = 0, ""
        rules, repo = start.rules, start.repo
        given = inputs.SortedInputs.of(inputs.stamps(repo.top, start.inputs.untracked))
        self._given = given.copied
        if given.linked:
            say(f"Too large to copy, and so in no agent's clone: {some(given.linked)}.")
        self._roots = Imports.find([str(repo.top)], rules, repo.paths(queue.tip)).roots

    def run(
        self,
        heartbeat: Heartbeat,
        limit: Callable[[int], str | None],
        time_left: Callable[[], float],
    ) -> str:
        """`limit` says why no further iteration may begin, given how many are under way."""
        state, numbers = self._state, [str(n + 1) for n in range(self._state.options.jobs or 1)]
        working: dict[Future[None], str] = {}
        with ThreadPoolExecutor(len(numbers) + len(state.agents) + 1) as pool:
            try:
                self._queue.let_checkout_follow()
                working = {
                    pool.submit(self._take_up, number): number for number in list(state.agents)
                }
                profiling, why = pool.submit(self._profile), None
                while not (why and not working):
                    heartbeat.allow(0)
                    with self._turn:
                        self._require_sound()
                        free = [number for number in numbers if number not in working.values()]
                        while not (why := limit(len(state.agents))) and free:
                            number, seconds = (
                                free.pop(0),
                                min(state.options.agent_timeout, time_left()),
                            )
                            self._enrol(number)
                            working[pool.submit(self._iterate, number, seconds)] = number
                    for done in wait(working, _POLL_SECONDS, FIRST_COMPLETED).done:
                        del working[done]
                        done.result()
                        why = None
                    if profiling.done():
                        profiling.result()
                        profiling = pool.submit(self._profile)
            finally:
                self._is_over = True
                self._queue.close()
                self._children.close()
        self._queue.let_checkout_follow()
        return why or ""

    def _require_sound(self) -> None:
        if max(self._refusals, self._state.quick_failures) >= _FAILURES_IN_A_ROW:
            what = "The referee refused" if self._refusals else "The agent failed at once,"
            raise AutoresearchError(
                f"{what} {_FAILURES_IN_A_ROW} times in a row. Put this right, and start the loop "
                f"again:\n{self._error}"
            )

    def _profile(self) -> None:
        known = hot_spots.recall(self._files)
        if not known or known.commit != self._queue.tip:
            with suppress(NoVerdict):
                profile = self._queue.profile()
                hot_spots.remember(self._files, profile, profile.commit or "")

    def _enrol(self, number: str) -> None:
        state = self._state
        state.begun = max(state.begun, state.done) + 1
        state.agents[number] = {"iteration": state.begun, "phase": "preparing"}
        current = [each for other, each in self._assigned.items() if other in state.agents]
        self._assigned[number] = self._assignments.next(self._queue.session, current)

    def _note_state(self, number: str, **facts: object) -> None:
        with self._turn:
            self._state.agents[number] |= facts
            self._state.save(self._files)

    def _clone(self, number: str) -> tuple[Clone, SessionFiles]:
        rules = self._start.rules
        if number not in self._clones:

            def is_held_out(path: str) -> bool:
                return path.startswith(rules.root) and rules.settings.is_held_out(
                    path.removeprefix(rules.root)
                )

            self._clones[number] = Clone(self._repo, self._folder / number, is_held_out)
        root = self._clones[number].top / rules.root
        places = (root / path.relative_to(self._files.root) for path in self._files[1:])
        return self._clones[number], SessionFiles(root, *places)

    def _tell(self, number: str, line: str) -> None:
        iteration, most = self._state.agents[number]["iteration"], self._state.options.iterations
        self._say(f"{time.strftime('%H:%M:%S')} [{iteration}/{most}, agent {number}] {line}")

    def _iterate(self, number: str, timeout: float) -> None:
        base, (clone, theirs) = self._queue.tip, self._clone(number)
        clone.reset(base, self._given)
        self._copy_session(theirs)
        self._note_state(number, phase="agent", base=base)
        turn = self._agents_turn(number, clone, theirs, timeout)
        if self._is_over:
            self._set_aside(number, "interrupted", "The loop was cut short during this iteration.")
        elif turn.timed_out:
            message = f"The agent was still running after {timeout:.0f} s, and was ended."
            self._set_aside(number, "agent_timeout", message, turn.tail)
        elif turn.code:
            message = f"The agent failed with {describe_exit(turn.code)}."
            self._set_aside(number, "agent_failed", message, turn.tail)
        elif proposal := self._proposal(number):
            self._repo.run("update-ref", self._unjudged(proposal), proposal.commit)
            self._note_state(number, phase="judging", proposal=msgspec.to_builtins(proposal))
            self._count(number, self._queue.submit(proposal))
        else:
            self._set_aside(number, "no_change", "The agent changed nothing.")

    def _take_up(self, number: str) -> None:
        """Finish an iteration that a kill cut short."""
        facts = self._state.agents[number]
        if "proposal" not in facts:
            return self._set_aside(
                number, "interrupted", "The loop was cut short during this iteration."
            )
        proposal, session = msgspec.convert(facts["proposal"], Proposal), self._queue.session
        logged: list[Outcome] = [run.record for run in session.runs]
        logged += [event for _, event in session.events if isinstance(event, Attempt)]
        same = (
            e for e in logged if (e.proposal, e.iteration) == (proposal.commit, proposal.iteration)
        )
        return self._count(number, next(same, None) or self._queue.submit(proposal))

    def _copy_session(self, theirs: SessionFiles) -> None:
        files = self._files
        prompt.refresh(files, self._queue.session)
        # With the log, a dry run in the clone has the session's rules. It names all tests, though.
        log = [] if self._start.rules.settings.holdout else [files.log]
        for path in (*log, files.prompt, files.ideas, *files.scripts()):
            if path.is_file():
                (copy := theirs.root / path.relative_to(files.root)).parent.mkdir(
                    parents=True, exist_ok=True
                )
                shutil.copy2(path, copy)
        theirs.runtime.mkdir(parents=True, exist_ok=True)

    def _agents_turn(self, number: str, clone: Clone, theirs: SessionFiles, timeout: float) -> Turn:
        files, state = self._files, self._state
        with self._turn:
            waiting = {
                path: text
                for path, text in mailbox.waiting(files).items()
                if path not in self._being_read
            }
            self._being_read.update(waiting)
            brief_path, output = transcript_paths(files)
            text = brief.build(
                files, self._queue.session, waiting.values(), True, self._team_lines(number)
            )
            write_atomically(brief_path, text)
        self._tell(number, f"started; its output goes to {output.relative_to(files.root)}")
        # An editable install would serve the user's own code.
        roots = [str(clone.top / root) for root in self._roots]
        env = {"PYTHONPATH": os.pathsep.join(filter(None, [*roots, os.environ.get("PYTHONPATH")]))}
        env |= {"PWD": str(theirs.root), "GIT_CEILING_DIRECTORIES": str(clone.top.parent)}
        turn = run_agent(
            files,
            self._children,
            state.options.agent,
            brief_path,
            output,
            timeout,
            lambda _: None,
            (theirs, env),
        )
        usd = cost.cost_of(
            note.read_note(note.note_path(theirs)), output, state.options.cost_pattern
        )
        iteration = state.agents[number]["iteration"]
        at_once = bool(turn.code) and not turn.timed_out and turn.seconds < AT_ONCE_SECONDS
        at_once = at_once and not self._proposal(number)
        with self._turn:
            state.quick_failures = state.quick_failures + 1 if at_once else 0
            self._being_read.difference_update(waiting)
            for path, message in () if at_once or self._is_over else waiting.items():
                self._queue.append(Steer(iteration=iteration, message=message))
                path.unlink(missing_ok=True)
            if usd is not None:
                state.cost = (state.cost or 0.0) + usd
                self._queue.append(Cost(iteration=iteration, usd=usd))
            for idea in read_ideas(theirs.ideas):
                add_idea(files.ideas, idea)
        return turn

    def _team_lines(self, number: str) -> list[tuple[str, list[str]]]:
        others = []
        for other in self._state.agents.keys() - {number}:
            said = note.read_note(note.note_path(self._clone(other)[1])).hypothesis
            is_begun = self._state.agents[other]["phase"] != "preparing"
            doing = (is_begun and said) or self._assigned.get(other, Assignment()).summary()
            others.append(f"- Agent {other}: {doing}")
        return [
            ("## Yours to try", self._assigned[number].lines(self._repo)),
            ("## What the other agents are trying, so try something else", sorted(others)),
        ]

    def _proposal(self, number: str) -> Proposal | None:
        facts, (clone, theirs) = self._state.agents[number], self._clone(number)
        if facts["phase"] == "preparing":
            return None
        told = note.read_note(note.note_path(theirs))
        commit = clone.change(facts["base"], told.hypothesis or "An agent's change")
        asi = {
            key: int(value) if key == "revisits_run" else value for key, value in told.asi.items()
        }
        return (
            Proposal(facts["base"], commit, told.hypothesis, asi, facts["iteration"])
            if commit
            else None
        )

    def _unjudged(self, proposal: Proposal) -> str:
        return candidates.ref_for(
            self._state.session, f"unjudged-{proposal.iteration}-{proposal.commit[:12]}"
        )

    def _set_aside(self, number: str, reason: str, message: str, output: str = "") -> None:
        told, proposal = (
            note.read_note(note.note_path(self._clone(number)[1])),
            self._proposal(number),
        )
        attempt = Attempt(
            iteration=self._state.agents[number]["iteration"],
            reason=reason,
            message=message,
            description=told.hypothesis,
            asi=told.asi,
            output=output,
        )
        self._count(number, self._queue.set_aside(attempt, proposal.commit if proposal else None))

    def _count(self, number: str, outcome: Outcome) -> None:
        state, session = self._state, self._queue.session
        with self._turn:
            if isinstance(outcome, RunRecord):
                name, told = (
                    outcome.status,
                    history.outcome(session.run(outcome.run or 0), session.segment),
                )
                self._tell(
                    number, f"run {outcome.run}, {told}: {one_line(outcome.description, 100)}"
                )
            else:
                name, self._error = outcome.reason, f"{outcome.message}\n{outcome.output}".strip()
                self._tell(number, f"{name}: {one_line(outcome.message)}")
            self._refusals = self._refusals + 1 if name in _BLAMELESS else 0
            # An iteration that was cut short is done over.
            if name != "interrupted":
                state.outcomes[name] = state.outcomes.get(name, 0) + 1
            facts = state.agents.pop(number)
            state.save(self._files)
        if "proposal" in facts:
            candidates.forget(
                self._repo, self._unjudged(msgspec.convert(facts["proposal"], Proposal))
            )
