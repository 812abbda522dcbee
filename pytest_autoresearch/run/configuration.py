"""A project's pytest configuration, read once, before any conftest is imported."""

import glob
import os
import shlex
import subprocess
import sys
from argparse import Namespace
from collections.abc import Generator, Mapping, Sequence
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

import pytest

from pytest_autoresearch.model import settings
from pytest_autoresearch.model.errors import Refusal
from pytest_autoresearch.model.job import Selection
from pytest_autoresearch.model.options import OPTIONS, READER
from pytest_autoresearch.model.outcomes import Reason
from pytest_autoresearch.model.settings import Settings, Typed
from pytest_autoresearch.run.flags import joined, without_ours
from pytest_autoresearch.worker import benchmark_internals, misspelt_flags, pytest_internals

_PREFIX = "autoresearch_"
_SELECTING = ("keyword", "markexpr", "deselect", "ignore", "ignore_glob")
# These decide which benchmarks there are, and what passes.
_PYTEST_OPTIONS = ("addopts", "testpaths", "python_files", "filterwarnings")
_JUDGING_FLAGS = ("benchmark_disable_gc", "benchmark_warmup")
_JUDGING_OPTIONS = "filterwarnings xfail_strict strict_xfail strict doctest_optionflags"


@dataclass(frozen=True)
class Configuration:
    rootdir: Path
    cwd: Path
    inifile: Path | None
    # Whether `-c` named it.
    is_inifile_named: bool
    import_path: list[str]
    # The command line without our flags; its `-o`s; and what it selects.
    args: list[str]
    typed_overrides: list[str]
    typed_selection: list[str]
    # The modules of the built-in and installed plugins.
    plugins: list[str]
    has_benchmark_plugin: bool
    # None without pytest-codspeed.
    codspeed: bool | None
    # Our settings in the file and after `-o`, without the prefix; and all keys that look like ours.
    written: dict[str, Typed]
    written_keys: list[str]
    pytest_options: dict[str, Typed]
    # What decides what is timed, and more that can make a failing test pass.
    judging_options: dict[str, object]
    gate_options: dict[str, object]
    # What to say if a flag that resembles one of ours is a misspelling.
    flag_complaint: str
    # `autoresearch_benchmarks` is in its syntax.
    parser: pytest.Parser

    @classmethod
    def of(
        cls, config: pytest.Config, parser: pytest.Parser, all_args: list[str], typed: Sequence[str]
    ) -> "Configuration":
        options, args = config.known_args_namespace, without_ours(typed)
        rootdir, cwd = config.rootpath.resolve(), config.invocation_params.dir.resolve()
        as_typed = parser.parse_known_args(args)
        overrides = dict(text.partition("=")[::2] for text in options.override_ini or ())
        keys = [*pytest_internals.unknown_ini_keys(config), *overrides]
        loaded = config.pluginmanager.get_plugins()
        plugins = sorted(plugin.__name__ for plugin in loaded if isinstance(plugin, ModuleType))
        return cls(
            rootdir=rootdir,
            cwd=cwd,
            inifile=config.inipath and config.inipath.parent.resolve() / config.inipath.name,
            is_inifile_named=bool(options.inifilename),
            import_path=[os.path.realpath(entry) for entry in sys.path],
            args=args,
            typed_overrides=[f"--override-ini={text}" for text in as_typed.override_ini or ()],
            typed_selection=_selection_words(as_typed.file_or_dir, options, rootdir, cwd),
            plugins=plugins,
            # By its options, since the plugin has another name when `-p` loads it.
            has_benchmark_plugin=hasattr(options, "benchmark_disable"),
            codspeed=getattr(options, "codspeed", None),
            written={name: value for name in OPTIONS if (value := _ini(config, _PREFIX + name))},
            written_keys=[k for k in keys if k.lower().startswith((_PREFIX, "autoresearch-"))],
            pytest_options={name: _ini(config, name) for name in _PYTEST_OPTIONS},
            judging_options=_judging_options(options, overrides),
            gate_options=_gate_options(options, overrides, plugins),
            flag_complaint=misspelt_flags.first_complaint(parser, all_args),
            parser=parser,
        )

    def require_usable(self) -> None:
        """Refuse a misspelling of one of our flags. Any other is for the gate to accept or not."""
        if self.flag_complaint:
            # A conftest may define it, and only another process may import those.
            trial = [sys.executable, "-m", "pytest", "--markers", *self.args]
            done = subprocess.run(trial, cwd=self.cwd, capture_output=True)
            if done.returncode == pytest.ExitCode.USAGE_ERROR:
                raise Refusal(Reason.BAD_SETTING, self.flag_complaint)
        if not self.has_benchmark_plugin:
            message = "pytest-benchmark is switched off. Drop `-p no:benchmark`."
            raise Refusal(Reason.NO_BENCHMARKS, message)

    def typed_left_out(self) -> list[str]:
        """The command line's `--ignore` and `--deselect`, as they would be typed in the rootdir."""
        typed = self.parser.parse_known_args(self.args)
        paths = (os.path.relpath(self.cwd / path, self.rootdir) for path in typed.ignore or ())
        tests = typed.deselect or ()
        return [*(f"--ignore={path}" for path in paths), *(f"--deselect={test}" for test in tests)]

    def settings(
        self, defaults: Mapping[str, Typed], overrides: Mapping[str, Typed] | None = None
    ) -> Settings:
        settings.refuse_unknown([*self.written_keys, *(_PREFIX + name for name in defaults)])
        return settings.parse({**defaults, **self.written, **(overrides or {})})

    def selection(self, words: Sequence[str], usual: Sequence[str] = ()) -> Selection:
        """What `autoresearch_benchmarks` selects. Without paths, of the `usual` or pytest's."""
        try:
            chosen, unknown = self.parser.parse_known_and_unknown_args(list(words))
        except pytest.UsageError:
            unknown = list(words)
        if unknown:
            raise Refusal(
                Reason.BAD_SETTING,
                f"autoresearch_benchmarks cannot hold {shlex.join(unknown)}. "
                "It takes paths, node ids, -k, -m, --deselect and --ignore.",
            )
        paths = []
        for pattern in chosen.file_or_dir or usual or self.pytest_options["testpaths"] or ["."]:
            file, colons, test = str(pattern).partition("::")
            found = [file] if (self.rootdir / file).exists() else []
            found = found or sorted(glob.glob(file, root_dir=self.rootdir, recursive=True))
            if not found and chosen.file_or_dir:
                message = f"autoresearch_benchmarks names {file}, which is not in {self.rootdir}."
                raise Refusal(Reason.NO_BENCHMARKS, message)
            paths += [
                os.path.relpath(self.rootdir / p, self.rootdir) + colons + test for p in found
            ]
        options = {name: value for name in _SELECTING if (value := getattr(chosen, name, None))}
        return Selection(paths, options)


