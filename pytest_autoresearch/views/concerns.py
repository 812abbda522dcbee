"""What a person should know about a session right now, each with its remedy."""

import shlex

from pytest_autoresearch.git.position import distance, is_commit_id, position
from pytest_autoresearch.journal import keeps, runtime
from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.journal.session import STALE_FLAG, STALE_LIMIT, Session
from pytest_autoresearch.model.kinds import as_text
from pytest_autoresearch.model.proposal import COMMITTING
from pytest_autoresearch.storage import Json
from pytest_autoresearch.text import count
from pytest_autoresearch.views.loop_facts import killed_in, last_loop

_LOST = "\N{REPLACEMENT CHARACTER}"


def concerns(
    files: SessionFiles, session: Session, holder: Json | None, loop: Json | None
) -> list[str]:
    """`holder` is the note beside a run's lock, and `loop` a living loop, if there is one."""
    if holder and holder["alive"] and (loop or "changes" in holder):
        # The merge queue leaves the user's edits alone. Its log is ahead of git while it commits.
        is_landing = any(each["phase"] == COMMITTING for each in holder.get("changes", ()))
        now = [] if is_landing else _out_of_step(files, session)
    elif loop:
        now = _out_of_step(files, session)
    elif holder and holder["alive"]:
        # HEAD and the log disagree for a moment during every keep, so git is not asked now.
        now = [
            f"A run is in progress (process {holder.get('pid')}). "
            "Leave the working tree alone until it ends."
        ]
    elif iteration := killed_in(files, session):
        now = [
            f"A loop was cut short in {iteration}. Go on with `autoresearch loop --resume`, or "
            "give it up with `autoresearch stop`.",
            *_out_of_step(files, session),
        ]
    else:
        now = _cut_short(files, holder) + _out_of_step(files, session)
        if (ended := last_loop(session)) and ended.error:
            now.insert(0, f"The loop ended on an error. {ended.error}")
    return now + lasting_concerns(session) + misread(files)


def misread(files: SessionFiles) -> list[str]:
    """The user's documents that reach an agent with characters missing."""
    texts = {
        path: as_text(path.read_bytes()) for path in (files.prompt, files.ideas) if path.is_file()
    }
    return [
        f"Line {len(text[: text.index(_LOST) + 1].splitlines())} of {path.name} is not UTF-8, so "
        "an agent reads some of its characters wrongly. Save the file as UTF-8."
        for path, text in texts.items()
        if _LOST in text
    ]


def lasting_concerns(session: Session) -> list[str]:
    """Those that follow from the log alone."""
    stale = session.segment.stale
    warnings = list(session.warnings)
    if session.awaits_baseline:
        warnings.append(
            "HEAD has not been measured since a keep was reverted, so the figures only take that "
            "keep's own gain out. Run `pytest --autoresearch --autoresearch-continue`."
        )
    if stale < STALE_FLAG:
        return warnings
    remedy = (
        "Try a different kind of change (`autoresearch profile` shows where the time goes), "
        "or ship what was kept with `autoresearch finalize`."
        if stale <= STALE_LIMIT
        else "Ship what was kept with `autoresearch finalize`, or go on with "
        "`pytest --autoresearch --autoresearch-new-segment`."
    )
    return [f"Stalled: {stale} attempts in a row without a keep. {remedy}", *warnings]


def _cut_short(files: SessionFiles, holder: Json | None) -> list[str]:
    if runtime.intent_path(files).exists():
        return [
            "A run was cut short during its commit or revert. "
            "Run `pytest --autoresearch`, which finishes that step first."
        ]
    if holder:
        return [
            f"A run was cut short (last phase: {holder.get('phase')}), and the working tree is as "
            "it left it. Run `pytest --autoresearch` again."
        ]
    return []


def _out_of_step(files: SessionFiles, session: Session) -> list[str]:
    recorded = session.recorded
    if not recorded or not is_commit_id(commit := recorded.record.candidate):
        return []
    if not (head := position(files.root)):
        return []
    found = []
    if (branch := session.branch) and branch != head.branch:
        here = f"on branch {head.branch}" if head.branch else "on a detached HEAD"
        found.append(
            f"You are {here}, but the session's branch is {branch}. "
            f"Go back with `git switch {shlex.quote(branch)}`."
        )
    if waiting := keeps.waiting(files.root, session):
        found.append(keeps.how_to_merge(session, waiting))
    elif head.commit != commit:
        last = f"run {recorded.number} ({commit[:7]})"
        match distance(files.root, commit):
            case None:
                fact = f"The commit of {last} is not in this clone."
            case (0, ahead):
                fact = f"HEAD has {count(ahead, 'commit')} that the log has not seen, after {last}."
            case _:
                fact = f"HEAD does not contain the last recorded commit, that of {last}."
        found.append(
            f"{fact} To go on from here, run `pytest --autoresearch --autoresearch-continue`."
        )
    return found
