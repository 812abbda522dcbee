"""The merge queue and `try`, in this process, with real git and a fake referee."""

import errno
import functools
import os
import re
import shlex
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from fake_referee import FakeReferee, sizes
from scripted_agents import assert_in_agreement, entries

from pytest_autoresearch.agents.loop_limits import Limits
from pytest_autoresearch.agents.loop_state import Options, State
from pytest_autoresearch.agents.roster import Roster
from pytest_autoresearch.agents.trying import try_all
from pytest_autoresearch.git.repo import Blob, GitError, Repo
from pytest_autoresearch.journal import log
from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.journal.session import Session
from pytest_autoresearch.journal.standing import read_session
from pytest_autoresearch.model.errors import AutoresearchError
from pytest_autoresearch.model.proposal import Proposal
from pytest_autoresearch.run import queueing
from pytest_autoresearch.run.configuration import read_configuration
from pytest_autoresearch.views.markdown_report import markdown_report
from pytest_autoresearch.views.overview import overview
from pytest_autoresearch.views.totals import totals
from pytest_autoresearch.workspace import candidates, commits, following


class Killed(BaseException):
    pass


class Bench:
    """A project, with what it takes to send it changes."""

    def __init__(self, project):
        self.project, self.files = project, SessionFiles.at(project.root)
        self.referee, self.said = FakeReferee(project.root), []

    def queue(self, **options):
        return queueing.open_queue(self.files, "main", 1, None, self.said.append, **options)

    def proposal(self, files, base=None):
        repo, base = Repo(self.project.root), base or self.project.head
        blobs = {
            path: Blob("100644", repo.run("hash-object", "-w", "--stdin", stdin=text.encode()))
            for path, text in files.items()
        }
        return Proposal(base, repo.commit(repo.edit_tree(base, blobs), base, "-"), " ".join(files))

    def submit(self, *changes):
        """One after another, in one queue."""
        with self.queue() as queue:
            return [queue.submit(self.proposal(each, queue.writer.tip())) for each in changes]

    def submit_together(self, *changes):
        """All win on one base, and get in line in this order before any lands."""
        referee = self.referee
        with self.queue() as queue, ThreadPoolExecutor(len(changes)) as pool:
            trials = [queue.screen(self.proposal(each), queue.writer.tip()) for each in changes]
            # With a keep under them, even the first has to be judged again, and can be held up.
            queue.submit(self.proposal(sizes(c=90)))
            asked, landings = len(referee.jobs), []

            def wait_for(jobs):
                with referee.has_been_asked:
                    assert referee.has_been_asked.wait_for(lambda: len(referee.jobs) >= jobs, 60)

            referee.meanwhile = lambda _: wait_for(asked + len(changes))
            for trial in trials:
                landings.append(pool.submit(queue.conclude, trial))
                wait_for(asked + len(landings))
            return [landing.result() for landing in landings]

    def patch(self, name, files):
        diff = self.project.git("diff", "HEAD", self.proposal(files).commit)
        (path := self.project.root.parent / name).write_text(f"{diff}\n")
        return path

    def tried(self, *names, dry_run=False):
        found, _ = try_all(self.files, list(map(str, names)), 2, None, dry_run, self.said.append)
        return [(each.description.rpartition("/")[2], each.reason) for each in found]

    def hook(self, script, path=".git/hooks/pre-commit"):
        self.project.write({path: f"#!/bin/sh\n{script}\n"})
        (self.project.root / path).chmod(0o755)

    @property
    def status(self):
        return overview(self.files)


def configuration_once(found, *place):
    """No test here changes it, and reading it is a start of pytest."""
    found[:] = found or [read_configuration(*place)]
    return found[0]


@pytest.fixture
def bench(project, monkeypatch):
    project.commit(sizes(a=100, b=100, c=100) | {"README": "About\n"})
    bench = Bench(project)
    # Reading pytest's configuration would load the stand-ins into this process.
    monkeypatch.setenv("PYTEST_PLUGINS", os.environ["PYTEST_PLUGINS"].partition(",stand_ins")[0])
    monkeypatch.setattr(queueing, "LocalExecutor", lambda *_: bench.referee)
    monkeypatch.setattr(queueing, "read_configuration", functools.partial(configuration_once, []))
    return bench


