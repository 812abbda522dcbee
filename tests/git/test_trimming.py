"""Which hunks leave a branch, with a stand-in for the referee."""

import pytest
from projects import Project

from pytest_autoresearch.finalize.trimming import Keep, trimmed
from pytest_autoresearch.git.repo import Repo
from pytest_autoresearch.model.checks import Check, CheckResult, Outcome
from pytest_autoresearch.model.verdict import Verdict

BASE = """\
import os


class Index:
    def add(self, word):
        self.words.append(word)

    def has(self, word):
        return word in self.words


def title(text):
    first = text[0]
    rest = text[1:]
    return first.upper() + rest
"""
GAIN = [
    ("import os", "import os\nimport bisect"),
    ("word in self.words", "bisect.bisect(self.words, word)"),
]
SORTS = ("append(word)", "append(word)\n        self.words.sort()")
RENAMES = [("first = ", "head = "), ("first.upper", "head.upper")]
UNUSED = ("import os", "import os\nimport sys")
COMMENT = ("class Index:", "# An index.\nclass Index:")


def edited(*edits):
    text = BASE
    for old, new in edits:
        text = text.replace(old, new)
    return text


@pytest.fixture
def shipped(tmp_path):
    project = Project.create(tmp_path, {"lib.py": BASE})
    repo, base = Repo(tmp_path), project.head

    def shipped(*versions, clean_ups=(), searched=()):
        keeps, trials = [], []
        for number, version in enumerate(versions):
            project.commit({"lib.py": version, "tests/test_new.py": "def test(): pass"})
            keeps.append(Keep(repo.changes("HEAD~", "HEAD"), number in clean_ups))

        def trial(tree):
            trials.append(text := repo.read(tree, "lib.py").decode())
            return (
                Verdict("pass", None, "", checks=list(searched))
                if "bisect.bisect" in text
                else None
            )

        tree = trimmed(repo, base, repo.tree_of("HEAD"), keeps, trial).tree
        assert "tests/test_new.py" in repo.paths(tree)
        assert all(("head = " in text) == ("head.upper" in text) for text in trials)
        return repo.read(tree, "lib.py").decode(), len(trials)

    return shipped


def test_what_earns_nothing_goes_and_a_name_stays_with_its_use(shipped):
    assert shipped(edited(*GAIN, *RENAMES, UNUSED, COMMENT))[0] == edited(*GAIN)


@pytest.mark.parametrize(
    ("searched", "left"),
    [
        ([], [SORTS]),
        ([CheckResult(Check.OTHER_INPUTS, Outcome.PASSED, subjects=["lib.py"])], [SORTS]),
        ([CheckResult(Check.OTHER_INPUTS, Outcome.PASSED)], []),
    ],
)
def test_a_hunk_on_shared_state_goes_only_if_other_inputs_ran_it(shipped, searched, left):
    assert shipped(edited(*GAIN, SORTS), searched=searched)[0] == edited(*GAIN, *left)


def test_clean_ups_stay_and_a_keep_of_one_piece_is_not_tried_again(shipped):
    final = edited(*GAIN, *RENAMES, COMMENT)
    assert shipped(edited(*GAIN), final, clean_ups=[1]) == (final, 0)


def test_a_comment_takes_no_trial_and_stays_only_with_the_code_that_it_explains(shipped):
    explains = ("def has(self, word):", 'def has(self, word):\n        """They are sorted."""\n')
    elsewhere = ("def add(self, word):", 'def add(self, word):\n        """One more."""')
    assert shipped(edited(*GAIN, explains, elsewhere)) == (edited(*GAIN, explains), 0)
