"""Time `status` on a 10,000-run log, and the dashboard and report at 2,000 runs.

python benchmarks/views.py    (needs the `test` extra, and chromium on PATH)
"""

import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))

import logs
from projects import Project


def session(root: Path, runs: int) -> Project:
    """A repository with a log in which every run has four benchmarks and a diff."""
    project = Project.create(root)
    base, head = project.head, project.commit({"lib.py": "faster = True\n"})
    entries = [entry | {"base": base} for entry in logs.long_session(runs, head)]
    logs.write(root, *entries)
    size = (root / ".auto/log.jsonl").stat().st_size
    print(f"{runs:,} runs, {size / 1e6:.1f} MB")
    return project


def report(what: str, action: Callable[[], object], repeats: int = 15) -> None:
    seconds = []
    # The first call fills the caches, and is not counted.
    for _ in range(repeats + 1):
        started = time.perf_counter()
        action()
        seconds.append(time.perf_counter() - started)
    counted = seconds[1:]
    print(f"  {what:<38} median {statistics.median(counted):.3f} s, worst {max(counted):.3f} s")


def command(project: Project, *args: str) -> Callable[[], None]:
    def run() -> None:
        if (result := project.cli(*args, python=sys.executable)).code:
            sys.exit(result.output)

    return run


def time_dashboard(project: Project) -> None:
    with logs.dashboard(project.root) as (url, _), logs.chromium() as browser:
        page = browser.new_page()

        def painted() -> None:
            page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")

        def load() -> None:
            page.goto(url)
            page.wait_for_function("() => document.querySelector('#runs tbody tr')")
            painted()

        def search() -> None:
            box = page.locator("#search")
            box.fill("" if box.input_value() else "regex")
            painted()

        def open_run() -> None:
            page.locator("#runs tbody tr").first.dispatch_event("click")
            page.wait_for_function("() => document.querySelector('dialog[open] .diff')")
            painted()
            page.keyboard.press("Escape")
            page.wait_for_function("() => !location.hash.includes('run=')")

        report("dashboard: load until drawn", load)
        report("dashboard: filter the table", search)
        report("dashboard: open a run, and close it", open_run)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        large = session(Path(folder, "large"), 10_000)
        report("status, process start included", command(large, "status"))
        medium = session(Path(folder, "medium"), 2_000)
        report("report -o report.html", command(medium, "report", "-o", "report.html"), 3)
        time_dashboard(medium)


if __name__ == "__main__":
    main()
