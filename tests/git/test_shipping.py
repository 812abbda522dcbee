"""What travels to a machine that has none of our files."""

import shutil

import pytest

from pytest_autoresearch.git import copies
from pytest_autoresearch.git.repo import Repo
from pytest_autoresearch.model.errors import AutoresearchError
from pytest_autoresearch.model.job import BaselineJob, Inputs, Rules
from pytest_autoresearch.model.settings import parse
from pytest_autoresearch.run import shipping
from pytest_autoresearch.sides import listing


def pack(project, **settings):
    repo, head = Repo(project.root), project.head
    job = BaselineJob(head, head, Rules(parse(settings)), inputs=Inputs(repo.ignored()))
    return shipping.pack_project(repo, job)


def test_inputs_travel_without_secrets_and_within_a_limit(project, tmp_path, monkeypatch):
    monkeypatch.setattr(listing, "MOST_IN_A_FOLDER", 2)
    project.commit({".gitignore": "data/\n*.env\ntool\n"})
    inputs = {"data/a": "a", "data/b": "b", "test.env": "shared", "tool": "#!/bin/sh"}
    project.write(inputs | {"prod.env": "hidden", "data/server.pem": "hidden"})
    (project.root / "tool").chmod(0o755)

    packed, withheld = pack(project, share_secrets=["test.env"])
    shipping.unpack_project(packed, there := tmp_path / "there")

    assert sorted(withheld) == ["data/server.pem", "prod.env"]
    assert {path: (there / path).read_text() for path in packed.untracked} == inputs
    assert (there / "tool").stat().st_mode & 0o100
    monkeypatch.setattr(shipping, "_MOST_BYTES", 1)
    with pytest.raises(AutoresearchError, match="more than travels"):
        pack(project)


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="needs git-lfs")
@pytest.mark.parametrize("worker_has_lfs", [False, True])
def test_git_lfs_files_travel_and_only_once(project, tmp_path, worker_has_lfs):
    project.git("lfs", "install", "--local")
    project.git("lfs", "track", "*.bin")
    base = project.commit({"old.bin": "old", "same.bin": "same"})
    packed, _ = pack(project)
    candidate = project.commit({"old.bin": "changed", "new.bin": "new"})
    assert project.git("show", "HEAD:new.bin").startswith("version https://git-lfs")
    ours = Repo(project.root)
    rest = shipping.pack_commits(ours, [base, candidate], shipping.objects_of(ours, [base]))
    assert sorted(rest.large_files.values()) == [b"changed", b"new"]

    shipping.unpack_project(packed, tmp_path / "there")
    shipping.unpack_commits(rest, tmp_path / "there")
    theirs, copy = Repo(tmp_path / "there"), tmp_path / "copy"
    if worker_has_lfs:
        theirs.run("lfs", "install", "--local")
    for commit, held, expected in [
        (base, None, {"old": "old", "same": "same"}),
        (candidate, base, {"old": "changed", "same": "same", "new": "new"}),
    ]:
        copies.check_out(theirs, commit, copy, tmp_path / "index", held=held)
        assert {path.stem: path.read_text() for path in copy.glob("*.bin")} == expected
