"""Run the user's pytest as a process of its own, which a candidate is free to hang or kill."""

import json
import os
import signal
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pytest_autoresearch.errors import Failure, Refusal
from pytest_autoresearch.journal.files import write_atomically
from pytest_autoresearch.journal.log import Entry
from pytest_autoresearch.measure.launcher import Launcher
from pytest_autoresearch.measure.pairing import function_of
from pytest_autoresearch.measure.project import Tree
from pytest_autoresearch.processes import describe_exit
from pytest_autoresearch.text import count, some
from pytest_autoresearch.values import Run

_POLL_SECONDS = 0.004
_USAGE_ERROR, _NO_TESTS = 4, 5


class Gate:
    """One pytest run. With `only`, of just those tests or files.

    Unless `shown` it is silent, writes no reports, and measures coverage only if `covered`.
    """

    def __init__(
        self,
        tree: Tree,
        launcher: Launcher,
        timeout: float,
        run: Run | None = None,
        only: Sequence[str] | None = None,
        shown: bool = False,
        covered: bool = False,
    ) -> None:
        self.tree = tree
        self._timeout = timeout
        self._folder = Path(tempfile.mkdtemp(dir=tree.project.scratch))
        spec = {"isolation": tree.isolation(), "quiet": not shown, "covered": covered, "only": only}
        write_atomically(
            self._folder / "spec.json", json.dumps(spec | {"run": run and asdict(run)}, default=str)
        )
        (self._folder / "events").touch()
        self._read_up_to = 0
        self._events: dict[str, list[dict[str, Any]]] = {}
        self._timed_out = False
        self._began = time.monotonic()
        self._process = launcher.start_pytest(
            ["-p", "pytest_autoresearch.inside.gate", *tree.pytest_args("gate")],
            tree.cwd,
            tree.environment() | {"AUTORESEARCH_GATE": str(self._folder), "PWD": str(tree.cwd)},
            shown,
        )

    def wait(self) -> "Gate":
        try:
            self._await("finished", self._began + self._timeout)
        except KeyboardInterrupt:
            # Let pytest tear its fixtures down, as it would after Ctrl-C.
            if not self._process.has_ended():
                os.kill(self._process.pid, signal.SIGINT)
                self._process.has_ended(within=2)
            raise
        return self

    def _await(self, event: str, until: float) -> None:
        while not self._all(event) and not self._process.has_ended():
            if time.monotonic() > until:
                self._timed_out = True
                self._process.end()
            time.sleep(_POLL_SECONDS if time.monotonic() - self._began < 5 else 0.05)
            self._read()
        self._read()

    def _read(self) -> None:
        with (self._folder / "events").open("rb") as lines:
            lines.seek(self._read_up_to)
            for line in lines:
                if line.endswith(b"\n"):
                    self._read_up_to += len(line)
                    event = json.loads(line)
                    self._events.setdefault(event["event"], []).append(event)

    def _all(self, event: str) -> list[dict[str, Any]]:
        return self._events.get(event, [])

    def _finished(self, fact: str) -> list[str]:
        return [each for event in self._all("finished") for each in event[fact]]

    @property
    def hooks(self) -> list[str]:
        """The hooks that it stays alive to call."""
        return self._finished("hooks")

    @property
    def conftests(self) -> list[str]:
        return self._finished("conftests")

    @property
    def imported(self) -> set[str]:
        """The modules that it loaded from its tree, by their paths in the repository."""
        return {file for event in self._all("imported") for file in event["files"]}

    @property
    def benchmarks(self) -> list[str]:
        return list(dict.fromkeys(t["id"] for t in self._all("tested") if t.get("measures")))

    @property
    def test_modules(self) -> set[str]:
        return {t["id"].partition("::")[0] for t in self._all("tested") if t.get("in_test_module")}

    @property
    def passed(self) -> Counter[str]:
        """By test function, how many cases passed. The ids of cases may differ from run to run."""
        ids = (test["id"] for test in self._all("tested") if test["outcome"] == "passed")
        return Counter(function_of(test) for test in ids)

    @property
    def culprits(self) -> list[str] | None:
        """The tests or files to run again to see the failure; None if it takes them all."""
        if self._timed_out:
            return None  # The test that was running need not be the one that took the time.
        failed = [test["id"] for test in self._all("tested") if test["outcome"] == "failed"]
        if broken := self._all("broken"):
            return [each["id"].partition("::")[0] for each in broken if each["id"]]
        if not self._all("finished"):
            done = {test["id"] for test in self._all("tested")}
            failed += [test["id"] for test in self._all("started") if test["id"] not in done]
        return list(dict.fromkeys(failed)) or None

    def outcome_of(self, test: str) -> set[str]:
        return {each["outcome"] for each in self._all("tested") if each["id"] == test}

    def failure(self) -> Failure | None:
        self._refuse_failed_hooks()
        finished = self._all("finished")
        where = f" in {self._all('started')[-1]['id']}" if self._all("started") else ""
        failed = [test for test in self._all("tested") if test["outcome"] == "failed"]
        if self._timed_out:
            message = f"The gate ran past autoresearch_timeout ({self._timeout:g} s){where}."
            return Failure("timeout", message)
        if broken := self._all("broken"):
            names = some(each["id"] or "A conftest" for each in broken)
            return Failure("error", f"{names} could not be imported.", broken[0]["output"])
        code = finished[0]["code"] if finished else self._process.end()
        if code == _USAGE_ERROR and not where:
            message = "pytest did not accept its arguments or configuration; see its message above."
            raise Refusal("bad_setting", message)
        if not finished:
            return Failure("error", f"The gate died with {describe_exit(code)}{where}.")
        if died := [test for test in failed if test["died"]]:
            return Failure("error", f"{died[0]['id']} took its process down.", died[0]["output"])
        if failed:
            ids = list(dict.fromkeys(test["id"] for test in failed))
            message = f"{count(len(ids), 'test')} failed: {some(ids)}."
            return Failure("tests", message, failed[0]["output"])
        if code == 1:
            return Failure("tests", "No test failed, but a plugin failed the run, as coverage can.")
        if code not in (0, _NO_TESTS):
            return Failure("error", f"pytest stopped early, with exit code {code}{where}.")
        if objections := self._finished("objections"):
            return Failure(
                "checks", f"A check hook objected: {objections[0]}", "\n".join(objections[1:])
            )
        return None

    def ask(self, hook: str, entry: Entry) -> list[str]:
        """Have the gate call a hook that the project implements."""
        if hook not in self.hooks:
            return []
        self._events.pop("answered", None)
        write_atomically(self._folder / hook, json.dumps(entry))
        self._await("answered", time.monotonic() + self._timeout)
        self._refuse_failed_hooks()
        if not self._all("answered"):
            raise Refusal("bad_setting", f"The hook pytest_autoresearch_{hook} did not return.")
        return list(self._all("answered")[0]["answers"])

    def _refuse_failed_hooks(self) -> None:
        for failed in self._events.pop("hook_failed", []):
            message = f"The hook pytest_autoresearch_{failed['hook']} raised an exception. Fix it."
            raise Refusal("bad_setting", message, failed["output"])

    def close(self) -> None:
        """Let it finish its exit handlers and output, then end whatever it left running."""
        (self._folder / "over").touch()
        self._process.has_ended(within=10 if self._all("finished") else 0)
        self._process.end()
