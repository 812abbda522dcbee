"""Do once, before any fork, the part of pytest's start that comes out the same in every process."""

import argparse
import gc
import importlib
import io
import os
import sys
import tempfile
from contextlib import chdir, redirect_stdout
from pathlib import Path
from types import ModuleType
from unittest import mock

import _pytest.config
import _pytest.fixtures
import pluggy._manager
import pytest

_PACKAGES = ("_pytest", "pytest_benchmark", "pytest_autoresearch")
# A command, the run that it starts and that run's gate each take one.
_CONFIGURATIONS = 4


def prepare():
    """For the modules that are loaded by now."""
    argparse._ = lambda text: text  # Each text would start a search for translations.
    _skip_searches()
    for _ in range(3):
        _rehearse()
    _configure_ahead()
    gc.freeze()


def _skip_searches():
    """For hooks among all attributes, for fixtures where there are none, for a module's package."""
    for name in _pytest.config.default_plugins:
        importlib.import_module(f"_pytest.{name}")
    modules = [module for name, module in sys.modules.items() if name.startswith(_PACKAGES)]
    classes = {
        value
        for module in modules
        for value in vars(module).values()
        if isinstance(value, type) and value.__module__ == module.__name__
    }
    fixtures = {
        holder: [
            name
            for name in dir(holder)
            if _pytest.fixtures.getfixturemarker(getattr(holder, name, None))
        ]
        for holder in (*modules, *classes)
    }

    def possible_fixtures(holder):
        known = fixtures.get(holder if isinstance(holder, ModuleType | type) else type(holder))
        return dir(holder) if known is None else known

    plugins = _pytest.config.PytestPluginManager
    search = plugins.load_setuptools_entrypoints

    def load_setuptools_entrypoints(self, group, name=None):
        is_module = name and ("." in name or Path(__file__).with_name(f"{name}.py").exists())
        return 0 if is_module else search(self, group, name)

    _pytest.fixtures.dir = possible_fixtures
    pluggy._manager.dir = lambda plugin: [name for name in dir(plugin) if name[:7] == "pytest_"]
    plugins.load_setuptools_entrypoints = load_setuptools_entrypoints


def _rehearse():
    """Late imports, compiled patterns and the interpreter's own tuning of code outlast a run."""
    plugins = "pytest_benchmark.plugin,pytest_autoresearch.plugin"
    env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_PLUGINS": plugins}
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.dict(os.environ, env, clear=True),
        chdir(folder),
        redirect_stdout(io.StringIO()) as output,
    ):
        Path("pytest.ini").touch()
        Path("test_rehearsal.py").write_text("def test_it(benchmark): assert benchmark(int) == 0")
        import_path = sys.path[:]
        assert pytest.main(["--benchmark-disable", "--basetemp=base"]) == 0, output.getvalue()
        sys.path[:] = import_path
        del sys.modules["test_rehearsal"]
    tempfile.tempdir = None


def _configure_ahead():
    """Up to the built-in plugins, which is before pytest reads an argument, file or variable."""
    build = _pytest.config.get_config
    unused = [build() for _ in range(_CONFIGURATIONS)]

    def get_config(args=None, plugins=None, **options):
        if not unused or any("no:" in str(arg) for arg in args or ()):
            return build(args, plugins, **options)
        config = unused.pop()
        config.invocation_params = config.InvocationParams(
            args=args or (), plugins=plugins, dir=Path.cwd()
        )
        vars(config._parser).get("optparser", config._parser).prog = options.get("prog")
        return config

    _pytest.config.get_config = get_config
