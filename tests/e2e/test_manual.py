"""The example that leads each task's page. The tutorial has a test of its own."""

import os
import re
import shlex
import shutil
from pathlib import Path

from projects import FASTER, SLOWER, Project

ROOT = Path(__file__).parents[2]


def follow(project, page):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    lines = re.search(r"^```sh\n(.*?)^```", text, re.MULTILINE | re.DOTALL)[1].splitlines()
    programs = {"pytest": project.pytest, "autoresearch": project.cli}
    return [programs[program](*words) for program, *words in map(shlex.split, lines)]


def test_gate_a_pull_request(project):
    project.git("update-ref", "refs/remotes/origin/main", "HEAD")
    project.commit({"lib.py": SLOWER})
    (gated,) = follow(project, "ci.md")
    assert (gated.code, gated.verdict.split()[0]) == (10, "regression"), gated.output


def test_run_agents_overnight(project, tmp_path, monkeypatch):
    (agent := tmp_path / "bin/claude").parent.mkdir()
    stop = f"autoresearch -C {project.root} stop"
    agent.write_text(f"#!/bin/sh\ngrep -q parser && cat > lib.py <<E\n{FASTER}E\n{stop}\n")
    agent.chmod(0o755)
    monkeypatch.setenv("PATH", f"{agent.parent}{os.pathsep}{os.environ['PATH']}")
    assert [each.code for each in follow(project, "agents.md")] == [0, 0]
    assert (project.runs[-1]["reason"], project.read("lib.py")) == ("improved", FASTER)


def test_tune_a_model(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    root = shutil.copytree(ROOT / "example_project/training", tmp_path / "training")
    (started,) = follow(Project.create(root, {}), "training.md")
    assert (started.code, "min_effect is set to" in started.output) == (0, True), started.output


def test_find_a_slowdown(project):
    project.git("tag", "v1.0")
    culprit = project.commit({"lib.py": SLOWER}, "Count further")
    project.commit({})
    compared, bisected = follow(project, "slowdown.md")
    assert compared.verdict.startswith("regression"), compared.output
    assert (bisected.code, culprit[:7] in bisected.output) == (0, True), bisected.output
