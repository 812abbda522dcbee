"""Run the user's pytest as a process of its own, which a candidate is free to hang or kill."""

import os
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import TypeVar

from pytest_autoresearch.measure.launcher import Launcher
from pytest_autoresearch.model.errors import Refusal
from pytest_autoresearch.model.ids import function_of, module_of
from pytest_autoresearch.model.outcomes import Reason
from pytest_autoresearch.model.verdict import Fault, GateReport
from pytest_autoresearch.process.children import describe_exit, interrupt
from pytest_autoresearch.sides.tree import Tree
from pytest_autoresearch.storage import write_atomically
from pytest_autoresearch.text import count, some
from pytest_autoresearch.values import Result, Run
from pytest_autoresearch.worker import protocol
from pytest_autoresearch.worker.isolation import checkout_of, is_installed
from pytest_autoresearch.worker.protocol import (
    Audit,
    Broken,
    ChangedLines,
    GateEnded,
    Message,
    Started,
    Tested,
    UnrunLines,
)

_POLL_SECONDS = 0.004
_MOST_SLOWEST = 5
_TESTS_FAILED, _USAGE_ERROR, _NO_TESTS = 1, 4, 5
Event = TypeVar("Event", bound=Message)


class Gate:
    """One pytest run. With `only`, of just those tests or files.

    Unless `shown` it is silent, writes no reports, and measures coverage only if `covered`.
    """

    def __init__(
        self,
        tree: Tree,
        launcher: Launcher,
        run: Run | None,
        only: list[str] | None = None,
        shown: bool = False,
        covered: bool = False,
        changed: ChangedLines | None = None,
        stops_at_a_failure: bool = False,
        args: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
    ) -> None:
        self.tree, self._launcher, self._run = tree, launcher, run
        self.changed, self._is_shown = changed, shown
        self._timeout = tree.project.rules.timeout
        self._folder = Path(tempfile.mkdtemp(dir=tree.project.scratch))
        spec = protocol.GateSpec(
            tree.isolation(), not shown, covered, only, run, changed, stops_at_a_failure
        )
        (self._folder / "spec").write_bytes(protocol.encode(spec))
        (self._folder / "events").touch()
        self._read_up_to = 0
        self._events: list[Message] = []
        self._timed_out = False
        self._reading = threading.Lock()  # Each lane of pairs may ask how it is doing.
        self._began = time.monotonic()
        self._process = launcher.start_pytest(
            ["-p", "pytest_autoresearch.worker.gate_plugin", *args, *tree.pytest_args("gate")],
            tree.cwd,
            tree.environment()
            | {"AUTORESEARCH_GATE": str(self._folder), "PWD": str(tree.cwd), **(env or {})},
            shown,
        )

    def wait(self) -> GateReport:
        try:
            self.await_end()
        except KeyboardInterrupt:
            self.interrupt()
            raise
        return self._report()

    def interrupt(self) -> None:
        """Let pytest tear its fixtures down, as it would after Ctrl-C."""
        if not self._process.has_ended():
            interrupt(self._process.pid)
            self._process.has_ended(within=2)

    def is_running(self) -> bool:
        with self._reading:
            self._read()
            return not (self._all(GateEnded) or self._process.has_ended())

    def has_failed(self) -> bool:
        """So far, without waiting."""
        is_running = self.is_running()
        if self._all(Broken) or any(each.failed for each in self._all(Tested)):
            return True
        return not (is_running or self._all(GateEnded))

    def await_end(self) -> None:
        with self._reading:
            self._await(GateEnded, self._began + self._timeout)

    def again(self, tree: Tree, only: list[str] | None, like: Fault) -> GateReport:
        """Run tests once more, with as much around them as a fault `like` that one needs."""
        run = self._run if like.reason == Reason.CHECKS else None
        covered = only is None and like.reason == Reason.TESTS
        with closing(Gate(tree, self._launcher, run, only, covered=covered)) as gate:
            return gate.wait()

    def fails_by_tracing(self, tests: list[str] | None) -> bool:
        """Whether tests that pass when they are run again fail while lines are being watched."""
        with closing(Gate(self.tree, self._launcher, None, tests, changed=self.changed)) as gate:
            return gate.wait().fault is not None

    def has_printed(self, output: str) -> bool:
        printed = (each.output for each in self._all(Tested))
        return self._is_shown and bool(output) and any(each.endswith(output) for each in printed)

    def unrun_lines(self) -> list[UnrunLines]:
        """One report from each process."""
        return [audit.unrun for audit in self._all(Audit) if audit.unrun]

    def call(self, hook: str, argument: Result | protocol.Export) -> list[str]:
        """Have the gate call a hook, if the project implements it."""
        ended = self._all(GateEnded)
        if not ended or hook not in ended[0].hooks:
            return []
        write_atomically(self._folder / "call", protocol.encode(protocol.HookCall(hook, argument)))
        self._events = [*ended, *self._all(Audit)]
        self._await(protocol.Answered, time.monotonic() + self._timeout)
        self._refuse_failed_hooks()
        for answered in self._all(protocol.Answered):
            return answered.answers
        raise Refusal(Reason.BAD_SETTING, f"{_hook_name(hook)} did not return.")

    def call_after_run(self, result: Result) -> None:
        """In a new process if the candidate took this one down, and the hooks with it."""
        pinned = self.tree.project.rules.pinned
        ended = self._all(GateEnded)
        if pinned and "after_run" in pinned.hooks and not (ended and ended[0].hooks):
            with closing(Gate(self.tree, self._launcher, self._run, only=[])) as gate:
                gate.wait()
                gate.call("after_run", result)
        self.call("after_run", result)

    def close(self) -> None:
        """Let it finish its exit handlers and output, then end whatever it left running."""
        with suppress(FileNotFoundError):  # The cache was deleted.
            (self._folder / "over").touch()
        self._process.has_ended(within=10 if self._all(GateEnded) else 0)
        self._process.end()

    def _await(self, kind: type[Message], until: float) -> None:
        while not self._process.has_ended():
            self._read()
            if self._all(kind):
                return
            if time.monotonic() > until:
                self._timed_out = True
                self._process.end()
            time.sleep(_POLL_SECONDS if time.monotonic() - self._began < 5 else 0.05)
        self._read()

    def _read(self) -> None:
        with (self._folder / "events").open("rb") as source:
            source.seek(self._read_up_to)
            # In one read, or the rest of a line that is being written would count as a line.
            lines = [line for line in source.read().splitlines(True) if line.endswith(b"\n")]
        self._read_up_to += sum(map(len, lines))
        self._events += map(protocol.decode, lines)

    def _all(self, kind: type[Event]) -> list[Event]:
        return [event for event in self._events if isinstance(event, kind)]

    def _refuse_failed_hooks(self) -> None:
        for failed in self._all(protocol.HookFailed):
            message = f"{_hook_name(failed.name)} raised an exception. Fix it."
            raise Refusal(Reason.BAD_SETTING, message, failed.output)

    def _report(self) -> GateReport:
        self._refuse_failed_hooks()
        tested, ended, top = self._all(Tested), self._all(GateEnded), self.tree.top
        conftests = (Path(file).resolve() for event in ended for file in event.conftests)
        plain = sorted(
            (t for t in tested if t.seconds and t.in_test_module), key=lambda t: -t.seconds
        )
        return GateReport(
            passed=dict(Counter(function_of(each.test) for each in tested if each.passed)),
            ran={each.test for each in tested},
            failed={each.test for each in tested if each.failed},
            benchmarks=list(dict.fromkeys(each.test for each in tested if each.measures)),
            test_modules={module_of(each.test) for each in tested if each.in_test_module},
            has_plain_test=any(each.passed and not each.is_benchmark for each in tested),
            slowest={each.test: each.seconds for each in plain[:_MOST_SLOWEST]},
            # A project that prepares for a run in a hook needs its gate first, however long it is.
            seconds=0
            if any(each.has_before_run for each in ended)
            else time.monotonic() - self._began,
            imported={file for audit in self._all(Audit) for file in audit.loaded},
            # Not any file of the same name: tests make up packages in temporary folders.
            leaked={
                module: file
                for audit in self._all(Audit)
                for module, file in audit.leaked.items()
                if is_installed(file)
                or checkout_of(os.path.realpath(file), self.tree.project.checkouts)
            },
            conftests={
                path.relative_to(top).as_posix()
                for path in conftests
                if checkout_of(str(path), [str(top)])
            },
            hooks=[hook for event in ended for hook in event.hooks if hook != protocol.EXPORT],
            fault=self._fault([each for each in tested if each.failed]),
            culprits=self._culprits(tested),
        )

    def _culprits(self, tested: list[Tested]) -> list[str] | None:
        if self._timed_out:
            return None  # The test that was running need not be the one that took the time.
        if broken := self._all(Broken):
            return [module_of(each.path) for each in broken if each.path]
        failed = [each.test for each in tested if each.failed]
        if not self._all(GateEnded):
            done = {each.test for each in tested}
            failed += [each.test for each in self._all(Started) if each.test not in done]
        return list(dict.fromkeys(failed)) or None

    def _fault(self, failed: list[Tested]) -> Fault | None:
        ended, started = self._all(GateEnded), self._all(Started)
        where = f" in {started[-1].test}" if started else ""
        if self._timed_out:
            message = f"The gate ran past autoresearch_timeout ({self._timeout:g} s){where}."
            return Fault(Reason.TIMEOUT, message)
        if broken := self._all(Broken):
            names = some(each.path or "A conftest" for each in broken)
            return Fault(Reason.ERROR, f"{names} could not be imported.", broken[0].output)
        code = ended[0].code if ended else self._process.end()
        if code == _USAGE_ERROR and not started:
            said = " ".join(each.message for each in self._all(protocol.Misused))
            said = said or "See its message above."
            message = f"pytest did not accept its arguments or configuration. {said}"
            raise Refusal(Reason.BAD_SETTING, message)
        if not ended:
            self._process.has_crashed = code < 0
            return Fault(Reason.ERROR, f"The gate died with {describe_exit(code)}{where}.")
        if died := [each for each in failed if each.died]:
            return Fault(Reason.ERROR, f"{died[0].test} took its process down.", died[0].output)
        if failed:
            ids = list(dict.fromkeys(each.test for each in failed))
            message = f"{count(len(ids), 'test')} failed: {some(ids)}."
            return Fault(Reason.TESTS, message, failed[0].output)
        if code == _TESTS_FAILED:
            return Fault(
                Reason.TESTS, "No test failed, but a plugin failed the run, as coverage can."
            )
        if code not in (0, _NO_TESTS):
            return Fault(Reason.ERROR, f"pytest stopped early, with exit code {code}{where}.")
        if objections := ended[0].objections:
            message = f"A check hook objected: {objections[0]}"
            return Fault(Reason.CHECKS, message, "\n".join(objections[1:]))
        return None


def _hook_name(hook: str) -> str:
    if hook == protocol.EXPORT:
        return "Writing --benchmark-json"
    return f"The hook pytest_autoresearch_{hook}"