def reasons(outcomes):
    return [outcome.reason for outcome in outcomes]


def test_the_views_see_what_is_judged_again_and_what_waits(bench):
    def phases():
        return [
            (each["description"], each["phase"]) for each in bench.status["running"]["activity"]
        ]

    with bench.queue() as queue:
        first, second = (bench.proposal(each) for each in (sizes(a=50), sizes(b=50)))
        trials = [queue.screen(each, queue.writer.tip()) for each in (first, second)]
        assert phases() == [(name, "won, waiting for its turn") for name in ("a.py", "b.py")]
        queue.conclude(trials[0])
        seen = []
        bench.referee.meanwhile = lambda _: seen.extend(phases())
        queue.conclude(trials[1])
        assert (seen, phases()) == ([("b.py", "judged again on the newest keep: measuring")], [])
        assert bench.status["warnings"] == []


def test_gains_that_land_together_multiply_and_history_stays_linear(bench, project):
    outcomes = bench.submit_together(sizes(a=50), sizes(b=50))

    assert reasons(outcomes) == ["improved"] * 2
    expected = [100 * ratio ** (1 / 3) for ratio in (1, 0.9, 0.45, 0.225)]
    assert [run["metric"] for run in project.runs] == pytest.approx(expected, rel=1e-4)
    assert bench.status["total_ratio"] == pytest.approx(0.225 ** (1 / 3), rel=1e-4)
    chain = project.git("rev-list", "--reverse", "HEAD").split()[-4:]
    assert [run["candidate"] for run in project.runs] == chain
    assert [run["base"] for run in project.runs[1:]] == chain[:-1]
    assert_in_agreement(project)
    # Judged beside the first, the second answers for that one's losses too.
    assert bench.referee.jobs[-1].anchor.ratios["tests/test_lib.py::test_a"] == 0.5
    assert bench.referee.jobs[-1].recorded is None


def test_an_undone_keep_takes_only_its_own_gain_out_of_the_totals(bench, project):
    bench.submit(sizes(a=50), sizes(b=80), sizes(c=90))
    project.git("revert", "--no-edit", "HEAD~2")
    for is_measured in (False, True):
        expected, session = (0.8 * 0.9) ** (1 / 3), read_session(bench.files)
        assert bench.status["total_ratio"] == pytest.approx(expected, rel=1e-4)
        assert bench.status["best"] == pytest.approx(100 * expected, rel=1e-4)
        total = totals(session)
        assert [row["ratio"] for row in total["benchmarks"].values()] == pytest.approx(
            [1, 0.8, 0.9]
        )
        assert total["without"] == ([] if is_measured else [2])
        assert ("without the reverted run 2" in markdown_report(session)) != is_measured
        bench.submit()


def test_gains_in_one_benchmark_are_not_taken_to_multiply_and_a_baseline_ends_the_guess(
    bench, project
):
    project.commit({"a.py": "SIZE = 100\n" + "\n" * 9 + "PART = 0\n"})
    bench.referee.sizes = lambda source: sum(map(int, re.findall(r"-?\d+", source)))
    bench.submit({"a.py": project.read("a.py").replace("100", "70")})
    bench.submit({"a.py": project.read("a.py").replace("PART = 0", "PART = -30")})
    project.git("revert", "--no-edit", "HEAD~")
    row = totals(read_session(bench.files))["benchmarks"]["tests/test_lib.py::test_a"]
    assert (row["candidate"], row["interval"]) == (pytest.approx(70), None)
    assert bench.status["best"] > 100 * 0.6 ** (1 / 3)
    bench.submit()
    assert (bench.status["best"], bench.status["best_run"]) == (project.runs[-1]["metric"], 4)


@pytest.mark.parametrize("then", ["edited", "made again", "squashed"])
def test_a_dropped_keep_stays_dropped_whatever_becomes_of_its_file(bench, project, then):
    bench.submit(sizes(a=50))
    project.git("reset", "--hard", "HEAD~")
    if then == "made again":
        bench.submit(sizes(a=50))
    else:
        project.commit(sizes(a=90) if then == "edited" else sizes(a=50, b=99))
    assert read_session(bench.files).run(2).is_reverted == (then != "squashed")


