"""What a CI job tells us through its environment, and what we tell it."""

import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from pytest_autoresearch.git.branches import contains
from pytest_autoresearch.git.position import is_commit_id
from pytest_autoresearch.git.repo import Repo
from pytest_autoresearch.journal.records import Comparison
from pytest_autoresearch.model.errors import Refusal
from pytest_autoresearch.model.outcomes import Reason
from pytest_autoresearch.storage import read_state
from pytest_autoresearch.views import job_summary

SUMMARY_LIMIT = 2**20
_QUEUED = re.compile(r"refs/heads/gh-readonly-queue/(.+)/pr-\d+-([0-9a-f]+)")


@dataclass(frozen=True)
class Target:
    """The branch that a pull request is for."""

    variable: str
    branch: str
    # A merge queue names the very commit.
    commit: str = ""

    def ref(self, repo: Repo) -> str:
        if self.commit:
            return self.commit
        # GitLab fetches no other branch, but names a commit: the first for merged results.
        commits = ("CI_MERGE_REQUEST_TARGET_BRANCH_SHA", "CI_MERGE_REQUEST_DIFF_BASE_SHA")
        named = (*map(os.environ.get, commits), f"origin/{self.branch}", self.branch)
        return next((ref for ref in named if ref and repo.resolve(ref)), f"origin/{self.branch}")


def pull_request_target() -> Target | None:
    for variable in ("GITHUB_BASE_REF", "CI_MERGE_REQUEST_TARGET_BRANCH_NAME"):
        if branch := os.environ.get(variable):
            return Target(variable, branch)
    if os.environ.get("GITHUB_EVENT_NAME") == "merge_group":
        group = (read_state(Path(os.environ.get("GITHUB_EVENT_PATH", ""))) or {}).get("merge_group")
        if isinstance(group, dict):
            branch = group.get("base_ref", "").removeprefix("refs/heads/")
            return Target("merge_group", branch, group.get("base_sha", ""))
        # Inside a container, the event's file may not be mounted.
        if queued := _QUEUED.fullmatch(os.environ.get("GITHUB_REF", "")):
            return Target("merge_group", *queued.groups())
    return None


def lacks_the_request(repo: Repo, head: str) -> bool:
    """`pull_request_target` checks out the default branch, unless the workflow names another."""
    if os.environ.get("GITHUB_EVENT_NAME") != "pull_request_target":
        return False
    event = read_state(Path(os.environ.get("GITHUB_EVENT_PATH", ""))) or {}
    if commit := event.get("pull_request", {}).get("head", {}).get("sha"):
        return not (is_commit_id(commit) and contains(repo, head, commit))
    return head == os.environ.get("GITHUB_SHA")


def is_job() -> bool:
    markers = (os.environ.get(name, "") for name in ("CI", "GITHUB_ACTIONS", "GITLAB_CI"))
    return any(marker.lower() not in ("", "0", "false") for marker in markers)


def merge_base(repo: Repo, ref: str, head: str) -> str:
    target = repo.resolve(ref)
    if target and (base := repo.ask("merge-base", target, head)):
        return base
    is_shallow = repo.run("rev-parse", "--is-shallow-repository") == "true"
    if target and not is_shallow:
        raise Refusal(
            Reason.GIT_STATE, f"{ref} has no commit in common with HEAD. Name another base."
        )
    remotes = repo.run("remote").split()
    name = re.split("[~^]", ref)[0]
    remote, _, branch = name.partition("/")
    if remote in remotes:
        wanted = f"+refs/heads/{branch}:refs/remotes/{name}"
    else:
        is_commit = len(name) >= 40 and name.isalnum()
        remote = "origin" if "origin" in remotes or not remotes else remotes[0]
        wanted = repo.resolve(name) or (name if is_commit else f"{name}:{name}")
    deepen = ["--unshallow"] if is_shallow else []
    command = shlex.join(["git", "fetch", "--no-tags", *deepen, remote, wanted])
    lacks = f"the history that HEAD shares with {ref}" if target else ref
    raise Refusal(
        Reason.GIT_STATE,
        f"This {'shallow clone' if is_shallow else 'repository'} lacks {lacks}. "
        + (f"Fetch it with `{command}`" if remotes else "Name a branch or commit that exists."),
    )


def publish(record: Comparison, metric: str, unit: str) -> None:
    """Write GitHub's step summary and outputs."""
    if name := os.environ.get("GITHUB_STEP_SUMMARY"):
        path = Path(name)
        room = SUMMARY_LIMIT - (path.stat().st_size if path.exists() else 0)
        with path.open("ab") as summary:
            summary.write(job_summary.render(record, metric, unit, room).encode())
    if name := os.environ.get("GITHUB_OUTPUT"):
        regression, ratio = str(record.regression).lower(), record.ratio
        with open(name, "a", encoding="utf-8") as outputs:
            outputs.write(f"regression={regression}\nratio={'' if ratio is None else ratio}\n")
            outputs.write(f"status={record.status}\n")
