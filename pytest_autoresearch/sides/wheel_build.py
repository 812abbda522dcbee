"""`python -m … PROJECT MANIFEST ROOT…`: build a wheel, and put what the tree lacks of it in place.

Each ROOT is an import root. The MANIFEST gets the binaries' paths.
"""

import os
import sys
import sysconfig
import tempfile
import zipfile
from contextlib import ExitStack
from pathlib import Path

import build
import build.env

from pytest_autoresearch.model.kinds import BINARY_SUFFIXES


def _build(project: Path, folder: str) -> str:
    """With the tools that are installed, and on top of them those that are lacking."""
    builder = build.ProjectBuilder(project)
    with ExitStack() as cleanup:
        _add_lacking(builder.build_system_requires, cleanup)
        _add_lacking(builder.get_requires_for_build("wheel"), cleanup)
        return builder.build("wheel", folder)


def _add_lacking(requirements: set[str], cleanup: ExitStack) -> None:
    if lacking := [each for each in requirements if any(build.check_dependency(each))]:
        tools = cleanup.enter_context(build.env.DefaultIsolatedEnv())
        tools.install(lacking)
        packages = sysconfig.get_path("purelib", "venv", {"base": tools.path})
        for name, first in (("PYTHONPATH", packages), ("PATH", tools.make_extra_environ()["PATH"])):
            os.environ[name] = os.pathsep.join(filter(None, (first, os.environ.get(name))))


def main() -> None:
    project, manifest, *roots = map(Path, sys.argv[1:])
    roots += [project / "src", project]
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(_build(project, folder)) as wheel:
        entries = [each for each in wheel.infolist() if ".dist-info/" not in each.filename]
        tops = {each.filename.partition("/")[0] for each in entries}
        home = max(
            roots, key=lambda root: (sum((root / top).exists() for top in tops), root.is_dir())
        )
        binaries = []
        for entry in entries:
            is_binary = entry.filename.endswith(BINARY_SUFFIXES)
            if is_binary or not (home / entry.filename).exists():
                (home / entry.filename).unlink(missing_ok=True)
                path = Path(wheel.extract(entry, home))
                path.chmod(entry.external_attr >> 16 & 0o777 | 0o600)
                binaries += [entry.filename] if is_binary else []
    manifest.write_text("\n".join(binaries), encoding="utf-8")


if __name__ == "__main__":
    try:
        main()
    except (build.BuildException, build.BuildBackendException) as error:
        sys.exit(str(error))
