"""Which exact versions a commit asks for."""

import pytest

from pytest_autoresearch.git.repo import Repo
from pytest_autoresearch.model.errors import Refusal
from pytest_autoresearch.sides.pinned_versions import Pin, is_pin_file, pins_in, set_by_keeps

FILES = {
    "requirements.txt": (
        "# pins\r\n\r\nMy_Lib==1.5 \\\r\n    --hash=sha256:00  # why\r\n-e .\r\nloose>=1\r\n"
        "wild==1.*\r\nmy-lib==0.1 ; python_version < '3'\r\n"
    ),
    "requirements/base.txt": "my.lib==1.5\n".encode("utf-16"),
    "pyproject.toml": '\ufeff[project]\ndependencies = ["my-lib[fast]==1.5", "loose~=2.0"]\n',
    "poetry.lock": '[[package]]\nname = "my-lib"\nversion = "1.5"\n',
    "pylock.toml": '[[packages]]\nname = "my-lib"\nversion = "1.5"\n',
    "uv.lock": """
        [[package]]
        name = "my-lib"
        version = "1.5"
        source = { registry = "https://pypi.org/simple" }
        resolution-markers = ["python_full_version >= '3.11'"]
        [[package]]
        name = "my-lib"
        version = "0.9"
        source = { registry = "https://pypi.org/simple" }
        resolution-markers = ["python_full_version < '3.11'"]
        [[package]]
        name = "the-project"
        version = "1"
        source = { editable = "." }
    """,
}


def pins_of(project, files):
    assert all(is_pin_file(path, "") for path in files)
    return pins_in(Repo(project.root), project.commit(files), files)


def test_every_format_gives_the_exact_versions_for_this_python(project):
    for path, content in FILES.items():
        assert pins_of(project, {path: content}) == {"my-lib": Pin("1.5")}, path


def test_a_lock_has_the_last_word_and_keeps_its_sources(project):
    lock = """
        [[package]]
        name = "a"
        version = "2"
        source = { registry = "https://index.example/simple" }
        [[package]]
        name = "b"
        version = "1"
        source = { git = "https://git.example/b?branch=main#abc123" }
    """
    assert pins_of(project, {"uv.lock": lock, "requirements.txt": "a==1"}) == {
        "a": Pin("2", "https://index.example/simple"),
        "b": Pin("1", url="git+https://git.example/b@abc123"),
    }
    with pytest.raises(Refusal, match=r"uv\.lock in \w+ cannot be read"):
        pins_of(project, {"uv.lock": "<<<<<<< ours"})


def test_a_keeps_pin_counts_until_somebody_sets_another(project):
    project.commit({"requirements.txt": "a==1\nb==1\nc==1"})
    project.commit({"requirements.txt": "a==2\nb==2\nc==1"}, "Bump\n\nAutoresearch-Run: 2 of abc")
    head = project.commit({"requirements.txt": "a==2\nb==3\nc==3"})
    assert set_by_keeps(Repo(project.root), head, ["requirements.txt"]) == {"a": Pin("2")}


def test_a_list_for_other_tools_does_not_count():
    paths = ("requirements-lint.txt", "requirements/Docs.txt", "dev-requirements.txt")
    assert [is_pin_file(path, "") for path in paths] == [False, False, True]


def test_a_sibling_projects_pins_are_not_ours():
    paths = ("uv.lock", "requirements/ci.txt", "api/uv.lock", "web/uv.lock", "api/docs/uv.lock")
    assert [is_pin_file(path, "api/") for path in paths] == [True, True, True, False, False]
