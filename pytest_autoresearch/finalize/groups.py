"""Sort runs into groups that share no file. Pure: no git, no I/O."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from pytest_autoresearch.model.errors import AutoresearchError
from pytest_autoresearch.text import some


@dataclass(frozen=True)
class Group:
    runs: tuple[int, ...]
    title: str = ""

    @classmethod
    def parse(cls, text: str) -> "Group":
        """`2,5` or `2,5:Title`."""
        numbers, _, title = text.partition(":")
        if not re.fullmatch(r"\s*\d{1,18}\s*(,\s*\d{1,18}\s*)*", numbers):
            raise AutoresearchError(
                f"--group takes run numbers and an optional title, not {text!r}. "
                "For example: --group '2,5:Speed up the lexer'"
            )
        return cls(tuple(map(int, numbers.split(","))), title.strip())


def group_runs(files: Mapping[int, Collection[str]], wanted: Sequence[Group] = ()) -> list[Group]:
    """The finest grouping of runs (number to files) that keeps each wanted group together."""
    together = {run: {run} for run in files}

    def join(runs: Collection[int]) -> None:
        joined = set().union(*(together[run] for run in runs))
        together.update(dict.fromkeys(joined, joined))

    touching: dict[str, set[int]] = {}
    for run, paths in files.items():
        for path in paths:
            touching.setdefault(path, set()).add(run)
    for path, runs in touching.items():
        # A file that gave way to a folder of its name is shared with what lies in that folder.
        join(runs.union(*(touching.get(str(up), ()) for up in PurePosixPath(path).parents)))
    for group in wanted:
        if unknown := [run for run in group.runs if run not in files]:
            raise AutoresearchError(
                f"--group names run {unknown[0]}, which is not a kept change. "
                f"Choose from {some(map(str, files), 30)}."
            )
        join(group.runs)

    named: dict[int, Group] = {}
    for group in wanted:
        members = together[group.runs[0]]
        if other := named.get(min(members)):
            shared = sorted(p for p, runs in touching.items() if len(runs & members) > 1)
            link = f"through {some(shared)}" if shared else "through a run that both name"
            raise AutoresearchError(
                f"The groups {_numbers(other)} and {_numbers(group)} are tied together {link}, "
                "so they cannot be separate branches. Make them one --group."
            )
        named[min(members)] = group
    found = sorted({tuple(sorted(members)) for members in together.values()})
    return [Group(runs, named[runs[0]].title if runs[0] in named else "") for runs in found]


def _numbers(group: Group) -> str:
    return ",".join(map(str, group.runs))
