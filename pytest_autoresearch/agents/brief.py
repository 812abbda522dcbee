"""All that a fresh agent needs, from the session's files alone, in a fixed number of bytes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from pytest_autoresearch.agents import facts, history, hot_spots, mending, note, prompt
from pytest_autoresearch.agents.holdout import FAILED, Holdout
from pytest_autoresearch.git.repo import Repo
from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.journal.ideas import read_ideas
from pytest_autoresearch.journal.session import STALE_NUDGE, Run, Segment, Session
from pytest_autoresearch.journal.standing import read_session
from pytest_autoresearch.run.recent_runs import counterexamples
from pytest_autoresearch.text import count, one_line, printable
from pytest_autoresearch.views import profile_text

MAX_BYTES = 11_900
_LINE_BYTES = 700
_COMMAND_BYTES = 2000
_RECENT_RUNS = 10
_OUTPUT_LINES = 12
_HOT_ROWS = 8


@dataclass
class _Section:
    heading: str
    lines: Sequence[str]
    # Its share of the room, against the other sections that have more to say. 0: never cut.
    weight: int = 0
    rest_in: str = ""
    shown: int = 0

    def render(self, shown: int) -> str:
        rest = len(self.lines) - shown
        more = [f"({rest} more{self.rest_in and ' in '}{self.rest_in})"] if rest else []
        return "\n".join([self.heading, "", *self.lines[:shown], *more, "", ""])


def build(
    files: SessionFiles,
    messages: Iterable[str],
    for_loop: bool = False,
    team: Sequence[tuple[str, Sequence[str]]] = (),
    offers_lead: bool = True,
) -> str:
    """`team` are further headings, with their lines."""
    segment = (session := read_session(files)).segment
    document = files.prompt.relative_to(files.root).as_posix()
    backlog = files.ideas.relative_to(files.root).as_posix()
    goal = _clip(one_line(segment.name), 400) or f"improve {one_line(segment.metric, 80)}"
    task = _loop_task(files, backlog) if for_loop else _own_task(session, backlog, document)
    directions = (direction.describe() for direction in history.directions(*session.segments))
    sections = [
        _Section(f"# Goal: {goal}", task),
        _Section("## Messages from the user, which come first", [f"- {m}" for m in messages]),
        _Section(
            "## Where things stand",
            [*_standing(segment), *facts.all_segments(session), *_items(session.warnings[-3:])],
        ),
        *(
            _Section(heading, [_clip(line, _LINE_BYTES) for line in lines], 5)
            for heading, lines in team
        ),
        _Section("## What went wrong last time", _trouble(session), 3),
        _Section(
            "## A wrong change that is worth mending",
            _lead(files, session) if offers_lead else [],
            8,
        ),
        _Section(
            "## Inputs that earlier changes got wrong, and that yours is tried on",
            _items(each.sentence for each in counterexamples(session)),
            3,
            "`autoresearch show`",
        ),
        _Section("## Rules", _items([*facts.scope(session), *facts.metric(session)]), 5, document),
        _Section(f"## From {document}", _users_text(files), 6, f"{document}: read them"),
        _Section("## Benchmarks", _items(facts.values(session)), 1, "`autoresearch show`"),
        _Section("## Hot spots", _hot_spots(files, session), 2, "`autoresearch profile`"),
        _Section("## Hot lines", _hot_lines(files), 2, "`autoresearch profile --lines`"),
        _Section(
            "## Recent runs, newest first",
            _recent(segment, Holdout(session)),
            4,
            "`autoresearch log`",
        ),
        _Section("## Directions already tried", _items(directions), 3, "`autoresearch log`"),
        _Section("## Tried, but never judged", _unjudged(session), 1),
        _Section("## Near misses, worth another try on today's code", _near_misses(segment), 2),
        _Section("## Ideas backlog, newest first", _ideas(files), 2, backlog),
    ]
    return _fit([section for section in sections if section.lines])


def _fit(sections: list[_Section]) -> str:
    """Hand out the room a line at a time, to the section that has had least for its weight."""

    def size(section: _Section, extra: int = 0) -> int:
        return len(section.render(section.shown + extra).encode())

    for section in sections:
        section.shown = 0 if section.weight else len(section.lines)
    room = MAX_BYTES - sum(map(size, sections))
    growing = [section for section in sections if section.weight]
    while growing:
        section = min(growing, key=lambda section: size(section) / section.weight)
        if section.shown == len(section.lines) or (cost := size(section, 1) - size(section)) > room:
            growing.remove(section)
        else:
            section.shown += 1
            room -= cost
    return "".join(section.render(section.shown) for section in sections).rstrip() + "\n"


def _loop_task(files: SessionFiles, backlog: str) -> list[str]:
    path = note.note_path(files).relative_to(files.root).as_posix()
    return [
        "You are one iteration of an unattended loop. Nobody can answer a question.",
        "1. Make ONE focused change to the code that should improve the metric.",
        f"2. Write your hypothesis as the first line of {path} (${note.VARIABLE}). Below it, add "
        "`direction: <the family of ideas, in a few words>`, `why: <why it is faster, for a "
        "reviewer>`, `learned: <what the next agent should know>` and "
        "`next_action_hint: <what to try if this fails>`, one a line.",
        "3. Exit. The loop then runs the tests, measures, and keeps or discards the change.",
        "You work in a clone, and need not commit. `pytest --autoresearch` is a dry run for you. "
        "`git add` a new data file that your change needs, and remove your scratch files. "
        f"Add ideas that you leave untried to {backlog}.",
    ]


def _own_task(session: Session, backlog: str, document: str) -> list[str]:
    if len((command := one_line(facts.run_command(session))).encode()) > _COMMAND_BYTES:
        command = f"<the command under How to run in {document}>"
    return [
        "1. Make ONE focused change to the code that should improve the metric.",
        f"2. Have it judged: `{command} "
        '--autoresearch-note "<hypothesis>" --autoresearch-asi direction="<the family of ideas>" '
        '--autoresearch-asi next_action_hint="<what to try if this fails>"`. '
        "That runs the tests, measures, and commits or reverts. Never commit by hand.",
        '3. Record what it taught you: `autoresearch note N learned="..."`. '
        f"Add ideas that you leave untried to {backlog}. Then go on with the next change.",
    ]


def _standing(segment: Segment) -> list[str]:
    lines = [facts.standing(segment)]
    if segment.stale >= STALE_NUDGE:
        lines.append(
            f"STALLED: {count(segment.stale, 'attempt')} in a row without a keep. Take a "
            "structurally different direction from all those listed here: another algorithm, "
            "data structure or hot spot, not a variation."
        )
    if repetition := history.repetition(segment):
        lines.append(f"REPEAT: {repetition} Do not try it again.")
    return lines


def _trouble(session: Session) -> list[str]:
    lines, output = [], ""
    last = session.runs[-1] if session.runs else None
    if attempt := history.last_attempt(session):
        lines, output = [attempt.message], attempt.output
        if attempt.description:
            lines.append(f"It was trying: {attempt.description}")
    elif last and last.status in ("crash", "checks_failed"):
        output = last.record.output
        lines.append(f"Run {last.number}: {last.record.message or last.status}")
    if Holdout(session).is_in(output, *lines):
        return _items([FAILED])
    tail = [line for line in printable(output).splitlines() if line.strip()][-_OUTPUT_LINES:]
    return _items(lines) + [f"    {_clip(line, 160)}" for line in tail]


def _lead(files: SessionFiles, session: Session) -> list[str]:
    run = mending.lead(session)
    return (
        [_clip(line, _LINE_BYTES) for line in mending.offer(Repo(files.root), run)] if run else []
    )


def _users_text(files: SessionFiles) -> list[str]:
    # Their headings go below ours, and a long paragraph is cut in pieces rather than short.
    lines = [f"##{line}" if line[0] == "#" else line for line in prompt.users_text(files)]
    return [
        printable(line[start : start + _LINE_BYTES])
        for line in lines
        for start in range(0, len(line), _LINE_BYTES)
    ]


def _hot_spots(files: SessionFiles, session: Session) -> list[str]:
    profile = hot_spots.recall(files)
    if not profile:
        return ["Run `autoresearch profile` to find them."]
    lines = _items(map(profile_text.function_line, (profile.functions or [])[:_HOT_ROWS]))
    if lines and session.commit not in (None, profile.commit):
        lines.insert(0, "These are from another commit. `autoresearch profile` renews them.")
    return lines


def _hot_lines(files: SessionFiles) -> list[str]:
    profile = hot_spots.recall(files)
    return _items(map(profile_text.source_line, profile.lines[:_HOT_ROWS] if profile else ()))


def _recent(segment: Segment, holdout: Holdout) -> list[str]:
    return _items(
        _describe(run, segment, holdout) for run in reversed(segment.runs[-_RECENT_RUNS:])
    )


def _describe(run: Run, segment: Segment, holdout: Holdout) -> str:
    lessons = sorted(run.asi.items(), key=lambda item: item[0] != "learned")
    notes = "; ".join(
        f"{key}: {one_line(str(value), 200)}" for key, value in lessons if key != "direction"
    )
    line = f"{_headline(run, segment)} [{notes}]" if notes else _headline(run, segment)
    told = [each for each in run.record.notes if run.kept and not holdout.is_in(each)]
    return " ".join([f"{line}.", *told]) if told else line


def _headline(run: Run, segment: Segment) -> str:
    description = one_line(run.record.description, 120)
    return f"Run {run.number}, {history.outcome(run, segment)}: {description}"


def _unjudged(session: Session) -> list[str]:
    return _items(
        f"{one_line(attempt.description, 120)} ({attempt.reason})"
        for attempt in history.unjudged(session)[:5]
    )


def _near_misses(segment: Segment) -> list[str]:
    lines = _items(_headline(run, segment) for run in history.near_misses(segment)[:4])
    return lines and ["`autoresearch restore N` brings one back; note `revisits_run=N`.", *lines]


def _ideas(files: SessionFiles) -> list[str]:
    return _items(one_line(idea, 480) for idea in reversed(read_ideas(files.ideas)))


def _items(lines: Iterable[str]) -> list[str]:
    return [f"- {_clip(one_line(line), _LINE_BYTES)}" for line in lines]


def _clip(line: str, size: int) -> str:
    encoded = line.encode()
    return line if len(encoded) <= size else encoded[: size - 3].decode(errors="ignore") + "…"
