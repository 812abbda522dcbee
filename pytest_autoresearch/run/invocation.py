"""What the user asked for: flags, settings, and the rest of the pytest command line."""

import glob
import os
import shlex
import subprocess
import sys
from argparse import Namespace
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import chdir
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest

from pytest_autoresearch.model import settings
from pytest_autoresearch.model.errors import Refusal
from pytest_autoresearch.model.job import Selection
from pytest_autoresearch.model.options import FLAGS, OPTIONS, READER
from pytest_autoresearch.model.outcomes import Reason
from pytest_autoresearch.model.settings import Settings, Typed
from pytest_autoresearch.worker import benchmark_internals, flags

_PREFIX = "autoresearch_"
_OURS = {"--autoresearch", *(f"--autoresearch-{name}" for name in FLAGS)}
_WITH_VALUE = {f"--autoresearch-{name}" for name, (value, _) in FLAGS.items() if value}
_SELECTING = ("keyword", "markexpr", "deselect", "ignore", "ignore_glob")
# pytest's own options that decide what passes or what is timed.
_JUDGING_FLAGS = ("benchmark_disable_gc", "benchmark_warmup")
_JUDGING_OPTIONS = "filterwarnings xfail_strict strict_xfail strict doctest_optionflags"


def joined(args: Sequence[str]) -> Iterator[str]:
    """The arguments, with each of our flags joined to its value by `=`."""
    rest = iter(args)
    for arg in rest:
        yield f"{arg}={next(rest, '')}" if arg in _WITH_VALUE else arg


