"""The loop's agents. Each takes its turns in a clone, and hands its changes to the merge queue."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

from pytest_autoresearch.agents import brief, cost, history, hot_spots, mailbox, prompt
from pytest_autoresearch.agents.agent_clone import AgentClone
from pytest_autoresearch.agents.agent_process import NotStarted, Turn, run_agent, transcript_paths
from pytest_autoresearch.agents.assignments import Assignment, Assignments
from pytest_autoresearch.agents.loop_limits import Limits
from pytest_autoresearch.agents.loop_state import Heartbeat, Iteration, State
from pytest_autoresearch.agents.roster import FAILURES_IN_A_ROW, Member
from pytest_autoresearch.journal.ideas import add_idea, read_ideas
from pytest_autoresearch.journal.records import Attempt, Cost, RunRecord, Steer
from pytest_autoresearch.model.errors import AutoresearchError
from pytest_autoresearch.model.outcomes import Status
from pytest_autoresearch.model.proposal import AT_LIMIT, NO_CHANGE, Proposal
from pytest_autoresearch.process.children import Children, describe_exit
from pytest_autoresearch.run.merge_queue import MergeQueue, Outcome
from pytest_autoresearch.sides.inputs import withheld_note
from pytest_autoresearch.storage import write_atomically
from pytest_autoresearch.text import one_line
from pytest_autoresearch.workspace import candidates

_POLL_SECONDS = 0.5
_INTERRUPTED = ("interrupted", "The loop was cut short during this iteration.")


class Team:
    """Agents go by their number. Each iteration has a thread; `_lock` guards what they share."""

    def __init__(
        self,
        queue: MergeQueue,
        folder: Path,
        state: State,
        say: Callable[[str], object],
    ) -> None:
        start, self._writer = queue.writer.start, queue.writer
        self._files, self._repo = start.files, start.repo
        self._queue, self._state, self._say = queue, state, say
        self._agents = range(1, (state.options.jobs or 1) + 1)
        self._clones = {
            agent: AgentClone(start, folder / str(agent))
            for agent in {*self._agents, *state.agents}
        }
        self._lock, self._profiling = threading.RLock(), threading.Lock()
        self._children, self._is_over = Children(), False
        self._assignments, self._assigned = Assignments(self._files), dict[int, Assignment]()
        self._messages_being_read: set[Path] = set()
        self._withheld: set[str] = set()
        self._last_error = ""

    def run(self, heartbeat: Heartbeat, limits: Limits) -> str:
        """Keep every agent at work until a limit is reached. Returns that limit, in words."""
        working: dict[Future[None], int] = {}
        with ThreadPoolExecutor(len(self._clones)) as pool:
            try:
                for agent in list(self._state.agents):
                    working[pool.submit(self._resume, agent)] = agent
                while True:
                    heartbeat.allow(0)
                    with self._lock:
                        self._require_progress()
                        self._keep_up_with_notes()
                        idle = [agent for agent in self._agents if agent not in working.values()]
                        while not (reached := limits.reached(self._writer.session)) and idle:
                            if (member := self._state.roster.next_ready()) is None:
                                break
                            self._begin_iteration(agent := idle.pop(0), member)
                            seconds = min(self._state.options.agent_timeout, limits.time_left())
                            working[pool.submit(self._iterate, agent, seconds)] = agent
                    if reached and not working:
                        self._writer.let_branch_follow()
                        if self._state.unpriced:
                            raise AutoresearchError(cost.missing(self._state.unpriced))
                        return reached
                    if not working:  # Every agent is at its limit.
                        time.sleep(_POLL_SECONDS)
                    for done in wait(working, _POLL_SECONDS, FIRST_COMPLETED).done:
                        del working[done]
                        done.result()
            finally:
                self._is_over = True
                self._queue.close()
                self._children.close()

    def _require_progress(self) -> None:
        refusals = self._writer.blameless_refusals
        broken = [each.name for each in self._state.roster.members if each.is_broken]
        if broken or refusals >= FAILURES_IN_A_ROW:
            what = f"The agent `{broken[0]}` failed at once," if broken else "The referee refused"
            raise AutoresearchError(
                f"{what} {FAILURES_IN_A_ROW} times in a row. Put this right, and start the loop "
                f"again:\n{self._last_error}"
            )

    def _begin_iteration(self, agent: int, member: int) -> None:
        state = self._state
        if not state.spare:
            state.begun = max(state.begun, state.done) + 1
        number = state.spare.pop(0) if state.spare else state.begun
        state.agents[agent] = Iteration(number, member=member)
        state.save(self._files)
        self._assigned.pop(agent, None)

    def _iterate(self, agent: int, timeout: float) -> None:
        current, clone = self._state.agents[agent], self._clones[agent]
        base = self._writer.tip()
        self._renew_profile(base)
        with self._lock:
            prompt.refresh(self._files)
        withheld = set(clone.reset(base))
        with self._lock:
            if withheld - self._withheld:
                self._withheld |= withheld
                self._tell(agent, withheld_note("An agent", withheld))
        self._enter_phase(current, "agent", base)
        try:
            turn, is_at_limit = self._take_turn(agent, timeout)
        except NotStarted:
            self._enter_phase(current, "preparing", "")
            raise
        if self._is_over:
            self._set_aside(agent, *_INTERRUPTED)
        elif is_at_limit:
            self._wait_for_the_limit(agent, turn)
        elif turn.timed_out:
            message = f"The agent was still running after {timeout:.0f} s, and was ended."
            self._set_aside(agent, "agent_timeout", message, turn.tail)
        elif turn.code:
            message = f"The agent failed with {describe_exit(turn.code)}."
            self._set_aside(agent, "agent_failed", message, turn.tail)
        elif proposal := self._proposal(agent):
            self._repo.run("update-ref", self._unjudged_ref(proposal), proposal.commit)
            self._enter_phase(current, "judging", base, proposal)
            self._end_iteration(agent, self._queue.submit(proposal))
        elif clone.is_lost():
            message = "The agent's clone was deleted during its turn, and with it any edit."
            self._set_aside(agent, "clone_lost", message, turn.tail)
        else:
            self._set_aside(agent, NO_CHANGE, "The agent changed nothing.")

    def _wait_for_the_limit(self, agent: int, turn: Turn) -> None:
        state = self._state
        member = self._member(agent)
        message = (
            f"`{member.name}` is tried again in {member.pause:.0f} s, as it said: {member.said}"
        )
        number = state.agents[agent].number
        if self._proposal(agent):
            self._set_aside(agent, AT_LIMIT, message, turn.tail)
        else:
            self._end_iteration(agent, Attempt(reason=AT_LIMIT, message=message))
        with self._lock:
            state.spare.append(number)

    def _member(self, agent: int) -> Member:
        return self._state.roster.members[self._state.agents[agent].member]

    def _resume(self, agent: int) -> None:
        """Finish an iteration that a kill cut short."""
        if not (proposal := self._state.agents[agent].proposal):
            return self._set_aside(agent, *_INTERRUPTED)
        session = self._writer.session
        logged: list[Outcome] = [run.record for run in session.runs]
        logged += [event for _, event in session.events if isinstance(event, Attempt)]
        key = (proposal.commit, proposal.iteration)
        same = (each for each in logged if (each.proposal, each.iteration) == key)
        return self._end_iteration(agent, next(same, None) or self._queue.submit(proposal))

    def _enter_phase(
        self, current: Iteration, phase: str, base: str, proposal: Proposal | None = None
    ) -> None:
        with self._lock:
            current.phase, current.base, current.proposal = phase, base, proposal
            self._state.save(self._files)

    def _renew_profile(self, commit: str) -> None:
        """One agent waits for this, and the others make do with the last, if there is one."""
        if self._profiling.acquire(blocking=not hot_spots.recall(self._files)):
            try:
                is_wanted = hot_spots.is_affordable(self._queue.writer.session)
                if is_wanted and not hot_spots.is_of(self._files, commit):
                    hot_spots.remember(self._files, self._queue.profile(commit), commit)
            finally:
                self._profiling.release()

    def _take_turn(self, agent: int, timeout: float) -> tuple[Turn, bool]:
        """Also returns whether the agent met a limit."""
        files, state, clone = self._files, self._state, self._clones[agent]
        current = state.agents[agent]
        with self._lock:
            messages = {
                path: text
                for path, text in mailbox.waiting(files).items()
                if path not in self._messages_being_read
            }
            self._messages_being_read.update(messages)
            brief_path, output = transcript_paths(files)
            write_atomically(brief_path, self._brief(agent, list(messages.values())))
        member, meter = self._member(agent), cost.Meter(state.options.cost_pattern)
        who = f" `{member.name}`" if state.roster.members[1:] else ""
        self._tell(agent, f"started{who}; its output goes to {output.relative_to(files.root)}")
        place = (clone.files.root, clone.environment(current.base))
        turn = run_agent(
            files, self._children, member.command, *place, brief_path, output, timeout, meter.read
        )
        usd = meter.usd(clone.read_note())
        has_edited = self._is_over or bool(self._proposal(agent))
        with self._lock:
            is_at_limit = not self._is_over and member.take_in(turn, has_edited)
            # An agent that never got going has not read them, and one at its limit did not finish.
            is_unread = self._is_over or is_at_limit or member.quick_failures
        for path, message in () if is_unread else messages.items():
            self._writer.append(Steer(iteration=current.number, message=message))
            path.unlink(missing_ok=True)
        if usd is not None:
            self._writer.append(Cost(iteration=current.number, usd=usd, agent=member.name))
        with self._lock:
            if usd is not None:
                member.cost = (member.cost or 0.0) + usd
            elif state.options.max_cost and not (turn.code or is_at_limit):
                state.unpriced = member.name
            self._messages_being_read.difference_update(messages)
            for idea in read_ideas(clone.files.ideas):
                add_idea(files.ideas, idea)
        return turn, is_at_limit

    def _brief(self, agent: int, messages: list[str]) -> str:
        session, others = self._writer.session, self._state.agents.keys() - {agent}
        taken = [self._assigned.get(other, Assignment()) for other in others]
        self._assigned[agent] = own = self._assignments.next(session, taken)
        trying = [f"- Agent {other}: {self._trying(other)}" for other in sorted(others)]
        # An agent on its own chooses for itself.
        is_assigned = len(self._agents) > 1 or own.conflict
        sections = [
            ("## Yours to try", own.lines(self._repo) if is_assigned else []),
            ("## What the other agents are trying, so try something else", trying),
        ]
        return brief.build(self._files, messages, True, sections, own.lead is not None)

    def _trying(self, agent: int) -> str:
        has_begun = self._state.agents[agent].phase != "preparing"
        said = has_begun and self._clones[agent].read_note().hypothesis
        # An agent on its own is told of no assignment.
        given = self._assigned.get(agent) if len(self._agents) > 1 else None
        return said or (given or Assignment()).summary()

    def _keep_up_with_notes(self) -> None:
        for agent, current in self._state.agents.items():
            # An agent may be replacing its note just now.
            with suppress(OSError):
                if current.phase == "agent" and (trying := self._trying(agent)) != current.trying:
                    current.trying = trying
                    self._state.save(self._files)

    def _proposal(self, agent: int) -> Proposal | None:
        current = self._state.agents[agent]
        if current.phase == "preparing":
            return None
        return self._clones[agent].proposal(current.base, current.number, self._name(agent))

    def _name(self, agent: int) -> str:
        return f"{agent}: {self._member(agent).name}"

    def _unjudged_ref(self, proposal: Proposal) -> str:
        name = f"unjudged-{proposal.iteration}-{proposal.commit[:12]}"
        return candidates.ref_for(self._state.session, name)

    def _set_aside(self, agent: int, reason: str, message: str, output: str = "") -> None:
        told, proposal = self._clones[agent].read_note(), self._proposal(agent)
        attempt = Attempt(
            iteration=self._state.agents[agent].number,
            agent=self._name(agent),
            reason=reason,
            message=message,
            description=told.hypothesis,
            asi=told.asi,
            output=output,
        )
        commit = proposal.commit if proposal else None
        self._end_iteration(agent, self._writer.set_aside(attempt, commit))

    def _end_iteration(self, agent: int, outcome: Outcome) -> None:
        state, session = self._state, self._writer.session
        with self._lock:
            if isinstance(outcome, RunRecord):
                name = outcome.status
                told = history.outcome(session.run(outcome.run or 0), session.segment)
                self._tell(
                    agent, f"run {outcome.run}, {told}: {one_line(outcome.description, 100)}"
                )
                if repetition := history.repetition(session.segment):
                    self._tell(agent, repetition)
            else:
                name = outcome.reason
                self._last_error = f"{outcome.message}\n{outcome.output}".strip()
                self._tell(agent, f"{name}: {one_line(outcome.message)}")
            self._member(agent).keeps += name == Status.KEEP
            # An iteration that was cut short is done over.
            if name not in (_INTERRUPTED[0], AT_LIMIT):
                state.outcomes[name] = state.outcomes.get(name, 0) + 1
            ended = state.agents.pop(agent)
            state.save(self._files)
        if ended.proposal:
            candidates.forget(self._repo, self._unjudged_ref(ended.proposal))

    def _tell(self, agent: int, line: str) -> None:
        place = f"{self._state.agents[agent].number}/{self._state.options.iterations}"
        who = f", agent {agent}" if len(self._agents) > 1 else ""
        self._say(f"{time.strftime('%H:%M:%S')} [{place}{who}] {line}")
