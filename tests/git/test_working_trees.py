"""In any state of the repository a run does exactly the right thing, or refuses untouched."""

import shutil
import subprocess
import sys

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from projects import FASTER, PLUGINS, SLOWER, TESTS, WRONG, Project, isolate, library

from pytest_autoresearch.git.repo import Repo
from pytest_autoresearch.model.errors import Refusal
from pytest_autoresearch.workspace import candidates, snapshot

ODD_NAMES = ["with space.py", "café.py", "-dash.py", "[a].py", "st*r.py", 'quo"te\n.py']
USERS_OWN = {"notes.txt": "ideas", ".env": "SECRET=1", "run.log": "output", "pkg/debug.log": "x"}
USERS_OWN |= {".ipynb_checkpoints/a-checkpoint.py": "a = 0", ".#a.py": "an editor's lock"}
USERS_OWN |= {"pkg/server.pem": "a key", "pkg/prod.env": "SECRET=1", "pkg/dump.json": "{}"}
COMMITTED = {
    "a.py": "a = 1\n",
    "old.py": "old = 1\n",
    "gone.py": "gone = 1\n",
    "tool.sh": "true\n",
    "was_file": "file\n",
    "was_folder/inner.py": "inner = 1\n",
    "partly.py": "partly = 1\n",
    "pkg/__init__.py": "",
    ".gitignore": "__pycache__/\nlocal_settings.py\nmalformed\\\n",
    ".gitattributes": "*.lossy filter=lossy\n*.crlf text\n",
    "data.lossy": "kept\n",
    "lines.crlf": "one\n",
}


def committed_project(root, init=()):
    project = Project.create(root, init=init)
    project.git("config", "filter.lossy.clean", "grep -v dropped")
    project.commit(COMMITTED)
    project.write({"local_settings.py": "ignored = 1\n", "scratch.py": "mine = 1\n"})
    return project


def make_every_kind_of_edit(project):
    """Returns the paths that belong to the candidate."""
    project.write(dict.fromkeys(ODD_NAMES, "odd = 1\n") | USERS_OWN)
    project.git("mv", "old.py", "renamed.py")
    project.write({"gone.py": None, "was_file": None, "partly.py": "partly = 2\n"})
    project.write({"staged.txt": "staged", "intended.txt": "intended"})
    project.git("add", "partly.py", "staged.txt")
    project.git("add", "-N", "intended.txt")
    shutil.rmtree(project.root / "was_folder")
    project.write({"was_folder": "now a file"})
    project.git("add", "was_folder")
    (project.root / "tool.sh").chmod(0o755)
    (project.root / "link.py").symlink_to("a.py")
    edits = {
        "partly.py": "partly = 'pkg/table.json', 'pkg/server.pem'\n",
        "was_file/inner.py": "inner = 2\n",
        "pkg/table.json": "{}",
        ".gitignore": "__pycache__/\n",
        "data.lossy": b"kept\ndropped\nnew\n",
        "lines.crlf": b"one\r\ntwo\r\n",
    }
    project.write(edits)
    subprocess.run(["git", "init", "-q", project.root / "nested"], check=True)
    project.write({"nested/theirs.py": "theirs = 1\n"})
    return {
        *ODD_NAMES,
        *edits,
        *("old.py", "renamed.py", "gone.py", "was_file", "staged.txt", "intended.txt"),
        *("was_folder", "was_folder/inner.py", "tool.sh", "link.py", "lib.py"),
    }


def test_a_keep_commits_every_kind_of_edit_and_nothing_of_the_users_own(tmp_path):
    project = committed_project(tmp_path / "project")
    project.baseline()
    expected = make_every_kind_of_edit(project)
    project.write({"lib.py": FASTER})
    before = project.files()

    result = project.run().expect(0, "keep", "improved")
    changed = project.git("show", "--format=", "--name-only", "--no-renames", "-z")
    assert set(changed.split("\0")) - {""} == set(result.entry["files"]) == expected
    assert project.files() == before
    assert project.git("diff-index", "--name-only", "HEAD") == ""
    assert "notes.txt" in result.output
    assert "`git add`" in result.output


