import gc

import pytest
from projects import Project, isolate, made_once

from pytest_autoresearch import passwords


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The tests' libraries stay for good, and each search for garbage would walk through them."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture(autouse=True)
def isolated_environment(monkeypatch, tmp_path):
    isolate(monkeypatch, tmp_path)
    monkeypatch.setattr(passwords, "_masks", {})
    monkeypatch.setattr(passwords, "_alone", set())


@pytest.fixture
def every_pair(isolated_environment, monkeypatch):
    """Runs measure as much as a user's would."""
    monkeypatch.setenv("EVERY_PAIR", "1")


@pytest.fixture
def in_full(every_pair, monkeypatch):
    """They also start every parent and referee."""
    monkeypatch.setenv("IN_FULL", "1")


@pytest.fixture
def project(tmp_path):
    """A committed project with one test and one benchmark, and no session yet."""
    return Project.create(tmp_path / "project")


@pytest.fixture
def session(tmp_path):
    """The same project, with its baseline recorded."""
    return made_once(tmp_path, "recorded", Project.baseline)