@pytest.mark.parametrize("undo", [("revert", "--no-edit", "HEAD"), ("reset", "--hard", "HEAD~")])
def test_an_undone_keep_reaches_no_target(bench, project, undo):
    bench.submit(sizes(a=50))
    limits = Limits(bench.files, State(Options(["agent"], target="85"), "", "main", Roster([])))
    assert limits.reached(Session(bench.files.log)) == "the target is reached"
    project.git(*undo)
    assert limits.reached(Session(bench.files.log)) is None


@pytest.mark.parametrize("is_code", [True, False])
def test_no_total_spans_code_that_changed_unmeasured_between_segments(bench, project, is_code):
    first = project.head
    bench.submit(sizes(a=50))
    # A change to the benchmarks' file opens a segment.
    tests = {"tests/test_lib.py": project.read("tests/test_lib.py") + "# more\n"}
    second = project.commit(tests | (sizes(c=900) if is_code else {}))
    bench.submit(sizes(b=80))
    total, both = totals(read_session(bench.files)), pytest.approx(0.4 ** (1 / 3), rel=1e-4)
    assert (total["base"], total["ratio"], bench.status["total_ratio"]) == (
        (second, pytest.approx(0.8 ** (1 / 3), rel=1e-4), None) if is_code else (first, both, both)
    )


def test_a_winner_is_judged_anew_when_one_ahead_of_it_does_not_land(bench, project):
    outcomes = bench.submit_together(
        sizes(a=10), sizes(b=10), {"c.py": "SIZE = 90\n", "b.py": "SIZE = 10\n", "new": ""}
    )
    assert reasons(outcomes) == ["improved", "tests", "tests"]
    assert [run["base"] for run in project.runs[3:]] == [project.head] * 2
    assert_in_agreement(project)


@pytest.mark.parametrize(
    ("second", "reason"),
    [(sizes(a=10), "no_change"), (sizes(b=10), "tests"), (sizes(a=11), "conflict")],
    ids=["same idea", "break each other", "conflict"],
)
def test_of_two_that_exclude_each_other_one_is_kept(bench, project, second, reason):
    with bench.queue() as queue:
        trials = [queue.screen(bench.proposal(c), project.head) for c in (sizes(a=10), second)]
        assert reasons(map(queue.conclude, trials)) == ["improved", reason]
    assert_in_agreement(project)
    if reason == "conflict":
        assert project.git("show", f"{project.log[-1]['saved'][0]}:a.py") == "SIZE = 11"


def test_a_run_of_losers_does_not_cost_a_winner_but_the_limit_on_experiments_does(bench, project):
    (loser,) = bench.submit(sizes(a=200))
    log.append(bench.files.log, *[loser] * 25)
    project.write({".auto/config.json": '{"maxIterations": 27}'})
    assert reasons(bench.submit(sizes(a=80), sizes(b=80))) == ["improved", "limit_reached"]


def test_keeps_wait_while_they_would_touch_an_edit_and_outlast_a_new_start(bench, project):
    head = project.head
    project.write({"a.py": "SIZE = 100  # mine\n"})
    bench.submit(sizes(a=60), sizes(b=70))
    assert (project.head, project.read("a.py")) == (head, "SIZE = 100  # mine\n")
    assert "would overwrite your a.py" in bench.said[-1]

    project.git("checkout", "a.py")
    project.commit({"README": "More\n"})
    bench.submit(sizes(c=80))
    (warning,) = bench.status["warnings"]
    assert "3 keeps not yet in your checkout" in warning
    assert "3 keeps not yet" in project.cli("finalize", "--dry-run").output
    assert "3 keeps not yet" in project.run().expect(4, "refused", "git_state").entry["message"]

    project.git(*shlex.split(warning.partition("run `")[2].partition("`")[0])[1:])
    assert [project.read(f"{name}.py") for name in "abc"] == [*sizes(a=60, b=70, c=80).values()]
    assert reasons(bench.submit(sizes(a=50))) == ["improved"]
    assert_in_agreement(project)


def test_waiting_keeps_follow_once_the_edit_is_gone(bench, project):
    project.write({"new.py": "mine"})
    bench.submit(sizes(a=60) | {"new.py": ""})
    assert project.read("new.py") == "mine"
    project.write({"new.py": None})
    bench.submit()
    assert_in_agreement(project)
    assert "kept" not in project.git("for-each-ref", "--format=%(refname)")