def test_a_revert_takes_back_every_kind_of_edit_and_restore_returns_each_byte(tmp_path):
    project = committed_project(tmp_path / "project")
    project.baseline()
    clean = project.files()
    make_every_kind_of_edit(project)
    project.write({"lib.py": WRONG})
    edited = project.files()

    entry = project.run().expect(1, "checks_failed", "tests").entry
    own = {name: edited[name] for name in (*USERS_OWN, "nested/theirs.py")}
    assert project.files() == clean | own
    assert project.git("status", "--porcelain", "--untracked-files=no") == ""
    ref = candidates.ref_for(entry["session"], 2)
    assert project.git("show", f"{ref}-staged:partly.py") == "partly = 2"
    assert ".env" not in project.git("ls-tree", "-r", "--name-only", ref)

    project.git("gc", "-q", "--prune=now")
    restored = project.cli("restore", "2")
    assert restored.code == 0, restored.output
    assert project.files() == edited


def test_older_files_that_were_staged_outlast_a_revert_and_rejoin_on_restore(tmp_path):
    project = committed_project(tmp_path / "project")
    project.write({"lib.py": WRONG})
    project.baseline("--autoresearch-new-segment")
    project.git("add", "-f", "scratch.py", "local_settings.py")
    before = project.files()
    project.run().expect(1, "checks_failed", "tests")
    assert (project.files().keys(), project.status) == (before.keys(), "?? scratch.py")

    assert project.cli("restore", "2").code == 0
    assert project.status.splitlines() == [" M lib.py", "A  local_settings.py", "A  scratch.py"]
    project.git("stash")


def shallow(project):
    clone = Project(project.root.with_name("clone"))
    project.git("clone", "-q", "--depth=1", project.root.as_uri(), clone.root)
    return clone


def linked_worktree(project):
    linked = Project(project.root.with_name("linked"))
    project.git("worktree", "add", "-q", linked.root)
    return linked


def with_git(*command):
    def arrange(project):
        project.git(*command)
        return project

    return arrange


@pytest.mark.parametrize(
    ("init", "arrange"),
    [
        (["--object-format=sha256"], with_git("update-index", "--index-version=4")),
        ([], with_git("sparse-checkout", "set", "--sparse-index", "tests")),
        ([], with_git("update-index", "--split-index")),
        ([], with_git("checkout", "-q", "--detach")),
        ([], with_git("config", "core.autocrlf", "true")),
        ([], shallow),
        ([], linked_worktree),
    ],
    ids=[
        "sha256, index v4",
        "sparse",
        "split index",
        "detached",
        "autocrlf",
        "shallow",
        "worktree",
    ],
)
def test_the_loop_works_in_each_kind_of_repository(tmp_path, init, arrange):
    project = Project.create(tmp_path / "project", init=init)
    project.commit({"elsewhere/file.py": "x = 1\n"})
    project = arrange(project)
    project.baseline()
    project.attempt(FASTER).expect(0, "keep", "improved")
    assert project.git("show", "--format=", "--name-only") == "lib.py"
    project.attempt(WRONG).expect(1, "checks_failed", "tests")
    assert (project.read("lib.py"), project.status) == (FASTER, "")


def conceal(project):
    project.git("update-index", "--assume-unchanged", "a.py")
    project.write({"a.py": "a = 'local'\n"})


def begin_merge(project):
    (project.root / ".git/MERGE_HEAD").write_text(project.head + "\n")


def untrack_but_keep(project):
    project.git("rm", "-q", "--cached", "tool.sh")
    project.write({"tool.sh": "precious\n"})


def bury_notes(project):
    project.write({"was_file": None})
    project.write({"was_file/notes.txt": "precious"})


