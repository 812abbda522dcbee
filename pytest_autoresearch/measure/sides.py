"""Lay out base and candidate the same way, outside the project, and build them."""

import json
import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

from pytest_autoresearch.errors import Failure
from pytest_autoresearch.journal.files import write_atomically
from pytest_autoresearch.journal.runtime import read_state
from pytest_autoresearch.measure.extras import Extras
from pytest_autoresearch.measure.project import Project, Tree
from pytest_autoresearch.processes import Children
from pytest_autoresearch.repo import bytecode, copies
from pytest_autoresearch.repo.git import Repo

# Of equal length, as path lengths move memory around.
_SLOTS = ("a", "b")


class Builder:
    def __init__(self, command: str, children: Children, timeout: float) -> None:
        self.command = command
        self._children = children
        self._timeout = timeout

    def build(self, tree: Tree) -> None:
        if not self.command:
            return
        done = self._children.run(
            self.command, cwd=tree.rootdir, env=tree.environment(), timeout=self._timeout
        )
        if done.timed_out:
            message = f"The build ran past autoresearch_timeout ({self._timeout:g} s)."
            raise Failure("timeout", message, done.tail, tree.name)
        if done.code:
            raise Failure("error", f"The build ended with {done.how}.", done.tail, tree.name)


class _Slot:
    """One cached copy, with a note of the tree it holds, its extras and its last build."""

    def __init__(self, folder: Path, project: Project) -> None:
        self.folder = folder
        self.top = folder / project.top.name
        self.state = read_state(folder / "state.json") or {}

    def note(self, **facts: object) -> None:
        self.state |= facts
        write_atomically(self.folder / "state.json", json.dumps(self.state))


class Sides:
    def __init__(self, repo: Repo, project: Project, cache: Path, builder: Builder) -> None:
        self._repo = repo
        self._project = project
        self._builder = builder
        self._slots = [_Slot(cache / name, project) for name in _SLOTS]
        self._holding: dict[str, _Slot] = {}
        self._finished: dict[str, Tree] = {}

    def check_out(self, trees: Mapping[str, str]) -> None:
        """Put each named tree into a slot, by preference the one that has it already."""
        known = {slot.state.get("tree") for slot in self._slots}
        for name, tree in sorted(trees.items(), key=lambda item: item[1] not in known):
            if name in self._holding and self._holding[name].state["tree"] == tree:
                continue
            self._finished.pop(name, None)
            self._holding.pop(name, None)
            free = [slot for slot in self._slots if slot not in self._holding.values()]
            slot = self._holding[name] = max(free, key=lambda s: s.state.get("tree") == tree)
            self._update(slot, tree)

    def _update(self, slot: _Slot, tree: str) -> None:
        state = slot.state
        # Build tools miss changed headers, so only edits to Python files build on what is there.
        keep_build = (
            state.get("recipe") == self._recipe()
            and self._repo.resolve(state.get("built") or "", "tree") is not None
            and all(c.path.endswith(".py") for c in self._repo.changes(state["built"], tree))
        )
        if not state.get("tree"):
            copies.remove(slot.folder)
        for path, mtime in state.get("extras", {}).items():
            # One that the build has rewritten is the build's own.
            place = slot.top / path
            if os.path.lexists(place) and place.lstat().st_mtime_ns == mtime:
                copies.remove(place)
        slot.note(tree=None, extras={}, built=state["built"] if keep_build else None)
        copies.check_out(self._repo, tree, slot.top, slot.folder / "index", sweep=not keep_build)
        slot.note(tree=tree)

    def finish(self, name: str, extras: Extras, sources: Iterable[str]) -> Tree:
        """Make a checked-out side ready to run."""
        if name not in self._finished:
            slot = self._holding[name]
            side = Tree(self._project, name, slot.top, extras.linked)
            side.rootdir.mkdir(parents=True, exist_ok=True)
            slot.note(extras=extras.place(self._project.top, slot.top))
            if self._builder.command and slot.state["built"] != slot.state["tree"]:
                slot.note(built=None)
                self._builder.build(side)
                slot.note(built=slot.state["tree"], recipe=self._recipe())
            bytecode.drop_stale(slot.top, [*sources, *extras.copied])
            self._finished[name] = side
        return self._finished[name]

    def _recipe(self) -> list[str]:
        return [self._builder.command, sys.prefix, sys.version]
