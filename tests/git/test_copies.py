"""A copy has what works in the user's checkout, and nothing done in it reaches that."""

import shutil
import subprocess
import sysconfig
import venv
from pathlib import Path
from types import SimpleNamespace

import pytest
from projects import FASTER, Project, library
from scripted_agents import Agent, edit, entries

from pytest_autoresearch.git.repo import Repo
from pytest_autoresearch.model.errors import Refusal
from pytest_autoresearch.sides import inputs, large_inputs, listing
from pytest_autoresearch.sides.inputs import UntrackedFiles
from pytest_autoresearch.workspace.clones import Clone

DATA = {f"data/f{n}": f"row {n}" for n in range(6)}


@pytest.fixture
def all_is_large(monkeypatch):
    monkeypatch.setattr(listing, "MOST_IN_A_FOLDER", 5)
    monkeypatch.setattr(large_inputs, "MOST_UNSHARED_BYTES", 0)
    monkeypatch.setattr(inputs, "COPY_BUDGET", 50)


def clone_of(project, name="1", clone=None, also=()):
    repo, cache = Repo(project.root), project.root.with_name("copies")
    clone = clone or Clone(repo, cache / name, lambda _: False)
    found = listing.listing(repo.top, [*repo.ignored(), *also])
    clone.reset(project.head, UntrackedFiles(repo.top, found, cache / "store"))
    return clone


def shell(folder, script):
    done = subprocess.run(["sh", "-ec", script], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.mark.parametrize("is_large", [False, True], ids=["small", "large"])
def test_no_deletion_write_or_link_in_a_copy_reaches_the_users_files(
    project, tmp_path, request, is_large
):
    if is_large:
        request.getfixturevalue("all_is_large")
    (disk := Project(tmp_path / "disk")).write({"file": "far", "folder/a": "far", "set/a": "far"})
    (project.root / "committed").symlink_to("../disk/set")
    (project.root / "absolute").symlink_to(project.root / "pytest.ini")
    base = project.commit({".gitignore": "data/\nbig\nnested/\n"})
    project.write(DATA | {"big": "x" * 100, "nested/.git/HEAD": "", "nested/a": "near"})
    links = {"file": disk.root / "file", "folder": "../../disk/folder", "own": project.root / "big"}
    links |= {"nowhere": disk.root / "new", "circle": ".", "above": tmp_path, "near": "f0"}
    for name, target in links.items():
        (project.root / "data" / name).symlink_to(target)
    (disk.root / "folder/again").symlink_to(disk.root / "folder")
    before, committed = (project.files(), disk.files()), ["committed", "absolute"]
    clone, other = (clone_of(project, name, also=committed) for name in "12")
    reading = "cat data/f1 data/f2 data/near data/file data/folder/a committed/a nested/a data/own"
    as_found = shell(project.root, reading)
    assert shell(clone.top, reading) == as_found
    assert (clone.top / "big").samefile(other.top / "big") == is_large

    shell(clone.top, "rm data/f2 && git add -A")
    assert shell(other.top, reading) == as_found
    written = "data/f1 data/near data/file data/folder/a data/own data/nowhere committed/a nested/a"
    shell(clone.top, f"chmod -R u+w . && echo spoilt | tee {written}")
    assert clone.change(base, "nothing") is None
    shell(clone.top, "echo spoilt > absolute")
    assert (project.files(), disk.files()) == before

    # Nor does taking the copy's files back follow a link that has taken their folder's place.
    shell(other.top, f"rm -r data committed; ln -s {project.root}/data {disk.root}/set .")
    for each in (clone, other):
        assert shell(clone_of(project, clone=each, also=committed).top, reading) == as_found
    assert (project.files(), disk.files()) == before


def test_a_large_input_is_copied_once_follows_the_users_and_needs_room(
    project, all_is_large, monkeypatch
):
    project.commit({".gitignore": "data/\n"})
    project.write(DATA)
    with (project.root / "data/sparse").open("wb") as sparse:
        sparse.seek(2**30)
        sparse.write(b"middle")
        sparse.truncate(2**31)
    data = (clone := clone_of(project)).top / "data"
    first = (data / "sparse").stat()
    assert (first.st_size, first.st_blocks < 10_000) == (2**31, True)
    with (data / "sparse").open("rb") as sparse:
        assert (sparse.seek(2**30 - 1), sparse.read(8)) == (2**30 - 1, b"\0middle\0")

    project.write({"data/f0": None, "data/f1": "newer", "data/more/f": "new"})
    clone_of(project, clone=clone)
    assert [(data / "f0").exists(), shell(data, "cat f1 more/f")] == [False, ["newernew"]]
    assert (data / "sparse").stat().st_ctime_ns == first.st_ctime_ns

    project.write({"data/f0": "back"})
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1))
    with pytest.raises(Refusal, match=r"untracked data would take .* autoresearch_link"):
        clone_of(project, clone=clone)