REFUSED_STATES = {
    "assume-unchanged": (conceal, "--no-assume-unchanged"),
    "merge": (begin_merge, "git merge --abort"),
    "rebase": (lambda p: (p.root / ".git/rebase-merge").mkdir(), "git rebase --abort"),
    "index.lock": (lambda p: (p.root / ".git/index.lock").touch(), "index.lock"),
    "untracked but kept": (untrack_but_keep, "tool.sh is untracked"),
    "notes where a file was": (bury_notes, "was_file/notes.txt"),
}


def test_unsafe_states_are_refused_with_the_way_out(tmp_path):
    recorded = committed_project(tmp_path / "recorded")
    recorded.baseline()
    for name, (arrange, advice) in REFUSED_STATES.items():
        project = Project(shutil.copytree(recorded.root, tmp_path / name))
        project.write({"lib.py": WRONG})
        arrange(project)
        before = project.files(), project.head, project.git("for-each-ref")
        result = project.run().expect(4, "refused", "git_state")
        assert advice in result.entry["message"]
        assert (project.files(), project.head, project.git("for-each-ref")) == before
        assert project.log[-1]["type"] == "refusal"


def test_no_repository_no_commit_and_no_git_are_refused(tmp_path):
    project = Project(tmp_path / "bare")
    project.write({"pytest.ini": ""})
    assert "git init" in project.run().expect(4, "refused", "git_state").entry["message"]
    project.git("init", "-q")
    assert "no commit yet" in project.run().expect(4, "refused", "git_state").entry["message"]
    without_git = project.run(
        env={"PATH": str(tmp_path), "PYTEST_PLUGINS": PLUGINS}, python=sys.executable
    ).expect(4, "refused", "git_state")
    assert "git was not found" in without_git.entry["message"]


def test_a_project_in_a_subfolder_leaves_its_siblings_edit_alone(tmp_path):
    files = {"app/lib.py": library(), "app/tests/test_lib.py": TESTS, "sibling/code.py": "x = 1\n"}
    repo = Project.create(tmp_path / "mono", files | {"app/pytest.ini": "[pytest]\npythonpath=."})
    app = Project(repo.root / "app")
    app.baseline()
    repo.write({"sibling/code.py": "x = 2\n"})
    app.attempt(FASTER).expect(4, "refused", "out_of_scope")
    repo.git("checkout", "sibling")
    assert app.run().expect(0, "keep", "improved").entry["files"] == ["app/lib.py"]


def test_inside_a_git_hook_it_compares_but_does_not_commit(session):
    hook = {"GIT_DIR": ".git", "GIT_INDEX_FILE": ".git/index"}
    session.attempt(SLOWER, env=hook).expect(4, "refused", "git_state")
    assert session.run("--autoresearch-base=HEAD", env=hook).entry["regression"]
    assert session.status == " M lib.py"


def install_hook(project, script, name="pre-commit"):
    project.write({f".git/hooks/{name}": f"#!/bin/sh\n{script}\n"})
    (project.root / ".git/hooks" / name).chmod(0o755)


def test_a_hook_may_rewrite_the_message(session):
    install_hook(session, 'echo rewritten > "$1"', "prepare-commit-msg")
    entry = session.attempt(FASTER).expect(0, "keep", "improved").entry
    assert (session.head, session.status) == (entry["candidate"], "")


@pytest.mark.parametrize(
    "arrange",
    [
        lambda p: install_hook(p, "echo no >&2; exit 1"),
        lambda p: install_hook(p, "echo '# formatted' >> lib.py; git add lib.py"),
        lambda p: install_hook(p, "echo '# formatted' >> lib.py"),
        lambda p: [
            p.git("config", *c) for c in [("commit.gpgsign", "1"), ("gpg.program", "false")]
        ],
        lambda p: p.git("config", "user.name", ""),
    ],
    ids=["hook fails", "hook stages an edit", "hook edits", "signing fails", "no user.name"],
)
def test_a_failed_or_altered_commit_is_no_keep(session, arrange):
    head = session.head
    arrange(session)
    session.attempt(FASTER).expect(4, "refused", "commit_failed")
    assert (session.head, len(session.runs), session.status) == (head, 1, " M lib.py")
    assert session.read("lib.py").startswith(FASTER)