@pytest.mark.parametrize("has_waited", [False, True], ids=["followed", "merged by hand"])
def test_a_keep_that_the_user_dropped_does_not_come_back(bench, project, has_waited):
    project.write({"a.py": "# mine"} if has_waited else {})
    (keep,) = bench.submit(sizes(a=60))
    project.git("checkout", "a.py")
    project.git("merge", "-q", keep.candidate)
    project.git("reset", "-q", "--hard", "HEAD~")
    bench.submit(sizes(b=50))
    assert project.read("a.py") == "SIZE = 100\n"
    assert bench.status["total_ratio"] == pytest.approx(0.5 ** (1 / 3), rel=1e-4)
    assert_in_agreement(project)


def test_an_open_queue_goes_on_from_what_the_user_commits_or_drops(bench, project):
    with bench.queue() as queue:
        queue.submit(bench.proposal(sizes(a=60)))
        winner = queue.screen(bench.proposal(sizes(b=70)), project.head)
        project.git("reset", "-q", "--hard", "HEAD~")
        project.commit({"README": "More\n"})
        queue.conclude(winner)
        assert (project.read("a.py"), project.read("b.py")) == (*sizes(a=100, b=70).values(),)
        assert_in_agreement(project)

        red = project.commit(sizes(a=1, c=1))
        assert queue.submit(bench.proposal(sizes(b=50), "HEAD~")).status == "keep"
    assert project.head == red
    assert any("Going on from the last keep" in line for line in bench.said)
    assert "you have committed to main meanwhile" in bench.said[-1]


def test_waiting_keeps_do_not_bring_back_a_dropped_one_under_them(bench, project):
    project.write({"b.py": "# mine"})
    bench.submit(sizes(a=60), sizes(b=70))
    project.git("reset", "-q", "--hard", "HEAD~")
    with pytest.raises(AutoresearchError, match="git cherry-pick") as refusal:
        bench.submit()
    project.git(*shlex.split(str(refusal.value).split("`")[1])[1:])
    bench.submit()
    assert (project.read("a.py"), project.read("b.py")) == (*sizes(a=100, b=70).values(),)
    assert_in_agreement(project)


def test_an_uncommitted_edit_opens_no_segment_and_forgives_no_loss(bench, project):
    bench.submit(sizes(a=50, b=104))
    project.commit({"NOTES": ""})
    project.write({"README": "Uncommitted\n"})
    bench.tried(bench.patch("more", sizes(c=50, b=108)))
    assert [run["segment"] for run in project.runs] == [0] * 4
    anchor = bench.referee.jobs[-1].anchor
    assert anchor.commit == project.runs[0]["candidate"]
    assert anchor.ratios["tests/test_lib.py::test_b"] == pytest.approx(1.04)
    assert project.status == " M README"


def test_a_commit_that_imports_an_untracked_module_is_refused(bench, project):
    project.write({"helper.py": ""})
    (attempt,) = bench.submit({"a.py": "import helper\nSIZE = 60\n"})
    assert (attempt.reason, "imports helper.py" in attempt.message) == ("out_of_scope", True)
    assert_in_agreement(project)


def test_a_keep_goes_through_the_users_hooks_which_see_its_files(bench, project, tmp_path):
    project.commit({".gitignore": "tools/\n"})
    project.git("config", "core.hooksPath", "tools/hooks")
    bench.hook("cat a.py; git diff --cached --name-only", "tools/lint")
    bench.hook(f"tools/lint > {tmp_path}/seen", "tools/hooks/pre-commit")
    bench.hook('echo "Ticket: 7" >> "$1"', "tools/hooks/commit-msg")
    project.write({"b.py": "SIZE = 100  # mine\n"})
    bench.submit(sizes(a=60))

    assert (tmp_path / "seen").read_text() == "SIZE = 60\na.py\n"
    assert project.git("log", "-1", "--format=%an %B").split()[::-1][:2] == ["7", "Ticket:"]
    assert (project.head, project.status) == (project.runs[-1]["candidate"], " M b.py")
    assert len(project.git("worktree", "list").splitlines()) == 1


