"""Run 100 iterations of a scripted agent on a copy of the example project, killing the loop too.

Exits 1 unless the log and git agree, no process is left, and the loop's memory stays flat.
"""

import json
import os
import re
import runpy
import shlex
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

EXAMPLE = Path(__file__).resolve().parent.parent / "example_project"
AUTORESEARCH = [sys.executable, "-m", "pytest_autoresearch"]
ITERATIONS = 100
AGENT_SECONDS = 3
ROUND = ("gain", "wrong", "idle", "no-op", "hang", "crash", "commit", "referee", "no-op", "exit")
# Turn: when the loop is killed. All come early, so that one process lives through the rest.
KILLS = {5: "agent", 11: "intent", 14: "referee", 22: "intent", 25: "agent", 31: "referee"}
MOST_GROWTH = 2 * 2**20
GAINS = ("01-count-once", "04-skip-by-length", "06-intersect-sets", "07-regex-tokens")
# The example has four gains, and a loop ends after 20 misses. Halving this gives six more.
BALLAST = """
_suggest = suggest


def suggest(*arguments):
    for _ in range(640000):
        pass
    return _suggest(*arguments)
"""


def git(*args: str) -> str:
    return subprocess.run(["git", *args], check=True, capture_output=True, text=True).stdout.strip()


def append(path: str, text: str) -> None:
    with open(path, "a") as file:
        file.write(text)


def act_as_agent(scratch: Path) -> None:
    append(str(scratch / "turns"), ".")
    turn = (scratch / "turns").stat().st_size
    lap, step = divmod(turn - 1, len(ROUND))
    deed = ROUND[step]
    Path(os.environ["AUTORESEARCH_NOTE_FILE"]).write_text(f"{deed} {turn}\ndirection: {deed}\n")
    package = Path("wordstats/__init__.py")
    if deed == "gain" and 6 <= lap < 6 + len(GAINS):
        git("apply", str(EXAMPLE / "patches" / f"{GAINS[lap - 6]}.patch"))
    elif deed == "gain":
        halved = re.sub(r"range\((\d+)", lambda n: f"range({int(n[1]) // 2}", package.read_text())
        package.write_text(halved)
    elif deed in ("wrong", "commit"):
        append(str(package), f"\ndef words(text):\n    return [{turn}]\n")
    elif deed == "exit":
        append(str(package), "\nimport os\nos._exit(1)\n")
    elif deed == "referee":
        append("tests/test_speed.py", f"# {turn}\n")
    elif deed != "idle":
        append(str(package), f"# {turn}\n")
    if deed == "commit":
        git("add", "-A")
        git("commit", "-qm", "by the agent")
    if turn in KILLS:
        (scratch / f"kill-{KILLS[turn]}").touch()
    if deed == "hang":
        subprocess.run([sys.executable, "-c", "import time; time.sleep(600)"], check=False)
    sys.exit(3 if deed == "crash" else 0)


def read_json(path: str) -> dict:
    with suppress(FileNotFoundError):
        return json.loads(Path(path).read_text())
    return {}


def kill_is_due(scratch: Path) -> bool:
    under_way = read_json(".auto/runtime/loop-state.json").get("agents", {}).values()
    moments = {
        "agent": True,
        "referee": any(each["phase"] == "judging" for each in under_way),
        # In the middle of a commit or revert.
        "intent": Path(".auto/runtime/intent.json").exists(),
    }
    for moment, has_come in moments.items():
        if has_come and (order := scratch / f"kill-{moment}").exists():
            order.unlink()
            return True
    return False


