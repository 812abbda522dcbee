"""Give agents that work at the same time different things to try."""

from dataclasses import dataclass

from pytest_autoresearch.agents import hot_spots, mending
from pytest_autoresearch.git.repo import Repo
from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.journal.ideas import read_ideas
from pytest_autoresearch.journal.records import Attempt, Profile
from pytest_autoresearch.journal.session import Session
from pytest_autoresearch.model.proposal import CONFLICT
from pytest_autoresearch.text import one_line


@dataclass(frozen=True)
class Assignment:
    idea: str = ""
    hot_spot: str = ""
    conflict: Attempt | None = None
    # The number of a wrong run that this agent is offered.
    lead: int | None = None

    def summary(self) -> str:
        if self.conflict:
            return f"redoing `{one_line(self.conflict.description, 120)}`"
        return one_line(self.idea or self.hot_spot or "a change of its own choice", 200)

    def lines(self, repo: Repo) -> list[str]:
        if self.conflict:
            saved = self.conflict.saved[0]
            return [
                "- Redo this on today's code. It met a conflict with a commit that came first.",
                f"  {one_line(self.conflict.description)}",
                *mending.diff_lines(repo, f"{saved}^", saved),
            ]
        named = {"An idea from the backlog": self.idea, "A hot spot": self.hot_spot}
        return [f"- {label}: {one_line(text)}" for label, text in named.items() if text]


class Assignments:
    def __init__(self, files: SessionFiles) -> None:
        self._files = files
        self._handed_out: set[str] = set()

    def next(self, session: Session, current: list[Assignment]) -> Assignment:
        """An idea or a conflict is handed out once, and a hot spot to one agent at a time."""
        for runs_before, event in session.events:
            is_conflict = isinstance(event, Attempt) and event.reason == CONFLICT and event.saved
            if (
                is_conflict
                and isinstance(event, Attempt)
                and event.saved[0] not in self._handed_out
            ):
                self._handed_out.add(event.saved[0])
                redone = (run.record.description for run in session.runs[runs_before:])
                if not event.description or event.description not in redone:
                    return Assignment(conflict=event)
        ideas = [idea for idea in read_ideas(self._files.ideas) if idea not in self._handed_out]
        self._handed_out.update(ideas[-1:])
        taken = {each.hot_spot for each in current}
        profile = hot_spots.recall(self._files) or Profile()
        spots = (f"{spot.file}:{spot.line} {spot.name}" for spot in profile.functions or ())
        lead = mending.lead(session)
        is_free = lead and all(each.lead != lead.number for each in current)
        spot = next((s for s in spots if s not in taken), "")
        return Assignment("".join(ideas[-1:]), spot, lead=lead.number if lead and is_free else None)
