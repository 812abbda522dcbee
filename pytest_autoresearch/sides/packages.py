"""Install single distributions apart from the user's environment, and keep them in the cache."""

import hashlib
import importlib.metadata
import importlib.util
import os
import shutil
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_autoresearch.git import copies
from pytest_autoresearch.process.children import Children
from pytest_autoresearch.sides.cache import MOST_IDLE_DAYS
from pytest_autoresearch.sides.pinned_versions import Pin, usual_name
from pytest_autoresearch.worker.streams import UTF8_STREAMS

if TYPE_CHECKING:
    from packaging.requirements import Requirement

_INSTALL_SECONDS = 900


class Unavailable(Exception):
    """The distribution as it was asked for, and the installer's last words."""


def installed(name: str) -> importlib.metadata.Distribution | None:
    return next(iter(importlib.metadata.distributions(name=name)), None)


def requirements_of(distribution: importlib.metadata.Distribution) -> Iterator["Requirement"]:
    from packaging.requirements import Requirement

    for wanted in map(Requirement, distribution.requires or ()):
        if not wanted.marker or wanted.marker.evaluate({"extra": ""}):
            yield wanted


class Packages:
    """`top` is the checkout, where the installer finds the project's index settings."""

    def __init__(self, store: Path, top: Path, children: Children) -> None:
        self._store, self._top, self._children = store, top, children
        self._failures: dict[tuple[str, str], Unavailable] = {}

    def provide(self, names: set[str], pins: Mapping[str, Pin]) -> list[str]:
        """The folders that give these their pinned versions, with whatever those lack here."""
        folders: dict[str, Path] = {}
        pending = [(name, "") for name in sorted(names) if not is_installed_as(name, pins[name])]
        while pending:
            name, range_ = pending.pop()
            if name in folders:
                continue
            pin = pins.get(name)
            exact = pin and (f" @ {pin.url}" if pin.url else f"=={pin.version}")
            folders[name] = self._folder(name + (exact or range_), pin.index_url if pin else "")
            for distribution in importlib.metadata.distributions(path=[str(folders[name])]):
                for wanted in requirements_of(distribution):
                    have = installed(wanted.name)
                    if not (have and wanted.specifier.contains(have.version, prereleases=True)):
                        pending.append((usual_name(wanted.name), str(wanted.specifier)))
        return list(map(str, folders.values()))

    def _folder(self, requirement: str, index: str) -> Path:
        if failure := self._failures.get((requirement, index)):
            raise failure
        facts = (
            requirement,
            index,
            sys.implementation.cache_tag,
            sysconfig.get_config_var("SOABI"),
        )
        home = self._store / hashlib.sha256(repr(facts).encode()).hexdigest()[:16]
        if not home.is_dir():
            self._prune()
            with tempfile.TemporaryDirectory(dir=self._store) as scratch:
                # By this name, workers tell a library from the project.
                self._install(requirement, index, Path(scratch, "new", "site-packages"))
                with suppress(OSError):  # Another run was quicker.
                    Path(scratch, "new").rename(home)
        os.utime(home)
        return home / "site-packages"

    def _install(self, requirement: str, index: str, target: Path) -> None:
        uv, has_pip = shutil.which("uv"), importlib.util.find_spec("pip")
        command = [sys.executable, "-P", "-m", "pip", "install", "--disable-pip-version-check"]
        if uv and (not has_pip or (self._top / "uv.lock").exists()):
            command = [uv, "pip", "install", "--python", sys.executable, "--compile-bytecode"]
        command += ["--index-url", index] if index else []
        command += ["--quiet", "--no-deps", "--target", str(target), "--", requirement]
        env = os.environ | UTF8_STREAMS
        done = self._children.run(command, cwd=self._top, env=env, timeout=_INSTALL_SECONDS)
        if done.code or done.timed_out:
            said = done.tail.strip().splitlines()[-1:] or [done.how]
            self._failures[requirement, index] = Unavailable(requirement, said[0].strip())
            raise self._failures[requirement, index]

    def _prune(self) -> None:
        self._store.mkdir(parents=True, exist_ok=True)
        for home in self._store.iterdir():
            with suppress(OSError):
                if time.time() - home.stat().st_mtime > MOST_IDLE_DAYS * 86400:
                    copies.remove(home)


def is_installed_as(name: str, pin: Pin) -> bool:
    from packaging.version import Version

    if pin.url or not (have := installed(name)):
        return False
    with suppress(ValueError):
        # 2.1.0+cpu is what its user means by 2.1.0.
        return Version(pin.version) in (
            Version(have.version),
            Version(Version(have.version).public),
        )
    return have.version == pin.version
