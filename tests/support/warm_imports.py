"""What the warm Python has behind it when it is forked."""

import importlib
import sysconfig

import pytest_benchmark.plugin
import pytest_start

_LIBRARIES = "filelock pdb psutil pyflakes.checker encodings.unicode_escape tomllib"
_OURS = "cli.main run.supervisor views.overview worker.benchmark_json worker.benchmarks"

for _name in (*_LIBRARIES.split(), "quick_starts"):
    importlib.import_module(_name)
for _name in _OURS.split():
    importlib.import_module(f"pytest_autoresearch.{_name}")
sysconfig.get_paths()
pytest_benchmark.plugin.__doc__ = "PYTEST_DONT_REWRITE"
pytest_start.prepare()
