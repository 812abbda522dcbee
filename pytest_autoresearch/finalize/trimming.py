"""Take out of a branch what does not earn its gain."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from pytest_autoresearch.finalize import hunks
from pytest_autoresearch.finalize.hunks import Hunk, Piece, Texts
from pytest_autoresearch.git.repo import ABSENT, SYMLINK, Blob, Change, Repo
from pytest_autoresearch.model.checks import Check, Outcome
from pytest_autoresearch.model.testfiles import looks_like_a_test
from pytest_autoresearch.model.verdict import Verdict

# Each is a gate and a comparison.
_MOST_TRIALS = 16
# Judges a tree against the whole branch. None if it fails, or loses some of the gain.
Trial = Callable[[str], Verdict | None]


class Keep(NamedTuple):
    changes: list[Change]
    is_clean_up: bool


class Trimmed(NamedTuple):
    tree: str
    # As `path:lines`, in the session's own version.
    dropped: list[str]


def trimmed(repo: Repo, base: str, tree: str, keeps: Iterable[Keep], trial: Trial) -> Trimmed:
    changes = repo.changes(base, tree)
    texts, modes = _texts(repo, changes), {change.path: change.new.mode for change in changes}
    every = hunks.hunks_of(texts)
    doubtful = _doubtful(repo, hunks.pieces_of(texts, every), keeps)
    prose = {hunk for piece in doubtful if hunks.is_prose(texts, piece) for hunk in piece}
    code, dropped = set(every) - prose, set[Hunk]()
    pending = [[piece for piece in doubtful if prose.isdisjoint(piece)]]

    def tree_without(taken: set[Hunk]) -> str:
        return repo.edit_tree(tree, _blobs(repo, hunks.without(texts, taken), modes))

    for _ in range(_MOST_TRIALS):
        # The gain has to come from somewhere.
        while pending and (not pending[-1] or dropped.union(*pending[-1]) == code):
            pending += _halves(pending.pop())
        if not pending:
            break
        pieces = pending.pop()
        taken = dropped.union(*pieces)
        verdict, own = trial(tree_without(taken)), taken - dropped
        if verdict and (
            _is_shown_alike(verdict, own) or not hunks.shares_state(texts, own, code - taken)
        ):
            dropped = taken
        else:
            pending += _halves(pieces)
    # A comment goes or stays with the code that it explains.
    left = code - dropped
    dropped |= {hunk for hunk in prose if left and not hunks.explained_by(texts, hunk, left)}
    return Trimmed(
        tree_without(dropped), [str(hunk) for hunk in every if hunk in dropped and hunk.marks]
    )


def _halves(pieces: list[Piece]) -> list[list[Piece]]:
    middle = len(pieces) // 2
    return [pieces[middle:], pieces[:middle]] if middle else []


def _is_shown_alike(verdict: Verdict, taken: set[Hunk]) -> bool:
    """Whether other inputs ran the lines that are back, and the two agreed."""
    paths = {hunk.path for hunk in taken}
    searches = (each for each in verdict.checks if each.check == Check.OTHER_INPUTS)
    return any(
        each.outcome == Outcome.PASSED and paths.isdisjoint(each.subjects) for each in searches
    )


def _doubtful(repo: Repo, pieces: list[Piece], keeps: Iterable[Keep]) -> list[Piece]:
    """All but the clean-ups, and the pieces that were measured alone when they were kept."""
    settled: set[Piece] = set()
    for keep in keeps:
        marks = {mark for hunk in hunks.hunks_of(_texts(repo, keep.changes)) for mark in hunk.marks}
        own = [piece for piece in pieces if any(hunk.marks & marks for hunk in piece)]
        settled.update(own if keep.is_clean_up or len(own) == 1 else ())
    return [piece for piece in pieces if piece not in settled]


def _texts(repo: Repo, changes: Iterable[Change]) -> Texts:
    """Of the modules that were edited. Tests, and files that come or go, stay as they are."""
    return {
        path: (repo.raw("cat-file", "blob", old.sha), repo.raw("cat-file", "blob", new.sha))
        for path, old, new in changes
        if path.endswith(".py")
        and not looks_like_a_test(path)
        and {old.mode, new.mode}.isdisjoint((ABSENT, SYMLINK))
    }


def _blobs(repo: Repo, texts: Mapping[str, bytes], modes: Mapping[str, str]) -> dict[str, Blob]:
    return {
        path: Blob(modes[path], repo.run("hash-object", "-w", "--stdin", stdin=text))
        for path, text in texts.items()
    }
