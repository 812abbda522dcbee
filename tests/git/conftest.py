"""Real repositories, with stand-ins for the gate and the workers."""

from pathlib import Path

import pytest
from projects import PLUGINS


@pytest.fixture(autouse=True)
def stand_ins(isolated_environment, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1] / "support"))
    monkeypatch.setenv("PYTEST_PLUGINS", f"{PLUGINS},stand_ins,referee_in_process")
