"""The audit hook runs inside every `open`, also those of an import."""

import subprocess
import sys

SCRIPT = """
import sys, types
from pytest_autoresearch.worker.touched import Touched

Touched(types.SimpleNamespace(linked=[], tree="/tree"), "/scratch", 0)
before = set(sys.modules)
open(sys.executable, "rb").close()
print(sorted(set(sys.modules) - before))
"""


def test_hearing_imports_nothing():
    assert subprocess.check_output([sys.executable, "-c", SCRIPT], text=True).strip() == "[]"
