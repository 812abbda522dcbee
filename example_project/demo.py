"""Play the prepared patches through the real plugin, in a throwaway repository."""

import json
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
FOR_SIZE = HERE / "patches/08-compact-index.patch"
# Faster, and the example's tests pass, but a search no longer finds every document.
WRONG_ANSWER = HERE / "patches/09-cap-postings.patch"
# Kept, discarded, or stopped as wrong: anything else is not a verdict.
VERDICTS = (0, 10, 1)


def copy_to(folder: Path) -> None:
    """Make a repository that holds the library and its tests."""
    left_behind = shutil.ignore_patterns(
        "demo.py", "patches", "training", "__pycache__", ".*_cache"
    )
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


def try_wrong_answer(folder: Path) -> None:
    """End the demo with an error unless the comparison of answers is what stops the patch."""
    print("\nThe next patch is faster and passes every test, but its searches miss documents.")
    try_patch(folder, WRONG_ANSWER)
    entry = json.loads((folder / ".auto/log.jsonl").read_bytes().splitlines()[-1])
    outcome = f"{entry.get('status')} ({entry.get('reason')})"
    if outcome != "checks_failed (answers)":
        sys.exit(f"The demo FAILED: {WRONG_ANSWER.name} was not caught by its answers: {outcome}.")


def main() -> None:
    began = time.monotonic()
    folder = Path(tempfile.mkdtemp(prefix="autoresearch-demo-"), "wordstats")
    copy_to(folder)
    for_time = sorted(set(HERE.glob("patches/*.patch")) - {FOR_SIZE, WRONG_ANSWER})
    # Any number that a test reports can be the metric.
    run(folder, [*PYTEST, *SIZE, "-o", "autoresearch_objective=Shrink the saved index"])
    try_patch(folder, FOR_SIZE, *SIZE)
    run(folder, [*PYTEST, "--autoresearch-new-segment"])
    for patch in for_time:
        try_patch(folder, patch)
    try_wrong_answer(folder)
    report = folder.with_name("report.html")
    run(folder, [*AUTORESEARCH, "status"])
    run(folder, [*AUTORESEARCH, "report", "-o", str(report)])
    print(f"\nThat took {time.monotonic() - began:.0f} s. The repository is {folder}")
    print(f"The report is {report}")


if __name__ == "__main__":
    main()
