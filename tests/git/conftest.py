"""Real repositories, with stand-ins for the gate and the workers."""

import os
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def stand_ins(isolated_environment, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1] / "support"))
    monkeypatch.setenv("PYTEST_ADDOPTS", f"{os.environ['PYTEST_ADDOPTS']} -p stand_ins")
