"""What the warm Python has behind it when it is forked."""

import importlib
import sysconfig

import pytest_benchmark.plugin
import pytest_start

_LIBRARIES = """
    email.parser encodings.unicode_escape filelock packaging.requirements pdb platformdirs psutil
    pyflakes.checker tomllib
"""
_OURS = """
    agents.loop agents.start agents.trying cli.main finalize.branches past.searches run.compare
    run.supervisor views.details views.listing views.overview worker.benchmarks
"""

for _name in (*_LIBRARIES.split(), "quick_starts"):
    importlib.import_module(_name)
for _name in _OURS.split():
    importlib.import_module(f"pytest_autoresearch.{_name}")
sysconfig.get_paths()
pytest_benchmark.plugin.__doc__ = "PYTEST_DONT_REWRITE"
pytest_start.prepare()
