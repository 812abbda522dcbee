"""Play the prepared patches through the real plugin, in a throwaway repository."""

import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).parent
PYTEST = [sys.executable, "-m", "pytest", "-q", "--tb=line", "--autoresearch"]
AUTORESEARCH = [sys.executable, "-m", "pytest_autoresearch"]
SIZE = ["-o", "autoresearch_metric=index_bytes", "-o", "autoresearch_unit=B"]
# Kept, discarded, or stopped by the tests: anything else is not a verdict.
VERDICTS = (0, 10, 1)


def copy_to(folder: Path) -> None:
    """Make a repository that holds the library and its tests."""
    left_behind = shutil.ignore_patterns("demo.py", "patches", "__pycache__", ".*_cache")
    shutil.copytree(HERE, folder, ignore=left_behind)
    for command in (
        "init -q",
        "config user.name demo",
        "config user.email demo@example.invalid",
        "config commit.gpgsign false",
        "add -A",
        "commit -qm wordstats",
    ):
        subprocess.run(["git", *command.split()], cwd=folder, check=True)


def run(folder: Path, command: list[str]) -> None:
    print(
        f"\n$ {shlex.join(command[2:]).replace('pytest_autoresearch', 'autoresearch')}", flush=True
    )
    if (code := subprocess.run(command, cwd=folder, check=False).returncode) not in VERDICTS:
        sys.exit(code)


def try_patch(folder: Path, patch: Path, *settings: str) -> None:
    subprocess.run(["git", "apply", patch.resolve()], cwd=folder, check=True)
    idea = patch.read_text().partition("\n")[0]
    run(folder, [*PYTEST, *settings, "--autoresearch-note", idea])


def main() -> None:
    began = time.monotonic()
    folder = Path(tempfile.mkdtemp(prefix="autoresearch-demo-"), "wordstats")
    copy_to(folder)
    *for_time, for_size = sorted((HERE / "patches").glob("*.patch"))
    # Any number that a test reports can be the metric.
    run(folder, [*PYTEST, *SIZE, "-o", "autoresearch_objective=Shrink the saved index"])
    try_patch(folder, for_size, *SIZE)
    run(folder, [*PYTEST, "--autoresearch-new-segment"])
    for patch in for_time:
        try_patch(folder, patch)
    report = folder.with_name("report.html")
    run(folder, [*AUTORESEARCH, "status"])
    run(folder, [*AUTORESEARCH, "report", "-o", str(report)])
    print(f"\nThat took {time.monotonic() - began:.0f} s. The repository is {folder}")
    print(f"The report is {report}")


if __name__ == "__main__":
    main()
