"""Work out from which folders of the repository Python has to import the project."""

import importlib.metadata
import importlib.util
import json
import os
import re
import site
import sys
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from pathlib import Path
from urllib.parse import unquote, urlparse

from pytest_autoresearch.git.repo import Repo
from pytest_autoresearch.model.errors import Refusal
from pytest_autoresearch.model.job import Rules
from pytest_autoresearch.model.kinds import BINARY_SUFFIXES
from pytest_autoresearch.model.outcomes import Reason
from pytest_autoresearch.model.testfiles import TEST_FOLDERS
from pytest_autoresearch.worker.isolation import checkout_of, roots_among

_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_USUAL_ROOTS = ("", "src/", "lib/", "python/")
_NOT_THE_PROJECT = {*TEST_FOLDERS, "testing", "docs", "examples", "fixtures", "vendor"}


@dataclass(frozen=True)
class Imports:
    # Folders relative to the top of the repository, each empty or ending in a slash.
    roots: list[str]
    names: list[str]
    # The binaries that an installed copy has and the checkout lacks. That copy is shadowed whole.
    installed_only: list[str]

    @classmethod
    def find(cls, checkouts: Sequence[str], rules: Rules, paths: Collection[str]) -> "Imports":
        """`checkouts` are the repository's work trees, the one that lends the inputs first."""
        modules = [path for path in paths if path.endswith((".py", ".pyx"))]
        packages = {
            p.removesuffix("__init__.py") for p in modules if f"/{p}".endswith("/__init__.py")
        }
        roots = [*rules.import_roots, *roots_among(sys.path, checkouts)]
        roots = [root for root in roots if any(path.startswith(root) for path in modules)]

        projects = {rules.root} | {
            path.removesuffix(name)
            for path in paths
            if path.endswith(_PROJECT_FILES)
            and (name := path.rpartition("/")[2]) in _PROJECT_FILES
            and not _NOT_THE_PROJECT.intersection(path.split("/"))
        }
        usual = {project + root for project in projects for root in _USUAL_ROOTS}
        outermost = {_parent(folder) for folder in packages if folder} - packages
        installed, lacking = _installed_from(checkouts), list[str]()
        for root in sorted(usual - packages | outermost):
            for name, is_regular in _children(root, modules, packages).items():
                spec = _find_spec(name)
                if spec is None and not checkouts and root in usual:
                    roots.append(root)  # Nothing could have been installed from a bare clone.
                if spec is None or is_regular != spec.has_location:
                    continue
                places = spec.submodule_search_locations or [spec.origin or ""]
                folders = {Path(os.path.realpath(place)).parent for place in places}
                serving = [top for top in checkouts if Path(top, root) in folders]
                if serving or root in usual or name in installed:
                    roots.append(root)
                    if not (serving and serving[0] == checkouts[0]):
                        lacking += _lacking([Path(top, root, name) for top in checkouts[:1]], spec)

        roots = list(dict.fromkeys(roots))
        found = {
            n: regular
            for root in roots
            for n, regular in _children(root, modules, packages).items()
        }
        for distribution in set(installed.values()) - {installed.get(name) for name in found}:
            raise Refusal(
                Reason.WRONG_CODE,
                f"{distribution} was installed from this repository, but its modules have other "
                "names or places here, so both sides would run the installed copy. Keep each "
                "package in a folder of its own name, or uninstall it if the tests do not use it.",
            )
        return cls(roots, sorted(name for name in found if found[name]), lacking)


def imported_by(repo: Repo, commit: str, files: Collection[str] | None = None) -> set[str]:
    """The top-level names in the import statements of a commit's modules, or of some."""
    search = ("grep", "-z", "-I", "-E", "-e", "^[[:space:]]*(import|from) ", commit)
    names = set()
    for line in (repo.ask(*search, "--") or "").split("\n"):
        place, _, statement = line.partition("\0")
        path, (keyword, _, rest) = place.partition(":")[2], statement.strip().partition(" ")
        if path.endswith(".py") and (files is None or path in files):
            parts = rest.split(",") if keyword == "import" else [rest]
            names |= {found[1] for part in parts if (found := re.match(r"\s*(\w+)", part))}
    return names


def _parent(folder: str) -> str:
    return folder[: folder.rfind("/", 0, -1) + 1]


def _children(root: str, modules: Iterable[str], packages: Collection[str]) -> dict[str, bool]:
    """The names importable from a folder; False marks a namespace package."""
    heads = {path[len(root) :].partition("/")[0] for path in modules if path.startswith(root)}
    return {
        name: head != name or f"{root}{name}/" in packages
        for head in heads
        if (name := head.removesuffix(".py").removesuffix(".pyx")).isidentifier()
        and name not in sys.stdlib_module_names
        and name not in ("__init__", "__main__", "conftest", "setup")
    }


def _find_spec(name: str) -> ModuleSpec | None:
    try:
        return importlib.util.find_spec(name)
    except (ImportError, ValueError):
        return None


def _installed_from(checkouts: Sequence[str]) -> dict[str, str]:
    """By top-level name, the distributions that were installed as copies of this repository."""
    installed = {}
    for folder in site.getsitepackages():
        for record in Path(folder).glob("*.dist-info/direct_url.json"):
            origin = json.loads(record.read_bytes())
            source = unquote(urlparse(origin["url"]).path)
            # Only before a drive: conda's packages name the Linux folder that they were built in.
            if sys.platform == "win32" and source[2:3] == ":":
                source = source.removeprefix("/")
            is_copy = "dir_info" in origin and not origin["dir_info"].get("editable")
            if is_copy and checkout_of(os.path.realpath(source), checkouts):
                distribution = importlib.metadata.Distribution.at(record.parent)
                for file in distribution.files or ():
                    if file.suffix == ".py" and file.parts[0] != "..":
                        installed[file.parts[0].removesuffix(".py")] = distribution.name
    return installed


def _lacking(own: list[Path], installed: ModuleSpec) -> set[str]:
    def binaries(folders: Iterable[Path]) -> set[str]:
        files = (file.name for folder in folders for file in folder.rglob("*"))
        return {name for name in files if name.endswith(BINARY_SUFFIXES)}

    places = installed.submodule_search_locations if installed.has_location else None
    return binaries(map(Path, places or ())) - binaries(own)
