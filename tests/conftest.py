import os
import shutil
import sys
from pathlib import Path

import pytest
from projects import Project

# Plugins that only some tests are about. Loading them all would triple every pytest start.
BLOCKED_PLUGINS = [
    *("anyio", "codspeed", "hypothesispytest", "platformdirs", "pytest_cov"),
    *("randomly", "timeout", "xdist", "xdist.looponfail"),
]


@pytest.fixture(autouse=True)
def isolated_environment(monkeypatch, tmp_path):
    """No test sees the developer's git configuration, cache or CI job."""
    for name in list(os.environ):
        if name.startswith(("GIT", "CI_", "PYTEST_", "AUTORESEARCH_", "COV_")) or name == "CI":
            monkeypatch.delenv(name)
    # Set on many build machines, where it would hide stale bytecode.
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    config = tmp_path / "gitconfig"
    config.write_text(
        "[user]\nname = Test\nemail = test@example.invalid\n[init]\ndefaultBranch = main\n"
    )
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(config))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("PYTEST_ADDOPTS", " ".join(f"-p no:{p}" for p in BLOCKED_PLUGINS))


@pytest.fixture
def project(tmp_path):
    """A committed project with one test and one benchmark, and no session yet."""
    return Project.create(tmp_path / "project")


@pytest.fixture
def session(tmp_path, tmp_path_factory):
    """The same project, with its baseline recorded."""
    recorded = tmp_path_factory.getbasetemp() / "recorded"
    if not recorded.exists():
        project = Project.create(tmp_path / "first")
        project.baseline()
        project.root.rename(recorded)
    skipped = shutil.ignore_patterns("__pycache__")
    return Project(shutil.copytree(recorded, tmp_path / "project", ignore=skipped))
