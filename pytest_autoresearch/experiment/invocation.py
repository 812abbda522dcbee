"""What the user asked for: flags, settings, and the rest of the pytest command line."""

import glob
import os
import shlex
import subprocess
import sys
from argparse import Namespace
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest

from pytest_autoresearch import flags, settings
from pytest_autoresearch.errors import Refusal
from pytest_autoresearch.inside.parent import Forked
from pytest_autoresearch.measure.pairing import Selection
from pytest_autoresearch.plugin import FLAGS, OPTIONS
from pytest_autoresearch.settings import Settings, Typed

_PREFIX = "autoresearch_"
_WITH_VALUE = {f"--autoresearch-{name}" for name, (value, _) in FLAGS.items() if value}
_OURS = {"--autoresearch", *(f"--autoresearch-{name}" for name in FLAGS)}
_SELECTING = ("keyword", "markexpr", "deselect", "ignore", "ignore_glob")
# pytest's own options that decide what passes or what is timed.
_JUDGING_FLAGS = ("benchmark_disable_gc", "benchmark_warmup")
_JUDGING_OPTIONS = (
    "filterwarnings",
    "xfail_strict",
    "strict_xfail",
    "strict",
    "doctest_optionflags",
)


def joined(args: Sequence[str]) -> Iterator[str]:
    """The arguments, with each of our flags joined to its value by `=`."""
    rest = iter(args)
    for arg in rest:
        yield f"{arg}={next(rest, '')}" if arg in _WITH_VALUE else arg


class Invocation:
    def __init__(
        self, config: pytest.Config, parser: pytest.Parser, args: list[str], warm: Forked | None
    ) -> None:
        self._undefined = flags.undefined(parser, args)
        self.warm = warm
        self.config = config
        self._parser = parser
        self.options: Namespace = config.known_args_namespace
        self.rootdir = config.rootpath.resolve()
        self.cwd = config.invocation_params.dir.resolve()
        self.inifile = config.inipath and config.inipath.parent.resolve() / config.inipath.name
        self.typed = [os.fspath(arg) for arg in config.invocation_params.args]
        self.args = [arg for arg in joined(self.typed) if arg.partition("=")[0] not in _OURS]
        # Only a flag typed for this very command may commit or revert.
        self.is_implied = "--autoresearch" not in self.typed
        # In an agent's turn, the loop that started the agent owns the tree.
        self.is_agents = "AUTORESEARCH_NOTE_FILE" in os.environ
        asked = self.options.autoresearch_dry_run or self.options.autoresearch_profile
        self.dry_run: bool = asked or self.is_implied or self.is_agents

    @property
    def misled_pytest(self) -> bool:
        """pytest picks its rootdir before it knows our flags, and takes their values for paths."""
        pairs = zip(self.typed, self.typed[1:], strict=False)
        return any(flag in _WITH_VALUE and os.path.exists(value) for flag, value in pairs)

    def require_defined_flags(self) -> None:
        """Refuse a misspelling of one of our flags. Any other is for the gate to accept or not."""
        for flag in filter(flags.resembles_ours, self._undefined):
            # A conftest may define it, and only another process may import those.
            trial = [sys.executable, "-m", "pytest", "--markers", *self.args]
            if subprocess.run(trial, capture_output=True).returncode == pytest.ExitCode.USAGE_ERROR:
                raise Refusal("bad_setting", flags.complaint(self._parser, flag))

    def pairs(self, flag: str) -> dict[str, str]:
        found = {}
        for text in getattr(self.options, _PREFIX + flag) or ():
            key, equals, value = text.partition("=")
            if not equals or not key.strip():
                message = f"--autoresearch-{flag} takes KEY=VALUE, and got {text!r}."
                raise Refusal("bad_setting", message)
            found[key.strip()] = value
        return found

    def asi(self) -> dict[str, Any]:
        notes: dict[str, Any] = self.pairs("asi")
        if "revisits_run" in notes:
            if not notes["revisits_run"].strip().isdecimal():
                message = f"revisits_run takes a run's number, and got {notes['revisits_run']!r}."
                raise Refusal("bad_setting", message)
            notes["revisits_run"] = int(notes["revisits_run"])
        return notes

    def settings(self, defaults: Mapping[str, str]) -> Settings:
        keys = [*self.config._get_unknown_ini_keys(), *self._overrides()]
        ours = [key for key in keys if key.lower().startswith((_PREFIX, "autoresearch-"))]
        settings.refuse_unknown([*ours, *(_PREFIX + name for name in defaults)])
        typed = {name: value for name in OPTIONS if (value := self._ini(_PREFIX + name))}
        return settings.parse({**defaults, **typed})

    def _overrides(self) -> dict[str, str]:
        return dict(text.partition("=")[::2] for text in self.options.override_ini or ())

    def _ini(self, name: str) -> Typed:
        try:
            value = self.config.getini(name)
        except (TypeError, pytest.UsageError):
            # Native TOML gives numbers and lists, where pytest would insist on a string.
            value = self.config._inicfg[name].value
        return [str(each) for each in value] if isinstance(value, list) else str(value)

    def judging_options(self) -> dict[str, object]:
        flags = {f"--{n.replace('_', '-')}": getattr(self.options, n, None) for n in _JUDGING_FLAGS}
        overrides = {f"-o {k}": v for k, v in self._overrides().items() if k in _JUDGING_OPTIONS}
        return {name: value for name, value in (flags | overrides).items() if value is not False}

    def selection(self, words: Sequence[str]) -> Selection:
        """What `autoresearch_benchmarks` selects."""
        try:
            chosen, unknown = self._parser.parse_known_and_unknown_args(list(words))
        except pytest.UsageError:
            unknown = list(words)
        if unknown:
            raise Refusal(
                "bad_setting",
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
                raise Refusal("no_benchmarks", message)
            paths += [
                os.path.relpath(self.rootdir / p, self.rootdir) + colons + test for p in found
            ]
        options = {name: value for name in _SELECTING if (value := getattr(chosen, name, None))}
        return Selection(paths, options)

    def plugins(self) -> list[str]:
        """The modules of the built-in and installed plugins that pytest has loaded."""
        loaded = self.config.pluginmanager.get_plugins()
        return sorted(plugin.__name__ for plugin in loaded if isinstance(plugin, ModuleType))

    def output_path(self, value: Any) -> Path | None:
        # Older pytest-benchmark releases hand over a file that they have opened.
        is_path = isinstance(value, str | os.PathLike)
        return self.cwd / os.path.expanduser(value if is_path else value.name) if value else None
