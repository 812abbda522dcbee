"""What a project's compiled code is made from, and whether it has to be built anew."""

import importlib.metadata
import os
import re
import tomllib
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path, PurePosixPath

from pytest_autoresearch.git.repo import Repo
from pytest_autoresearch.model import kinds
from pytest_autoresearch.model.errors import Refusal
from pytest_autoresearch.model.job import GatePlace, Job
from pytest_autoresearch.model.outcomes import Reason
from pytest_autoresearch.model.testfiles import looks_like_a_test
from pytest_autoresearch.sides.listing import BUILD_FOLDERS
from pytest_autoresearch.text import some

SET_A_BUILD = (
    "Set autoresearch_build to a command that builds in place, such as "
    "`python setup.py build_ext --inplace --force`."
)
_SCRIPT = re.compile(
    r"""(^|/)(setup\.py|(hatch_|pdm_)?build\.py|meson(\.build|\.options|_options\.txt)
    |CMakeLists\.txt|[^/]+\.(cmake|mk)|(GNU)?[Mm]akefile|Cargo\.(toml|lock)|configure(\.ac)?
    |[^/]+\.(c|cpp|h|pyx|pxi|pxd)\.(in|src|tp))$""",
    re.VERBOSE,
)
# These mostly say other things, so they count only where a backend reads them.
_DECLARATIONS = ("pyproject.toml", "setup.cfg")
_COMPILES = re.compile(
    rb"ext[-_]modules|(rust|cffi)_(extensions|modules)|maturin|mesonpy|scikit.build"
)
_PROSE = (".md", ".rst")


def is_build_script(path: str) -> bool:
    return bool(_SCRIPT.search(path)) and not path.startswith(("doc/", "docs/"))


def is_compiled_source(top: Path, path: str) -> bool:
    if kinds.suffix(path) == ".py":
        return kinds.has_a_binary(top / path)
    return kinds.suffix(path) in kinds.COMPILED_SUFFIXES


def read_by_the_build(repo: Repo, top: Path, tree: str, changed: Iterable[str]) -> list[str]:
    """Those of the `changed` paths that may alter what is built in `top` from this tree."""
    scripts = b"\n".join(repo.read(tree, p) for p in repo.paths(tree) if is_build_script(p))

    sources = [f"*{suffix}" for suffix in kinds.COMPILED_SUFFIXES]

    def is_named(name: PurePosixPath) -> bool:
        stem, whole = (re.escape(os.fsencode(each)) for each in (name.stem, name.name))
        if name.suffix == ".py":
            return bool(re.search(rb"\b(import|from) [^\n]*\b%b\b|\b%b\b" % (stem, whole), scripts))
        search = ("--no-literal-pathspecs", "grep", "-qF", "-e", name.name, tree, "--", *sources)
        is_in_a_script = re.search(rb"(?<![\w.-])%b" % whole, scripts)
        return name.suffix not in _PROSE and bool(is_in_a_script or repo.ask(*search) is not None)

    def is_read(path: str) -> bool:
        is_script = is_build_script(path) or PurePosixPath(path).name in _DECLARATIONS
        return is_script or is_compiled_source(top, path) or is_named(PurePosixPath(path))

    return list(filter(is_read, changed))


def binaries_in_place(untracked: Iterable[str]) -> list[str]:
    return [
        path
        for path in untracked
        if path.endswith(kinds.BINARY_SUFFIXES) and set(path.split("/")).isdisjoint(BUILD_FOLDERS)
    ]