def read_configuration(folder: Path, args: Sequence[str] = ()) -> Configuration:
    """That of `python -m pytest ARGS`. pytest has no public way to it but to be started."""
    benchmark_internals.skip_start_up()
    reader, import_path, cause = _Reader(args), sys.path[:], "See its message above."
    sys.path.insert(0, str(folder))
    try:
        with chdir(folder):
            pytest.main(["--assert=plain", *joined(args)], plugins=[reader])
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
    finally:
        sys.path[:] = import_path
    if not reader.found:
        raise Refusal(Reason.BAD_SETTING, f"pytest cannot read its configuration. {cause}")
    return reader.found


class _Reader:
    def __init__(self, typed: Sequence[str]) -> None:
        self.__name__, self._typed = READER, typed
        self.found: Configuration | None = None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(
        self, early_config: pytest.Config, parser: pytest.Parser, args: list[str]
    ) -> Generator[None, object, object]:
        self.found = Configuration.of(early_config, parser, args, self._typed)
        # Without a message, this ends pytest in silence.
        raise pytest.UsageError
        yield


def _ini(config: pytest.Config, name: str) -> Typed:
    value = pytest_internals.ini_value(config, name)
    return [str(each) for each in value] if isinstance(value, list) else str(value)


def _selection_words(typed: list[str], options: Namespace, rootdir: Path, cwd: Path) -> list[str]:
    paths = [os.path.relpath(cwd / path, rootdir) for path in typed]
    words = [path for path in paths if os.path.exists(rootdir / path.partition("::")[0])]
    words += [f"--deselect={test}" for test in options.deselect or ()]
    words += [f"--ignore={path}" for path in options.ignore or ()]
    return [*words, "-k", options.keyword, "-m", options.markexpr]


def _judging_options(options: Namespace, overrides: dict[str, str]) -> dict[str, object]:
    found = {f"--{name.replace('_', '-')}": getattr(options, name, None) for name in _JUDGING_FLAGS}
    found |= {f"-o {k}": v for k, v in overrides.items() if k in _JUDGING_OPTIONS.split()}
    return {name: value for name, value in found.items() if value is not False}


def _gate_options(
    options: Namespace, overrides: dict[str, str], plugins: list[str]
) -> dict[str, object]:
    found = {
        "-W": options.pythonwarnings,
        "--runxfail": getattr(options, "runxfail", False),
        "--noconftest": options.noconftest,
        "-p no:warnings": pytest_internals.builtin_plugin("warnings") not in plugins,
        "-o addopts": "addopts" in overrides and [overrides["addopts"]],
    }
    return {name: value for name, value in found.items() if value}
