"""Kill a run in its commit or revert: the next run makes log and git agree."""

import os
import stat
import time

import pytest
from projects import FASTER, WRONG

from pytest_autoresearch.git.repo import Repo
from pytest_autoresearch.journal import runtime
from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.process import locks
from pytest_autoresearch.sides import cache

# Loaded into the supervising process, it makes one step fail just before or after its effect.
SABOTEUR = """
import errno, importlib, os, signal
module, name, when, how = os.environ["SABOTAGE"].split()
owner = importlib.import_module("pytest_autoresearch." + module)
step = getattr(owner, name)

def sabotaged(*args, **kwargs):
    if when == "after":
        step(*args, **kwargs)
    if how == "full":
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    os.kill(os.getpid(), getattr(signal, how))

setattr(owner, name, sabotaged)
"""


def assert_log_and_git_agree(project):
    runs = project.runs
    assert [run["run"] for run in runs] == list(range(1, len(runs) + 1))
    kept = [run["candidate"] for run in runs if run["status"] == "keep"]
    assert kept == project.git("rev-list", "--reverse", "HEAD").split()[-len(kept) :]
    for run in runs:
        ref = f"refs/autoresearch/{run['session']}/{run['run']}"
        assert project.git("rev-parse", ref) == run["candidate"]
    assert project.git("status", "--porcelain", "--untracked-files=no") == ""
    assert not (project.root / ".auto/runtime/intent.json").exists()


@pytest.mark.parametrize(
    ("source", "sabotage"),
    [
        (FASTER, "workspace.commits commit before SIGKILL"),
        (FASTER, "workspace.commits commit after SIGKILL"),
        (FASTER, "workspace.commits commit after SIGTERM"),
        (FASTER, "journal.log append before full"),
        (FASTER, "journal.log append after SIGKILL"),
        (WRONG, "workspace.candidates save after SIGKILL"),
        (WRONG, "workspace.candidates forget after SIGKILL"),
        (WRONG, "workspace.candidates _remove after SIGKILL"),
        (WRONG, "workspace.candidates _remove after SIGINT"),
        (WRONG, "workspace.candidates revert after full"),
    ],
    ids=lambda value: value if len(value) < 50 and "\n" not in value else "",
)
def test_the_next_run_finishes_or_undoes_a_half_done_step(session, tmp_path, source, sabotage):
    (tmp_path / "saboteur.py").write_text(SABOTEUR)
    session.write({"lib.py": source, "added.py": "x = 1\n"})
    env = {"SABOTAGE": sabotage, "PYTHONPATH": f"{tmp_path}:{os.environ['PYTHONPATH']}"}
    code = session.run("-p", "saboteur", env=env).code
    # An interrupt that comes after the commit lets the keep be logged.
    assert code == {"SIGKILL": -9, "SIGTERM": 0, "SIGINT": 2, "full": 4}[sabotage.split()[-1]]

    session.run()
    assert_log_and_git_agree(session)
    (_, run) = session.runs
    assert run["status"] == ("keep" if source == FASTER else "checks_failed")
    assert session.git("show", f"{run['candidate']}:lib.py") == source.rstrip("\n")
    assert (session.root / "added.py").exists() == (source == FASTER)


def test_recovery_spares_what_was_edited_after_the_kill(session, tmp_path):
    (tmp_path / "saboteur.py").write_text(SABOTEUR)
    env = {
        "SABOTAGE": "workspace.candidates revert before SIGKILL",
        "PYTHONPATH": f"{tmp_path}:{os.environ['PYTHONPATH']}",
    }
    session.attempt(WRONG, "-p", "saboteur", env=env)
    session.attempt(FASTER).expect(0, "keep", "improved")
    assert [run["status"] for run in session.runs] == ["keep", "checks_failed", "keep"]
    assert_log_and_git_agree(session)


def test_while_a_loop_owns_the_tree_no_other_run_may_judge_it(session):
    with locks.hold(runtime.loop_lock_path(SessionFiles.at(session.root)), "a loop"):
        assert "autoresearch stop" in session.attempt(WRONG).expect(4, "refused", "locked").output
    assert session.read("lib.py") == WRONG


def test_a_check_that_cannot_run_in_a_copy_still_fails_the_candidate(project):
    project.configure(checks="git diff --check")
    project.baseline()
    project.attempt(FASTER + "x = 1 \n").expect(1, "checks_failed", "checks")


def test_the_cache_is_private_and_forgets_work_trees_that_are_old_gone_or_too_many(project):
    repo = Repo(project.root)
    with cache.claim(repo, "a test") as own:
        home = own.parent
    ages = {f"recent{n}": n + 1 for n in range(20)} | {"old": 30 * 86400, "gone": 0}
    for name, age in ages.items():
        (home / name).mkdir()
        (home / name / "owner").write_text(str(home / "missing" if name == "gone" else home))
        os.utime(home / name / "owner", (time.time() - age,) * 2)
    with cache.claim(repo, "a test"):
        left = {path.name for path in home.iterdir()}
    assert left == {own.name, *(f"recent{n}" for n in range(cache.MOST_WORK_TREES - 2))}
    assert stat.S_IMODE(home.stat().st_mode) == 0o700