class Invocation:
    """pytest's configuration, as it stands before any conftest is imported."""

    def __init__(
        self,
        config: pytest.Config,
        parser: pytest.Parser,
        all_args: list[str],
        typed: Sequence[str],
    ) -> None:
        self.config, self._parser, self.typed = config, parser, list(typed)
        self._undefined = flags.undefined(parser, all_args)
        self.options: Namespace = config.known_args_namespace
        self.rootdir = config.rootpath.resolve()
        self.cwd = config.invocation_params.dir.resolve()
        self.inifile = config.inipath and config.inipath.parent.resolve() / config.inipath.name
        self.import_path = [os.path.realpath(entry) for entry in sys.path]
        self.args = [arg for arg in joined(typed) if arg.partition("=")[0] not in _OURS]
        # Only a flag typed for this very command may commit or revert.
        self.is_implied = "--autoresearch" not in typed
        # In an agent's turn, the loop that started the agent owns the tree.
        self.is_agents = "AUTORESEARCH_NOTE_FILE" in os.environ
        asked = self.options.autoresearch_dry_run or self.options.autoresearch_profile
        self.dry_run: bool = asked or self.is_implied or self.is_agents

    @property
    def misled_pytest(self) -> bool:
        """pytest picks its rootdir before it knows our flags, and takes their values for paths."""
        pairs = zip(self.typed, self.typed[1:], strict=False)
        return any(flag in _WITH_VALUE and os.path.exists(value) for flag, value in pairs)

    def require_usable(self) -> None:
        """Refuse a misspelling of one of our flags. Any other is for the gate to accept or not."""
        for flag in filter(flags.resembles_ours, self._undefined):
            # A conftest may define it, and only another process may import those.
            trial = [sys.executable, "-m", "pytest", "--markers", *self.args]
            done = subprocess.run(trial, cwd=self.cwd, capture_output=True)
            if done.returncode == pytest.ExitCode.USAGE_ERROR:
                raise Refusal(Reason.BAD_SETTING, flags.complaint(self._parser, flag))
        # By its options, since the plugin has another name when `-p` loads it.
        if not hasattr(self.options, "benchmark_disable"):
            message = "pytest-benchmark is switched off. Drop `-p no:benchmark`."
            raise Refusal(Reason.NO_BENCHMARKS, message)

    def pairs(self, flag: str) -> dict[str, str]:
        found = {}
        for text in getattr(self.options, _PREFIX + flag) or ():
            key, equals, value = text.partition("=")
            if not equals or not key.strip():
                message = f"--autoresearch-{flag} takes KEY=VALUE, and got {text!r}."
                raise Refusal(Reason.BAD_SETTING, message)
            found[key.strip()] = value
        return found

    def asi(self) -> dict[str, Any]:
        notes: dict[str, Any] = self.pairs("asi")
        if "revisits_run" in notes:
            if not notes["revisits_run"].strip().isdecimal():
                message = f"revisits_run takes a run's number, and got {notes['revisits_run']!r}."
                raise Refusal(Reason.BAD_SETTING, message)
            notes["revisits_run"] = int(notes["revisits_run"])
        return notes

    def written_settings(self) -> dict[str, Typed]:
        """Those in the configuration file and after `-o`, by name without the prefix."""
        return {name: value for name in OPTIONS if (value := self.ini(_PREFIX + name))}

    def settings(self, defaults: Mapping[str, Typed]) -> Settings:
        keys = [*self.config._get_unknown_ini_keys(), *self._overrides()]
        ours = [key for key in keys if key.lower().startswith((_PREFIX, "autoresearch-"))]
        settings.refuse_unknown([*ours, *(_PREFIX + name for name in defaults)])
        return settings.parse({**defaults, **self.written_settings()})

    def _overrides(self) -> dict[str, str]:
        return dict(text.partition("=")[::2] for text in self.options.override_ini or ())

    def typed_overrides(self) -> list[str]:
        typed = self._parser.parse_known_args(self.args)
        return [f"--override-ini={text}" for text in typed.override_ini or ()]

    def ini(self, name: str) -> Typed:
        try:
            value = self.config.getini(name)
        except (TypeError, pytest.UsageError):
            # Native TOML gives numbers and lists, where pytest would insist on a string.
            value = self.config._inicfg[name].value
        return [str(each) for each in value] if isinstance(value, list) else str(value)

    def judging_options(self) -> dict[str, object]:
        found = {f"--{n.replace('_', '-')}": getattr(self.options, n, None) for n in _JUDGING_FLAGS}
        found |= {
            f"-o {k}": v for k, v in self._overrides().items() if k in _JUDGING_OPTIONS.split()
        }
        return {name: value for name, value in found.items() if value is not False}

    def gate_options(self) -> dict[str, object]:
        """More that can make a failing test pass. Not every session has pinned these."""
        found = {
            "-W": self.options.pythonwarnings,
            "--runxfail": getattr(self.options, "runxfail", False),
            "--noconftest": self.options.noconftest,
            "-p no:warnings": "_pytest.warnings" not in self.plugins(),
            "-o addopts": "addopts" in self._overrides() and [self._overrides()["addopts"]],
        }
        return {name: value for name, value in found.items() if value}

    def selection(self, words: Sequence[str]) -> Selection:
        """What `autoresearch_benchmarks` selects. Without words, what pytest would collect."""
        try:
            chosen, unknown = self._parser.parse_known_and_unknown_args(list(words))
        except pytest.UsageError:
            unknown = list(words)
        if unknown:
            raise Refusal(
                Reason.BAD_SETTING,
                f"autoresearch_benchmarks cannot hold {shlex.join(unknown)}. "
                "It takes paths, node ids, -k, -m, --deselect and --ignore.",
            )
        paths = []
        for pattern in chosen.file_or_dir or self.config.getini("testpaths") or ["."]:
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

    def typed_selection(self) -> list[str]:
        """What the command line selects, in the words of `autoresearch_benchmarks`."""
        typed = self._parser.parse_known_args(self.args)
        paths = [os.path.relpath(self.cwd / path, self.rootdir) for path in typed.file_or_dir]
        words = [path for path in paths if (self.rootdir / path.partition("::")[0]).exists()]
        words += [f"--deselect={test}" for test in self.options.deselect or ()]
        words += [f"--ignore={path}" for path in self.options.ignore or ()]
        return [*words, "-k", self.options.keyword, "-m", self.options.markexpr]

    def plugins(self) -> list[str]:
        """The modules of the built-in and installed plugins that pytest has loaded."""
        loaded = self.config.pluginmanager.get_plugins()
        return sorted(plugin.__name__ for plugin in loaded if isinstance(plugin, ModuleType))

    def output_path(self, option: str) -> Path | None:
        if not (value := getattr(self.options, option, None)):
            return None
        # Older pytest-benchmark releases hand over a file that they have opened.
        return self.cwd / os.path.expanduser(value if isinstance(value, str | Path) else value.name)


class _Read(BaseException):
    def __init__(self, invocation: Invocation) -> None:
        self.invocation = invocation


class _Reader:
    def __init__(self, typed: Sequence[str]) -> None:
        self.__name__, self._typed = READER, typed

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(
        self, early_config: pytest.Config, parser: pytest.Parser, args: list[str]
    ) -> Generator[None, object, object]:
        raise _Read(Invocation(early_config, parser, args, self._typed))
        yield


def read_invocation(folder: Path, args: Sequence[str] = ()) -> Invocation:
    """Start `python -m pytest ARGS` in this process, and stop it once it has its configuration."""
    benchmark_internals.skip_start_up()
    import_path = sys.path[:]
    sys.path.insert(0, str(folder))
    try:
        with chdir(folder):
            pytest.main(["--assert=plain", *joined(args)], plugins=[_Reader(args)])
        cause = "See its message above."
    except _Read as read:
        return read.invocation
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
    finally:
        sys.path[:] = import_path
    raise Refusal(Reason.BAD_SETTING, f"pytest cannot read its configuration. {cause}")