@pytest.mark.parametrize(
    "arrange",
    [
        lambda bench: bench.hook("echo no >&2; exit 1"),
        lambda bench: bench.hook("echo '# formatted' >> a.py; git add a.py"),
        lambda bench: bench.hook("echo '# formatted' >> a.py"),
        lambda bench: [
            bench.project.git("config", *setting)
            for setting in [("commit.gpgsign", "1"), ("gpg.program", "false")]
        ],
    ],
    ids=["hook fails", "hook stages an edit", "hook edits", "signing fails"],
)
def test_a_failed_or_altered_commit_is_no_keep(bench, project, arrange):
    arrange(bench)
    (attempt,) = bench.submit(sizes(a=60))
    assert (attempt.reason, len(project.runs), project.status) == ("commit_failed", 1, "")
    assert project.git("show", f"{attempt.saved[0]}:a.py") == "SIZE = 60"
    assert_in_agreement(project)


@pytest.mark.parametrize(
    ("module", "step", "when"),
    [
        (commits, "commit", "before"),
        (commits, "commit", "after"),
        (following, "follow", "before"),
        (following, "follow", "after"),
        (log, "append", "before"),
        (log, "append", "after"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_next_try_finishes_or_undoes_a_half_done_keep(bench, project, module, step, when):
    bench.submit()
    patch, real, calls = bench.patch("good", sizes(a=60)), getattr(module, step), []

    def cut_short(*args):
        calls.append(real(*args) if when == "after" and not calls else None)
        raise Killed

    with pytest.MonkeyPatch.context() as sabotage, pytest.raises(Killed):  # noqa: PT012
        sabotage.setattr(module, step, cut_short)
        bench.tried(patch)
    bench.tried(patch)

    assert [run["status"] for run in project.runs] == ["keep", "keep"]
    assert project.read("a.py") == "SIZE = 60\n"
    assert_in_agreement(project)


@pytest.mark.parametrize("stays_full", [False, True])
def test_a_full_disk_leaves_no_half_change_and_blames_no_one(bench, project, stays_full):
    bench.submit()
    patch, real, full = bench.patch("good", sizes(a=60, b=70)), Repo.run, os.strerror(errno.ENOSPC)

    def run(repo, *args, **options):
        if args[0] == "merge":
            project.write({"a.py": "SIZE = 60\n", "b.py": "SIZ"})
            raise GitError("merge", full)
        return real(repo, *args, **options)

    def revert(*_):
        raise GitError("checkout-index", full)

    with pytest.MonkeyPatch.context() as sabotage, suppress(AutoresearchError):
        sabotage.setattr(Repo, "run", run)
        if stays_full:
            sabotage.setattr(candidates, "revert", revert)
        bench.tried(patch)
        assert (stays_full, project.status, full in bench.said[-1]) == (False, "", True)
    bench.submit()

    assert (project.read("b.py"), len(project.runs)) == ("SIZE = 70\n", 2)
    assert not any("overwrite your" in line for line in bench.said)
    assert_in_agreement(project)


def test_try_ranks_patches_and_refs_and_keeps_the_better_of_two(bench, project):
    changes = {"worse": sizes(b=150), "good": sizes(a=80), "best": sizes(a=60)}
    names = [bench.patch(name, files) for name, files in changes.items()]
    names[1].write_bytes(b"\xef\xbb\xbf" + names[1].read_bytes().replace(b"\n", b"\r\n"))
    names[0].write_bytes(names[0].read_bytes().rstrip())
    names[2].write_text(names[2].read_text(), "utf-16", newline="\r\n")
    project.git("switch", "-qc", "idea")
    project.commit(sizes(b=90), "less")
    project.git("switch", "-q", "main")

    ranked = bench.tried(*names, "idea", dry_run=True)
    assert [name for name, _ in ranked] == ["best", "good", "idea: less", "worse"]
    assert (project.log, project.git("for-each-ref", "refs/autoresearch")) == ([], "")
    assert bench.tried(*names, "idea") == [
        *(("best", "improved"), ("idea: less", "improved")),
        *(("worse", "worse"), ("good", "conflict")),
    ]
    assert len(entries(project, "attempt")) == 1
    assert_in_agreement(project)
    with pytest.raises(AutoresearchError, match="neither a patch file nor a commit"):
        bench.tried("nothing")