def wheel_to_build(
    repo: Repo, job: Job, paths: Collection[str], changed: list[str], installed_only: list[str]
) -> str | None:
    """The folder of the project to build in each side, where the user's own build will not do.

    `installed_only` are binaries that an installed copy has and the checkout lacks.
    """
    binaries = binaries_in_place(job.inputs.untracked)
    if job.rules.settings.build:
        return None
    if (
        not (binaries or installed_only)
        and (folder := _unbuilt(repo, job, paths, changed)) is not None
    ):
        return folder
    if repo.is_bare:
        return None
    sources = [path for path in paths if is_compiled_source(repo.top, path)] if binaries else []
    if not (sources or installed_only or _is_installed_compiled(repo.top, paths, binaries)):
        return None
    if (folder := _declared_in(repo, job, paths)) is None:
        if installed_only:
            message = (
                f"The working tree lacks the compiled {min(installed_only)}, which is installed."
            )
            raise Refusal(Reason.WRONG_CODE, f"{message} {SET_A_BUILD}")
        # A Makefile names modules for many reasons besides compiling them.
        others = (p for p in changed if not p.endswith((".py", *_DECLARATIONS)))
        causes = [p for p in changed if p in sources or is_build_script(p)]
        if sources and (
            causes := causes or read_by_the_build(repo, repo.top, job.candidate, others)
        ):
            message = f"{some(causes)} changed, but both sides would run the same {binaries[0]}."
            raise Refusal(Reason.WRONG_CODE, f"{message} {SET_A_BUILD}", files=causes)
        return None
    if installed_only or not binaries:
        return folder
    since_base = (c.path for c in repo.changes(job.base, repo.resolve("HEAD") or job.base))
    built = min(
        (repo.top / path).stat().st_mtime_ns for path in _newest_of_each(repo.top, binaries)
    )
    files = (repo.top / path for path in (*sources, f"{folder}setup.py"))
    is_stale = any(file.exists() and file.stat().st_mtime_ns > built for file in files)
    differing = {*changed, *since_base}
    # A backend may read a file under a name that it works out.
    is_altered = any(map(_may_be_build_data, differing)) or read_by_the_build(
        repo, repo.top, job.candidate, differing
    )
    return folder if is_stale or is_altered else None


def require_built(top: Path, paths: Collection[str], users: list[str], made: list[str]) -> None:
    """A wheel must have `made` what the user has, or the side would run something else."""
    present = [path for path in paths if (top / path).is_file()]
    stems = {_module(path) for path in present if kinds.suffix(path) in kinds.SOURCE_SUFFIXES}
    lacking = {_module(path): path for path in users if _module(path) in stems}
    for path in made:
        lacking.pop(_module(path), None)
    has_sources = any(kinds.suffix(path) in kinds.COMPILED_SUFFIXES for path in present)
    if lacking or (has_sources and not made):
        what = some(sorted(lacking.values())) or "compiled code"
        message = f"The project's build backend makes no {what}, as your own build has."
        raise Refusal(Reason.WRONG_CODE, f"{message} {SET_A_BUILD}")


def _unbuilt(repo: Repo, job: Job, paths: Collection[str], changed: list[str]) -> str | None:
    """The folder of a project that declares compiled code, in a clone where nobody has built it.

    Where the user's own tests run without that code, it is built only if it has changed.
    """
    is_changed = any(kinds.suffix(path) in kinds.COMPILED_SUFFIXES for path in changed)
    if not (is_changed or repo.is_bare or job.gate == GatePlace.NOWHERE):
        return None
    if (folder := _declared_in(repo, job, paths)) is None:
        return None
    files = (folder + name for name in ("setup.py", *_DECLARATIONS) if folder + name in paths)
    with suppress(Refusal):  # The candidate has deleted it.
        if any(_COMPILES.search(repo.read(job.candidate, path)) for path in files):
            return folder
    return None


def _may_be_build_data(path: str) -> bool:
    is_elsewhere = looks_like_a_test(path) or path.startswith((".", "doc/", "docs/"))
    return not (is_elsewhere or kinds.suffix(path) in (".py", ".pyi", *_PROSE))


def _module(path: str) -> str:
    return PurePosixPath(path).name.partition(".")[0]


def _newest_of_each(top: Path, binaries: list[str]) -> Iterable[str]:
    """Those for other Pythons may have been left behind."""
    by_age = sorted(
        (p for p in binaries if (top / p).exists()), key=lambda p: (top / p).stat().st_mtime
    )
    return {_module(path): path for path in by_age}.values()


def _declared_in(repo: Repo, job: Job, paths: Collection[str]) -> str | None:
    above = PurePosixPath(job.rules.root, "file").parents
    for folder in ("".join(f"{part}/" for part in each.parts) for each in above):
        if f"{folder}setup.py" in paths:
            return folder
        with suppress(Refusal, ValueError):
            text = repo.read(job.candidate, f"{folder}pyproject.toml").decode("utf-8-sig")
            if "build-system" in tomllib.loads(text):
                return folder
    return None


def _is_installed_compiled(top: Path, paths: Collection[str], binaries: list[str]) -> bool:
    """An editable install may keep its binaries elsewhere, as those of Meson and CMake do."""
    if binaries or not any(kinds.suffix(path) in kinds.COMPILED_SUFFIXES for path in paths):
        return False
    return any(
        top.as_uri() in (each.read_text("direct_url.json") or "")
        and "Root-Is-Purelib: false" in (each.read_text("WHEEL") or "")
        for each in importlib.metadata.distributions()
    )
