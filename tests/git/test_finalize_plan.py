"""Which runs go together and what each branch holds. The keeps are logged here, not measured."""

import pytest
from logs import record, run, view, view_json, write
from projects import Project

from pytest_autoresearch.finalize.groups import Group, group_runs
from pytest_autoresearch.finalize.history import read_history
from pytest_autoresearch.finalize.names import free_names
from pytest_autoresearch.finalize.plan import make_plan
from pytest_autoresearch.git.repo import Repo
from pytest_autoresearch.journal.session import Session
from pytest_autoresearch.model.errors import AutoresearchError

TOUCHED = {2: ["a"], 3: ["b"], 4: ["c"], 5: ["a", "d"], 6: ["d"]}


def text(top="top", bottom="bottom"):
    return "\n".join([top, *"12345678", bottom, ""])


@pytest.fixture
def begun(tmp_path):
    project = Project.create(tmp_path / "project", {"a.py": text(), "b.py": text()})
    record(project, 100)
    return project


def plan_of(project):
    repo = Repo(project.root)
    return make_plan(repo, read_history(repo, Session(project.root / ".auto/log.jsonl")), [])


def content(project, part, path):
    return project.git("show", f"{part.tree}:{path}") + "\n"


def test_runs_that_share_a_file_even_through_others_are_one_group():
    assert [group.runs for group in group_runs(TOUCHED)] == [(2, 5, 6), (3,), (4,)]


def test_a_file_and_the_folder_that_replaced_it_are_one_group():
    assert group_runs({2: ["util"], 3: ["util/a.py"]}) == [Group((2, 3))]


def test_a_wanted_group_brings_along_the_runs_tied_to_it():
    groups = group_runs(TOUCHED, [Group.parse(" 6, 4 : Lexer: faster")])
    assert groups == [Group((2, 4, 5, 6), "Lexer: faster"), Group((3,))]


@pytest.mark.parametrize(
    ("wanted", "message"),
    [
        (["2", "6"], "tied together through a, d"),
        (["3", "3,4"], "a run that both name"),
        (["1"], "run 1, which is not a kept change"),
        (["lexer"], "takes run numbers"),
    ],
)
def test_groups_that_cannot_be_are_refused_with_the_cause(wanted, message):
    with pytest.raises(AutoresearchError, match=message):
        group_runs(TOUCHED, [Group.parse(group) for group in wanted])


def test_branch_names_are_valid_and_avoid_those_in_use():
    taken = ["main", "autoresearch-review/faster-cafe/01-x", "autoresearch-review/Faster-cafe-2"]
    assert free_names("Faster café!", ["../$(x) @{1}.lock", "速い", "word " * 20], taken) == [
        "autoresearch-review/faster-cafe-3/01-x-1-lock",
        "autoresearch-review/faster-cafe-3/02-change",
        "autoresearch-review/faster-cafe-3/03" + "-word" * 8,
    ]


def test_additions_removals_and_odd_names_add_up_to_the_final_tree(begun):
    record(begun, 90, {"a.py": None, "new/[ü] x.bin": b"\0\xff"})
    record(begun, 80, {"b.py": text("fast")})
    plan = plan_of(begun)
    assert [part.files for part in plan.parts] == [["a.py", "new/[ü] x.bin"], ["b.py"]]
    assert (plan.whole, plan.left_out) == (begun.git("rev-parse", "HEAD^{tree}"), [])


def test_the_users_own_commits_stay_out_even_from_a_shared_file(begun):
    record(begun, 90, {"a.py": text("fast")})
    begun.commit({"a.py": text("fast", "mine"), "README": "mine"})
    record(begun, 90)
    record(begun, 80, {"a.py": text("faster", "mine")})
    begun.commit({"later.txt": "mine"})
    plan = plan_of(begun)
    (part,) = plan.parts
    assert (part.group.runs, part.files, part.mixed) == ((2, 4), ["a.py"], [])
    assert content(begun, part, "a.py") == text("faster")
    assert plan.left_out == ["README", "a.py", "later.txt"]


def test_a_fix_to_a_runs_own_lines_is_shipped_with_it_and_named(begun):
    record(begun, 90, {"a.py": text("fast")})
    begun.commit({"a.py": text("fast and right")})
    (part,) = plan_of(begun).parts
    assert content(begun, part, "a.py") == text("fast and right")
    assert "also holds your own edits to a.py" in view(begun.root, "finalize", "--dry-run").stdout


def test_runs_that_the_user_reverted_or_reset_are_not_shipped(begun):
    record(begun, 90, {"a.py": text("fast")})
    begun.git("revert", "--no-edit", "HEAD")
    record(begun, 80, {"b.py": text("fast")})
    record(begun, 70, {"c.py": text("fast")})
    begun.git("reset", "-q", "--hard", "HEAD~")
    result = view_json(begun.root, "finalize", "--dry-run")
    assert [branch["runs"] for branch in result["branches"]] == [[3]]
    assert [warning.rpartition("are ")[2] for warning in result["warnings"]] == [
        "no longer in the branch's history: 4.",
        "undone by later commits: 2.",
    ]


def test_a_dry_run_works_from_another_branch_and_creates_nothing(begun):
    start = begun.head
    record(begun, 90, {"a.py": text("fast")}, "small")
    record(begun, 40, {"a.py": text("faster")}, "large")
    begun.git("switch", "-q", "-c", "other", start)
    refs = begun.git("for-each-ref")
    result = view_json(begun.root, "finalize", "--dry-run")
    assert [branch["title"] for branch in result["branches"]] == ["large; small"]
    assert (result["base"], begun.git("for-each-ref")) == (start, refs)


def test_finalize_says_why_there_is_nothing_to_ship(begun, tmp_path):
    write(tmp_path / "project/foreign", run(1, 5), run(2, 4))
    for root, message in ((begun.root, "No experiment"), (begun.root / "foreign", "Another tool")):
        done = view(root, "finalize")
        assert (done.returncode, message in done.stderr) == (4, True)
