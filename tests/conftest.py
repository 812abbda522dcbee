import shutil

import pytest
from projects import Project, isolate, template_folder

from pytest_autoresearch import passwords


@pytest.fixture(autouse=True)
def isolated_environment(monkeypatch, tmp_path):
    isolate(monkeypatch, tmp_path)
    monkeypatch.setattr(passwords, "_masks", {})
    monkeypatch.setattr(passwords, "_alone", set())


@pytest.fixture
def in_full(isolated_environment, monkeypatch):
    """Runs take every pair and start every process that a user's would."""
    monkeypatch.setenv("IN_FULL", "1")


@pytest.fixture
def project(tmp_path):
    """A committed project with one test and one benchmark, and no session yet."""
    return Project.create(tmp_path / "project")


@pytest.fixture
def session(tmp_path, tmp_path_factory):
    """The same project, with its baseline recorded."""
    recorded = template_folder(tmp_path_factory.getbasetemp(), "recorded")
    if not recorded.exists():
        project = Project.create(tmp_path / "first")
        project.baseline()
        project.root.rename(recorded)
    skipped = shutil.ignore_patterns("__pycache__")
    return Project(shutil.copytree(recorded, tmp_path / "project", ignore=skipped))