def with_an_environment(project):
    venv.create(environment := project.root / ".venv", symlinks=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": environment}))
    (packages / "installed.py").write_text("")
    (tool := environment / "bin/tool").write_text(f"#!{environment}/bin/python\nimport installed\n")
    tool.chmod(0o755)
    shutil.copy(shutil.which("true"), environment / "bin/compiled")
    return environment


# It exits with 0 only where git, the environment and the data are as in the user's checkout.
NEEDS = (
    "git describe --tags | grep -q ^v1 && git ls-files | grep -q lib.py && git log >/dev/null"
    " && .venv/bin/tool && .venv/bin/compiled && test -s data/f2 && test -s linked/f"
)


def test_an_agent_and_the_loops_gate_have_what_works_in_place_and_only_the_gate_has_secrets(
    project, tmp_path, monkeypatch
):
    environment = with_an_environment(project)
    project.commit({".gitignore": "__pycache__/\n.venv/\ndata/\nlinked/\n*.env\n"})
    project.git("tag", "-am", "first", "v1")
    secrets = {"prod.env": "KEY=hidden", "data/server.pem": "hidden", ".auto/.env": "hidden"}
    project.write(DATA | secrets | {"test.env": "KEY=hidden too", "linked/f": "theirs"})
    project.write({".auto/notes.md": "for the agent"})
    checks = f"{NEEDS} && test -s prod.env"
    project.configure(build=NEEDS, checks=checks, share_secrets="test.env", link="linked/")
    project.baseline()
    monkeypatch.setenv("VIRTUAL_ENV", str(environment))
    turn = f"""set -e; {NEEDS}; test -s test.env -a -L linked -a -s .auto/notes.md
        test "$VIRTUAL_ENV" = "$PWD/.venv"
        test -z "$(ls {" ".join(secrets)} 2>/dev/null)"
        test -z "$(git check-ignore .auto/log.jsonl .auto/notes.md "$AUTORESEARCH_NOTE_FILE")"
        .venv/bin/python -c 'import site; open(site.getsitepackages()[0] + "/installed.py", "w").write("1")'
        echo > .venv/bin/compiled; rm -r .venv/lib data; git tag -d v1
    """  # noqa: E501
    before = project.files() | {"lib.py": (FASTER.encode(), 0)}
    output = Agent(project, turn + edit(FASTER)).loop()

    assert (project.runs[-1]["reason"], project.files()) == ("improved", before), output
    assert project.git("tag") == "v1"
    assert "looks like a secret: .auto/.env, data/server.pem" in output
    cached = (path for path in (tmp_path / "cache").rglob("*") if path.is_file())
    assert [p for p in cached if p.stat().st_size < 99 and b"hidden" in p.read_bytes()] == []


def test_the_next_run_anywhere_removes_the_secrets_that_a_killed_one_left(session, tmp_path):
    session.write({".git/info/exclude": ".env\n", ".env": "KEY=1"})
    killer = "import os; os.path.exists('.env') and 'cache' in os.getcwd() and os._exit(9)"
    session.commit({"lib.py": library(top=killer)})
    session.write({"lib.py": FASTER})
    assert session.run("--autoresearch-new-segment").code == 9
    assert list((tmp_path / "cache").rglob(".env"))
    Project.create(tmp_path / "other").baseline()
    assert list((tmp_path / "cache").rglob(".env")) == []


def test_a_cache_that_is_deleted_during_a_run_costs_only_that_run(project, tmp_path):
    project.configure(checks='sh -c "${MEDDLING:-true}"')
    project.baseline()
    for then in ("", "; false"):
        meddling = {"MEDDLING": f"rm -rf {tmp_path / 'cache'}{then}"}
        refused = project.attempt(FASTER, env=meddling).expect(4, "refused", "git_state")
        assert "was deleted during the run" in refused.entry["message"]
    project.run().expect(0, "keep", "improved")


def test_a_loop_outlives_its_cache_and_says_that_an_edit_was_lost(project, tmp_path):
    project.baseline()
    deleting = f'rm -rf {tmp_path / "cache"}; mkdir -p "$PWD"; cd "$PWD"\n'
    output = Agent(project, deleting + edit(FASTER), edit(FASTER)).loop()
    assert [each["reason"] for each in entries(project, "attempt")] == ["clone_lost"], output
    assert (project.runs[-1]["reason"], project.read("lib.py")) == ("improved", FASTER)


@pytest.mark.parametrize("refs", ["files", "reftable"])
def test_git_is_asked_what_is_unfinished(tmp_path, refs):
    version = tuple(map(int, shell(tmp_path, "git --version")[2].split(".")[:2]))
    if refs == "reftable" and version < (2, 45):
        pytest.skip("git has reftable from 2.45")
    init = ["--ref-format=reftable"] if refs == "reftable" else []
    project = Project.create(tmp_path / "project", init=init)
    commits = [project.commit({"lib.py": library(steps)}) for steps in (1, 2, 3)]
    project.git("reset", "-q", "--hard", "HEAD~3")
    project.commit({"lib.py": "mine"})
    repo = Repo(project.root)
    resolve = "echo resolved > lib.py; git add lib.py"
    for operation, steps in [
        ("cherry-pick", f"git cherry-pick {commits[0]} || true; {resolve}"),
        ("revert", f"git revert {commits[1]} || true; {resolve}"),
        ("merge", f"git merge {commits[0]} || true; {resolve}"),
        ("rebase", f"git rebase {commits[0]} || true; {resolve}"),
        ("cherry-pick", f"git cherry-pick {' '.join(commits)} || true; {resolve}; git commit -m a"),
    ]:
        shell(project.root, steps)
        with pytest.raises(Refusal, match=f"git {operation} --abort"):
            repo.require_settled()
        project.git(operation, "--abort")
        repo.require_settled()
    assert shell(clone_of(project).top, "git rev-parse HEAD") == [project.head]
