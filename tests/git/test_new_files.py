"""One rule says which new files join a candidate, in the checkout and in an agent's clone."""

import pytest
from projects import Project

from pytest_autoresearch.git.repo import Repo
from pytest_autoresearch.model.kinds import looks_like_a_secret
from pytest_autoresearch.workspace import snapshot
from pytest_autoresearch.workspace.clones import Clone

KEY = "-----BEGIN OPENSSH " + "PRIVATE KEY-----"
EDIT = """# Some notes.
NAMED = "table.json", "pkg/words", "index.toml", "big_rows.csv", "run.log", "fast.so"
SECRET = "server.pem", "prod.env", ".env", "deploy.txt", "secrets.py"
"""
JOINING = {
    "lib.py": EDIT,
    "pkg/new.py": "open('by_new_code.bin')",
    "pkg/by_new_code.bin": "",
    "pkg/table.json": "{}",
    "pkg/words": "",
    "index.toml": "part = 'by_data.txt'",
    "by_data.txt": "",
}
STAGED = {"staged.txt": "", "tests/staged.pem": KEY, "ignored.dat": ""}
LEFT_OUT = dict.fromkeys(["pkg/server.pem", "pkg/prod.env", ".env", "pkg/secrets.py"], "")
LEFT_OUT |= dict.fromkeys(["pkg/unnamed.json", "rows.csv", "notes", "run.log", "fast.so"], "")
LEFT_OUT |= {"deploy.txt": KEY, "env/pyvenv.cfg": "", "env/site.py": ""}


def edit(project):
    project.write(JOINING | STAGED | LEFT_OUT)
    project.git("add", "-f", *STAGED)


def test_the_same_new_files_join_in_a_clone_and_in_the_checkout(project, tmp_path):
    base = project.commit({"pkg/__init__.py": "", ".gitignore": "*.dat\n"})
    repo = Repo(project.root)
    clone = Clone(repo, tmp_path / "agent", lambda _: False)
    clone.reset(base)
    edit(Project(clone.top))
    edit(project)

    in_clone = [change.path for change in repo.changes(base, clone.change(base, "change"))]
    taken = snapshot.take(repo, lambda _: False)
    assert in_clone == taken.paths == sorted(JOINING | STAGED)
    assert taken.left_out == sorted(LEFT_OUT)


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        (".env a/.env.local PROD.ENV k.pem tls.key.bak id_ed25519 .aws/config .netrc", True),
        ("client_secret.json credentials secrets/db.yml api_key.txt token.json secrets.py", True),
        (".env.example tokens.json token.py test_secrets.py keys.json environment.yml", False),
        ("secretary.txt tokenizer.model credentials/__init__.py monkey data.keyframes", False),
    ],
)
def test_what_looks_like_a_secret(tmp_path, paths, expected):
    assert [path for path in paths.split() if looks_like_a_secret(tmp_path, path) != expected] == []
