"""`python -m pytest_autoresearch.referee REPOSITORY [CACHE [PHASE_FILE]]`: job in, verdict out."""

import sys
from contextlib import suppress
from pathlib import Path

import msgspec

from pytest_autoresearch.git.repo import Repo
from pytest_autoresearch.model.errors import Refusal
from pytest_autoresearch.model.job import job_from_json
from pytest_autoresearch.model.verdict import Verdict
from pytest_autoresearch.process.children import terminate_as_interrupt
from pytest_autoresearch.referee.judge import judge
from pytest_autoresearch.referee.resources import open_resources
from pytest_autoresearch.storage import to_json, write_atomically
from pytest_autoresearch.worker.streams import write_utf8


def main() -> None:
    write_utf8()
    try:
        folder, *rest = sys.argv[1:]
        job = job_from_json(sys.stdin.buffer.read())
    except (ValueError, msgspec.ValidationError) as error:
        sys.exit(f"{error}\nUsage: {__doc__}")

    def progress(phase: str) -> None:
        for path in rest[1:]:
            with suppress(OSError):
                write_atomically(Path(path), to_json({"phase": phase}))

    try:
        repo = Repo(Path(folder), may_be_bare=True)
        with (
            terminate_as_interrupt(),
            open_resources(repo, "A referee", progress, "".join(rest[:1])) as resources,
        ):
            verdict = judge(job, resources)
    except Refusal as refusal:
        verdict = Verdict.of(refusal)
    print(to_json(verdict))


main()
