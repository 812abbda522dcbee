"""The calls that the tests make: recorded on the base, and kept while the tests stay the same."""

import hashlib
import sys
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from pytest_autoresearch.model.cases import Case
from pytest_autoresearch.model.kinds import looks_like_a_secret
from pytest_autoresearch.model.testfiles import is_test_module, looks_like_a_test
from pytest_autoresearch.referee.blame import base_side
from pytest_autoresearch.referee.gate_process import Gate
from pytest_autoresearch.referee.prepared import PreparedJob
from pytest_autoresearch.sides import cache
from pytest_autoresearch.sides.tree import Tree
from pytest_autoresearch.storage import to_json, write_atomically
from pytest_autoresearch.variation.messages import RECORDER_VARIABLE, RecordedTest, RecorderSpec
from pytest_autoresearch.variation.seeds import Seed
from pytest_autoresearch.worker.protocol import decode, encode

_MOST_SECONDS = 60
# After so many files have changed, the recording tells too little of what reaches which function.
_MOST_CHANGED_SINCE = 30
_FORMAT = 2


@dataclass(frozen=True)
class Recording:
    commit: str
    tests: list[RecordedTest]

    @property
    def is_cut(self) -> bool:
        return not any(test.is_complete for test in self.tests)

    @property
    def excused(self) -> set[str]:
        return {function for test in self.tests for function in test.excused}

    @property
    def roots(self) -> list[str]:
        return list(dict.fromkeys(root for test in self.tests for root in test.roots))

    @property
    def _functions(self) -> list[str]:
        return [name for test in self.tests for name in test.new_functions]

    @property
    def modules(self) -> set[str]:
        return {name.rpartition(":")[0] for name in self._functions}

    @property
    def seeds(self) -> list[Seed]:
        names = self._functions
        return [
            Seed(
                Case(c.lines, c.functions, c.modules), frozenset(map(names.__getitem__, c.reached))
            )
            for test in self.tests
            for c in test.calls
        ]


def recording_of(prepared: PreparedJob) -> Recording:
    job, repo = prepared.job, prepared.resources.repo
    store, key = cache.store_beside(prepared.resources.folder, "calls"), _key(prepared)
    with cache.hold_store(store, repo.top):  # Referees that work side by side record once.
        file = store / "calls.jsonl"
        head, *lines = file.read_bytes().splitlines() if file.exists() else [b""]
        kept_key, _, commit = head.decode().partition(" ")
        is_valid = kept_key == key and repo.resolve(commit)
        if not (is_valid and len(repo.changes(commit, job.base)) <= _MOST_CHANGED_SINCE):
            commit, lines = job.base, _record(prepared)
            if lines:
                write_atomically(file, b"\n".join([f"{key} {commit}".encode(), *lines]))
    return Recording(commit, list(map(decode, lines)))


def _key(prepared: PreparedJob) -> str:
    job, rules = prepared.job, prepared.job.rules
    tests = [
        entry
        for entry in prepared.resources.repo.fields(
            "ls-tree", "-r", "-z", job.tests_from or job.base
        )
        if looks_like_a_test(path := entry.partition("\t")[2])
        or is_test_module(path, rules.test_names)
    ]
    untracked = rules.pinned.tests if rules.pinned else {}
    chosen = [rules.root, rules.folder, rules.args, rules.configuration, rules.settings.holdout]
    facts = [_FORMAT, sys.version, tests, untracked, chosen, job.selection and job.selection.paths]
    return hashlib.sha256(to_json(facts).encode()).hexdigest()


def recorder_environment(prepared: PreparedJob, tree: Tree, output: Path) -> dict[str, str]:
    rules = prepared.job.rules
    modules = (path.removeprefix(rules.root) for path in prepared.tracked if path.endswith(".py"))
    secrets = (tree.top / path for path in tree.inputs if looks_like_a_secret(tree.top, path))
    spec = RecorderSpec(
        str(tree.top),
        str(output),
        min(_MOST_SECONDS, rules.timeout / 2),
        list(filter(rules.settings.is_held_out, modules)),
        [str(file) for file in secrets if Path(file).is_file()],
    )
    return {RECORDER_VARIABLE: encode(spec).decode()}


def _record(prepared: PreparedJob) -> list[bytes]:
    """In a pytest run of its own: tracing slows the tests, and fails some."""
    prepared.resources.progress("recording the tests' calls")
    tree = base_side(prepared.sides)
    output = tree.project.scratch / "calls"
    output.write_bytes(b"")
    plugin = ["-p", "pytest_autoresearch.variation.recorder", "--continue-on-collection-errors"]
    env = recorder_environment(prepared, tree, output)
    with closing(Gate(tree, prepared.launcher, None, args=plugin, env=env)) as gate:
        gate.wait()
    return [line.rstrip() for line in output.read_bytes().splitlines(True) if line.endswith(b"\n")]
