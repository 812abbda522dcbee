"""The exact versions that a commit asks for, in its lock files and requirements."""

import re
import tomllib
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from pytest_autoresearch.git.repo import Repo
from pytest_autoresearch.model.errors import Refusal
from pytest_autoresearch.model.kinds import encoding_of
from pytest_autoresearch.model.outcomes import Reason

_LOCK = re.compile(r"(^|/)((uv|poetry|pdm)\.lock|pylock(\.[^./]+)?\.toml)$")
_LIST = re.compile(r"(^|/)([^/]*(requirements|constraints)[^/]*|requirements/[^/]+)\.txt$", re.I)
# In a folder's or a list's name, these say that it is not what the benchmarks run with.
_FOR_OTHERS = frozenset(
    {"doc", "docs", "example", "examples", "lint", "linting", "release", "style", "typing"}
)
_KEEP = re.compile(r"^(\w+) (\w+) Autoresearch-Run", re.MULTILINE)
_MOST_COMMITS = 50
_PYPI = "https://pypi.org/simple"


class Pin(NamedTuple):
    version: str
    # Where it is not from the usual index: another one, or the address of its very files.
    index_url: str = ""
    url: str = ""

    def __str__(self) -> str:
        return self.url or self.version


def is_pin_file(path: str, root: str) -> bool:
    """Those of the project at `root`, and of any that it is a part of."""
    lower = path.lower()  # The patterns are too slow for every file of a large tree.
    is_list = ("requirements" in lower or "constraints" in lower) and _LIST.search(path)
    is_locked = path.endswith((".lock", ".toml")) and _LOCK.search(path)
    if not (is_list or is_locked or path.endswith("pyproject.toml")):
        return False
    folder = str(PurePosixPath(path).parent).removesuffix("requirements").strip("./")
    is_ours = root.startswith(folder and f"{folder}/") or path.startswith(root)
    *folders, name = path.removeprefix(root).lower().split("/")
    return is_ours and _FOR_OTHERS.isdisjoint([*folders, *re.split("[-_.]", name)])


def usual_name(name: str) -> str:
    # Here and below: `packaging` is slow to import, and most runs read no pin.
    from packaging.utils import canonicalize_name

    return canonicalize_name(name)


def is_lock(path: str) -> bool:
    return bool(_LOCK.search(path))


def set_by_keeps(repo: Repo, commit: str, paths: Collection[str]) -> dict[str, Pin]:
    """The commit's pins that a keep has given it, which nobody may have installed since."""
    listing = ("log", f"-n{_MOST_COMMITS}", "--format=%H %P %(trailers:key=Autoresearch-Run)")
    found: dict[str, Pin] = {}
    for keep, parent in reversed(_KEEP.findall(repo.ask(*listing, commit, "--", *paths) or "")):
        changed = {change.path for change in repo.changes(parent, keep)}.intersection(paths)
        then, now = (pins_in(repo, each, changed) for each in (parent, keep))
        still = pins_in(repo, commit, changed)
        found |= {
            name: pin for name, pin in now.items() if then.get(name) != pin == still.get(name)
        }
    return found


def pins_in(repo: Repo, commit: str, paths: Iterable[str]) -> dict[str, Pin]:
    """By distribution. A lock file has the last word, and then the file nearest to the top."""
    found: dict[str, Pin] = {}
    present = set(repo.paths(commit)).intersection(paths)
    for path in sorted(present, key=lambda path: (is_lock(path), -path.count("/"), path)):
        raw = repo.read(commit, path)
        text = raw.decode(encoding_of(raw), errors="replace").removeprefix("\ufeff")
        try:
            if _LIST.search(path):
                pins = _of_requirements(text)
            else:
                pins = (_of_lock if is_lock(path) else _of_project)(tomllib.loads(text))
            found |= {usual_name(name): pin for name, pin in pins}
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            message = f"{path} in {commit[:7]} cannot be read ({error}). Put it right."
            raise Refusal(Reason.BAD_SETTING, message, files=[path]) from None
    return found


def _of_requirements(text: str) -> Iterator[tuple[str, Pin]]:
    indexes = re.findall(r"^\s*(?:-i|--index-url)[ =]+(\S+)", text, re.MULTILINE)
    lines = re.sub(r"\\\r?\n", " ", text).splitlines()
    for name, pin in _exact(re.split(r"(^|\s)(#|--)", line)[0] for line in lines):
        yield name, pin._replace(index_url="".join(indexes[-1:]))


def _of_project(content: dict[str, Any]) -> Iterator[tuple[str, Pin]]:
    project = content.get("project", {})
    groups = (project.get("optional-dependencies", {}), content.get("dependency-groups", {}))
    lists = [
        *(each for group in groups for each in group.values()),
        project.get("dependencies", []),
    ]
    return _exact(line for lines in lists for line in lines if isinstance(line, str))


def _exact(lines: Iterable[str]) -> Iterator[tuple[str, Pin]]:
    from packaging.requirements import InvalidRequirement, Requirement

    for line in lines:
        with suppress(InvalidRequirement):  # A blank line, an option or a path.
            wanted = Requirement(line.strip())
            if wanted.marker and not wanted.marker.evaluate():
                continue
            if wanted.url and not wanted.url.startswith("file:"):
                yield wanted.name, Pin("", url=wanted.url)
            for each in wanted.specifier:
                if each.operator in ("==", "===") and "*" not in each.version:
                    yield wanted.name, Pin(each.version)


def _of_lock(content: dict[str, Any]) -> Iterator[tuple[str, Pin]]:
    for package in content.get("package") or content.get("packages") or ():
        source = package.get("source") or package.get("vcs") or package.get("archive") or {}
        is_local = source.keys() & {"editable", "virtual", "directory", "path"} or (
            "directory" in package or source.get("type") in ("directory", "file")
        )
        if not is_local and _applies_here(package):
            yield package["name"], _pin_of(package, source)


def _applies_here(package: dict[str, Any]) -> bool:
    """A lock may hold several versions of one distribution, each for other Pythons or systems."""
    from packaging.markers import Marker

    markers = package.get("resolution-markers") or package.get("markers") or package.get("marker")
    choices = markers.values() if isinstance(markers, dict) else markers
    with suppress(ValueError, KeyError):  # It asks for an extra or a group.
        listed = [choices] if isinstance(choices, str) else choices or ()
        return not listed or any(Marker(each).evaluate() for each in listed)
    return True


def _pin_of(package: dict[str, Any], source: dict[str, Any]) -> Pin:
    version, url = package.get("version", ""), source.get("url", "")
    if git := source.get("git"):
        return Pin(version, url=f"git+{re.split('[?#]', git)[0]}@{git.rpartition('#')[2]}")
    if commit := source.get("resolved_reference") or source.get("commit-id"):
        return Pin(version, url=f"git+{url}@{commit}")
    if url and source.get("type") != "legacy":
        return Pin(version, url=url)
    # A private name must not be looked for on a public index.
    index = url or source.get("registry") or package.get("index") or ""
    return Pin(version, index if index.startswith("http") and index.rstrip("/") != _PYPI else "")
