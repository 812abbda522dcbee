"""The settings in pytest's configuration file, which win over those given to `init`."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import iniconfig

from pytest_autoresearch import settings
from pytest_autoresearch.errors import AutoresearchError
from pytest_autoresearch.journal.files import PYTEST_CONFIG_NAMES
from pytest_autoresearch.plugin import OPTIONS
from pytest_autoresearch.settings import Typed
from pytest_autoresearch.text import one_line


def refuse_conflicts(root: Path, given: Mapping[str, str]) -> None:
    places = (folder / name for folder in (root, *root.parents) for name in PYTEST_CONFIG_NAMES)
    for path in filter(Path.is_file, places if given else ()):
        if (section := _pytest_section(path)) is not None:
            _compare(path, section, given)
            return


def _compare(path: Path, section: Mapping[str, Any], given: Mapping[str, str]) -> None:
    written: dict[str, Typed] = {
        name: list(map(str, value)) if isinstance(value, list) else str(value)
        for name in OPTIONS
        if (value := section.get(f"autoresearch_{name}", "")) not in ("", [])
    }
    # Parsed, since `2%` and `2.0%` are no conflict.
    wanted, actual = settings.parse({**written, **given}), settings.parse({**given, **written})
    conflicts = [
        f"autoresearch_{name} is `{one_line(str(written[name]))}`, not `{one_line(value)}`"
        for name, value in given.items()
        if name in written and getattr(wanted, name) != getattr(actual, name)
    ]
    if conflicts:
        raise AutoresearchError(
            f"In {path}, {'; '.join(conflicts)}. That file wins over the options of `init`, so "
            "nothing was done. Change the file and commit it, or leave the option out."
        )


def _pytest_section(path: Path) -> Mapping[str, Any] | None:
    """None for a file that pytest passes over."""
    section: Mapping[str, Any] | None
    try:
        if path.suffix != ".toml":
            sections = iniconfig.IniConfig(path).sections
            section = sections.get("tool:pytest" if path.suffix == ".cfg" else "pytest")
        elif path.name == "pyproject.toml":
            table = tomllib.loads(path.read_text("utf-8")).get("tool", {}).get("pytest", {})
            section = table.get("ini_options", table or None)
        else:
            section = tomllib.loads(path.read_text("utf-8")).get("pytest")
    except (OSError, ValueError, iniconfig.ParseError):
        return {}  # pytest itself will say what is wrong with it.
    return (section or {}) if path.stem.lstrip(".") == "pytest" else section