def supervise(scratch: Path) -> tuple[int, dict[int, int], set[psutil.Process]]:
    """Returns the kills, the last loop's memory by iteration, and every process that was seen."""
    agent = shlex.join([sys.executable, str(Path(__file__).resolve()), "--agent", str(scratch)])
    limits = ["--iterations", str(ITERATIONS), "--agent-timeout", str(AGENT_SECONDS)]
    with (scratch / "loop.log").open("w") as output:
        loop = psutil.Popen([*AUTORESEARCH, "loop", "--agent", agent, *limits], stdout=output)
    kills, memory, seen, sampled = 0, {}, {loop}, 0.0
    while is_alive(loop):
        time.sleep(0.02)
        if kill_is_due(scratch):
            seen.update(loop.children(recursive=True))
            loop.kill()
            while is_alive(loop):
                time.sleep(0.02)
            subprocess.run([*AUTORESEARCH, "watchdog"], check=True)
            loop = psutil.Process(read_json(".auto/runtime/loop.json")["pid"])
            kills, memory = kills + 1, {}
        elif time.monotonic() - sampled > 0.25:
            sampled = time.monotonic()
            done = sum(read_json(".auto/runtime/loop-state.json").get("outcomes", {}).values())
            with suppress(psutil.NoSuchProcess):
                seen.update([loop, *loop.children(recursive=True)])
                memory[done] = max(memory.get(done, 0), loop.memory_info().rss)
    return kills, memory, seen


def is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def main() -> None:
    scratch = Path(tempfile.mkdtemp(prefix="autoresearch-soak-"))
    runpy.run_path(str(EXAMPLE / "demo.py"))["copy_to"](scratch / "wordstats")
    os.chdir(scratch / "wordstats")
    os.environ["XDG_CACHE_HOME"] = str(scratch / "cache")
    append("wordstats/__init__.py", BALLAST)
    git("commit", "-qam", "Add ballast")
    Path("notes.txt").write_text("the user's own")
    start, began = git("rev-parse", "HEAD"), time.monotonic()
    print(f"Working in {scratch}", flush=True)
    subprocess.run([*AUTORESEARCH, "init", "Make wordstats faster"], check=True)
    kills, memory, seen = supervise(scratch)

    log = [json.loads(line) for line in Path(".auto/log.jsonl").read_text().splitlines()]
    runs = [entry for entry in log if "run" in entry]
    kept = [run for run in runs[1:] if run["status"] == "keep"]
    saved = [ref for entry in log for ref in entry.get("saved", [])]
    saved += [f"refs/autoresearch/{run['session']}/{run['run']}" for run in runs]
    outcomes = read_json(".auto/runtime/loop-state.json")["outcomes"]
    if sum(outcomes.values()) < ITERATIONS:
        sys.exit(f"The loop ended early. See loop.log in {scratch} and in .auto/runtime there.")
    # By then the last loop has been through a whole round, and has loaded all that it needs.
    settled = min(memory) + len(ROUND)
    early, late = memory[min(n for n in memory if n >= settled)], max(memory.values())
    brief = subprocess.run([*AUTORESEARCH, "brief"], check=True, capture_output=True).stdout
    checks = {
        "all kills happened": kills == len(KILLS),
        "the branch holds the logged keeps and nothing else": [run["candidate"] for run in kept]
        == git("rev-list", "--reverse", f"{start}..HEAD").split(),
        "runs are numbered without a gap": [r["run"] for r in runs] == [*range(1, len(runs) + 1)],
        "every logged ref exists": set(saved) <= set(git("show-ref").split()),
        "the tree is clean": not git("status", "--porcelain", "--untracked-files=no"),
        "the user's file is untouched": not git("ls-files", "notes.txt")
        and Path("notes.txt").read_text() == "the user's own",
        "no process is left": not any(map(is_alive, seen)),
        "memory is flat": late - early < MOST_GROWTH,
    }
    print(f"{time.monotonic() - began:.0f} s, {kills} kills, {len(seen)} processes seen")
    print("Outcomes:", outcomes)
    print("Kept:", dict(Counter(run["asi"]["direction"] for run in kept)))
    print(f"Memory: {early / 2**20:.1f} MiB at iteration {settled}, {late / 2**20:.1f} MiB at most")
    print(f"Brief: {len(brief)} bytes")
    for name, passed in checks.items():
        print("ok    " if passed else "FAILED", name)
    sys.exit(not all(checks.values()))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--agent"]:
        act_as_agent(Path(sys.argv[2]))
    main()