@pytest.mark.parametrize(
    "meddling",
    ["echo '# newer' >> lib.py", "git commit -qm mine --allow-empty", "git checkout -qb other"],
)
def test_a_repository_that_changes_during_the_run_is_left_alone(project, meddling):
    project.configure(checks='sh -c "${MEDDLING:-true}"')
    project.baseline()
    project.attempt(SLOWER, env={"MEDDLING": meddling}).expect(4, "refused", "tree_changed")
    assert project.read("lib.py").startswith(SLOWER)
    assert len(project.runs) == 1


def test_a_candidate_that_a_test_overwrites_is_still_under_a_ref(session):
    source = library(body="open('lib.py', 'w').write('def work(n): return n * 2')")
    message = session.attempt(source).expect(4, "refused", "tree_changed").entry["message"]
    ref = message.split("`")[1]
    assert session.git("show", f"{ref}:lib.py") == source.rstrip("\n")


def test_restore_merges_with_later_commits_and_spares_newer_edits(project):
    padding = "\n" * 10
    project.commit({"lib.py": "A = 1" + padding + library()})
    project.baseline()
    project.attempt("A = 1" + padding + WRONG).expect(1, "checks_failed", "tests")
    project.write({"lib.py": "A = 2" + padding + library()})
    refused = project.cli("restore", "2")
    assert (refused.code, "newer edits" in refused.output) == (4, True)
    project.commit({})
    assert project.cli("restore", "2").code == 0
    assert project.read("lib.py") == "A = 2" + padding + WRONG


NAMES = st.sampled_from(
    [*COMMITTED, *ODD_NAMES, *USERS_OWN, "was_file/x.py", "was_folder", "n/n.py"]
)
EDITS = st.tuples(
    st.sampled_from(["write", "stage", "delete", "link", "chmod", "untrack"]),
    NAMES,
    st.binary(max_size=8) | st.just(b"dropped\r\nline\r\n"),
)


def apply_edit(project, kind, name, content):
    path = project.root / name
    if any(parent.is_file() or parent.is_symlink() for parent in path.parents):
        return
    if kind == "chmod" and path.is_file():
        path.chmod(0o755)
    elif kind == "untrack":
        project.git("--literal-pathspecs", "rm", "-qrf", "--cached", "--ignore-unmatch", "--", name)
    elif kind != "chmod":
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(True)
        path.parent.mkdir(exist_ok=True)
        if kind == "link":
            path.symlink_to("a.py")
        elif kind != "delete":
            path.write_bytes(content)
        if kind == "stage":
            project.git("--literal-pathspecs", "add", "-f", "--", name)


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        isolate(patch, folder := tmp_path_factory.mktemp("template"))
        return committed_project(folder / "project").root


@settings(
    max_examples=60,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(edits=st.lists(EDITS, min_size=1, max_size=8))
def test_after_any_edits_and_a_revert_every_byte_comes_back(template, tmp_path_factory, edits):
    project = Project(shutil.copytree(template, tmp_path_factory.mktemp("random") / "project"))
    project.git("update-index", "--refresh")
    for edit in edits:
        apply_edit(project, *edit)
    before, repo, is_users_own = project.files(), Repo(project.root), {"scratch.py"}.__contains__
    try:
        taken = snapshot.take(repo, is_users_own)
    except Refusal:
        assert project.files() == before
        return
    commit = candidates.save(repo, "refs/autoresearch/s/2", taken, "saved")
    candidates.revert(repo, taken.changes)
    assert snapshot.take(repo, is_users_own).changes == []
    candidates.restore(repo, "refs/autoresearch/s/2", taken.head, commit)
    assert project.files() == before
